//! Passes: single-use tickets by which one server tells another that a client has logged in.
//!
//! ```text
//! pass: HMAC-SHA-256 of the rest | 16 bytes of nonce | expiry in ms, 8 bytes | stay in ms, 8 bytes | the account
//! ```

use std::{collections::BTreeSet, fmt, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use sha2::Sha256;

use super::MAX_LOGIN_SIZE;
use crate::runtime::random_bytes;

/// How long a pass is valid, on the store's clock.
const LIFETIME: Duration = Duration::from_secs(30);

/// How many used passes are remembered.
const MAX_USED: usize = 1 << 16;

pub(super) const MAX_PASS_SIZE: usize = 32 + 16 + 8 + 8 + MAX_LOGIN_SIZE;

/// Whoever knows a server's secret can let clients into it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret([u8; 32]);

impl Secret {
    pub(crate) fn random() -> Self {
        Self(random_bytes())
    }

    /// Makes a pass for the server that has this secret. `stay` is how long that server is to keep the client
    /// before redirecting it again. Returns `None` if the account is longer than a login can be.
    pub(crate) fn pass(
        &self,
        account: &str,
        stay: Duration,
        store_time: Duration,
    ) -> Option<Vec<u8>> {
        let expiry = millis(store_time.saturating_add(LIFETIME)).to_le_bytes();
        let stay = millis(stay).to_le_bytes();
        let body = [&random_bytes::<16>()[..], &expiry, &stay, account.as_bytes()].concat();
        let pass = [&self.mac(&body).finalize().into_bytes()[..], &body].concat();
        (pass.len() <= MAX_PASS_SIZE).then_some(pass)
    }

    fn mac(&self, body: &[u8]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("a key can have any length");
        mac.chain_update(b"everstate pass").chain_update(body)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(self.0))
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(deserializer)?).ok();
        let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or_else(|| D::Error::custom("a secret is 32 bytes in base64"))
    }
}

/// Checks the passes for one server, and accepts each only once.
#[derive(Debug)]
pub(crate) struct PassValidator {
    pub(crate) secret: Secret,
    /// The expiry and the nonce of each used pass.
    used: BTreeSet<(u64, [u8; 16])>,
    /// The expiry of the last pass that was dropped from `used`. No pass with an expiry up to this is accepted,
    /// so neither a full `used` nor a clock that steps back lets a pass be used twice.
    forgotten: u64,
}

impl Default for PassValidator {
    fn default() -> Self {
        Self { secret: Secret::random(), used: BTreeSet::new(), forgotten: 0 }
    }
}

impl PassValidator {
    /// Uses up a pass. Returns its account and its stay if it is for this server, unexpired and unused.
    pub(crate) fn take(&mut self, pass: &[u8], store_time: Duration) -> Option<(String, Duration)> {
        let (tag, body) = pass.split_first_chunk::<32>()?;
        self.secret.mac(body).verify_slice(tag).ok()?;
        let (&nonce, rest) = body.split_first_chunk()?;
        let (&expiry, rest) = rest.split_first_chunk()?;
        let (&stay, account) = rest.split_first_chunk()?;
        let (expiry, now) = (u64::from_le_bytes(expiry), millis(store_time));
        if expiry <= now.max(self.forgotten) || !self.used.insert((expiry, nonce)) {
            return None;
        }
        while let Some(&(oldest, _)) = self.used.first()
            && (oldest <= now || self.used.len() > MAX_USED)
        {
            self.used.pop_first();
            self.forgotten = oldest;
        }
        let stay = Duration::from_millis(u64::from_le_bytes(stay));
        Some((String::from_utf8(account.to_vec()).ok()?, stay))
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: Duration = Duration::from_secs(43_200);
    const STAY: Duration = Duration::from_millis(250);

    #[test]
    fn a_pass_that_is_altered_or_cut_is_not_taken() {
        let mut validator = PassValidator::default();
        let pass = validator.secret.pass("alice", STAY, NOON).unwrap();
        for index in 0..pass.len() {
            let mut forged = pass.clone();
            forged[index] ^= 1;
            assert_eq!(validator.take(&forged, NOON), None);
            assert_eq!(validator.take(&pass[..index], NOON), None);
        }
        assert_eq!(validator.take(&pass, NOON), Some(("alice".to_owned(), STAY)));
    }

    #[test]
    fn a_forgotten_pass_stays_used_when_the_clock_steps_back() {
        let mut validator = PassValidator::default();
        let times = [NOON, NOON + 2 * LIFETIME];
        let passes = times.map(|time| validator.secret.pass("alice", STAY, time).unwrap());
        assert!(passes.iter().zip(times).all(|(pass, time)| validator.take(pass, time).is_some()));
        assert_eq!(validator.used.len(), 1);
        assert_eq!(validator.take(&passes[0], NOON), None);
    }

    #[test]
    fn a_full_memory_does_not_grow_or_let_a_pass_in_twice() {
        let mut validator = PassValidator::default();
        validator.used.extend((0..MAX_USED as u64).map(|i| (u64::MAX - i, [0; 16])));
        let pass = validator.secret.pass("alice", STAY, NOON).unwrap();
        assert!(validator.take(&pass, NOON).is_some());
        assert_eq!((validator.used.len(), validator.take(&pass, NOON)), (MAX_USED, None));
    }

    #[test]
    fn a_secret_is_stored_as_text_and_never_printed() {
        let secret = Secret::random();
        let text = serde_json::to_string(&secret).unwrap();
        assert_eq!(serde_json::from_str::<Secret>(&text).unwrap(), secret);
        assert!(serde_json::from_str::<Secret>("\"AAAA\"").is_err());
        assert_eq!(format!("{secret:?}"), "Secret(..)");
    }
}
