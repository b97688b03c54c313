//! The containers that this process has or needs, from when one is wanted until it is given up.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use foldhash::{HashMap, HashSet};

use super::leases::{Leases, Membership};
use crate::{
    Tick, checkpoint::ContainerRelease, event::Event, place::Container, records::Fetched,
    store::StoreError, world_state::WorldState,
};

/// The time between looks for containers that nothing needs.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// How long a worker keeps a lease that only letters have needed.
const BORROWING_TIME: Duration = Duration::from_secs(1);

/// How long a container waits after its lease or its read has failed.
const RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Stage {
    /// A worker needs the container and has no lease on it.
    Wanted,
    Leasing,
    /// The container is this process's, and is read once this tick is durable, for the entities that left into it.
    Held(Tick),
    Reading,
    Loaded,
    /// The container's entities leave at the coming tick.
    Emptying {
        release: ContainerRelease,
        was_loaded: bool,
    },
    /// A worker has given the container up with the cut of this tick, and forgets it at the first roster after that.
    Released(ContainerRelease, Tick),
}

impl Stage {
    /// The worker that the container is being given to.
    pub(crate) fn heir(&self) -> Option<&String> {
        match self {
            Self::Emptying { release: ContainerRelease::Given(name), .. }
            | Self::Released(ContainerRelease::Given(name), _) => Some(name),
            _ => None,
        }
    }

    fn is_released_by(&self, saved: Tick) -> bool {
        matches!(self, Self::Released(_, tick) if *tick <= saved)
    }
}

#[derive(Debug)]
struct State {
    stage: Stage,
    needed_at: Duration,
    /// When to try again, and why that is needed.
    failure: Option<(Duration, StoreError)>,
    /// Whether a worker needs only the container's lease, to deliver letters, and so does not read it.
    is_borrowed: bool,
}

/// Whether the entities in a container can be in play here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Here,
    /// A lease on the container is being asked for.
    Undecided,
    Away,
}

/// What the game has asked of a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Request {
    Loaded,
    Pinned,
}

#[derive(Debug, Default)]
pub(crate) struct Containers {
    states: BTreeMap<Container, State>,
    /// The containers at [`Stage::Loaded`]. A fetch by key shares the set.
    loaded: Arc<HashSet<Container>>,
    /// The containers that have been loaded since their scene entities were last looked at.
    newly_loaded: Vec<Container>,
    /// The containers that have been read, and wait for their turn to be spawned.
    read: VecDeque<(Container, Fetched)>,
    requests: BTreeMap<Container, Request>,
    /// How many players and viewers need each container.
    near: HashMap<Container, u32>,
    /// The last tick at which entities left for the store with each container, until that is durable.
    departures: HashMap<Container, Tick>,
    next_sweep: Duration,
    leases: Leases,
}

impl Containers {
    pub(super) fn new(membership: Membership) -> Self {
        Self { leases: Leases { membership, ..Leases::default() }, ..Self::default() }
    }

    pub(crate) fn leases(&self) -> &Leases {
        &self.leases
    }

    pub(crate) fn leases_mut(&mut self) -> &mut Leases {
        &mut self.leases
    }

    pub(crate) fn stage(&self, container: &Container) -> Option<&Stage> {
        self.states.get(container).map(|state| &state.stage)
    }

    /// Every container with its stage, in order.
    pub(crate) fn stages(&self) -> impl Iterator<Item = (&Container, &Stage)> {
        self.states.iter().map(|(container, state)| (container, &state.stage))
    }

    pub(crate) fn is_loaded(&self, container: &Container) -> bool {
        self.loaded.contains(container)
    }

    /// Returns an equal container that shares its names with the loaded one, so that each entity needs no copy.
    pub(super) fn shared(&self, container: Container) -> Container {
        self.loaded.get(&container).cloned().unwrap_or(container)
    }

    /// How many containers this process is leasing, reading or about to spawn.
    pub(crate) fn count_loading(&self) -> usize {
        let is_loading = |state: &&State| {
            !state.is_borrowed
                && matches!(state.stage, Stage::Leasing | Stage::Held(_) | Stage::Reading)
        };
        self.states.values().filter(is_loading).count()
    }

    pub(super) fn loaded(&self) -> Arc<HashSet<Container>> {
        self.loaded.clone()
    }

    pub(crate) fn standing(&self, container: &Container) -> Standing {
        match self.stage(container) {
            Some(Stage::Held(_) | Stage::Reading | Stage::Loaded) => Standing::Here,
            Some(Stage::Leasing) => Standing::Undecided,
            Some(Stage::Wanted) if self.leases.may_lease(container) => Standing::Undecided,
            _ => Standing::Away,
        }
    }

