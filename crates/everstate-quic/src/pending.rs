//! Connections outside a server's connection limit: those in their handshake, and those that the game has ended.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use everstate::__private::Crowd;
use everstate::transport::ConnectionId;
use tokio::select;
use tokio::sync::oneshot;

/// When full, evicts the oldest connection of the address with the most, so no address can lock others out.
#[derive(Clone)]
pub(crate) struct Pending(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    limit: usize,
    crowd: Crowd,
    /// Dropping a sender ends its connection.
    stops: HashMap<ConnectionId, oneshot::Sender<()>>,
}

/// One connection's membership, which ends when this is dropped.
pub(crate) struct Member {
    pending: Pending,
    id: ConnectionId,
    stop: oneshot::Receiver<()>,
}

impl Pending {
    pub(crate) fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Members { limit, ..Members::default() })))
    }

    pub(crate) fn is_half_full(&self) -> bool {
        let members = self.members();
        members.crowd.count() >= members.limit / 2
    }

    pub(crate) fn join(&self, id: ConnectionId, address: IpAddr) -> Member {
        let (mut members, (sender, stop)) = (self.members(), oneshot::channel());
        if members.crowd.count() >= members.limit
            && let Some(dropped) = members.crowd.next_to_evict()
        {
            members.remove(dropped);
        }
        members.crowd.add(id, Some(address.into()));
        members.stops.insert(id, sender);
        Member { pending: self.clone(), id, stop }
    }

    fn members(&self) -> MutexGuard<'_, Members> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Members {
    fn remove(&mut self, id: ConnectionId) {
        self.crowd.remove(id);
        self.stops.remove(&id);
    }
}

impl Member {
    /// Runs `work`. Returns `None` if the connection is evicted before `work` is done.
    pub(crate) async fn run<T>(mut self, work: impl Future<Output = T>) -> Option<T> {
        select! {
            biased;
            _ = &mut self.stop => None,
            done = work => Some(done),
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.pending.members().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;
    use crate::limits::MAX_PENDING;

    #[tokio::test]
    async fn an_address_that_floods_pushes_out_only_its_own() {
        let (pending, [player, flooder]) =
            (Pending::new(MAX_PENDING), [1, 2].map(|host| [192, 0, 2, host].into()));
        let first = pending.join(ConnectionId(0), player);
        let ids = (1..=2 * MAX_PENDING as u64).map(ConnectionId);
        let mut flood = Vec::from_iter(ids.map(|id| pending.join(id, flooder)));
        assert_eq!(pending.members().stops.len(), MAX_PENDING);
        assert_eq!(first.run(ready(())).await, Some(()));
        assert_eq!(flood.swap_remove(0).run(ready(())).await, None);
        drop(flood);
        assert_eq!(pending.members().crowd.count(), 0);
    }
}
