//! The core, through its public API.

// Derived code must stay quiet in a game that asks for these.
#![warn(missing_debug_implementations, unused_qualifications, clippy::use_self)]

mod adapter;
mod blob;
mod buffer;
mod chunk_ids;
mod fixture;
mod flow;
mod hook_calls;
mod inspect;
mod item_changes;
mod layers;
mod leases;
mod memory_store;
mod misuse;
mod network;
mod record;
mod registration;
mod value;
