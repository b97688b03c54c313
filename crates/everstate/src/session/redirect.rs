//! Sends clients to other servers of the same world, and takes theirs.

#[cfg(test)]
mod tests;

use std::time::Duration;

use super::{Session, Settings};
pub(crate) use crate::sync::Secret;
use crate::{
    ClientId, Role,
    sync::{Connector, MAX_ADDRESS_SIZE, Neighbours, TicketValidator},
    transport::Transport,
};

#[derive(Debug, Default)]
pub(super) struct Moving {
    validator: TicketValidator,
    address: String,
    /// A time of this session's, and what the store's clock showed then.
    store_clock: Option<(Duration, Duration)>,
    /// The lease, and the addresses of all servers.
    neighbours: Option<(Duration, Vec<String>)>,
}

impl Moving {
    /// The account that a pass is good for, and the stay that it asks for. It is good once.
    pub(super) fn take_pass(&mut self, pass: &[u8], now: Duration) -> Option<(String, Duration)> {
        self.validator.take(pass, self.store_time(now)?)
    }

    fn store_time(&self, now: Duration) -> Option<Duration> {
        self.store_clock.map(|(then, time)| time.saturating_add(now.saturating_sub(then)))
    }
}

impl Settings {
    /// A client that can go from one server of a world to another. Each call of `connect` gives a
    /// transport that is connecting to an address: `first`, or [that of a server](Session::set_address).
    pub fn connect_to(
        first: impl Into<String>,
        connect: impl FnMut(&str) -> Box<dyn Transport> + Send + 'static,
    ) -> Self {
        let connector = Connector::new(Some(first.into()), Box::new(connect));
        Self { role: Role::Client, server: Some(connector), ..Self::server() }
    }

    /// Has a client complete each address that a server tells it. `resolve` gets that address, and
    /// then the one by which the client reached that server.
    pub fn resolve_addresses(mut self, resolve: fn(&str, &str) -> String) -> Self {
        self.server.iter_mut().for_each(|connector| connector.resolve = resolve);
        self
    }
}

impl<E> Session<E> {
    /// Sets the text by which a client's [connector](Settings::connect_to) reaches this server. One
    /// of over 400 bytes is logged as an error, and counts as none.
    pub fn set_address(&mut self, address: &str) {
        let fits = address.len() <= MAX_ADDRESS_SIZE;
        if !fits {
            tracing::error!("this server's address is over the limit of {MAX_ADDRESS_SIZE} bytes");
        }
        self.clients.moving.address = if fits { address.to_owned() } else { String::new() };
        self.tell_of_neighbours();
    }

    /// It is empty unless this server listens.
    pub(super) fn address(&self) -> &str {
        if self.server.is_some() { &self.clients.moving.address } else { "" }
    }

    /// What another server needs to send clients here.
    pub(super) fn secret(&self) -> &Secret {
        &self.clients.moving.validator.secret
    }

    /// `store_time` is the store's clock as of `now`. Until it is known, no pass is made or taken.
    pub(super) fn set_neighbours(
        &mut self,
        now: Duration,
        store_time: Duration,
        lease: Duration,
        addresses: &[String],
    ) {
        self.clients.moving.store_clock = Some((now, store_time));
        self.clients.moving.neighbours = Some((lease, addresses.to_vec()));
        self.tell_of_neighbours();
    }

    /// Sends a client that is in to the server with this address and secret, which does not send it on
    /// for `stay`. Messages that wait for the next tick do not reach it. One that has been kicked stays so.
    pub(super) fn move_client(
        &mut self,
        client: ClientId,
        address: &str,
        secret: &Secret,
        stay: Duration,
        now: Duration,
    ) {
        let address = if address == self.address() { "" } else { address };
        let store_time = self.clients.moving.store_time(now);
        if let Some(server) = self.server.as_mut().filter(|_| !self.clients.is_kicked(client)) {
            server.move_client(client, address, |account| secret.pass(account, stay, store_time?));
            self.take_notices();
        }
    }

    /// Until when a client that is in is not to be sent on, if it was admitted by a pass.
    pub(super) fn stays_until(&self, client: ClientId) -> Option<Duration> {
        self.server.as_ref()?.stays_until(client)
    }

    pub(super) fn tell_of_neighbours(&mut self) {
        let Moving { address, neighbours, .. } = &self.clients.moving;
        if let Some((server, (lease, all))) = self.server.as_mut().zip(neighbours.as_ref()) {
            server.set_neighbours(Neighbours::new(*lease, address, all));
        }
    }
}
