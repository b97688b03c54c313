//! The SQLite store, on real files.

#[path = "../either_store/calls.rs"]
mod calls;
mod commits;
mod crashes;
mod damage;
#[cfg(unix)]
mod full_disk;
mod locking;
mod mending;
mod opening;
#[path = "../either_store/operator.rs"]
mod operator;
mod readers;
mod world;
