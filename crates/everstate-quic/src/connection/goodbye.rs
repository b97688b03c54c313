//! Ending a connection so that both sides know why.
//!
//! QUIC's own closing packet is not enough. It can be lost, quinn delays it while the path is congested, it
//! carries no reason just after the handshake, and it abandons unsent messages. So the side that leaves sends
//! its reason on a stream, and the side that has read it closes.

use std::error::Error;
use std::pin::pin;

use tokio::select;
use tokio::sync::SetOnce;
use tokio::time::timeout;

use super::Wire;
use crate::limits::{LINGER, MAX_REASON_SIZE, STREAM_WINDOW};
use crate::outbox::Outbox;
use crate::reason::{PAGE_CLOSED, cut, describe, escape};

/// Waits until either side ends the connection, closes it, and returns the reason.
pub(super) async fn exchange(
    connection: &Wire,
    outbox: &Outbox,
    all_received: &SetOnce<()>,
) -> String {
    let mut heard = pin!(hear(connection));
    let reason = select! {
        biased;
        ours = outbox.closed() => {
            let answered = async {
                if let Err(error) = say(connection, ours).await {
                    tracing::debug!(%error, "the reason could not be sent");
                }
                heard.await
            };
            let _ = timeout(LINGER, answered).await;
            ours.to_owned()
        }
        theirs = &mut heard => {
            select! {
                _ = timeout(LINGER, all_received.wait()) => {}
                _ = connection.closed() => {}
                _ = outbox.closed() => {}
            }
            theirs
        }
    };
    close(connection, &reason);
    reason
}

/// Closes at once, with one more chance for the reason to arrive.
pub(super) fn close(connection: &Wire, reason: &str) {
    // This is the code that HTTP/3 has for no error.
    let code: u16 = if connection.is_browser() { 0x100 } else { 0 };
    connection.close(code.into(), cut(reason).as_bytes());
}

async fn say(connection: &Wire, reason: &str) -> Result<(), Box<dyn Error>> {
    // The reason overtakes messages, which may have filled the window.
    connection.set_send_window(2 * u64::from(STREAM_WINDOW));
    let mut stream = connection.open_reason().await?;
    stream.write_all(reason.as_bytes()).await?;
    Ok(stream.finish()?)
}

/// Waits for the peer's reason, or for the connection to close without one.
async fn hear(connection: &Wire) -> String {
    let mut stream = match connection.accept_reason().await {
        Ok(Some(stream)) => stream,
        Ok(None) => return PAGE_CLOSED.into(),
        Err(error) => return describe(&error),
    };
    match (stream.read_to_end(MAX_REASON_SIZE).await, connection.close_reason()) {
        (Ok(reason), _) => escape(&reason),
        (Err(_), Some(error)) => describe(&error),
        (Err(error), None) => format!("the peer left, and its reason is unreadable: {error}"),
    }
}
