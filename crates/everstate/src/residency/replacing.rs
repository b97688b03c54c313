//! Puts a world file that has been checked into the world.

use super::{
    context::{Context, Restored},
    leaving,
    loads::Loads,
    scenes::Scenes,
};
use crate::{
    Handle,
    event::Report,
    ledger::{Presence, Sink, Slot},
    place::Container,
    records::Fetched,
};

/// Despawns the saved part of the world, with all of its descendants.
pub(super) fn clear(
    context: &mut Context<'_>,
    loads: &mut Loads,
    scenes: &mut Scenes,
    successor: &Fetched,
    sink: &mut dyn Sink,
) {
    loads.reload_players(context);
    context.containers.reload(context.world);
    context.placing.forget_outlooks();

    let (ledger, tables) = (&context.world.ledger, &context.world.ledger.tables);
    // A scene entity is the level's, and gets its state anew.
    let is_scene = |slot| tables.placement(slot).scene_id != 0;
    let fixtures = tables.rows().filter(|&(slot, _)| tables.is_fixture(slot));
    let placed = tables.rows().filter(|&(slot, row)| row.marks.persistent && is_scene(slot));
    let level = Vec::from_iter(fixtures.chain(placed).map(|(slot, _)| slot));
    let is_saved = |slot: Slot| {
        let row = tables.row(slot);
        (row.marks.persistent || row.presence == Presence::Absent)
            && ledger.singleton_of(slot).is_none()
    };
    let doomed = tables
        .rows()
        .filter(|&(slot, _)| !is_scene(slot) && !tables.is_fixture(slot))
        .filter(|&(slot, _)| is_saved(slot) || tables.ancestors(slot).any(is_saved));
    for (slot, handle) in Vec::from_iter(doomed.map(|(slot, row)| (slot, row.handle))) {
        sink.despawn(handle);
        context.world.ledger.destroy(slot);
    }
    leaving::dismiss(context, scenes, &level, sink);

    // The old world's deletes must not be applied to the unloaded records that come with the file.
    context.world.ledger.destroyed.clear();
    context.reset_resources_without_records(successor, sink);
}

pub(super) fn spawn(
    context: &mut Context<'_>,
    scenes: &mut Scenes,
    fetched: &Fetched,
    sink: &mut dyn Sink,
) -> (Vec<Handle>, Report) {
    let Restored { slots, report } = context.restore(fetched, sink);
    context.world.arrive(&slots, sink);
    if !fetched.is_copy {
        let report = Report { restored: report.restored, away: report.away, ..Report::default() };
        context.announce_container(Container::root(), &slots, report);
        scenes.skip_tick();
    }
    (context.world.entities(&slots), report)
}
