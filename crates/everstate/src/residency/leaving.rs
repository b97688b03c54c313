//! Takes entities out of play: those that the game unloads, and those whose container is not here.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashSet;

use super::{
    absence,
    budget::Stopwatch,
    containers::{Stage, Standing},
    context::Context,
    loads::Load,
    scenes::Scenes,
};
use crate::{
    ClientId, Handle,
    checkpoint::ContainerRelease,
    event::Event,
    ledger::{Key, Ledger, Presence, Sink, Slot},
    place::Container,
    record::Record,
    records,
    save_error::SaveError,
    store::{Handover, StoreError},
    world_state::WorldState,
};

/// How long checkpoints wait for leases, so that the entities in those containers need not leave.
const LEASE_PATIENCE: Duration = Duration::from_secs(1);

/// How long an entity that has to leave and cannot be saved stays, before it is tried again.
const RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Leaving {
    /// Since when there has been an entity in a container that is not here.
    strays_since: Option<Duration>,
    retry_at: Duration,
}

/// Entities that leave together, with each parent before its children.
struct Family {
    slots: Vec<Slot>,
    container: Container,
    cause: Cause,
}

/// Why a family leaves.
#[derive(Debug, PartialEq)]
enum Cause {
    /// The family's container is not here.
    Stray,
    Asked,
    Recalled,
    /// The family has come only for its letters, and goes back to where it was.
    Visited,
    /// The family goes by letter to another parent.
    Posted(super::mailroom::Enclosure),
}

/// The entities that leave only once the tick has sent its last updates to the players among them.
#[derive(Default)]
pub(crate) struct Travellers {
    pub(crate) slots: Vec<Slot>,
    /// The clients of those players, each with the container that its player has gone to.
    pub(crate) clients: Vec<(ClientId, Container)>,
}

impl Leaving {
    pub(super) fn due(&self, context: &mut Context<'_>) -> Vec<Handle> {
        let slots = self.families(context, false).into_iter().flat_map(|family| family.slots);
        slots.map(|slot| context.world.handle(slot)).collect()
    }

    /// Saves and despawns what is due to leave, and gives up the containers that this empties.
    pub(super) fn unload(
        &mut self,
        context: &mut Context<'_>,
        scenes: &mut Scenes,
        sink: &mut dyn Sink,
    ) -> Travellers {
        let (mut slots, mut travellers) = (Vec::new(), Travellers::default());
        let (stopwatch, families) =
            (Stopwatch::start(&context.world.executor), self.families(context, false));
        stamp(context, &families);
        let packed = pack_idle(context, &families);
        for family in families {
            let root = family.slots[0];
            if !packed.contains(&root)
                && let Err(error) = put_away(context, &family)
            {
                // The family stays in the world, which is the only place that has its state.
                match context.placing.is_stray(root) || family.cause == Cause::Recalled {
                    true => self.retry_at = context.world.now + RETRY_DELAY,
                    false => context.unloads.note_stuck(context.world.handle(root)),
                }
                absence::clear(context, &family.slots);
                context.world.arrive(&family.slots, sink);
                context.note_save_failed(&error);
                continue;
            }
            context.placing.remove_stray(root);
            if family.cause == Cause::Recalled {
                context.recalls.note_leaving(context.world, context.players, root);
            }
            let count = travellers.clients.len();
            if context.containers.is_handover(&family.container) {
                let entities = family.slots.iter().map(|&slot| context.world.handle(slot));
                let clients = entities.filter_map(|entity| context.players.client(entity));
                travellers.clients.extend(clients.map(|client| (client, family.container.clone())));
            }
            let list =
                if travellers.clients.len() > count { &mut travellers.slots } else { &mut slots };
            list.extend(family.slots.into_iter().rev());
        }
        context.unloads.asked().clear();
        set_riders_down(context, &slots, &travellers.slots, sink);
        dismiss(context, scenes, &slots, sink);
        context.budget.note_unload(stopwatch, slots.len());
        keep_visitors(context, sink);
        displace_players(context, sink);
        finish_emptying(context, scenes, sink);

        find_strays(context);
        for &slot in &travellers.slots {
            context.placing.remove_stray(slot);
        }
        let has_strays = context.placing.has_strays();
        self.strays_since = has_strays.then(|| self.strays_since.unwrap_or(context.world.now));
        if let Some(store) = context.persistence.store_mut() {
            store.is_paused = has_strays;
        }
        travellers
    }

