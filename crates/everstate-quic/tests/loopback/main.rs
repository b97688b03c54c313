//! The transport on real loopback sockets. Deadlines only guard against a hang.

mod advertised;
mod certificates;
mod closing;
mod congestion;
mod connecting;
mod false_pages;
mod fingerprint;
mod identity;
mod limit;
mod overload;
mod pair;
#[path = "../../src/socket/plain.rs"]
mod plain;
mod raw_peer;
mod relay;
mod sending;
mod violations;
