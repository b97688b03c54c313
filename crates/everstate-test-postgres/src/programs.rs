//! Finds PostgreSQL's programs.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::Package;

/// Names the folder of the programs. With it, nothing is searched for or installed.
const FOLDER: &str = "EVERSTATE_POSTGRES_BIN";

const PACKAGE: Package = Package { name: "postgresql", required: "EVERSTATE_POSTGRES_REQUIRED" };

static FOUND: LazyLock<Option<PathBuf>> = LazyLock::new(|| match env::var_os(FOLDER) {
    _ if cfg!(not(unix)) => None,
    Some(folder) => has_programs(PathBuf::from(folder)),
    None => search().or_else(|| PACKAGE.install().then(search)?),
});

/// The folder of `initdb`, `pg_ctl`, `pg_dump` and `psql`.
pub(crate) fn folder() -> Option<&'static Path> {
    if FOUND.is_none() {
        PACKAGE.leave_out(&format!(
            "it needs PostgreSQL 14 or later, on Unix. Run `sudo apt-get install postgresql`, or \
             set {FOLDER} to the folder that has initdb"
        ));
    }
    FOUND.as_deref()
}

fn has_programs(folder: PathBuf) -> Option<PathBuf> {
    ["initdb", "pg_ctl", "pg_dump", "psql"]
        .iter()
        .all(|name| folder.join(name).is_file())
        .then_some(folder)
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
