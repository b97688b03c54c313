//! The containers that this process has or needs, from when one is wanted until it is given up.

mod loading;
mod retiring;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use foldhash::{HashMap, HashSet};

use super::{Event, LoadError, Session, Sink, Status};
use crate::{
    Tick, checkpoint::ContainerRelease, place::Container, records::Fetched, store::StoreError,
};

/// The time between looks for containers that nothing needs.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Stage {
    /// A worker needs it and has no lease on it.
    Wanted,
    Leasing,
    /// It is this process's, and is read once this tick is durable, for the entities that left into it.
    Held(Tick),
    Reading,
    Loaded,
    /// Its entities leave at the coming tick.
    Emptying {
        release: ContainerRelease,
        was_loaded: bool,
    },
    /// A worker has given it up with the cut of this tick, and forgets it at the first roster after that.
    Released(ContainerRelease, Tick),
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) stage: Stage,
    needed_at: Duration,
    /// When to try again, and why it has to.
    pub(super) failure: Option<(Duration, StoreError)>,
}

/// Whether the entities in a container can be in play here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Here,
    /// A lease on it is being asked for.
    Open,
    Away,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    Loaded,
    Pinned,
}

#[derive(Debug, Default)]
pub(super) struct Containers {
    pub(super) states: BTreeMap<Container, State>,
    /// Those at that stage. A fetch by key shares it.
    pub(super) loaded: Arc<HashSet<Container>>,
    pub(super) requests: BTreeMap<Container, Request>,
    /// How many players and viewers need each.
    pub(super) near: HashMap<Container, u32>,
    /// The last tick at which entities left for the store with each, until that is durable.
    pub(super) departures: HashMap<Container, Tick>,
    /// Those that have been read, and wait for their turn to be spawned.
    queue: VecDeque<(Container, Fetched)>,
    /// How many records have been spawned from that since the last tick.
    spawned: usize,
    is_reading: bool,
    next_sweep: Duration,
    retirements: Vec<retiring::Retirement>,
}

impl Containers {
    pub(super) fn leave_near(&mut self, container: &Container) {
        match self.near.get_mut(container) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.near.remove(container),
        }
    }

    pub(super) fn stage(&self, container: &Container) -> Option<&Stage> {
        self.states.get(container).map(|state| &state.stage)
    }

    pub(super) fn set_stage(&mut self, container: &Container, stage: Stage, now: Duration) {
        match (stage == Stage::Loaded, self.loaded.contains(container)) {
            (true, false) => _ = Arc::make_mut(&mut self.loaded).insert(container.clone()),
            (false, true) => _ = Arc::make_mut(&mut self.loaded).remove(container),
            _ => {}
        }
        match self.states.get_mut(container) {
            Some(state) => state.stage = stage,
            None => {
                _ = self
                    .states
                    .insert(container.clone(), State { stage, needed_at: now, failure: None })
            }
        }
    }

    fn held(&self, container: &Container) -> Stage {
        Stage::Held(self.departures.get(container).copied().unwrap_or_default())
    }

    /// Those that no other worker is to keep.
    pub(super) fn pins(&self) -> impl Iterator<Item = &Container> {
        let pinned = self.requests.iter().filter(|it| *it.1 == Request::Pinned).map(|it| it.0);
        pinned.chain(self.doomed())
    }

    /// Those that are to be retired as soon as they are all here.
    pub(super) fn doomed(&self) -> impl Iterator<Item = &Container> {
        self.retirements.iter().flat_map(retiring::Retirement::containers)
    }

    fn needs(&self) -> impl Iterator<Item = &Container> {
        self.requests.keys().chain(self.near.keys()).chain(self.pins())
    }
}

impl<E> Session<E> {
    /// Keeps a container loaded, on whichever worker has it, until it is [released](Self::release_container).
    pub fn load_container(&mut self, container: &Container) {
        self.request(container, Request::Loaded);
    }

    /// Like [`load_container`](Self::load_container), on this worker. Another that has it hands it over,
    /// unless it has pinned it too.
    pub fn pin_container(&mut self, container: &Container) {
        self.request(container, Request::Pinned);
    }

    /// Takes back a load or a pin. The container is unloaded once nothing has needed it for a while.
    pub fn release_container(&mut self, container: &Container) {
        self.containers.requests.remove(container);
    }

    /// Whether a container is loaded in this process.
    pub fn has_container(&self, container: &Container) -> bool {
        self.status == Status::Open && self.containers.loaded.contains(container)
    }

    /// The containers that are loaded in this process, in order.
    pub fn containers(&self) -> Vec<Container> {
        self.containers.states.keys().filter(|it| self.has_container(it)).cloned().collect()
    }

    fn request(&mut self, container: &Container, request: Request) {
        if self.accepts(container) {
            self.containers.requests.insert(container.clone(), request);
            self.workers
                .iter_mut()
                .filter(|_| request == Request::Pinned)
                .for_each(|it| it.hurry());
            self.want(container);
        }
    }

    /// Whether the game can ask something of this container now. If not, it is told why.
    fn accepts(&mut self, container: &Container) -> bool {
        let error = match container.check() {
            _ if !self.is_live_authority() => LoadError::NotOpen,
            Err(error) => error.into(),
            Ok(()) => return true,
        };
        self.events.push_back(Event::ContainerFailed { container: container.clone(), error });
        false
    }

