//! The browser behind the sandbox's push services.

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::agreement::{ECDH_P256, PrivateKey, UnparsedPublicKey, agree};
use aws_lc_rs::{digest, hmac};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

/// All of the sandbox's browsers have the same keys, on every run, so that registrations outlive a
/// restart.
pub struct Browser {
    private_key: PrivateKey,
    public_key: Vec<u8>,
    auth: [u8; 16],
}

impl Browser {
    pub fn new() -> anyhow::Result<Self> {
        let scalar = digest::digest(&digest::SHA256, b"the sandbox's browser");
        let private_key = PrivateKey::from_private_key(&ECDH_P256, scalar.as_ref())?;
        Ok(Self {
            public_key: private_key.compute_public_key()?.as_ref().into(),
            private_key,
            auth: *b"sandbox's secret",
        })
    }

    pub fn keys(&self) -> Value {
        json!({
            "p256dh": URL_SAFE_NO_PAD.encode(&self.public_key),
            "auth": URL_SAFE_NO_PAD.encode(self.auth),
        })
    }

    /// Decrypts in the steps that section 3.4 of RFC 8291 spells out.
    pub fn decrypt(&self, body: &[u8]) -> Option<Vec<u8>> {
        let (salt, rest) = body.split_first_chunk::<16>()?;
        let (record_size, rest) = rest.split_first_chunk::<4>()?;
        let (sender, record) = rest.strip_prefix(&[65])?.split_first_chunk::<65>()?;
        if record.len() > u32::from_be_bytes(*record_size) as usize {
            return None;
        }
        let mac =
            |key: &[u8], data: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), data);
        let sender_key = UnparsedPublicKey::new(&ECDH_P256, sender);
        let combined = agree(&self.private_key, sender_key, (), |shared| {
            Ok(mac(&self.auth, shared))
        })
        .ok()?;
        let input_key = mac(
            combined.as_ref(),
            &[b"WebPush: info\0", &self.public_key[..], sender, &[1]].concat(),
        );
        let secret = mac(salt, input_key.as_ref());
        let key = mac(secret.as_ref(), b"Content-Encoding: aes128gcm\0\x01");
        let nonce = mac(secret.as_ref(), b"Content-Encoding: nonce\0\x01");

        let cipher = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key.as_ref()[..16]).ok()?);
        let nonce = Nonce::try_assume_unique_for_key(&nonce.as_ref()[..12]).ok()?;
        let mut record = record.to_vec();
        let padded = cipher
            .open_in_place(nonce, Aad::empty(), &mut record)
            .ok()?;
        let delimiter = padded.iter().rposition(|byte| *byte != 0)?;
        (padded[delimiter] == 2).then(|| padded[..delimiter].to_vec())
    }
}
