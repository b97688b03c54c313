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
//! Encryption is TLS 1.3 from rustls and *ring*, which has no post-quantum key exchange.

#![forbid(unsafe_code)]

mod advertised;
mod client;
mod connection;
mod crypto;
mod fingerprint;
mod handle;
mod identity;
mod inbox;
mod limits;
mod outbox;
mod pending;
mod reason;
mod server;
mod socket;
mod thread;
mod tls;
mod trust;

pub use client::QuicClient;
pub use fingerprint::{Fingerprint, ParseFingerprintError};
pub use identity::{Identity, IdentityError};
pub use server::{ListenError, QuicServer};
pub use trust::{RootsError, Trust};
