//! What the dashboard remembers of one cut: a small row for each record, and no values.

mod builder;
mod cache;
mod geography;
mod successor;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::ControlFlow,
};

use anyhow::Result;
use everstate::{
    history::tools::Bookmark,
    place::Container,
    record::{Layout, Record},
};

use self::cache::RecordCache;
pub(super) use self::{builder::Builder, geography::Grid};
use crate::stats::Stats;

/// A map whose items rows refer to by index.
pub(super) type Table<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// A record's index in the order in which the source was read.
pub(super) type RowId = u32;

/// The most bytes of any one text that are remembered or shown. A whole key fits.
const MAX_TEXT_SIZE: usize = everstate::record::MAX_KEY_SIZE;

#[derive(Default)]
pub(super) struct Index {
    pub(super) rows: Vec<Row>,
    /// By [`Kind::id`].
    pub(super) kinds: Table<String, Kind>,
    /// By the `savedBy` of their records.
    pub(super) savers: Table<String, Saver>,
    /// By [`container_key`].
    pub(super) homes: Table<String, ContainerInfo>,
    /// By their scope, and the id of their container.
    pub(super) areas: Table<(String, String), Area>,
    pub(super) layouts: Table<Option<Layout>, Usage>,
    /// The [`digest`] of the target of each reference, and the row that has it.
    pub(super) references: Vec<(u64, RowId)>,
    pub(super) grid: Option<Grid>,
    pub(super) stats: Stats,
    /// The point of a store's history that the index is of.
    pub(super) bookmark: Option<Bookmark>,
    /// The rotations that are not the identity, in row order.
    rotations: Vec<(RowId, [f32; 4])>,
    text: String,
    by_key: Vec<RowId>,
    /// The compressed records. Only a world file's index keeps them.
    cache: Option<RecordCache>,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// The offset in the index's text of the row's concatenated [`Texts`], and the size of each.
    text: usize,
    sizes: [u16; 4],
    /// Relative to the origin of `home`, which keeps it precise in a distant chunk.
    position: [f32; 3],
    /// The container that the row's own record names.
    pub(super) container: u32,
    /// The container that the entity is in: that of its topmost parent or carrier, if it has one.
    pub(super) home: u32,
    pub(super) kind: u32,
    pub(super) saver: u32,
    pub(super) layout: u32,
    pub(super) is_owned: bool,
    /// Whether the entity has a position on the map.
    pub(super) is_placed: bool,
    saved: Saved,
}

/// What a later index needs of a row's record, if that has not changed.
#[derive(Clone, Copy)]
struct Saved {
    position: [f32; 3],
    has_pose: bool,
    size: u32,
    at: i64,
}

pub(super) struct Texts<'a> {
    pub(super) key: &'a str,
    pub(super) name: &'a str,
    pub(super) parent: &'a str,
    pub(super) carrier: &'a str,
}

/// A prefab, or for entities with none, a set of components.
pub(super) struct Kind {
    pub(super) prefab: String,
    /// The prefab, or else the components with the rarest first.
    pub(super) label: String,
    pub(super) records: u32,
    /// The total size of the records' state blobs.
    pub(super) bytes: u64,
}

#[derive(Default)]
pub(super) struct Saver {
    pub(super) records: u32,
    /// The time of the latest save, in Unix milliseconds.
    pub(super) saved_at: i64,
}

/// A container that has records.
pub(super) struct ContainerInfo {
    pub(super) container: Container,
    /// The number of records, including cargo.
    pub(super) records: u32,
    pub(super) area: u32,
    origin: [f64; 3],
}

/// What one map shows: the root and the chunks of a scope, or one other container. No record says
/// where such a container is in its scope.
#[derive(Default)]
pub(super) struct Area {
    pub(super) records: u32,
    /// The rows that have a position on the map.
    pub(super) points: Vec<RowId>,
    /// The homes that are chunks.
    pub(super) chunks: Vec<u32>,
}

/// Totals for the records that share one layout, or that have none.
pub(super) struct Usage {
    /// A hash of the layout, so that it is the same in every index.
    pub(super) id: String,
    pub(super) components: Vec<String>,
    pub(super) records: u32,
    /// The total size of the records' state blobs.
    pub(super) bytes: u64,
    place: geography::Place,
    /// The kind of this layout's records that have no prefab.
    kind: Option<u32>,
}

impl Index {
    pub(super) fn texts(&self, row: RowId) -> Texts<'_> {
        let Row { text: mut end, sizes, .. } = self.rows[row as usize];
        let [key, name, parent, carrier] = sizes.map(|size| {
            end += usize::from(size);
            &self.text[end - usize::from(size)..end]
        });
        Texts { key, name, parent, carrier }
    }

    pub(super) fn find(&self, key: &str) -> Option<RowId> {
        self.search(key).ok().map(|at| self.by_key[at])
    }

    /// Returns the row that follows a key's row. For a store this also works for a key that has been deleted.
    pub(super) fn after(&self, key: &str) -> RowId {
        match self.search(key) {
            Ok(at) => self.by_key[at] + 1,
            Err(at) => self.by_key.get(at).copied().unwrap_or(self.rows.len() as RowId),
        }
    }

    /// Returns a row's position in the coordinates of its area.
    pub(super) fn position(&self, row: &Row) -> [f64; 3] {
        let origin = self.homes[row.home as usize].origin;
        [0, 1, 2].map(|axis| origin[axis] + f64::from(row.position[axis]))
    }

    pub(super) fn home_of(&self, container: &Container) -> Option<usize> {
        let mut key = String::new();
        container_key(container.scope(), container.id(), &mut key);
        self.homes.get_index_of(&key)
    }

    /// Calls `visit` with the records of these ascending rows. Does nothing unless the source is a world file.
    pub(super) fn read_cached(
        &self,
        rows: &[RowId],
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let Some(cache) = &self.cache else { return Ok(()) };
        cache.read(rows, |row, mut record| {
            let layout = self.layouts.get_index(self.rows[row as usize].layout as usize);
            record.layout = layout.and_then(|(layout, _)| layout.clone());
            visit(record)
        })
    }

    fn search(&self, key: &str) -> Result<usize, usize> {
        self.by_key.binary_search_by(|&row| self.texts(row).key.cmp(key))
    }
}

fn container_key(scope: &str, id: &str, key: &mut String) {
    key.clear();
    key.extend([scope, "\0", id]);
}

pub(super) fn digest(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

pub(super) fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_SIZE)]
}
