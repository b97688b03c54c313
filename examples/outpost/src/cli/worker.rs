//! A server as one worker of several: when it has started, how it leaves, and losing its lease.

use std::time::{Duration, Instant};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{
    output,
    summary::{Summary, Totals},
};
use crate::game::{Land, chunks_here};

/// After this long a worker closes with what it still has, which the others then take from the store.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<DrainState>()
        .add_observer(|_: On<Drained>, mut shift: ResMut<DrainState>| shift.is_drained = true)
        .add_observer(note_loss)
        .add_observer(note_return);
}

/// Whether a server has its part of the map in play. A lone server needs all of it. One of several workers needs a
/// chunk, since its share depends on how fast it is.
pub(super) fn has_its_share(everstate: &Everstate) -> bool {
    match everstate.workers().len() {
        0 | 1 => chunks_here(everstate) == Land::CHUNKS,
        _ => chunks_here(everstate) > 0,
    }
}

/// Whether a worker is on its way out, or on its way back in.
#[derive(Resource, Default)]
pub(super) struct DrainState {
    /// When the worker began to drain, and what it had loaded then.
    drain: Option<(Instant, Totals)>,
    is_drained: bool,
    is_rejoining: bool,
}

impl DrainState {
    /// Hands this server's chunks and players to the other workers, if there are any. Call this in each frame
    /// until it returns true, which means that the world can be closed.
    pub(super) fn hand_over(
        &mut self,
        everstate: &Everstate,
        summary: &Summary,
        commands: &mut Commands,
    ) -> bool {
        match (everstate.status(), self.drain) {
            // Between two attempts to rejoin there is no world, whose closing would end the process.
            (Status::Closed, _) => false,
            (Status::Open, None) if everstate.workers().len() > 1 => {
                self.drain = Some((Instant::now(), summary.holdings()));
                commands.drain();
                false
            }
            (Status::Open, Some((since, _))) => self.is_drained || since.elapsed() > DRAIN_PATIENCE,
            _ => true,
        }
    }

    /// What the worker had loaded when it began to drain, if it has begun.
    pub(super) fn holdings(&self) -> Option<Totals> {
        self.drain.map(|(_, holdings)| holdings)
    }

    pub(super) fn is_rejoining(&self) -> bool {
        self.is_rejoining
    }
}

/// Warns of a lost lease only once, though the world closes again after each failed attempt to rejoin.
fn note_loss(closed: On<WorldClosed>, mut shift: ResMut<DrainState>) {
    if let Some(error) =
        closed.error.as_ref().filter(|_| closed.is_rejoining && !shift.is_rejoining)
    {
        output::warn(format_args!("{error}; it is rejoining"));
        shift.is_rejoining = true;
    }
}

fn note_return(_: On<WorldOpened>, everstate: Res<Everstate>, mut shift: ResMut<DrainState>) {
    if std::mem::take(&mut shift.is_rejoining)
        && let Some((address, fingerprint)) = everstate.address().zip(everstate.fingerprint())
    {
        output::note(format_args!(
            "this worker has rejoined, on {address} fingerprint {fingerprint}"
        ));
    }
}
