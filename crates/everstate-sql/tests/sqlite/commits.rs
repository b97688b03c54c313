use std::fs;

use everstate::{
    record::{Layout, Record},
    store::{Claim, conformance},
};

use crate::{
    batches,
    calls::{all, assert_fails, holding, save},
    world::World,
};

#[test]
fn conforms() {
    let world = World::new();
    conformance::run(|name| everstate_sql::open(world.file(name).to_str().unwrap()));
}

#[test]
fn a_failure_halfway_changes_nothing_and_the_retry_writes_everything() {
    // The three differ in how much SQLite undoes by itself.
    for how in ["FAIL", "ABORT", "ROLLBACK"] {
        let world = World::new();
        let mut store = world.open();
        let start = [holding("player", "sword"), holding("chest", "")];
        save(&mut *store, start).unwrap();
        let before = all(&mut *store);
        let trigger = format!(
            "CREATE TRIGGER fault BEFORE UPDATE ON records WHEN old.key = 'chest'
             BEGIN SELECT RAISE({how}, 'out of luck'); END"
        );
        world.sql().execute_batch(&trigger).unwrap();

        let mut moved = [holding("player", ""), holding("chest", "sword")];
        moved[0].layout = Some(Layout::from_json(r#"{"new": 1}"#).unwrap());
        let refused = save(&mut *store, moved.clone());
        assert_fails(refused, &["\"chest\"", "out of luck"]);
        assert_eq!(all(&mut *store), before);

        world.sql().execute_batch("DROP TRIGGER fault").unwrap();
        save(&mut *store, moved.clone()).unwrap();
        let [chest, player] = all(&mut *world.reader()).try_into().unwrap();
        assert_eq!((&*chest.state, chest.version), (&b"sword"[..], 2));
        assert_eq!((&*player.state, player.version), (&b""[..], 2));
        assert_eq!(player.layout, moved[0].layout);
    }
}

#[test]
fn large_claims_are_those_of_a_store_in_memory() {
    batches::assert_claims_are_those_of_a_store_in_memory(&World::new().url());
}

#[test]
fn each_layout_is_stored_once() {
    let world = World::new();
    let records = Vec::from_iter((0..2200).map(|index| {
        let mut record = Record::new(format!("{index:04}"));
        let json = format!(r#"{{"kind": {}}}"#, index % 1100);
        record.layout = Some(Layout::from_json(&json).unwrap());
        record
    }));
    for _ in 0..2 {
        save(&mut *world.open(), records.clone()).unwrap();
    }
    let count = "SELECT count(*) FROM layouts";
    assert_eq!(world.sql().query_row(count, [], |row| row.get(0)), Ok(1100));
    let stored = all(&mut *world.open()).into_iter();
    let offered = records.into_iter().map(|record| record.layout);
    assert!(stored.map(|record| record.layout).eq(offered));
}

#[test]
fn the_files_stop_growing() {
    let world = World::new();
    let mut store = world.open();
    // States of several pages fill the log within a hundred checkpoints. These are 25 MB in all.
    for round in (0..=255).chain(0..=255) {
        save(&mut *store, [holding("a", vec![round; 50_000])]).unwrap();
    }
    let [database, log] =
        ["world.db", "world.db-wal"].map(|name| fs::metadata(world.file(name)).unwrap().len());
    assert!(database < 250_000, "{database}");
    // The log ends with the checkpoint that passes 1,000 pages. Where that falls varies from run to run,
    // since a checkpoint leaves out the pages that its time and its checksum happen not to change.
    assert!(log < 1050 * 4096, "{log}");
}

#[test]
fn a_large_claim_stays_in_the_log_until_the_next_write() {
    let world = World::new();
    save(&mut *world.open(), (0..2000).map(|number| holding(&number.to_string(), [7; 3000])))
        .unwrap();
    let (mut store, before) = (world.open(), fs::read(world.path()).unwrap());
    let records = all(&mut *store);
    store.claim(&Vec::from_iter(records.iter().map(Claim::record))).unwrap();
    assert!(fs::read(world.path()).unwrap() == before);
    assert!(all(&mut *world.reader()).iter().all(|record| record.epoch.0 == 2));
    store.release(&["0".into()]).unwrap();
    assert!(fs::read(world.path()).unwrap() != before);
}

#[cfg(unix)]
#[test]
fn a_commit_to_a_deleted_or_replaced_file_fails() {
    let world = World::with(&["a"]);
    let mut store = world.open();
    fs::remove_file(world.path()).unwrap();
    assert_fails(save(&mut *store, [Record::new("b")]), &["deleted"]);
    fs::write(world.path(), "another").unwrap();
    assert_fails(save(&mut *store, [Record::new("b")]), &["replaced"]);
}
