//! Installs a program that tests need where it may, or says that a test is left out.

use std::{
    env,
    io::{self, Write},
    process::{Command, Stdio},
    sync::Mutex,
    thread,
};

use crate::account;

/// A package of Debian's that some tests need.
#[derive(Debug)]
pub struct Package {
    /// Its name.
    pub name: &'static str,
    /// If the variable of this name is set, a test that would be left out fails.
    pub required: &'static str,
}

impl Package {
    /// Installs it if this is root on Debian, and gives whether it did.
    pub fn install(&self) -> bool {
        /// A second `apt-get` would find its lists locked.
        static TURN: Mutex<()> = Mutex::new(());

        let apt = |arguments: &[&str]| {
            let mut command = Command::new("apt-get");
            command.args(["-qq", "-o", "DPkg::Lock::Timeout=300"]).args(arguments);
            command.env("DEBIAN_FRONTEND", "noninteractive");
            command.stdin(Stdio::null()).stdout(Stdio::null());
            command.status().is_ok_and(|status| status.success())
        };
        if !account::is_root() || !apt(&["--version"]) {
            return false;
        }
        let _turn = TURN.lock();
        tell(&format!("Installing the package {}, which the tests need", self.name));
        // The lists may be good enough even if they cannot be refreshed.
        apt(&["update"]);
        apt(&["install", "-y", "--no-install-recommends", self.name])
    }

    /// Says on standard error that the calling test is left out, or panics if it is required.
    pub fn leave_out(&self, advice: &str) {
        assert!(env::var_os(self.required).is_none(), "{} is set, and {advice}", self.required);
        tell(&format!("LEFT OUT {}: {advice}", thread::current().name().unwrap_or("a test")));
    }
}

/// The test harness would hide what `eprintln!` writes.
fn tell(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
