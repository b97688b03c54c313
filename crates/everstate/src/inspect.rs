//! A record's values as JSON, read and edited through its layout, with none of the game's code.
//!
//! ```
//! use everstate::{inspect::Inspector, record::{Layout, Record}};
//!
//! let mut record = Record::new("chest");
//! let layout = r#"{"version": 1, "components": {"Purse": {"Purse.coins": "u32"}}}"#;
//! record.layout = Some(Layout::from_json(layout)?);
//!
//! let mut inspector = Inspector::default();
//! inspector.set(&mut record, "Purse.coins", "41")?;
//! assert_eq!(inspector.entries(&record)?[0].json, "41");
//! assert!(inspector.set(&mut record, "Purse.coins", "-1").is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advice;
mod cbor;
mod json;
pub(crate) mod outline;
mod parse;
mod show;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::{
    blob::{self, BlobError, Builder, TooLarge},
    evolution::{ShapeId, Shapes},
    record::{Layout, LayoutError, Record, Reference},
    schema::Contents,
    value::{ReadError, Type},
};

/// Returns how many bytes of JSON a record's values may decode to. Values past that are shown in hex. Without
/// a limit, values of zero bytes would let a small record produce any amount.
fn room_for(record: &Record) -> usize {
    (record.state.len() + 32).saturating_mul(2048).min(128 << 20)
}

/// The most bytes of layouts to cache. A world has few layouts, but nothing stops each record from having its own.
const MAX_REMEMBERED: usize = 4 << 20;

/// Decodes and edits records. An inspector caches the layouts that it has parsed, so reuse it for many records.
#[derive(Debug, Default)]
pub struct Inspector {
    layouts: HashMap<Layout, Result<Guide, LayoutError>>,
    remembered: usize,
}

/// One saved value.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// `Type.field`, or `Type#state` for hand-written state.
    pub name: String,
    /// The size of the value in bytes, without its name.
    pub size: usize,
    /// A short description of the value's type, if the record has a readable layout that lists it.
    pub type_name: Option<String>,
    /// The value, as JSON with no spaces. What cannot be decoded is `{"hex":"…"}`.
    pub json: String,
    /// Why the bytes are not a value of the entry's type, if they are not.
    pub fault: Option<ReadError>,
}

/// Why a value was not set.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    /// The record's blob cannot be read.
    #[error(transparent)]
    Blob(#[from] BlobError),
    /// The record's layout cannot be read.
    #[error(transparent)]
    Layout(#[from] LayoutError),
    /// Neither the record's blob nor its layout has an entry of this name.
    #[error("it has no entry {0:?}")]
    NoSuchEntry(String),
    /// The new value is not JSON, or not of the entry's type.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Invalid {
        /// The entry, and the part of it that is wrong, as in `Bag.items[2].count`.
        place: String,
        /// What is wrong there.
        cause: String,
    },
    /// The blob would be over its limit.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
}

/// A parsed layout, with the shape and the type name of each entry.
#[derive(Debug)]
struct Guide {
    components: Vec<String>,
    shapes: Shapes,
    types: BTreeMap<String, (ShapeId, String)>,
}

impl Guide {
    fn new(layout: &Layout) -> Result<Self, LayoutError> {
        layout.check()?;
        let components = Contents::parse(layout)?.components;
        let (mut shapes, mut types) = (Shapes::default(), BTreeMap::new());
        for (entry, spelling) in components.values().flat_map(|listed| &listed.types) {
            let ty = serde_json::from_str::<Type>(spelling).map_err(ReadError::invalid);
            let shape = ty.and_then(|ty| match ty.contains_opaque() {
                true => Err(ReadError::invalid("it has bytes of no known length")),
                false => shapes.add(&ty),
            });
            let shape = shape.map_err(|cause| LayoutError(format!("{entry:?}: {cause}")))?;
            types.insert(entry.clone(), (shape, shapes.name(shape)));
        }
        Ok(Self { components: components.into_keys().collect(), shapes, types })
    }
}

/// The target of each reference in one entry, by its offset.
type Targets<'a> = BTreeMap<usize, &'a str>;

