//! A session's connections: who gets in, and how each is doing.

use std::{collections::BTreeMap, mem, time::Duration};

use super::{
    DisconnectKind, DisconnectReason, Event, LinkStats, Report, Session, Status, Traffic,
    redirect::Moving,
};
use crate::{
    ClientId, Handle, Role, Tick,
    sync::{Accounts, Client, Notice, Server},
    transport::Transport,
};

#[derive(Default)]
pub(super) struct Clients {
    /// The transport to listen on once the world is open.
    pub(super) listener: Option<Box<dyn Transport>>,
    /// Whether the game answers each login. If not, each client is admitted by its key.
    pub(super) checks_logins: bool,
    /// The last of an earlier session.
    pub(super) predecessor: Option<ClientId>,
    pub(super) moving: Moving,
    pub(super) accounts: Accounts,
    /// Those that are dropped once the tick has sent them their last messages, each with how many
    /// messages were waiting when it was kicked.
    kicks: BTreeMap<ClientId, (usize, DisconnectReason)>,
    pub(super) is_caught_up: bool,
}

impl Clients {
    pub(super) fn is_kicked(&self, client: ClientId) -> bool {
        self.kicks.contains_key(&client)
    }

    /// Whether it was kicked before the tick's message with this index was sent.
    pub(super) fn is_kicked_before(&self, client: ClientId, outgoing: usize) -> bool {
        self.kicks.get(&client).is_some_and(|&(count, _)| count <= outgoing)
    }
}

impl<E> Session<E> {
    /// Lets clients in through a transport, as soon as the world is open.
    ///
    /// A session has one. A second is dropped with a log entry, and so is one that is given to a client
    /// or after the world has closed.
    pub fn listen(&mut self, transport: Box<dyn Transport>) {
        if !self.is_live_authority() || self.server.is_some() || self.clients.listener.is_some() {
            tracing::error!("only a server or a host can listen, once, and until its world closes");
        } else if self.status == Status::Opening {
            self.clients.listener = Some(transport);
        } else {
            let last_client = self.clients.predecessor.unwrap_or(ClientId::LOCAL);
            self.server = Some(Server::new(transport, self.limits, last_client, &self.ledger));
            self.tell_of_neighbours();
            if !self.clients.checks_logins {
                self.reserve_host_name();
            }
        }
    }

    /// Answers [`Event::LoginRequested`]: lets the client in as this account, and drops any other
    /// client of it. The empty account can be in any number of times, and a host's own is refused.
    pub fn admit(&mut self, client: ClientId, account: &str) {
        match self.clients.accounts.client(account) {
            _ if !self.server.as_ref().is_some_and(|server| server.is_awaiting_login(client)) => {
                return;
            }
            Some(ClientId::LOCAL) => {
                return self.refuse(client, "this account is the host's own");
            }
            Some(first) => {
                let text = "this account has logged in from somewhere else";
                self.drop_client(first, DisconnectReason::new(DisconnectKind::Replaced, text));
            }
            None => {}
        }
        self.server.iter_mut().for_each(|server| server.admit(client, account));
        self.take_notices();
    }

    /// Answers [`Event::LoginRequested`]: drops the client, and tells it why.
    pub fn refuse(&mut self, client: ClientId, reason: &str) {
        if self.server.as_ref().is_some_and(|server| server.is_awaiting_login(client)) {
            self.drop_client(client, DisconnectReason::new(DisconnectKind::Refused, reason));
        }
    }

    /// Ends a client's connection, and tells it why. If messages are waiting for the next tick, it
    /// does so once that has sent them. No later message goes to it, and no more of its own arrive.
    pub fn disconnect(&mut self, client: ClientId, reason: &str) {
        if client == ClientId::LOCAL {
            return;
        }
        self.events.retain(|it| !matches!(it, Event::Received(it) if it.from == Some(client)));
        let reason = DisconnectReason::new(DisconnectKind::Kicked, reason);
        let count = self.message_queue.message_count();
        match count > 0 && self.is_connected(client) {
            true => _ = self.clients.kicks.entry(client).or_insert((count, reason)),
            false => self.drop_client(client, reason),
        }
    }

    /// What a client logs in with when it next reconnects.
    pub fn renew_login(&mut self, login: &str) {
        self.client.iter_mut().for_each(|client| login.clone_into(&mut client.credentials.login));
    }

    /// Gives one client a [bandwidth](super::Limits::bandwidth) of its own, or none.
    pub fn set_bandwidth(
        &mut self,
        client: ClientId,
        bytes_per_second: Option<u64>,
        now: Duration,
    ) {
        self.server.iter_mut().for_each(|it| it.set_bandwidth(client, bytes_per_second, now));
    }

    /// Whether this client has been let in and has not gone. [`ClientId::LOCAL`] is a host's player,
    /// and on a client that client itself, unless it is reconnecting.
    pub fn is_connected(&self, client: ClientId) -> bool {
        match (client, self.role()) {
            (ClientId::LOCAL, Role::Client) => {
                self.client.as_ref().is_some_and(Client::is_connected)
            }
            (ClientId::LOCAL, role) => role == Role::Host,
            _ => self.server.as_ref().is_some_and(|server| server.is_connected(client)),
        }
    }

    /// The account that a client was let in under, also once it has left. A remote client that was admitted to the empty account has none.
    pub fn account(&self, client: ClientId) -> Option<&str> {
        self.clients.accounts.of(client)
    }

