//! What a load says about state that was not just as this build would have saved it.

use crate::text::printable;
use std::{collections::BTreeMap, fmt};

use crate::{
    blob::{BlobError, TooLarge},
    record::{Epoch, LayoutError},
    value::ReadError,
};

/// Why a record was not spawned. It is left exactly as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unreadable {
    /// Its blob is damaged, or newer than this build.
    #[error(transparent)]
    Blob(#[from] BlobError),
    /// Its layout is damaged, or newer than this build.
    #[error(transparent)]
    Layout(#[from] LayoutError),
    /// A saved value is damaged, or is not one that its field can hold.
    #[error("{} cannot be read: {cause}", Path(component, field))]
    #[non_exhaustive]
    Field {
        /// The name of the component.
        component: String,
        /// The field, and the place inside it, as in `items[].count`.
        field: String,
        /// What is wrong with it.
        cause: ReadError,
    },
    /// A component was saved by a newer build, or at a version that no migration starts from.
    #[error("{} was saved at version {saved}, and this build {}", Path(component, ""), version_problem(*.saved, *.declared))]
    #[non_exhaustive]
    Version {
        /// The name of the component.
        component: String,
        /// Its version in the record.
        saved: u16,
        /// Its version in this build.
        declared: u16,
    },
    /// A migration returned an error, or panicked.
    #[error(
        "{} cannot be migrated from version {version}: {}",
        Path(component, field),
        printable(cause)
    )]
    #[non_exhaustive]
    Migration {
        /// The name of the component.
        component: String,
        /// The field that the error names, or else those that the migration reads, as in `{hp, max}`.
        field: String,
        /// The version that the migration starts from.
        version: u16,
        /// What it said.
        cause: String,
    },
    /// In this build's types, its state could not be saved again.
    #[error("it could not be saved again: {0}")]
    TooLarge(TooLarge),
    /// This build's list has no such prefab.
    #[error(
        "it is an instance of the prefab {name:?}, number {id}, which this build does not have"
    )]
    #[non_exhaustive]
    Prefab {
        /// The prefab's place in the list when it was saved.
        id: u16,
        /// Its name, which an imported record may lack.
        name: String,
    },
    /// It is a child of the entity with this key, which is not being loaded.
    #[error("it loads with its parent, {0:?}")]
    Parent(String),
    /// It holds the state of an entity that a level places.
    #[error("it belongs to a scene entity, which is never spawned from its record")]
    Scene,
    /// It is at the last epoch, and so cannot be claimed.
    #[error("it is at the last epoch, {0}")]
    LastEpoch(Epoch),
    /// It holds the resource of this name, and is not that resource's record.
    #[error("it holds {0}, which this build tracks as a resource")]
    Resource(String),
    /// A store has found that its bytes are not those that were saved, for this reason.
    #[error("it is damaged: {}", printable(.0))]
    Damaged(String),
}

fn version_problem(saved: u16, declared: u16) -> String {
    match saved > declared {
        true => format!("reads up to version {declared}"),
        false => format!("has no migration from there to version {declared}"),
    }
}

/// One thing that happened to the same field of some entities.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    /// What happened.
    pub kind: NoteKind,
    /// The name of the component.
    pub component: String,
    /// The field, and the place inside it, as in `items[].count`. It is empty for a whole component.
    pub field: String,
    /// The key of each entity.
    pub keys: Vec<String>,
}

/// What happened to a field or a component.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum NoteKind {
    /// It was not in the save, and has its default.
    Defaulted,
    /// It was saved under another name or as another type, and has the same value.
    Converted,
    /// It was brought forward from this version.
    Migrated(u16),
    /// This build does not know it, and carries it through every save.
    Kept,
    /// It is declared as dropped, and is gone with the next save.
    Dropped,
    /// It could not be kept, and is gone with the next save.
    Lost,
    /// It referred to an entity that is dead or was not saved, and now refers to none.
    Dangling,
}

/// A note about one entity.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Remark {
    pub(crate) component: String,
    pub(crate) field: String,
    pub(crate) kind: NoteKind,
}

impl Remark {
    pub(crate) fn new(kind: NoteKind, component: &str, field: impl Into<String>) -> Self {
        Self { component: component.to_owned(), field: field.into(), kind }
    }
}

/// Gathers the remarks about many entities.
#[derive(Debug, Default)]
pub(crate) struct Notes(BTreeMap<Remark, Vec<String>>);

impl Notes {
    /// All remarks about one entity come together.
    pub(crate) fn add(&mut self, key: &str, remark: &Remark) {
        match self.0.get_mut(remark) {
            Some(keys) if keys.last().is_some_and(|last| last == key) => {}
            Some(keys) => keys.push(key.to_owned()),
            None => _ = self.0.insert(remark.clone(), vec![key.to_owned()]),
        }
    }

    /// Gives them by component and field, and logs each.
    pub(crate) fn finish(self) -> Vec<Note> {
        let notes = self.0.into_iter();
        let notes = notes.map(|(Remark { component, field, kind }, keys)| Note {
            kind,
            component,
            field,
            keys,
        });
        let log = |note: &Note| match note.kind {
            NoteKind::Kept | NoteKind::Lost => tracing::warn!("{note}"),
            _ => tracing::info!("{note}"),
        };
        notes.inspect(log).collect()
    }
}

/// One line, with the first few keys.
impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", Path(&self.component, &self.field))?;
        match self.kind {
            NoteKind::Defaulted => write!(f, "was not saved, and has its default"),
            NoteKind::Converted => write!(f, "was read under a new name or type"),
            NoteKind::Migrated(version) => write!(f, "was migrated from version {version}"),
            NoteKind::Kept => write!(
                f,
                "is kept and not read: this build has no field for it, or has saved that field under a newer name"
            ),
            NoteKind::Dropped => write!(f, "was dropped"),
            NoteKind::Lost => write!(f, "could not all be kept"),
            NoteKind::Dangling => write!(f, "has lost a target"),
        }?;
        let shown: Vec<_> = self.keys.iter().take(3).map(|key| format!("{key:?}")).collect();
        write!(f, ", in {}", shown.join(", "))?;
        match self.keys.len() - shown.len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// A component and a field, either of which can come from a save.
pub(super) struct Path<'a>(pub(super) &'a str, pub(super) &'a str);

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.1.is_empty() || self.1.starts_with('#') { "" } else { "." };
        write!(f, "{}{dot}{}", self.0.escape_debug(), self.1.escape_debug())
    }
}
