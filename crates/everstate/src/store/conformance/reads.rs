//! Which records a read returns, and in what order.

use std::ops::ControlFlow;

use super::subject::{Subject, checkpoint, record};
use crate::{record::Record, store::Select};

super::cases![
    a_new_store_is_empty,
    every_selection_is_in_byte_order,
    selections_choose_their_records,
    thousands_of_keys_can_be_selected,
    a_visitor_can_stop,
    a_read_is_one_cut,
];

fn child(key: &str, parent: &str) -> Record {
    Record { parent_key: parent.into(), ..Record::new(key) }
}

fn a_new_store_is_empty(subject: &mut Subject<'_>) {
    assert_eq!(subject.all(), []);
}

fn every_selection_is_in_byte_order(subject: &mut Subject<'_>) {
    // A collation by number, case, language or UTF-16 would each give another order.
    let sorted = ["010", "10", "9", "B", "a", "a ", "b", "é", "\u{ff5e}", "🚀"];
    let keys = Vec::from_iter(sorted.iter().rev().map(|&key| key.to_owned()));
    let parents = ["q", "p"].map(String::from);
    let children = keys.iter().zip(parents.iter().cycle());
    let records = Vec::from_iter(children.map(|(key, parent)| child(key, parent)));
    subject.commit(&records, &[]).unwrap();
    for select in [Select::All, Select::Keys(&keys), Select::ChildrenOf(&parents)] {
        assert_eq!(subject.keys(select), sorted, "{select:?}");
    }
}

fn selections_choose_their_records(subject: &mut Subject<'_>) {
    let player = Record { owned: true, ..child("player", "ship") };
    let family = [child("hat", "player"), child("sail", "ship"), player];
    subject.commit(&family, &[]).unwrap();
    subject.save("ship", 1).unwrap();

    let keys = ["ship", "absent", "ship", "", "HAT", "%", "hat\0"].map(String::from);
    assert_eq!(subject.keys(Select::Keys(&keys)), ["ship"]);
    assert_eq!(subject.keys(Select::ChildrenOf(&keys)), ["player", "sail"]);
    assert_eq!(subject.read(Select::Keys(&[])), []);
    assert_eq!(subject.read(Select::ChildrenOf(&[])), []);

    let moves = [child("hat", "ship"), child("sail", "")];
    subject.commit(&moves, &[]).unwrap();
    assert_eq!(subject.keys(Select::ChildrenOf(&keys)), ["hat", "player"]);
}

fn thousands_of_keys_can_be_selected(subject: &mut Subject<'_>) {
    subject.commit(&[child("7", "39999")], &[]).unwrap();
    let keys = Vec::from_iter((0..40_000).map(|number| number.to_string()));
    assert_eq!(subject.keys(Select::Keys(&keys)), ["7"]);
    assert_eq!(subject.keys(Select::ChildrenOf(&keys)), ["7"]);
}

fn a_visitor_can_stop(subject: &mut Subject<'_>) {
    let records = [child("a", "p"), child("b", "p")];
    subject.commit(&records, &[]).unwrap();
    let keys = ["a", "b", "p"].map(String::from);
    for select in [Select::All, Select::Keys(&keys), Select::ChildrenOf(&keys)] {
        let mut seen = Vec::new();
        let mut stop = |record: Record| {
            seen.push(record.key);
            ControlFlow::Break(())
        };
        subject.store().read(select, &mut stop).unwrap();
        assert_eq!(seen, ["a"], "{select:?}");
        subject.save("z", 1).unwrap();
    }
}

fn a_read_is_one_cut(subject: &mut Subject<'_>) {
    let both = [record("a", 1), record("b", 1)];
    subject.commit(&both, &[]).unwrap();
    let Some(mut other) = subject.second_writer() else {
        return;
    };
    for select in [Select::All, Select::Keys(&["a", "b"].map(String::from))] {
        let mut versions = Vec::new();
        let mut interfere = |record: Record| {
            versions.push(record.version);
            other.commit(&checkpoint(&both, &[])).unwrap();
            ControlFlow::Continue(())
        };
        subject.store().read(select, &mut interfere).unwrap();
        assert_eq!(versions, [versions[0]; 2], "{select:?}");
    }
}
