//! A client's steps: runs them ahead of the server, compares them with the server's, and replays them.

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use super::{
    Effect, HISTORY, Notice, PATIENCE, Pace, PredictionStats, Sampler, Sketch, Smoother, Step,
    StepInput,
    effects::Effects,
    entities::{Entities, Replaced, States},
    input_history::InputHistory,
    patience, steps_in,
    undo::undo_unpredicted,
};
use crate::{
    Handle, Tick,
    ledger::{Ledger, Sink, Slot},
    schema::{MessageId, Schema},
};

/// The time in which a correction fades to 37%.
const FADING: Duration = Duration::from_millis(100);

/// An input delay grows only while the client stays more than this many steps ahead of the server's states.
const LEAST_LEAD: u64 = 2;

/// The server's state of a client's predicted entities after one of its steps.
#[derive(Debug)]
pub(crate) struct Confirmation {
    pub(crate) tick: Tick,
    pub(crate) step: u64,
    /// The number of the input that the step was meant to have, unless no step has had one of this client's.
    pub(crate) input: Option<u64>,
    /// Whether the step had that input, and no earlier press waits.
    pub(crate) is_settled: bool,
    /// The client has all of the spawns, despawns and messages that the inputs up to this one have caused.
    pub(crate) decided: u64,
    pub(crate) states: States,
}

#[derive(Debug)]
struct Replay {
    until: u64,
    /// For a self-check: the states that the first run of the step has left.
    expected: States,
}

#[derive(Debug)]
pub(crate) struct Predictor {
    pub(crate) sampler: Sampler,
    pub(crate) smoother: Smoother,
    pub(crate) inputs: InputHistory,
    /// The server's pace, once it has told of it.
    pace: Option<Pace>,
    /// How much faster than that the server wants this client to run, in thousandths.
    steering: i8,
    timestep: Duration,
    /// What to add to the number of an input to get that of its step.
    step_offset: u64,
    /// The latest step that has spawned an entity which this client has.
    last_spawn_step: u64,
    /// The number of the input of the last step that has run, and of the last that the server has confirmed.
    simulated: u64,
    confirmed: u64,
    confirmed_at: Duration,
    input_delay: Duration,
    /// By how many more steps the input delay can grow.
    spare_lead: u64,
    entities: Entities,
    effects: Effects,
    /// The entities that the server has teleported, each with the tick.
    jumps: BTreeMap<Slot, Tick>,
    replay: Option<Replay>,
    stats: PredictionStats,
    pub(crate) notices: Vec<Notice>,
}

impl Predictor {
    pub(crate) fn new(schema: &Schema, input_delay: Duration) -> Self {
        Self {
            sampler: Sampler::new(schema),
            smoother: Smoother::default(),
            inputs: InputHistory::default(),
            pace: None,
            steering: 0,
            timestep: Pace::default().timestep,
            step_offset: 0,
            last_spawn_step: 0,
            simulated: 0,
            confirmed: 0,
            confirmed_at: Duration::ZERO,
            input_delay: input_delay.min(HISTORY / 2),
            spare_lead: u64::MAX,
            entities: Entities::default(),
            effects: Effects::default(),
            jumps: BTreeMap::new(),
            replay: None,
            stats: PredictionStats::default(),
            notices: Vec::new(),
        }
    }

    pub(crate) fn stats(&self) -> &PredictionStats {
        &self.stats
    }

    /// The pace to run at.
    pub(crate) fn pace(&self) -> Option<Pace> {
        self.pace.map(|pace| {
            Pace::new(pace.timestep, pace.speed * (1.0 + f64::from(self.steering) / 1000.0))
        })
    }

    /// Sets the length of a step, until the server tells of its own.
    pub(crate) fn set_timestep(&mut self, timestep: Duration) {
        self.timestep = self.pace.map_or(timestep, |pace| pace.timestep);
    }

    /// Takes the server's pace and steering, and the number of the step that it gives an input.
    pub(crate) fn follow(&mut self, pace: Pace, steering: i8, step_of_input: Option<[u64; 2]>) {
        (self.pace, self.steering, self.timestep) = (Some(pace), steering, pace.timestep);
        self.step_offset =
            step_of_input.map_or(self.step_offset, |[step, input]| step.wrapping_sub(input));
    }

    /// See [`InputHistory::end_connection`].
    pub(crate) fn end_connection(&mut self, used: Option<u64>) {
        self.inputs.end_connection(used);
        (self.steering, self.last_spawn_step) = (0, 0);
        self.jumps.clear();
    }

    /// The number of the step that is running, or that ran last.
    pub(crate) fn step_number(&self) -> u64 {
        (self.simulated.wrapping_add(self.step_offset) as i64).max(0) as u64
    }

    pub(crate) fn is_replaying(&self) -> bool {
        self.replay.is_some()
    }

    /// The input of the step that is running, or that ran last.
    pub(crate) fn input(&self) -> Option<&Arc<StepInput>> {
        self.inputs.get(self.simulated)
    }

