//! The PostgreSQL store. Each test has a throwaway server of its own.

#[path = "../either_store/batches.rs"]
mod batches;
#[path = "../either_store/calls.rs"]
mod calls;
#[path = "../either_store/checksums.rs"]
mod checksums;
mod damage;
mod fencing;
#[path = "../either_store/first_release.rs"]
mod first_release;
mod mending;
mod opening;
#[path = "../either_store/operator.rs"]
mod operator;
mod outages;
mod pooling;
mod records;
mod standbys;
mod tls;
mod upgrading;
mod versions;
mod workers;

use std::{thread, time::Duration};

/// The limit is there only to end a test that has failed.
#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    assert!((0..600).any(|_| holds() || (thread::sleep(Duration::from_millis(50)), false).1));
}