    pub(super) fn hand_over_strays(
        &self,
        context: &mut Context<'_>,
        sink: &mut dyn Sink,
    ) -> Vec<Slot> {
        let (families, mut slots) = (self.families(context, true), Vec::new());
        let (is_worker, has_store) =
            (context.containers.leases().is_worker(), context.persistence.has_store());
        for family in families
            .into_iter()
            .filter(|family| is_worker || matches!(family.cause, Cause::Posted(_)))
        {
            match put_away(context, &family) {
                Ok(()) if has_store => slots.extend(family.slots),
                // A file has all that is in the ledger.
                Ok(()) => context.world.ledger.dismiss(&family.slots, sink),
                // Marking the family as changed makes the last checkpoint fail for it.
                Err(_) => context.world.ledger.moved.extend(family.slots),
            }
        }
        slots
    }

    /// The families that are due to leave. With `is_last`, nothing can wait for a lease.
    fn families(&self, context: &mut Context<'_>, is_last: bool) -> Vec<Family> {
        if !context.world.is_open() {
            return Vec::new();
        }
        find_strays(context);
        let Context {
            world, containers, placing, players, unloads, recalls, outbox, visits, ..
        } = context;
        let waited = self.strays_since.map(|since| world.now.saturating_sub(since));
        let is_out_of_patience = is_last || waited > Some(LEASE_PATIENCE);
        let (mut families, mut seen) = (Vec::new(), HashSet::default());
        if !visits.is_empty() || outbox.has_enclosures() {
            world.apply_moves();
        }
        let tables = &world.ledger.tables;
        let visited =
            visits.iter().flat_map(|visit| visit.roots.iter().map(move |&root| (root, visit)));
        let visited = visited.filter_map(|(root, visit)| {
            let root = tables.present(root)?;
            let (container, is_root) =
                (tables.placement(root).container(), tables.holder(root).is_none());
            // A letter's handler may have moved the entity to where it belongs in play.
            let leaves = tables.relations(root).is_player
                || match is_root {
                    true => {
                        container == visit.container
                            || containers.standing(&container) != Standing::Here
                    }
                    false => tables.rides(root),
                };
            leaves.then_some((
                root,
                if container == visit.container { Cause::Visited } else { Cause::Asked },
            ))
        });
        let posted =
            outbox.enclosures(tables).map(|(root, enclosure)| (root, Cause::Posted(enclosure)));
        for (root, cause) in posted.chain(visited) {
            let slots = descendants(&world.ledger, root, &mut seen, |slot| {
                tables.relations(slot).is_player
            });
            let container = tables.placement(root).container();
            families.extend((!slots.is_empty()).then_some(Family { slots, container, cause }));
        }
        for root in placing.strays().filter(|_| is_last || world.now >= self.retry_at) {
            let container = world.ledger.tables.placement(root).container();
            let is_retired = containers.release(&container) == Some(&ContainerRelease::Retired);
            let stays = |slot| is_retired && players.client(world.handle(slot)).is_some();
            if (is_out_of_patience || containers.standing(&container) == Standing::Away)
                && !stays(root)
                && !seen.contains(&root)
            {
                let slots = descendants(&world.ledger, root, &mut seen, stays);
                families.push(Family { slots, container, cause: Cause::Stray });
            }
        }
        let asked = unloads.asked();
        if is_last || (asked.is_empty() && !recalls.is_busy()) {
            return families;
        }
        world.apply_moves();
        let (ledger, tables) = (&world.ledger, &world.ledger.tables);
        asked.retain(|&entity| may_unload(ledger, entity));
        let asked =
            asked.iter().filter_map(|&entity| Some((tables.present(entity)?, Cause::Asked)));
        let recalled = recalls.roots(ledger).into_iter().filter(|_| world.now >= self.retry_at);
        for (root, cause) in asked.chain(recalled.map(|root| (root, Cause::Recalled))) {
            // A player who rides on the entity stays.
            let slots =
                descendants(ledger, root, &mut seen, |slot| tables.relations(slot).is_player);
            let container = tables.placement(root).container();
            families.extend((!slots.is_empty()).then_some(Family { slots, container, cause }));
        }
        families
    }
}

