//! Encrypts a payload as RFC 8291 describes, with aws-lc-rs's primitives.

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::agreement::{ECDH_P256, PrivateKey, UnparsedPublicKey, agree};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hkdf::{HKDF_SHA256, KeyType, Prk, Salt};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::domain::BrowserKeys;

const RECORD_SIZE: u32 = 4096;
/// The bytes that encryption adds: salt, record size, key length, key, padding delimiter and tag.
const OVERHEAD: usize = 16 + 4 + 1 + 65 + 1 + 16;
pub const MAX_PLAINTEXT: usize = RECORD_SIZE as usize - OVERHEAD;
const LAST_RECORD: u8 = 2;

/// Encrypts one message, with a key pair and a salt of its own.
pub fn encrypt(keys: &BrowserKeys, plaintext: &[u8]) -> Option<Vec<u8>> {
    let receiver = URL_SAFE_NO_PAD.decode(&keys.p256dh).ok()?;
    let auth = URL_SAFE_NO_PAD.decode(&keys.auth).ok()?;
    let mut salt = [0; 16];
    aws_lc_rs::rand::fill(&mut salt).ok()?;
    let sender = PrivateKey::generate(&ECDH_P256).ok()?;
    seal(&sender, &salt, &receiver, &auth, plaintext).ok()
}

fn seal(
    sender: &PrivateKey,
    salt: &[u8; 16],
    receiver: &[u8],
    auth: &[u8],
    plaintext: &[u8],
) -> Result<Vec<u8>, Unspecified> {
    let sender_public = sender.compute_public_key()?;
    let input_key: [u8; 32] = agree(
        sender,
        UnparsedPublicKey::new(&ECDH_P256, receiver),
        Unspecified,
        |shared| {
            expand(
                &Salt::new(HKDF_SHA256, auth).extract(shared),
                &[b"WebPush: info\0", receiver, sender_public.as_ref()],
            )
        },
    )?;
    let secret = Salt::new(HKDF_SHA256, salt).extract(&input_key);
    let key: [u8; 16] = expand(&secret, &[b"Content-Encoding: aes128gcm\0"])?;
    let nonce = Nonce::assume_unique_for_key(expand(&secret, &[b"Content-Encoding: nonce\0"])?);

    let mut body = Vec::with_capacity(OVERHEAD + plaintext.len());
    for part in [
        salt.as_slice(),
        &RECORD_SIZE.to_be_bytes(),
        &[65],
        sender_public.as_ref(),
        plaintext,
        &[LAST_RECORD],
    ] {
        body.extend_from_slice(part);
    }
    let record = body.len() - plaintext.len() - 1;
    let cipher = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key)?);
    let tag = cipher.seal_in_place_separate_tag(nonce, Aad::empty(), &mut body[record..])?;
    body.extend_from_slice(tag.as_ref());
    Ok(body)
}

fn expand<const N: usize>(secret: &Prk, info: &[&[u8]]) -> Result<[u8; N], Unspecified> {
    struct Length(usize);
    impl KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    let mut output = [0; N];
    secret.expand(info, Length(N))?.fill(&mut output)?;
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECEIVER: &str =
        "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4";
    const AUTH: &str = "BTBZMqHH6r4Tts7J_aSIgg";

    #[test]
    fn it_reproduces_the_vector_of_rfc_8291() {
        let bytes = |text| URL_SAFE_NO_PAD.decode(text).unwrap();
        let sender = PrivateKey::from_private_key(
            &ECDH_P256,
            &bytes("yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw"),
        )
        .unwrap();
        let salt = bytes("DGv6ra1nlYgDCS1FRnbzlw").try_into().unwrap();
        let body = seal(
            &sender,
            &salt,
            &bytes(RECEIVER),
            &bytes(AUTH),
            b"When I grow up, I want to be a watermelon",
        );
        assert_eq!(
            URL_SAFE_NO_PAD.encode(body.unwrap()),
            "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3jl7A_\
             yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN"
        );
    }

    #[test]
    fn the_longest_message_fills_4096_bytes_under_a_fresh_salt_and_key() {
        let keys = BrowserKeys::new(RECEIVER, AUTH).unwrap();
        let [first, second] = [(); 2].map(|()| encrypt(&keys, &[0; 3993]).unwrap());
        assert_eq!((first.len(), MAX_PLAINTEXT), (4096, 3993));
        assert!(first[..16] != second[..16] && first[21..86] != second[21..86]);
    }
}
