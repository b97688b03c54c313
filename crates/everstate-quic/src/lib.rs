//! Everstate's encrypted [`Transport`](everstate::transport::Transport), on QUIC.
//!
//! A [`QuicServer`] proves who it is with an [`Identity`], self-signed or from a certificate authority. A
//! [`QuicClient`] checks the server by its [`Fingerprint`] or against some roots: see [`Trust`]. Each runs on
//! a thread of its own, so connections stay alive while the game is busy. Nothing is sent before `flush`.
//!
//! ```
//! use everstate::transport::{Transport, TransportEvent};
//! use everstate_quic::{Identity, QuicClient, QuicServer};
//!
//! // `Identity::load_or_create` keeps the fingerprint across restarts.
//! let identity = Identity::generate()?;
//! let mut server = QuicServer::listen("127.0.0.1:0", &identity, 1024)?;
//! let mut client = QuicClient::connect(&server.local_addr().to_string(), identity.fingerprint());
//!
//! let greeting = 'game: loop {
//!     while let Some(event) = server.poll() {
//!         if let TransportEvent::Connected(player) = event {
//!             server.send_message(player, "welcome".into());
//!         }
//!     }
//!     server.flush();
//!
//!     while let Some(event) = client.poll() {
//!         match event {
//!             TransportEvent::Message(_, message) => break 'game message,
//!             TransportEvent::Disconnected(_, reason) => return Err(reason.into()),
//!             _ => {}
//!         }
//!     }
//!     std::thread::sleep(std::time::Duration::from_millis(16));
//! };
//! assert_eq!(greeting, "welcome");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Browsers
//!
//! In a browser a [`QuicClient`] connects by WebTransport. If that has not succeeded in 750 ms, it tries a WebSocket too,
//! and takes the first that opens. `QuicServer::listen_for_browsers`, under the feature `web`, accepts both: WebTransport on
//! its UDP port, and WebSockets on the TCP port of the same number.
//!
//! A browser pins only a certificate that is valid for under two weeks. So a self-signed server derives a P-256 key from its
//! identity, and shows a new certificate for that key every four days. Each is a function of the public key and the date,
//! and the server's [`Fingerprint`] has that key, so a page works out the hashes by itself. The two clocks can differ by four days.
//!
//! A WebSocket cannot pin a certificate. A self-signed server's is therefore not encrypted, and a page opens it only to its own
//! machine, or to the host that served the page itself without encryption.
//!
//! # Limits
//!
//! Queues and windows are per connection. In a queue, each item counts 64 bytes more than its size.
//!
//! | What | Limit | Beyond it |
//! |---|---|---|
//! | A message, sent or received | 64 KiB | The connection ends, and both sides are told why |
//! | A datagram, sent or received | 1,100 bytes | Likewise |
//! | Datagrams waiting to leave | 1 MiB | The oldest are dropped |
//! | Datagrams waiting for `poll` | 1 MiB | The newest are dropped |
//! | Messages waiting for `poll` | 256 KiB, and a stream window of 256 KiB | The sender's `room` runs out |
//! | Messages sent and not acknowledged | The congestion window, up to 256 KiB | Likewise |
//! | Messages waiting to leave | None | A caller that keeps to `room` has at most 256 KiB waiting |
//! | Streams that a peer may open | One for messages, one for its reason | QUIC refuses them |
//! | Connections of a server | As given to `listen` | The client's reason is `full: the server is full` |
//! | Handshakes, and connections that are ending after `disconnect` | 1,024 | The oldest of the address with the most is dropped |
//! | TCP connections in their handshake | 128 | Likewise |
//! | TCP connections | Half of the process's limit on open files, on Unix | The next is closed at once |
//! | Messages waiting for `poll` in a browser | 64 MiB | The connection ends |
//! | The look-up of a name, which is started again each second | 10 s, or 3 failures | The attempt fails |
//! | A handshake | 5 s | Likewise |
//! | Silence, with a keep-alive each second | 8 s | The connection ends |
//! | A reason | 1,000 bytes | It is cut between two characters |
//! | Delivering the last messages after `disconnect` | 2 s | The rest are lost |
//! | Delivering the last messages in `drop`, which waits | 300 ms | The rest are lost |
//!
//! A connection counts against the server's limit from the end of its handshake until `disconnect`, or until
//! `poll` has returned its last event. So clients that come and go cannot grow the memory of a game that does
//! not poll. Once 512 handshakes are under way a client must first prove its address, which costs a round
//! trip, so forged packets cannot evict real handshakes.
//!
//! A loop of `poll` until `None` returns only what had arrived when it began, so a flood cannot prolong it.
//!
//! # Congestion
//!
//! `room` is what the path carries in 100 ms, going by QUIC's congestion window and round trip, less what is
//! waiting to leave. With nothing waiting it is between 1,100 bytes and 256 KiB, so 30 ticks a second send up
//! to 7.8 MB/s. Calling `room` takes no lock.
//!
//! Messages and datagrams take turns on a full path, so neither can starve the other. A peer that stops
//! polling uses up the room once its queue of messages is full. Datagrams alone never do that, since the peer
//! drops those that do not fit.
//!
//! # On the wire
//!
//! The ALPN is `everstate/1`. Each side sends its messages on one unidirectional stream, each after
//! its length as a little-endian `u32`. To leave, a side finishes that stream and sends its reason,
//! in UTF-8, on a bidirectional one. The other side then closes the connection. Control characters
//! in a peer's reason are escaped, so it is safe to print.
//!
//! A browser asks for the path `/everstate/1`, with the first 8 bytes of a pinned key in hex as the query.
//! WebTransport has the same streams and datagrams, and two lengths with no
//! message: `u32::MAX` says that the page has stopped polling, and the number before it that the page is back. A WebSocket's
//! frames are binary, and start with a byte: 0 for a message, 1 for a datagram, 2 for the reason, 3 for away and 4 for back.
//!
//! Encryption is TLS 1.3 from rustls and *ring*, which has no post-quantum key exchange.

