//! How long entities are away: one of those that leave together is saved with the world's time.

use std::time::Duration;

use super::context::Context;
use crate::{
    Stateful,
    blob::MAX_SIZE,
    ledger::{Ledger, Slot},
    records::Fetched,
    schema::ComponentId,
    world_state::WorldState,
};

/// The component that an adapter registers to have the time saved. It is never on an entity that stays in play.
const COMPONENT: &str = "everstate:LeftAt";

/// A time of the world's, in milliseconds, and whether it is that of the entity's container.
#[derive(Stateful, Default)]
#[stateful(crate = crate, engine = ())]
struct LeftAt(#[persist] u64, #[persist] bool);

/// What has left, or is being loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Absentee {
    Entity,
    Container,
}

fn component(ledger: &Ledger) -> Option<ComponentId> {
    ledger.tables.schema.persisted_component(COMPONENT)
}

/// Has an entity saved with the time at which it left, unless it has one already or may have no room for it.
pub(super) fn stamp(ledger: &mut Ledger, slot: Slot, time: Duration, absentee: Absentee) {
    let tables = &ledger.tables;
    let own = tables.fields(slot).filter_map(|field| tables.value(slot, field));
    let unknown = tables.relations(slot).unknown_data.iter().flat_map(|data| data.rest.entries());
    let size: usize = own
        .chain(unknown.map(|(.., entry)| entry.value.get()))
        .map(|value| value.bytes.len())
        .sum();
    if let Some(id) = component(ledger).filter(|&id| {
        !tables.has(slot, id) && size < MAX_SIZE / 2 && tables.row(slot).marks.persistent
    }) {
        ledger.publish::<_, ()>(
            slot,
            id,
            &LeftAt(time.as_millis() as u64, absentee == Absentee::Container),
        );
    }
}

/// The latest time that one of these entities is stamped with.
fn latest_stamp(ledger: &Ledger, slots: &[Slot], absentee: Absentee) -> Option<Duration> {
    let mut fields = ledger.tables.schema.component(component(ledger)?).fields();
    let (time, is_containers) = fields.next().zip(fields.next())?;
    let bytes = |slot, field| Some(ledger.tables.value(slot, field)?.bytes);
    let counts =
        |&&slot: &&Slot| absentee == Absentee::Entity || bytes(slot, is_containers) == Some(&[1]);
    let times = slots.iter().filter(counts).filter_map(|&slot| bytes(slot, time)?.try_into().ok());
    times.map(u64::from_le_bytes).max().map(Duration::from_millis)
}

/// When the entities of a load left play. Those that were in play at a crash have no stamp, and left when they
/// were last saved.
pub(super) fn left_at(
    world: &WorldState,
    fetched: &Fetched,
    slots: &[Slot],
    absentee: Absentee,
) -> Duration {
    let saved = u64::try_from(fetched.saved_at).ok().filter(|&time| time > 0);
    let saved = saved.map(|time| Duration::from_millis(time).saturating_add(world.clock.lead()));
    let is_past = |time: &Duration| *time <= world.time() + Duration::from_secs(5);
    let stopped = world.clock.stopped_at().filter(is_past);
    let time = latest_stamp(&world.ledger, slots, absentee).or(saved.filter(is_past)).or(stopped);
    time.filter(|_| !slots.is_empty()).unwrap_or(world.time())
}

/// Keeps a visit from shortening the absence of an entity that loads on request.
pub(super) fn keep(world: &mut WorldState, fetched: &Fetched, slots: &[Slot]) {
    for &slot in slots {
        if world.ledger.tables.relations(slot).is_player {
            let time = left_at(world, fetched, &[slot], Absentee::Entity);
            stamp(&mut world.ledger, slot, time, Absentee::Entity);
        }
    }
}

/// Takes the stamps off entities that are back in play. Their records lose them with the next checkpoint that is
/// taken anyway.
pub(super) fn clear(context: &mut Context<'_>, slots: &[Slot]) {
    let ledger = &mut context.world.ledger;
    let Some(id) = component(ledger) else { return };
    for &slot in slots {
        if ledger.tables.has(slot, id) {
            ledger.remove_quietly(slot, id);
            context.persistence.save_later(slot);
        }
    }
}

/// Stamps each entity that loads on request, and one other in each container, since the world is closing.
pub(super) fn stamp_all(world: &mut WorldState) {
    let (time, ledger, mut containers) =
        (world.time(), &mut world.ledger, foldhash::HashSet::default());
    let tables = &ledger.tables;
    let persistent = tables.rows().filter(|(_, row)| row.marks.persistent).map(|(slot, _)| slot);
    let chosen = Vec::from_iter(persistent.filter(|&slot| {
        tables.relations(slot).is_player
            || (stands_for_container(ledger, slot)
                && containers.insert(&tables.placement(slot).container))
    }));
    chosen.into_iter().for_each(|slot| stamp(ledger, slot, time, Absentee::Container));
}

/// Whether a load of an entity's container brings the entity.
pub(super) fn stands_for_container(ledger: &Ledger, slot: Slot) -> bool {
    let tables = &ledger.tables;
    tables.holder(slot).is_none()
        && !tables.relations(slot).is_player
        && tables.placement(slot).scene_id == 0
        && !tables
            .row(slot)
            .key
            .as_ref()
            .is_some_and(|key| key.has_prefix(crate::schema::SINGLETON_PREFIX))
}
