//! The hash by which a client knows its server.

use std::fmt;
use std::str::FromStr;

use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

/// The SHA-256 of a server's certificate. It is not a secret.
///
/// A fingerprint is displayed as 64 lowercase hex digits. Parsing also takes upper case and colons, as
/// OpenSSL prints it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; SHA256_OUTPUT_LEN]);

/// Why a text is not a [`Fingerprint`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseFingerprintError {
    /// The text contains this character, which is neither a hex digit nor a colon.
    #[error("a fingerprint is made of hex digits, but this one holds {0:?}")]
    Character(char),
    /// The text has this many digits instead of 64.
    #[error("a fingerprint has 64 hex digits, but this one has {0}")]
    Length(usize),
}

impl Fingerprint {
    pub(crate) fn of(certificate: &[u8]) -> Self {
        let mut hash = [0; SHA256_OUTPUT_LEN];
        hash.copy_from_slice(digest(&SHA256, certificate).as_ref());
        Self(hash)
    }
}

impl FromStr for Fingerprint {
    type Err = ParseFingerprintError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.trim().replace(':', "");
        if let Some(character) = digits.chars().find(|c| !c.is_ascii_hexdigit()) {
            return Err(ParseFingerprintError::Character(character));
        }
        hex::FromHex::from_hex(&digits)
            .map(Self)
            .map_err(|_| ParseFingerprintError::Length(digits.len()))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}
