//! One client's inputs on the server: which step gets which, and how the client is to steer.

use std::{collections::VecDeque, mem, ops::RangeInclusive, sync::Arc, time::Duration};

use super::{MAX_STEPS, PATIENCE, StepInput, Timing, steps_in};

/// How early inputs are taken to be when the queue starts over. It covers one lost packet.
const MARGIN: Duration = Duration::from_millis(75);

/// The longest that an input waits for its step. A client that gets further ahead has inputs skipped.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// How long the last input stands in for missing ones.
const REPEAT: Duration = Duration::from_millis(100);

/// This many packets in a row that are all too late make the queue start over.
const LATE_PACKETS: u32 = 4;

/// How many late inputs with presses can wait, each for a step of its own.
const MAX_LATE: usize = 64;

/// The client steers by the least lead of its inputs in the last one or two of these.
const WINDOW: Duration = Duration::from_secs(1);

/// How much more than one step the least lead may be before the client is slowed: a little, and a lot.
const SLACK: [Duration; 2] = [Duration::from_millis(30), Duration::from_millis(150)];

/// How much faster or slower a client runs, in thousandths: too little to see, and to lose a long lead.
const STEERING: [i8; 2] = [12, 100];

/// Consecutive inputs that are all the same.
#[derive(Debug)]
struct Run {
    first: i64,
    last: i64,
    input: Arc<StepInput>,
}

/// The input of the step that is running, or that ran last.
#[derive(Debug, Default)]
pub(crate) struct Applied {
    /// `None` stands for the default.
    pub(crate) input: Option<Arc<StepInput>>,
    pub(crate) timing: Timing,
    pub(crate) number: u64,
    /// For how many steps the input has been on the server, or overdue.
    pub(crate) age: u32,
}

#[derive(Debug, Default)]
pub(crate) struct InputQueue {
    runs: VecDeque<Run>,
    late: VecDeque<(i64, Arc<StepInput>)>,
    /// The number of the newest input that has come, and of the newest that has left `runs`.
    newest: i64,
    used: i64,
    /// The number of the input that the next step wants, once any has come.
    wanted: Option<i64>,
    /// The input with the number `used`, without its presses.
    repeat: Option<Arc<StepInput>>,
    has_news: bool,
    late_packets: u32,
    /// The least lead in this window and in the last, and how many steps this one has had.
    least_leads: [Option<i64>; 2],
    window_steps: u64,
    applied: Applied,
    late_steps: u64,
}

impl InputQueue {
    /// The highest number that an input can have.
    pub(crate) const MAX_NUMBER: u64 = 1 << 48;

    pub(crate) fn newest(&self) -> u64 {
        self.newest as u64
    }

    /// The number up to which inputs have been applied or passed over. None is applied while an earlier press waits.
    pub(crate) fn used(&self) -> u64 {
        self.late.front().map_or(self.used, |(number, _)| number - 1) as u64
    }

    /// The number of the input that the last step was meant to have.
    pub(crate) fn position(&self) -> Option<u64> {
        u64::try_from(self.wanted? - 1).ok()
    }

    /// Whether the last step had its own input, and no late press waits.
    pub(crate) fn is_settled(&self) -> bool {
        self.applied.timing == Timing::OnTime && self.late.is_empty()
    }

    pub(crate) fn applied(&self) -> &Applied {
        &self.applied
    }

    /// How many steps have not had their own input.
    pub(crate) fn late_steps(&self) -> u64 {
        self.late_steps
    }

    /// Adds inputs, of which only those count that are newer than all so far.
    pub(crate) fn push(&mut self, numbers: RangeInclusive<u64>, mut input: StepInput) {
        let last = (*numbers.end()).min(Self::MAX_NUMBER) as i64;
        let first = ((*numbers.start()).min(Self::MAX_NUMBER) as i64).max(self.newest + 1);
        if first <= last {
            input.values.iter_mut().for_each(|value| value.set_presses(|_, count| count > 0));
            self.runs.push_back(Run { first, last, input: input.into() });
            (self.newest, self.has_news) = (last, true);
        }
        if self.runs.len() > MAX_STEPS as usize {
            self.pass_over(self.runs[0].last);
        }
    }

    /// Chooses the input of a step that lasts `period`.
    pub(crate) fn step(&mut self, period: Duration) {
        if mem::take(&mut self.has_news) {
            self.align(period);
        }
        let Some(wanted) = self.wanted else {
            return;
        };
        let lead = self.newest - wanted;
        self.note_lead(lead, period);
        self.pass_over(wanted - 1);
        let own = self.runs.front().filter(|run| run.first == wanted).map(|run| run.input.clone());
        let late = self.late.pop_front();
        self.pass_over(wanted);
        let (input, timing, number) = match (late, own) {
            (Some((number, input)), _) => (Some(input), Timing::Late, number),
            (None, Some(own)) => {
                // The step's own press has just been queued as a late one.
                self.late.clear();
                (Some(own), Timing::OnTime, wanted)
            }
            (None, None) => {
                let is_recent = wanted - self.used <= steps_in(REPEAT, period) as i64;
                (self.repeat.clone().filter(|_| is_recent), Timing::Missing, wanted.max(self.used))
            }
        };
        let age = (lead.max(0) + (wanted - number).max(0)).min(MAX_STEPS as i64) as u32;
        self.late_steps += u64::from(timing != Timing::OnTime && self.used > 0);
        self.applied = Applied { input, timing, number: number.max(0) as u64, age };
        self.wanted = Some(wanted + 1);
    }

