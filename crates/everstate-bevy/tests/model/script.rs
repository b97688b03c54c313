//! A list of steps: how one is drawn from a seed, and how a failing one is made shorter.

use std::{collections::BTreeSet, fmt};

use crate::{
    draw::Draw,
    failure::Failure,
    game::Player,
    oracle::{Effect, Oracle},
    run::run,
    setup::{Land, Setup},
    step::{Disturbance, Step},
    weights,
};

/// Every step of a script is in the oracle's scope when its turn comes.
pub(crate) struct Script {
    pub(crate) setup: Setup,
    /// Each has the name of the row that it was drawn from.
    pub(crate) steps: Vec<(&'static str, Step)>,
}

impl Script {
    /// The script of a seed, and what it brings about.
    pub(crate) fn draw(seed: u64, length: usize) -> (Self, BTreeSet<Effect>) {
        let mut writer = Writer::new(Setup::of(seed));
        let (mut random, mut next_id) = (fastrand::Rng::with_seed(seed), Player::ALL.len() as u32);
        let opening = weights::OPENING.into_iter().map(weights::named);
        let mut opening = opening.filter(|row| row.weight() > 0);
        while writer.script.steps.len() < length {
            let row = opening.next().unwrap_or_else(|| weights::pick(&mut random));
            if let Some(step) =
                (row.draw)(&mut Draw::new(&writer.oracle, &mut random, &mut next_id))
            {
                writer.offer(row.name, step);
            }
        }
        writer.end();
        (writer.script, writer.oracle.effects)
    }

    /// Drops steps for as long as the script still fails on the same topic.
    pub(crate) fn shrink(mut self, mut failure: Failure) -> (Self, Failure) {
        let mut size = self.steps.len().div_ceil(2).max(1);
        loop {
            let (length, mut end) = (self.steps.len(), self.steps.len());
            while end > 0 {
                let start = end.saturating_sub(size);
                let mut writer = Writer::new(self.setup);
                for (name, step) in self.steps[..start].iter().chain(&self.steps[end..]) {
                    writer.offer(name, step.clone());
                }
                if let Err((begun, found)) = run(&writer.script)
                    && found.topic == failure.topic
                {
                    writer.script.steps.truncate(begun);
                    (self, failure) = (writer.script, found);
                }
                end = start.min(self.steps.len());
            }
            if size == 1 && self.steps.len() == length {
                return (self, failure);
            }
            size = size.div_ceil(2).min(self.steps.len().div_ceil(2)).max(1);
        }
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, step) in &self.steps {
            match step {
                Step::Edit(edit) => writeln!(f, "  {name:24} {edit:?}")?,
                Step::EndFrame => writeln!(f, "  {name}")?,
                Step::Disturb(disturbance) => writeln!(f, "  {name:24} {disturbance:?}")?,
            }
        }
        Ok(())
    }
}

/// Builds a script, with an oracle that has played it so far.
struct Writer {
    script: Script,
    oracle: Oracle,
}

impl Writer {
    fn new(setup: Setup) -> Self {
        Self { script: Script { setup, steps: Vec::new() }, oracle: Oracle::new(setup) }
    }

    /// Adds a step unless it is out of scope.
    fn offer(&mut self, name: &'static str, step: Step) {
        if !self.oracle.is_possible(&step) {
            return;
        }
        if self.oracle.play(&step).is_ok() {
            return self.script.steps.push((name, step));
        }
        // A Bevy world cannot be rolled back or copied, so the oracle starts again.
        self.oracle = Oracle::new(self.script.setup);
        for (_, step) in &self.script.steps {
            self.oracle.play(step).expect("it was in scope before");
        }
    }

    /// Loads everything, so that all of the world is compared, and restarts.
    fn end(&mut self) {
        let lands = Land::FAR.map(Disturbance::LoadLand);
        for disturbance in lands.into_iter().chain(Player::ALL.map(Disturbance::Join)) {
            self.offer("end", Step::Disturb(disturbance));
        }
        for id in self.oracle.unloaded.clone() {
            self.offer("end", Step::Disturb(Disturbance::Load(id)));
        }
        self.offer("end", Step::Disturb(Disturbance::Restart));
    }
}
