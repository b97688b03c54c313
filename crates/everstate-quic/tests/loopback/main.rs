//! The transport on real loopback sockets. Deadlines only guard against a hang.

mod closing;
mod connecting;
mod fingerprint;
mod identity;
mod overload;
mod pair;
mod raw_peer;
mod sending;
mod violations;
