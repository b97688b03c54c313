//! What each of a server's connections shares with the others, whichever way it has come.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use everstate::transport::ConnectionId;
use tokio::select;
use tokio::sync::Semaphore;

use crate::inbox::{Arrival, EventSender, Inbox};
use crate::outbox::Outbox;
use crate::pending::Pending;
use crate::reason;
use crate::thread::Shutdown;

#[derive(Clone)]
pub(crate) struct Lobby {
    places: Arc<Semaphore>,
    next_id: Arc<AtomicU64>,
    inbox: Inbox,
    pub(crate) shutdown: Shutdown,
}

impl Lobby {
    pub(crate) fn new(max_connections: usize, inbox: Inbox, shutdown: Shutdown) -> Self {
        let places = Arc::new(Semaphore::new(max_connections.min(Semaphore::MAX_PERMITS)));
        Self { places, next_id: Arc::default(), inbox, shutdown }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.places.available_permits() == 0
    }

    pub(crate) fn next_id(&self) -> ConnectionId {
        ConnectionId(self.next_id.fetch_add(1, Ordering::Relaxed))
    }

    /// Hands the game a connection whose handshake is done, and runs its traffic. It joins `pending` again while it ends.
    pub(crate) async fn admit<F: Future<Output = ()>>(
        &self,
        (id, address): (ConnectionId, IpAddr),
        pending: &Pending,
        traffic: impl FnOnce(EventSender, Arc<Outbox>) -> F,
    ) {
        let outbox = Arc::new(Outbox::default());
        match self.places.clone().try_acquire_owned() {
            Ok(permit) => self.inbox.push(Arrival::Accepted(id, outbox.clone(), permit)),
            Err(_) => outbox.abandon(reason::FULL),
        }
        let mut traffic = pin!(traffic(EventSender::new(id, self.inbox.clone()), outbox.clone()));
        select! {
            () = &mut traffic => {}
            () = outbox.abandoned() => drop(pending.join(id, address).run(traffic).await),
        }
    }
}
