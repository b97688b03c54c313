//! How a client shows that it has a key: an Ed25519 signature over the server's challenge.
//!
//! One key serves on every server, so a server could pass another's challenge on to its own player, and
//! log in there with the answer. The signature therefore also covers the [binding] of the client's
//! connection, which no other connection has.
//!
//! ```text
//! proof: public key | signature | guest's seat, 2 bytes | the binding, if the transport has one
//! ```
//!
//! [binding]: crate::transport::Transport::binding

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};

/// Random bytes that a server has a client sign.
pub(crate) type Challenge = [u8; 32];

type Binding = [u8; 32];

/// The half of a player's key that servers know. It displays as base64.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PublicKey(pub(super) [u8; 32]);

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(self.0))
    }
}

#[derive(Debug)]
pub(crate) struct Signer(SigningKey);

impl Signer {
    pub(super) fn new(secret: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(secret))
    }

    pub(crate) fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub(crate) fn prove(
        &self,
        challenge: &Challenge,
        login: &str,
        guest_seat: u16,
        binding: Option<Binding>,
    ) -> Vec<u8> {
        let claims = [&guest_seat.to_le_bytes()[..], binding.as_slice().as_flattened()].concat();
        let signature = self.0.sign(&signed_bytes(challenge, login, &claims));
        [&self.public_key().0[..], &signature.to_bytes(), &claims].concat()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Proof {
    pub(crate) key: PublicKey,
    /// Tells apart the windows that play as guests with one key.
    pub(super) guest_seat: u16,
}

impl Proof {
    /// Returns `None` unless the bytes answer this challenge, for this login, on this connection.
    pub(crate) fn check(
        bytes: &[u8],
        challenge: &Challenge,
        login: &str,
        binding: Option<Binding>,
    ) -> Option<Self> {
        let (key, rest) = bytes.split_first_chunk()?;
        let (signature, claims) = rest.split_first_chunk()?;
        let (guest_seat, their_binding) = claims.split_first_chunk()?;
        if !their_binding.is_empty() && binding.is_some_and(|own| own != their_binding) {
            return None;
        }
        let (signed, signature) =
            (signed_bytes(challenge, login, claims), Signature::from_bytes(signature));
        VerifyingKey::from_bytes(key).ok()?.verify_strict(&signed, &signature).ok()?;
        Some(Self { key: PublicKey(*key), guest_seat: u16::from_le_bytes(*guest_seat) })
    }
}

fn signed_bytes(challenge: &Challenge, login: &str, claims: &[u8]) -> Vec<u8> {
    let length = (login.len() as u64).to_le_bytes();
    [b"everstate login", &challenge[..], &length, login.as_bytes(), claims].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHALLENGE: Challenge = [1; 32];
    const BINDING: Option<Binding> = Some([2; 32]);

    #[test]
    fn a_proof_is_good_for_one_challenge_login_and_connection() {
        let signer = Signer::new(&[3; 32]);
        let proof = signer.prove(&CHALLENGE, "ada", 0, BINDING);
        let key = Proof::check(&proof, &CHALLENGE, "ada", BINDING).map(|proof| proof.key);
        assert_eq!(key, Some(signer.public_key()));
        assert_eq!(Proof::check(&proof, &[9; 32], "ada", BINDING), None);
        assert_eq!(Proof::check(&proof, &CHALLENGE, "bo", BINDING), None);
        assert_eq!(Proof::check(&proof, &CHALLENGE, "ada", Some([9; 32])), None);
    }

    #[test]
    fn a_proof_that_is_altered_or_cut_is_not_taken() {
        let proof = Signer::new(&[3; 32]).prove(&CHALLENGE, "ada", 0, BINDING);
        for index in 0..proof.len() {
            let mut forged = proof.clone();
            forged[index] ^= 1;
            assert_eq!(Proof::check(&forged, &CHALLENGE, "ada", BINDING), None);
            assert_eq!(Proof::check(&proof[..index], &CHALLENGE, "ada", BINDING), None);
        }
    }
}
