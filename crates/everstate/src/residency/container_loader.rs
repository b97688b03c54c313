//! Leases containers, reads them in batches, and spawns them a few at a time.

use std::mem;

use super::{
    budget::Stopwatch,
    containers::{Containers, Stage},
    context::{Context, check_resources},
};
use crate::{
    Tick,
    checkpoint::Job,
    event::{CloseError, Event, Status},
    ledger::Sink,
    place::Container,
    records::{FetchReply, FetchRequest, Fetched},
    store::StoreError,
};

/// The most containers in one read.
const BATCH: usize = 256;

/// How far the containers that are needed have loaded, for a loading screen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadProgress {
    /// How many containers have loaded since there was last none to wait for.
    pub done: usize,
    /// `done`, and the containers that are still on their way.
    pub total: usize,
}

#[derive(Debug, Default)]
pub(super) struct ContainerLoader {
    is_reading: bool,
    /// How many containers have been spawned since there was last none to load.
    done: usize,
}

impl ContainerLoader {
    /// Asks for the leases and the records that are due. Memory replies at once.
    pub(super) fn start(&mut self, context: &mut Context<'_>) -> Option<FetchReply> {
        let Context { world, persistence, containers, recalls, .. } = context;
        let (mut leases, mut reads) = (Vec::new(), Vec::new());
        for (container, stage) in containers.ready(world.now) {
            match *stage {
                _ if !world.is_open() && !container.is_root() => {}
                Stage::Wanted if containers.leases().may_lease(container) => {
                    leases.push(container.clone())
                }
                Stage::Held(_)
                    if !recalls.admits(container) || containers.is_borrowed(container) => {}
                Stage::Held(tick) if !persistence.is_fetchable(tick) => persistence.hurry(),
                Stage::Held(_) => reads.push(container.clone()),
                _ => {}
            }
        }
        for container in &leases {
            containers.set_stage(container, Stage::Leasing, world.now);
        }
        if !leases.is_empty()
            && let Some(store) = persistence.store_mut()
        {
            store.send(Job::Lease(leases));
        }
        if reads.is_empty() || self.is_reading || containers.read_count() >= BATCH {
            return None;
        }
        // The root sorts first, and is read by itself. Otherwise the containers near players come first.
        match reads[0].is_root() {
            true => reads.truncate(1),
            false => reads.sort_by_key(|container| !containers.is_near(container)),
        }
        reads.truncate(BATCH);
        reads.truncate(persistence.fetch_size(&reads));
        for container in &reads {
            containers.set_stage(container, Stage::Reading, world.now);
        }
        self.is_reading = true;
        // No other worker opens before the first has, so the first has the store to itself until then.
        let leases = containers.leases();
        if world.status == Status::Opening && leases.is_worker() && !leases.is_open_elsewhere {
            persistence.store_mut()?.send(Job::OpenRoot);
            return None;
        }
        persistence.fetch(&world.ledger, FetchRequest::Containers(reads))
    }

    pub(super) fn take_leases(
        &mut self,
        context: &mut Context<'_>,
        asked: Vec<Container>,
        holders: Result<Vec<Option<String>>, StoreError>,
    ) -> Result<(), CloseError> {
        let holders = match holders {
            Ok(holders) => holders,
            Err(error) => return fail(context, asked, &Stage::Leasing, &error),
        };
        let Context { world, containers, .. } = context;
        for (container, holder) in asked.iter().zip(holders) {
            match holder {
                Some(_) => containers.set_stage(container, Stage::Wanted, world.now),
                None => containers.hold(container, world.now),
            }
            containers.clear_failure(container);
            containers.leases_mut().note_holder(container, holder);
        }
        self.start(context);
        Ok(())
    }

    pub(super) fn take_containers(
        &mut self,
        context: &mut Context<'_>,
        asked: Vec<Container>,
        fetched: Result<Vec<Fetched>, StoreError>,
    ) -> Result<(), CloseError> {
        self.is_reading = false;
        match fetched {
            Ok(all) => {
                for (container, fetched) in asked.into_iter().zip(all) {
                    match context.containers.stage(&container) {
                        Some(Stage::Reading) => context.containers.queue_read(container, fetched),
                        _ => context.forget_unused(&fetched),
                    }
                }
            }
            Err(StoreError::Changed(_)) => {
                let Context { world, containers, .. } = context;
                // A world that is opening takes no cuts, and has let go of nothing.
                let tick = if world.is_open() { world.ledger.tick } else { Tick(0) };
                for container in asked {
                    if containers.stage(&container) == Some(&Stage::Reading) {
                        containers.set_stage(&container, Stage::Held(tick), world.now);
                    }
                }
            }
            Err(error) => fail(context, asked, &Stage::Reading, &error)?,
        }
        Ok(())
    }

    /// Spawns the containers that have been read, as far as this tick allows.
    pub(super) fn spawn(
        &mut self,
        context: &mut Context<'_>,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        while context.budget.allows_load()
            && context.world.is_live()
            && let Some((container, fetched)) = context.containers.next_read()
        {
            let stopwatch = Stopwatch::start(&context.world.executor);
            check_resources(&fetched)?;
            if container.is_root() && context.world.status == Status::Opening {
                let is_new =
                    fetched.is_store_empty && !context.containers.leases().is_founded_elsewhere;
                context.open(&fetched, is_new, sink)?;
            } else {
                let (slots, report) = context.spawn_container(&fetched, container.is_root(), sink);
                context.announce_container(container, &slots, report);
            }
            context.budget.note_load(stopwatch, fetched.entities.len());
            self.done += 1;
        }
        if self.done > 0 && context.containers.count_loading() == 0 {
            self.done = 0;
        }
        Ok(())
    }

    pub(super) fn progress(&self, containers: &Containers) -> Option<LoadProgress> {
        let loading = containers.count_loading();
        (loading > 0).then_some(LoadProgress { done: self.done, total: self.done + loading })
    }
}

/// Puts the containers that are still at `stage` back to the previous stage, to be retried.
fn fail(
    context: &mut Context<'_>,
    asked: Vec<Container>,
    stage: &Stage,
    error: &StoreError,
) -> Result<(), CloseError> {
    if let StoreError::LeaseLost = error {
        return Err(CloseError::LeaseLost);
    }
    let Context { world, containers, .. } = context;
    for container in asked {
        if containers.stage(&container) == Some(stage) {
            match stage {
                Stage::Leasing => containers.set_stage(&container, Stage::Wanted, world.now),
                _ => containers.hold(&container, world.now),
            }
            containers.note_failure(world, container, error);
        }
    }
    Ok(())
}

/// Spawns what another worker has handed over, unless its container has gone meanwhile.
pub(super) fn take_arrivals(context: &mut Context<'_>, all: Vec<Fetched>, sink: &mut dyn Sink) {
    for mut fetched in all {
        let stage =
            fetched.entities.get(0).and_then(|root| context.containers.stage(root.container()));
        // A container that is being emptied may yet be needed again. If not, the arrivals leave with the rest.
        let is_emptying = matches!(stage, Some(Stage::Emptying { .. }));
        let is_here = is_emptying || matches!(stage, Some(Stage::Reading | Stage::Loaded));
        if context.world.is_open() && is_here {
            let slots = context.restore(&fetched, sink).slots;
            if is_emptying && let Some(&root) = slots.first() {
                context.placing.add_stray(root);
            }
            context.world.arrive(&slots, sink);
        }
        context.forget_unused(&fetched);
        for (key, cause) in mem::take(&mut fetched.unreadable) {
            context.world.emit(Event::LoadFailed { key, client: None, error: cause.into() });
        }
    }
}
