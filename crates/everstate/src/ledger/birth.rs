//! Tells apart entities that have had the same key, which the game can reuse after a delete.

use super::{Birth, Incoming, Key, Ledger, Presence, Sink, Slot, Source, Tables};
use crate::{
    blob,
    record::{Record, SCENE_PREFIX},
    schema::SINGLETON_PREFIX,
};

/// The component in which an adapter saves an entity's birth, and the name of its only entry.
const COMPONENT: &str = "everstate:Birth";
const ENTRY: &str = "everstate:Birth.0";

/// Whether a reference was made to an entity other than the key's present one. An unknown birth matches any.
pub(crate) fn is_stale(reference: Option<Birth>, target: Option<Birth>) -> bool {
    reference.zip(target).is_some_and(|(reference, target)| reference != target && target != 0)
}

pub(crate) fn birth_of(record: &Record) -> Option<Birth> {
    let is_chosen = matches!(Key::parse(&record.key), Key::Chosen(_));
    let bytes = is_chosen.then(|| blob::entry(&record.state, ENTRY))??;
    Some(Birth::from_le_bytes((*bytes).try_into().ok()?))
}

impl Tables {
    /// Returns the entity's birth, or `None` for a key that cannot be reused.
    pub(crate) fn birth(&self, slot: Slot) -> Option<Birth> {
        let Some(Key::Chosen(key)) = &self.row(slot).key else {
            return None;
        };
        if self.row(slot).presence == Presence::Absent {
            return self.relations(slot).birth;
        }
        let is_reserved = key.starts_with(SCENE_PREFIX) || key.starts_with(SINGLETON_PREFIX);
        let component = self.schema.persisted_component(COMPONENT).filter(|_| !is_reserved)?;
        let value = self.value(slot, self.schema.component(component).fields().next()?);
        Some(value.and_then(|value| value.bytes.try_into().ok()).map_or(0, Birth::from_le_bytes))
    }
}

impl Ledger {
    pub(crate) fn record_birth(&mut self, slot: Slot, sink: &mut dyn Sink) {
        let (schema, mut incoming) = (self.tables.schema.clone(), Incoming::default());
        let Some(component) = schema.persisted_component(COMPONENT) else {
            return;
        };
        let now = crate::runtime::wall_clock().as_micros() as Birth;
        for field in schema.component(component).fields() {
            incoming.push(field, &now.to_le_bytes(), []);
        }
        if let Err(error) = incoming.insert((self, sink), slot, component, Source::Store) {
            tracing::error!("{COMPONENT} is not one `u64`: {error}");
        }
    }

    /// Notes which entity a stand-in stands for.
    pub(crate) fn set_birth(&mut self, stand_in: Slot, birth: Option<Birth>) {
        if birth.is_some() {
            self.tables.relations.get_mut(stand_in.index()).birth = birth;
        }
    }

    /// Despawns the stand-in for a key, if there is one, so that references to it point at nothing.
    pub(crate) fn drop_stand_in_for(&mut self, key: &Key, sink: &mut dyn Sink) {
        self.tables.aliases.retain(|_, aliased| aliased != key);
        if let Some(slot) = self.find(key)
            && self.tables.row(slot).presence == Presence::Absent
        {
            sink.despawn(self.tables.row(slot).handle);
            self.destroy(slot);
        }
    }
}
