//! Who a client says that it is, and its proof of that.

use crate::account::{Challenge, GuestSeat, PlayerKey, PlayerKeyError, Signer};

#[derive(Debug)]
pub(crate) struct Credentials {
    pub(crate) login: String,
    key: PlayerKey,
    /// The signer and the seat are cached, so that a reconnect reads no file and is the same guest.
    signer: Option<Signer>,
    guest_seat: Option<GuestSeat>,
}

impl Credentials {
    pub(crate) fn new(login: String, key: PlayerKey) -> Self {
        Self { login, key, signer: None, guest_seat: None }
    }

    /// Signs a challenge. `login` is the one in this connection's hello. `server` identifies the server, and is
    /// the same for all windows that play together.
    pub(super) fn prove(
        &mut self,
        challenge: &Challenge,
        login: &str,
        binding: Option<[u8; 32]>,
        server: u64,
    ) -> Result<Vec<u8>, PlayerKeyError> {
        let signer = match &mut self.signer {
            Some(signer) => signer,
            none => none.insert(self.key.load()?),
        };
        if login.is_empty() && self.guest_seat.is_none() {
            self.guest_seat = Some(self.key.take_guest_seat(server)?);
        }
        let seat = self.guest_seat.as_ref().map_or(0, GuestSeat::number);
        Ok(signer.prove(challenge, login, seat, binding))
    }
}
