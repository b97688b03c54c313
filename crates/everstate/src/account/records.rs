//! The records in which a world keeps its accounts and its secret.
//!
//! These are ordinary records, so every store, world file, export and backup carries them. Each has its value
//! in `name`, is `owned` so that no container loads it, and lies in a scope that is reserved for them.

use crate::{
    record::Record,
    store::{Checkpoint, Claim, Select, Store, StoreError, read_all},
};

/// The key of the record with the secret that hides entities' keys from clients.
pub(crate) const SECRET_KEY: &str = "everstate:secret";

pub(crate) const SCOPE: &str = "everstate:accounts";
const ACCOUNT_PREFIX: &str = "everstate:account:";

/// The longest name of an account that belongs to a key, in bytes.
pub const MAX_NAME_SIZE: usize = 1000;

/// A name, and the key that it belongs to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// The name that the player logs in with.
    pub name: String,
    /// The public half of the player's key, in base64.
    pub public_key: String,
    /// When the name was first used, in milliseconds since the Unix epoch.
    pub since: i64,
}

impl Account {
    /// Chooses the records of all accounts, among a few others.
    pub const SELECT: Select<'static> = Select::InScope(SCOPE);

    /// The key of the record of the account with this name.
    #[doc(hidden)]
    pub fn key_of(name: &str) -> String {
        key_of(name)
    }

    /// Reads the account from a record, if it is an account's record.
    pub fn of(record: &Record) -> Option<Self> {
        let name = record.key.strip_prefix(ACCOUNT_PREFIX)?.to_owned();
        Some(Self { name, public_key: record.name.clone(), since: record.saved_at })
    }
}

impl Record {
    /// Whether the record is of an entity, a resource or a letter, and not an account or other data of Everstate's own.
    pub fn is_entity(&self) -> bool {
        crate::store::is_entity_key(&self.key)
    }
}

/// Frees a name, so that it goes to the next key that uses it. The account's entities stay as they are. Returns
/// whether the name had a key.
///
/// A reset is a [mending](Store::mend), and so works beside running servers.
///
/// # Errors
///
/// Fails as `mend` does.
pub fn reset(store: &mut dyn Store, name: &str) -> Result<bool, StoreError> {
    let found = read_all(store, Select::Keys(&[key_of(name)]))?;
    if !found.is_empty() {
        store.mend(&[], &found)?;
    }
    Ok(!found.is_empty())
}

/// Like [`reset`], for a writer of the store.
pub(crate) fn delete(store: &mut dyn Store, name: &str) -> Result<(), StoreError> {
    let found = read_all(store, Select::Keys(&[key_of(name)]))?;
    let deletes = Vec::from_iter(found.into_iter().map(|record| (record.key, record.epoch)));
    match deletes.is_empty() {
        true => Ok(()),
        false => store.commit(&Checkpoint { deletes, ..Checkpoint::default() }),
    }
}

pub(crate) fn key_of(name: &str) -> String {
    format!("{ACCOUNT_PREFIX}{name}")
}

/// The key and the value of an account's record, or of the secret's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) value: String,
}

/// Saves each entry whose key has no record, and returns the entries as they are then stored. An entry that
/// another worker is saving at the same time is left out. `entries` must not repeat a key.
pub(crate) fn get_or_save(
    store: &mut dyn Store,
    mut entries: Vec<Entry>,
) -> Result<Vec<Entry>, StoreError> {
    let keys = Vec::from_iter(entries.iter().map(|entry| entry.key.clone()));
    let found = read_all(store, Select::Keys(&keys))?.into_iter();
    let mut stored =
        Vec::from_iter(found.map(|record| Entry { key: record.key, value: record.name }));
    entries.retain(|entry| stored.binary_search_by(|other| other.key.cmp(&entry.key)).is_err());
    while !entries.is_empty() {
        match save(store, &entries) {
            Ok(()) => stored.append(&mut entries),
            Err(StoreError::Held { key, .. } | StoreError::Changed(key))
                if entries.iter().any(|entry| entry.key == key) =>
            {
                entries.retain(|entry| entry.key != key);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(stored)
}

/// Claims, saves and releases new records. The claim lets only one of two workers give a name away.
fn save(store: &mut dyn Store, entries: &[Entry]) -> Result<(), StoreError> {
    let epochs =
        store.claim(&Vec::from_iter(entries.iter().map(|entry| Claim::vacant(&entry.key))))?;
    let saves = entries.iter().zip(epochs).map(|(entry, epoch)| Record {
        name: entry.value.clone(),
        scope_key: SCOPE.to_owned(),
        owned: true,
        replicated: false,
        epoch,
        saved_at: crate::record::now(),
        ..Record::new(&entry.key)
    });
    store.commit(&Checkpoint { saves: saves.collect(), ..Checkpoint::default() })?;
    // A record that is held could not be reset while this server runs.
    store.release(&Vec::from_iter(entries.iter().map(|entry| entry.key.clone())))
}
