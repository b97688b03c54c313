//! The blob, and the values in it.
//!
//! The input is a blob. Each of the first two marks in it stands for a long run of bytes, which brings
//! continuation entries within reach.

use std::sync::LazyLock;

use everstate::{
    Handle,
    blob::{self, Applied, EntityState, StateError},
};

use crate::{
    Target,
    game::{Bag, Body, Diary, Health, Scalars, Task, play},
    parts,
};

pub const TARGET: Target = Target { run, seeds, heap_mib: 32 };

static RUN: [u8; 65_500] = [b'~'; 65_500];

type Components = (Scalars, Bag, Body, Diary, Health, Task);

/// A blob, and the targets of its references.
type Written = (Vec<u8>, Vec<blob::Target>);

static SAMPLE: LazyLock<Written> =
    LazyLock::new(|| write(&play::components(Handle { index: 1, generation: 1 })));

fn run(input: &[u8]) {
    let blob = Vec::from_iter(parts::split(input).take(3)).join(&RUN[..]);
    let (entries, read) = (blob::entries(&blob), read(&blob, &SAMPLE.1));
    assert_eq!(entries.is_ok(), read.is_ok());
    let (Ok(entries), Ok((components, _))) = (entries, read) else {
        _ = blob::chunk(&blob, "Health");
        return;
    };
    if let Some(last) = entries.last() {
        let first =
            entries.iter().find(|entry| entry.name == last.name).map(|entry| &entry.payload);
        assert_eq!(blob::entry(&blob, last.name).as_ref(), first);
    }

    let written = write(&components);
    let (again, applied) = self::read(&written.0, &written.1).unwrap();
    assert_eq!((applied.failed, applied.unknown), (vec![], vec![]));
    assert_eq!(write(&again), written);
}

fn read(blob: &[u8], targets: &[blob::Target]) -> Result<(Components, Applied), StateError> {
    let mut all = Components::default();
    let (a, b, c, d, e, f) = &mut all;
    let mut state = EntityState::new();
    let applied = state.with_targets(targets.to_vec()).read_from(blob, &mut [a, b, c, d, e, f])?;
    Ok((all, applied))
}

fn write((a, b, c, d, e, f): &Components) -> Written {
    let mut state = EntityState::new();
    let blob = state.write(&[a, b, c, d, e, f]).expect("what was read can be written");
    (blob, state.targets().to_vec())
}

fn seeds() -> Vec<Vec<u8>> {
    let mut long = Components::default();
    long.1.map = [&[0; 9], &RUN[..], &[0; 60]].concat();
    let (long, _) = write(&long);
    let start = long.iter().position(|&byte| byte == RUN[0]).unwrap();
    assert!(long[start..].starts_with(&RUN));
    let long = parts::join(&[long[..start].to_vec(), long[start + RUN.len()..].to_vec()]);
    vec![SAMPLE.0.clone(), write(&Components::default()).0, long]
}