    /// The clients of a server or a host that are connected, with a host's own player first.
    pub fn clients(&self) -> impl Iterator<Item = ClientId> {
        let local = (self.role() == Role::Host).then_some(ClientId::LOCAL);
        local.into_iter().chain(self.server.iter().flat_map(Server::clients))
    }

    /// Whether [`Event::CaughtUp`] has come, and the connection has not been lost or moved since.
    pub fn is_caught_up(&self) -> bool {
        self.clients.is_caught_up
    }

    /// How a client's connection is doing. A client asks about [`ClientId::LOCAL`].
    pub fn link_stats(&self, client: ClientId) -> Option<LinkStats> {
        match client {
            ClientId::LOCAL => self.client.as_ref()?.stats(),
            _ => self.server.as_ref()?.stats(client),
        }
    }

    /// The bytes of each replicated component and each message, by name. It is empty with no network.
    pub fn traffic(&self) -> Vec<Traffic> {
        let of_server = self.server.as_ref().map(Server::traffic);
        of_server.or_else(|| self.client.as_ref().map(Client::traffic)).unwrap_or_default()
    }

    /// On a client, the latest tick of the server's that anything has come from. Elsewhere, the tick to come.
    pub fn server_tick(&self) -> Option<Tick> {
        match self.role() {
            Role::Client => self.client.as_ref()?.server_tick(),
            _ => Some(self.ledger.tick),
        }
    }

    /// The time on the server's clock. A client's estimate is as of the last `receive`.
    pub fn server_time(&self, now: Duration) -> Option<Duration> {
        match self.role() {
            Role::Client => self.client.as_ref()?.server_time(),
            _ => Some(now),
        }
    }

    /// On a client, the server's tick of the latest update of an entity.
    pub fn update_tick(&self, entity: Handle) -> Option<Tick> {
        self.client.as_ref()?.update_tick(&self.ledger, self.slot(entity)?)
    }

    pub(super) fn admit_host(&mut self, account: String) {
        self.interest.add_client(ClientId::LOCAL, Some(&account));
        self.note_arrival(ClientId::LOCAL, account);
        self.note_caught_up();
    }

    pub(super) fn drop_kicked(&mut self) {
        for (client, (_, reason)) in mem::take(&mut self.clients.kicks) {
            self.drop_client(client, reason);
        }
    }

    pub(super) fn take_notices(&mut self) {
        let of_server = self.server.iter_mut().map(|server| &mut server.notices);
        let notices = of_server.chain(self.client.iter_mut().map(|client| &mut client.notices));
        let (mut passes, mut proofs) = (Vec::new(), Vec::new());
        for notice in notices.flat_map(mem::take).collect::<Vec<_>>() {
            match notice {
                Notice::LoginRequested { client, login, pass, at } => {
                    self.logins.want_secret();
                    match self.clients.moving.take_pass(&pass, at) {
                        Some((account, stay)) => {
                            passes.push((client, account, at.saturating_add(stay)))
                        }
                        None if self.clients.checks_logins => {
                            self.events.push_back(Event::LoginRequested { client, login })
                        }
                        None => self.admit_by_key(client),
                    }
                }
                Notice::Proved { client, login, proof } => proofs.push((client, login, proof)),
                Notice::Joined(client, account) => self.note_arrival(client, account),
                Notice::Left(client, reason) => {
                    self.clients.accounts.remove(client);
                    self.interest.remove_client(client);
                    self.give_up_requests(Some(client));
                    self.events.push_back(Event::ClientDisconnected { client, reason });
                }
                Notice::Entered { is_repair: true } => self.events.push_back(Event::Reconnected),
                Notice::Entered { is_repair: false } => {
                    self.status = Status::Open;
                    self.events.push_back(Event::Opened(Report::default()));
                }
                Notice::CaughtUp => self.note_caught_up(),
                Notice::Moving => {
                    self.clients.is_caught_up = false;
                    self.give_up_sent_requests();
                }
                Notice::Moved => self.events.push_back(Event::Moved),
                Notice::Lost(reason) => {
                    self.clients.is_caught_up = false;
                    self.give_up_requests(None);
                    self.events.push_back(Event::ConnectionLost(reason));
                }
                Notice::Message(arrival) => self.deliver(arrival),
                Notice::Failed(error) => self.events.push_back(Event::SendFailed(error)),
            }
        }
        // Admitting makes notices of its own, which have to come after all of these.
        for (client, account, stays_until) in passes {
            if let Some(server) = &mut self.server {
                server.note_pass(client, stays_until);
            }
            self.admit(client, &account);
        }
        for (client, login, proof) in proofs {
            self.take_proof(client, login, proof);
        }
    }

    fn note_arrival(&mut self, client: ClientId, account: String) {
        self.clients.accounts.add(client, &account);
        self.events.push_back(Event::ClientConnected { client, account });
    }

    fn note_caught_up(&mut self) {
        if !mem::replace(&mut self.clients.is_caught_up, true) {
            self.events.push_back(Event::CaughtUp);
        }
    }

    fn drop_client(&mut self, client: ClientId, reason: DisconnectReason) {
        if let Some(server) = &mut self.server {
            server.disconnect(client, reason);
            self.take_notices();
        }
    }
}
