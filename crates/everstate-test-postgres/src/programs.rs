//! Finds the programs of PostgreSQL and PgBouncer.

use std::{
    cmp::Reverse,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::{Package, is_root};

/// Each of these variables names a copy to use, so that none is searched for.
const POSTGRES: &str = "EVERSTATE_POSTGRES_BIN";
const POSTGRES_17: &str = "EVERSTATE_POSTGRES_17_BIN";
const PGBOUNCER: &str = "EVERSTATE_PGBOUNCER";

const PACKAGE: Package = Package { required: "EVERSTATE_POSTGRES_REQUIRED" };

/// The folder of the programs of PostgreSQL 14 or later.
pub(crate) fn postgres() -> Option<&'static Path> {
    static FOUND: LazyLock<Option<PathBuf>> = LazyLock::new(|| find_postgres(POSTGRES, 14));
    or_leave_out(&FOUND, "PostgreSQL 14 or later", POSTGRES, "the folder that has initdb")
}

/// The folder of the programs of PostgreSQL 17 or later.
pub(crate) fn postgres_17() -> Option<&'static Path> {
    static FOUND: LazyLock<Option<PathBuf>> = LazyLock::new(|| find_postgres(POSTGRES_17, 17));
    or_leave_out(&FOUND, "PostgreSQL 17 or later", POSTGRES_17, "the folder that has initdb")
}

pub(crate) fn pgbouncer() -> Option<&'static Path> {
    static FOUND: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let folders = search_path().into_iter().chain(["/usr/sbin".into()]);
        let candidates = match env::var_os(PGBOUNCER) {
            Some(program) => vec![program.into()],
            None => Vec::from_iter(folders.map(|folder| folder.join("pgbouncer"))),
        };
        candidates.into_iter().find(|program| cfg!(unix) && program.is_file())
    });
    or_leave_out(&FOUND, "PgBouncer", PGBOUNCER, "the program")
}

fn or_leave_out<'a>(
    found: &'a Option<PathBuf>,
    name: &str,
    variable: &str,
    value: &str,
) -> Option<&'a Path> {
    if found.is_none() {
        PACKAGE.leave_out(&format!(
            "it needs {name}, on Unix. Run `scripts/test`, or set {variable} to {value}"
        ));
    }
    found.as_deref()
}

fn find_postgres(variable: &str, least_version: u32) -> Option<PathBuf> {
    let candidates = match env::var_os(variable) {
        _ if cfg!(not(unix)) => Vec::new(),
        Some(folder) => vec![folder.into()],
        None => postgres_folders(),
    };
    candidates.into_iter().find(|folder| major_version(folder) >= Some(least_version))
}

/// The folders in which PostgreSQL may be, with the best first.
fn postgres_folders() -> Vec<PathBuf> {
    let entries = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut debian = Vec::from_iter(entries.map(|entry| entry.path().join("bin")));
    debian.sort_by_cached_key(|folder| Reverse(major_version(folder)));
    let named = env::var_os(POSTGRES).map(PathBuf::from);
    named.into_iter().chain(debian).chain(search_path()).chain(installed_by_script()).collect()
}

/// Where `scripts/test` puts a newer version than the system's.
fn installed_by_script() -> Option<PathBuf> {
    let base = match env::var_os("XDG_CACHE_HOME") {
        _ if is_root() => "/opt".into(),
        Some(cache) if !cache.is_empty() => PathBuf::from(cache),
        _ => env::home_dir()?.join(".cache"),
    };
    Some(base.join("everstate/postgresql/bin"))
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// Returns `None` unless the folder has every program that the tests run.
fn major_version(folder: &Path) -> Option<u32> {
    let needed = ["initdb", "pg_basebackup", "pg_ctl", "pg_dump", "psql"];
    if !needed.iter().all(|name| folder.join(name).is_file()) {
        return None;
    }
    let output = Command::new(folder.join("pg_ctl")).arg("--version").output().ok()?;
    // The output is, for example, "pg_ctl (PostgreSQL) 17.2".
    let (_, version) = str::from_utf8(&output.stdout).ok()?.split_once(") ")?;
    version.split(|symbol: char| !symbol.is_ascii_digit()).next()?.parse().ok()
}