    /// Something needs the container now.
    pub(super) fn want(&mut self, container: &Container) {
        let Some(state) = self.containers.states.get_mut(container) else {
            if container.check().is_ok() {
                let held = self.containers.held(container);
                let stage = if self.may_be_worker() { Stage::Wanted } else { held };
                self.containers.set_stage(container, stage, self.now);
            }
            return;
        };
        state.needed_at = self.now;
        if let Stage::Emptying { release: ContainerRelease::Idle, was_loaded: true } = state.stage {
            self.containers.set_stage(container, Stage::Loaded, self.now);
            self.scenes.note_loaded(container);
        }
    }

    pub(super) fn note_departure(&mut self, container: &Container) {
        if self.checkpointer.is_some() {
            self.containers.departures.insert(container.clone(), self.ledger.tick);
        }
    }

    pub(super) fn standing(&self, container: &Container) -> Standing {
        match self.containers.stage(container) {
            Some(Stage::Held(_) | Stage::Reading | Stage::Loaded) => Standing::Here,
            Some(Stage::Leasing) => Standing::Open,
            Some(Stage::Wanted) if self.may_lease(container) => Standing::Open,
            _ => Standing::Away,
        }
    }

    /// Has the entities of these containers leave at the coming tick.
    pub(super) fn empty_containers(&mut self, releases: Vec<(Container, ContainerRelease)>) {
        if releases.is_empty() {
            return;
        }
        let emptied = HashSet::from_iter(releases.iter().map(|it| it.0.clone()));
        for (container, release) in releases {
            let was_loaded = self.containers.loaded.contains(&container);
            self.containers.set_stage(
                &container,
                Stage::Emptying { release, was_loaded },
                self.now,
            );
        }
        let (tables, root) = (&self.ledger.tables, Container::root());
        // Neighbours were mostly restored together, and a comparison costs far less than a look-up.
        let mut last = (&root, emptied.contains(&root));
        let mut is_inside = |slot| {
            let container = tables.placement(slot).container.as_ref().unwrap_or(&root);
            if container != last.0 {
                last = (container, emptied.contains(container));
            }
            last.1
        };
        let inside = tables.rows().filter(|&(slot, row)| row.marks.persistent && is_inside(slot));
        self.placing.strays.extend(inside.map(|(slot, _)| slot));
        let (dropped, kept) =
            self.containers.queue.drain(..).partition(|it| emptied.contains(&it.0));
        self.containers.queue = kept;
        dropped.iter().for_each(|(_, fetched)| self.forget_unused(fetched));
    }

    /// The entities of the containers that were being emptied have left.
    pub(super) fn finish_emptying(&mut self, sink: &mut dyn Sink) {
        let emptied =
            self.containers.states.iter().filter_map(|(container, state)| match &state.stage {
                Stage::Emptying { release, was_loaded } => {
                    Some((container.clone(), release.clone(), *was_loaded))
                }
                _ => None,
            });
        let (now, tick) = (self.now, self.ledger.tick);
        for (container, release, was_loaded) in Vec::from_iter(emptied) {
            self.note_departure(&container);
            if release == ContainerRelease::Retired {
                self.retire_scenes(&container, sink);
            }
            match self.workers {
                Some(_) => self.containers.set_stage(
                    &container,
                    Stage::Released(release.clone(), tick),
                    now,
                ),
                None => _ = self.containers.states.remove(&container),
            }
            match &mut self.checkpointer {
                Some(checkpointer) => {
                    checkpointer.part_with((now, tick), container.clone(), release)
                }
                None if release == ContainerRelease::Retired => {
                    self.cascade.retired.push(container.clone())
                }
                None => {}
            }
            if self.containers.near.contains_key(&container) {
                self.want(&container);
            }
            self.events.extend(was_loaded.then_some(Event::ContainerUnloaded(container)));
        }
    }

    /// Wants what is needed, and lets go of what has not been for a while.
    pub(super) fn sweep_containers(&mut self) {
        let now = self.now;
        if now < self.containers.next_sweep {
            return;
        }
        self.containers.next_sweep = now + SWEEP_INTERVAL;
        let needs = Vec::from_iter(self.containers.needs().cloned().chain([Container::root()]));
        needs.iter().for_each(|container| self.want(container));
        let (idle_time, mut idle) = (self.ledger.tables.geography.idle_time, Vec::new());
        self.containers.states.retain(|container, state| {
            let is_theirs =
                self.workers.as_ref().is_some_and(|it| it.is_wanted_by_others(container));
            if is_theirs && state.stage != Stage::Wanted {
                state.needed_at = now;
            }
            let unneeded = now.saturating_sub(state.needed_at);
            match state.stage {
                Stage::Wanted => return unneeded <= SWEEP_INTERVAL,
                Stage::Held(_) | Stage::Loaded if unneeded > idle_time => {
                    idle.push((container.clone(), ContainerRelease::Idle));
                }
                _ => {}
            }
            true
        });
        self.empty_containers(idle);
    }
}
