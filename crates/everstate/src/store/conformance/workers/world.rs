//! The store under test and its workers, with shorthands for their calls.

use std::{
    fmt::Debug,
    ops::ControlFlow,
    sync::{Arc, mpsc},
    time::Duration,
};

use crate::{
    place::Container,
    record::Record,
    store::{
        Checkpoint, Claim, Heartbeat, Inbox, Joining, News, Select, Store, StoreError,
        conformance::Opened,
    },
};

/// A lease so long that it runs out only when a test advances the clock.
pub(super) const LEASE: Duration = Duration::from_secs(3600);

pub(super) struct World<'a> {
    pub(super) open: &'a mut dyn FnMut() -> Opened,
    pub(super) pass: &'a mut dyn FnMut(Duration),
}

impl World<'_> {
    pub(super) fn try_join(&mut self, name: &str) -> Result<Worker, StoreError> {
        let mut store = (self.open)().expect("the store opens");
        let (sender, news) = mpsc::channel();
        let wake = Arc::new(move |news| _ = sender.send(news));
        let heartbeat = store.join(&Joining { wake, ..Joining::new(name, LEASE) })?;
        Ok(Worker { store, heartbeat: heartbeat.expect("the store has workers"), news })
    }

    pub(super) fn join<const N: usize>(&mut self, names: [&str; N]) -> [Worker; N] {
        names.map(|name| self.try_join(name).unwrap())
    }

    pub(super) fn pass(&mut self, time: Duration) {
        (self.pass)(time);
    }

    /// Lets the lease of every worker but `survivor` run out, and makes no call to the store afterwards.
    pub(super) fn outlive(&mut self, survivor: &mut Worker) {
        self.pass(LEASE * 2 / 3);
        survivor.heartbeat.renew("").unwrap();
        self.pass(LEASE * 2 / 3);
    }
}

pub(super) struct Worker {
    pub(super) store: Box<dyn Store>,
    pub(super) heartbeat: Box<dyn Heartbeat>,
    news: mpsc::Receiver<News>,
}

impl Worker {
    /// Returns the name of the worker that leases each container, or the empty name for this worker.
    pub(super) fn lease(&mut self, names: &[&str]) -> Vec<String> {
        let containers = Vec::from_iter(names.iter().map(|name| Container::named(name)));
        self.store.lease(&containers).unwrap().into_iter().map(Option::unwrap_or_default).collect()
    }

    pub(super) fn commit(&mut self, fill: impl FnOnce(&mut Checkpoint)) -> Result<(), StoreError> {
        let mut checkpoint = Checkpoint::default();
        fill(&mut checkpoint);
        self.store.commit(&checkpoint)
    }

    pub(super) fn get(&mut self, key: &str) -> Option<Record> {
        let mut found = None;
        let mut keep = |record| {
            found = Some(record);
            ControlFlow::Continue(())
        };
        self.store.read(Select::Keys(&[key.to_owned()]), &mut keep).unwrap();
        found
    }

    /// Claims a key in its current state, and returns its new epoch.
    pub(super) fn claim(&mut self, key: &str) -> Result<u32, StoreError> {
        let record = self.get(key);
        Ok(self.store.claim(&[record.as_ref().map_or(Claim::vacant(key), Claim::record)])?[0].0)
    }

    pub(super) fn inbox(&mut self, inbox: Inbox<'_>) -> Vec<String> {
        self.store.handovers(inbox).unwrap().into_iter().map(|handover| handover.key).collect()
    }

    /// Each live worker, as its name and the ids of its leases.
    pub(super) fn roster(&mut self) -> Vec<String> {
        let workers = self.store.roster().unwrap().workers.into_iter();
        Vec::from_iter(workers.map(|worker| {
            worker.leases.iter().fold(worker.name, |line, lease| line + " " + lease.id())
        }))
    }

    /// The timeout is there only to end a test that has failed.
    #[track_caller]
    pub(super) fn assert_woken(&self, expected: News) {
        while self.news.recv_timeout(Duration::from_secs(30)).expect("it is woken") != expected {}
    }
}

#[track_caller]
pub(super) fn assert_lost(outcome: Result<impl Debug, StoreError>) {
    assert!(matches!(outcome, Err(StoreError::LeaseLost)), "{outcome:?}");
}
