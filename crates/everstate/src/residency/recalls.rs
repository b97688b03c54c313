//! Makes way for a rewind: takes the recalled entities out of play, and loads them again once it is over.

use std::{collections::BTreeSet, mem, time::Duration};

use super::{
    container_loader,
    containers::{Containers, Stage},
    context::Context,
    loads::Load,
    players::Players,
};
use crate::{
    Tick,
    event::Event,
    history::{RecallNews, Recalled, RewindReport},
    ledger::{Key, Ledger, Presence, Sink, Slot},
    persistence::Persistence,
    place::Container,
    records::{FetchRequest, Returned},
    store::StoreError,
    world_state::WorldState,
};

/// The most keys in one fetch, and so the most families that are spawned in one frame.
const BATCH: usize = 512;

const RETRY_DELAY: Duration = Duration::from_millis(250);

/// How far a recall of everything has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Emptying {
    #[default]
    No,
    /// Every persistent entity leaves, and checkpoints stop.
    Leaving,
    /// The recall is over. What the game spawns still leaves and is dropped, until the resources are back.
    Reloading,
}

#[derive(Debug, Default)]
pub(super) struct Recalls {
    open: Option<Recalled>,
    emptying: Emptying,
    /// The roots that have left, and the keys that have been written.
    returning: BTreeSet<String>,
    players: Vec<Load>,
    /// The last tick at which anything left.
    left_at: Tick,
    is_fetching: bool,
    retry_at: Duration,
    /// The rewinds to tell the game of, once their entities are back.
    reports: Vec<RewindReport>,
}

impl Recalls {
    pub(super) fn take_news(&mut self, news: RecallNews) {
        match news {
            RecallNews::Opened(recalled) => self.open = Some(recalled),
            RecallNews::Ended => self.open = None,
            RecallNews::Written { keys, rewind } => {
                self.returning.extend(keys);
                self.reports.extend(rewind);
            }
        }
    }

    /// Whether a container may be read now.
    pub(super) fn admits(&self, container: &Container) -> bool {
        self.open.is_none()
            && (self.emptying == Emptying::No
                || (self.emptying == Emptying::Reloading && container.is_root()))
    }

    /// Whether loads by key and scene entities have to wait. A player comes back after the cart that it rides.
    pub(super) fn is_busy(&self) -> bool {
        self.open.is_some()
            || self.emptying != Emptying::No
            || !self.returning.is_empty()
            || self.is_fetching
    }

    /// Whether the resources are about to be replaced. That waits for the end of a tick, when all that the game has
    /// made from the old ones has left.
    pub(super) fn is_reloading(&self) -> bool {
        self.emptying == Emptying::Reloading
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.is_busy() || !self.reports.is_empty()
    }

    /// The roots of the families that have to leave. A player counts as a root, and comes before what it rides.
    pub(super) fn roots(&self, ledger: &Ledger) -> Vec<Slot> {
        let tables = &ledger.tables;
        let recalled = match &self.open {
            _ if self.emptying != Emptying::No => {
                Vec::from_iter(tables.rows().map(|(slot, _)| slot))
            }
            Some(Recalled::Keys(keys)) => {
                keys.iter().filter_map(|key| ledger.find(&Key::parse(key))).collect()
            }
            _ => return Vec::new(),
        };
        let in_play = recalled.into_iter().filter(|&slot| tables.row(slot).marks.persistent);
        let root = |slot| {
            tables
                .player(slot)
                .map_or_else(|| (true, tables.outermost(slot)), |player| (false, player))
        };
        let mut roots = BTreeSet::from_iter(in_play.map(root));
        // Riders leave too, or else they would be set down.
        let is_aboard = |&slot: &Slot| {
            let mut line = std::iter::successors(Some(slot), |&slot| tables.relations(slot).parent);
            line.any(|above| roots.contains(&(true, above)) || roots.contains(&(false, above)))
        };
        let players = tables.rows().take_while(|_| !roots.is_empty()).map(|(slot, _)| slot);
        let riders = Vec::from_iter(
            players.filter(|&slot| tables.relations(slot).is_player).filter(is_aboard),
        );
        roots
            .extend(riders.into_iter().filter(|&slot| tables.row(slot).marks.persistent).map(root));
        let roots = roots.into_iter().map(|(_, root)| root);
        roots.filter(|&root| ledger.singleton_of(root).is_none()).collect()
    }

