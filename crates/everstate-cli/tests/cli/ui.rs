//! The dashboard, over HTTP and in a browser.

mod api;
mod browser;
mod dashboard;
mod editing;
mod guards;
mod history;
mod live;
mod map;
mod presence;
mod searching;
pub(crate) mod town;

pub(crate) use everstate_test_browser::{Chromium, eventually};