/// Saves entities that the engine has despawned. With `come_back`, returns the loads that bring them back.
pub(super) fn unload_despawned(
    context: &mut Context<'_>,
    scenes: &mut Scenes,
    entities: &[Handle],
    come_back: bool,
    sink: &mut dyn Sink,
) -> Vec<Load> {
    context.update_placements();
    context.world.apply_moves();
    let slots = Vec::from_iter(entities.iter().filter_map(|&entity| context.world.slot(entity)));
    let (members, mut seen) = (HashSet::from_iter(slots.iter().copied()), HashSet::default());
    let (mut gone, mut loads) = (Vec::new(), Vec::new());
    for &root in &slots {
        let (world, tables) = (&*context.world, &context.world.ledger.tables);
        let is_scene = tables.placement(root).scene_id != 0;
        if !is_scene
            && tables.relations(root).parent.is_some_and(|parent| members.contains(&parent))
        {
            continue;
        }
        let slots = descendants(&world.ledger, root, &mut seen, |slot| !members.contains(&slot));
        let returns = |slot| come_back && (slot == root || tables.relations(slot).is_player);
        for &slot in slots.iter().filter(|&&slot| returns(slot)) {
            let entity = world.handle(slot);
            let client = context.players.client(entity);
            loads.extend(world.key(entity).map(|key| Load::returning(key, client)));
        }
        let family =
            Family { slots, container: tables.placement(root).container(), cause: Cause::Asked };
        stamp(context, std::slice::from_ref(&family));
        if !family.slots.is_empty()
            && let Err(error) = put_away(context, &family)
        {
            context.note_save_failed(&error);
        }
        gone.extend(family.slots.into_iter().rev());
    }
    dismiss(context, scenes, &gone, sink);
    for slot in gone {
        if context.world.ledger.tables.row(slot).presence == Presence::Absent {
            scenes.drop_stand_in(context.world, slot);
        }
    }
    loads
}

/// Takes entities whose records have been made out of the ledger and the engine's world.
pub(super) fn dismiss(
    context: &mut Context<'_>,
    scenes: &mut Scenes,
    slots: &[Slot],
    sink: &mut dyn Sink,
) {
    let ledger = &mut context.world.ledger;
    ledger.dismiss(slots, sink);
    scenes.note_dormant(slots.iter().copied().filter(|&slot| ledger.is_dormant(slot)));
    if !ledger.touches.is_empty() {
        context.players.retain(|entity| ledger.tables.present(entity).is_some());
    }
}

/// Narrows the strays down to the roots whose container is not here.
fn find_strays(context: &mut Context<'_>) {
    context.update_placements();
    let (ledger, tables) = (&context.world.ledger, &context.world.ledger.tables);
    context.placing.retain_strays(|slot| {
        tables.row(slot).marks.persistent
            && tables.holder(slot).is_none()
            && ledger.singleton_of(slot).is_none()
            && context.containers.standing(&tables.placement(slot).container()) != Standing::Here
    });
}

fn may_unload(ledger: &Ledger, entity: Handle) -> bool {
    let Some(slot) = ledger.tables.present(entity) else {
        tracing::debug!("{entity} is not unloaded, since it is not tracked");
        return false;
    };
    let refusal = if ledger.singleton_of(slot).is_some() {
        "it holds a resource"
    } else if ledger.tables.placement(slot).scene_id != 0 {
        "it unloads with its container"
    } else if ledger.tables.holder(slot).is_some() && !ledger.tables.rides(slot) {
        "it is a child, and unloads with its root"
    } else {
        return true;
    };
    tracing::error!("{entity} cannot be unloaded: {refusal}");
    false
}

/// An entity and its descendants, except scene entities, entities already `seen` and entities that stay.
fn descendants(
    ledger: &Ledger,
    root: Slot,
    seen: &mut HashSet<Slot>,
    stays: impl Fn(Slot) -> bool,
) -> Vec<Slot> {
    let (mut family, mut next) = (Vec::from_iter(seen.insert(root).then_some(root)), 0);
    while let Some(&parent) = family.get(next) {
        let children =
            ledger.children(parent).filter(|&child| ledger.tables.placement(child).scene_id == 0);
        family.extend(children.filter(|&child| !stays(child) && seen.insert(child)));
        next += 1;
    }
    family
}

