//! What a tracked message carries, and its device hands back. A receipt names a place in a batch
//! and is signed, so issuing one stores nothing, and it holds no user and no address.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::{digest, hmac};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::batch::BatchId;
use crate::domain::BroadcastId;

const SIGNED_BYTES: usize = 27;
const BYTES: usize = SIGNED_BYTES + 18;
pub const RECEIPT_CHARS: usize = BYTES / 3 * 4;

/// Tells a broadcast's batches apart in eight bytes, which a destination's name would not fit into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchMark(pub i64);

impl BatchMark {
    pub fn of(batch: &BatchId) -> Self {
        let name = format!("{}/{}", batch.lane.destination.name(), batch.seq);
        let hash = digest::digest(&digest::SHA256, name.as_bytes());
        let first_bytes: [u8; 8] = std::array::from_fn(|index| hash.as_ref()[index]);
        Self(i64::from_be_bytes(first_bytes))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub broadcast: BroadcastId,
    pub batch: BatchMark,
    pub place: u16,
    /// The variant's index, or 0 if the broadcast has no variants.
    pub variant: u8,
}

pub struct ReceiptKey(hmac::Key);

impl ReceiptKey {
    pub fn new(secret: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
    }

    fn tag(&self, app: &str, signed: &[u8]) -> [u8; BYTES - SIGNED_BYTES] {
        let whole = hmac::sign(&self.0, &[signed, app.as_bytes()].concat());
        std::array::from_fn(|index| whole.as_ref()[index])
    }

    pub fn issue(&self, app: &str, receipt: Receipt) -> String {
        let Receipt {
            broadcast,
            batch,
            place,
            variant,
        } = receipt;
        let id = broadcast.as_u128().to_be_bytes();
        let signed = [
            &id[..],
            &batch.0.to_be_bytes(),
            &place.to_be_bytes(),
            &[variant],
        ]
        .concat();
        URL_SAFE_NO_PAD.encode([&signed[..], &self.tag(app, &signed)].concat())
    }

    /// Returns `None` unless the receipt was issued for this app.
    pub fn read(&self, app: &str, text: &str) -> Option<Receipt> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (signed, tag) = bytes.split_at_checked(SIGNED_BYTES)?;
        verify_slices_are_equal(tag, &self.tag(app, signed)).ok()?;
        let (broadcast, rest) = signed.split_first_chunk()?;
        let (batch, rest) = rest.split_first_chunk()?;
        let (place, variant) = rest.split_first_chunk()?;
        Some(Receipt {
            broadcast: BroadcastId::from_u128(u128::from_be_bytes(*broadcast)),
            batch: BatchMark(i64::from_be_bytes(*batch)),
            place: u16::from_be_bytes(*place),
            variant: *variant.first()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unchanged_receipt_of_the_same_app_and_key_is_read() {
        let receipt = Receipt {
            broadcast: BroadcastId::from_u128(7),
            batch: BatchMark(-2),
            place: 999,
            variant: 3,
        };
        let key = ReceiptKey::new("secret");
        let text = key.issue("shop", receipt);
        assert_eq!(
            text, "AAAAAAAAAAAAAAAAAAAAB__________-A-cD-Q3chJeG_3myEsXhhIeFZOsH",
            "receipts on devices must stay valid through an upgrade"
        );
        assert_eq!(
            (text.len(), key.read("shop", &text)),
            (RECEIPT_CHARS, Some(receipt))
        );
        assert_eq!(
            (
                key.read("blog", &text),
                ReceiptKey::new("other").read("shop", &text)
            ),
            (None, None)
        );
        for at in 0..RECEIPT_CHARS {
            let changed = [
                &text[..at],
                if &text[at..=at] == "A" { "B" } else { "A" },
                &text[at + 1..],
            ]
            .concat();
            assert_eq!(
                (key.read("shop", &changed), key.read("shop", &text[..at])),
                (None, None)
            );
        }
    }
}