    /// The other worker that has a container, or is being given it.
    pub(crate) fn holder(&self, container: &Container) -> Option<&String> {
        match self.stage(container) {
            None | Some(Stage::Wanted) => self.leases.holders.get(container),
            Some(stage) => stage.heir(),
        }
    }

    /// What becomes of a container that is being emptied.
    pub(super) fn release(&self, container: &Container) -> Option<&ContainerRelease> {
        match self.stage(container)? {
            Stage::Emptying { release, .. } => Some(release),
            _ => None,
        }
    }

    /// Whether entities that leave into this container are handed over to the worker that has it.
    pub(super) fn is_handover(&self, container: &Container) -> bool {
        self.leases.is_worker()
            && self.standing(container) != Standing::Here
            && !matches!(
                self.release(container),
                Some(ContainerRelease::Idle | ContainerRelease::Retired)
            )
    }

    // What needs a container.

    /// Marks a container as needed now, and starts to acquire it if it is not known.
    pub(crate) fn want(&mut self, container: &Container, now: Duration) {
        let Some(state) = self.states.get_mut(container) else {
            match self.leases.membership {
                _ if container.check().is_err() => {}
                Membership::Sole => self.hold(container, now),
                Membership::Joining | Membership::Worker => {
                    self.set_stage(container, Stage::Wanted, now)
                }
            }
            return;
        };
        (state.needed_at, state.is_borrowed) = (now, false);
        if let Stage::Emptying { release: ContainerRelease::Idle, was_loaded: true } = state.stage {
            self.set_stage(container, Stage::Loaded, now);
        }
    }

    /// Has a worker lease a container for a moment, unless another has it, without loading it.
    pub(super) fn borrow(&mut self, container: &Container, now: Duration) {
        let is_new = self.stage(container).is_none();
        if is_new && self.leases.may_lease(container) {
            self.want(container, now);
        }
        if let Some(state) =
            self.states.get_mut(container).filter(|state| is_new || state.is_borrowed)
        {
            (state.needed_at, state.is_borrowed) = (now, true);
        }
    }

    pub(crate) fn is_borrowed(&self, container: &Container) -> bool {
        self.states.get(container).is_some_and(|state| state.is_borrowed)
    }

    pub(crate) fn request(&mut self, container: &Container, request: Request, now: Duration) {
        self.requests.insert(container.clone(), request);
        self.leases.wants_renewal |= request == Request::Pinned;
        self.want(container, now);
    }

    pub(crate) fn drop_request(&mut self, container: &Container) {
        self.requests.remove(container);
    }

    pub(super) fn pinned(&self) -> impl Iterator<Item = &Container> {
        let pinned = self.requests.iter().filter(|&(_, &request)| request == Request::Pinned);
        pinned.map(|(container, _)| container)
    }

    /// Whether a player or a viewer needs a container.
    pub(crate) fn is_near(&self, container: &Container) -> bool {
        self.near.contains_key(container)
    }

    pub(super) fn come_near(&mut self, container: Container, now: Duration) {
        self.want(&container, now);
        *self.near.entry(container).or_default() += 1;
    }