/// Notes the time on each family that is asked for by its key, and on one in each container that is emptied.
fn stamp(context: &mut Context<'_>, families: &[Family]) {
    let (time, ledger, mut stamped) =
        (context.world.time(), &mut context.world.ledger, HashSet::default());
    for Family { slots, container, cause } in families {
        for &slot in slots.iter().filter(|_| matches!(cause, Cause::Stray | Cause::Asked)) {
            let is_due = match (slot == slots[0], cause) {
                _ if ledger.tables.relations(slot).is_player => true,
                (false, _) => false,
                (true, Cause::Asked) => true,
                (true, _) => {
                    context.containers.release(container).is_some()
                        && absence::stands_for_container(ledger, slot)
                        && stamped.insert(container)
                }
            };
            if is_due {
                let is_alone = *cause == Cause::Asked || ledger.tables.relations(slot).is_player;
                absence::stamp(
                    ledger,
                    slot,
                    time,
                    if is_alone { absence::Absentee::Entity } else { absence::Absentee::Container },
                );
            }
        }
    }
}

/// Lets the entities start that came for their letters, and have not left again.
fn keep_visitors(context: &mut Context<'_>, sink: &mut dyn Sink) {
    let members = std::mem::take(context.visits).into_iter().flat_map(|visit| visit.members);
    let slots = Vec::from_iter(members.filter_map(|member| context.world.slot(member)));
    absence::clear(context, &slots);
    context.world.arrive(&slots, sink);
}

/// Offers persistence the families of each idle container together. Returns the entities that need no records.
fn pack_idle(context: &mut Context<'_>, families: &[Family]) -> HashSet<Slot> {
    let (ledger, mut idle) = (&context.world.ledger, BTreeMap::<_, Vec<_>>::new());
    let is_root = |family: &&Family| ledger.tables.holder(family.slots[0]).is_none();
    let families = families.iter().filter(|family| !matches!(family.cause, Cause::Posted(_)));
    for run in Vec::from_iter(families.filter(is_root)).chunk_by(|a, b| a.container == b.container)
    {
        if context.containers.release(&run[0].container) == Some(&ContainerRelease::Idle) {
            idle.entry(&run[0].container)
                .or_default()
                .extend(run.iter().map(|family| &family.slots[..]));
        }
    }
    idle.iter()
        .flat_map(|(container, families)| context.persistence.pack(ledger, container, families))
        .collect()
}

/// Makes a family's records, and leaves them where a load or the next cut finds them.
fn put_away(context: &mut Context<'_>, family: &Family) -> Result<(), SaveError> {
    let (root, ledger) = (family.slots[0], &mut context.world.ledger);
    // A source of a stand-in is to be a part by its relationship, and no child.
    if matches!(&family.cause, Cause::Posted(enclosure) if !enclosure.relationships.is_empty())
        && ledger.tables.holder(root).is_none()
    {
        ledger.placement_mut(root).is_linked = true;
    }
    let mut records = context.persistence.encode_leavers(ledger, &family.slots)?;
    let is_handover = context.containers.is_handover(&family.container)
        && ledger.tables.holder(root).is_none()
        && !matches!(family.cause, Cause::Visited | Cause::Posted(_));
    let handovers =
        is_handover.then(|| hand_over(context.world, family, &mut records)).transpose()?;
    if let Cause::Posted(enclosure) = &family.cause {
        context.outbox.enclose(context.world, &mut records, enclosure);
        context.persistence.hurry();
    } else if context.containers.standing(&family.container) != Standing::Here
        || family.cause == Cause::Visited
    {
        context.note_departure(&family.container);
    }
    let ledger = &mut context.world.ledger;
    // Should its carrier be destroyed, the family has to be set down.
    for holder in Vec::from_iter(ledger.tables.line(root).skip(1)) {
        ledger.mark_stored(holder);
    }
    // Should an entity that the family refers to be destroyed, a load from the pending writes has to find its delete.
    if context.persistence.has_store() {
        for reference in records.iter().flat_map(|record| &record.references) {
            if let Some(target) = ledger.find(&Key::parse(&reference.key))
                && ledger.tables.row(target).marks.persistent
            {
                ledger.mark_stored(target);
            }
        }
    }
    let tables = &ledger.tables;
    let is_whole = family.slots.iter().all(|&slot| !tables.relations(slot).has_absent_cargo);
    if let Some(carrier) = tables.holder(root).filter(|_| !tables.relations(root).is_player) {
        ledger.edit_relations(carrier).has_absent_cargo = true;
    }
    context.persistence.unload(context.world, records, is_whole, handovers);
    Ok(())
}

