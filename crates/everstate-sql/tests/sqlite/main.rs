//! The SQLite store, on real files.

#[path = "../either_store/calls.rs"]
mod calls;
mod commits;
mod crashes;
mod damage;
mod locking;
mod opening;
mod readers;
mod world;
