//! The PostgreSQL store. Each test has a throwaway server of its own.

#[path = "../either_store/calls.rs"]
mod calls;
mod fencing;
mod mending;
mod opening;
#[path = "../either_store/operator.rs"]
mod operator;
mod outages;
mod records;
mod tls;
mod workers;
