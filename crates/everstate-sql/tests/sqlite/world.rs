//! A store in a folder of its own.

use std::{collections::BTreeMap, fs, path::PathBuf};

use everstate::{record::Record, store::Store};
use tempfile::TempDir;

use crate::calls::{assert_fails, save};

pub(crate) struct World(TempDir);

impl World {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A closed store with these records.
    pub(crate) fn with(keys: &[&str]) -> Self {
        let world = Self::new();
        save(&mut *world.open(), keys.iter().copied().map(Record::new)).unwrap();
        world
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.file("world.db")
    }

    pub(crate) fn url(&self) -> String {
        format!("sqlite:{}", self.path().display())
    }

    pub(crate) fn open(&self) -> Box<dyn Store> {
        everstate_sql::open(&self.url()).unwrap()
    }

    pub(crate) fn reader(&self) -> Box<dyn Store> {
        everstate_sql::open_read_only(&self.url()).unwrap()
    }

    pub(crate) fn sql(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path()).unwrap()
    }

    /// The bytes of every file by name, but for the log's index, which is shared memory.
    pub(crate) fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let read = |name: String| match name.ends_with("-shm") {
            true => (name, Vec::new()),
            false => (name.clone(), fs::read(self.file(&name)).unwrap()),
        };
        let entries = fs::read_dir(&self.0).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.map(read).collect()
    }

    /// Neither a writer nor a reader opens it, and neither touches it.
    #[track_caller]
    pub(crate) fn assert_refused(&self, cause: &str) {
        let before = self.files();
        for open in [everstate_sql::open, everstate_sql::open_read_only] {
            assert_fails(open(&self.url()), &["world.db", cause]);
            assert!(self.files() == before, "the files changed");
        }
    }
}
