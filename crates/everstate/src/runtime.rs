//! What a session needs of its platform: somewhere to do blocking work, the wall clock, and entropy.

#[cfg(target_family = "wasm")]
pub(crate) mod browser;
mod mailbox;
#[cfg(feature = "testing")]
mod turns;

use std::time::Duration;

use web_time::SystemTime;

pub(crate) use self::mailbox::{Actor, Crashed, Mailbox};
#[cfg(feature = "testing")]
pub use self::turns::{Turns, stall};

/// Whether this build is for a browser, which has no threads and cannot wait.
pub const IS_BROWSER: bool = cfg!(target_family = "wasm");

/// Where a session does the work that blocks: calls to its store, saves and loads of files, and renewals of its lease.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Executor {
    /// On a thread for each of the three, so that no frame waits for them.
    #[cfg_attr(not(target_family = "wasm"), default)]
    Threads,
    /// On the caller's thread, at the start of each [`receive`](crate::session::Session::receive). It is for a
    /// platform with no threads. A frame then lasts as long as the work that the frame before it asked for, and a
    /// worker's lease is renewed only between frames.
    ///
    /// It is the default in a browser, where world files are nevertheless written between frames.
    #[cfg_attr(target_family = "wasm", default)]
    Inline,
    /// As `Inline`, but a store can [`stall`] in the middle of a call. It is for simulations.
    #[cfg(feature = "testing")]
    Turns(Turns),
}

impl Executor {
    /// Whether work gets done without the session waiting for it.
    pub(crate) fn runs_by_itself(&self) -> bool {
        match self {
            Self::Threads => true,
            Self::Inline => false,
            #[cfg(feature = "testing")]
            Self::Turns(turns) => turns.is_free(),
        }
    }

    /// The number from which a session counts the keys that it generates.
    pub(crate) fn first_key(&self) -> u128 {
        #[cfg(feature = "testing")]
        if let Self::Turns(turns) = self {
            return turns.first_key();
        }
        u128::from_le_bytes(random_bytes())
    }
}

/// Blocks an actor until another actor has sent it a value. One that takes turns lets the other have its turn.
#[cfg(feature = "files")]
pub(crate) fn receive<T>(receiver: &std::sync::mpsc::Receiver<T>) -> Option<T> {
    #[cfg(feature = "testing")]
    while turns::is_taking_turns() {
        match receiver.try_recv() {
            Err(std::sync::mpsc::TryRecvError::Empty) => stall(),
            result => return result.ok(),
        }
    }
    receiver.recv().ok()
}

/// The time since the Unix epoch, or zero on a clock that is set before it.
pub fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Random bytes that are good for secrets.
pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has random numbers");
    bytes
}
