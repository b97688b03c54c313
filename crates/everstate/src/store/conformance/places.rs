//! Selections by place, pages and counts.

use std::ops::ControlFlow;

use super::subject::Subject;
use crate::{
    place::{Chunk, Container},
    record::Record,
    store::Select,
};

super::cases![
    places_choose_their_records,
    a_record_that_moves_is_found_only_in_its_new_place,
    names_of_places_are_only_text,
    every_selection_can_be_paged_and_counted,
    thousands_of_containers_are_read_in_byte_order,
];

fn inside(key: &str, container: &Container) -> Record {
    Record {
        scope_key: container.scope().into(),
        container_id: container.id().into(),
        part_id: container.part().into(),
        ..Record::new(key)
    }
}

/// Checks both the keys that a read returns and the result of `count`.
#[track_caller]
fn assert_selects(subject: &mut Subject<'_>, select: Select<'_>, keys: &[&str]) {
    assert_eq!(subject.keys(select), keys, "{select:?}");
    assert_eq!(subject.store().count(select).unwrap(), keys.len() as u64, "{select:?}");
}

fn page(subject: &mut Subject<'_>, select: Select<'_>, after: &str, size: usize) -> Vec<String> {
    let mut keys = Vec::new();
    let mut keep = |record: Record| {
        keys.push(record.key);
        if keys.len() < size { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    subject.store().read_after(select, after, &mut keep).unwrap();
    keys
}

fn places_choose_their_records(subject: &mut Subject<'_>) {
    let hall = Container::named("hall");
    let other_hall = hall.in_scope("keep");
    let records = [
        inside("cart", &hall),
        Record { owned: true, ..inside("player", &hall) },
        Record { carrier_key: "cart".into(), ..inside("crate", &hall) },
        Record { carrier_key: "cart".into(), owned: true, ..Record::new("rider") },
        Record { carrier_key: "ghost".into(), ..inside("lamp", &other_hall) },
        inside("ghost", &other_hall),
        Record::new("weather"),
    ];
    subject.commit(&records, &[]).unwrap();

    let twice = [hall.clone(), hall, Container::named("empty")];
    assert_selects(subject, Select::InContainers(&twice), &["cart", "player"]);
    assert_selects(subject, Select::UnownedIn(&twice), &["cart"]);
    let others = [Container::root(), other_hall];
    assert_selects(subject, Select::UnownedIn(&others), &["ghost", "weather"]);
    let carriers = ["cart", "", "cart", "crate"].map(String::from);
    assert_selects(subject, Select::CarriedBy(&carriers), &["crate", "rider"]);
    assert_selects(subject, Select::InScope("keep"), &["ghost", "lamp"]);
    assert_selects(subject, Select::InScope(""), &["cart", "crate", "player", "rider", "weather"]);
    for select in [Select::InContainers(&[]), Select::CarriedBy(&[]), Select::InScope("kee")] {
        assert_selects(subject, select, &[]);
    }
}

fn a_record_that_moves_is_found_only_in_its_new_place(subject: &mut Subject<'_>) {
    let places = [Container::root(), Container::named("a"), Container::named("a").in_scope("b")];
    for now in &places {
        subject.commit(&[inside("cart", now)], &[]).unwrap();
        for place in places.chunks(1) {
            let keys: &[_] = if place[0] == *now { &["cart"] } else { &[] };
            assert_selects(subject, Select::InContainers(place), keys);
        }
    }
    let aboard = Record { carrier_key: "ship".into(), ..inside("cart", &places[2]) };
    subject.commit(&[aboard], &[]).unwrap();
    assert_selects(subject, Select::InContainers(&places), &[]);
    assert_selects(subject, Select::CarriedBy(&["ship".into()]), &["cart"]);
}

fn names_of_places_are_only_text(subject: &mut Subject<'_>) {
    // The long name does not compress, so it is too large for some indexes.
    let long = String::from_iter((1..2000_u64).map(|n| (n.pow(4) % 99_991).to_string()));
    let names = ["a", "A", "a\0b", "%", "1", "01", "[1]", "null", "'\"\\", "\u{1}0", "🚀", &long];
    let container = |name| Container::named(name).in_scope(name);
    for (index, name) in names.into_iter().enumerate() {
        let cargo = Record { carrier_key: name.into(), ..Record::new(format!("cargo {index}")) };
        subject.commit(&[inside(&index.to_string(), &container(name)), cargo], &[]).unwrap();
    }
    for (index, name) in names.into_iter().enumerate() {
        assert_selects(subject, Select::InContainers(&[container(name)]), &[&index.to_string()]);
        assert_selects(subject, Select::InScope(name), &[&index.to_string()]);
        assert_selects(subject, Select::CarriedBy(&[name.into()]), &[&format!("cargo {index}")]);
    }
}

fn every_selection_can_be_paged_and_counted(subject: &mut Subject<'_>) {
    let sorted = ["010", "10", "9", "B", "a", "a ", "b", "é", "\u{ff5e}", "🚀"];
    let keys = Vec::from_iter(sorted.iter().chain(&sorted).rev().map(|&key| key.to_owned()));
    let links = ["q", "p"].map(String::from);
    let places = links.each_ref().map(|name| Container::named(name));
    let placed = Vec::from_iter(sorted.iter().enumerate().map(|(index, key)| Record {
        parent_key: links[index % 2].clone(),
        ..inside(key, &places[index % 2])
    }));
    let carry = |old: &Record| Record { carrier_key: old.parent_key.clone(), ..old.clone() };
    let carried = Vec::from_iter(placed.iter().map(carry));
    for (records, select) in [
        (&placed, Select::All),
        (&placed, Select::Keys(&keys)),
        (&placed, Select::ChildrenOf(&links)),
        (&placed, Select::InContainers(&places)),
        (&placed, Select::UnownedIn(&places)),
        (&placed, Select::InScope("")),
        (&carried, Select::CarriedBy(&links)),
    ] {
        subject.commit(records, &[]).unwrap();
        assert_selects(subject, select, &sorted);
        let mut after = "";
        for expected in sorted.chunks(3) {
            assert_eq!(page(subject, select, after, 3), expected, "{select:?}");
            after = expected[expected.len() - 1];
        }
        assert_eq!(page(subject, select, after, 3), [""; 0], "{select:?}");
        assert_eq!(page(subject, select, "a\0", 2), ["a ", "b"], "{select:?}");
    }
}

fn thousands_of_containers_are_read_in_byte_order(subject: &mut Subject<'_>) {
    let chunks = Vec::from_iter((0..2001).map(|x| Container::chunk(Chunk::new(x, 0, 0))));
    // The first chunk has more records than a page, and the last chunk is not selected.
    let place = |index: usize| if index < 4002 { index % 2001 } else { 0 };
    let records = (0..5500).map(|index| inside(&index.to_string(), &chunks[place(index)]));
    subject.commit(&Vec::from_iter(records), &[]).unwrap();
    let chosen = (0..5500).filter(|&index| place(index) < 2000);
    let mut keys = Vec::from_iter(chosen.map(|index| index.to_string()));
    keys.sort();
    let select = Select::UnownedIn(&chunks[..2000]);
    assert!(subject.keys(select) == keys);
    assert!(page(subject, select, &keys[99], 2000) == keys[100..2100]);
    assert_eq!(subject.store().count(select).unwrap(), 5498);
    // A store may read a single group in smaller pages.
    let all = subject.keys(Select::All);
    assert!(all.len() == 5500 && subject.keys(Select::InScope("")) == all);
}
