use std::fs;

use everstate::{
    place::Container,
    record::Record,
    store::{Claim, Select},
};

use crate::{
    calls::{assert_fails, holding, read, save},
    world::World,
};

#[test]
fn a_damaged_row_is_named_by_key_and_column() {
    for (column, value) in [
        ("epoch", "-1"),
        ("scene_id", "4294967296"),
        ("prefab_id", "65536"),
        ("owned", "2"),
        ("name", "CAST(x'ff' AS TEXT)"),
        ("key", "CAST(x'6368657374ff' AS TEXT)"),
        ("position", "x'00'"),
        ("rotation", "zeroblob(17)"),
        ("layout_id", "404"),
        ("layout_id", "7"),
        ("refs", "'[{'"),
    ] {
        let world = World::with(&["barrel", "chest"]);
        let damage = format!(
            "INSERT INTO layouts VALUES (7, 'not JSON');
             UPDATE records SET {column} = {value} WHERE key = 'chest'"
        );
        world.sql().execute_batch(&damage).unwrap();
        let mut store = world.open();
        for select in [Select::All, Select::UnownedIn(&[Container::root()])] {
            let place = format!("column {column} of \"chest");
            assert_fails(read(&mut *store, select), &[&place]);
        }
        let others = read(&mut *store, Select::Keys(&["barrel".into()]));
        assert_eq!(others.unwrap().len(), 1);
    }
}

#[test]
fn a_key_with_a_damaged_epoch_is_not_written_over() {
    let world = World::with(&["chest"]);
    let damage = "UPDATE records SET epoch = -1; INSERT INTO vacant_keys VALUES ('gone', 1, '?')";
    world.sql().execute_batch(damage).unwrap();
    let mut store = world.open();
    let saved = save(&mut *store, [Record::new("chest")]);
    assert_fails(saved, &["column epoch of \"chest\""]);
    let claimed = store.claim(&[Claim::vacant("gone")]);
    assert_fails(claimed, &["column kind of \"gone\""]);
}

#[test]
fn a_cut_or_overwritten_file_is_refused() {
    let world = World::new();
    let records = (0..200).map(|index| holding(&index.to_string(), [7; 100]));
    save(&mut *world.open(), records).unwrap();
    let whole = fs::read(world.path()).unwrap();
    for page in (4096..whole.len()).step_by(4096) {
        fs::write(world.path(), &whole[..page]).unwrap();
        world.assert_refused("is damaged");

        let mut zeroed = whole.clone();
        zeroed[page..page + 4096].fill(0);
        fs::write(world.path(), zeroed).unwrap();
        world.assert_refused("is damaged");
    }
}

#[test]
fn a_missing_table_is_refused() {
    let world = World::with(&["a"]);
    world.sql().execute_batch("DROP TABLE records").unwrap();
    world.assert_refused("no table records");
}
