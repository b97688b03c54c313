//! A client's copy of the server's entities: applies structure and updates to it.

use super::remotes::{Remote, Remotes};
use crate::{
    ClientId, Handle, Tick,
    ledger::{Incoming, Key, Ledger, Marks, NetId, Sink, Slot, Source, Tables},
    schema::{ComponentId, FieldId, PrefabId},
    sync::{
        Violation,
        fields::{Numbering, View, WireField},
        packets::read_entities,
        step,
        wire::Cursor,
    },
};

#[derive(Debug, Default)]
pub(super) struct Replica {
    entities: Remotes,
    incoming: Incoming,
}

/// What is held back until the rest of a structure message has been applied.
#[derive(Default)]
struct Deferred {
    arrivals: Vec<Handle>,
    instances: Vec<(Handle, PrefabId)>,
    parents: Vec<(Handle, Option<Handle>)>,
    departures: Vec<Handle>,
}

impl Replica {
    pub(super) fn update(
        &mut self,
        sent: Tick,
        cursor: Cursor<'_>,
        numbering: &Numbering,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        read_entities(cursor, |number, cursor| {
            let remote = self.entities.get_mut(number);
            // The game may have despawned its copy.
            let Some((slot, remote)) =
                remote.and_then(|it| Some((ledger.tables.slot(it.handle)?, it)))
            else {
                return numbering.read_fields(cursor, |_| Ok(()));
            };
            numbering.read_fields(cursor, |field| {
                let tick = field.server_tick.unwrap_or(sent);
                if let Ok(found) = remote.find(field.id)
                    && remote.ticks[found].1 < tick
                {
                    remote.ticks[found].1 = tick;
                    accept(&mut self.incoming, &field, ledger, sink);
                }
                Ok(())
            })?;
            Ok(self.incoming.update((ledger, sink), slot, Source::Server)?)
        })
    }

    pub(super) fn restructure(
        &mut self,
        tick: Tick,
        mut cursor: Cursor<'_>,
        numbering: &Numbering,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let mut deferred = Deferred::default();
        while !cursor.is_empty() {
            let (step, number) = (cursor.byte()?, cursor.number()?);
            if let step::SPAWN | step::SPAWN_SINGLETON = step {
                let id = NetId { slot: number, generation: cursor.number()? };
                let singleton =
                    (step != step::SPAWN).then(|| numbering.read_component(&mut cursor));
                let handle = spawn(id, singleton.transpose()?, ledger, sink)?;
                self.entities
                    .insert(number, Remote { handle, spawned_at: tick, ticks: Vec::new() });
                deferred.arrivals.push(handle);
                continue;
            }
            let handle = self.remote(number)?.handle;
            match step {
                step::INSERT | step::SET => {
                    let component =
                        (step == step::INSERT).then(|| numbering.read_component(&mut cursor));
                    self.set(
                        (number, tick),
                        component.transpose()?,
                        &mut cursor,
                        numbering,
                        ledger,
                        sink,
                    )?;
                }
                step::REMOVE => {
                    self.remove(number, numbering.read_component(&mut cursor)?, ledger, sink)?
                }
                step::PARENT => {
                    let parent = Some(cursor.number()?).filter(|&parent| parent != 0);
                    let parent = parent.map(|parent| self.remote(parent).map(|it| it.handle));
                    deferred.parents.push((handle, parent.transpose()?));
                }
                // A client need not have the prefabs that mean nothing to it.
                step::PREFAB => {
                    let name = cursor.text()?;
                    if let Some(id) = ledger.tables.schema.prefabs.named(name) {
                        sink.instantiate(handle, name, false);
                        deferred.instances.push((handle, id));
                    }
                }
                step::OWN => set_owner(handle, Some(ClientId::LOCAL), ledger, sink),
                step::DISOWN => self.disown(number, ledger, sink)?,
                step::LEAVE => {
                    self.entities.remove(number);
                    deferred.departures.push(handle);
                }
                _ => return Err(Violation::Malformed("a step is of no known kind")),
            }
        }
        for (handle, id) in deferred.instances {
            let (schema, slot) = (&ledger.tables.schema, ledger.tables.slot(handle));
            for &component in &schema.prefabs.get(id).components {
                if schema.component(component).sync
                    && slot.is_some_and(|it| !ledger.tables.has(it, component))
                {
                    sink.remove(handle, component);
                }
            }
        }
        for (handle, parent) in deferred.parents {
            sink.set_parent(handle, parent);
        }
        let departures =
            deferred.departures.into_iter().filter_map(|handle| ledger.tables.slot(handle));
        ledger.dismiss(&departures.collect::<Vec<_>>(), sink);
        for handle in deferred.arrivals {
            if let Some(slot) = ledger.tables.present(handle) {
                sink.arrive(handle, ledger.tables.row(slot).marks);
            }
        }
        Ok(())
    }

