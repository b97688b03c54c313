//! Game state that is declared once, replicates to players and survives a crash.

#![forbid(unsafe_code)]

pub mod blob;
pub mod record;
pub mod store;
pub mod transport;
