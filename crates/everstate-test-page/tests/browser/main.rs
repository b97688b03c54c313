//! The game in a real browser, against native servers and clients.

mod arena;
mod firefox;
mod joining;
mod page;
mod peer;
mod saving;
