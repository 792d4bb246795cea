//! The checks of an idempotency key.

use super::errors::Result;
use crate::domain::{BroadcastId, Invalid, Refusal};

const MAX_IDEMPOTENCY_KEY_BYTES: usize = 255;

pub(super) fn key_reused(holder: BroadcastId) -> Refusal {
    let detail = format!("this key made the broadcast {holder} from another body; use a new key");
    Invalid::new("idempotency_key_reused", "Idempotency-Key", detail).into()
}

pub fn check_idempotency_key(field: &str, key: &str) -> std::result::Result<(), Invalid> {
    let is_plain = |byte: u8| byte == b'\t' || (b' '..=b'~').contains(&byte);
    if (1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len()) && key.bytes().all(is_plain) {
        return Ok(());
    }
    let detail = format!(
        "`{field}` must be 1 to {MAX_IDEMPOTENCY_KEY_BYTES} ASCII characters, such as a UUID"
    );
    Err(Invalid::new("invalid_idempotency_key", field, detail))
}

/// An idempotency key may come in the header or in the body.
pub(super) fn one_key(
    of_header: Option<String>,
    of_body: Option<String>,
) -> Result<Option<String>> {
    let Some(key) = of_body else {
        return Ok(of_header);
    };
    check_idempotency_key("idempotency_key", &key)?;
    if of_header.is_some_and(|other| other != key) {
        let detail = "`idempotency_key` differs from the header `Idempotency-Key`; give only one";
        return Err(Invalid::new("invalid_idempotency_key", "idempotency_key", detail).into());
    }
    Ok(Some(key))
}
