//! Accepts a server's QUIC connections.

use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;

use everstate::transport::ConnectionId;
use quinn::{Connection, Endpoint, Incoming};
use tokio::select;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::connection::{self, Wire};
use crate::limits::{DROP_TIMEOUT, HANDSHAKE_TIMEOUT, MAX_PENDING};
use crate::lobby::Lobby;
use crate::pending::{Member, Pending};

pub(crate) const FAREWELL: &str = "the server closed";

pub(crate) type Failure = Box<dyn Error + Send + Sync>;

/// The part of a handshake that follows QUIC's.
pub(crate) trait Greeter: Clone + Send + Sync + 'static {
    fn greet(&self, connection: Connection) -> impl Future<Output = Result<Wire, Failure>> + Send;
}

/// For a server that has only native clients, which need no more.
impl Greeter for () {
    async fn greet(&self, connection: Connection) -> Result<Wire, Failure> {
        Ok(Wire::native(connection))
    }
}

pub(crate) async fn accept(endpoint: Endpoint, greeter: impl Greeter, lobby: Lobby) {
    let (mut clients, pending) = (JoinSet::new(), Pending::new(MAX_PENDING));
    loop {
        let incoming = select! {
            biased;
            _ = lobby.shutdown.wait() => break,
            Some(incoming) = endpoint.accept() => incoming,
        };
        while clients.try_join_next().is_some() {}

        // Forged packets could seem to be from any address, and so push out real handshakes. The proof of
        // an address costs a round trip.
        if pending.is_half_full() && !incoming.remote_address_validated() {
            let _ = incoming.retry();
        } else if lobby.is_full() {
            incoming.refuse();
        } else {
            let id = lobby.next_id();
            let member = pending.join(id, incoming.remote_address().ip());
            clients.spawn(serve(
                incoming,
                (id, member),
                greeter.clone(),
                pending.clone(),
                lobby.clone(),
            ));
        }
    }
    endpoint.set_server_config(None);
    let all_ended = async { while clients.join_next().await.is_some() {} };
    select! {
        () = all_ended => {}
        // Only handshakes can be left by now, or connections whose handshake has just finished.
        () = sleep(DROP_TIMEOUT) => endpoint.close(0_u8.into(), FAREWELL.as_bytes()),
    }
    while clients.join_next().await.is_some() {}
}

async fn serve(
    incoming: Incoming,
    (id, member): (ConnectionId, Member),
    greeter: impl Greeter,
    pending: Pending,
    lobby: Lobby,
) {
    let address = incoming.remote_address();
    let greeting = async { greeter.greet(incoming.await?).await };
    let Some(wire) = shake_hands(member, address, greeting).await else { return };
    let shutdown = &lobby.shutdown;
    let traffic =
        async |inlet, outbox: Arc<_>| connection::run(&wire, inlet, &outbox, shutdown).await;
    lobby.admit((id, address.ip()), &pending, traffic).await;
}

/// Runs a handshake. Returns `None`, and logs why, if it fails, takes too long or is evicted.
pub(crate) async fn shake_hands<T>(
    member: Member,
    address: impl Display,
    handshake: impl Future<Output = Result<T, Failure>>,
) -> Option<T> {
    match member.run(timeout(HANDSHAKE_TIMEOUT, handshake)).await {
        Some(Ok(Ok(done))) => return Some(done),
        Some(Ok(Err(error))) => tracing::debug!(%address, ?error, "a handshake failed"),
        Some(Err(_)) | None => tracing::debug!(%address, "a handshake took too long"),
    }
    None
}
