//! The rules on virtual time, and the built command on loopback sockets.

#![forbid(unsafe_code)]

mod chat;
#[cfg(unix)]
mod cluster;
mod crashes;
mod interest;
#[cfg(unix)]
mod joining;
mod places;
mod post;
#[cfg(unix)]
mod postgres;
#[cfg_attr(
    not(unix),
    expect(dead_code, reason = "most tests of the command stop it with a signal")
)]
mod process;
#[cfg(unix)]
mod reconnecting;
#[cfg(target_os = "linux")]
#[path = "../../../../crates/everstate-quic/tests/loopback/relay.rs"]
mod relay;
#[cfg(unix)]
mod remote;
mod rules;
#[cfg_attr(not(unix), allow(dead_code))]
mod save;
#[cfg(unix)]
mod serving;
#[cfg(target_os = "linux")]
mod soak;
#[cfg(unix)]
mod terminal;
#[cfg(unix)]
mod usage;
mod view;
#[cfg(unix)]
mod workers;
mod world_file;
