//! A server's or a host's steps: their clock, a host's own input and what it draws, and what clients were shown.

use std::{sync::Arc, time::Duration};

use crate::{
    Handle, Role,
    ledger::{Ledger, Slot},
    prediction::{Hindsight, MAX_STEPS, Sampler, Smoother, Step, StepClock, StepInput},
    schema::Schema,
    sync::StepReport,
};

/// How much further back than its connection explains a client may claim to have seen. It covers frames and jitter.
const VIEW_SLACK: Duration = Duration::from_millis(100);

/// The settings of lag compensation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rewinding {
    pub(crate) most: Duration,
    pub(crate) interpolation_delay: Duration,
}

#[derive(Debug)]
pub(crate) struct ServerSteps {
    pub(crate) clock: StepClock,
    pub(crate) sampler: Sampler,
    pub(crate) smoother: Smoother,
    pub(crate) hindsight: Hindsight,
    own_input: Option<Arc<StepInput>>,
    rewinding: Rewinding,
    is_in_step: bool,
    /// Whether any entity has ever moved in steps, so that updates need the time of a step.
    has_stepped: bool,
}

impl ServerSteps {
    pub(crate) fn new(schema: &Schema, rewinding: Rewinding) -> Self {
        let (clock, smoother, hindsight, own_input, is_in_step, has_stepped) = Default::default();
        Self {
            clock,
            sampler: Sampler::new(schema),
            smoother,
            hindsight,
            own_input,
            rewinding,
            is_in_step,
            has_stepped,
        }
    }

    /// The input of a host's own player.
    pub(crate) fn own_input(&self) -> Option<&Arc<StepInput>> {
        self.own_input.as_ref()
    }

    pub(crate) fn set_stepped(&mut self, slot: Slot, is_stepped: bool, ledger: &mut Ledger) {
        self.has_stepped |= is_stepped;
        ledger.set_stepped(slot, is_stepped);
    }

    pub(super) fn begin(&mut self, due: Duration, ledger: &mut Ledger) -> Step {
        self.clock.advance(due);
        let number = self.clock.number();
        if ledger.role == Role::Host && ledger.tables.schema.predicts {
            self.own_input = Some(self.sampler.take(due, number, self.clock.pace.period(), None));
            ledger.start_step_log();
        }
        if number.is_multiple_of(MAX_STEPS) {
            ledger.spawn_steps.retain(|_, step| *step + MAX_STEPS > number);
        }
        self.is_in_step = true;
        Step { number, index: number, confirmed: number, is_replay: false }
    }

    pub(crate) fn adopt(&mut self, spawned: &[Handle], ledger: &mut Ledger) {
        let spawned = spawned.iter().filter(|_| ledger.tables.schema.predicts);
        ledger.spawn_steps.extend(spawned.map(|&entity| (entity, self.clock.number())));
    }

    pub(crate) fn end(&mut self, ledger: &mut Ledger) {
        self.is_in_step = false;
        self.smoother.note_step(&ledger.take_step_log().edits, &ledger.tables, |_| true);
    }

    pub(super) fn teleport(&mut self, slot: Slot) {
        self.smoother.teleport(slot, self.is_in_step);
    }

    /// Limits the moment that a client claims to have seen. `delay` is what its connection has added to the age.
    pub(crate) fn believe(&self, claimed: Duration, delay: Duration) -> Duration {
        let (now, period) = (self.clock.time().unwrap_or_default(), self.clock.pace.period());
        let explained = [delay, self.rewinding.interpolation_delay, period, VIEW_SLACK];
        let explained = explained.into_iter().fold(Duration::ZERO, Duration::saturating_add);
        claimed.clamp(now.saturating_sub(explained.min(self.rewinding.most)), now)
    }

    /// Remembers what this tick has changed, and returns what clients are to be told of the steps.
    pub(super) fn end_tick(
        &mut self,
        now: Duration,
        teleports: &[Slot],
        ledger: &Ledger,
    ) -> StepReport {
        let time = self.clock.time().filter(|_| self.has_stepped);
        if self.hindsight.is_used() {
            let span = self.rewinding.most.saturating_add(self.clock.pace.period());
            self.hindsight.record(ledger, [now, time.unwrap_or(now)], teleports, span);
        }
        StepReport {
            step: self.clock.number(),
            time,
            pace: self.clock.pace,
            wants_view: self.hindsight.is_used(),
        }
    }
}
