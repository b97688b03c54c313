//! What the dashboard remembers of one cut: a small row for each record, and no values.

mod builder;
mod geography;
mod shelf;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::ControlFlow,
};

use anyhow::Result;
use everstate::{
    place::Container,
    record::{Layout, Record},
};

use self::shelf::Shelf;
pub(super) use self::{builder::Builder, geography::Grid};
use crate::stats::Stats;

/// Rows refer to an item by its place in the table.
pub(super) type Table<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// A record's place in the order of the source.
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
    pub(super) homes: Table<String, Home>,
    /// By their scope, and the id of their container.
    pub(super) areas: Table<(String, String), Area>,
    pub(super) layouts: Table<Option<Layout>, Usage>,
    /// The [`digest`] of the target of each reference, and the row that has it.
    pub(super) references: Vec<(u64, RowId)>,
    pub(super) grid: Option<Grid>,
    pub(super) stats: Stats,
    text: String,
    by_key: Vec<RowId>,
    /// Only a world file has one.
    shelf: Option<Shelf>,
}

pub(super) struct Row {
    /// Where its [`Texts`] start, end to end, and the size of each.
    text: usize,
    sizes: [u16; 4],
    /// From the origin of its home, which keeps it exact in a far chunk.
    position: [f32; 3],
    /// The container that its record names.
    pub(super) container: u32,
    /// The container that it is in, along with whatever it hangs from.
    pub(super) home: u32,
    pub(super) kind: u32,
    pub(super) saver: u32,
    pub(super) layout: u32,
    pub(super) is_owned: bool,
    /// Whether it has a place on the map.
    pub(super) is_placed: bool,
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
    /// Of state.
    pub(super) bytes: u64,
}

#[derive(Default)]
pub(super) struct Saver {
    pub(super) records: u32,
    /// In Unix milliseconds.
    pub(super) saved_at: i64,
}

/// A container that has records.
pub(super) struct Home {
    pub(super) container: Container,
    /// With cargo.
    pub(super) records: u32,
    pub(super) area: u32,
    origin: [f64; 3],
}

/// What one map shows: the root and the chunks of a scope, or one other container. No record says
/// where such a container is in its scope.
#[derive(Default)]
pub(super) struct Area {
    pub(super) records: u32,
    /// The rows that are placed.
    pub(super) points: Vec<RowId>,
    /// The homes that are chunks.
    pub(super) chunks: Vec<u32>,
}

/// A layout, or the lack of one.
pub(super) struct Usage {
    /// The same in every index.
    pub(super) id: String,
    pub(super) components: Vec<String>,
    pub(super) records: u32,
    /// Of state.
    pub(super) bytes: u64,
    place: geography::Place,
    /// That of its records that have no prefab.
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

    /// The row after that of a key. In a store, it is also right for a key that has gone.
    pub(super) fn after(&self, key: &str) -> RowId {
        match self.search(key) {
            Ok(at) => self.by_key[at] + 1,
            Err(at) => self.by_key.get(at).copied().unwrap_or(self.rows.len() as RowId),
        }
    }

    /// In the space of its area.
    pub(super) fn position(&self, row: &Row) -> [f64; 3] {
        let origin = self.homes[row.home as usize].origin;
        [0, 1, 2].map(|axis| origin[axis] + f64::from(row.position[axis]))
    }

    pub(super) fn home_of(&self, container: &Container) -> Option<usize> {
        let mut key = String::new();
        container_key(container.scope(), container.id(), &mut key);
        self.homes.get_index_of(&key)
    }

    /// Shows `visit` the records of these rows, which are in order, if it is a world file's index.
    pub(super) fn shelved(
        &self,
        rows: &[RowId],
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let Some(shelf) = &self.shelf else { return Ok(()) };
        shelf.read(rows, |row, mut record| {
            let layout = self.layouts.get_index(self.rows[row as usize].layout as usize);
            record.layout = layout.and_then(|it| it.0.clone());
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
