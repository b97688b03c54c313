//! Finds PostgreSQL's programs, installs them where it may, or says that a test is left out.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
    thread,
};

use crate::account;

/// Names the folder of the programs. With it, nothing is searched for or installed.
const FOLDER: &str = "EVERSTATE_POSTGRES_BIN";

/// If it is set, a test that would be left out fails.
const REQUIRED: &str = "EVERSTATE_POSTGRES_REQUIRED";

static FOUND: LazyLock<Option<PathBuf>> = LazyLock::new(|| match env::var_os(FOLDER) {
    _ if cfg!(not(unix)) => None,
    Some(folder) => has_programs(PathBuf::from(folder)),
    None => search().or_else(|| install().then(search)?),
});

/// The folder of `initdb`, `pg_ctl` and `psql`.
pub(crate) fn folder() -> Option<&'static Path> {
    if FOUND.is_none() {
        let advice = format!(
            "it needs PostgreSQL 14 or later, on Unix. Run `sudo apt-get install postgresql`, or \
             set {FOLDER} to the folder that has initdb"
        );
        assert!(env::var_os(REQUIRED).is_none(), "{REQUIRED} is set, and {advice}");
        tell(&format!("LEFT OUT {}: {advice}", thread::current().name().unwrap_or("a test")));
    }
    FOUND.as_deref()
}

/// The test harness would hide what `eprintln!` writes.
fn tell(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

fn has_programs(folder: PathBuf) -> Option<PathBuf> {
    ["initdb", "pg_ctl", "psql"].iter().all(|name| folder.join(name).is_file()).then_some(folder)
}

/// Debian's newest version, and otherwise the first on the `PATH`.
fn search() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian = versions.filter_map(|entry| {
        let version: u32 = entry.file_name().to_str()?.parse().ok()?;
        Some((version, has_programs(entry.path().join("bin"))?))
    });
    let newest = debian.max().map(|(_, folder)| folder);
    newest.or_else(|| env::split_paths(&env::var_os("PATH")?).find_map(has_programs))
}

fn install() -> bool {
    let apt = |arguments: &[&str]| {
        let mut command = Command::new("apt-get");
        command.args(["-qq", "-o", "DPkg::Lock::Timeout=300"]).args(arguments);
        command.env("DEBIAN_FRONTEND", "noninteractive").stdin(Stdio::null()).stdout(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    };
    if !account::is_root() || !apt(&["--version"]) {
        return false;
    }
    tell("Installing the package postgresql, which the tests need");
    // The lists may be good enough even if they cannot be refreshed.
    apt(&["update"]);
    apt(&["install", "-y", "--no-install-recommends", "postgresql"])
}
