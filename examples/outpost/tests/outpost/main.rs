//! The rules on virtual time, and the built command on loopback sockets.

#![forbid(unsafe_code)]

#[cfg(unix)]
mod crashes;
#[cfg(unix)]
mod joining;
#[cfg(unix)]
mod postgres;
#[cfg(unix)]
mod process;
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
mod world_file;
