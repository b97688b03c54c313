use std::ops::ControlFlow;

use everstate::{
    record::Record,
    store::{Claim, Select},
};

use crate::{
    calls::{all, assert_fails, read, save},
    world::World,
};

#[test]
fn a_missing_store_is_an_error_and_stays_missing() {
    let world = World::new();
    let opened = everstate_sql::open_read_only(&world.url());
    assert_fails(opened, &["world.db", "does not exist"]);
    assert!(world.files().is_empty());
}

#[test]
fn a_reader_cannot_write_and_leaves_nothing_behind() {
    let world = World::with(&["a"]);
    let before = world.files();
    let mut reader = world.reader();
    assert_eq!(all(&mut *reader).len(), 1);
    let cause = &["only for reading"];
    assert_fails(save(&mut *reader, [Record::new("b")]), cause);
    assert_fails(reader.claim(&[Claim::vacant("b")]), cause);
    assert_fails(reader.import(&mut [].into_iter()), cause);
    assert_fails(reader.purge(), cause);
    drop(reader);
    assert!(world.files() == before);
}

#[test]
fn a_reader_sees_one_cut_while_writers_come_and_go() {
    let keys = ["a", "b"].map(String::from);
    for select in [Select::All, Select::Keys(&keys)] {
        for starts_live in [false, true] {
            let world = World::with(&["a", "b"]);
            let mut live = starts_live.then(|| world.open());
            let mut reader = world.reader();
            let mut versions = Vec::new();
            let mut interfere = |record: Record| {
                versions.push(record.version);
                let mut writer = live.take().unwrap_or_else(|| world.open());
                save(&mut *writer, keys.iter().map(Record::new)).unwrap();
                ControlFlow::Continue(())
            };
            reader.read(select, &mut interfere).unwrap();
            assert_eq!(versions, [1, 1]);
            assert_eq!(all(&mut *reader)[1].version, 3);
        }
    }
}

#[test]
fn several_groups_are_read_in_order_across_pages() {
    let world = World::new();
    // Their rows lie in the reverse order of their keys.
    let mut records = (0..70_000).rev().map(|number| {
        let mut record = Record::new(format!("{number:05}"));
        record.parent_key = (number % 50).to_string();
        Ok(record)
    });
    everstate_sql::import(&world.url(), &mut records).unwrap();
    let parents = Vec::from_iter((1..50).map(|number| number.to_string()));
    let found = read(&mut *world.reader(), Select::ChildrenOf(&parents)).unwrap();
    let expected =
        (0..70_000).filter(|number| number % 50 != 0).map(|number| format!("{number:05}"));
    assert!(found.len() > 65_536 && found.into_iter().map(|record| record.key).eq(expected));
}
