//! Makes typed reads of a world. A read by an index finds what a scan finds, and no read finds a letter.

use std::time::Duration;

use everstate::{
    read::{Read, Row},
    session::Event,
};

use super::{SCOPE, open, sample, spell};
use crate::{
    Target,
    engine::Node,
    game::trading::{Badge, Gift, Purse},
};

pub const TARGET: Target = Target { run: |input| _ = run(input), seeds, heap_mib: 64 };

/// How long after its first tick a session starts to build the index.
const UPKEEP_DELAY: Duration = Duration::from_secs(5);

/// Returns how many rows the read by an index has found.
fn run(input: &[u8]) -> Option<usize> {
    let (store, mut node) = open(input)?;
    node.run_frame();
    node.now += UPKEEP_DELAY;
    for _ in 0..4 {
        node.run_frame();
    }
    let everything = Read::all().with_optional::<Badge>().with_optional::<Gift>();
    let [indexed, scanned] = equal_reads(input.len());
    let [everything, indexed, scanned] = answer(&mut node, [everything, indexed, scanned])?;

    let records = store.records();
    for row in &everything {
        let is_mail =
            records.iter().any(|found| found.key == row.key() && found.scope_key == SCOPE);
        assert!(!is_mail, "{row:?} is in the mailbox");
        _ = (row.get::<Badge, ()>(), row.get::<Gift, ()>());
    }
    let keys = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| row.key().to_owned()));
    assert_eq!(keys(&indexed), keys(&scanned));
    Some(indexed.len())
}

/// One question, as a read by an index and as a scan.
fn equal_reads(choice: usize) -> [Read; 2] {
    let (all, purse) = (|| Read::all().with::<Purse>(), |row: &Row| row.get::<Purse, ()>());
    match choice % 3 {
        0 => [
            all().within(Purse::COINS, 1..).highest(Purse::COINS).limit(2),
            all()
                .highest_by(move |row| Some(purse(row)?.coins).filter(|&coins| coins >= 1))
                .limit(2),
        ],
        1 => [
            all().lowest(Purse::WEIGHT).limit(1),
            all().lowest_by(move |row| Some(purse(row)?.weight)).limit(1),
        ],
        _ => [
            all().equal(Purse::NAME, "ada"),
            all().filter(move |row| purse(row).is_some_and(|purse| purse.name == "ada")),
        ],
    }
}

/// Returns the rows of each read, unless one has failed.
fn answer<const N: usize>(node: &mut Node, reads: [Read; N]) -> Option<[Vec<Row>; N]> {
    let (ids, mut answers) = (reads.map(|read| node.session.read(read)), Vec::new());
    for _ in 0..16 {
        for event in node.run_frame() {
            match event {
                Event::Read { id, rows, .. } => answers.push((id, rows.ok()?)),
                // A read waits for the changes before it to be saved.
                Event::SaveFailed(_) => return None,
                _ => {}
            }
        }
        if answers.len() == N {
            return Some(
                ids.map(|id| answers.extract_if(.., |found| found.0 == id).next().unwrap().1),
            );
        }
    }
    panic!("a read has no answer");
}

fn seeds() -> Vec<Vec<u8>> {
    let (traders, letters) = sample();
    let mut seeds = vec![spell(&traders)];
    seeds.extend(letters.iter().map(|letter| spell(traders.iter().chain(letter))));
    assert!(seeds.iter().all(|seed| run(seed) > Some(0)));
    seeds
}
