//! The records that the store may still count as this writer's, though they have left play.
//!
//! They are released in a transaction of their own. The checkpoint that takes an entity out of play
//! cannot do it: until that is known to have committed, it may be repeated over an operator's edit,
//! and the entity may come back with no claim.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use foldhash::HashSet;

use crate::{
    ledger::Key,
    store::{Store, StoreError},
};

/// How long keys gather, so that releases are few and stay out of a handover's way.
const DELAY: Duration = Duration::from_millis(250);

/// The keys that wait to be released. The store's thread owns this.
#[derive(Debug)]
pub(super) struct Unused {
    pub(super) keys: HashSet<String>,
    has_any: Arc<AtomicBool>,
}

/// Tells the tick when to ask for a release.
#[derive(Debug)]
pub(super) struct Reminder {
    has_any: Arc<AtomicBool>,
    due_at: Option<Duration>,
}

impl Unused {
    pub(super) fn new() -> (Self, Reminder) {
        let has_any = Arc::<AtomicBool>::default();
        let reminder = Reminder { has_any: has_any.clone(), due_at: None };
        (Self { keys: HashSet::default(), has_any }, reminder)
    }

    pub(super) fn remind(&self) {
        self.has_any.store(!self.keys.is_empty(), Ordering::Relaxed);
    }

    /// Releases every key except those that the session has again. If the store fails, the keys are kept for a
    /// retry.
    pub(super) fn release(&mut self, store: &mut dyn Store, held: &HashSet<Key>) {
        let keys = std::mem::take(&mut self.keys).into_iter();
        let mut keys = Vec::from_iter(keys.filter(|key| !held.contains(&Key::parse(key))));
        keys.sort_unstable();
        // After any other failure, this writer holds nothing.
        if !keys.is_empty()
            && let Err(error @ StoreError::Backend(_)) = store.release(&keys)
        {
            tracing::debug!("records that have left play cannot be released yet: {error}");
            self.keys.extend(keys);
        }
    }
}

impl Reminder {
    pub(super) fn is_due(&mut self, now: Duration) -> bool {
        if self.due_at.is_none() && self.has_any.swap(false, Ordering::Relaxed) {
            self.due_at = Some(now + DELAY);
        }
        self.due_at.take_if(|due_at| now >= *due_at).is_some()
    }
}
