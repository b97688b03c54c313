//! The SQLite store, on real files.

mod commits;
mod crashes;
mod damage;
mod locking;
mod opening;
mod readers;
mod world;
