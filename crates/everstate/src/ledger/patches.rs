//! The saved components that an entity is given together.

use super::{Incoming, Ledger, Marks, Patch, SavedColumn, Slot, Source};
use crate::schema::ComponentId;

/// A patch for each of some saved components of an entity that is being restored.
#[derive(Debug)]
pub struct Patches<'a> {
    pub(super) ledger: &'a mut Ledger,
    pub(super) slot: Slot,
    pub(super) components: &'a [ComponentId],
    /// The saved fields of `components`, in order, and the entity's row in them.
    pub(super) columns: &'a [SavedColumn<'a>],
    pub(super) row: usize,
    /// Whether the ledger has been given the values.
    pub(super) is_in_ledger: bool,
    pub(super) is_last: bool,
}

impl Patches<'_> {
    /// The marks that the entity will [arrive](super::Sink::arrive) with, if these are its last patches.
    #[inline]
    pub fn last_marks(&self) -> Option<Marks> {
        self.is_last.then(|| self.ledger.tables.row(self.slot).marks)
    }

    /// Calls `apply` for each component, in the order of their names, with what
    /// [`Sink::patch`](super::Sink::patch) would be given.
    pub fn for_each(self, mut apply: impl FnMut(Patch<'_>)) {
        let Self { ledger, slot, components, columns: mut rest, row, is_in_ledger, .. } = self;
        for &component in components {
            let count = rest.iter().take_while(|column| column.component == component).count();
            let columns = rest.split_off(..count).unwrap_or_default();
            if is_in_ledger {
                apply(Patch::restored(ledger, slot, component, columns));
                continue;
            }
            let mut incoming = Incoming::default();
            for SavedColumn { field, series, links, .. } in columns {
                for value in series.values(row..row + 1, links) {
                    incoming.push(*field, value.bytes, value.links.iter().copied());
                }
            }
            let applied =
                incoming
                    .insert_with(ledger, slot, component, Source::Store, |_, patch| apply(patch));
            if let Err(error) = applied {
                tracing::error!("a saved value was checked, and yet {error}");
            }
        }
    }
}
