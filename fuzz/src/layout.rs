//! Layouts, and values that are read through one: as today's types, and as JSON. Also the schema file.
//!
//! The input is a [record](record_parts), or else a schema file.

use std::sync::LazyLock;

use everstate::{
    evolution::{SchemaFile, Survey},
    inspect::Inspector,
    record::{Layout, Record},
};

use crate::{
    Target,
    file::{
        self, format,
        trips::{self, Trip},
    },
    game::{BUILD, earlier},
    parts, record_parts,
};

pub const TARGET: Target = Target { run, seeds, heap_mib: 512 };

static SCHEMA: LazyLock<SchemaFile> = LazyLock::new(|| SchemaFile::of(&BUILD.registry));

/// The key of an entity that is there to be referred to.
const OTHER: &str = "b";

fn run(input: &[u8]) {
    let Some(record) = record_parts::parse(parts::split(input)) else {
        if let Ok(schema) = SchemaFile::from_bytes(input) {
            compare_schemas(&schema);
        }
        return;
    };
    if let Some(layout) = &record.layout {
        assert_eq!(Layout::from_json(layout.as_json()).as_ref(), Ok(layout));
    }
    let mut survey = Survey::default();
    survey.add(&record);
    SCHEMA.changes_for(&survey).iter().for_each(|change| _ = change.to_string());
    inspect(&record);

    let records = [record, Record::new(OTHER)];
    let file = format::of_records(&records);
    let Ok(trip) = Trip::of(&file) else {
        return;
    };
    trip.assert_keeps(&records);
    if trip.report.unreadable.is_empty() {
        match input.len() % 2 {
            0 => trip.assert_same(&Trip::again(&trip.file)),
            _ => trips::play_on(&file, &records, false),
        }
    }
}

fn compare_schemas(other: &SchemaFile) {
    for (new, old) in [(&*SCHEMA, other), (other, &*SCHEMA)] {
        new.changes_since(old).iter().for_each(|change| _ = change.to_string());
    }
}

/// Checks that setting an entry to its own JSON leaves that JSON the same. An entry with a fault is exempt: it is
/// shown as its raw bytes, which are no value of its type.
fn inspect(record: &Record) {
    let (mut inspector, mut edited) = (Inspector::default(), record.clone());
    for entry in inspector.entries(record).unwrap_or_default() {
        if inspector.set(&mut edited, &entry.name, &entry.json).is_ok() && entry.fault.is_none() {
            assert_eq!(inspector.entry(&edited, &entry.name).unwrap().unwrap().json, entry.json);
        }
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let mut files = Vec::from(file::samples());
    files.remove(1);
    // This one has the fields that today's build does not know, and has kept.
    files.push(Trip::of(files.last().unwrap()).unwrap().file);
    let records = files.iter().flat_map(|file| trips::records(file).unwrap());
    let schemas =
        [&BUILD, &earlier::BUILD].map(|build| SchemaFile::of(&build.registry).to_string().into());
    records.map(seed).chain(schemas).collect()
}

fn seed(mut record: Record) -> Vec<u8> {
    if !record.key.contains(':') {
        record.key = "a".into();
    }
    let keys = record.references.iter_mut().map(|reference| &mut reference.key);
    let keys = keys.chain([&mut record.parent_key, &mut record.carrier_key]);
    keys.filter(|key| !key.is_empty()).for_each(|key| *key = OTHER.into());
    record_parts::spell(record)
}
