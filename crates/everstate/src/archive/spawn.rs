//! Spawns checked records, on the tick's thread.

use super::{Checked, Fetched};
use crate::{
    Handle,
    evolution::{NoteKind, Notes, Remark},
    ledger::{Incoming, Key, Ledger, Marks, Sink, Slot, Source},
    schema::ComponentId,
    value::Link,
};

/// Says whether an entity that is not in the ledger exists elsewhere.
type Exists<'a> = &'a dyn Fn(&Ledger, &str) -> bool;

/// Spawns what was fetched. All entities exist before any state is read, so references between them
/// resolve whatever their order. The caller tells the sink when they have arrived.
pub(crate) fn spawn(
    fetched: &Fetched,
    exists: Exists<'_>,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> (Vec<Slot>, Notes) {
    let schema = ledger.tables.schema.clone();
    let admit = |record: &Checked| {
        let key = Key::parse(&record.key);
        let (slot, replicated) = match schema.singleton(&record.key) {
            Some(id) => match reset_singleton(id, ledger, sink) {
                Some(slot) => return slot,
                None => (ledger.admit_singleton(key, id, sink), schema.component(id).sync),
            },
            None => (ledger.admit(key, sink), record.replicated),
        };
        ledger.set_marks(slot, Marks::new(true, replicated));
        let row = ledger.edit(slot);
        (row.epoch, row.is_player, row.is_stored) =
            (record.epoch, record.is_player, !fetched.is_copy);
        slot
    };
    let slots: Vec<_> = fetched.records.iter().map(admit).collect();

    let (mut incoming, mut notes) = (Incoming::default(), Notes::default());
    fetched.remarks.iter().for_each(|(key, remark)| notes.add(key, remark));
    for (record, &slot) in fetched.records.iter().zip(&slots) {
        let handle = ledger.tables.row(slot).handle;
        record.remarks.iter().for_each(|remark| notes.add(&record.key, remark));
        if let Some(instance) = &record.prefab {
            ledger.set_prefab(slot, Some(instance.id));
            sink.instantiate(handle, &schema.prefabs.get(instance.id).name, instance.is_hidden);
        }
        let mut values = record.values.iter().peekable();
        for &component in &record.components {
            while let Some((id, value)) =
                values.next_if(|it| schema.field(it.0).component == component)
            {
                let links =
                    value.get().links.iter().filter_map(|&Link { offset, target: link }| {
                        let target = target(record.kept.keys.key(link), exists, ledger, sink);
                        if target.is_none() {
                            let (name, field) =
                                (&schema.component(component).name, schema.field(*id).own_name());
                            notes.add(&record.key, &Remark::new(NoteKind::Dangling, name, field));
                        }
                        Some(Link { offset, target: target? })
                    });
                incoming.push(*id, value.get().bytes, links);
            }
            if let Err(error) = incoming.insert((ledger, sink), slot, component, Source::Store) {
                tracing::error!("{:?} was checked, and yet {error}", record.key);
            }
        }
        // Only now, since a saved component that requires one would bring it back.
        record
            .prefab
            .iter()
            .flat_map(|it| &it.removed)
            .for_each(|&component| sink.remove(handle, component));
        if !record.kept.is_empty() {
            ledger.keep(slot, &record.kept, &mut notes);
        }
        let parent =
            (!record.parent_key.is_empty()).then(|| ledger.find(&Key::parse(&record.parent_key)));
        if let Some(parent) =
            parent.flatten().filter(|&parent| ledger.tables.row(parent).marks.persistent)
        {
            ledger.set_parent(slot, Some(parent));
            sink.set_parent(handle, Some(ledger.tables.row(parent).handle));
        }
    }
    for (record, &slot) in fetched.records.iter().zip(&slots) {
        // An orphan is saved as the root that it now is, or a new entity with its parent's key would claim it.
        let is_orphan = !record.parent_key.is_empty() && ledger.tables.row(slot).parent.is_none();
        ledger.mark_placed(slot, fetched.is_copy || is_orphan || record.is_changed);
    }
    ledger.destroyed.extend(fetched.obsolete.iter().map(|(key, epoch)| (Key::parse(key), *epoch)));
    (slots, notes)
}

/// Sets the persisted fields of a singleton to their defaults, if it is part of the world already.
pub(crate) fn reset_singleton(
    id: ComponentId,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Option<Slot> {
    let (slot, schema, mut incoming) =
        (ledger.singleton(id)?, ledger.tables.schema.clone(), Incoming::default());
    ledger.edit(slot).kept = None;
    // The game may have removed it, and there would be nothing to patch.
    sink.singleton(id);
    for id in schema.component(id).fields().filter(|&id| schema.field(id).persist) {
        incoming.push(id, schema.field(id).fresh.get().bytes, []);
    }
    if let Err(error) = incoming.insert((ledger, sink), slot, id, Source::Store) {
        tracing::error!("a default cannot be read back: {error}");
    }
    Some(slot)
}

/// The entity with this key, a stand-in if it is elsewhere, or none if it no longer exists.
fn target(
    key: &str,
    exists: Exists<'_>,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Option<Handle> {
    let parsed = Some(key).filter(|key| !key.is_empty()).map(Key::parse)?;
    (ledger.find(&parsed).is_some() || exists(ledger, key)).then(|| ledger.resolve(parsed, sink))
}
