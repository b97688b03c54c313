//! The tests that every [`Store`] must pass.
//!
//! ```
//! use std::collections::HashMap;
//! use everstate::store::{MemoryStore, conformance};
//!
//! let mut stores = HashMap::<String, MemoryStore>::new();
//! conformance::run(|name| Ok(Box::new(stores.entry(name.into()).or_default().clone())));
//! ```

mod claims;
mod commits;
mod imports;
mod mending;
mod model;
mod places;
mod reads;
mod round_trips;
mod subject;
mod tombstones;
pub mod workers;

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Store, StoreError};
use subject::Subject;

type Opened = Result<Box<dyn Store>, StoreError>;

/// A name and a test.
type Case = (&'static str, fn(&mut Subject<'_>));

macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub(super) const CASES: &[super::Case] = &[$((stringify!($case), $case)),*];
    };
}
use cases;

/// Runs every case, each on a store of its own.
///
/// `open` opens a writer on the store with the given name, which has only lowercase letters and underscores. A
/// store is empty when it is first opened, and contains what was written when it is opened again. `open` may
/// refuse a second writer while the first is alive.
///
/// # Panics
///
/// Panics with the names of the cases that failed, once all have run.
pub fn run(mut open: impl FnMut(&str) -> Result<Box<dyn Store>, StoreError>) {
    let groups = [
        reads::CASES,
        places::CASES,
        commits::CASES,
        claims::CASES,
        tombstones::CASES,
        imports::CASES,
        mending::CASES,
        round_trips::CASES,
        model::CASES,
    ];
    run_each(&groups.concat(), |name, case| case(&mut Subject::new(&mut || open(name))));
}

fn run_each<C: Copy>(cases: &[(&str, C)], mut run: impl FnMut(&str, C)) {
    let mut failed = Vec::new();
    for &(name, case) in cases {
        if catch_unwind(AssertUnwindSafe(|| run(name, case))).is_err() {
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "the store fails {}", failed.join(", "));
}