    pub(crate) fn predicted(&self) -> impl Iterator<Item = Slot> {
        self.entities.predicted()
    }

    /// Predicts these entities and no others. `shown_delay` is how far in the past the others are shown.
    pub(crate) fn predict(
        &mut self,
        wanted: &mut dyn Iterator<Item = Handle>,
        shown_delay: Duration,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) {
        self.entities.prune(ledger);
        let mut wanted = Vec::from_iter(wanted.filter_map(|entity| ledger.tables.present(entity)));
        wanted.sort_unstable();
        for slot in self.entities.choose(&wanted, self.simulated, ledger) {
            self.smoother.before_correction(slot, &ledger.tables);
            self.entities.release(slot, ledger, sink);
        }
        // An entity that fades back over the time by which it was ahead slows down, and does not turn round.
        let lead = self.timestep.saturating_mul(self.stats.lead.min(self.history()) as u32);
        self.smoother.after_corrections(
            FADING.saturating_add(lead).saturating_add(shown_delay),
            &ledger.tables,
        );
    }

    // A step.

    /// Starts the next step, unless the input delay takes its time. `shown` is the moment of the server's time
    /// that the player sees, if the server wants to know.
    pub(crate) fn begin_step(
        &mut self,
        now: Duration,
        shown: Option<Duration>,
        ledger: &mut Ledger,
    ) -> Option<Step> {
        if let Some(replay) = &self.replay {
            (self.simulated < replay.until).then_some(())?;
        } else {
            let period = self.pace.map_or(self.timestep, Pace::period);
            let input = self.sampler.take(now, self.inputs.newest() + 1, period, shown);
            let delay = (self.input_delay.as_nanos() / self.timestep.as_nanos())
                .min(self.history() as u128 / 2) as u64;
            self.inputs.push(input, self.history());
            if self.inputs.newest() - self.simulated <= delay && self.spare_lead > LEAST_LEAD {
                self.spare_lead -= 1;
                return None;
            }
        }
        self.simulated += 1;
        ledger.start_step_log();
        let (number, confirmed) = (self.step_number(), self.confirmed.max(self.inputs.horizon()));
        Some(Step { number, index: self.simulated, confirmed, is_replay: self.is_replaying() })
    }

    pub(crate) fn add_effect(&mut self, effect: Effect) {
        self.effects.add(effect);
    }

