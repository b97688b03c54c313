//! The rules on virtual time, and the built command on loopback sockets.

#![forbid(unsafe_code)]

mod chat;
#[cfg(unix)]
mod cluster;
#[cfg(unix)]
mod crashes;
mod interest;
#[cfg(unix)]
mod joining;
mod places;
#[cfg(unix)]
mod postgres;
#[cfg(unix)]
mod process;
#[cfg(unix)]
mod reconnecting;
#[cfg(unix)]
mod remote;
mod rules;
#[cfg(unix)]
mod save;
#[cfg(unix)]
mod serving;
#[cfg(unix)]
mod terminal;
#[cfg(unix)]
mod usage;
mod view;
#[cfg(unix)]
mod workers;
#[cfg(unix)]
mod world_file;
