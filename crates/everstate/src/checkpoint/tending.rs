//! When the store's thread is to poll for rewinds, and to do the journal's upkeep.

use std::{collections::VecDeque, time::Duration};

use super::historian::{Errand, Tended};
use crate::{Tick, history::Rewind, store::journal::Duty};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const URGENT_POLL_INTERVAL: Duration = Duration::from_millis(100);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Tending {
    /// While an errand is under way: whether it polls, and whether it does upkeep.
    running: Option<(bool, bool)>,
    next_poll: Duration,
    /// `None` until the first tick. Opening and the first loads come before any upkeep.
    next_upkeep: Option<Duration>,
    /// The game's rewinds, each with the tick that has to be durable first.
    asked: VecDeque<(Rewind, Tick)>,
    /// How many of the game's rewinds have had no answer.
    unanswered: usize,
}

impl Tending {
    pub(super) fn ask(&mut self, rewind: Rewind, tick: Tick) {
        self.asked.push_back((rewind, tick));
        self.unanswered += 1;
    }

    /// Returns how many rewinds are left with no answer, since the world is closing.
    pub(super) fn cancel(&mut self) -> usize {
        self.asked.clear();
        std::mem::take(&mut self.unanswered)
    }

    /// Returns the errand that is due. Only one is under way at a time, so checkpoints and loads come in between.
    pub(super) fn start(&mut self, now: Duration, saved: Tick, duty: Duty) -> Option<Errand> {
        if self.running.is_some() {
            return None;
        }
        let due = std::iter::from_fn(|| self.asked.pop_front_if(|(_, tick)| *tick <= saved));
        let rewinds = Vec::from_iter(due.map(|(rewind, _)| rewind));
        let polls = now >= self.next_poll || !rewinds.is_empty();
        let upkeep =
            (now >= *self.next_upkeep.get_or_insert(now + UPKEEP_INTERVAL)).then_some(duty);
        self.running = Some((polls, upkeep.is_some())).filter(|&(polls, tends)| polls || tends);
        self.running.map(|_| Errand { polls, upkeep, rewinds })
    }

    pub(super) fn finish(&mut self, now: Duration, tended: &Tended) {
        let (has_polled, has_tended) = self.running.take().unwrap_or_default();
        if has_polled {
            self.next_poll =
                now + if tended.is_urgent { URGENT_POLL_INTERVAL } else { POLL_INTERVAL };
        }
        if has_tended && !tended.has_more_upkeep {
            self.next_upkeep = Some(now + UPKEEP_INTERVAL);
        }
        self.unanswered = self.unanswered.saturating_sub(tended.finished_rewinds);
    }
}
