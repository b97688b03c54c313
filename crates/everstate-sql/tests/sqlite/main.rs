//! The SQLite store, on real files.

#[path = "../either_store/batches.rs"]
mod batches;
#[path = "../either_store/calls.rs"]
mod calls;
#[path = "../either_store/checksums.rs"]
mod checksums;
mod commits;
mod crashes;
mod damage;
#[path = "../either_store/first_release.rs"]
mod first_release;
mod flips;
#[cfg(unix)]
mod full_disk;
mod locking;
mod log;
mod mending;
mod opening;
#[path = "../either_store/operator.rs"]
mod operator;
mod readers;
mod upgrading;
mod world;