    fn remote(&mut self, number: u32) -> Result<&mut Remote, Violation> {
        self.entities.get_mut(number).ok_or(UNKNOWN_ENTITY)
    }

    /// Applies the fields of a structure message, which are always the latest.
    fn set(
        &mut self,
        (number, tick): (u32, Tick),
        inserted: Option<ComponentId>,
        cursor: &mut Cursor<'_>,
        numbering: &Numbering,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let remote = self.entities.get_mut(number).ok_or(UNKNOWN_ENTITY)?;
        if inserted.is_none() || cursor.byte()? != 0 {
            numbering.read_fields(cursor, |field| {
                if inserted.is_some_and(|it| it != ledger.tables.schema.field(field.id).component) {
                    return Err(Violation::Malformed("a field is not of its component"));
                }
                match remote.find(field.id) {
                    Ok(found) => remote.ticks[found].1 = tick,
                    Err(place) => remote.ticks.insert(place, (field.id, tick)),
                }
                accept(&mut self.incoming, &field, ledger, sink);
                Ok(())
            })?;
        }
        let source = if remote.spawned_at == tick { Source::Spawn } else { Source::Server };
        match (ledger.tables.slot(remote.handle), inserted) {
            (Some(slot), Some(component)) => {
                self.incoming.insert((ledger, sink), slot, component, Source::Spawn)?
            }
            (Some(slot), None) => self.incoming.update((ledger, sink), slot, source)?,
            (None, _) => self.incoming.clear(),
        }
        Ok(())
    }

    fn remove(
        &mut self,
        number: u32,
        component: ComponentId,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let remote = self.remote(number)?;
        remote.ticks.retain(|&(field, _)| ledger.tables.schema.field(field).component != component);
        if let Some(slot) = ledger.tables.slot(remote.handle) {
            ledger.remove(slot, component);
            sink.remove(remote.handle, component);
        }
        Ok(())
    }

    /// Owner-only fields go back to their defaults, as they are on every other client.
    fn disown(
        &mut self,
        number: u32,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let remote = self.entities.get_mut(number).ok_or(UNKNOWN_ENTITY)?;
        let Some(slot) = ledger.tables.slot(remote.handle) else {
            return Ok(());
        };
        set_owner(remote.handle, None, ledger, sink);
        remote.ticks.retain(|&(id, _)| {
            let field = ledger.tables.schema.field(id);
            if field.is_to_owner() {
                self.incoming.push(id, field.fresh.get().bytes, []);
            }
            !field.is_to_owner()
        });
        Ok(self.incoming.update((ledger, sink), slot, Source::Server)?)
    }
}

const UNKNOWN_ENTITY: Violation = Violation::Malformed("an entity is unknown");

fn spawn(
    id: NetId,
    singleton: Option<ComponentId>,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Result<Handle, Violation> {
    let slot = match singleton {
        Some(component) if !ledger.tables.schema.component(component).singleton => {
            return Err(Violation::Malformed("a component is not a singleton"));
        }
        Some(component) => ledger.admit_singleton(Key::Remote(id), component, sink),
        None => ledger.admit(Key::Remote(id), sink),
    };
    ledger.set_marks(slot, Marks::new(false, true));
    Ok(ledger.tables.row(slot).handle)
}

fn set_owner(handle: Handle, owner: Option<ClientId>, ledger: &mut Ledger, sink: &mut dyn Sink) {
    if let Some(slot) = ledger.tables.slot(handle) {
        ledger.set_owner(slot, owner);
        sink.set_owner(handle, owner);
    }
}

#[inline]
fn accept(
    incoming: &mut Incoming,
    field: &WireField<'_>,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) {
    incoming.push(
        field.id,
        field.bytes,
        field.links(|id| Some(ledger.resolve(Key::Remote(id), sink))),
    );
}

impl View for Replica {
    fn entity(&self, tables: &Tables, slot: Slot) -> Option<u32> {
        let row = tables.row(slot);
        Some(self.target(tables, row.handle).filter(|_| row.owner.is_some())?.slot)
    }

    fn sends(&self, tables: &Tables, _: Slot, field: FieldId) -> bool {
        tables.schema.field(field).is_from_owner()
    }

    fn server_tick(&self, tables: &Tables, slot: Slot, field: FieldId) -> Tick {
        let remote = self.entity(tables, slot).and_then(|number| self.entities.get(number));
        remote.and_then(|it| Some(it.ticks[it.find(field).ok()?].1)).unwrap_or_default()
    }

    fn target(&self, tables: &Tables, handle: Handle) -> Option<NetId> {
        match tables.key_of(handle)? {
            Key::Remote(id) => Some(*id),
            _ => None,
        }
    }
}
