//! Takes entities out of play: those that the game unloads, and those whose container is not here.

use std::{mem, time::Duration};

use foldhash::HashSet;

use super::{
    Event, Load, SaveError, Session, Sink,
    containers::{Stage, Standing},
};
use crate::{
    ClientId, Handle,
    checkpoint::ContainerRelease,
    ledger::{Presence, Slot},
    place::Container,
    record::Record,
    records,
    store::{Handover, StoreError},
};

/// How long checkpoints wait for leases, so that the entities in those containers need not leave.
const LEASE_PATIENCE: Duration = Duration::from_secs(1);

/// How long an entity that has to leave and cannot be saved stays, before it is tried again.
const RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Leaving {
    pub(super) asked: Vec<Handle>,
    /// Those that were asked to leave and could not be saved, and so are still here.
    pub(super) stuck: Vec<Handle>,
    /// Since when there has been an entity in a container that is not here.
    strays_since: Option<Duration>,
    retry_at: Duration,
}

/// Entities that leave together, with each parent before its children.
struct Family {
    slots: Vec<Slot>,
    container: Container,
}

/// What leaves only once the tick has sent its last word to the players among it.
#[derive(Default)]
pub(super) struct Travellers {
    pub(super) slots: Vec<Slot>,
    pub(super) clients: Vec<(ClientId, Container)>,
}

impl Leaving {
    /// A save has succeeded, so whatever could not be written has been mended.
    pub(super) fn retry(&mut self) {
        self.asked.append(&mut self.stuck);
    }
}

impl<E> Session<E> {
    /// Saves an entity and its descendants at the next tick, and takes them out of the world.
    ///
    /// A part loads and unloads only with what it is a part of, so that is refused, with a log entry.
    pub fn unload(&mut self, entity: Handle) {
        if self.is_open_authority() {
            self.leaving.asked.push(entity);
        }
    }

    /// Saves entities that the engine has despawned, and that are not to be deleted for it. They have been
    /// published as they last were. With `come_back`, each is loaded again, a player for the same client.
    #[doc(hidden)]
    pub fn unload_despawned(&mut self, entities: &[Handle], come_back: bool, sink: &mut dyn Sink) {
        self.survey();
        self.apply_moves();
        let slots = Vec::from_iter(entities.iter().filter_map(|&entity| self.slot(entity)));
        let (members, mut seen) = (HashSet::from_iter(slots.iter().copied()), HashSet::default());
        let (mut gone, mut loads) = (Vec::new(), Vec::new());
        for &root in &slots {
            let tables = &self.ledger.tables;
            let is_scene = tables.placement(root).scene_id != 0;
            if !is_scene && tables.relations(root).parent.is_some_and(|it| members.contains(&it)) {
                continue;
            }
            let slots = self.family(root, &mut seen, |slot| !members.contains(&slot));
            for &slot in slots.iter().filter(|&&it| it == root || tables.relations(it).is_player) {
                let entity = tables.row(slot).handle;
                let load = self.key(entity).filter(|_| come_back).map(Load::returning);
                loads.extend(load.map(|load| match self.loads.players.get(&entity) {
                    Some(&client) => load.for_client(client),
                    None => load,
                }));
            }
            let family = Family { slots, container: tables.placement(root).container() };
            if !family.slots.is_empty()
                && let Err(error) = self.put_away(&family)
            {
                self.checkpoint_failed(error);
            }
            gone.extend(family.slots.into_iter().rev());
        }
        self.dismiss(&gone, sink);
        for slot in gone {
            if self.ledger.tables.row(slot).presence == Presence::Absent {
                self.drop_stand_in(slot);
            }
        }
        for load in loads {
            self.load(load);
        }
    }

    /// The entities that the next tick will unload or hand over, with each parent before its children.
    /// Poses and places have to be reported first.
    #[doc(hidden)]
    pub fn leaving(&mut self) -> Vec<Handle> {
        let slots = self.leaving_families(false).into_iter().flat_map(|family| family.slots);
        slots.map(|slot| self.ledger.tables.row(slot).handle).collect()
    }

    /// With `is_last`, nothing can wait for a lease.
    fn leaving_families(&mut self, is_last: bool) -> Vec<Family> {
        if !self.is_open_authority() {
            return Vec::new();
        }
        self.survey();
        self.check_strays();
        let waited = self.leaving.strays_since.map(|since| self.now.saturating_sub(since));
        let is_out_of_patience = is_last || waited > Some(LEASE_PATIENCE);
        let (mut families, mut seen) = (Vec::new(), HashSet::default());
        for &root in
            self.placing.strays.iter().filter(|_| is_last || self.now >= self.leaving.retry_at)
        {
            let container = self.ledger.tables.placement(root).container();
            let is_retired = self.release_of(&container) == Some(&ContainerRelease::Retired);
            let stays = |slot| is_retired && self.is_playing(slot);
            if (is_out_of_patience || self.standing(&container) == Standing::Away) && !stays(root) {
                families.push(Family { slots: self.family(root, &mut seen, stays), container });
            }
        }
        if !self.leaving.asked.is_empty() && !is_last {
            self.apply_moves();
            let mut asked = mem::take(&mut self.leaving.asked);
            asked.retain(|&entity| self.may_unload(entity));
            for root in asked.iter().filter_map(|&entity| self.ledger.tables.present(entity)) {
                // A player who rides on it stays.
                let slots = self
                    .family(root, &mut seen, |slot| self.ledger.tables.relations(slot).is_player);
                let container = self.ledger.tables.placement(root).container();
                families.extend((!slots.is_empty()).then_some(Family { slots, container }));
            }
            self.leaving.asked = asked;
        }
        families
    }

