//! Messages, each after its length, on one stream in each direction.

use bytes::{BufMut, BytesMut};
use everstate::transport::MAX_MESSAGE_SIZE;
use quinn::WriteError;
use tokio::time::{sleep, timeout};

use super::Wire;
use super::congestion::StreamLimit;
use crate::inbox::EventSender;
use crate::limits::LINGER;
use crate::outbox::Outbox;
use crate::reason::check_size;

/// Small messages are joined up to this size, since quinn keeps and searches a list of writes.
const WRITE_SIZE: usize = 16 << 10;

/// The lengths by which a page says that it has stopped polling, and that it is back.
const AWAY: u32 = u32::MAX;
const BACK: u32 = u32::MAX - 1;

/// Sends messages until the outbox is closed and empty, and then finishes the stream.
pub(super) async fn send(connection: &Wire, outbox: &Outbox) {
    if let Err(WriteError::Stopped(_)) = write(connection, outbox).await {
        // A peer that is leaving stops reading too, and its own reason is on the way.
        sleep(LINGER).await;
        outbox.close("the message stream was refused without a reason");
    }
}

async fn write(connection: &Wire, outbox: &Outbox) -> Result<(), WriteError> {
    let mut stream = connection.open_messages().await?;
    let mut limit = StreamLimit::default();
    while let Some(first) = outbox.next_message().await {
        let mut frames = BytesMut::with_capacity(size_of::<u32>() + first.len());
        let mut payload = 0;
        let mut next = Some(first);
        while let Some(message) = next.take() {
            frames.put_u32_le(message.len() as u32);
            frames.put_slice(&message);
            payload += message.len();
            if frames.len() < WRITE_SIZE {
                next = outbox.pop_message();
            }
        }
        let mut unwritten = [frames.freeze()];
        loop {
            let interval = limit.update(connection, outbox);
            let Ok(written) = timeout(interval, stream.write_chunks(&mut unwritten)).await else {
                continue;
            };
            let written = written?;
            // The length prefixes were never counted against the outbox's room.
            let released = written.bytes.min(payload);
            outbox.release(released);
            payload -= released;
            if written.chunks == unwritten.len() {
                break;
            }
        }
    }
    Ok(stream.finish()?)
}

/// Receives messages until the stream or the connection ends. An error is the peer's fault.
pub(super) async fn receive(
    connection: &Wire,
    inlet: &EventSender,
    outbox: &Outbox,
) -> Result<(), String> {
    let Ok(mut stream) = connection.accept_messages().await else {
        return Ok(());
    };
    let mut length = [0; size_of::<u32>()];
    while stream.read_exact(&mut length).await.is_ok() {
        let size = match u32::from_le_bytes(length) {
            mark @ (AWAY | BACK) if connection.is_browser() => {
                outbox.set_away(mark == AWAY);
                continue;
            }
            size => size as usize,
        };
        check_size("message", size, MAX_MESSAGE_SIZE)?;
        // While this waits the stream's window fills, which stops the sender.
        let room = inlet.reserve(size).await;
        let mut message = vec![0; size];
        if stream.read_exact(&mut message).await.is_err() {
            break;
        }
        inlet.message(message.into(), room);
    }
    Ok(())
}
