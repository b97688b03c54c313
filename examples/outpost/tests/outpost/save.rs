//! Reads a store or a world file as an outside auditor would, with none of the game's types.

use std::{collections::BTreeMap, ops::ControlFlow, path::Path};

use everstate::history::tools::{Timeline, read_at};
use everstate_bevy::{
    blob,
    file::WorldFile,
    record::Record,
    sql,
    store::{Select, StoreError},
};

pub(crate) const MILLION: u64 = 1_000_000;

/// One consistent cut of a store, by key.
#[derive(Default)]
pub(crate) struct Save(pub(crate) BTreeMap<String, Record>);

pub(crate) fn url(folder: &Path) -> String {
    format!("sqlite:{}", folder.join("outpost.db").display())
}

/// Checks that the points of a store's history have all the coins, and that they differ. Of very many points, it
/// reads 40 that are spread evenly.
#[track_caller]
pub(crate) fn audit_past(url: &str) {
    let mut store = sql::open_read_only(url).unwrap();
    let journal = store.journal().unwrap();
    let (points, mut saves) = (Timeline::of(journal).unwrap().points, Vec::new());
    for info in points.iter().step_by(points.len().div_ceil(40)) {
        let mut save = Save::default();
        let mut keep = |record: Record| {
            save.0.insert(record.key.clone(), record);
            ControlFlow::Continue(())
        };
        read_at(journal, info.point, (Select::All, ""), &mut keep).unwrap();
        assert_eq!(save.coins(), MILLION, "at point {}", info.point);
        saves.push(Vec::from_iter(save.0.values().map(coins)));
    }
    saves.dedup();
    assert!(saves.len() > 2, "{} worlds at {} points", saves.len(), points.len());
}

impl Save {
    /// A store that has not been created has no records.
    #[track_caller]
    pub(crate) fn read(folder: &Path) -> Self {
        match folder.join("outpost.db").exists() {
            true => Self::read_url(&url(folder)),
            false => Self::default(),
        }
    }

    #[track_caller]
    pub(crate) fn read_url(url: &str) -> Self {
        Self::try_read_url(url).unwrap()
    }

    pub(crate) fn try_read_url(url: &str) -> Result<Self, StoreError> {
        let mut save = Self::default();
        let mut keep = |record: Record| {
            save.0.insert(record.key.clone(), record);
            ControlFlow::Continue(())
        };
        sql::open_read_only(url)?.read(Select::All, &mut keep)?;
        save.0.retain(|_, record| record.is_entity());
        Ok(save)
    }

    /// Reads a world file, which has to be there and whole, and checks that it has all the coins.
    #[track_caller]
    pub(crate) fn audited_file(path: &Path) -> Self {
        let mut save = Self::default();
        let keep = |record: Record| {
            save.0.insert(record.key.clone(), record);
            ControlFlow::Continue(())
        };
        WorldFile::open(path).unwrap().records(keep).unwrap();
        assert_eq!(save.coins(), MILLION);
        save
    }

    /// Reads it, and checks that it has all the coins.
    #[track_caller]
    pub(crate) fn audited(folder: &Path) -> Self {
        let save = Self::read(folder);
        assert_eq!(save.coins(), MILLION);
        save
    }

    pub(crate) fn coins(&self) -> u64 {
        self.0.values().filter_map(coins).sum()
    }

    /// How many records a server restores.
    pub(crate) fn unowned(&self) -> usize {
        self.0.values().filter(|record| !record.owned).count()
    }

    pub(crate) fn with_entry(&self, name: &str) -> impl Iterator<Item = &Record> {
        self.0.values().filter(move |record| blob::entry(&record.state, name).is_some())
    }

    /// How many purses hold something else than they did.
    pub(crate) fn purses_changed_since(&self, earlier: &Self) -> usize {
        earlier.0.iter().filter(|&(key, record)| coins(record) != coins(&self.0[key])).count()
    }

    /// The names of all who have played.
    pub(crate) fn players(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|key| key.strip_prefix("player:"))
    }

    pub(crate) fn player(&self, name: &str) -> Option<Account> {
        let record = self.0.get(&format!("player:{name}"))?;
        let total = |name| u64::from_le_bytes(entry(record, name).unwrap());
        assert!(record.owned);
        Some(Account {
            coins: coins(record).unwrap(),
            taken: total("Player.taken"),
            given: total("Player.given"),
        })
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Account {
    pub(crate) coins: u64,
    pub(crate) taken: u64,
    pub(crate) given: u64,
}

pub(crate) fn coins(record: &Record) -> Option<u64> {
    entry(record, "Purse.coins")
        .or_else(|| entry(record, "Payment.coins"))
        .map(|bytes| u32::from_le_bytes(bytes).into())
}

fn entry<const SIZE: usize>(record: &Record, name: &str) -> Option<[u8; SIZE]> {
    blob::entry(&record.state, name).map(|bytes| bytes[..].try_into().unwrap())
}