#![cfg_attr(not(target_family = "wasm"), forbid(unsafe_code))]

mod advertised;
mod fingerprint;
#[cfg(any(feature = "web", target_family = "wasm"))]
mod pinning;

pub use fingerprint::{Fingerprint, ParseFingerprintError};

#[cfg(target_family = "wasm")]
mod browser;
#[cfg(target_family = "wasm")]
pub use browser::{QuicClient, Trust};

#[cfg(not(target_family = "wasm"))]
mod accepting;
#[cfg(not(target_family = "wasm"))]
mod client;
#[cfg(not(target_family = "wasm"))]
mod connection;
#[cfg(not(target_family = "wasm"))]
mod crypto;
#[cfg(not(target_family = "wasm"))]
mod handle;
#[cfg(not(target_family = "wasm"))]
mod identity;
#[cfg(not(target_family = "wasm"))]
mod inbox;
#[cfg(not(target_family = "wasm"))]
mod limits;
#[cfg(not(target_family = "wasm"))]
mod lobby;
#[cfg(not(target_family = "wasm"))]
mod outbox;
#[cfg(not(target_family = "wasm"))]
mod pending;
#[cfg(not(target_family = "wasm"))]
mod reason;
#[cfg(not(target_family = "wasm"))]
mod server;
#[cfg(not(target_family = "wasm"))]
mod socket;
#[cfg(not(target_family = "wasm"))]
mod thread;
#[cfg(not(target_family = "wasm"))]
mod tls;
#[cfg(not(target_family = "wasm"))]
mod trust;
#[cfg(all(feature = "web", not(target_family = "wasm")))]
mod web;

#[cfg(not(target_family = "wasm"))]
pub use self::{
    client::QuicClient,
    identity::{Identity, IdentityError},
    server::{ListenError, QuicServer},
    trust::{RootsError, Trust},
};
