//! Fills a store's tables: the rows and the points from a sample, and the rest from parts of an input.
//!
//! ```text
//! entry: e | its point | bytes
//! piece: p | its first point | its last point | bytes
//! note:  n | its name | NUL | JSON
//! ```

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    slice,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use everstate::{
    history::{Point, tools::name_point},
    place::Pose,
    record::Record,
    store::{
        Journal, MemoryStore, Select, StoreError,
        journal::{Access, Link, Origin, Span, Tables, fold_all},
    },
};

use crate::game::trading::{self, Badge, Purse};

/// The keys of the sample's entities. The last has been deleted.
pub(super) const KEYS: [&str; 3] = ["ada", "adam", "bo"];

const NOTES: [&str; 5] = ["caps", "erasures", "game", "names", "recalls"];

pub(super) static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let journal: &mut dyn Journal = &mut play();
    journal.run(Access::Read, |transaction| Sample::read(transaction.tables)).unwrap()
});

/// What a short game has left in its store.
pub(super) struct Sample {
    rows: Vec<(Record, Option<Link>)>,
    points: usize,
    writer: i64,
    pub(super) parts: Vec<Vec<u8>>,
}

impl Sample {
    fn read(tables: &mut dyn Tables) -> Result<Self, StoreError> {
        let (mut rows, mut parts) = (Vec::new(), Vec::new());
        tables.rows(Select::All, "", &mut |record, link| {
            rows.push((record, link));
            ControlFlow::Continue(())
        })?;
        let (tail, byte) = (tables.extents()?[0], |point: Point| point.0 as u8 - 1);
        for (point, bytes) in tables.entries(tail.writer, tail.span)? {
            parts.push([&[b'e', byte(point)], &bytes.unwrap()[..]].concat());
        }
        for piece in tables.pieces(Point(0))? {
            let header = [b'p', byte(piece.span.first), byte(piece.span.last)];
            parts.push([&header, &tables.piece(piece.id)?.unwrap()[..]].concat());
        }
        for name in NOTES {
            let note = tables.note(name)?;
            parts.extend(note.map(|json| [b"n", name.as_bytes(), &[0], &json].concat()));
        }
        Ok(Self { rows, points: tables.points()?.len(), writer: tail.writer, parts })
    }

    pub(super) fn point(&self, byte: u8) -> Point {
        Point((usize::from(byte) % self.points) as u64 + 1)
    }

    /// `thinned` has a bit for each of the first points, which is set if that point is gone. The latest stays.
    pub(super) fn store<'a>(
        &self,
        parts: impl Iterator<Item = &'a [u8]>,
        thinned: u8,
    ) -> MemoryStore {
        let (mut store, parts) = (MemoryStore::shared(running_clock()), Vec::from_iter(parts));
        let gone = (0..8).filter(|&bit| thinned >> bit & 1 == 1 && bit + 1 < self.points as u64);
        let gone = Vec::from_iter(gone.map(|bit| Point(bit + 1)));
        let filled = store.transact(Access::Upkeep, &mut |transaction| {
            self.fill(transaction.tables, &parts)?;
            transaction.tables.delete_points(&gone)
        });
        filled.unwrap();
        store
    }

    fn fill(&self, tables: &mut dyn Tables, parts: &[&[u8]]) -> Result<(), StoreError> {
        for (record, link) in &self.rows {
            tables.write(slice::from_ref(record), &[], *link)?;
        }
        let mut entries = BTreeMap::new();
        for part in parts {
            match **part {
                [b'e', point, ref bytes @ ..] => _ = entries.insert(self.point(point), bytes),
                [b'p', one, other, ref bytes @ ..] => {
                    let (one, other) = (self.point(one), self.point(other));
                    tables
                        .add_piece(Span { first: one.min(other), last: one.max(other) }, bytes)?;
                }
                [b'n', ref note @ ..] => {
                    let mut halves = note.splitn(2, |&byte| byte == 0);
                    let name = String::from_utf8_lossy(halves.next().unwrap_or_default());
                    tables.set_note(&name, halves.next())?;
                }
                _ => {}
            }
        }
        for _ in 0..self.points {
            let info = tables.add_point(Origin::Checkpoint)?;
            if let Some(bytes) = entries.get(&info.point) {
                tables.add_entry(self.writer, info, bytes)?;
            }
        }
        Ok(())
    }
}

/// A clock that gains a second at each reading, so that points age and a tail comes to be due for folding.
fn running_clock() -> impl Fn() -> Duration + Send + Sync {
    let readings = AtomicU64::new(0);
    move || trading::NOW + Duration::from_secs(readings.fetch_add(1, Relaxed))
}

/// Leaves pieces from saves, a fold and a delete, and then a tail.
fn play() -> MemoryStore {
    let mut store = trading::new_store();
    let mut node = trading::open(&store).unwrap();
    let [ada, adam, bo] = trading::create(&mut node, KEYS);
    for turn in 0..7_u8 {
        let purse = node.world.get_mut::<Purse>(ada).unwrap();
        (purse.coins, purse.friend) = (turn.into(), Some(if turn < 3 { bo } else { adam }));
        node.world.get_mut::<Purse>(adam).unwrap().name.push('m');
        node.session.set_pose(ada, Some(Pose::at([turn.into(), 0.0, 1.0])));
        match turn {
            1 => node.world.insert(bo, Badge(1)),
            2 => node.session.set_parent(bo, Some(adam)),
            3 => node.despawn(bo),
            4 => fold_all(&mut store).unwrap(),
            _ => {}
        }
        trading::save(&mut node);
    }
    name_point(&mut store, "launch", Some(&Point(2).into())).unwrap();
    store
}
