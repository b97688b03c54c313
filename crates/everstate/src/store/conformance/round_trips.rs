//! A store returns each record as it was written, to the bit.

use std::slice;

use super::subject::Subject;
use crate::{
    blob,
    record::{Epoch, Layout, MAX_KEY_SIZE, Record, Reference},
};

super::cases![
    every_field_is_inserted_and_replaced,
    odd_text_is_kept,
    odd_floats_are_kept,
    the_largest_state_is_kept,
    extreme_values_are_kept_or_refused_by_name,
    versions_count_past_the_largest_signed_number,
    the_last_version_does_not_wrap,
];

/// A record in which no two fields are alike, so that swapped fields are detected.
fn full(key: &str, text: &str) -> Record {
    let layout = serde_json::json!({ "Chest": { "note": text } });
    Record {
        key: key.into(),
        prefab_id: 2,
        prefab_name: format!("{text}prefab"),
        scene_id: u32::MAX,
        scope_key: format!("scope{text}"),
        container_id: format!("{text}container"),
        part_id: format!("part{text}"),
        carrier_key: format!("{text}carrier"),
        position: [1.5, -2.0, 3.1],
        rotation: [0.1, 0.2, 0.3, 0.4],
        velocity: [-7.0, 8.0, 9.0],
        epoch: Epoch::FIRST,
        server_driven: true,
        owned: false,
        name: text.into(),
        state: (0..=255).collect(),
        version: 0,
        saved_at: 0,
        saved_by: format!("worker{text}"),
        parent_key: format!("{text}parent"),
        replicated: false,
        layout: Some(Layout::from_json(&layout.to_string()).unwrap()),
        references: vec![
            Reference::new("Chest.owner", u32::MAX, key),
            Reference::new(text, 0, "another"),
        ],
    }
}

/// Floats are compared by their bits, since NaN differs from itself and zero equals minus zero.
#[track_caller]
fn assert_same(mut stored: Record, mut offered: Record) {
    let [stored_bits, offered_bits] = [&mut stored, &mut offered].map(|record| {
        let pose = [&record.position[..], &record.rotation, &record.velocity].concat();
        (record.position, record.rotation, record.velocity) = Default::default();
        Vec::from_iter(pose.into_iter().map(f32::to_bits))
    });
    assert_eq!(stored_bits, offered_bits);
    assert_eq!(stored, offered);
}

#[track_caller]
fn assert_kept(subject: &mut Subject<'_>, mut record: Record) {
    subject.commit(slice::from_ref(&record), &[]).unwrap();
    subject.close();
    let stored = subject.get(&record.key);
    (record.version, record.saved_at) = (stored.version, stored.saved_at);
    assert_same(stored, record);
}

fn every_field_is_inserted_and_replaced(subject: &mut Subject<'_>) {
    let owned = Record { owned: true, ..full("a", "two") };
    for record in [full("a", "one"), Record::new("a"), owned, Record::new("b")] {
        assert_kept(subject, record);
    }
}

fn odd_text_is_kept(subject: &mut Subject<'_>) {
    let long = "é".repeat(MAX_KEY_SIZE / 2);
    for text in [
        "héllo ✓🚀\u{feff}\u{10ffff}",
        "'; DROP TABLE records; -- \"\\%_",
        " \t\r\n\u{1b}[2J\u{9b} ",
        "007",
        "1e3",
        "NULL",
        &long,
    ] {
        assert_kept(subject, full(text, text));
    }
}

fn odd_floats_are_kept(subject: &mut Subject<'_>) {
    let record = Record {
        position: [f32::NAN, -0.0, f32::INFINITY],
        rotation: [f32::MAX, f32::MIN, f32::from_bits(1), 7.038_531e-26],
        velocity: [f32::NEG_INFINITY, f32::from_bits(0xffc0_1234), 0.1],
        ..Record::new("a")
    };
    assert_kept(subject, record);
    // Negative zeros compare equal to the defaults, which a store may leave out.
    let (position, rotation) = ([0.0, -0.0, 0.0], [-0.0, 0.0, 0.0, 1.0]);
    assert_kept(subject, Record { position, rotation, velocity: position, ..Record::new("a") });
}

fn the_largest_state_is_kept(subject: &mut Subject<'_>) {
    let mut record = Record::new("a");
    record.state = Vec::from_iter(0..251).repeat(blob::MAX_SIZE / 250);
    record.state.truncate(blob::MAX_SIZE);
    subject.commit(slice::from_ref(&record), &[]).unwrap();
    subject.close();
    assert!(subject.get("a").state == record.state, "the state differs");
}

/// Not every database has unsigned 64-bit integers, every date, or NUL in text.
fn extreme_values_are_kept_or_refused_by_name(subject: &mut Subject<'_>) {
    let extremes = [
        (i64::MAX as u64, 0, ""),
        (1 << 63, 0, ""),
        (u64::MAX, 0, ""),
        (1, i64::MIN, ""),
        (1, i64::MAX, ""),
        (1, 0, "a\0b"),
    ];
    for (index, (version, saved_at, text)) in extremes.into_iter().enumerate() {
        let record = Record {
            version,
            saved_at,
            epoch: Epoch(0),
            ..full(&format!("extreme-{index}"), text)
        };
        let before = subject.all();
        match subject.import(slice::from_ref(&record)) {
            Ok(_) => assert_same(subject.get(&record.key), record),
            Err(error) => {
                assert!(error.to_string().contains(&record.key), "{error}");
                assert_eq!(subject.all(), before);
            }
        }
    }
}

fn versions_count_past_the_largest_signed_number(subject: &mut Subject<'_>) {
    let first = i64::MAX.cast_unsigned() - 1;
    let mut outcome = subject.import(&[Record { version: first, ..Record::new("old") }]).map(drop);
    for version in first..first + 4 {
        if let Err(error) = outcome {
            return assert!(error.to_string().contains("\"old\""), "{error}");
        }
        assert_eq!(subject.get("old").version, version);
        outcome = subject.save("old", 1);
    }
}

fn the_last_version_does_not_wrap(subject: &mut Subject<'_>) {
    let record = Record { version: u64::MAX, ..Record::new("ancient") };
    let imported = subject.import(&[record]);
    let before = subject.all();
    let error = imported.and_then(|_| subject.save("ancient", 1));
    assert!(error.unwrap_err().to_string().contains("ancient"));
    assert_eq!(subject.all(), before);
}
