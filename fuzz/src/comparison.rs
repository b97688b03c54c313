//! Compares records as their JSON would, in which NaN equals itself and zero has a sign.

use everstate::record::Record;

pub(crate) fn is_same(one: &Record, other: &Record) -> bool {
    let bits = |record: &Record| {
        let [position, velocity] = [record.position, record.velocity].map(|v| v.map(f32::to_bits));
        (position, record.rotation.map(f32::to_bits), velocity)
    };
    (one == other && bits(one) == bits(other)) || json(one) == json(other)
}

#[track_caller]
pub(crate) fn assert_same(ours: &[Record], theirs: &[Record]) {
    assert_eq!(ours.len(), theirs.len(), "{ours:#?} {theirs:#?}");
    for (ours, theirs) in ours.iter().zip(theirs) {
        assert!(is_same(ours, theirs), "{}\nis not\n{}", json(ours), json(theirs));
    }
}

pub(crate) fn json(record: &Record) -> String {
    serde_json::to_string(record).unwrap()
}
