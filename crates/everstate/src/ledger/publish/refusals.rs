//! Tracks the writes that cannot be saved, and undoes them at the end of their tick.
//!
//! The tables never keep such a value past its tick, so that any cut can be encoded.

use std::{collections::BTreeMap, mem};

use super::Site;
use crate::{
    Cause, Handle, blob,
    ledger::{Incoming, Ledger, Sink, Slot, Source},
    place::{Container, NameError},
    schema::{ComponentId, FieldId},
    value::{Cell, Encoded, WriteError},
};

/// Why a write cannot be saved.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RefusalCause {
    /// The value cannot be encoded.
    #[error(transparent)]
    Encoding(WriteError),
    /// With this value, the entity's state would not fit in a blob.
    #[error("the entity's state would take {size} bytes, over the limit of {}", blob::MAX_SIZE)]
    #[non_exhaustive]
    TooLarge {
        /// The bytes that the blob would take.
        size: usize,
    },
    /// A pose or a velocity has a NaN or an infinity in it.
    #[error("it is not finite")]
    NotFinite,
    /// The name of the scope or the container is not valid in a store.
    #[error("{error}, so the entity is in {replacement}")]
    #[non_exhaustive]
    Name {
        /// What is wrong with the name.
        error: NameError,
        /// Where the entity is instead. See [`Container::storable`].
        replacement: Container,
    },
}

impl From<WriteError> for RefusalCause {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::NotFinite => Self::NotFinite,
            error => Self::Encoding(error),
        }
    }
}

/// A refused write that has been reverted in the engine's world.
#[derive(Debug)]
pub(crate) struct Undone {
    pub(crate) entity: Handle,
    /// The name of the field, or of the whole component.
    pub(crate) name: String,
    pub(crate) cause: RefusalCause,
    /// Whether the value came from the entity's record.
    pub(crate) was_saved: bool,
}

#[derive(Debug)]
struct Refusal {
    cause: RefusalCause,
    state: State,
    was_saved: bool,
}

#[derive(Debug)]
enum State {
    Due,
    /// The value is too large, unless another field makes room for it later in the tick.
    Waiting(Cell, Option<Cause>),
    /// The game has been told, and restoring the last good value has not fixed the field.
    Stuck,
}

#[derive(Debug, Default)]
pub(in crate::ledger) struct Refusals {
    fields: BTreeMap<(Slot, FieldId), Refusal>,
    /// New components that their entities have no room for, even at their defaults.
    components: Vec<(Slot, ComponentId)>,
}

impl Refusals {
    /// Drops a field's refusal, because its live value has been published or removed.
    #[inline]
    pub(super) fn clear(&mut self, slot: Slot, field: FieldId) {
        if !self.fields.is_empty() {
            self.fields.remove(&(slot, field));
        }
    }
}

impl Ledger {
    /// Refuses the first value of a field, which has its default in the tables.
    #[cold]
    pub(in crate::ledger) fn refuse(&mut self, site: Site, error: WriteError) {
        let (cause, was_saved) = (error.into(), self.has_just_loaded(site.slot));
        let refusal = Refusal { cause, state: State::Due, was_saved };
        self.refusals.fields.insert((site.slot, site.field), refusal);
    }

    #[cold]
    pub(super) fn refuse_change(&mut self, site: Site, error: WriteError) {
        let (key, cause) = ((site.slot, site.field), error.into());
        if self.refusals.fields.get(&key).is_none_or(|known| known.cause != cause) {
            self.refusals
                .fields
                .insert(key, Refusal { cause, state: State::Due, was_saved: false });
        }
    }

    /// Refuses the value in the buffer, which would grow the entity's blob to `size` bytes.
    #[cold]
    pub(super) fn refuse_growth(&mut self, site: Site, size: usize, cause: Option<Cause>) {
        let state = State::Waiting(Cell::new(self.buffer.encoded()), cause);
        let refusal = Refusal { cause: RefusalCause::TooLarge { size }, state, was_saved: false };
        self.refusals.fields.insert((site.slot, site.field), refusal);
    }

    /// Refuses as much of a new component as its entity has no room for.
    #[cold]
    pub(super) fn refuse_excess(&mut self, slot: Slot, component: ComponentId) {
        self.shed(slot, self.tables.schema.component(component).fields().collect());
        if self.oversize(slot, None).is_some() {
            self.refusals.components.push((slot, component));
        }
    }

    /// Whether the entity has come from its record in this tick.
    pub(crate) fn has_just_loaded(&self, slot: Slot) -> bool {
        self.tables.row(slot).is_stored && !self.was_present(slot)
    }

