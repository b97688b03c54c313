//! The record: everything that a store holds about one entity.

mod damage;
pub(crate) mod json;
mod layout;

use std::{
    fmt,
    time::{SystemTime, UNIX_EPOCH},
};

pub use layout::{Layout, LayoutError};

/// The longest key, in bytes of UTF-8.
pub const MAX_KEY_SIZE: usize = 1024;

/// What the key of a scene entity starts with.
pub(crate) const SCENE_PREFIX: &str = "scene:";

/// What the keys of Everstate's own records start with, such as those of accounts. No entity can have such a key.
pub(crate) const OWN_PREFIX: &str = "everstate:";

/// The time as a record has it: in milliseconds since the Unix epoch.
pub(crate) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as i64)
}

/// Counts the times that an entity has passed to a new authority. A store refuses an older one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u32);

impl Epoch {
    /// The epoch of a new entity.
    pub const FIRST: Self = Self(1);

    /// The epoch after this one. Epochs never wrap, so the last has none.
    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One entity as it is stored: plain data that knows nothing of any store.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Its identity across runs and workers. See [`check_key`].
    pub key: String,
    /// Its index in the prefab list when it was saved, or [`Record::NO_PREFAB`].
    pub prefab_id: u16,
    /// The name of its prefab.
    pub prefab_name: String,
    /// Non-zero for an entity that the level itself places. Such a record is never spawned.
    pub scene_id: u32,
    /// Its instance, or empty for the public world.
    pub scope_key: String,
    /// Its container; empty when it is in none, or inside a carrier.
    pub container_id: String,
    /// The container's part of its scope.
    pub part_id: String,
    /// The key of the entity that carried it, or that carried what it is a part of.
    pub carrier_key: String,
    /// In the space of its container or carrier, or of the world when it has neither.
    pub position: [f32; 3],
    /// A quaternion, as x, y, z, w, in the same space.
    pub rotation: [f32; 4],
    /// In the same space.
    pub velocity: [f32; 3],
    /// The epoch of the authority that saved it.
    pub epoch: Epoch,
    /// Whether it was spawned as server-driven.
    pub server_driven: bool,
    /// Whether it is a player's entity, or a part of one. Such a record is restored only on request.
    pub owned: bool,
    /// A cosmetic name.
    pub name: String,
    /// The [state blob](crate::blob).
    pub state: Vec<u8>,
    /// Set by the store: 1 on insert, and one more on each accepted save.
    pub version: u64,
    /// Set by the store, in milliseconds since the Unix epoch.
    pub saved_at: i64,
    /// The worker that saved it.
    pub saved_by: String,
    /// The key of the entity that it is a part of, or empty for a root and for cargo.
    pub parent_key: String,
    /// Whether it replicates to clients.
    pub replicated: bool,
    /// The components that it had and the types of its entries. An imported record may lack it.
    /// A [damaged](Self::damage) record has its mark here.
    pub layout: Option<Layout>,
    /// The targets of the entity references in `state`.
    pub references: Vec<Reference>,
}

impl Record {
    /// The prefab id of an entity that has no prefab.
    pub const NO_PREFAB: u16 = u16::MAX;

    /// A record at the first epoch, with every other field at its default.
    pub fn new(key: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            prefab_id: Self::NO_PREFAB,
            prefab_name: String::new(),
            scene_id: 0,
            scope_key: String::new(),
            container_id: String::new(),
            part_id: String::new(),
            carrier_key: String::new(),
            position: [0.0; 3],
            rotation: [0.0, 0.0, 0.0, 1.0],
            velocity: [0.0; 3],
            epoch: Epoch::FIRST,
            server_driven: false,
            owned: false,
            name: String::new(),
            state: Vec::new(),
            version: 0,
            saved_at: 0,
            saved_by: String::new(),
            parent_key: String::new(),
            replicated: true,
            layout: None,
            references: Vec::new(),
        }
    }

    /// The bytes of all that can be long in it: its texts, state, layout and references.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        let Self { key, prefab_name, scope_key, container_id, part_id, carrier_key, .. } = self;
        let texts = [key, prefab_name, scope_key, container_id, part_id, carrier_key]
            .into_iter()
            .chain([&self.parent_key, &self.name, &self.saved_by])
            .chain(self.references.iter().flat_map(|it| [&it.entry, &it.key]));
        let layout = self.layout.as_ref().map_or(0, |layout| layout.as_json().len());
        let references = size_of_val(self.references.as_slice());
        texts.map(String::len).sum::<usize>() + layout + references + self.state.len()
    }

    /// Its scope, container and local pose.
    pub fn location(&self) -> Location {
        Location {
            scope_key: self.scope_key.clone(),
            container_id: self.container_id.clone(),
            position: self.position,
            rotation: self.rotation,
        }
    }

    /// Moves it. The carrier key stays, and so does the part id unless the scope or container changed.
    pub fn set_location(&mut self, location: Location) {
        if location.scope_key != self.scope_key || location.container_id != self.container_id {
            self.part_id.clear();
        }
        self.scope_key = location.scope_key;
        self.container_id = location.container_id;
        self.position = location.position;
        self.rotation = location.rotation;
    }
}

/// One line, with the record's own text quoted and escaped.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.key)?;
        for (label, text) in [
            ("prefab", &self.prefab_name),
            ("scope", &self.scope_key),
            ("container", &self.container_id),
            ("carrier", &self.carrier_key),
            ("parent", &self.parent_key),
        ] {
            if !text.is_empty() {
                write!(f, ", {label} {text:?}")?;
            }
        }
        let (epoch, version, size) = (self.epoch, self.version, self.state.len());
        write!(f, ", epoch {epoch}, version {version}, {size} bytes of state")
    }
}

/// Where an entity is: a scope, a container in it, and a pose in that container's space.
#[derive(Debug, Clone, PartialEq)]
pub struct Location {
    /// The instance, or empty for the public world.
    pub scope_key: String,
    /// The container, or empty for none.
    pub container_id: String,
    /// The local position.
    pub position: [f32; 3],
    /// The local rotation, as x, y, z, w.
    pub rotation: [f32; 4],
}

/// Where an entity reference sits in a blob, and the key of its target.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reference {
    /// The name of the entry that holds it.
    pub entry: String,
    /// Where its four bytes start in that entry's payload.
    pub offset: u32,
    /// The key of the target, or empty if that was dead or not saved.
    pub key: String,
    /// Which of the entities that have had that key it is, if the game chose the key and that is known.
    pub birth: Option<u64>,
}

impl Reference {
    /// A reference to `key`, at `offset` in the payload of `entry`.
    pub fn new(entry: impl Into<String>, offset: u32, key: impl Into<String>) -> Self {
        Self { entry: entry.into(), offset, key: key.into(), birth: None }
    }
}

/// Why a text cannot be a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// It is empty.
    #[error("a key cannot be empty")]
    Empty,
    /// It has this many bytes.
    #[error("a key has at most {MAX_KEY_SIZE} bytes, and this one has {0}")]
    TooLong(usize),
    /// It has a NUL character, which not every database can hold.
    #[error("a key cannot contain a NUL character")]
    Nul,
}

/// Checks that a text can be a key.
///
/// # Errors
///
/// Fails if it is empty, has over [`MAX_KEY_SIZE`] bytes or contains a NUL character.
pub fn check_key(key: &str) -> Result<(), KeyError> {
    match key.len() {
        0 => Err(KeyError::Empty),
        size if size > MAX_KEY_SIZE => Err(KeyError::TooLong(size)),
        _ if key.contains('\0') => Err(KeyError::Nul),
        _ => Ok(()),
    }
}
