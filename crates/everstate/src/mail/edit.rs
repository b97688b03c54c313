//! An operator's edit of an entity that is in play, which goes to its server as a letter.
//!
//! The server deletes the edit with the checkpoint that saves its effect. If it refuses the edit, it files the
//! record as refused, with the reason, for the operator to delete.

use xxhash_rust::xxh3::Xxh3;

use super::{Envelope, Kind, Party};
use crate::{
    Handle, blob,
    ledger::Key,
    record::{Record, Reference},
    records::StateBuilder,
    runtime,
    schema::{Contents, Listed, split_entry},
    store::{
        Journal, Select, Store, StoreError,
        journal::{Access, Origin},
        read_all,
    },
    value::{Encoded, Link, Type},
};

/// The entry with a digest of the value that the edit is to replace.
const SHOWN: &str = "everstate:Envelope.shown";

/// The container of an edit that has been refused.
const REFUSED: &str = "refused";

/// The reason for which an edit is refused if its entry no longer has the value that was shown.
pub(crate) const OUTDATED: &str = "the value has changed";

/// An edit that has been posted.
#[derive(Debug)]
pub struct LiveEdit {
    key: String,
}

/// What has become of a [`LiveEdit`].
#[derive(Debug, PartialEq, Eq)]
pub enum EditOutcome {
    /// The entity has the new value, and that is durable.
    Applied,
    /// The entity's value was no longer the one that was shown.
    Outdated,
    /// The server has refused the edit, for this reason.
    Refused(String),
}

impl LiveEdit {
    /// Asks that an entry which is as in `shown` becomes as in `edited`. Both are records of the same entity.
    pub fn post(
        journal: &mut dyn Journal,
        shown: &Record,
        edited: &Record,
        entry: &str,
    ) -> Result<Self, StoreError> {
        let contents = edited.layout.as_ref().and_then(|layout| Contents::parse(layout).ok());
        let component = split_entry(entry).0;
        let listed = contents.as_ref().and_then(|contents| contents.components.get(component));
        let (listed, payload) = listed.zip(blob::entry(&edited.state, entry)).ok_or_else(|| {
            StoreError::backend(format!(
                "the type of {entry:?} is not known, so it cannot be changed in play"
            ))
        })?;

        let references = Vec::from_iter(references_of(edited, entry));
        let link = |(index, reference): (u32, &&Reference)| Link {
            offset: reference.offset,
            target: Handle { index, generation: 0 },
        };
        let links = Vec::from_iter((0..).zip(&references).map(link));
        let name_of = |target: Handle| {
            (references[target.index as usize].key.clone(), references[target.index as usize].birth)
        };
        let mut state = StateBuilder::new();
        state.contents.components.insert(component.to_owned(), Listed::new(listed.version));
        state.push(
            entry,
            listed.types.get(entry).cloned(),
            Encoded { bytes: &payload, links: &links },
            name_of,
        );
        let digest = digest(shown, entry).to_le_bytes();
        state.push(
            SHOWN,
            Some(Type::U64.spelling()),
            Encoded { bytes: &digest, links: &[] },
            name_of,
        );

        let to = Some(Party::by_key(&shown.key));
        let envelope = Envelope {
            kind: Kind::Edit,
            to,
            from: None,
            is_returned: false,
            posted_at: runtime::wall_clock(),
        };
        let serial = Key::generated(u128::from_le_bytes(runtime::random_bytes()));
        let records = [envelope.seal(&serial, state).map_err(StoreError::backend)?];
        journal.run(Access::Mend, |transaction| transaction.write(Origin::Edit, &records, &[]))?;
        let [Record { key, .. }] = records;
        Ok(Self { key })
    }

    /// Returns `None` while the edit waits for its server.
    pub fn poll(&self, store: &mut dyn Store) -> Result<Option<EditOutcome>, StoreError> {
        Ok(match self.read(store)? {
            None => Some(EditOutcome::Applied),
            Some(record) if record.container_id != REFUSED || !delete(store, &record)? => None,
            Some(record) if record.name == OUTDATED => Some(EditOutcome::Outdated),
            Some(record) => Some(EditOutcome::Refused(record.name)),
        })
    }

    /// Takes the edit back, and returns whether that came before any server has claimed it.
    pub fn withdraw(&self, store: &mut dyn Store) -> Result<bool, StoreError> {
        self.read(store)?.map_or(Ok(false), |record| delete(store, &record))
    }

    fn read(&self, store: &mut dyn Store) -> Result<Option<Record>, StoreError> {
        Ok(read_all(store, Select::Keys(std::slice::from_ref(&self.key)))?.pop())
    }
}

/// Returns false if a server has the record.
fn delete(store: &mut dyn Store, record: &Record) -> Result<bool, StoreError> {
    match store.mend(&[], std::slice::from_ref(record)) {
        Err(StoreError::Held { .. } | StoreError::Changed(_)) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

fn references_of<'r>(record: &'r Record, entry: &'r str) -> impl Iterator<Item = &'r Reference> {
    record.references.iter().filter(move |reference| reference.entry == entry)
}

/// Hashes an entry's bytes and the keys that it refers to.
fn digest(record: &Record, entry: &str) -> u64 {
    let mut hasher = Xxh3::new();
    hasher.update(&blob::entry(&record.state, entry).unwrap_or_default());
    for reference in references_of(record, entry) {
        hasher.update(reference.key.as_bytes());
        hasher.update(&[0]);
    }
    hasher.digest()
}

/// Whether the entity whose record is `current` still has the value that an edit of this entry was made from.
pub(crate) fn is_as_shown(edit: &Record, current: &Record, entry: &str) -> bool {
    blob::entry(&edit.state, SHOWN)
        .is_some_and(|shown| *shown == digest(current, entry).to_le_bytes())
}

pub(crate) fn refuse(edit: &mut Record, reason: &str) {
    (edit.container_id, edit.name) = (REFUSED.to_owned(), reason.to_owned());
}
