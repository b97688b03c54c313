//! Large reads and claims, which have fast paths, against the plain rules. Each check takes an empty store.

use std::ops::ControlFlow;

use everstate::{
    place::Container,
    record::{Epoch, Record},
    store::{Claim, MemoryStore, Select, Store},
};
use everstate_sql::{
    __private::{Presence, watch},
    import, open, open_read_only,
};
use fastrand::Rng;

use crate::calls::{all, read};

fn key(number: usize) -> String {
    format!("{number:05}")
}

/// The name of a group. Some names are empty, some are the start of others, and some need escapes.
fn name(number: usize) -> String {
    match number % 50 {
        0 => String::new(),
        1 => format!("{}\0\"é", number + 1),
        _ => number.to_string(),
    }
}

fn container(number: usize) -> Container {
    Container::from_ids(&name(number % 2 * 2), &name(number / 2), "")
}

/// Draws the numbers below `count` in stretches, of which some are full, some sparse and some empty.
fn stretches(rng: &mut Rng, count: usize, length: usize) -> Vec<usize> {
    let (mut numbers, mut percent) = (Vec::new(), 100);
    for number in 0..count {
        if rng.usize(..length) == 0 {
            percent = [0, 5, 50, 95, 100, 100][rng.usize(..6)];
        }
        numbers.extend((rng.u8(..100) < percent).then_some(number));
    }
    rng.shuffle(&mut numbers);
    numbers
}

pub(crate) fn assert_reads_select_what_the_selection_includes(url: &str) {
    const GROUPS: usize = 300;
    let mut rng = Rng::with_seed(1);
    let mut records = Vec::from_iter((0..4000).map(|number| Record::new(key(number))));
    for record in &mut records {
        let home = container(rng.usize(..GROUPS));
        (record.scope_key, record.container_id) = (home.scope().into(), home.id().into());
        record.owned = rng.u8(..4) == 0;
        record.parent_key = name(rng.usize(..GROUPS));
        record.carrier_key = if rng.u8(..20) == 0 { name(rng.usize(..GROUPS)) } else { name(0) };
    }
    rng.shuffle(&mut records);
    import(url, &mut records.into_iter().map(Ok)).unwrap();
    let mut store = open_read_only(url).unwrap();
    let records = all(&mut *store);

    for round in 0..12 {
        let mut groups = stretches(&mut rng, GROUPS + 20, 20);
        groups.truncate([usize::MAX, 10, 1][round % 3]);
        let names = Vec::from_iter(groups.iter().copied().map(name));
        let containers = Vec::from_iter(groups.iter().copied().map(container));
        let keys = Vec::from_iter(stretches(&mut rng, 4100, 200).into_iter().map(key));
        let after = if round < 6 { String::new() } else { key(rng.usize(..4000)) };
        let scope = name(round % 2 * 2);
        let selections = [
            Select::ChildrenOf(&names),
            Select::CarriedBy(&names),
            Select::InContainers(&containers),
            Select::UnownedIn(&containers),
            Select::InScope(&scope),
            Select::Keys(&keys),
        ];
        for (index, select) in selections.into_iter().enumerate() {
            let included = Vec::from_iter(records.iter().filter(|record| select.includes(record)));
            assert_eq!(store.count(select).unwrap(), included.len() as u64);
            let (limit, mut found) = (if round % 4 == 3 { 1500 } else { usize::MAX }, Vec::new());
            let mut visit = |record| {
                found.push(record);
                if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            store.read_after(select, &after, &mut visit).unwrap();
            let expected = included.into_iter().filter(|record| record.key > after).take(limit);
            assert!(found.iter().eq(expected), "selection {index} of round {round}");
        }
    }
}

pub(crate) fn assert_many_groups_are_read_in_order_across_pages(url: &str) {
    // The rows lie in the reverse order of their keys.
    let mut records = (0..70_000).rev().map(|number| {
        let mut record = Record::new(key(number));
        record.parent_key = (number % 100).to_string();
        Ok(record)
    });
    import(url, &mut records).unwrap();
    let parents = Vec::from_iter((1..100).map(|number| number.to_string()));
    let found = read(&mut *open_read_only(url).unwrap(), Select::ChildrenOf(&parents)).unwrap();
    let expected = (0..70_000).filter(|number| number % 100 != 0).map(key);
    assert!(found.len() > 65_536 && found.into_iter().map(|record| record.key).eq(expected));
}

pub(crate) fn assert_claims_are_those_of_a_store_in_memory(url: &str) {
    const RECORDS: usize = 5000;
    let mut rng = Rng::with_seed(2);
    let keys = Vec::from_iter((0..RECORDS).map(key));
    let mut records = Vec::from_iter(keys.iter().map(Record::new));
    for record in &mut records {
        (record.epoch, record.version) = (Epoch(rng.u32(1..300)), rng.u64(1..));
    }
    rng.shuffle(&mut records);
    let (mut store, mut model) = (open(url).unwrap(), MemoryStore::new());
    store.import(&mut records.iter().cloned().map(Ok)).unwrap();
    model.import(&mut records.into_iter().map(Ok)).unwrap();
    let mut watcher = watch(url).unwrap();

    for round in 0..16 {
        let before = all(&mut model);
        let numbers = match round {
            0 | 1 => Vec::from_iter(0..RECORDS),
            _ => stretches(&mut rng, RECORDS, 100),
        };
        let mut claims = Vec::from_iter(numbers.iter().map(|&at| Claim::record(&before[at])));
        let (place, vacant) = (rng.usize(..claims.len()), format!("{}+", key(numbers[0])));
        let [mut raised, mut saved] = [(); 2].map(|()| before[numbers[place]].clone());
        raised.epoch.0 += 1;
        saved.version -= 1;
        match round % 8 {
            0 => {}
            1 => claims[place] = Claim::record(&saved),
            2 => claims[place] = Claim::record(&raised),
            3 => claims[place] = Claim::vacant(&raised.key),
            4 => claims.push(claims[place]),
            5 => claims.insert(0, Claim::record(&raised)),
            6 => claims.push(Claim::record(&raised)),
            _ => claims.insert(place, Claim::vacant(&vacant)),
        }
        let [found, expected] = [store.claim(&claims), model.claim(&claims)]
            .map(|outcome| outcome.map_err(|error| error.to_string()));
        assert_eq!(expected.is_ok(), matches!(round % 8, 0 | 6 | 7));
        assert!(found == expected, "round {round}: {:?}", found.err());
        // A wrong checksum would show as a mark of damage.
        assert!(all(&mut *store) == all(&mut model), "round {round}");
        for number in (round..RECORDS).step_by(97) {
            let is_held = watcher.holder(&keys[number]).unwrap() == Presence::Server;
            assert_eq!(is_held, found.is_ok() && numbers.contains(&number), "round {round}");
        }
        store.release(&keys).unwrap();
    }
}