    /// Deals with what the step has published, and then adds its spawns, whose components are still to be published.
    pub(crate) fn adopt(
        &mut self,
        spawned: &[Handle],
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Replaced {
        let mut log = ledger.take_step_log();
        self.entities.prune(ledger);
        self.smoother
            .note_step(&log.edits, &ledger.tables, |slot| self.entities.is_predicted(slot));
        let replaced = self.entities.hide(log.despawned, self.simulated, ledger, sink);
        for &[old, new] in &replaced.handles {
            log.edits.iter_mut().for_each(|(_, edit)| edit.redirect(old, new));
        }
        undo_unpredicted(log.edits, |slot| self.entities.is_own_spawn(slot), ledger, sink);
        spawned.iter().for_each(|&entity| self.entities.adopt(entity, ledger));
        ledger.start_step_log();
        self.redirect_effects(replaced)
    }

    /// Ends a step, after [`adopt`](Self::adopt).
    pub(crate) fn end_step(&mut self, ledger: &mut Ledger, sink: &mut dyn Sink) {
        // Only an observer of a spawn can have despawned anything since, which no step has predicted.
        ledger.take_step_log().despawned.into_iter().for_each(|slot| ledger.destroy(slot));
        self.entities.prune(ledger);
        let replaced = self.entities.record(self.simulated, self.inputs.horizon(), ledger, sink);
        self.redirect_effects(replaced);
        let is_predicted = |entity| {
            ledger.tables.slot(entity).is_some_and(|slot| self.entities.is_predicted(slot))
        };
        self.effects.end_step(self.simulated, is_predicted, &mut self.notices);
    }

    fn redirect_effects(&mut self, replaced: Replaced) -> Replaced {
        replaced.handles.iter().for_each(|&[old, new]| self.effects.redirect(old, new));
        replaced
    }

    // What the server says.

    /// Returns whether a message from the server has been shown already.
    pub(crate) fn confirm_effect(
        &mut self,
        id: MessageId,
        entity: Handle,
        outline: impl FnOnce() -> u64,
    ) -> bool {
        self.effects.confirm(id, entity, outline)
    }

    /// Finds this client's own copy of each entity that the server has spawned in a step.
    pub(crate) fn confirm_spawns(
        &mut self,
        spawned: &[(u64, &Sketch)],
        ledger: &mut Ledger,
    ) -> Vec<Option<Slot>> {
        self.last_spawn_step =
            spawned.iter().map(|spawn| spawn.0).fold(self.last_spawn_step, u64::max);
        let born =
            spawned.iter().map(|&(step, sketch)| (step.wrapping_sub(self.step_offset), sketch));
        self.entities.confirm_spawns(&Vec::from_iter(born), self.simulated, ledger)
    }

    pub(crate) fn note_teleport(&mut self, slot: Slot, tick: Tick) {
        self.smoother.teleport(slot, false);
        if self.entities.is_predicted(slot) {
            self.jumps.insert(slot, tick);
        }
    }

    /// Compares a confirmation with the prediction, and rolls back if they differ. Steps are then to be run until
    /// [`begin_step`](Self::begin_step) refuses, and [`end_replay`](Self::end_replay) follows.
    pub(crate) fn reconcile(
        &mut self,
        now: Duration,
        confirmation: Confirmation,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Option<Replaced> {
        let Confirmation { tick, step, input, is_settled, decided, mut states } = confirmation;
        let is_idle = now >= self.sampler.taken_at().saturating_add(PATIENCE);
        let known =
            input.filter(|input| (self.inputs.horizon()..=self.inputs.newest()).contains(input));
        // A server that starts over with a client's inputs does not apply those that it has used again.
        let known = known.map(|input| input.max(self.confirmed));
        let has_history = known.is_some();
        // A server that lacks an input has it soon, and one that has spawned since has a newer state.
        let is_worth_waiting = match input {
            Some(_) => {
                has_history
                    && (!is_settled || step < self.last_spawn_step)
                    && now < self.confirmed_at.saturating_add(PATIENCE)
            }
            None => !is_idle,
        };
        if is_worth_waiting {
            return None;
        }
        self.entities.prune(ledger);
        let input = known.unwrap_or(self.simulated);
        self.stats.lead = self.simulated.saturating_sub(input);
        (self.confirmed, self.confirmed_at, self.spare_lead) = (input, now, self.stats.lead);
        let oldest = input.saturating_sub(self.history());
        let decided = decided.clamp(oldest, input);
        for entity in self.entities.forget_short_lived(decided, ledger, sink) {
            self.effects.forget(entity);
        }
        self.effects.decide(decided, patience(self.timestep));
        self.entities.fill_in(&mut states, [oldest, input], ledger);
        let schema = ledger.tables.schema.clone();
        let mistakes = self.entities.mistakes(&states, [decided, input], &schema);
        let replaced = if mistakes.is_empty() && input <= self.simulated {
            self.entities.accept(&states, input, ledger, sink);
            self.effects.cancel_undone(&mut self.notices);
            None
        } else {
            let causes = Vec::from_iter(mistakes.into_iter().flatten());
            if !causes.is_empty() {
                self.stats.count_rollback(causes, self.stats.lead, !has_history);
            }
            for slot in self.entities.predicted() {
                match has_history && !self.jumps.contains_key(&slot) {
                    true => self.smoother.before_correction(slot, &ledger.tables),
                    false => self.smoother.teleport(slot, false),
                }
            }
            Some(self.roll_back(states, [decided, input], States::default(), ledger, sink))
        };
        self.jumps.retain(|_, at| *at > tick);
        replaced
    }

    /// Rolls the last step back, so that its replay shows whether it gives the same result again.
    pub(crate) fn repeat_step(
        &mut self,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Option<Replaced> {
        self.input().filter(|_| self.simulated > self.confirmed && !self.is_replaying())?;
        self.entities.prune(ledger);
        self.entities
            .predicted()
            .for_each(|slot| self.smoother.before_correction(slot, &ledger.tables));
        let expected = self.entities.states_at(self.simulated);
        Some(self.roll_back(States::default(), [0, self.simulated - 1], expected, ledger, sink))
    }

    fn roll_back(
        &mut self,
        states: States,
        [decided, input]: [u64; 2],
        expected: States,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Replaced {
        self.replay = Some(Replay { until: mem::replace(&mut self.simulated, input), expected });
        self.effects.undo_after(input);
        self.entities.roll_back(states, [decided, input], ledger, sink)
    }

    /// The number of the input after which a rollback has put the world.
    pub(crate) fn simulated(&self) -> u64 {
        self.simulated
    }

    pub(crate) fn end_replay(&mut self, ledger: &mut Ledger, sink: &mut dyn Sink) {
        let Some(Replay { until, expected }) = self.replay.take() else {
            return;
        };
        self.simulated = self.simulated.max(until);
        self.entities.prune(ledger);
        if !expected.is_empty() {
            let found = BTreeMap::from_iter(self.entities.states_at(until));
            for (slot, state) in found.iter().filter(|(slot, _)| expected.contains_key(slot)) {
                let name = state.difference(&expected[slot], &ledger.tables.schema);
                let entity = ledger.tables.row(*slot).handle;
                self.notices.extend(name.map(|name| Notice::Unrepeatable(entity, name.to_owned())));
            }
        }
        self.effects.cancel_undone(&mut self.notices);
        let cancelled = self.entities.end_replay(ledger, sink);
        self.notices.extend(cancelled.into_iter().map(Notice::SpawnCancelled));
        self.smoother.after_corrections(FADING, &ledger.tables);
    }

    /// How many steps back a replay can start.
    fn history(&self) -> u64 {
        steps_in(HISTORY, self.timestep)
    }
}