    /// How much faster than the server the client is to run, in thousandths.
    pub(crate) fn steering(&self, period: Duration) -> i8 {
        let Some(least) = self.least_leads.into_iter().flatten().min() else {
            return 0;
        };
        match u32::try_from(least - 1).map(|extra| period.saturating_mul(extra)) {
            Err(_) => STEERING[0],
            Ok(extra) if extra > SLACK[1] => -STEERING[1],
            Ok(extra) if extra > SLACK[0] => -STEERING[0],
            Ok(_) => 0,
        }
    }

    /// Starts the queue, or starts it over if the inputs are too early or too late for steering to mend.
    fn align(&mut self, period: Duration) {
        let steps = |span| steps_in(span, period) as i64;
        let fresh = self.newest - steps(MARGIN).max(2);
        // The inputs that a client brings from another server all get a step, so it needs no correction.
        let backlog = || self.runs.front().map_or(fresh, |run| run.first.min(fresh));
        let wanted =
            self.wanted.unwrap_or_else(|| backlog().max(self.newest - steps(LONGEST_WAIT) * 3 / 4));
        let lead = self.newest - wanted;
        self.late_packets = if lead < 0 { self.late_packets + 1 } else { 0 };
        self.wanted = Some(wanted);
        if self.late_packets >= LATE_PACKETS
            || lead < -steps(PATIENCE)
            || lead > steps(LONGEST_WAIT).max(4)
        {
            (self.wanted, self.late_packets, self.least_leads) = (Some(fresh), 0, [None; 2]);
        }
    }

    /// Takes the inputs up to this number out of `runs`, and queues those with presses as late.
    fn pass_over(&mut self, number: i64) {
        while let Some(run) = self.runs.front_mut().filter(|run| run.first <= number) {
            self.used = run.last.min(number);
            self.repeat = Some(run.input.clone());
            if run.input.has_press() {
                let pressed = (run.first..=self.used).take(MAX_LATE - self.late.len());
                self.late.extend(pressed.map(|number| (number, run.input.clone())));
                self.repeat = Some(run.input.without_presses().into());
            }
            run.first = self.used + 1;
            self.runs.pop_front_if(|run| run.first > run.last);
        }
    }

    fn note_lead(&mut self, lead: i64, period: Duration) {
        self.window_steps += 1;
        if self.window_steps > steps_in(WINDOW, period) {
            (self.window_steps, self.least_leads) = (0, [None, self.least_leads[0]]);
        }
        self.least_leads[0] = Some(self.least_leads[0].map_or(lead, |least| least.min(lead)));
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::{
        Press,
        schema::InputValue,
        value::{Buffer, Reader},
    };

    const PERIOD: Duration = Duration::from_micros(15_625);

    fn input(number: u64, is_pressed: bool) -> StepInput {
        let mut press = Press::default();
        if is_pressed {
            press.tap();
        }
        let value = InputValue::of::<_, ()>(&(number, press), &mut Buffer::default()).unwrap();
        StepInput { values: vec![value], view: None }
    }

    fn step(queue: &mut InputQueue) -> (Timing, Option<(u64, Press)>) {
        queue.step(PERIOD);
        let read =
            |input: &Arc<StepInput>| <Reader<'_>>::new(input.values[0].get()).read().unwrap();
        (queue.applied.timing, queue.applied.input.as_ref().map(read))
    }

    #[test]
    fn each_press_gets_one_step_in_order_however_the_inputs_come() {
        for seed in 0..200 {
            let (mut rng, mut queue) = (Rng::with_seed(seed), InputQueue::default());
            let (mut sent, mut pressed, mut applied, mut on_time) = (0, vec![], vec![], vec![]);
            for round in 0..140 {
                // Either side stalls, and then catches up.
                let mut count = || if rng.u8(..12) == 0 { rng.u64(..90) } else { rng.u64(..3) };
                let (new, steps) = if round < 100 { (count(), count()) } else { (0, 9) };
                for number in sent + 1..=sent + new {
                    let is_pressed = rng.u8(..9) == 0;
                    pressed.extend(is_pressed.then_some(number));
                    queue.push(number..=number, input(number, is_pressed));
                    queue.push(number.saturating_sub(9)..=number, input(0, true));
                }
                sent += new;
                for (timing, got) in (0..steps).map(|_| step(&mut queue)) {
                    applied.extend(got.filter(|got| got.1.just_pressed()).map(|got| got.0));
                    on_time.extend(got.filter(|_| timing == Timing::OnTime).map(|got| got.0));
                }
            }
            assert_eq!(applied, pressed, "seed {seed}");
            assert!(on_time.is_sorted_by(|a, b| a < b), "seed {seed}");
        }
    }

    #[test]
    fn a_missing_input_is_repeated_without_its_press_and_then_goes_neutral() {
        let mut queue = InputQueue::default();
        queue.push(1..=1, input(1, true));
        let steps = Vec::from_iter((0..20).map(|_| step(&mut queue)));
        let own = steps.iter().position(|step| step.0 == Timing::OnTime).unwrap();
        assert!(steps[own].1.unwrap().1.just_pressed());
        assert_eq!(steps[own + 1..own + 8], [(Timing::Missing, Some((1, Press::default()))); 7]);
        assert_eq!(steps[own + 8], (Timing::Missing, None));
    }

    #[test]
    fn a_flood_takes_bounded_memory() {
        let mut queue = InputQueue::default();
        for number in 0..5000 {
            queue.push(number << 40..=u64::MAX >> (number % 64), input(number, true));
            queue.push(number..=number, input(number, true));
        }
        let mut other = InputQueue::default();
        (1..5000).for_each(|number| other.push(number..=number, input(number, true)));
        for queue in [&mut queue, &mut other] {
            assert_eq!(step(queue).0, Timing::Late);
            assert!(queue.runs.len() <= MAX_STEPS as usize && queue.late.len() <= MAX_LATE);
        }
    }
}
