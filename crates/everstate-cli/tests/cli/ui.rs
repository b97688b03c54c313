//! The dashboard, over HTTP and in a browser.

mod api;
mod browser;
mod chromium;
mod dashboard;
mod editing;
mod guards;
mod live;
mod map;
mod presence;
mod searching;
pub(crate) mod town;

use std::{
    fmt::Debug,
    thread,
    time::{Duration, Instant},
};

/// Looks until it is content. The limit only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually<T: Debug>(
    mut look: impl FnMut() -> T,
    is_right: impl Fn(&T) -> bool,
) -> T {
    let start = Instant::now();
    loop {
        match look() {
            seen if is_right(&seen) => return seen,
            seen => assert!(start.elapsed() < Duration::from_secs(60), "it stays at {seen:?}"),
        }
        thread::sleep(Duration::from_millis(50));
    }
}
