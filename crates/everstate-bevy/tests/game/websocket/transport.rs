//! A [`Transport`] on WebSockets, with no thread.
//!
//! A binary frame's first byte says whether it is a message or a datagram. A text frame is a reason
//! for leaving, since a close frame holds only 123 bytes.

use std::{
    collections::{BTreeMap, VecDeque},
    error::Error,
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener, TcpStream},
};

use everstate_bevy::transport::{Bytes, ConnectionId, MAX_MESSAGE_SIZE, Transport, TransportEvent};
use tungstenite::{
    HandshakeError, Message, WebSocket,
    client::IntoClientRequest,
    handshake::{
        HandshakeRole, MidHandshake,
        client::ClientHandshake,
        server::{NoCallback, ServerHandshake},
    },
    protocol::WebSocketConfig,
};

const WINDOW: usize = 64 << 10;
const MESSAGE: u8 = 0;
const DATAGRAM: u8 = 1;

type Failure = Box<dyn Error>;
/// Each call takes a handshake further, until one gives the socket.
type Handshake = Box<dyn FnMut() -> Result<Option<WebSocket<TcpStream>>, Failure> + Send>;

struct Link {
    socket: WebSocket<TcpStream>,
    /// The bytes sent since the system last took them all.
    queued: usize,
    is_leaving: bool,
}

#[derive(Default)]
pub(super) struct WebSockets {
    listener: Option<TcpListener>,
    handshakes: Vec<Handshake>,
    links: BTreeMap<ConnectionId, Link>,
    next_id: u64,
    events: VecDeque<TransportEvent>,
    in_round: bool,
}

impl WebSockets {
    pub(super) fn listen(listener: TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { listener: Some(listener), ..Self::default() })
    }

    /// On loopback, TCP connects at once. A real client would do that on a thread.
    pub(super) fn connect(address: SocketAddr) -> Self {
        let handshake = handshake(
            move |config| {
                let request = format!("ws://{address}").into_client_request()?;
                ClientHandshake::start(tune(TcpStream::connect(address)?)?, request, config)
            },
            |(socket, _response)| socket,
        );
        Self { handshakes: vec![handshake], ..Self::default() }
    }

    fn receive(&mut self) {
        if let Some(Ok((stream, _))) = self.listener.as_ref().map(TcpListener::accept) {
            let start = |config| Ok(ServerHandshake::start(tune(stream)?, NoCallback, config));
            self.handshakes.push(handshake(start, |socket| socket));
        }
        self.handshakes.retain_mut(|advance| {
            let Some(outcome) = advance().transpose() else { return true };
            let id = ConnectionId(self.next_id);
            self.next_id += 1;
            match outcome {
                Ok(socket) => {
                    self.links.insert(id, Link { socket, queued: 0, is_leaving: false });
                    self.events.push_back(TransportEvent::Connected(id));
                }
                Err(_) if self.listener.is_some() => {}
                Err(error) => {
                    self.events.push_back(TransportEvent::Disconnected(id, error.to_string()))
                }
            }
            false
        });
        self.links.retain(|&id, link| {
            // A bounded number, so that polling ends while a peer keeps sending.
            for _ in 0..1000 {
                let event = match link.socket.read() {
                    Ok(Message::Binary(frame)) => match frame.first() {
                        Some(&MESSAGE) => TransportEvent::Message(id, frame.slice(1..)),
                        Some(&DATAGRAM) => TransportEvent::Datagram(id, frame.slice(1..)),
                        _ => TransportEvent::Disconnected(id, "a frame is of no known kind".into()),
                    },
                    Ok(Message::Text(reason)) => {
                        TransportEvent::Disconnected(id, reason.to_string())
                    }
                    Ok(_) => continue,
                    Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => {
                        break;
                    }
                    Err(error) => TransportEvent::Disconnected(id, error.to_string()),
                };
                let has_ended = matches!(event, TransportEvent::Disconnected(..));
                self.events.extend((!link.is_leaving).then_some(event));
                if has_ended {
                    return false;
                }
            }
            true
        });
    }

    fn send(&mut self, to: ConnectionId, frame: Message) {
        if let Some(link) = self.links.get_mut(&to).filter(|link| !link.is_leaving) {
            link.queued += frame.len();
            link.is_leaving = frame.is_text();
            // A frame that would block stays queued, and a broken socket shows when it is read.
            let _ = link.socket.write(frame);
        }
    }
}

impl Transport for WebSockets {
    fn poll(&mut self) -> Option<TransportEvent> {
        if !self.in_round {
            // What would have blocked must leave even if nothing more is sent.
            self.flush();
            self.receive();
        }
        let event = self.events.pop_front();
        self.in_round = event.is_some();
        event
    }

    fn send_message(&mut self, to: ConnectionId, message: Bytes) {
        self.send(to, Message::binary([&[MESSAGE], &message[..]].concat()));
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        self.send(to, Message::binary([&[DATAGRAM], &datagram[..]].concat()));
    }

    fn room(&self, to: ConnectionId) -> usize {
        let link = self.links.get(&to).filter(|link| !link.is_leaving);
        link.map_or(0, |link| WINDOW.saturating_sub(link.queued))
    }

    /// The socket stays until the peer closes it, since a reset could overtake the reason.
    fn disconnect(&mut self, connection: ConnectionId, reason: &str) {
        self.events.retain(
            |event| !matches!(event, TransportEvent::Disconnected(id, _) if *id == connection),
        );
        self.send(connection, Message::text(reason));
        self.flush();
    }

    fn flush(&mut self) {
        for link in self.links.values_mut() {
            if link.socket.flush().is_ok() {
                link.queued = 0;
            }
        }
    }
}

fn tune(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nonblocking(true)?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn handshake<R: HandshakeRole + Send + 'static>(
    start: impl FnOnce(Option<WebSocketConfig>) -> tungstenite::Result<MidHandshake<R>>,
    socket_of: fn(R::FinalResult) -> WebSocket<TcpStream>,
) -> Handshake
where
    MidHandshake<R>: Send,
{
    let config = WebSocketConfig::default().max_message_size(Some(1 + MAX_MESSAGE_SIZE));
    let mut state = Some(start(Some(config)));
    Box::new(move || match state.take().ok_or("the handshake is over")??.handshake() {
        Ok(done) => Ok(Some(socket_of(done))),
        Err(HandshakeError::Interrupted(rest)) => {
            state = Some(Ok(rest));
            Ok(None)
        }
        Err(HandshakeError::Failure(error)) => Err(error.into()),
    })
}
