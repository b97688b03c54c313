//! Finds the entity that a saved reference is to.

use crate::{
    Handle,
    ledger::{Key, Ledger, Sink},
};

/// Returns whether an entity that is not in the ledger exists elsewhere.
pub(super) type Exists<'a> = &'a dyn Fn(&Ledger, &str) -> bool;

/// Returns the entity with this key, a stand-in if it is elsewhere, or `None` if it does not exist.
pub(super) fn target(
    key: &Key,
    exists: Exists<'_>,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Option<Handle> {
    match ledger.find(key) {
        Some(slot) => Some(ledger.tables.row(slot).handle),
        None => exists(ledger, &key.to_string()).then(|| ledger.resolve(key.clone(), sink)),
    }
}
