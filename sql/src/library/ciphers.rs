//! AES, as Spark frames its output, and HMAC. No error repeats a key or a message.

use arrow::datatypes::DataType;
use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::cipher::{
    self, DecryptionContext, EncryptionContext, PaddedBlockDecryptingKey, PaddedBlockEncryptingKey,
    UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::{hmac, rand};
use datafusion::common::ScalarValue;

use super::Function;
use super::Parameter::{Binary, Optional, TextOr};
use super::entry::scalar;
use super::rows::{self, Bytes, Str};
use crate::resolve::Typed;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar(
        "aes_encrypt",
        &[Binary, Binary, TextOr("GCM"), TextOr("DEFAULT"), Optional(&Binary), Optional(&Binary)],
        |mut call| {
            call.arguments.resize(6, no_bytes());
            call.kernel(DataType::Binary, |arguments| {
                rows::bytes::<(Bytes, Bytes, Str, Str, Bytes, Bytes)>(
                    arguments,
                    |(plain, key, mode, padding, iv, aad), out| {
                        Aes::new(key, mode, padding, aad)?.encrypt(plain, iv, out).map(|()| true)
                    },
                )
            })
        },
    )
    .spelled(|name, given| spell_with_blanks(name, given, 6)),
    scalar(
        "aes_decrypt, try_aes_decrypt",
        &[Binary, Binary, TextOr("GCM"), TextOr("DEFAULT"), Optional(&Binary)],
        |mut call| {
            call.arguments.resize(5, no_bytes());
            let is_try = call.is_try();
            call.kernel(DataType::Binary, move |arguments| {
                rows::bytes::<(Bytes, Bytes, Str, (Str, Bytes))>(
                    arguments,
                    |(sealed, key, mode, (padding, aad)), out| {
                        let outcome =
                            Aes::new(key, mode, padding, aad).and_then(|aes| aes.decrypt(sealed, out));
                        if is_try { Ok(outcome.is_ok()) } else { outcome.map(|()| true) }
                    },
                )
            })
        },
    )
    .spelled(|name, given| spell_with_blanks(name, given, 5)),
    scalar("hmac", &[Binary, Binary, TextOr("SHA-256")], |call| {
        call.kernel(DataType::Binary, |arguments| {
            let mut algorithms = rows::Compiled::default();
            rows::bytes::<(Bytes, Bytes, Str)>(arguments, |(key, message, name), out| {
                if key.is_empty() {
                    return Err(Error::runtime("the key of hmac cannot be empty"));
                }
                let key = hmac::Key::new(*algorithms.get(name, hmac_algorithm)?, key);
                out.extend(hmac::sign(&key, message).as_ref());
                Ok(true)
            })
        })
    }),
];

fn no_bytes() -> Typed {
    Typed::literal(ScalarValue::Binary(Some(Vec::new())))
}

/// The arguments that were left out show as empty text.
fn spell_with_blanks(name: &str, given: &[&str], count: usize) -> String {
    format!("{name}({}{})", given.join(", "), ", ".repeat(count - given.len()))
}