    fn check_strays(&mut self) {
        let mut strays = mem::take(&mut self.placing.strays);
        let tables = &self.ledger.tables;
        strays.retain(|&slot| {
            tables.row(slot).marks.persistent
                && tables.holder(slot).is_none()
                && self.ledger.singleton_of(slot).is_none()
                && self.standing(&tables.placement(slot).container()) != Standing::Here
        });
        self.placing.strays = strays;
    }

    fn may_unload(&self, entity: Handle) -> bool {
        let Some(slot) = self.ledger.tables.present(entity) else {
            tracing::debug!("{entity} is not unloaded, since it is not tracked");
            return false;
        };
        let is_part = self.ledger.tables.holder(slot).is_some() && !self.ledger.tables.rides(slot);
        let refusal = match self.ledger.singleton_of(slot) {
            Some(_) => Some("it holds a resource"),
            None if self.ledger.tables.placement(slot).scene_id != 0 => {
                Some("it unloads with its container")
            }
            None => is_part.then_some("it is a child, and unloads with its root"),
        };
        refusal
            .inspect(|refusal| tracing::error!("{entity} cannot be unloaded: {refusal}"))
            .is_none()
    }

    fn family(
        &self,
        root: Slot,
        seen: &mut HashSet<Slot>,
        stays: impl Fn(Slot) -> bool,
    ) -> Vec<Slot> {
        let (mut family, mut next) = (Vec::from_iter(seen.insert(root).then_some(root)), 0);
        while let Some(&parent) = family.get(next) {
            let children = self.ledger.children(parent);
            let children = children.filter(|&it| self.ledger.tables.placement(it).scene_id == 0);
            family.extend(children.filter(|&it| !stays(it) && seen.insert(it)));
            next += 1;
        }
        family
    }

    fn is_playing(&self, slot: Slot) -> bool {
        self.loads.players.contains_key(&self.ledger.tables.row(slot).handle)
    }

    fn release_of(&self, container: &Container) -> Option<&ContainerRelease> {
        match self.containers.stage(container)? {
            Stage::Emptying { release, .. } => Some(release),
            _ => None,
        }
    }

    pub(super) fn unload_leavers(&mut self, sink: &mut dyn Sink) -> Travellers {
        let (mut slots, mut travellers) = (Vec::new(), Travellers::default());
        for family in self.leaving_families(false) {
            if let Err(error) = self.put_away(&family) {
                // It stays in the world, which is the only place that has its state.
                match self.placing.strays.contains(&family.slots[0]) {
                    true => self.leaving.retry_at = self.now + RETRY_DELAY,
                    false => {
                        self.leaving.stuck.push(self.ledger.tables.row(family.slots[0]).handle)
                    }
                }
                self.arrive(&family.slots, sink);
                self.checkpoint_failed(error);
                continue;
            }
            self.placing.strays.remove(&family.slots[0]);
            let handles = family.slots.iter().map(|&slot| self.ledger.tables.row(slot).handle);
            let clients = handles.filter_map(|it| self.loads.players.get(&it).copied());
            let clients = clients.filter(|_| self.is_handover(&family.container));
            let count = travellers.clients.len();
            travellers.clients.extend(clients.map(|client| (client, family.container.clone())));
            let list =
                if travellers.clients.len() > count { &mut travellers.slots } else { &mut slots };
            list.extend(family.slots.into_iter().rev());
        }
        self.leaving.asked.clear();
        self.set_riders_down(&slots, &travellers.slots, sink);
        self.dismiss(&slots, sink);
        self.displace_players(sink);
        self.finish_emptying(sink);
        self.survey();
        self.check_strays();
        travellers.slots.iter().for_each(|slot| _ = self.placing.strays.remove(slot));
        let has_strays = !self.placing.strays.is_empty();
        self.leaving.strays_since =
            has_strays.then(|| self.leaving.strays_since.unwrap_or(self.now));
        self.checkpointer.iter_mut().for_each(|checkpointer| checkpointer.is_paused = has_strays);
        travellers
    }

    /// The last cut hands over what is in a container that is not here. Gives those entities.
    pub(super) fn put_strays_away(&mut self) -> Vec<Slot> {
        let mut slots = Vec::new();
        for family in self
            .leaving_families(true)
            .into_iter()
            .filter(|_| self.workers.is_some())
            .collect::<Vec<_>>()
        {
            match self.put_away(&family) {
                Ok(()) => slots.extend(family.slots),
                // So that the last checkpoint fails for it.
                Err(_) => self.ledger.moved.extend(family.slots),
            }
        }
        slots
    }

