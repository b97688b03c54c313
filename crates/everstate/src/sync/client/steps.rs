//! Applies one piece of the stream to a client's world. A `number` here is an entity's slot on the server.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{
    World,
    remotes::{Leaver, Remote},
    replica::{Motion, Replica},
};
use crate::{
    ClientId, Handle,
    ledger::{Key, Ledger, Marks, NetId, Sink, Slot, Source},
    prediction::Sketch,
    schema::ComponentId,
    sync::{
        ClientNotice, Violation, fields::Bases, messages::UndecodedMessage, packets::Moment, step,
        traits, wire::Cursor,
    },
};

const UNKNOWN_ENTITY: Violation = Violation::Malformed("an entity is unknown");

/// What the steps have said of an entity that existed before its spawn, as after a reconnect. The entity loses
/// the replicated components and the ownership that they do not mention.
#[derive(Debug, Default)]
struct Respawned {
    components: Vec<ComponentId>,
    is_owned: bool,
}

/// A piece that is being applied.
struct Piece<'p> {
    replica: &'p mut Replica,
    ledger: &'p mut Ledger,
    sink: &'p mut dyn Sink,
    sent: Moment,
    later: Deferred,
}

/// The work that is deferred until after the last step of a piece.
#[derive(Default)]
struct Deferred {
    /// A run of spawns, from the first that a fixed step has made. They are matched with the client's own together.
    spawns: Vec<(NetId, Option<(u64, Sketch)>)>,
    arrivals: Vec<Handle>,
    /// The components that the engine has given entities by itself, for a prefab or another component.
    given: Vec<(Handle, ComponentId)>,
    /// This collection and the four below name entities by their slots on the server.
    mended: BTreeMap<u32, Respawned>,
    moved: Vec<u32>,
    reparented: HashSet<u32>,
    teleported: HashSet<u32>,
    handed_over: Vec<u32>,
}

impl Replica {
    /// Applies a piece. `own_bases` are the delta bases of the values that this client sends.
    pub(super) fn apply_steps(
        &mut self,
        (sent, run): (Moment, u64),
        mut cursor: Cursor<'_>,
        own_bases: &mut Bases,
        (ledger, sink): World<'_, '_>,
        notices: &mut Vec<ClientNotice>,
    ) -> Result<(), Violation> {
        self.latest = self.latest.max(Some(sent.tick));
        let mut piece = Piece { replica: self, ledger, sink, sent, later: Deferred::default() };
        let (mut messages, mut is_caught_up) = (Vec::new(), false);
        while !cursor.is_empty() {
            let (step, number) = (cursor.byte()?, cursor.number()?);
            if !matches!(step, step::SPAWN | step::SPAWN_IN_STEP) {
                piece.match_spawns()?;
            }
            match (step, number) {
                (step::MESSAGE, slot) => {
                    let decoder = &mut piece.replica.decoder;
                    messages.push(UndecodedMessage::read(slot, &mut cursor, decoder)?);
                }
                (step::INDEX, _) => {
                    let Replica { repair, leavers, .. } = &mut *piece.replica;
                    repair.apply_index(run, &mut cursor, piece.ledger, leavers)?;
                }
                (step::CAUGHT_UP, _) => is_caught_up = true,
                (step, number) => {
                    // The server keeps bases only for as long as this client owns the entity.
                    if let step::OWN | step::DISOWN | step::LEAVE | step::DESTROY = step {
                        own_bases.forget(number);
                    }
                    piece.step(step, number, &mut cursor)?;
                }
            }
        }
        piece.match_spawns()?;
        piece.replica.repair.run = Some(run);
        if is_caught_up {
            piece.later.moved.extend(piece.replica.repair.end(&mut piece.replica.leavers));
            notices.push(ClientNotice::CaughtUp);
        }
        piece.finish();
        for message in messages {
            notices.push(piece.replica.open(message, (piece.ledger, piece.sink))?);
        }
        Ok(())
    }
}