fn hmac_algorithm(name: &str) -> Result<hmac::Algorithm> {
    match name.to_uppercase().replacen("SHA-", "SHA", 1).as_str() {
        "SHA1" => Ok(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
        "SHA224" => Ok(hmac::HMAC_SHA224),
        "SHA256" => Ok(hmac::HMAC_SHA256),
        "SHA384" => Ok(hmac::HMAC_SHA384),
        "SHA512" => Ok(hmac::HMAC_SHA512),
        "MD5" => Err(Error::unsupported("hmac with MD5 is not supported")),
        _ => Err(Error::runtime("the algorithm of hmac is SHA-1, SHA-224, SHA-256, SHA-384 or SHA-512")),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ecb,
    Cbc,
    Gcm,
}

impl Mode {
    fn new(mode: &str, padding: &str) -> Result<Self> {
        let modes = [("ECB", "PKCS", Self::Ecb), ("CBC", "PKCS", Self::Cbc), ("GCM", "NONE", Self::Gcm)];
        let found = modes.into_iter().find(|(name, own_padding, _)| {
            mode.eq_ignore_ascii_case(name)
                && ["DEFAULT", own_padding].iter().any(|it| padding.eq_ignore_ascii_case(it))
        });
        let wrong =
            || Error::runtime("AES takes the mode ECB or CBC with the padding PKCS, or GCM with NONE");
        found.map(|(.., mode)| mode).ok_or_else(wrong)
    }

    /// The length of the initialisation vector, which leads the encrypted bytes.
    fn iv_bytes(self) -> usize {
        match self {
            Self::Ecb => 0,
            Self::Cbc => 16,
            Self::Gcm => 12,
        }
    }
}

struct Aes<'a> {
    key: &'a [u8],
    mode: Mode,
    /// Data that is authenticated and not encrypted.
    aad: &'a [u8],
    block_cipher: &'static cipher::Algorithm,
    gcm: &'static aead::Algorithm,
}

impl<'a> Aes<'a> {
    fn new(key: &'a [u8], mode: &str, padding: &str, aad: &'a [u8]) -> Result<Self> {
        let (block_cipher, gcm) = match key.len() {
            16 => (&cipher::AES_128, &aead::AES_128_GCM),
            24 => (&cipher::AES_192, &aead::AES_192_GCM),
            32 => (&cipher::AES_256, &aead::AES_256_GCM),
            other => return Err(Error::runtime(format!("an AES key has 16, 24 or 32 bytes, not {other}"))),
        };
        let mode = Mode::new(mode, padding)?;
        if mode != Mode::Gcm && !aad.is_empty() {
            return Err(Error::runtime("AES takes additional authenticated data only in the mode GCM"));
        }
        Ok(Self { key, mode, aad, block_cipher, gcm })
    }

    /// An empty `iv` stands for a random one.
    fn encrypt(&self, plain: &[u8], iv: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (failed, length) = (|_| Error::runtime("AES failed to encrypt a value"), self.mode.iv_bytes());
        let random = &mut [0; 16][..length];
        let iv = if iv.is_empty() { rand::fill(random).map(|()| &*random).map_err(failed)? } else { iv };
        if iv.len() != length {
            let given = iv.len();
            return Err(Error::runtime(format!(
                "in this mode, AES takes a vector of {length} bytes, not {given}"
            )));
        }
        out.extend(plain);
        self.seal(iv, out).map_err(failed)?;
        out.splice(..0, iv.iter().copied());
        Ok(())
    }

    fn decrypt(&self, sealed: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let opened = sealed.split_at_checked(self.mode.iv_bytes()).and_then(|(iv, body)| {
            out.extend(body);
            self.open(iv, out).ok()
        });
        opened.map(|length| out.truncate(length)).ok_or_else(|| {
            Error::runtime(
                "a value was not encrypted with this key and mode; try_aes_decrypt gives null instead",
            )
        })
    }

    fn seal(&self, iv: &[u8], bytes: &mut Vec<u8>) -> Result<(), Unspecified> {
        let (key, context) = match self.mode {
            Mode::Gcm => {
                let nonce = Nonce::try_assume_unique_for_key(iv)?;
                return self.gcm_key()?.seal_in_place_append_tag(nonce, Aad::from(self.aad), bytes);
            }
            Mode::Ecb => (PaddedBlockEncryptingKey::ecb_pkcs7(self.block_key()?)?, EncryptionContext::None),
            Mode::Cbc => (
                PaddedBlockEncryptingKey::cbc_pkcs7(self.block_key()?)?,
                EncryptionContext::Iv128(iv.try_into()?),
            ),
        };
        key.less_safe_encrypt(bytes, context).map(drop)
    }

    /// Gives the length of what it leaves at the start of `bytes`.
    fn open(&self, iv: &[u8], bytes: &mut [u8]) -> Result<usize, Unspecified> {
        let (key, context) = match self.mode {
            Mode::Gcm => {
                let nonce = Nonce::try_assume_unique_for_key(iv)?;
                return Ok(self.gcm_key()?.open_in_place(nonce, Aad::from(self.aad), bytes)?.len());
            }
            _ if bytes.is_empty() => return Ok(0),
            Mode::Ecb => (PaddedBlockDecryptingKey::ecb_pkcs7(self.block_key()?)?, DecryptionContext::None),
            Mode::Cbc => (
                PaddedBlockDecryptingKey::cbc_pkcs7(self.block_key()?)?,
                DecryptionContext::Iv128(iv.try_into()?),
            ),
        };
        Ok(key.decrypt(bytes, context)?.len())
    }

    fn gcm_key(&self) -> Result<LessSafeKey, Unspecified> {
        UnboundKey::new(self.gcm, self.key).map(LessSafeKey::new)
    }

    fn block_key(&self) -> Result<UnboundCipherKey, Unspecified> {
        UnboundCipherKey::new(self.block_cipher, self.key)
    }
}
