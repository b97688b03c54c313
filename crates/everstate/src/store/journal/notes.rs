//! The small facts that a history keeps beside its points, each as JSON under a name.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Point, Tables};
use crate::store::StoreError;

pub(crate) trait Note: Serialize + DeserializeOwned + Default {
    const NAME: &str;

    /// Returns the default if the store has no such note.
    fn read(tables: &mut dyn Tables) -> Result<Self, StoreError> {
        read_note(tables, Self::NAME).map(Option::unwrap_or_default)
    }

    /// Also returns the default if the note is damaged.
    fn read_leniently(tables: &mut dyn Tables) -> Result<Self, StoreError> {
        let note = tables.note(Self::NAME)?;
        Ok(note.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    /// The caller has [locked](Tables::lock_notes) the notes.
    fn write(&self, tables: &mut dyn Tables) -> Result<(), StoreError> {
        write_note(tables, Self::NAME, self)
    }
}

pub(crate) fn read_note<T: DeserializeOwned>(
    tables: &mut dyn Tables,
    name: &str,
) -> Result<Option<T>, StoreError> {
    let note = tables.note(name)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    note.map_err(|error| {
        StoreError::backend(format!("the store's note {name:?} is damaged: {error}"))
    })
}

pub(crate) fn write_note(
    tables: &mut dyn Tables,
    name: &str,
    note: &impl Serialize,
) -> Result<(), StoreError> {
    tables.set_note(name, Some(&serde_json::to_vec(note).map_err(StoreError::backend)?))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NamedPoint {
    pub(crate) name: String,
    pub(crate) point: Point,
    /// Whether Everstate chose the name. Such a point is not thinned, but it does fall to the caps.
    #[serde(rename = "automatic")]
    pub(crate) is_automatic: bool,
}

/// Readers take damaged names for none. Thinning does not, and so waits until a new name has replaced them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Names(pub(crate) Vec<NamedPoint>);

impl Note for Names {
    const NAME: &str = "names";
}
