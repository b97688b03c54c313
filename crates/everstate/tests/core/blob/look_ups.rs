//! Looking into a blob without its types.

use std::borrow::Cow;

use everstate::blob::{self, chunk, entry};

use crate::fixture::blob_of;

fn sample() -> Vec<u8> {
    blob_of(&[("A.x", b"one"), ("A#state", b"two"), ("A.x", b"three"), ("B.empty", b"")])
}

#[test]
fn the_constants_are_those_of_the_format() {
    assert_eq!(
        (blob::VERSION, blob::STATE_SUFFIX, blob::MAX_SIZE),
        (1, "#state", 16 * 1024 * 1024)
    );
}

#[test]
fn finds_the_first_of_a_name_without_copying() {
    let blob = sample();
    let mut found = [None, None];
    let allocations =
        allocation_counter::measure(|| found = [entry(&blob, "A.x"), chunk(&blob, "A")]);
    assert!(matches!(found, [Some(Cow::Borrowed(b"one")), Some(Cow::Borrowed(b"two"))]));
    assert_eq!(allocations.count_total, 0);
}

#[test]
fn an_empty_payload_is_not_an_absent_one() {
    assert_eq!(entry(&sample(), "B.empty").as_deref(), Some(&[][..]));
}

#[test]
fn finds_none_under_an_absent_name() {
    let blob = sample();
    for name in ["", "A", "a.x", "A.xx", "A."] {
        assert_eq!(entry(&blob, name), None, "{name}");
    }
    for component in ["", "B", "A#state", "A.x"] {
        assert_eq!(chunk(&blob, component), None, "{component}");
    }
}

#[test]
fn finds_none_in_an_empty_or_newer_blob() {
    let mut blob = sample();
    blob[0] = 0;
    assert!(entry(&blob, "A.x").is_some());
    blob[0] = 2;
    for blob in [&blob[..], &[], &[1, 0, 0]] {
        assert_eq!((entry(blob, "A.x"), chunk(blob, "A")), (None, None));
    }
}

#[test]
fn finds_what_lies_wholly_before_a_cut() {
    let blob = sample();
    for cut in 0..=blob.len() {
        assert_eq!(entry(&blob[..cut], "A.x").as_deref(), (cut >= 13).then_some(&b"one"[..]));
        assert_eq!(chunk(&blob[..cut], "A").as_deref(), (cut >= 27).then_some(&b"two"[..]));
    }
}

#[test]
fn the_count_decides_where_the_entries_end() {
    let mut blob = sample();
    blob[1] = 1;
    assert_eq!(chunk(&blob, "A"), None);
}