    /// Notes that a recalled family is about to leave the ledger.
    pub(super) fn note_leaving(&mut self, world: &WorldState, players: &Players, root: Slot) {
        let (entity, is_player) =
            (world.handle(root), world.ledger.tables.relations(root).is_player);
        self.left_at = world.ledger.tick;
        match world.key(entity) {
            Some(key) if is_player => {
                self.players.push(Load::returning(key, players.client(entity)))
            }
            key => self.returning.extend(key),
        }
    }

    /// Called as the root container is spawned. Returns whether that ends a recall of everything.
    pub(super) fn finish_reloading(
        &mut self,
        persistence: &mut Persistence,
        next_tick: Tick,
    ) -> bool {
        let store = persistence.store_mut().filter(|_| self.emptying == Emptying::Reloading);
        store
            .map(|store| store.thaw(next_tick))
            .inspect(|()| self.emptying = Emptying::No)
            .is_some()
    }

    /// Takes the next step after a tick, and returns the loads of the players who can come back.
    pub(super) fn advance(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        containers: &mut Containers,
    ) -> Vec<Load> {
        self.advance_emptying(world, persistence, containers);
        if !persistence.is_fetchable(self.left_at) {
            persistence.hurry();
        } else if self.open.is_none()
            && self.emptying == Emptying::No
            && !self.is_fetching
            && world.now >= self.retry_at
        {
            let keys =
                Vec::from_iter(std::iter::from_fn(|| self.returning.pop_first()).take(BATCH));
            self.is_fetching = !keys.is_empty();
            if self.is_fetching {
                let is_read = |stage: &Stage| matches!(stage, Stage::Reading | Stage::Loaded);
                let read = containers
                    .stages()
                    .filter(|(_, stage)| is_read(stage))
                    .map(|(container, _)| container.clone());
                persistence.fetch(&world.ledger, FetchRequest::Returning(keys, read.collect()));
            }
        }
        if self.is_busy() {
            return Vec::new();
        }
        if !self.reports.is_empty() && containers.count_loading() == 0 {
            self.reports.drain(..).for_each(|report| world.emit(Event::Rewound(report)));
        }
        mem::take(&mut self.players)
    }

    fn advance_emptying(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
        containers: &mut Containers,
    ) {
        let (Some(store), is_recalled) =
            (persistence.store_mut(), self.open == Some(Recalled::Everything))
        else {
            return;
        };
        match self.emptying {
            Emptying::No if is_recalled => self.emptying = Emptying::Leaving,
            Emptying::Leaving if store.is_frozen() && !is_recalled => {
                containers.read_again(world);
                self.emptying = Emptying::Reloading;
            }
            // What has been read is claimed, and has to be spawned and to leave before the last cut.
            Emptying::Leaving if containers.read_count() == 0 => store.freeze(),
            // The resources are another worker's.
            Emptying::Reloading
                if !matches!(
                    containers.stage(&Container::root()),
                    Some(Stage::Held(_) | Stage::Reading)
                ) =>
            {
                self.finish_reloading(persistence, world.ledger.tick);
            }
            _ => {}
        }
    }

    /// Returns the loads that still wait, since the world is closing.
    pub(super) fn cancel(&mut self, world: &mut WorldState) -> Vec<Load> {
        self.reports.drain(..).for_each(|report| world.emit(Event::Rewound(report)));
        mem::take(self).players
    }
}

/// Spawns what has come back. References to an entity that a rewind has deleted then point at nothing.
pub(super) fn take_returned(
    context: &mut Context<'_>,
    keys: Vec<String>,
    returned: Result<Returned, StoreError>,
    sink: &mut dyn Sink,
) {
    context.recalls.is_fetching = false;
    let Ok(Returned { families, missing }) = returned else {
        context.recalls.returning.extend(keys);
        context.recalls.retry_at = context.world.now + RETRY_DELAY;
        return;
    };
    container_loader::take_arrivals(context, families, sink);
    for key in
        missing.iter().filter(|key| !context.persistence.hurry_key(key)).map(|key| Key::parse(key))
    {
        let ledger = &mut context.world.ledger;
        let is_stand_in =
            |slot| ledger.tables.row(slot).presence == Presence::Absent && !ledger.is_dormant(slot);
        if ledger.find(&key).is_some_and(is_stand_in) {
            ledger.drop_stand_in_for(&key, sink);
        }
    }
}
