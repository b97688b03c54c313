//! The core, through its public API.

mod memory_store;
mod record;
