use std::fs;

use everstate::{
    place::Container,
    record::Record,
    store::{Claim, Select},
};

use crate::{
    calls::{assert_fails, holding, read, save},
    checksums,
    world::World,
};

fn sql(world: &World) -> impl Fn(&str) {
    |sql| world.sql().execute_batch(sql).unwrap()
}

#[test]
fn a_change_to_any_column_marks_its_record_alone() {
    let world = World::new();
    checksums::assert_every_column_is_covered(&world.url(), &sql(&world));
}

#[test]
fn a_changed_layout_marks_its_records_and_no_new_save() {
    let world = World::new();
    checksums::assert_a_layout_is_covered_and_new_saves_are_sound(&world.url(), &sql(&world));
}

#[test]
fn neither_a_claim_nor_a_copy_makes_a_damaged_record_sound() {
    let (world, copy) = (World::new(), World::new());
    checksums::assert_damage_outlasts_claims_and_copies([&world.url(), &copy.url()], &sql(&world));
}

#[test]
fn an_operator_can_replace_or_delete_a_damaged_record() {
    let world = World::new();
    checksums::assert_an_operator_can_replace_or_delete_it(&world.url(), &sql(&world));
}

/// The manual specifies the checksum, and a change to it would have every stored record held back.
#[test]
fn the_checksum_and_the_total_are_those_that_the_manual_specifies() {
    use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

    let (world, mut record) = (World::new(), checksums::chest("a"));
    (record.epoch.0, record.version) = (5, 3);
    everstate_sql::import(&world.url(), &mut [Ok(record)].into_iter()).unwrap();
    let query = "SELECT checksum, total, key, scene_id, owned, server_driven, replicated, prefab_id, prefab_name,
        scope_key, container_id, part_id, carrier_key, parent_key, position, rotation, velocity, name, saved_at,
        saved_by, ?1, refs, state, point, at FROM records, writer, points";
    let layout = xxh3_64(checksums::LAYOUT.as_bytes()).cast_signed();
    let check = |row: &rusqlite::Row<'_>| {
        let hash = (2..23).fold(0, |seed, column| match row.get_ref_unwrap(column) {
            rusqlite::types::ValueRef::Integer(number) => {
                xxh3_64_with_seed(&number.to_le_bytes(), seed)
            }
            other => xxh3_64_with_seed(other.as_bytes().unwrap(), seed),
        });
        let weight = |table: &str, numbers: &[i64]| {
            xxh3_64(&Vec::from_iter(
                table.bytes().chain(numbers.iter().flat_map(|it| it.to_le_bytes())),
            )) | 1
        };
        let (point, at) = (row.get(23)?, row.get(24)?);
        let rows = [weight("a", &[]).wrapping_mul(3), weight("points", &[point, at])];
        let expected = [hash ^ (5 << 32) ^ 3, rows.into_iter().fold(0, u64::wrapping_add)];
        assert_eq!([row.get::<_, i64>(0)?, row.get(1)?], expected.map(u64::cast_signed));
        Ok(())
    };
    world.sql().query_row(query, [layout], check).unwrap();
}

#[test]
fn a_row_with_no_key_to_name_it_by_fails_the_read() {
    let world = World::with(&["barrel", "chest"]);
    sql(&world)("UPDATE records SET key = CAST(x'6368657374ff' AS TEXT) WHERE key = 'chest'");
    let mut store = world.open();
    assert_fails(read(&mut *store, Select::All), &["column key of \"chest"]);
    assert_eq!(read(&mut *store, Select::Keys(&["barrel".into()])).unwrap().len(), 1);
}

#[test]
fn a_cell_that_makes_no_sense_marks_its_record_and_names_its_column() {
    for (column, value) in [
        ("epoch", "-1"),
        ("scene_id", "4294967296"),
        ("prefab_id", "65536"),
        ("owned", "2"),
        ("name", "CAST(x'ff' AS TEXT)"),
        ("position", "x'00'"),
        ("rotation", "zeroblob(17)"),
        ("layout_id", "404"),
        ("layout_id", "7"),
        ("refs", "'[{'"),
    ] {
        let world = World::with(&["barrel", "chest"]);
        let damage = format!(
            "INSERT INTO layouts VALUES (7, 'not JSON', 0);
             UPDATE records SET {column} = {value} WHERE key = 'chest'"
        );
        world.sql().execute_batch(&damage).unwrap();
        let mut store = world.open();
        for select in [Select::All, Select::UnownedIn(&[Container::root()])] {
            let [barrel, chest] = read(&mut *store, select).unwrap().try_into().unwrap();
            assert!(chest.damage().unwrap().contains(&format!("column {column} ")), "{chest:?}");
            assert_eq!(barrel.damage(), None);
        }
    }
}

#[test]
fn a_key_with_a_damaged_epoch_is_not_written_over() {
    let world = World::with(&["chest"]);
    let damage = "UPDATE records SET epoch = -1; INSERT INTO vacant_keys (key, epoch, kind) VALUES ('gone', 1, '?')";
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