    pub(super) fn dismiss(&mut self, slots: &[Slot], sink: &mut dyn Sink) {
        self.ledger.dismiss(slots, sink);
        self.scenes.due.extend(slots.iter().filter(|&&slot| self.ledger.is_dormant(slot)));
        if !self.ledger.touches.is_empty() {
            self.loads.players.retain(|&entity, _| self.ledger.tables.present(entity).is_some());
        }
    }

    /// Whether what leaves into this container is from then on the concern of its holder.
    fn is_handover(&self, container: &Container) -> bool {
        self.workers.is_some()
            && self.standing(container) != Standing::Here
            && !matches!(
                self.release_of(container),
                Some(ContainerRelease::Idle | ContainerRelease::Retired)
            )
    }

    /// Makes a family's records, and leaves them where a load or the next cut finds them.
    fn put_away(&mut self, family: &Family) -> Result<(), SaveError> {
        let mut records = self.encoder.leavers(&self.ledger, &family.slots)?;
        let is_handover = self.is_handover(&family.container)
            && self.ledger.tables.holder(family.slots[0]).is_none();
        let handovers = is_handover.then(|| self.hand_over(family, &mut records)).transpose()?;
        if self.standing(&family.container) != Standing::Here {
            self.note_departure(&family.container);
        }
        // Should its carrier be destroyed, it has to be set down.
        for holder in Vec::from_iter(self.ledger.tables.line(family.slots[0]).skip(1)) {
            self.ledger.mark_stored(holder);
        }
        let (tables, root) = (&self.ledger.tables, family.slots[0]);
        let is_whole = family.slots.iter().all(|&slot| !tables.relations(slot).has_absent_cargo);
        if let Some(carrier) = tables.holder(root).filter(|_| !tables.relations(root).is_player) {
            self.ledger.edit_relations(carrier).has_absent_cargo = true;
        }
        match &mut self.checkpointer {
            Some(checkpointer) => {
                checkpointer.unload((self.now, self.ledger.tick), records, is_whole, handovers)
            }
            None => records.into_iter().for_each(|record| self.keep_unloaded(record)),
        }
        Ok(())
    }

    /// Raises the epochs. Each player in the family has a handover of their own, since they are loaded
    /// only when their client comes.
    fn hand_over(
        &mut self,
        family: &Family,
        records: &mut [Record],
    ) -> Result<Vec<Handover>, SaveError> {
        for record in &mut *records {
            record.epoch =
                record.epoch.next().ok_or_else(|| StoreError::LastEpoch(record.key.clone()))?;
        }
        let tables = &self.ledger.tables;
        let slots = Vec::from_iter(
            family.slots.iter().copied().filter(|&it| tables.row(it).marks.persistent),
        );
        let leader = |slot| tables.player(slot).unwrap_or(slots[0]);
        let leaders = Vec::from_iter(slots.iter().map(|&slot| leader(slot)));
        let mut handovers = Vec::new();
        for (&slot, record) in slots.iter().zip(&*records) {
            if slot == slots[0] || tables.relations(slot).is_player {
                let followers =
                    slots.iter().zip(&leaders).filter(|it| *it.1 == slot).map(|it| *it.0);
                let to = Some(family.container.clone()).filter(|_| !record.owned);
                let state = records::pack(tables, followers);
                handovers.push(Handover::new(record.key.clone(), record.epoch, to, state));
            }
        }
        let container = &family.container;
        let root = records
            .first()
            .map(|root| Event::HandedOver { key: root.key.clone(), container: container.clone() });
        self.events.extend(root);
        Ok(handovers)
    }

    pub(super) fn keep_unloaded(&mut self, record: Record) {
        self.unloaded.put(record);
        // It may have come within this very tick, and then the ledger shows no change.
        self.note_unloaded_change();
    }

    fn set_riders_down(&mut self, slots: &[Slot], later: &[Slot], sink: &mut dyn Sink) {
        let leavers = HashSet::from_iter(slots.iter().chain(later).copied());
        let below = slots.iter().flat_map(|&slot| self.ledger.children(slot));
        let riders = below.filter(|it| !leavers.contains(it) && self.ledger.tables.rides(*it));
        for rider in Vec::from_iter(riders) {
            self.set_down(rider, |slot| leavers.contains(&slot), sink);
        }
    }

    /// Moves the players out of the containers that are being retired.
    fn displace_players(&mut self, sink: &mut dyn Sink) {
        let tables = &self.ledger.tables;
        let is_retired = |slot| {
            self.release_of(&tables.placement(slot).container()) == Some(&ContainerRelease::Retired)
        };
        let players = self.loads.players.keys().filter_map(|&entity| tables.present(entity));
        let mut players =
            Vec::from_iter(players.filter(|&it| tables.holder(it).is_none() && is_retired(it)));
        players.sort();
        for slot in players {
            self.declare(slot, Container::root(), sink);
            self.put(slot, Container::root());
            self.events.push_back(Event::Displaced(self.ledger.tables.row(slot).handle));
        }
    }
}
