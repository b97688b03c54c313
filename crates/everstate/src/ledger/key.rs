//! How an entity is known outside this process.

use std::{fmt, sync::Arc};

use siphasher::sip::SipHasher13;

use crate::record::SCENE_PREFIX;

/// A server's id for an entity on the wire: its slot, and how often that slot has been used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NetId {
    pub(crate) slot: u32,
    pub(crate) generation: u32,
}

/// An entity's identity. It takes 16 bytes, and allocates only if the game chose the key.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// 96 bits, spelled as 24 lowercase hex digits.
    Generated([u32; 3]),
    Chosen(Arc<String>),
    /// The server's id for the entity, which a client uses as the key.
    Remote(NetId),
}

impl Key {
    pub(crate) fn parse(text: &str) -> Self {
        let digit = |byte: u8| match byte {
            b'0'..=b'9' => Some(byte - b'0'),
            b'a'..=b'f' => Some(byte - b'a' + 10),
            _ => None,
        };
        let word = |digits: &[u8; 8]| {
            digits.iter().try_fold(0, |word, &byte| Some(word << 4 | u32::from(digit(byte)?)))
        };
        match text.as_bytes().as_chunks() {
            ([high, middle, low], [])
                if let [Some(high), Some(middle), Some(low)] = [high, middle, low].map(word) =>
            {
                Self::Generated([high, middle, low])
            }
            _ => Self::Chosen(text.to_owned().into()),
        }
    }

    /// Whether this is a chosen key that starts with this text.
    #[inline]
    pub(crate) fn has_prefix(&self, prefix: &str) -> bool {
        matches!(self, Self::Chosen(text) if text.starts_with(prefix))
    }

    /// Returns the number of a generated key, or `None` for any other kind.
    #[inline]
    pub(crate) fn bits(&self) -> Option<u128> {
        match self {
            Self::Generated(words) => {
                Some(words.iter().fold(0, |bits, &word| bits << 32 | u128::from(word)))
            }
            _ => None,
        }
    }

    /// Returns a non-zero keyed hash. Without `secret`, nobody can test a guess at the key against it.
    pub(crate) fn digest(&self, secret: &[u8; 16]) -> u64 {
        let hasher = SipHasher13::new_with_key(secret);
        let hash = match self {
            Self::Generated(words) => hasher.hash(words.map(u32::to_le_bytes).as_flattened()),
            // Clients have the level too, so a scene key needs no secret. Its digest then stays the same even
            // in a world that does not save its secret.
            Self::Chosen(text) if text.starts_with(SCENE_PREFIX) => {
                SipHasher13::new().hash(text.as_bytes())
            }
            _ => hasher.hash(self.to_string().as_bytes()),
        };
        hash.max(1)
    }

    pub(crate) fn generated(bits: u128) -> Self {
        Self::Generated([64, 32, 0].map(|shift| (bits >> shift) as u32))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Generated(words) => {
                let digit = |at: usize| (words[at / 8] >> (28 - at % 8 * 4)) as usize & 15;
                let text: [u8; 24] = std::array::from_fn(|at| b"0123456789abcdef"[digit(at)]);
                f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
            }
            Self::Chosen(text) => f.write_str(text),
            Self::Remote(id) => write!(f, "remote:{}v{}", id.slot, id.generation),
        }
    }
}

/// Generates keys that count up from a random start. With 96 bits the ranges of two sessions do not collide,
/// and entities that are created together are adjacent in a store's index.
#[derive(Debug)]
pub(crate) struct KeyGenerator(u128);

impl KeyGenerator {
    #[cfg(feature = "files")]
    pub(crate) fn new() -> Self {
        Self(u128::from_le_bytes(crate::runtime::random_bytes()))
    }

    pub(crate) fn starting_at(first: u128) -> Self {
        Self(first)
    }

    pub(crate) fn next(&mut self) -> Key {
        self.0 = self.0.wrapping_add(1);
        Key::generated(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_24_lowercase_hex_digits_are_a_generated_key_and_any_text_is_kept() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bits = random.u128(..1 << 96) >> random.u32(..96);
            let mut text = format!("{bits:024x}");
            assert_eq!(Key::parse(&text).bits(), Some(bits));
            assert_eq!(Key::generated(bits).to_string(), text);

            let at = random.usize(..24);
            let wrong = ["", "00", "A", "F", "g", "`", "/", ":", "+", "é"];
            text.replace_range(at..=at, random.choice(wrong).unwrap());
            let key = Key::parse(&text);
            assert_eq!((key.bits(), key.to_string()), (None, text));
        }
    }
}
