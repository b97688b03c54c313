//! Accounts that need no service: a name belongs to the [`PlayerKey`] that first used it.
//!
//! A client proves that it has its key by signing a challenge. The world keeps the public half of the
//! key in a record under each name, so the name stays that player's across restarts and workers.

mod guest;
mod key;
mod key_file;
mod proof;
pub(crate) mod records;

pub(crate) use self::{
    guest::{GuestSeat, is_guest_name},
    proof::{Challenge, Proof, PublicKey, Signer},
};
pub use self::{
    key::PlayerKey,
    key_file::PlayerKeyError,
    records::{Account, MAX_NAME_SIZE, reset},
};
