//! The world file.
//!
//! The first part of the input chooses the check. The others are the file's sections, which get their
//! compression and checksums here, or else there is one that is a whole file.

pub(crate) mod format;
pub(crate) mod trips;

use everstate::{
    file::{FileErrorKind, MAGIC},
    session::Settings,
};

use self::trips::Trip;
use crate::{
    Target,
    engine::{Build, Node},
    game::{BUILD, earlier, play},
    parts,
};

pub const TARGET: Target = Target { run, seeds, heap_mib: 256 };

const CHECKS: u8 = 4;

fn run(input: &[u8]) {
    let mut parts = parts::split(input).peekable();
    let check = parts.next().and_then(|part| part.first()).map_or(0, |byte| byte % CHECKS);
    let file = match parts.next_if(|part| part.starts_with(&MAGIC[..2])) {
        Some(whole) => whole.to_vec(),
        None => format::assemble(parts),
    };
    let records = match trips::records(&file) {
        Ok(records) => records,
        Err(error) if check == 0 && matches!(error.kind, FileErrorKind::Damaged { .. }) => {
            return assert!(Trip::of(&file).is_err(), "a load takes a file of which {error}");
        }
        Err(_) => return,
    };
    if check >= 2 {
        return trips::play_on(&file, &records, check == 3);
    }
    if let Ok(trip) = Trip::of(&file) {
        trip.assert_keeps(&records);
        // Entities that are taken straight from their columns end up just as whole records do.
        let twin = if check == 0 { format::of_records(&records) } else { trip.file.clone() };
        trip.assert_same(&Trip::again(&twin));
    }
}

/// Saves of today's build and of the earlier one.
pub(crate) fn samples() -> [Vec<u8>; 4] {
    let sample = |build: &'static Build, populate: fn(&mut Node)| {
        let mut node = Node::open(build, Settings::server());
        populate(&mut node);
        for _ in 0..3 {
            node.run_frame();
        }
        let file = trips::save(&mut node);
        let report = Trip::of(&file).unwrap().report;
        assert!(report.restored > 3 && report.unreadable.is_empty(), "{report:?}");
        file
    };
    [
        sample(&BUILD, |node| play::populate(node, 2)),
        sample(&BUILD, |node| play::populate(node, 40)),
        sample(&BUILD, play::populate_more),
        sample(&earlier::BUILD, earlier::populate),
    ]
}

fn seeds() -> Vec<Vec<u8>> {
    let samples = samples();
    let mut seeds = vec![parts::join(&[vec![0], samples[0].clone()])];
    for sections in samples.iter().map(|sample| format::sections(sample)) {
        trips::records(&format::assemble(sections.iter().map(Vec::as_slice))).unwrap();
        seeds.extend(
            (0..CHECKS).map(|check| parts::join(&[&[vec![check]], &sections[..]].concat())),
        );
    }
    seeds
}
