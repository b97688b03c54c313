//! The record: everything that a store keeps about one entity.

mod damage;
pub(crate) mod json;
mod layout;

use std::fmt;

pub use layout::{Layout, LayoutError};

/// The longest key, in bytes of UTF-8.
pub const MAX_KEY_SIZE: usize = 1024;

/// What the key of a scene entity starts with.
pub(crate) const SCENE_PREFIX: &str = "scene:";

/// What the keys of Everstate's own records, such as accounts, start with. No entity can have such a key.
pub(crate) const OWN_PREFIX: &str = "everstate:";

/// What the key of a letter starts with. A letter is the game's state, and so counts as an entity.
pub(crate) const LETTER_PREFIX: &str = "everstate:letter:";

/// The scope of the records of letters, and of the entities that letters carry.
pub(crate) const LETTER_SCOPE: &str = "everstate:letters";

/// What a letter's layout lists its recipient and its sender under. It is no component, and every build reads it.
pub(crate) const ENVELOPE: &str = "everstate:Envelope";

/// The entry of a letter that refers to whichever entity has a key.
pub(crate) const TO_KEY: &str = "everstate:Envelope.key";

/// Returns the current time as a record stores it: in milliseconds since the Unix epoch.
pub(crate) fn now() -> i64 {
    crate::runtime::wall_clock().as_millis() as i64
}

/// Counts the times that an entity has passed to a new authority. A store refuses a write with an older epoch.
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
    /// The entity's identity across runs and workers. See [`check_key`].
    pub key: String,
    /// The prefab's index in the prefab list when the record was saved, or [`Record::NO_PREFAB`].
    pub prefab_id: u16,
    /// The name of the entity's prefab.
    pub prefab_name: String,
    /// Non-zero for an entity that the level itself places. Such a record is never spawned.
    pub scene_id: u32,
    /// The key of the entity's scope (an instance), or empty for the public world.
    pub scope_key: String,
    /// The id of the entity's container. It is empty for an entity in no container, or inside a carrier.
    pub container_id: String,
    /// The container's part of its scope.
    pub part_id: String,
    /// The key of the entity that carries this entity, or that carries the entity that this is a part of.
    pub carrier_key: String,
    /// The position, in the space of the parent, else of the carrier, else of the container or the world.
    pub position: [f32; 3],
    /// The rotation as a quaternion (x, y, z, w), in the same space as the position.
    pub rotation: [f32; 4],
    /// The velocity, in the same space as the position.
    pub velocity: [f32; 3],
    /// The epoch of the authority that saved the record.
    pub epoch: Epoch,
    /// Whether the entity was spawned as server-driven.
    pub server_driven: bool,
    /// Whether this is a player's entity, or a part of one. Such a record is restored only on request.
    pub owned: bool,
    /// A cosmetic name.
    pub name: String,
    /// The [state blob](crate::blob).
    pub state: Vec<u8>,
    /// Set by the store: 1 on insert, and one more on each accepted save.
    pub version: u64,
    /// Set by the store, in milliseconds since the Unix epoch.
    pub saved_at: i64,
    /// The name of the worker that saved the record.
    pub saved_by: String,
    /// The key of the entity that this entity is a part of, or empty for a root and for cargo.
    pub parent_key: String,
    /// Whether the entity replicates to clients.
    pub replicated: bool,
    /// The entity's components and the types of the state's entries. An imported record may have no layout. A
    /// [damaged](Self::damage) record has its damage mark here.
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

    /// Returns the total bytes of the record's variable-length parts: its texts, state, layout and references.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        let Self { key, prefab_name, scope_key, container_id, part_id, carrier_key, .. } = self;
        let texts = [key, prefab_name, scope_key, container_id, part_id, carrier_key]
            .into_iter()
            .chain([&self.parent_key, &self.name, &self.saved_by])
            .chain(self.references.iter().flat_map(|reference| [&reference.entry, &reference.key]));
        let layout = self.layout.as_ref().map_or(0, |layout| layout.as_json().len());
        let references = size_of_val(self.references.as_slice());
        texts.map(String::len).sum::<usize>() + layout + references + self.state.len()
    }

    /// Returns the record's scope, container and local pose.
    pub fn location(&self) -> Location {
        Location {
            scope_key: self.scope_key.clone(),
            container_id: self.container_id.clone(),
            position: self.position,
            rotation: self.rotation,
        }
    }

    /// Moves the record. The carrier key stays, and so does the part id unless the scope or container changed.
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
    /// The name of the entry that contains the reference.
    pub entry: String,
    /// Where the reference's four bytes start in that entry's payload.
    pub offset: u32,
    /// The key of the target, or empty if that was dead or not saved.
    pub key: String,
    /// The target's creation time, if the game chose its key and the time is known. It tells apart entities
    /// that have had the same key.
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
    /// The text is empty.
    #[error("a key cannot be empty")]
    Empty,
    /// The text is too long, at this many bytes.
    #[error("a key has at most {MAX_KEY_SIZE} bytes, and this one has {0}")]
    TooLong(usize),
    /// The text has a NUL character, which not every database can store.
    #[error("a key cannot contain a NUL character")]
    Nul,
}

/// Checks that a text can be a key.
///
/// # Errors
///
/// Fails if the text is empty, has over [`MAX_KEY_SIZE`] bytes or contains a NUL character.
pub fn check_key(key: &str) -> Result<(), KeyError> {
    match key.len() {
        0 => Err(KeyError::Empty),
        size if size > MAX_KEY_SIZE => Err(KeyError::TooLong(size)),
        _ if key.contains('\0') => Err(KeyError::Nul),
        _ => Ok(()),
    }
}
