//! Small files that grow as they are loaded.

use std::io::Cursor;

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Files, game};
use crate::files::format::assemble_version;

#[derive(Component, Stateful, Default)]
struct Shelf(#[persist] Vec<Jar>);

#[derive(Value, Default)]
struct Jar {
    label: Option<u8>,
    weight: u128,
}

/// Loads entities with one entry, each from a chunk of its own. Gives why any are held back.
fn load((entry, ty, value): (&str, &str, &[u8]), count: u32) -> Result<Vec<String>, String> {
    let header = format!(
        r#"{{"savedAt":0,"savedBy":"","entities":{count},"components":{{}},"metadata":""}}"#
    );
    let layout = format!(r#"{{"version":1,"components":{{"Shelf":{{"{entry}":{ty}}}}}}}"#);
    let rest = r#""prefabId":65535,"prefabName":"","replicated":false"#;
    let groups = format!(r#"[{{"layout":{layout},"entries":["{entry}"],{rest}}}]"#);
    let keys = [vec![1; 13], vec![0; count as usize - 1]].concat();
    let chunks = (0..count).map(|first| {
        let numbers = [0, first, 1, u32::MAX, value.len() as u32].map(u32::to_le_bytes);
        [numbers.as_flattened(), value, &[0; 4]].concat()
    });
    let start = [header.into(), vec![], groups.into(), keys];
    let file = assemble_version(1, &Vec::from_iter(start.into_iter().chain(chunks)));

    let mut game = game(|app| _ = app.track::<Shelf>());
    let server = game.serve(WorldSetup::server());
    let request = LoadFile::from_reader("a", Cursor::new(file)).limit(1 << 20);
    let loaded = game.load_file(server, request)?;
    Ok(loaded.unreadable.iter().map(|(_, cause)| cause.to_string()).collect())
}

/// So many jars with these further fields. They take no bytes unless the fields do.
fn jars(count: usize, more: &str) -> String {
    format!(r#"{{"array":[{{"struct":[["label",{{"array":["u8",0]}}]{more}]}},{count}]}}"#)
}

#[test]
fn types_plans_and_defaults_count_towards_the_limit() {
    let wide = |count| format!(r#"{{"option":{{"tuple":{:?}}}}}"#, vec!["u8"; count]);
    for (entry, ty, value) in [
        ("Shelf.unknown", wide(10_000), &[0][..]),
        ("Shelf.0", jars(1, &format!(r#",["lid",{}]"#, wide(1000))), &[0]),
        ("Shelf.0", jars(3000, ""), &[]),
    ] {
        assert_eq!(load((entry, &ty, value), 1), Ok(vec![]));
        let error = load((entry, &ty, value), 40).unwrap_err();
        assert_eq!(error, "its records take more than the limit of 1048576 bytes");
    }
}

#[test]
fn unknown_fields_of_no_bytes_count_as_items_of_no_bytes() {
    let held = load(("Shelf.0", &jars(1 << 20, r#",["lid",{"tuple":[]}]"#), &[]), 1).unwrap();
    assert!(held.len() == 1 && held[0].ends_with("it has too many parts to convert"), "{held:?}");
}
