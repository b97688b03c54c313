//! The unit in which a world is loaded, unloaded and leased.

use std::{
    cmp::Ordering,
    fmt,
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

use foldhash::fast::RandomState;

use super::Chunk;
use crate::record::Record;

/// The longest key of a scope, and the longest id of a container, in bytes of UTF-8.
pub const MAX_NAME_SIZE: usize = 512;

const RUNTIME_PREFIX: &str = "rt_";

/// A bit that is clear in the number of every chunk of the public world.
const NO_CHUNK: u64 = 1 << 63;

/// A part of a scope whose entities are loaded, unloaded and leased together.
///
/// A container is identified by its scope and its id. Cloning is cheap.
///
/// ```
/// use everstate::place::{Chunk, Container};
///
/// assert_eq!(Container::chunk(Chunk::new(0, 0, -1)).id(), "rt_2097151");
/// assert_eq!(Container::named("cellar").in_scope("keep/7").scope(), "keep/7");
/// ```
#[derive(Clone)]
pub struct Container(Arc<Names>);

struct Names {
    scope: String,
    id: String,
    part: String,
    chunk: Option<Chunk>,
    /// A hash of the scope and the id, since containers are compared and looked up for each entity.
    hash: u64,
}

/// Why a text cannot be the key of a scope or the id of a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// The name is too long, at this many bytes.
    #[error("the name of a scope or a container has at most {MAX_NAME_SIZE} bytes, not {0}")]
    TooLong(usize),
    /// The name has a NUL character, which not every database can store.
    #[error("the name of a scope or a container cannot contain a NUL character")]
    Nul,
}

impl Container {
    /// Returns the public world's root, which has the resources and the entities that are in no other
    /// container. Each scope has a root of its own.
    pub fn root() -> Self {
        static ROOT: LazyLock<Container> = LazyLock::new(|| Container::from_ids("", "", ""));
        ROOT.clone()
    }

    /// A container that the level names. Names of the form `rt_123` belong to runtime containers and chunks.
    pub fn named(name: &str) -> Self {
        Self::from_ids("", name, "")
    }

    /// A container that the game creates as it runs. The number's highest bit is ignored, and is set in the
    /// id, so that this is never a chunk.
    pub fn runtime(number: u64) -> Self {
        Self::named(&format!("{RUNTIME_PREFIX}{}", number | NO_CHUNK))
    }

    /// The container of a chunk.
    pub fn chunk(chunk: Chunk) -> Self {
        Self::of_chunk("", chunk)
    }

    /// Returns the corresponding container in another scope. The empty key is the public world's.
    #[must_use]
    pub fn in_scope(&self, scope: &str) -> Self {
        match self.0.chunk {
            _ if Some(scope).filter(|key| !key.is_empty()) == self.identity()[0] => self.clone(),
            Some(chunk) => Self::of_chunk(scope, chunk),
            None => Self::from_ids(scope, self.id(), self.part()),
        }
    }

    /// The container with the scope key, the container id and the part id that a record or a lease has.
    pub fn from_ids(scope: &str, id: &str, part: &str) -> Self {
        let matches_id = |chunk: &Chunk| id == format!("{RUNTIME_PREFIX}{}", chunk.number(scope));
        let chunk = chunk_of(scope, id, part).filter(matches_id);
        let part = chunk.map_or_else(|| part.to_owned(), |chunk| chunk.to_string());
        Self::with_names(scope, id.to_owned(), part, chunk)
    }

    /// The key of the container's scope, which is empty in the public world.
    pub fn scope(&self) -> &str {
        &self.0.scope
    }

    /// The container's id, which is empty for a scope's root.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The container's part id, which is `c/x/y/z` for a chunk.
    pub fn part(&self) -> &str {
        &self.0.part
    }

    /// Returns the container's chunk, if it is a chunk of the grid.
    pub fn as_chunk(&self) -> Option<Chunk> {
        self.0.chunk
    }

    /// Whether this is the [root](Self::root) of the public world.
    pub fn is_root(&self) -> bool {
        self.scope().is_empty() && self.id().is_empty()
    }

    /// Checks that the container's scope key and id are valid in every store.
    ///
    /// # Errors
    ///
    /// Fails if either has over [`MAX_NAME_SIZE`] bytes, or contains a NUL character.
    pub fn check(&self) -> Result<(), NameError> {
        [self.scope(), self.id()].into_iter().try_for_each(|name| match name.len() {
            size if size > MAX_NAME_SIZE => Err(NameError::TooLong(size)),
            _ if name.contains('\0') => Err(NameError::Nul),
            _ => Ok(()),
        })
    }

    pub(crate) fn of_chunk(scope: &str, chunk: Chunk) -> Self {
        let (id, part) = (format!("{RUNTIME_PREFIX}{}", chunk.number(scope)), chunk.to_string());
        Self::with_names(scope, id, part, Some(chunk))
    }

    fn with_names(scope: &str, id: String, part: String, chunk: Option<Chunk>) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        let hash = HASHER.hash_one((scope, &id));
        Self(Names { scope: scope.to_owned(), id, part, chunk, hash }.into())
    }

    pub(crate) fn identity(&self) -> Identity<'_> {
        identity([self.scope(), self.id()])
    }
}

/// A container's scope and id, with `None` for an empty name. On some processors, comparing two empty strings
/// costs as much as a cache miss, since their pointers are dangling.
type Identity<'a> = [Option<&'a str>; 2];

fn identity(names: [&str; 2]) -> Identity<'_> {
    names.map(|name| Some(name).filter(|name| !name.is_empty()))
}

impl Record {
    pub(crate) fn container_identity(&self) -> Identity<'_> {
        identity([&self.scope_key, &self.container_id])
    }

    /// Returns the container that the record is directly in, or `None` for cargo.
    pub fn container(&self) -> Option<Container> {
        let container = || Container::from_ids(&self.scope_key, &self.container_id, &self.part_id);
        self.carrier_key.is_empty().then(container)
    }

    /// Returns the record's chunk, going by its part id, or in the public world by its container id.
    pub fn chunk(&self) -> Option<Chunk> {
        chunk_of(&self.scope_key, &self.container_id, &self.part_id)
            .filter(|_| self.carrier_key.is_empty())
    }
}

fn chunk_of(scope: &str, id: &str, part: &str) -> Option<Chunk> {
    let number: u64 = id.strip_prefix(RUNTIME_PREFIX)?.parse().ok()?;
    let named = part.parse().ok().filter(|chunk: &Chunk| chunk.number(scope) == number);
    // A chunk of one of Nebula's hosted grids has the part id `GRID/c/x/y/z`, and its number is a hash.
    let is_packed = || scope.is_empty() && !part.contains("/c/");
    named.or_else(|| is_packed().then(|| Chunk::unpack(number)))
}

impl Default for Container {
    fn default() -> Self {
        Self::root()
    }
}

impl PartialEq for Container {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.hash == other.0.hash && self.identity() == other.identity())
    }
}

impl Eq for Container {}

impl PartialOrd for Container {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Container {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl Hash for Container {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// One line, with its own text quoted and escaped.
impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.chunk, self.id()) {
            (Some(chunk), _) => write!(f, "the chunk {chunk}")?,
            (None, "") => f.write_str("the root container")?,
            (None, id) => write!(f, "the container {id:?}")?,
        }
        match self.scope() {
            "" => Ok(()),
            scope => write!(f, " of the scope {scope:?}"),
        }
    }
}

impl fmt::Debug for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
