//! Changing records that are not in play. A store that cannot be mended passes each case.

use std::fmt::Debug;

use super::subject::{Subject, record, stale};
use crate::{
    record::Record,
    store::{Claim, StoreError},
};

super::cases![
    a_mending_saves_and_deletes_at_the_same_epoch,
    a_record_is_held_until_its_release,
    a_writer_that_has_closed_holds_nothing,
    one_held_or_changed_record_fails_a_whole_mending,
    a_claim_of_what_was_read_before_a_mending_fails,
];

/// The key and the holder of a record that must have been refused.
#[track_caller]
pub(super) fn held(result: Result<impl Debug, StoreError>) -> (String, String) {
    match result {
        Err(StoreError::Held { key, worker }) => (key, worker),
        other => panic!("expected a held record, got {other:?}"),
    }
}

/// Stores records that nobody holds, and reads them back. Returns `None` if the store cannot be mended.
fn at_rest<const N: usize>(subject: &mut Subject<'_>, keys: [&str; N]) -> Option<[Record; N]> {
    subject.store().mend(&[], &[]).ok()?;
    subject.import(&keys.map(|key| record(key, 3))).unwrap();
    Some(keys.map(|key| subject.get(key)))
}

fn touch(subject: &mut Subject<'_>, key: &str) -> Result<(), StoreError> {
    let record = subject.get(key);
    subject.store().mend(&[record], &[])
}

fn a_mending_saves_and_deletes_at_the_same_epoch(subject: &mut Subject<'_>) {
    let Some([a, b]) = at_rest(subject, ["a", "b"]) else { return };
    let new = Record { state: vec![1, 0, 0], carrier_key: "ship".into(), ..a };
    subject.store().mend(std::slice::from_ref(&new), &[b]).unwrap();
    let [stored] = subject.all().try_into().unwrap();
    assert!(stored.saved_at > 0);
    assert_eq!(stored, Record { version: 2, saved_at: stored.saved_at, ..new });
    assert_eq!(stale(subject.save("b", 3)), ("b".into(), 3, 3));
    touch(subject, "a").unwrap();
}

fn a_record_is_held_until_its_release(subject: &mut Subject<'_>) {
    let Some([claimed, borrowed, _]) = at_rest(subject, ["claimed", "borrowed", "saved"]) else {
        return;
    };
    subject.claim(&[Claim::record(&claimed)]).unwrap();
    subject.store().hold(&["borrowed".into(), "unknown".into()]).unwrap();
    subject.commit(&[record("saved", 3), record("new", 1)], &[]).unwrap();
    assert_eq!(subject.get("borrowed"), borrowed);

    for key in ["claimed", "borrowed", "saved", "new"] {
        assert_eq!(held(touch(subject, key)), (key.into(), String::new()));
        let before = subject.all();
        subject.store().release(&[key.into(), "unknown".into()]).unwrap();
        assert_eq!(subject.all(), before);
        touch(subject, key).unwrap();
    }
}

fn a_writer_that_has_closed_holds_nothing(subject: &mut Subject<'_>) {
    let Some([]) = at_rest(subject, []) else { return };
    subject.save("a", 1).unwrap();
    subject.close();
    subject.save("b", 1).unwrap();
    touch(subject, "a").unwrap();
    held(touch(subject, "b"));
}

fn one_held_or_changed_record_fails_a_whole_mending(subject: &mut Subject<'_>) {
    let keys = ["quiet", "held", "claimed", "saved", "deleted"];
    let Some([quiet, in_play, changed @ ..]) = at_rest(subject, keys) else { return };
    subject.claim(&[Claim::record(&changed[0])]).unwrap();
    subject.commit(&[record("held", 3), record("saved", 3)], &[("deleted", 3)]).unwrap();
    subject.store().release(&["claimed".into(), "saved".into()]).unwrap();
    let (before, quiet) = (subject.all(), [quiet]);

    assert_eq!(held(subject.store().mend(&[in_play], &quiet)).0, "held");
    for late in changed.into_iter().chain([record("unknown", 1)]) {
        let late = [late];
        for (saves, deletes) in [(&quiet, &late), (&late, &quiet)] {
            let result = subject.store().mend(saves, deletes);
            let is_named = matches!(&result, Err(StoreError::Changed(key)) if *key == late[0].key);
            assert!(is_named, "{} gave {result:?}", late[0]);
        }
    }
    assert_eq!(subject.all(), before);
}

fn a_claim_of_what_was_read_before_a_mending_fails(subject: &mut Subject<'_>) {
    let Some(seen) = at_rest(subject, ["saved", "deleted"]) else { return };
    subject.store().mend(&seen[..1], &seen[1..]).unwrap();
    for record in &seen {
        assert!(matches!(subject.claim(&[Claim::record(record)]), Err(StoreError::Changed(_))));
    }
}
