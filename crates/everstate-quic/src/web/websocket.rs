//! One WebSocket, from its handshake to its end.

use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use everstate::transport::MAX_DATAGRAM_SIZE;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::select;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::inbox::EventSender;
use crate::limits::{DROP_TIMEOUT, IDLE_TIMEOUT, KEEP_ALIVE, LINGER};
use crate::outbox::{Outbox, Peer};
use crate::reason::{self, PAGE_CLOSED, check_size, escape};
use crate::thread::Shutdown;

/// The first byte of a frame.
const MESSAGE: u8 = 0;
const DATAGRAM: u8 = 1;
const REASON: u8 = 2;
const AWAY: u8 = 3;
const BACK: u8 = 4;

/// How many bytes can wait for the system's buffer.
const WINDOW: usize = 64 << 10;

/// How many pings a peer can send, and one more each second. The answers wait in memory for a peer that does not read.
const SPARE_PINGS: u64 = 64;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) type WebSocket = WebSocketStream<Box<dyn Stream>>;

/// Carries a connection's traffic until it ends, which is within [`DROP_TIMEOUT`] of a shutdown.
pub(super) async fn run(
    socket: WebSocket,
    peer: Peer,
    inlet: EventSender,
    outbox: Arc<Outbox>,
    shutdown: Shutdown,
) {
    let _ = outbox.peer.set(peer);
    outbox.set_window(WINDOW);
    inlet.connected();
    let (mut sink, mut stream) = socket.split();
    // The page closes the socket once it has the reason. If this side closed first, a reset could overtake the last messages.
    let sending = async {
        let _ = send(&mut sink, &outbox).await;
        pending().await
    };
    let deadline = async {
        select! {
            _ = async { outbox.closed().await; sleep(LINGER).await } => {}
            _ = async { outbox.close(shutdown.wait().await); sleep(DROP_TIMEOUT).await } => {}
        }
    };
    select! {
        theirs = receive(&mut stream, &inlet, &outbox) => outbox.close(&theirs),
        () = sending => {}
        () = deadline => {}
    }
    outbox.set_window(0);
    inlet.disconnected(outbox.closed().await.to_owned());
}

/// Sends until the outbox is closed and empty, and then sends the reason.
async fn send(sink: &mut SplitSink<WebSocket, Message>, outbox: &Outbox) -> Result<(), Error> {
    let frame = |kind: u8, bytes: &[u8]| Message::Binary([&[kind], bytes].concat().into());
    let mut pings = interval(KEEP_ALIVE);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let mut next = select! {
            // A browser answers a ping even while its page is not running.
            _ = pings.tick() => {
                sink.send(Message::Ping(Bytes::new())).await?;
                None
            }
            Some(datagram) = outbox.next_datagram() => Some((DATAGRAM, datagram)),
            message = outbox.next_message() => match message {
                Some(message) => Some((MESSAGE, message)),
                None => return sink.send(frame(REASON, outbox.closed().await.as_bytes())).await,
            },
        };
        let mut size = 0;
        while let Some((kind, bytes)) = next.take() {
            size += bytes.len();
            sink.feed(frame(kind, &bytes)).await?;
            if size < WINDOW {
                let message = outbox.pop_message().map(|message| (MESSAGE, message));
                next = message.or_else(|| Some((DATAGRAM, outbox.pop_datagram()?)));
            }
        }
        sink.flush().await?;
        outbox.release(size);
    }
}

/// Receives until the peer has gone, and returns why. A fault of the peer's closes the outbox.
async fn receive(
    stream: &mut SplitStream<WebSocket>,
    inlet: &EventSender,
    outbox: &Outbox,
) -> String {
    let (start, mut pings) = (Instant::now(), 0);
    loop {
        let frame = match timeout(IDLE_TIMEOUT, stream.next()).await {
            Ok(Some(Ok(Message::Binary(frame)))) => frame,
            Ok(Some(Ok(Message::Ping(_)))) if pings < SPARE_PINGS + start.elapsed().as_secs() => {
                pings += 1;
                continue;
            }
            Ok(Some(Ok(Message::Ping(_)))) => return "protocol: too many pings".into(),
            Ok(Some(Ok(Message::Pong(_)))) => continue,
            Ok(Some(Ok(Message::Close(_))) | None) => return PAGE_CLOSED.into(),
            Ok(Some(Ok(_))) => Bytes::new(),
            Ok(Some(Err(error))) => {
                return escape(format!("the connection failed: {error}").as_bytes());
            }
            Err(_) => return reason::timed_out(),
        };
        match frame.split_first() {
            Some((&REASON, reason)) => return escape(reason),
            _ if outbox.is_closed() => {}
            Some((&MESSAGE, message)) => {
                // A slice would keep alive the whole buffer that it was read into.
                let room = inlet.reserve(message.len()).await;
                inlet.message(Bytes::copy_from_slice(message), room);
            }
            Some((&DATAGRAM, datagram)) => {
                match check_size("datagram", datagram.len(), MAX_DATAGRAM_SIZE) {
                    Ok(()) => inlet.datagram(datagram),
                    Err(fault) => outbox.close(&fault),
                }
            }
            Some((&kind @ (AWAY | BACK), [])) => outbox.set_away(kind == AWAY),
            _ => outbox.close("protocol: a frame is of no known kind"),
        }
    }
}
