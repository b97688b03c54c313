//! What a load reports about state that differs from what this build would have saved.

use crate::text::printable;
use std::{collections::BTreeMap, fmt};

use crate::{
    blob::{BlobError, TooLarge},
    record::{Epoch, LayoutError},
    value::ReadError,
};

/// Why a record was not spawned. The record is left exactly as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unreadable {
    /// The record's blob is damaged, or newer than this build.
    #[error(transparent)]
    Blob(#[from] BlobError),
    /// The record's layout is damaged, or newer than this build.
    #[error(transparent)]
    Layout(#[from] LayoutError),
    /// A saved value is damaged, or does not fit its field's type.
    #[error("{} cannot be read: {cause}", Path(component, field))]
    #[non_exhaustive]
    Field {
        /// The name of the component.
        component: String,
        /// The field and the path inside it, as in `items[].count`.
        field: String,
        /// What is wrong with the value.
        cause: ReadError,
    },
    /// A component was saved by a newer build, or at a version that no migration starts from.
    #[error("{} was saved at version {saved}, and this build {}", Path(component, ""), version_problem(*.saved, *.declared))]
    #[non_exhaustive]
    Version {
        /// The name of the component.
        component: String,
        /// The component's version in the record.
        saved: u16,
        /// The component's version in this build.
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
        /// The message of the error or the panic.
        cause: String,
    },
    /// Once converted to this build's types, the record's state is too large to be saved again.
    #[error("it could not be saved again: {0}")]
    TooLarge(TooLarge),
    /// This build's list has no such prefab.
    #[error(
        "it is an instance of the prefab {name:?}, number {id}, which this build does not have"
    )]
    #[non_exhaustive]
    Prefab {
        /// The prefab's index in the list when the record was saved.
        id: u16,
        /// The prefab's name, which an imported record may lack.
        name: String,
    },
    /// The record is of a child of the entity with this key, which is not being loaded.
    #[error("it loads with its parent, {0:?}")]
    Parent(String),
    /// The record is of a scene entity, which only its level spawns.
    #[error("it belongs to a scene entity, which is never spawned from its record")]
    Scene,
    /// The record is at the last epoch, and so cannot be claimed.
    #[error("it is at the last epoch, {0}")]
    LastEpoch(Epoch),
    /// The record contains the resource of this name, and is not that resource's record.
    #[error("it holds {0}, which this build tracks as a resource")]
    Resource(String),
    /// A store has found that the record's bytes are not those that were saved, for this reason.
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
    /// The field and the path inside it, as in `items[].count`. Empty for a whole component.
    pub field: String,
    /// The key of each entity.
    pub keys: Vec<String>,
}

/// What happened to a field or a component.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum NoteKind {
    /// The field was not in the save, and has its default.
    Defaulted,
    /// The data was saved under another name or as another type, and has the same value.
    Converted,
    /// The component was migrated from this version.
    Migrated(u16),
    /// This build does not know the data, and carries it through every save.
    Kept,
    /// The data is declared as dropped, and the next save deletes it.
    Dropped,
    /// The data could not be kept, and the next save deletes it.
    Lost,
    /// The field referred to an entity that is dead or was not saved, so the reference has no target.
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
    /// All remarks about one entity must be added consecutively, or its key is listed twice.
    pub(crate) fn add(&mut self, key: &str, remark: &Remark) {
        match self.0.get_mut(remark) {
            Some(keys) if keys.last().is_some_and(|last| last == key) => {}
            Some(keys) => keys.push(key.to_owned()),
            None => _ = self.0.insert(remark.clone(), vec![key.to_owned()]),
        }
    }

    /// Logs each note, and returns them sorted by component and field.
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

/// Formats the note as one line, with the first few keys.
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

/// Displays a component and a field. Both are escaped, since either can come from a save.
pub(super) struct Path<'a>(pub(super) &'a str, pub(super) &'a str);

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.1.is_empty() || self.1.starts_with('#') { "" } else { "." };
        write!(f, "{}{dot}{}", self.0.escape_debug(), self.1.escape_debug())
    }
}
