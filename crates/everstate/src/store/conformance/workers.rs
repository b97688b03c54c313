//! The tests that a [`Store`] must pass if workers can [join](Store::join) it.
//!
//! ```
//! use std::{collections::HashMap, sync::{Arc, Mutex}, time::Duration};
//! use everstate::store::{MemoryStore, conformance};
//!
//! let now = Arc::new(Mutex::new(Duration::ZERO));
//! let mut stores = HashMap::new();
//! conformance::workers::run(
//!     |name| {
//!         let now = now.clone();
//!         let new = || MemoryStore::shared(move || *now.lock().unwrap());
//!         Ok(Box::new(stores.entry(name.to_owned()).or_insert_with(new).clone()))
//!     },
//!     |_, time| *now.lock().unwrap() += time,
//! );
//! ```

mod handovers;
mod leases;
mod mending;
mod world;
mod writes;

use std::time::Duration;

use crate::store::{Store, StoreError};
use world::World;

type Case = (&'static str, fn(&mut World<'_>));

/// Runs every case, each on a store of its own.
///
/// `open` returns a new connection, which has not joined, to the store with the given name, as in
/// [`conformance::run`](super::run). `pass` makes the store with the given name act as if that much time had
/// gone by, which can be hours. The store's clock may also run by itself.
///
/// # Panics
///
/// Panics with the names of the cases that failed, once all have run.
pub fn run(
    mut open: impl FnMut(&str) -> Result<Box<dyn Store>, StoreError>,
    mut pass: impl FnMut(&str, Duration),
) {
    let cases = [leases::CASES, writes::CASES, handovers::CASES, mending::CASES].concat();
    super::run_each(&cases, |name, case| {
        case(&mut World { open: &mut || open(name), pass: &mut |time| pass(name, time) });
    });
}