    /// Resets new fields to their defaults, the largest first, until the entity fits in a blob.
    fn shed(&mut self, slot: Slot, mut fields: Vec<FieldId>) {
        let schema = self.tables.schema.clone();
        let size = |id| self.tables.value(slot, id).map_or(0, |value| value.bytes.len());
        fields.retain(|&id| {
            schema.field(id).persist && size(id) > schema.field(id).fresh.get().bytes.len()
        });
        fields.sort_by_key(|&id| size(id));
        while let Some(size) = self.oversize(slot, None)
            && let Some(site) = fields.pop().and_then(|field| self.site(slot, field))
        {
            let value = Cell::new(self.tables.columns[site.field.index()].get(site.place));
            self.store(site, Encoded { links: &[], ..schema.field(site.field).fresh.get() }, None);
            let (cause, state) = (RefusalCause::TooLarge { size }, State::Waiting(value, None));
            self.refusals
                .fields
                .insert((slot, site.field), Refusal { cause, state, was_saved: false });
        }
    }

    /// Publishes a value that is already encoded.
    fn store(&mut self, site: Site, value: Encoded<'_>, cause: Option<Cause>) {
        self.refusals.clear(site.slot, site.field);
        match self.buffer.encode::<()>(|writer| writer.copy(value, 0..value.bytes.len())) {
            Ok(_) => _ = self.change(site, cause),
            Err(error) => self.refuse_change(site, error),
        }
    }

    /// Restores the last good value of each refused field in the engine's world.
    pub(crate) fn undo_refused_writes(&mut self, sink: &mut dyn Sink) -> Vec<Undone> {
        let mut undone = self.remove_refused_components(sink);
        self.shed_from_the_newly_persistent();
        self.retry_waiting();
        let due = self
            .refusals
            .fields
            .extract_if(.., |_, refusal| !matches!(refusal.state, State::Stuck));
        let (due, mut incoming) = (Vec::from_iter(due), Incoming::default());
        for ((slot, id), Refusal { cause, was_saved, .. }) in due {
            let (field, entity) = (self.tables.schema.field(id), self.tables.row(slot).handle);
            let (name, is_from_owner) = (field.name.clone(), field.is_from_owner());
            let Some(value) = self.tables.value(slot, id) else {
                continue;
            };
            incoming.push(id, value.bytes, value.links.iter().copied());
            if let Err(error) = incoming.update((self, sink), slot, Source::Store) {
                tracing::error!("the last good value cannot be read back: {error}");
            }
            if let Some(again) = self.refusals.fields.get_mut(&(slot, id)) {
                again.state = State::Stuck;
            }
            // The write may have come from the owner, whose client still has the refused value.
            if is_from_owner && self.role.is_authority() {
                self.reassert(slot, id);
            }
            undone.push(Undone { entity, name, cause, was_saved });
        }
        undone
    }

    fn remove_refused_components(&mut self, sink: &mut dyn Sink) -> Vec<Undone> {
        let mut undone = Vec::new();
        // Removing the latest first keeps as many of the earlier components as fit.
        for (slot, component) in mem::take(&mut self.refusals.components).into_iter().rev() {
            if let Some(size) =
                self.oversize(slot, None).filter(|_| self.tables.has(slot, component))
            {
                let entity = self.tables.row(slot).handle;
                self.remove(slot, component);
                sink.remove(entity, component);
                let name = self.tables.schema.component(component).name.clone();
                undone.push(Undone {
                    entity,
                    name,
                    cause: RefusalCause::TooLarge { size },
                    was_saved: false,
                });
            }
        }
        undone
    }

    /// Enforces the size limit on entities that have just become persistent, and had no limit before.
    fn shed_from_the_newly_persistent(&mut self) {
        let marked = self
            .touches
            .iter()
            .filter(|touch| touch.is_edited && !touch.before().row.marks.persistent);
        let too_large =
            marked.map(|touch| touch.slot).filter(|&slot| self.oversize(slot, None).is_some());
        for slot in Vec::from_iter(too_large) {
            self.shed(slot, self.tables.fields(slot).collect());
        }
    }

    /// Retries the values that were too large. Fields are published one at a time, so data that the game has
    /// moved from one field to another is briefly counted twice.
    fn retry_waiting(&mut self) {
        let is_waiting = |_: &_, refusal: &mut Refusal| matches!(refusal.state, State::Waiting(..));
        for ((slot, field), refusal) in
            Vec::from_iter(self.refusals.fields.extract_if(.., is_waiting))
        {
            if let (State::Waiting(value, cause), Some(site)) =
                (refusal.state, self.site(slot, field))
            {
                self.store(site, value.get(), cause);
            }
        }
    }

    /// Republishes the components that may duplicate an entity's pose or velocity, after those have been
    /// corrected in the engine's world. Only the engine knows which components do, so this takes each one
    /// with a refused field, or with four bytes that read as a non-finite float.
    pub(crate) fn republish_non_finite(&mut self, slot: Slot, sink: &mut dyn Sink) {
        let is_suspect = |field| {
            let bytes = self.tables.value(slot, field).unwrap_or_default().bytes;
            self.refusals.fields.contains_key(&(slot, field))
                || bytes.array_windows().any(|&window| !f32::from_le_bytes(window).is_finite())
        };
        let components = self.tables.components(slot);
        let components =
            components.filter(|&id| self.tables.schema.component(id).fields().any(is_suspect));
        for component in Vec::from_iter(components) {
            // There are no values to read, so the insert cannot fail.
            _ = Incoming::default().insert((self, sink), slot, component, Source::Engine);
        }
    }
}
