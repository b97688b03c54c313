//! The hash by which a client knows its server.

use std::fmt;
use std::str::FromStr;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

/// The two coordinates of the P-256 key by which browsers know a self-signed server.
pub(crate) type BrowserKey = [u8; 64];

/// The SHA-256 of a server's certificate. It is not a secret.
///
/// A fingerprint is displayed as 64 lowercase hex digits. Parsing also takes upper case and colons, as
/// OpenSSL prints it. A self-signed server that lets browsers in adds a dot and 86 more characters, which
/// only browsers need.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    hash: [u8; 32],
    pub(crate) browser_key: Option<BrowserKey>,
}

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
    /// The part after the dot is cut short or damaged.
    #[error(
        "a fingerprint has 86 letters, digits, dashes and underscores after its dot, and this one does not"
    )]
    BrowserKey,
}

#[cfg(not(target_family = "wasm"))]
impl Fingerprint {
    pub(crate) fn of(certificate: &[u8]) -> Self {
        use sha2::{Digest, Sha256};

        Self { hash: Sha256::digest(certificate).into(), browser_key: None }
    }

    /// This fingerprint with only what a native client checks.
    pub(crate) fn native(self) -> Self {
        Self { browser_key: None, ..self }
    }
}

impl FromStr for Fingerprint {
    type Err = ParseFingerprintError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (digits, key) = text.split_once('.').unzip();
        let digits = digits.unwrap_or(text).trim().replace(':', "");
        if let Some(character) = digits.chars().find(|c| !c.is_ascii_hexdigit()) {
            return Err(ParseFingerprintError::Character(character));
        }
        let hash = hex::FromHex::from_hex(&digits)
            .map_err(|_| ParseFingerprintError::Length(digits.len()))?;
        let decode = |key: &str| URL_SAFE_NO_PAD.decode(key.trim_end()).ok()?.try_into().ok();
        let key = key.map(|key| decode(key).ok_or(ParseFingerprintError::BrowserKey));
        Ok(Self { hash, browser_key: key.transpose()? })
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.browser_key.map(|key| format!(".{}", URL_SAFE_NO_PAD.encode(key)));
        f.pad(&(hex::encode(self.hash) + &key.unwrap_or_default()))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}
