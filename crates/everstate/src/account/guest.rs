//! The account of a client with no login, which follows from its key and needs no record.
//!
//! Two windows on one machine have the same key, so each takes the lowest free guest number, its **seat**. The
//! client chooses it, since a server could not tell a second window from a player who is back after a crash.

use std::{
    collections::BTreeSet,
    fs::TryLockError,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use sha2::{Digest, Sha256};

use super::Proof;
use crate::lock::Lock;

const PREFIX: &str = "guest-";

/// How many hex digits of a key's hash name its guest. Nobody can find another key that matches 96 bits.
const ID_DIGITS: usize = 24;

/// The seats that are taken, each with its server, for a key that has no file.
pub(super) type Seats = Mutex<BTreeSet<(u64, u16)>>;

/// One window's number among the guests of a key. Dropping the seat frees the number, and so does a crash.
#[derive(Debug)]
pub(crate) struct GuestSeat {
    number: u16,
    _lock: Option<Lock>,
    in_memory: Option<(Arc<Seats>, u64)>,
}

impl GuestSeat {
    pub(crate) fn number(&self) -> u16 {
        self.number
    }
}

impl Drop for GuestSeat {
    fn drop(&mut self) {
        if let Some((seats, server)) = &self.in_memory {
            locked(seats).remove(&(*server, self.number));
        }
    }
}

/// Takes a seat by a lock file. If the key's folder allows no lock files, every window is the first guest.
pub(super) fn seat_beside(key_file: &Path, server: u64) -> GuestSeat {
    for number in 0..=u16::MAX {
        match Lock::take(&key_file.with_added_extension(format!("{server:016x}-{number}.lock"))) {
            Ok(lock) => return GuestSeat { number, _lock: Some(lock), in_memory: None },
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => {
                tracing::warn!("cannot tell whether another window plays as this guest: {error}");
                break;
            }
        }
    }
    GuestSeat { number: 0, _lock: None, in_memory: None }
}

pub(super) fn seat_in_memory(seats: &Arc<Seats>, server: u64) -> GuestSeat {
    let mut taken = locked(seats);
    let number = (0..u16::MAX).find(|&number| taken.insert((server, number))).unwrap_or(u16::MAX);
    GuestSeat { number, _lock: None, in_memory: Some((seats.clone(), server)) }
}

fn locked(seats: &Seats) -> MutexGuard<'_, BTreeSet<(u64, u16)>> {
    seats.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Proof {
    pub(crate) fn guest_name(&self) -> String {
        let hash =
            Sha256::new().chain_update(self.key.0).chain_update(self.guest_seat.to_le_bytes());
        let id = hash.finalize().into_iter().take(ID_DIGITS / 2).map(|byte| format!("{byte:02x}"));
        PREFIX.to_owned() + &String::from_iter(id)
    }
}

/// Whether a name has the form of a guest's, and so cannot be taken by logging in with it.
pub(crate) fn is_guest_name(name: &str) -> bool {
    name.strip_prefix(PREFIX)
        .is_some_and(|id| id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
