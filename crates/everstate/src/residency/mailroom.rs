//! Posts a session's letters, looks for those that it can deliver, and hands them to the game.

mod deliveries;
mod outbox;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use foldhash::HashSet;

use self::deliveries::Deliveries;
pub(super) use self::outbox::Enclosure;
pub(crate) use self::outbox::Outbox;
pub use self::{deliveries::Delivery, outbox::Recipient};
use super::{containers::Stage, context::Context, loads::Loads};
use crate::{
    Tick,
    ledger::Sink,
    mail::{Collected, Handlers, Round},
    place::Container,
    schema::ComponentId,
    store::StoreError,
};

/// The time between two looks for the letters of other workers, and for those of operators.
const WORKER_INTERVAL: Duration = Duration::from_millis(200);
const SOLE_INTERVAL: Duration = Duration::from_millis(500);

/// The most obstacles that are remembered, so that each is logged once.
const MOST_OBSTACLES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Mailroom {
    handlers: Arc<Handlers>,
    /// Whether the store is being asked, with the tick that was durable by then.
    asking: Option<Tick>,
    /// Where the pass over the mailbox has come to, and how many rounds it has taken.
    cursor: String,
    rounds: u32,
    /// Whether something has happened during this pass that may let the next one deliver more.
    has_progressed: bool,
    next_pass: Duration,
    /// The ticks at which letters were posted that no pass has looked for.
    posted_at: VecDeque<Tick>,
    deliveries: Option<Deliveries>,
    /// Whether the adapter has asked for this tick's deliveries.
    has_begun: bool,
    /// Whether there has been a tick, to which the world could go back if a handler failed.
    has_ticked: bool,
    logged: HashSet<String>,
}

impl Mailroom {
    pub(super) fn set_handled(&mut self, handler: (ComponentId, bool), is_handled: bool) {
        match (self.handlers.contains(&handler), is_handled) {
            (false, true) => {
                Arc::make_mut(&mut self.handlers).insert(handler);
                (self.next_pass, self.has_progressed) = (Duration::ZERO, true);
            }
            (true, false) => _ = Arc::make_mut(&mut self.handlers).remove(&handler),
            _ => {}
        }
    }

    /// Notes that this tick has posted letters.
    pub(super) fn note_posted(&mut self, tick: Tick) {
        // The first is kept, so that steady posting does not put the next pass off.
        self.posted_at.truncate(1);
        self.posted_at.push_back(tick);
    }

    /// Asks a store for the next letters, if it is time.
    pub(super) fn ask(&mut self, context: &mut Context<'_>, loads: &Loads) {
        if context.persistence.has_store() {
            self.look(context, loads);
        }
    }

    fn look(&mut self, context: &mut Context<'_>, loads: &Loads) {
        let Context { world, persistence, containers, recalls, .. } = context;
        if self.asking.is_some() || self.deliveries.is_some() || recalls.is_busy() {
            return;
        }
        if self.cursor.is_empty() {
            let unseen = self.posted_at.len();
            self.posted_at.retain(|&tick| !persistence.is_fetchable(tick));
            if self.posted_at.len() == unseen && world.now < self.next_pass {
                return;
            }
            (self.rounds, self.has_progressed) = (0, false);
        }
        let at = |is_chosen: fn(&Stage) -> bool| {
            containers
                .stages()
                .filter(|(_, stage)| is_chosen(stage))
                .map(|(container, _)| container.clone())
                .collect::<HashSet<Container>>()
        };
        let round = Round {
            after: self.cursor.clone(),
            now: world.time(),
            handlers: self.handlers.clone(),
            loaded: containers.loaded(),
            unread: at(|stage| matches!(stage, Stage::Held(_))),
            arriving: at(|stage| matches!(stage, Stage::Reading | Stage::Emptying { .. })),
            loading: loads.keys().map(str::to_owned).collect(),
        };
        self.asking = Some(persistence.store().map_or(world.ledger.tick, |store| store.saved()));
        if let Some(collected) = persistence.collect(&world.ledger, round) {
            self.take_collected(context, collected);
        }
    }

    pub(super) fn take_collected(
        &mut self,
        context: &mut Context<'_>,
        collected: Result<Collected, StoreError>,
    ) {
        let (saved, now) = (self.asking.take().unwrap_or_default(), context.world.now);
        let is_worker = context.containers.leases().is_worker();
        let interval = if is_worker { WORKER_INTERVAL } else { SOLE_INTERVAL };
        let Ok(mut collected) = collected
            .inspect_err(|error| tracing::debug!("letters cannot be collected yet: {error}"))
        else {
            self.cursor.clear();
            self.next_pass = now + interval;
            return;
        };
        if let Some(count) = collected.waiting {
            context.outbox.note_waiting(count, saved);
        }
        for obstacle in collected.obstacles.drain(..) {
            if self.logged.len() < MOST_OBSTACLES && self.logged.insert(obstacle.clone()) {
                tracing::error!("a letter is left waiting, since {obstacle}");
            }
        }
        collected.wanted.iter().for_each(|container| context.containers.borrow(container, now));
        self.has_progressed |= collected.has_returned;
        self.rounds += 1;
        self.cursor = collected.next.take().unwrap_or_default();
        // A mailbox full of letters that cannot be delivered takes no more of the store than an empty one.
        self.next_pass = if self.has_progressed { now } else { now + interval * self.rounds };
        self.deliveries = (!collected.letters.is_empty()).then(|| Deliveries::new(collected));
    }

    /// Returns the next letter that the game has to handle before this tick.
    pub(super) fn next(
        &mut self,
        context: &mut Context<'_>,
        loads: &Loads,
        is_retiring: bool,
        sink: &mut dyn Sink,
    ) -> Option<Delivery> {
        // Memory answers at once, and what it has given must be used before anything else can load it.
        if !std::mem::replace(&mut self.has_begun, true)
            && self.has_ticked
            && !context.persistence.has_store()
        {
            self.look(context, loads);
        }
        self.deliveries.as_mut()?.next(context, &self.handlers, is_retiring, sink)
    }

    /// Sets aside the letter that the game was handling when it ended, if any. The world is back at its last tick.
    pub(super) fn set_aside(&mut self, context: &mut Context<'_>) {
        if let Some(mut letter) = self.deliveries.as_mut().and_then(Deliveries::take_in_hand) {
            crate::mail::set_aside(&mut letter);
            context.persistence.post(context.world, letter);
        }
    }

    /// Gives back what this tick has not delivered, since its recipients may now leave.
    pub(super) fn end_deliveries(&mut self, context: &mut Context<'_>, sink: &mut dyn Sink) {
        (self.has_begun, self.has_ticked) = (false, true);
        if self.deliveries.take().is_some_and(|deliveries| deliveries.end(context, sink)) {
            (self.next_pass, self.has_progressed) = (Duration::ZERO, true);
        }
    }
}
