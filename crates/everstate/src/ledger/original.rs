//! A scene entity as the level placed it, which is what its record is applied to.

use std::sync::Arc;

use super::{Incoming, Ledger, Sink, Slot, Source};
use crate::{schema::ComponentId, stateful::Fields, value::Cell};

impl Ledger {
    /// Records the original value of a component, for a scene entity that has never been in play.
    pub(super) fn note_original<E>(
        &mut self,
        slot: Slot,
        component: ComponentId,
        value: &dyn Fields<E>,
    ) {
        let schema = self.tables.schema.clone();
        let original = self.tables.placement(slot).original.as_ref();
        let is_fresh = original.is_some_and(|original| !original.was_in_play);
        if !is_fresh || !schema.component(component).persist {
            return;
        }
        let fields = schema.component(component).fields().enumerate();
        let persisted = fields.filter(|&(_, field)| schema.field(field).persist);
        let values = Vec::from_iter(persisted.filter_map(|(index, field)| {
            let encoded = self.buffer.encode(|writer| value.write(index, writer)).ok()?;
            Some((field, Cell::new(encoded)))
        }));
        if let Some(original) = &mut self.placement_mut(slot).original {
            Arc::make_mut(original).components.insert(component, values);
        }
    }

    /// Resets the persisted state of a scene entity that is coming into play to what the level placed.
    pub(crate) fn renew(&mut self, slot: Slot, sink: &mut dyn Sink) {
        let Some(original) = &mut self.placement_mut(slot).original else {
            return;
        };
        if !original.was_in_play {
            Arc::make_mut(original).was_in_play = true;
            return;
        }
        let (original, schema) = (original.clone(), self.tables.schema.clone());
        let (handle, mut incoming) = (self.tables.row(slot).handle, Incoming::default());
        sink.set_motion(handle, original.motion.pose, original.motion.velocity);
        for (id, _) in schema.components().filter(|(_, kind)| kind.persist && !kind.singleton) {
            let Some(values) = original.components.get(&id) else {
                sink.remove(handle, id);
                continue;
            };
            for (field, value) in values {
                incoming.push(*field, value.get().bytes, value.get().links.iter().copied());
            }
            if let Err(error) = incoming.insert((self, sink), slot, id, Source::Store) {
                tracing::error!("a value cannot be read back: {error}");
            }
        }
    }
}
