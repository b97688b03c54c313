//! The workers' processes: what befalls them, and the supervisor that starts them again.

use std::{
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use everstate_bevy::{
    prelude::*,
    testing::{Faults, Peer, TestGame},
};

use super::{
    Kind, Run, SECOND,
    line::Line,
    rules::{Name, News},
};
use crate::fixture::Look;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    Paused,
    /// Paused, with its clock stopped.
    Suspended,
    StoreFails,
    RenewalsFail,
    CommitRepliesLost,
    /// Some requests and replies of every kind are lost.
    Noisy,
    Blocked,
    /// Blocked at some request or reply to come.
    Stalled,
}

impl Fault {
    const ALL: [Self; 10] = [
        Self::Paused,
        Self::Suspended,
        Self::StoreFails,
        Self::RenewalsFail,
        Self::CommitRepliesLost,
        Self::Noisy,
        Self::Noisy,
        Self::Blocked,
        Self::Stalled,
        Self::Stalled,
    ];

    fn stops_renewals(self) -> bool {
        matches!(self, Self::Paused | Self::Suspended | Self::StoreFails | Self::RenewalsFail)
    }

    fn fails_calls(self) -> bool {
        matches!(self, Self::StoreFails | Self::CommitRepliesLost | Self::Noisy)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Duty {
    Serving,
    Draining,
    Closing,
    /// Until this step.
    Down(usize),
}

pub(super) struct Worker {
    pub(super) name: &'static str,
    /// It has none from a crash until it is started again.
    pub(super) peer: Option<Peer>,
    duty: Duty,
    /// Each with the step at which it ends.
    faults: Vec<(Fault, usize)>,
    line: Line,
    /// How far its clock is behind.
    lag: Arc<Mutex<Duration>>,
    /// The first and the last step of its latest time without renewals.
    silence: (usize, usize),
    /// Up to this step, a fault excuses the worker for finding that it has lost its lease.
    excused_until: usize,
    /// Up to this step, the worker may not know that it has lost its lease.
    deluded_until: usize,
    /// Whether a call to the store may have failed since its world last opened.
    has_had_failures: bool,
    /// The last step at which it had any fault.
    pub(super) troubled_at: usize,
    was_open: bool,
}

impl Worker {
    fn has(&self, fault: Fault) -> bool {
        self.faults.iter().any(|&(active, _)| active == fault)
    }

    fn is_paused(&self) -> bool {
        self.has(Fault::Paused) || self.has(Fault::Suspended)
    }

    pub(super) fn is_serving(&self) -> bool {
        self.duty == Duty::Serving
    }
}

impl Run<'_> {
    pub(super) fn hire(&mut self) {
        for &name in &["a", "b", "c", "d"][..self.plan.workers] {
            self.workers.push(Worker {
                name,
                peer: None,
                duty: Duty::Down(self.random.usize(..10)),
                faults: Vec::new(),
                line: Line::default(),
                lag: Arc::default(),
                silence: (0, 0),
                excused_until: 0,
                deluded_until: 0,
                has_had_failures: false,
                troubled_at: 0,
                was_open: false,
            });
        }
    }

    /// The workers that are running, have their world open, and have had time to notice a lost lease.
    pub(super) fn authorities(&self) -> Vec<(&'static str, Peer)> {
        let awake = self
            .workers
            .iter()
            .filter(|worker| !worker.is_paused() && self.now > worker.deluded_until);
        let peers = awake.filter_map(|worker| Some((worker.name, worker.peer?)));
        peers.filter(|&(_, peer)| self.game.everstate(peer).status() == Status::Open).collect()
    }

    pub(super) fn afflict(&mut self) {
        let index = self.random.usize(..self.workers.len());
        let Worker { name, peer: Some(peer), duty, .. } = self.workers[index] else {
            return;
        };
        let can_obey = duty == Duty::Serving && !self.workers[index].is_paused();
        let deed = match self.random.usize(..16) {
            0 | 1 => {
                self.crash(index);
                "crashes".into()
            }
            2 if can_obey => {
                self.close(index);
                "is closed".into()
            }
            3 if can_obey => {
                self.game.commands(peer, |commands| commands.drain());
                self.workers[index].duty = Duty::Draining;
                "is drained".into()
            }
            _ => {
                let (fault, lease) = (self.random.choice(Fault::ALL).unwrap(), self.plan.lease);
                let steps = self.random.choice([1..6, 6..lease / 2, lease / 2..lease * 3 / 2]);
                let steps = self.random.usize(steps.unwrap());
                if !self.workers[index].has(fault) {
                    self.workers[index].faults.push((fault, self.now + 1 + steps));
                    self.switch(index, fault, true);
                }
                format!("has {fault:?} for {steps} steps")
            }
        };
        self.books.lock().note(format!("FAULT {name} {deed}"));
    }

    pub(super) fn heal(&mut self) {
        self.workers.iter_mut().flat_map(|worker| &mut worker.faults).for_each(|fault| fault.1 = 0);
    }

    pub(super) fn close(&mut self, index: usize) {
        self.game.commands(self.workers[index].peer.unwrap(), |commands| commands.close_world());
        self.workers[index].duty = Duty::Closing;
    }

    fn faults(&self, index: usize) -> Faults {
        self.site.faults(self.workers[index].name)
    }

    fn switch(&mut self, index: usize, fault: Fault, is_on: bool) {
        let (faults, worker) = (self.faults(index), &self.workers[index]);
        match fault {
            Fault::Paused | Fault::Suspended => {}
            Fault::StoreFails => faults.set_failing(is_on),
            Fault::RenewalsFail => faults.set_renewals_failing(is_on),
            Fault::CommitRepliesLost => faults.set_losing_replies(is_on),
            Fault::Noisy => worker.line.set_noise(is_on.then(|| self.random.fork())),
            Fault::Blocked => faults.set_blocked(is_on),
            Fault::Stalled => worker.line.set_stall(is_on.then(|| self.random.usize(..24))),
        }
        if let Some(peer) = worker.peer {
            self.game.set_paused(peer, worker.is_paused());
        }
    }

    /// A request that was on its way still lands, and no later one is made.
    fn crash(&mut self, index: usize) {
        let (faults, worker) = (self.faults(index), &mut self.workers[index]);
        faults.set_failing(true);
        faults.set_blocked(false);
        worker.line.set_stall(None);
        self.game.crash(worker.peer.take().unwrap());
        worker.duty = Duty::Down(self.now + self.random.usize(..2 * SECOND));
        (worker.lag, worker.was_open) = Default::default();
        for (fault, _) in mem::take(&mut worker.faults) {
            self.switch(index, fault, false);
        }
        faults.set_failing(false);
        self.books.lock().count("crash");
    }

    fn start(&mut self, index: usize) {
        let (faults, open, books) = (self.faults(index), self.site.opener(), self.books.clone());
        let worker = &mut self.workers[index];
        let (name, line, lag) = (worker.name, worker.line.clone(), worker.lag.clone());
        let setup = self.plan.setup(name);
        let setup = setup.store_with(move || Ok(faults.wrap(line.wrap(open()?, name, &books))));
        let network = self.game.network().clone();
        let setup =
            self.game.serving_at(name, setup).clock(move || network.now() - *lag.lock().unwrap());
        let peer = *worker.peer.get_or_insert_with(|| self.game.add());
        self.game[peer].insert_resource(Name(name.into()));
        self.game[peer].insert_resource(News::default());
        self.game.commands(peer, |commands| commands.open_world(setup));
        worker.duty = Duty::Serving;
    }

    /// Ends the faults that are over, and starts the workers that are due.
    pub(super) fn tend_workers(&mut self) {
        let (now, lease) = (self.now, self.plan.lease);
        for index in 0..self.workers.len() {
            let over = self.workers[index].faults.extract_if(.., |&mut (_, until)| until <= now);
            for (fault, _) in Vec::from_iter(over) {
                self.switch(index, fault, false);
            }
            let worker = &mut self.workers[index];
            let is_silent = worker.faults.iter().any(|(fault, _)| fault.stops_renewals());
            if is_silent && self.plan.kind != Kind::Sqlite {
                // A shorter break may have had no renewal in it.
                let is_new = now > worker.silence.1 + lease / 5;
                worker.silence = (if is_new { now } else { worker.silence.0 }, now);
                if now - worker.silence.0 > lease * 7 / 10 || now <= worker.excused_until {
                    worker.excused_until = now + lease;
                }
            }
            if worker.has(Fault::Suspended) {
                *worker.lag.lock().unwrap() += TestGame::STEP;
            }
            if worker.has(Fault::Suspended) || (worker.is_paused() && now <= worker.deluded_until) {
                worker.deluded_until = now + lease;
            }
            if self.plan.kind == Kind::Postgres && now % SECOND == 0 {
                if is_silent {
                    (worker.excused_until, worker.deluded_until) = (now + lease, now + lease);
                }
                if is_silent || (!worker.was_open && now > SECOND) {
                    self.site.age(worker.name);
                }
            }
            if !worker.faults.is_empty() {
                worker.troubled_at = now;
            }
            worker.has_had_failures |= worker.faults.iter().any(|(fault, _)| fault.fails_calls());
            if matches!(worker.duty, Duty::Down(until) if until <= now) && !worker.is_paused() {
                self.start(index);
            }
        }
    }

    /// Checks that no world has closed without a reason, and sees to those that have closed.
    pub(super) fn watch_workers(&mut self) {
        for index in 0..self.workers.len() {
            let worker = &mut self.workers[index];
            let (name, Some(peer)) = (worker.name, worker.peer) else {
                continue;
            };
            let is_open = self.game.everstate(peer).status() == Status::Open;
            let is_excused = self.now <= worker.excused_until;
            if worker.was_open && !is_open && worker.duty != Duty::Closing {
                assert!(is_excused, "{name} has lost its lease for no fault of its own");
                self.books.lock().count("lost lease");
            }
            if is_open && !worker.was_open {
                worker.has_had_failures = false;
            }
            // The news of a lost lease can be delayed for as long as the store is.
            worker.has_had_failures |= is_excused;
            worker.was_open = is_open;
            let mut news = self.game[peer].resource_mut::<News>();
            let (closings, is_drained) =
                (mem::take(&mut news.closings), mem::take(&mut news.is_drained));
            for closing in closings {
                assert!(
                    closing.error.is_none() || worker.has_had_failures,
                    "{name} has closed for no fault of its own: {closing:?}"
                );
                if !closing.is_rejoining && worker.duty != Duty::Closing {
                    worker.duty = Duty::Down(self.now + self.random.usize(..SECOND));
                }
            }
            let is_closed = self.game.everstate(peer).status() == Status::Closed;
            match worker.duty {
                Duty::Closing if is_closed => {
                    worker.duty = Duty::Down(self.now + self.random.usize(..SECOND));
                }
                Duty::Draining if is_drained => self.close(index),
                _ => {}
            }
        }
    }
}
