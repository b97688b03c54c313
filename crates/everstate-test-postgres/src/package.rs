//! Reports that a test is skipped because a program is missing. Only `scripts/test` installs programs.

use std::{
    env,
    io::{self, Write},
    thread,
};

/// A program that some tests need.
#[derive(Debug)]
pub struct Package {
    /// If the variable of this name is set, a test fails instead of being skipped.
    pub required: &'static str,
}

impl Package {
    /// Reports on standard error that the calling test is skipped, or panics if the program is required.
    pub fn leave_out(&self, advice: &str) {
        assert!(env::var_os(self.required).is_none(), "{} is set, and {advice}", self.required);
        tell(&format!("LEFT OUT {}: {advice}", thread::current().name().unwrap_or("a test")));
    }
}

/// The test harness would hide what `eprintln!` writes.
fn tell(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