    pub(super) fn leave_near(&mut self, container: &Container) {
        match self.near.get_mut(container) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.near.remove(container),
        }
    }

    /// Marks the containers in use and those `retiring` as needed. Returns those that have been idle too long,
    /// up to the one that takes them to `most` entities. The rest are returned by the next calls.
    pub(super) fn sweep<'a>(
        &mut self,
        world: &WorldState,
        retiring: impl Iterator<Item = &'a Container>,
        most: usize,
    ) -> Vec<(Container, ContainerRelease)> {
        let (now, mut idle, mut entities) = (world.now, Vec::new(), 0);
        if now < self.next_sweep {
            return idle;
        }
        self.next_sweep = now + SWEEP_INTERVAL;
        let needs = self.requests.keys().chain(self.near.keys()).cloned().chain(retiring.cloned());
        for container in Vec::from_iter(needs.chain([Container::root()])) {
            self.want(&container, now);
        }
        self.states.retain(|container, state| {
            if self.leases.wanted.contains(container) && state.stage != Stage::Wanted {
                (state.needed_at, state.is_borrowed) = (now, false);
            }
            let unneeded = now.saturating_sub(state.needed_at);
            let idle_time = if state.is_borrowed {
                BORROWING_TIME
            } else {
                world.ledger.tables.geography.idle_time
            };
            match state.stage {
                Stage::Wanted => return unneeded <= SWEEP_INTERVAL,
                Stage::Held(_) | Stage::Loaded if unneeded > idle_time => {
                    match entities < most {
                        true => idle.push((container.clone(), ContainerRelease::Idle)),
                        false => self.next_sweep = now,
                    }
                    entities += world.ledger.member_count(container);
                }
                _ => {}
            }
            true
        });
        idle
    }

    // From one stage to the next.

    pub(super) fn set_stage(&mut self, container: &Container, stage: Stage, now: Duration) {
        match (stage == Stage::Loaded, self.is_loaded(container)) {
            (true, false) => _ = Arc::make_mut(&mut self.loaded).insert(container.clone()),
            (false, true) => _ = Arc::make_mut(&mut self.loaded).remove(container),
            _ => {}
        }
        if stage == Stage::Loaded {
            self.newly_loaded.push(container.clone());
        }
        match self.states.get_mut(container) {
            Some(state) => state.stage = stage,
            None => {
                let state = State { stage, needed_at: now, failure: None, is_borrowed: false };
                self.states.insert(container.clone(), state);
            }
        }
    }

    /// Marks a container as this process's, and due to be read.
    pub(super) fn hold(&mut self, container: &Container, now: Duration) {
        let last_departure = self.departures.get(container).copied().unwrap_or_default();
        self.set_stage(container, Stage::Held(last_departure), now);
    }

    /// Takes every container for this process, since the store has no other writer.
    pub(crate) fn stand_alone(&mut self) {
        self.leases.membership = Membership::Sole;
        for state in self.states.values_mut() {
            state.stage = Stage::Held(Tick(0));
        }
    }

    pub(super) fn queue_read(&mut self, container: Container, fetched: Fetched) {
        self.read.push_back((container, fetched));
    }

    pub(super) fn read_count(&self) -> usize {
        self.read.len()
    }

    pub(super) fn next_read(&mut self) -> Option<(Container, Fetched)> {
        self.read.pop_front()
    }

    pub(super) fn note_loaded(&mut self, container: &Container, now: Duration) {
        self.set_stage(container, Stage::Loaded, now);
        self.clear_failure(container);
        self.want(container, now);
    }

    pub(super) fn take_newly_loaded(&mut self) -> Vec<Container> {
        mem::take(&mut self.newly_loaded)
    }

    /// Starts to empty these containers. Returns the records that had been read from them and not spawned.
    pub(super) fn start_emptying(
        &mut self,
        releases: Vec<(Container, ContainerRelease)>,
        now: Duration,
    ) -> Vec<Fetched> {
        let mut emptied = BTreeSet::new();
        for (container, release) in releases {
            let was_loaded = self.is_loaded(&container);
            self.set_stage(&container, Stage::Emptying { release, was_loaded }, now);
            emptied.insert(container);
        }
        let (dropped, kept): (VecDeque<_>, _) =
            self.read.drain(..).partition(|(container, _)| emptied.contains(container));
        self.read = kept;
        dropped.into_iter().map(|(_, fetched)| fetched).collect()
    }

    /// Gives up a container whose entities have all left with the cut of this tick.
    pub(super) fn finish_emptying(
        &mut self,
        container: &Container,
        release: ContainerRelease,
        world: &WorldState,
    ) {
        match self.leases.is_worker() {
            true => {
                self.set_stage(container, Stage::Released(release, world.ledger.tick), world.now)
            }
            false => _ = self.states.remove(container),
        }
        if self.is_near(container) {
            self.want(container, world.now);
        }
    }

    pub(super) fn note_departure(&mut self, container: &Container, tick: Tick) {
        self.departures.insert(container.clone(), tick);
        if let Some(State { stage: Stage::Held(due), .. }) = self.states.get_mut(container) {
            *due = tick;
        }
    }

    /// A commit may have given up containers, which can be leased again once a roster shows that.
    pub(super) fn note_saved(&mut self, saved: Tick) {
        self.departures.retain(|_, since| *since > saved);
        self.leases.wants_renewal |= self.leases.is_worker()
            && self.states.values().any(|state| state.stage.is_released_by(saved));
    }

    /// Forgets the containers released by `saved`. That tick was durable before the latest roster was requested.
    pub(crate) fn forget_released(&mut self, saved: Tick) {
        self.states.retain(|_, state| !state.stage.is_released_by(saved));
    }

    /// Has each container that is here read again, since its entities have all left.
    pub(super) fn read_again(&mut self, world: &mut WorldState) {
        self.hold_again(world, |stage| matches!(stage, Stage::Held(_) | Stage::Loaded));
    }

    fn hold_again(&mut self, world: &mut WorldState, is_chosen: impl Fn(&Stage) -> bool) {
        let chosen = self.stages().filter(|(_, stage)| is_chosen(stage));
        for container in Vec::from_iter(chosen.map(|(container, _)| container.clone())) {
            if self.is_loaded(&container) {
                world.emit(Event::ContainerUnloaded(container.clone()));
            }
            self.set_stage(&container, Stage::Held(Tick(0)), world.now);
        }
    }

    /// Makes each container load again, since a file has replaced the world.
    #[cfg(feature = "files")]
    pub(super) fn reload(&mut self, world: &mut WorldState) {
        self.read.clear();
        self.hold_again(world, |_| true);
        // The players of the world that has gone are no reason to load anything.
        self.near.clear();
        self.states
            .retain(|container, _| container.is_root() || self.requests.contains_key(container));
    }

    // Failures.

    pub(super) fn failure(&self, container: &Container) -> Option<&StoreError> {
        self.states.get(container)?.failure.as_ref().map(|(_, error)| error)
    }

    /// The containers that are not waiting for a retry, with their stages.
    pub(super) fn ready(&self, now: Duration) -> impl Iterator<Item = (&Container, &Stage)> {
        let is_ready = move |state: &State| {
            state.failure.as_ref().is_none_or(|&(retry_at, _)| now >= retry_at)
        };
        let ready = self.states.iter().filter(move |(_, state)| is_ready(state));
        ready.map(|(container, state)| (container, &state.stage))
    }

    pub(super) fn clear_failure(&mut self, container: &Container) {
        if let Some(state) = self.states.get_mut(container) {
            state.failure = None;
        }
    }

    /// Schedules a retry for a container. The game hears only of the first failure in a row.
    pub(super) fn note_failure(
        &mut self,
        world: &mut WorldState,
        container: Container,
        error: &StoreError,
    ) {
        if let Some(state) = self.states.get_mut(&container)
            && state.failure.replace((world.now + RETRY_DELAY, error.clone())).is_none()
        {
            tracing::error!("{container} cannot be loaded, and is tried again: {error}");
            world.emit(Event::ContainerFailed { container, error: error.clone().into() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Duration = Duration::ZERO;

    #[test]
    fn a_container_is_not_read_before_what_left_into_it_is_durable() {
        let (mut containers, [inn, cellar]) =
            (Containers::default(), ["inn", "cellar"].map(Container::named));
        containers.note_departure(&inn, Tick(7));
        containers.note_departure(&cellar, Tick(5));
        containers.note_saved(Tick(5));
        containers.want(&inn, NOW);
        containers.want(&cellar, NOW);
        assert_eq!(containers.stage(&inn), Some(&Stage::Held(Tick(7))));
        assert_eq!(containers.stage(&cellar), Some(&Stage::Held(Tick(0))));
    }

    #[test]
    fn a_worker_waits_for_a_lease_only_if_it_can_get_one() {
        let (mut containers, inn) = (Containers::new(Membership::Worker), Container::named("inn"));
        containers.want(&inn, NOW);
        assert_eq!(containers.standing(&inn), Standing::Away);
        containers.leases_mut().is_taking = true;
        assert_eq!(containers.standing(&inn), Standing::Undecided);
        containers.leases_mut().note_holder(&inn, Some("west".into()));
        assert_eq!(
            (containers.standing(&inn), containers.holder(&inn)),
            (Standing::Away, Some(&"west".into()))
        );
        assert!(containers.leases().wants_renewal, "the roster has no such worker yet");
    }

    #[test]
    fn an_idle_container_stays_if_it_is_wanted_before_it_is_empty() {
        let (mut world, mut containers, inn) =
            (WorldState::for_test(), Containers::default(), Container::named("inn"));
        containers.note_loaded(&inn, NOW);
        world.now = world.ledger.tables.geography.idle_time + SWEEP_INTERVAL;
        let idle = containers.sweep(&world, [].into_iter(), 1);
        assert_eq!(idle, [(inn.clone(), ContainerRelease::Idle)]);
        containers.start_emptying(idle, world.now);
        assert!(!containers.is_loaded(&inn));
        containers.want(&inn, world.now);
        assert!(containers.is_loaded(&inn));
    }

    #[test]
    fn a_container_that_keeps_failing_is_reported_once_and_waits_between_tries() {
        let (mut world, mut containers, inn) =
            (WorldState::for_test(), Containers::default(), Container::named("inn"));
        containers.want(&inn, NOW);
        for _ in 0..2 {
            containers.note_failure(&mut world, inn.clone(), &StoreError::backend("down"));
        }
        assert_eq!(world.events.len(), 1);
        assert_eq!([NOW, RETRY_DELAY].map(|now| containers.ready(now).count()), [0, 1]);
    }
}
