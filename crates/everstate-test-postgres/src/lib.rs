//! Throwaway PostgreSQL servers, standbys and poolers, and a proxy that breaks connections.
//!
//! A test starts with `let Some(server) = Server::start() else { return };`, and gives [`Server::url`] to
//! whatever it tests. Everything here panics on failure.

#![forbid(unsafe_code)]

mod account;
mod package;
mod pooler;
mod programs;
mod proxy;
mod server;

pub use account::is_root;
pub use package::Package;
pub use pooler::{PoolMode, Pooler};
pub use proxy::{Link, Moment, Proxy};
pub use server::Server;