/// Raises the epochs of a family's records, and makes its handovers. Each player in the family has one of their
/// own, since they are loaded only when their client comes.
fn hand_over(
    world: &mut WorldState,
    family: &Family,
    records: &mut [Record],
) -> Result<Vec<Handover>, SaveError> {
    for record in &mut *records {
        record.epoch =
            record.epoch.next().ok_or_else(|| StoreError::LastEpoch(record.key.clone()))?;
    }
    let tables = &world.ledger.tables;
    let mut slots = family.slots.clone();
    slots.retain(|&slot| tables.row(slot).marks.persistent);
    let leaders = Vec::from_iter(slots.iter().map(|&slot| tables.player(slot).unwrap_or(slots[0])));
    let mut handovers = Vec::new();
    for (&slot, record) in slots.iter().zip(&*records) {
        if slot == slots[0] || tables.relations(slot).is_player {
            let followers = slots.iter().zip(&leaders).filter(|&(_, &leader)| leader == slot);
            let state = records::pack(tables, followers.map(|(&follower, _)| follower));
            let to = Some(family.container.clone()).filter(|_| !record.owned);
            handovers.push(Handover::new(record.key.clone(), record.epoch, to, state));
        }
    }
    if let Some(root) = records.first() {
        world
            .emit(Event::HandedOver { key: root.key.clone(), container: family.container.clone() });
    }
    Ok(handovers)
}

/// Sets down the cargo that stays while `slots` leave, and `later` after them.
fn set_riders_down(context: &mut Context<'_>, slots: &[Slot], later: &[Slot], sink: &mut dyn Sink) {
    let (leavers, ledger) =
        (HashSet::from_iter(slots.iter().chain(later).copied()), &context.world.ledger);
    let children = slots.iter().flat_map(|&slot| ledger.children(slot));
    let riders = children.filter(|&child| !leavers.contains(&child) && ledger.tables.rides(child));
    for rider in Vec::from_iter(riders) {
        context.placing.set_down(context.world, rider, |slot| leavers.contains(&slot), sink);
    }
}

/// Moves the players out of the containers that are being retired.
fn displace_players(context: &mut Context<'_>, sink: &mut dyn Sink) {
    let tables = &context.world.ledger.tables;
    let is_retired = |slot| {
        context.containers.release(&tables.placement(slot).container())
            == Some(&ContainerRelease::Retired)
    };
    let players = context.players.entities().filter_map(|entity| tables.present(entity));
    let mut players =
        Vec::from_iter(players.filter(|&slot| tables.holder(slot).is_none() && is_retired(slot)));
    players.sort();
    for slot in players {
        context.placing.displace(context.world, slot, sink);
        context.world.emit(Event::Displaced(context.world.handle(slot)));
    }
}

/// Gives up the containers that were being emptied, whose entities have now left.
fn finish_emptying(context: &mut Context<'_>, scenes: &mut Scenes, sink: &mut dyn Sink) {
    let emptied = context.containers.stages().filter_map(|(container, stage)| match stage {
        Stage::Emptying { release, was_loaded } => {
            Some((container.clone(), release.clone(), *was_loaded))
        }
        _ => None,
    });
    for (container, release, was_loaded) in Vec::from_iter(emptied) {
        context.note_departure(&container);
        if release == ContainerRelease::Retired {
            scenes.retire(context.world, &container, sink);
        }
        context.persistence.release_container(context.world, container.clone(), release.clone());
        context.containers.finish_emptying(&container, release, context.world);
        if was_loaded {
            context.world.emit(Event::ContainerUnloaded(container));
        }
    }
}
