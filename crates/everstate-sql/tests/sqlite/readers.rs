use std::ops::ControlFlow;

use everstate::{
    record::Record,
    store::{Claim, Select},
};

use crate::{
    batches,
    calls::{all, assert_fails, save},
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
fn large_reads_select_what_the_selection_includes() {
    batches::assert_reads_select_what_the_selection_includes(&World::new().url());
}

#[test]
fn many_groups_are_read_in_order_across_pages() {
    batches::assert_many_groups_are_read_in_order_across_pages(&World::new().url());
}