impl Piece<'_> {
    fn step(&mut self, step: u8, number: u32, cursor: &mut Cursor<'_>) -> Result<(), Violation> {
        let component =
            |cursor: &mut Cursor<'_>| self.replica.decoder.numbering.read_component(cursor);
        match step {
            step::SPAWN | step::SPAWN_SINGLETON | step::SPAWN_IN_STEP => {
                let id = NetId { slot: number, generation: cursor.number()? };
                match step {
                    step::SPAWN_SINGLETON => self.spawn(id, Some(component(cursor)?), None)?,
                    step::SPAWN if self.later.spawns.is_empty() => self.spawn(id, None, None)?,
                    step::SPAWN => self.later.spawns.push((id, None)),
                    _ => {
                        self.later.spawns.push((id, Some((cursor.number()?, read_sketch(cursor)?))))
                    }
                }
            }
            step::TRAITS => {
                let traits = cursor.byte()?;
                if let Some(slot) = self.slot(number)? {
                    self.set_traits(slot, traits);
                }
            }
            step::INSERT => self.insert(number, component(cursor)?, cursor)?,
            step::REMOVE => self.remove(number, component(cursor)?)?,
            step::SET => self.set(number, cursor)?,
            step::UPDATE => {
                self.replica.update((number, true), self.sent, cursor, (self.ledger, self.sink))?
            }
            step::PARENT => {
                let parent = cursor.number()?;
                if self.replica.entities.get(number).is_some_and(|child| child.parent != parent) {
                    self.later.reparented.insert(number);
                }
                self.replica.entities.set_parent(number, parent);
                self.later.moved.push(number);
            }
            step::PREFAB => self.prefab(number, cursor.text()?)?,
            step::IDENTITY => self.remote(number)?.identity = u64::from_le_bytes(cursor.array()?),
            step::OWN | step::DISOWN => self.hand_over(number, step == step::OWN)?,
            step::TELEPORT => {
                self.later.teleported.insert(number);
                if let Some(slot) = self.slot(number)? {
                    self.replica.predictor.note_teleport(slot, self.sent.tick);
                }
            }
            step::LEAVE | step::DESTROY => {
                let entity = self.remote(number)?.handle;
                self.replica.leavers.push(Leaver { entity, is_despawned: step == step::DESTROY });
                self.replica.entities.remove(number);
                self.replica.bases.forget(number);
            }
            _ => return Err(Violation::Malformed("a step is of no known kind")),
        }
        Ok(())
    }

    fn remote(&mut self, number: u32) -> Result<&mut Remote, Violation> {
        self.replica.entities.get_mut(number).ok_or(UNKNOWN_ENTITY)
    }

    /// Returns the entity's slot in the client's ledger, unless the game has despawned its copy.
    fn slot(&mut self, number: u32) -> Result<Option<Slot>, Violation> {
        let handle = self.remote(number)?.handle;
        Ok(self.ledger.tables.slot(handle))
    }

    fn set_traits(&mut self, slot: Slot, traits: u8) {
        let (old, new) = (
            self.ledger.tables.relations(slot),
            [traits::IS_STEPPED, traits::TAKES_INPUT].map(|bit| traits & bit != 0),
        );
        if [old.is_stepped, old.takes_input] != new {
            let relations = self.ledger.edit_relations(slot);
            [relations.is_stepped, relations.takes_input] = new;
        }
    }

    /// Applies the run of spawns that has been put off.
    fn match_spawns(&mut self) -> Result<(), Violation> {
        if self.later.spawns.is_empty() {
            return Ok(());
        }
        let spawns = std::mem::take(&mut self.later.spawns);
        // An entity that the client has from an earlier connection is not new to it.
        let is_new = |id| {
            self.ledger
                .find(&Key::Remote(id))
                .is_none_or(|slot| self.ledger.tables.component_list(slot).is_empty())
        };
        let sketched = spawns
            .iter()
            .filter_map(|(id, made)| Some((*id, made.as_ref().filter(|_| is_new(*id))?)));
        let (ids, made): (Vec<_>, Vec<_>) =
            sketched.map(|(id, (step, sketch))| (id, (*step, sketch))).unzip();
        let own = BTreeMap::from_iter(
            ids.into_iter().zip(self.replica.predictor.confirm_spawns(&made, self.ledger)),
        );
        spawns.iter().try_for_each(|(id, _)| self.spawn(*id, None, own.get(id).copied().flatten()))
    }

    /// Spawns an entity, unless the client has it already, or has `predicted` it.
    fn spawn(
        &mut self,
        id: NetId,
        singleton: Option<ComponentId>,
        predicted: Option<Slot>,
    ) -> Result<(), Violation> {
        let (key, ledger, stale) =
            (Key::Remote(id), &mut *self.ledger, &mut self.replica.repair.stale);
        if singleton.is_some_and(|component| !ledger.tables.schema.component(component).singleton) {
            return Err(Violation::Malformed("a component is not a singleton"));
        }
        let is_stale = |slot: &Slot| {
            let handle = ledger.tables.row(*slot).handle;
            stale.contains_key(&handle) && self.sink.exists(handle)
        };
        let old = singleton.map_or(ledger.find(&key).filter(is_stale), |id| ledger.singleton(id));
        // Something may have referred to the server's entity before it came.
        if let Some((stand_in, own)) =
            ledger.find(&key).zip(predicted).filter(|(found, own)| found != own)
        {
            ledger.redirect_references(
                [stand_in, own].map(|slot| ledger.tables.row(slot).handle),
                self.sink,
            );
        }
        let old = predicted.or(old);
        let slot = match (old, singleton) {
            (Some(slot), _) => {
                ledger.rename(slot, Some(key));
                slot
            }
            (None, Some(component)) => ledger.admit_singleton(key, component, self.sink),
            (None, None) => ledger.admit(key, self.sink),
        };
        let handle = ledger.tables.row(slot).handle;
        if old.is_some() {
            self.later.mended.insert(id.slot, Respawned::default());
            self.later
                .moved
                .extend(stale.remove(&handle).filter(|old| old.has_parent).map(|_| id.slot));
        } else {
            ledger.set_marks(slot, Marks::new(false, true));
            // The slot may have been that of a copy that the game despawned.
            self.replica.intake.tracks.forget(slot, |_| true);
            self.later.arrivals.push(handle);
        }
        if old.is_some() {
            self.ledger.clear_withheld(slot);
            self.set_traits(slot, 0);
        }
        self.replica.entities.insert(id.slot, handle);
        self.later.moved.extend(self.replica.entities.children(id.slot));
        Ok(())
    }

    fn insert(
        &mut self,
        number: u32,
        id: ComponentId,
        cursor: &mut Cursor<'_>,
    ) -> Result<(), Violation> {
        let (slot, schema) = (self.slot(number)?, self.replica.decoder.numbering.schema.clone());
        let Replica { decoder, entities, bases, intake, repair, written, .. } = &mut *self.replica;
        let fields = schema.component(id).fields().filter(|&id| schema.field(id).sync.is_some());
        let index = entities.place(number).ok_or(UNKNOWN_ENTITY)?;
        fields.clone().for_each(|field| entities.set_tick(index, field, Some(self.sent.tick)));
        let owned =
            slot.filter(|_| self.later.mended.get(&number).is_some_and(|mended| mended.is_owned));
        let carried = owned
            .map(|slot| repair.carry.take_written((&self.ledger.tables, slot), fields.clone()));
        let carried = carried.unwrap_or_default();
        // A field that is not sent has its default.
        let mut is_kept = Vec::from_iter(
            carried.iter().map(|(id, was)| was.get() == schema.field(*id).fresh.get()),
        );
        intake.incoming.clear();
        if cursor.byte()? != 0 {
            decoder.read(cursor, Some((number, bases)), |field| {
                if schema.field(field.id).component != id {
                    return Err(Violation::Malformed("a field is not of its component"));
                }
                if let Some(i) = carried.iter().position(|(id, _)| *id == field.id) {
                    is_kept[i] = carried[i].1.get().bytes == field.form.bytes;
                    if is_kept[i] {
                        return Ok(());
                    }
                }
                if let Some(slot) = slot {
                    let start = (self.sent, Motion::Start);
                    intake.accept((slot, &field), start, (self.ledger, self.sink));
                }
                Ok(())
            })?;
        }
        let Some(slot) = slot else {
            return Ok(());
        };
        self.ledger.confirm_component(slot, id);
        let is_withheld = self.ledger.withholds_component(slot, id);
        if is_withheld {
            self.ledger.set_withheld_component(slot, id, true);
        }
        let (handle, requires) =
            (entities.at(index).handle, &schema.component(id).insertion.requires);
        self.later.given.extend(requires.iter().map(|&required| (handle, required)));
        let mended = self.later.mended.get_mut(&number).map(|mended| mended.components.push(id));
        if !is_withheld && (mended.is_none() || !self.ledger.tables.has(slot, id)) {
            let world: World<'_, '_> = (self.ledger, self.sink);
            return Ok(intake.incoming.insert(world, slot, id, Source::Spawn)?);
        }
        for (&(id, _), _) in carried.iter().zip(is_kept).filter(|&(_, is_kept)| is_kept) {
            if let Some(own) = self.ledger.tables.value(slot, id) {
                intake.incoming.push(id, own.bytes, []);
            }
            written.insert((slot, id));
            repair.carry.kept.push((entities.at(index).handle, id));
        }
        intake.incoming.complete(fields, &schema);
        intake.incoming.drop_unchanged(self.ledger, slot);
        Ok(intake.incoming.update((self.ledger, self.sink), slot, Source::Server)?)
    }

    fn set(&mut self, number: u32, cursor: &mut Cursor<'_>) -> Result<(), Violation> {
        let slot = self.slot(number)?;
        let Replica { decoder, entities, bases, intake, .. } = &mut *self.replica;
        let index = entities.place(number).ok_or(UNKNOWN_ENTITY)?;
        let is_handed_over = self.later.handed_over.last() == Some(&number);
        let motion = if self.later.reparented.contains(&number) {
            Motion::Start
        } else if self.later.teleported.contains(&number) {
            Motion::Teleport
        } else {
            Motion::Interpolate
        };
        intake.incoming.clear();
        decoder.read(cursor, Some((number, bases)), |field| {
            entities.set_tick(index, field.id, Some(self.sent.tick));
            let starts =
                is_handed_over && self.ledger.tables.schema.field(field.id).depends_on_owner();
            let motion = if starts { Motion::Start } else { motion };
            if let Some(slot) = slot {
                intake.accept((slot, &field), (self.sent, motion), (self.ledger, self.sink));
            }
            Ok(())
        })?;
        match slot {
            Some(slot) => {
                Ok(intake.incoming.update((self.ledger, self.sink), slot, Source::Server)?)
            }
            None => Ok(()),
        }
    }

    fn remove(&mut self, number: u32, component: ComponentId) -> Result<(), Violation> {
        let (slot, schema) = (self.slot(number)?, self.replica.decoder.numbering.schema.clone());
        let is_removed = |field| schema.field(field).component == component;
        let index = self.replica.entities.place(number).ok_or(UNKNOWN_ENTITY)?;
        for field in schema.component(component).fields() {
            self.replica.entities.set_tick(index, field, None);
        }
        if let Some(slot) = slot {
            self.replica.intake.tracks.forget(slot, is_removed);
            if self.ledger.withholds_component(slot, component) {
                self.ledger.set_withheld_component(slot, component, false);
            } else {
                self.ledger.remove(slot, component);
                self.sink.remove(self.ledger.tables.row(slot).handle, component);
            }
        }
        Ok(())
    }

    /// A client need not have the prefabs that mean nothing to it.
    fn prefab(&mut self, number: u32, name: &str) -> Result<(), Violation> {
        if let Some((slot, id)) =
            self.slot(number)?.zip(self.ledger.tables.schema.prefabs.named(name))
            && self.ledger.tables.relations(slot).prefab != Some(id)
        {
            let handle = self.ledger.tables.row(slot).handle;
            self.ledger.set_prefab(slot, Some(id));
            if !self.ledger.is_hidden(slot) {
                self.sink.instantiate(handle, name, false);
            }
            let components = &self.ledger.tables.schema.prefabs.get(id).components;
            self.later.given.extend(components.iter().map(|&component| (handle, component)));
        }
        Ok(())
    }

    /// Applies a change of owner. The fields that this client stops receiving go back to their defaults, as on
    /// a client that never received them.
    fn hand_over(&mut self, number: u32, is_owner: bool) -> Result<(), Violation> {
        let Some(slot) = self.slot(number)? else {
            return Ok(());
        };
        self.later.mended.entry(number).and_modify(|mended| mended.is_owned = is_owner);
        self.later.handed_over.push(number);
        self.set_owned(slot, is_owner);
        let Replica { decoder, entities, intake, .. } = &mut *self.replica;
        let schema = &decoder.numbering.schema;
        intake.tracks.forget(slot, |id| schema.field(id).depends_on_owner());
        intake.incoming.clear();
        let index = entities.place(number).ok_or(UNKNOWN_ENTITY)?;
        let unsent =
            entities.ticks(index).filter(|&(id, _)| !schema.field(id).is_sent_to(is_owner));
        for (id, _) in Vec::from_iter(unsent) {
            entities.set_tick(index, id, Some(self.sent.tick));
            intake.incoming.push(id, schema.field(id).fresh.get().bytes, []);
        }
        Ok(intake.incoming.update((self.ledger, self.sink), slot, Source::Server)?)
    }

    fn set_owned(&mut self, slot: Slot, is_owner: bool) {
        let tables = &self.ledger.tables;
        if tables.schema.predicts && tables.relations(slot).owner.is_some() != is_owner {
            self.sink.set_predicted(tables.row(slot).handle, is_owner);
        }
        self.ledger.set_owner(slot, is_owner.then_some(ClientId::LOCAL));
    }

    fn finish(&mut self) {
        for (number, mended) in std::mem::take(&mut self.later.mended) {
            let Ok(Some(slot)) = self.slot(number) else {
                continue;
            };
            let tables = &self.ledger.tables;
            let is_gone =
                |id: &_| tables.schema.component(*id).sync && !mended.components.contains(id);
            for component in Vec::from_iter(tables.components(slot).filter(is_gone)) {
                _ = self.remove(number, component);
            }
            if !mended.is_owned && self.ledger.tables.relations(slot).owner.is_some() {
                self.set_owned(slot, false);
                self.later.handed_over.push(number);
            }
        }
        let (ledger, sink, entities) = (&mut *self.ledger, &mut *self.sink, &self.replica.entities);
        for &(handle, component) in &self.later.given {
            let tables = &ledger.tables;
            if tables.schema.component(component).sync
                && tables.slot(handle).is_some_and(|slot| !tables.has(slot, component))
            {
                sink.remove(handle, component);
            }
        }
        let repair = &mut self.replica.repair;
        let moved =
            self.later.moved.iter().filter_map(|&number| Some((number, entities.get(number)?)));
        for (number, child) in moved {
            match entities.get(child.parent) {
                _ if ledger
                    .tables
                    .slot(child.handle)
                    .is_some_and(|slot| ledger.is_hidden(slot)) => {}
                None if child.parent != 0 && !repair.stale.is_empty() => {
                    repair.orphans.push(number)
                }
                parent => sink.set_parent(child.handle, parent.map(|parent| parent.handle)),
            }
        }
        for remote in self.later.handed_over.iter().filter_map(|&number| entities.get(number)) {
            if let Some(slot) =
                ledger.tables.slot(remote.handle).filter(|&slot| !ledger.is_hidden(slot))
            {
                sink.set_owner(remote.handle, ledger.tables.relations(slot).owner);
            }
        }
        for &handle in &self.later.arrivals {
            if let Some(slot) = ledger.tables.present(handle) {
                sink.arrive(handle, ledger.tables.row(slot).marks);
            }
        }
    }
}

fn read_sketch(cursor: &mut Cursor<'_>) -> Result<Sketch, Violation> {
    let (kind, [rest, count]) = (u16::from_le_bytes(cursor.array()?), cursor.array()?);
    if usize::from(count) > Sketch::MAX_FLOATS {
        return Err(Violation::Malformed("a sketch is too long"));
    }
    let floats = (0..count).map(|_| cursor.array().map(f32::from_le_bytes));
    Ok(Sketch { kind, floats: floats.collect::<Result<_, _>>()?, rest })
}