impl Inspector {
    /// The persisted components that a record's layout lists, markers included, sorted by name.
    ///
    /// # Errors
    ///
    /// Fails if the layout is damaged, or newer than this build. A record with none has no components.
    pub fn components(&mut self, record: &Record) -> Result<&[String], LayoutError> {
        Ok(self.guide(record)?.map_or(&[], |guide| &guide.components))
    }

    /// Returns every value of a record, in the order of its blob. As in a load, the last of two entries with
    /// the same name counts, and the first of two references at the same offset.
    ///
    /// # Errors
    ///
    /// Fails if the blob is damaged, or newer than this build.
    pub fn entries(&mut self, record: &Record) -> Result<Vec<Entry>, BlobError> {
        self.decode(record, |_| true)
    }

    /// One of the [`entries`](Self::entries), without the work of decoding the others.
    ///
    /// # Errors
    ///
    /// Fails if the blob is damaged, or newer than this build.
    pub fn entry(&mut self, record: &Record, name: &str) -> Result<Option<Entry>, BlobError> {
        Ok(self.decode(record, |found| found == name)?.pop())
    }

    /// Replaces one value, and its references. `json` has the form that [`Entry::json`] has.
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if the record has no such entry or the value is not of its type.
    pub fn set(&mut self, record: &mut Record, name: &str, json: &str) -> Result<(), EditError> {
        let entries = blob::entries(&record.state)?;
        let guide = self.guide(record)?;
        let shape = guide.and_then(|guide| Some((&guide.shapes, guide.types.get(name)?.0)));
        let is_there = entries.iter().any(|entry| entry.name == name);
        if !is_there && shape.is_none() {
            return Err(EditError::NoSuchEntry(name.to_owned()));
        }
        let (payload, references) = parse::encode(name, shape, json)?;

        let mut builder = Builder::new();
        for entry in &entries {
            builder.push(entry.name, if entry.name == name { &payload } else { &entry.payload });
        }
        if !is_there {
            builder.push(name, &payload);
        }
        record.state = builder.finish()?;
        let index = record.references.iter().position(|reference| reference.entry == name);
        record.references.retain(|reference| reference.entry != name);
        let index = index.unwrap_or(record.references.len());
        record.references.splice(index..index, references);
        record.note_edit(name);
        Ok(())
    }

    fn guide(&mut self, record: &Record) -> Result<Option<&Guide>, LayoutError> {
        let Some(layout) = &record.layout else {
            return Ok(None);
        };
        if self.remembered > MAX_REMEMBERED {
            *self = Self::default();
        }
        let guide = self.layouts.entry(layout.clone()).or_insert_with(|| {
            self.remembered += layout.as_json().len() + size_of::<Guide>();
            Guide::new(layout)
        });
        guide.as_ref().map(Some).map_err(Clone::clone)
    }

    fn decode(
        &mut self,
        record: &Record,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Entry>, BlobError> {
        let (mut entries, mut seen) = (blob::entries(&record.state)?, HashSet::default());
        entries.reverse();
        entries.retain(|entry| is_wanted(entry.name) && seen.insert(entry.name));
        let mut targets = HashMap::<&str, Targets<'_>>::default();
        for Reference { entry, offset, key, .. } in &record.references {
            targets.entry(entry).or_default().entry(*offset as usize).or_insert(key);
        }
        let (guide, mut room) = (self.guide(record).ok().flatten(), room_for(record));
        let decode = |blob::Entry { name, payload }| {
            let targets = targets.remove(name).unwrap_or_default();
            let ty = guide.and_then(|guide| Some((&guide.shapes, guide.types.get(name)?)));
            let shown =
                ty.map(|(shapes, ty)| show::json(shapes, ty.0, &payload, &targets, &mut room));
            let (json, fault) = match shown {
                Some(Ok(json)) => (json, None),
                Some(Err(fault)) => (None, Some(fault)),
                None => (None, None),
            };
            let json = json.unwrap_or_else(|| show::hex(&payload, 0, &targets));
            let type_name = ty.map(|(_, ty)| ty.1.clone());
            Entry { name: name.to_owned(), size: payload.len(), type_name, json, fault }
        };
        Ok(entries.into_iter().rev().map(decode).collect())
    }
}
