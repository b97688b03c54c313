//! One connection, from its handshake to its end.

mod congestion;
mod datagrams;
mod goodbye;
mod messages;
mod wire;

use std::future::pending;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::SetOnce;
use tokio::task::yield_now;
use tokio::time::sleep;
use tokio::{join, select};

#[cfg(feature = "web")]
pub(crate) use self::wire::Envelope;
pub(crate) use self::wire::Wire;
use crate::inbox::EventSender;
use crate::limits::{DROP_TIMEOUT, LINGER};
use crate::outbox::{Outbox, Peer};
use crate::thread::Shutdown;

/// Carries a connection's traffic until it ends, which is within [`DROP_TIMEOUT`] of a shutdown.
pub(crate) async fn run(
    connection: &Wire,
    inlet: EventSender,
    outbox: &Outbox,
    shutdown: &Shutdown,
) {
    congestion::measure(connection, outbox);
    let address = connection.remote_address().ip();
    let _ = outbox.peer.set(Peer { address, binding: connection.binding() });
    inlet.connected();
    let all_received = SetOnce::new();

    // Receiving outlives the connection: what arrived before the end still waits for the game to poll.
    let receive = async {
        let both = async {
            let messages = async {
                if let Err(fault) = messages::receive(connection, &inlet, outbox).await {
                    outbox.close(&fault);
                }
                let _ = all_received.set(());
            };
            join!(isolated(messages), datagrams::receive(connection, &inlet, outbox));
        };
        select! {
            biased;
            _ = outbox.closed() => datagrams::discard(connection).await,
            () = both => {}
        }
    };

    let send = async {
        let traffic = async {
            let unexplained_end = async {
                all_received.wait().await;
                sleep(LINGER).await;
                outbox.close("the message stream ended without a reason");
            };
            join!(
                isolated(messages::send(connection, outbox)),
                datagrams::send(connection, outbox),
                isolated(unexplained_end)
            );
            pending().await
        };
        select! {
            biased;
            reason = isolated(goodbye::exchange(connection, outbox, &all_received)) => reason,
            never = traffic => never,
        }
    };

    let deadline = async {
        outbox.close(shutdown.wait().await);
        sleep(DROP_TIMEOUT).await;
        let reason = outbox.closed().await;
        goodbye::close(connection, reason);
        reason.to_owned()
    };

    let reason = select! {
        ((), reason) = async { join!(receive, send) } => reason,
        reason = isolated(deadline) => reason,
    };
    outbox.set_window(0);
    inlet.disconnected(reason);
    // The thread may end with this task, so let quinn send the closing packet first.
    yield_now().await;
}

/// Polls `future` only when it has been woken itself. A connection's task wakes for every datagram, and polling
/// an idle stream takes the connection's lock.
async fn isolated<F: Future>(future: F) -> F::Output {
    FuturesUnordered::from_iter([future]).next().await.expect("the set has one future")
}
