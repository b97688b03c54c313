//! What a server needs to send clients to other servers of the same world, and to take theirs.

use std::time::Duration;

use crate::sync::{MAX_ADDRESS_SIZE, Neighbours, PassValidator, Secret};

#[derive(Debug, Default)]
pub(super) struct Redirects {
    validator: PassValidator,
    address: String,
    /// A time of this session's, and what the store's clock showed then. Until it is known, no pass is made or taken.
    store_clock: Option<(Duration, Duration)>,
    /// The lease, and the addresses of all servers.
    servers: Option<(Duration, Vec<String>)>,
}

impl Redirects {
    pub(super) fn address(&self) -> &str {
        &self.address
    }

    pub(super) fn set_address(&mut self, address: &str) {
        let fits = address.len() <= MAX_ADDRESS_SIZE;
        if !fits {
            tracing::error!("this server's address is over the limit of {MAX_ADDRESS_SIZE} bytes");
        }
        self.address = if fits { address.to_owned() } else { String::new() };
    }

    pub(super) fn secret(&self) -> &Secret {
        &self.validator.secret
    }

    pub(super) fn set_servers(
        &mut self,
        now: Duration,
        store_time: Duration,
        lease: Duration,
        addresses: Vec<String>,
    ) {
        self.store_clock = Some((now, store_time));
        self.servers = Some((lease, addresses));
    }

    /// What clients are to be told of the other servers.
    pub(super) fn neighbours(&self) -> Option<Neighbours> {
        self.servers.as_ref().map(|(lease, all)| Neighbours::new(*lease, &self.address, all))
    }

    /// The account that a pass is good for, and the stay that it asks for. A pass is good once.
    pub(super) fn take_pass(&mut self, pass: &[u8], now: Duration) -> Option<(String, Duration)> {
        self.validator.take(pass, self.store_time(now)?)
    }

    pub(super) fn store_time(&self, now: Duration) -> Option<Duration> {
        self.store_clock.map(|(then, time)| time.saturating_add(now.saturating_sub(then)))
    }
}
