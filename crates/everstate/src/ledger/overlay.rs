//! A value that is drawn in place of a field's real one.

use smallvec::SmallVec;

use super::{Ledger, Slot};
use crate::{
    schema::FieldId,
    stateful::Fields,
    value::{Encoded, Reader},
};

/// A value that only the engine gets, so that it is drawn. The ledger keeps the real one.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Overlay<'a> {
    Show(&'a [u8]),
    /// Takes this shown value away again, and keeps what the game has written over it.
    Remove(&'a [u8]),
}

impl Overlay<'_> {
    #[inline(never)]
    pub(super) fn apply<E>(
        self,
        ledger: &mut Ledger,
        slot: Slot,
        id: FieldId,
        value: &mut dyn Fields<E>,
    ) {
        let (field, mut merged) = (ledger.tables.schema.field(id), SmallVec::<[u8; 32]>::new());
        let bytes = match (self, &field.blend, ledger.tables.value(slot, id)) {
            (Self::Show(shown), ..) => shown,
            (Self::Remove(shown), Some(blend), Some(real)) => {
                let Ok(present) = ledger.buffer.encode(|writer| value.write(field.index, writer))
                else {
                    return;
                };
                merged.extend_from_slice(present.bytes);
                blend.put_back(&mut merged, shown, real.bytes);
                &merged
            }
            _ => return,
        };
        // A type may refuse a value between two of its own, and then stays as it is.
        _ = value.read(field.index, &mut Reader::new(Encoded { bytes, links: &[] }));
    }
}
