//! The servers that a client knows of, and which it tries next.

use std::{collections::VecDeque, time::Duration};

use crate::{sync::Neighbours, transport::Transport};

/// How long a server has to answer while there are others to try. Each round adds as much again,
/// so that a slow link gets through in the end.
const ANSWER_TIME: Duration = Duration::from_secs(1);

/// For how many lease periods a client searches for a server, at least.
const SEARCH_LEASES: u32 = 4;

type Connect = Box<dyn FnMut(&str) -> Box<dyn Transport> + Send>;

/// Makes transports that are connecting to a server.
pub(crate) struct Connector {
    connect: Connect,
    /// The address that the client was set up with. Without one, the connector reaches only one server.
    first: Option<String>,
    /// Resolves an address that a server has sent, given the address at which that server was reached.
    pub(crate) resolve: fn(&str, &str) -> String,
}

impl Connector {
    pub(crate) fn fixed(mut connect: impl FnMut() -> Box<dyn Transport> + Send + 'static) -> Self {
        Self::new(None, Box::new(move |_| connect()))
    }

    pub(crate) fn new(first: Option<String>, connect: Connect) -> Self {
        Self { connect, first, resolve: |told, _| told.to_owned() }
    }
}

pub(super) struct Route {
    connector: Connector,
    /// The address of the connection, or of the last attempt to connect.
    current: String,
    /// The address that the server at `current` gives for itself, if it has given one.
    alias: Option<String>,
    known: Vec<String>,
    pub(super) lease: Option<Duration>,
    /// The addresses that are still to be tried in this round of a search.
    untried: VecDeque<String>,
    rounds: u32,
}

impl Route {
    pub(super) fn new(connector: Connector) -> Self {
        let current = connector.first.clone().unwrap_or_default();
        let (alias, known, lease, untried, rounds) = Default::default();
        Self { connector, current, alias, known, lease, untried, rounds }
    }

    pub(super) fn connect(&mut self) -> Box<dyn Transport> {
        (self.connector.connect)(&self.current)
    }

    pub(super) fn first(&self) -> &str {
        self.connector.first.as_deref().unwrap_or_default()
    }

    pub(super) fn learn(&mut self, Neighbours { lease, own, others }: Neighbours) {
        self.lease = Some(lease);
        if self.connector.first.is_some() {
            let resolve = |told: &String| (self.connector.resolve)(told, &self.current);
            self.alias = Some(&own).filter(|own| !own.is_empty()).map(resolve);
            let others = others.iter().filter(|other| !other.is_empty()).map(resolve);
            self.known =
                others.chain([self.alias.clone().unwrap_or(self.current.clone())]).collect();
        }
    }

    /// Switches to a redirect's address. Returns `false` if that is another server and the connector is fixed.
    pub(super) fn follow(&mut self, told: &str) -> bool {
        let is_elsewhere = !told.is_empty();
        if is_elsewhere && self.connector.first.is_some() {
            (self.current, self.alias) = ((self.connector.resolve)(told, &self.current), None);
        }
        !is_elsewhere || self.connector.first.is_some()
    }

    /// Switches to the next server of a search, and returns whether to try it without waiting. `spread` keeps
    /// the clients of a lost server from all choosing the same replacement.
    pub(super) fn turn(&mut self, spread: usize) -> bool {
        let is_new_round = self.untried.is_empty();
        if is_new_round {
            self.rounds = self.rounds.saturating_add(1);
            let mut others: Vec<_> = self.others().cloned().collect();
            let count = others.len().max(1);
            others.rotate_left(spread % count);
            let first = self.connector.first.clone().filter(|first| !self.is_current(first));
            // The first address may be the lost server under another name, so the others are tried before it.
            others.retain(|other| Some(other) != first.as_ref());
            self.untried.extend(others.into_iter().chain(first).chain([self.current.clone()]));
        }
        let is_other = self.untried.len() > 1;
        if let Some(next) = self.untried.pop_front() {
            (self.current, self.alias) = (next, None);
        }
        !is_new_round || (self.rounds == 1 && is_other)
    }

    pub(super) fn end_search(&mut self) {
        self.untried.clear();
        self.rounds = 0;
    }

    pub(super) fn search_time(&self) -> Duration {
        self.lease.unwrap_or_default() * SEARCH_LEASES
    }

    /// How long the current server has to answer, if there is another to try.
    pub(super) fn answer_time(&self) -> Option<Duration> {
        let first = self.connector.first.as_ref().filter(|first| !self.is_current(first));
        self.others().next().or(first).map(|_| ANSWER_TIME * self.rounds.max(1))
    }

    fn others(&self) -> impl Iterator<Item = &String> {
        self.known.iter().filter(|address| !self.is_current(address))
    }

    fn is_current(&self, address: &String) -> bool {
        *address == self.current || Some(address) == self.alias.as_ref()
    }
}
