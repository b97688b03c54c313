//! A store's journal entries, history pieces and notes.
//!
//! The first part of the input has three bytes: the check, a point for it, and a bit for each point that has been
//! thinned away. Each other part is a row of the [`tables`].

mod tables;

use std::ops::ControlFlow;

use everstate::{
    history::{
        Point, Rewind,
        tools::{Bookmark, Rewinding, changes_of, erase_past, read_at},
    },
    record::Record,
    store::{MemoryStore, Select, Store, journal},
};

use self::tables::{KEYS, SAMPLE};
use crate::{Target, comparison::assert_same, parts};

pub const TARGET: Target = Target { run, seeds, heap_mib: 32 };

const CHECKS: [fn(&mut MemoryStore, Point); 6] = [upkeep, select, list, compare, rewind, erase];

fn run(input: &[u8]) {
    let mut parts = parts::split(input);
    if let Some(&[check, point, thinned, ..]) = parts.next() {
        let mut store = SAMPLE.store(parts, thinned);
        CHECKS[usize::from(check) % CHECKS.len()](&mut store, SAMPLE.point(point));
    }
}

/// Folding and thinning end, and change nothing that a read of the present sees.
fn upkeep(store: &mut MemoryStore, point: Point) {
    let present = store.records();
    journal::thin(store);
    journal::fold_all(store).unwrap();
    journal::thin(store);
    assert_same(&store.records(), &present);
    past(store, point, Select::All);
}

/// A selection of the past has just those records of the whole past that it includes.
fn select(store: &mut MemoryStore, point: Point) {
    let Some(all) = past(store, point, Select::All) else { return };
    let key = [key(point)];
    for select in [Select::Keys(&key), Select::ChildrenOf(&key), Select::InScope("")] {
        let included = Vec::from_iter(all.iter().filter(|record| select.includes(record)).cloned());
        assert_same(&past(store, point, select).unwrap(), &included);
    }
}

/// A record's changes come from the latest to the oldest.
fn list(store: &mut MemoryStore, point: Point) {
    let mut points = Vec::new();
    _ = changes_of(store, &key(point), |info, _, _| points.push(info.point));
    assert!(points.is_sorted_by(|later, earlier| later > earlier));
}

fn compare(store: &mut MemoryStore, point: Point) {
    if let Ok(Some(bookmark)) = Bookmark::at(store, Some(point)) {
        _ = bookmark.changes(store, None, 100);
    }
}

/// A rewind that fails changes no record.
fn rewind(store: &mut MemoryStore, point: Point) {
    let present = store.records();
    let whole = Rewind::to(point);
    let rewind = if point.0.is_multiple_of(2) { whole } else { whole.keys([key(point)]) };
    if let std::task::Poll::Ready(Err(_)) = Rewinding::new(rewind).advance(store) {
        assert_same(&store.records(), &present);
    }
}

/// Nothing is left of a key whose past has been erased.
fn erase(store: &mut MemoryStore, _: Point) {
    let deleted = KEYS[2];
    if erase_past(store.journal().unwrap(), &[deleted.into()]).is_ok() {
        _ = changes_of(store, deleted, |info, _, _| panic!("{info:?} still has {deleted}"));
    }
}

fn key(point: Point) -> String {
    KEYS[point.0 as usize % KEYS.len()].into()
}

fn past(store: &mut MemoryStore, point: Point, select: Select<'_>) -> Option<Vec<Record>> {
    let mut records = Vec::new();
    let read = read_at(store, point, (select, ""), &mut |record| {
        records.push(record);
        ControlFlow::Continue(())
    });
    assert!(records.is_sorted_by(|one, next| one.key < next.key));
    read.ok().map(|()| records)
}

fn seeds() -> Vec<Vec<u8>> {
    let mut store = SAMPLE.store(SAMPLE.parts.iter().map(Vec::as_slice), 0);
    let worlds = (0..8).map(|point| past(&mut store, SAMPLE.point(point), Select::All).unwrap());
    let records = Vec::from_iter(worlds.flatten());
    assert!(records.iter().all(|record| record.damage().is_none()));
    assert!(KEYS.iter().all(|key| records.iter().any(|record| record.key == *key)));

    let headers = (0..CHECKS.len() as u8).flat_map(|check| [[check, 1, 0], [check, 4, 0b1101]]);
    headers.map(|header| parts::join(&[&[header.to_vec()], &SAMPLE.parts[..]].concat())).collect()
}
