//! Taking the authority over keys.

use super::subject::{Subject, record, stale};
use crate::{
    record::{Epoch, Record},
    store::{Claim, StoreError},
};

super::cases![
    a_claim_raises_the_epoch_and_changes_nothing_else,
    a_claim_of_a_vacant_key_makes_no_record,
    a_claim_starts_above_a_tombstone,
    a_claim_fails_if_the_key_changed_since_the_read,
    the_last_epoch_cannot_be_claimed,
];

fn a_claim_raises_the_epoch_and_changes_nothing_else(subject: &mut Subject<'_>) {
    let old = Record { state: vec![1, 0, 0], version: 31, saved_at: 5, ..record("a", 9) };
    subject.import(std::slice::from_ref(&old)).unwrap();
    assert_eq!(subject.claim(&[Claim::record(&old)]).unwrap(), [10]);
    let epoch = Epoch(10);
    assert_eq!(subject.get("a"), Record { epoch, ..old });
    assert_eq!(stale(subject.save("a", 9)), ("a".into(), 9, 10));
    subject.save("a", 10).unwrap();
}

fn a_claim_of_a_vacant_key_makes_no_record(subject: &mut Subject<'_>) {
    let [a, b] = [Claim::vacant("a"), Claim::vacant("b")];
    assert_eq!(subject.claim(&[]).unwrap(), [0; 0]);
    assert_eq!(subject.claim(&[b]).unwrap(), [1]);
    assert_eq!(subject.claim(&[b, a]).unwrap(), [2, 1]);
    assert_eq!(subject.all(), []);

    assert_eq!(stale(subject.save("b", 1)), ("b".into(), 1, 2));
    assert_eq!(stale(subject.delete("b", 1)), ("b".into(), 1, 2));
    subject.commit(&[record("b", 2)], &[("a", 1)]).unwrap();
    assert_eq!(subject.get("b").version, 1);
}

fn a_claim_starts_above_a_tombstone(subject: &mut Subject<'_>) {
    subject.delete("a", 7).unwrap();
    assert_eq!(subject.claim(&[Claim::vacant("a")]).unwrap(), [8]);
    assert_eq!(stale(subject.delete("a", 7)), ("a".into(), 7, 8));
    subject.save("a", 8).unwrap();
}

fn a_claim_fails_if_the_key_changed_since_the_read(subject: &mut Subject<'_>) {
    let world = ["claimed", "deleted", "quiet", "saved"].map(Record::new);
    subject.commit(&world, &[]).unwrap();
    let [claimed, deleted, quiet, saved] = world.map(|record| subject.get(&record.key));
    subject.claim(&[Claim::record(&claimed)]).unwrap();
    let saves = [record("saved", 1), record("created", 1)];
    subject.commit(&saves, &[("deleted", 1)]).unwrap();
    let before = subject.all();

    for late in [
        Claim::record(&claimed),
        Claim::record(&deleted),
        Claim::record(&saved),
        Claim::vacant("created"),
    ] {
        let result = subject.claim(&[Claim::record(&quiet), Claim::vacant("new"), late]);
        assert!(
            matches!(&result, Err(StoreError::Changed(key)) if key == late.key),
            "{late:?} gave {result:?}"
        );
        assert_eq!(subject.all(), before);
    }
    assert_eq!(subject.claim(&[Claim::vacant("new")]).unwrap(), [1]);
}

fn the_last_epoch_cannot_be_claimed(subject: &mut Subject<'_>) {
    let saves = [record("saved", u32::MAX)];
    subject.commit(&saves, &[("deleted", u32::MAX)]).unwrap();
    let saved = subject.get("saved");
    for claim in [Claim::record(&saved), Claim::vacant("deleted")] {
        let result = subject.claim(&[claim]);
        assert!(
            matches!(&result, Err(StoreError::LastEpoch(key)) if key == claim.key),
            "{claim:?} gave {result:?}"
        );
    }
    assert_eq!(subject.all(), [saved]);
}
