//! One entity's saved state, independent of the format that it was saved in.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use foldhash::HashMap;

use crate::{
    Handle,
    blob::STATE_SUFFIX,
    schema::{Contents, split_entry},
    value::{Cell, Field, Spelling},
};

#[derive(Debug, Clone, Default)]
pub(crate) struct Saved<'a> {
    pub(crate) components: BTreeMap<Cow<'a, str>, SavedComponent<'a>>,
    /// The components that the entity lacked, although its prefab, its level or another component gives them.
    pub(crate) removed: BTreeSet<String>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SavedComponent<'a> {
    /// `None` if the record has no layout that lists the component.
    pub(crate) version: Option<u16>,
    pub(crate) entries: Vec<SavedEntry<'a>>,
}

#[derive(Debug, Clone)]
pub(crate) struct SavedEntry<'a> {
    /// What follows the component's name: `.field` or `#state`.
    pub(crate) suffix: Cow<'a, str>,
    /// `None` if the record has no layout that lists the entry.
    pub(crate) ty: Option<Spelling>,
    /// The encoded value, whose references are numbered by [`Keys`].
    pub(crate) value: Cell,
    /// The version that wrote a `#state` entry, if a migration has taken its component past that version.
    pub(crate) version: Option<u16>,
}

impl<'a> Saved<'a> {
    /// The components of a layout, with no entries yet.
    pub(crate) fn new(layout: &'a Contents) -> Self {
        let components = layout.components.iter().map(|(name, listed)| {
            (name.into(), SavedComponent { version: Some(listed.version), entries: Vec::new() })
        });
        Self { components: components.collect(), removed: layout.removed.clone() }
    }

    pub(crate) fn push(&mut self, layout: &Contents, entry: &'a str, value: Cell) {
        let (component, suffix) = split_entry(entry);
        let listed = layout.components.get(component);
        let ty = listed.and_then(|listed| listed.types.get(entry)).cloned();
        let version =
            listed.and_then(|listed| listed.handwritten_version).filter(|_| suffix == STATE_SUFFIX);
        let entries = &mut self.components.entry(component.into()).or_default().entries;
        entries.push(SavedEntry { suffix: suffix.into(), ty, value, version });
    }

    /// Iterates over all entries, each with the name of its component and its own full name.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, String, &SavedEntry<'a>)> {
        self.components.iter().flat_map(|(name, component)| {
            let entries = component.entries.iter();
            entries.map(move |entry| (&**name, format!("{name}{}", entry.suffix), entry))
        })
    }

    pub(super) fn into_owned(self) -> Saved<'static> {
        let components =
            self.components.into_iter().map(|(name, SavedComponent { version, entries })| {
                let entries =
                    entries.into_iter().map(|SavedEntry { suffix, ty, value, version }| {
                        SavedEntry { suffix: suffix.into_owned().into(), ty, value, version }
                    });
                (name.into_owned().into(), SavedComponent { version, entries: entries.collect() })
            });
        Saved { components: components.collect(), removed: self.removed }
    }
}

impl SavedEntry<'_> {
    pub(super) fn new(field: &Field, ty: Spelling, value: Cell) -> Self {
        let dot = if field.name == STATE_SUFFIX { "" } else { "." };
        Self { suffix: format!("{dot}{}", field.name).into(), ty: Some(ty), value, version: None }
    }

    /// The name of the entry's field, or `#state`.
    pub(crate) fn field(&self) -> &str {
        self.suffix.strip_prefix('.').filter(|name| !name.starts_with('#')).unwrap_or(&self.suffix)
    }
}

/// The keys that one record refers to. Until the record's entity is spawned, a reference is a handle that
/// stands for one of these keys, so that a migration can move and compare references without a world.
#[derive(Debug, Clone, Default)]
pub(crate) struct Keys {
    keys: Vec<String>,
    indices: HashMap<String, u32>,
    /// The birth of each target, by the index of its key, where a reference gives one.
    births: HashMap<u32, u64>,
}

impl Keys {
    /// Marks the handles of keys. A handle that a migration got elsewhere is most unlikely to have it.
    const GENERATION: u32 = u32::MAX - 1;

    pub(crate) fn add(&mut self, key: &str) -> Handle {
        if !self.indices.contains_key(key) {
            self.indices.insert(key.to_owned(), self.keys.len() as u32);
            self.keys.push(key.to_owned());
        }
        self.handle(key)
    }

    /// Adds a key with its target's birth. If two entities have had the key, the handle is for the later.
    pub(crate) fn add_born(&mut self, key: &str, birth: Option<u64>) -> Handle {
        let handle = self.add(key);
        if let Some(birth) = birth.max(self.birth(handle)) {
            self.births.insert(handle.index, birth);
        }
        handle
    }

    pub(crate) fn birth(&self, handle: Handle) -> Option<u64> {
        self.births.get(&handle.index).copied().filter(|_| handle.generation == Self::GENERATION)
    }

    pub(crate) fn handle(&self, key: &str) -> Handle {
        let found = self.indices.get(key);
        found.map_or(Handle::NONE, |&index| Handle { index, generation: Self::GENERATION })
    }

    /// The key that a handle stands for. Empty for a target that was dead or unsaved.
    pub(crate) fn key(&self, handle: Handle) -> &str {
        let found = self.keys.get(handle.index as usize);
        found.filter(|_| handle.generation == Self::GENERATION).map_or("", String::as_str)
    }
}
