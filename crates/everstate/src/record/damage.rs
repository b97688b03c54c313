//! The mark on a record whose stored bytes have changed since it was saved.
//!
//! The mark replaces the record's layout, and contains that layout as text. Every store, export and world
//! file copies a layout whole, and no release loads a record whose layout it cannot read. So no copy of a
//! damaged record passes for a sound one.

use serde::{Deserialize, Serialize};

use super::{Layout, LayoutError, Record};

/// How a marked layout starts, in the normalized form that every [`Layout`] has.
const PREFIX: &str = r#"{"damaged":{"#;

#[derive(Serialize, Deserialize)]
struct Marked {
    damaged: Mark,
}

#[derive(Serialize, Deserialize)]
struct Mark {
    cause: String,
    layout: Option<String>,
}

impl Mark {
    fn of(layout: &Layout) -> Option<Self> {
        let json = Some(layout.as_json()).filter(|json| json.starts_with(PREFIX))?;
        serde_json::from_str(json).ok().map(|Marked { damaged }| damaged)
    }
}

impl Layout {
    /// The cause, if this is the mark of a damaged record.
    pub(crate) fn damage(&self) -> Option<String> {
        Mark::of(self).map(|mark| mark.cause)
    }
}

impl Record {
    /// Returns why a store found this record damaged, if one did. Any of the record's fields may then be
    /// wrong, and a session does not load it.
    pub fn damage(&self) -> Option<String> {
        self.layout.as_ref()?.damage()
    }

    /// Marks the record, and so every copy of it, as [damaged](Self::damage). A store calls this when a
    /// record fails the store's own checks, so that the rest of the read can go on.
    pub fn mark_damaged(&mut self, cause: impl Into<String>) {
        if self.damage().is_some() {
            return;
        }
        let layout = self.layout.as_ref().map(|layout| layout.as_json().to_owned());
        let marked = Marked { damaged: Mark { cause: cause.into(), layout } };
        let json = serde_json::to_string(&marked).expect("a mark is only text");
        self.layout = Some(Layout::from_json(&json).expect("a mark is a JSON object"));
    }

    /// Removes the damage mark, so that the record's fields are trusted as they are.
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if the text inside the mark is not a valid layout.
    #[doc(hidden)]
    pub fn accept_damage(&mut self) -> Result<(), LayoutError> {
        if let Some(mark) = self.layout.as_ref().and_then(Mark::of) {
            self.layout = mark.layout.as_deref().map(Layout::from_json).transpose()?;
        }
        Ok(())
    }
}
