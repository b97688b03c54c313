//! Which clients a server has, with a host's own player among them.

use std::{collections::BTreeMap, mem};

use crate::{
    ClientId, Role,
    sync::{DisconnectReason, Server},
};

pub(super) struct Connections {
    is_host: bool,
    /// None unless the world is open and listens.
    server: Option<Server>,
    /// The clients that are dropped once the tick has sent them their last messages, each with how many
    /// messages were waiting when it was kicked.
    kicks: BTreeMap<ClientId, (usize, DisconnectReason)>,
}

impl Connections {
    pub(super) fn new(role: Role) -> Self {
        Self { is_host: role == Role::Host, server: None, kicks: BTreeMap::new() }
    }

    pub(super) fn start(&mut self, server: Server) {
        self.server = Some(server);
    }

    pub(super) fn close(&mut self, reason: &DisconnectReason) {
        if let Some(server) = self.server.take() {
            server.close(reason);
        }
    }

    pub(super) fn server(&self) -> Option<&Server> {
        self.server.as_ref()
    }

    pub(super) fn server_mut(&mut self) -> Option<&mut Server> {
        self.server.as_mut()
    }

    pub(super) fn clients(&self) -> impl Iterator<Item = ClientId> {
        let local = self.is_host.then_some(ClientId::LOCAL);
        local.into_iter().chain(self.server.iter().flat_map(Server::clients))
    }

    pub(super) fn is_connected(&self, client: ClientId) -> bool {
        match client {
            ClientId::LOCAL => self.is_host,
            _ => self.server().is_some_and(|server| server.is_connected(client)),
        }
    }

    pub(super) fn is_awaiting_login(&self, client: ClientId) -> bool {
        self.server().is_some_and(|server| server.is_awaiting_login(client))
    }

    /// Schedules a client to be dropped after the first `messages` of this tick.
    pub(super) fn kick(&mut self, client: ClientId, messages: usize, reason: DisconnectReason) {
        self.kicks.entry(client).or_insert((messages, reason));
    }

    pub(super) fn is_kicked(&self, client: ClientId) -> bool {
        self.kicks.contains_key(&client)
    }

    /// Whether a client was kicked before the tick's message with this index was sent.
    pub(super) fn is_kicked_before(&self, client: ClientId, message: usize) -> bool {
        self.kicks.get(&client).is_some_and(|&(count, _)| count <= message)
    }

    pub(super) fn take_kicks(
        &mut self,
    ) -> impl Iterator<Item = (ClientId, DisconnectReason)> + use<> {
        mem::take(&mut self.kicks).into_iter().map(|(client, (_, reason))| (client, reason))
    }
}
