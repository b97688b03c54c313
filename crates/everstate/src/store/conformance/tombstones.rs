//! Deletes, and how long they are remembered.

use super::subject::{Subject, checkpoint, record, stale};
use crate::store::Claim;

super::cases![
    a_late_save_does_not_bring_back_a_destroyed_entity,
    a_late_delete_does_not_remove_a_newer_entity,
    a_delete_can_be_repeated,
    a_save_above_a_tombstone_starts_a_new_record,
    a_purge_drops_only_tombstones,
    a_purge_keeps_what_another_writer_could_undo,
];

fn a_late_save_does_not_bring_back_a_destroyed_entity(subject: &mut Subject<'_>) {
    subject.save("a", 1).unwrap();
    let read = subject.get("a");
    subject.claim(&[Claim::record(&read)]).unwrap();
    subject.delete("a", 2).unwrap();
    for epoch in [1, 2] {
        assert_eq!(stale(subject.save("a", epoch)), ("a".into(), epoch, 2));
    }
    assert_eq!(subject.all(), []);
}

fn a_late_delete_does_not_remove_a_newer_entity(subject: &mut Subject<'_>) {
    subject.save("a", 1).unwrap();
    let read = subject.get("a");
    subject.claim(&[Claim::record(&read)]).unwrap();
    assert_eq!(stale(subject.delete("a", 1)), ("a".into(), 1, 2));
    assert_eq!(subject.get("a").version, 1);
}

fn a_delete_can_be_repeated(subject: &mut Subject<'_>) {
    for epoch in [3, 3, 4] {
        subject.delete("a", epoch).unwrap();
    }
    assert_eq!(stale(subject.delete("a", 3)), ("a".into(), 3, 4));
}

fn a_save_above_a_tombstone_starts_a_new_record(subject: &mut Subject<'_>) {
    subject.save("a", 1).unwrap();
    subject.delete("a", 1).unwrap();
    for version in [1, 2] {
        subject.save("a", 2).unwrap();
        assert_eq!(subject.get("a").version, version);
    }
}

fn a_purge_drops_only_tombstones(subject: &mut Subject<'_>) {
    let deletes = [("deleted", 5), ("claimed", 5)];
    subject.commit(&[record("saved", 5)], &deletes).unwrap();
    subject.claim(&[Claim::vacant("claimed")]).unwrap();
    let before = subject.all();

    subject.store().purge().unwrap();
    assert_eq!(subject.all(), before);
    let claims = [Claim::vacant("deleted"), Claim::vacant("claimed")];
    assert_eq!(subject.claim(&claims).unwrap(), [1, 7]);
}

fn a_purge_keeps_what_another_writer_could_undo(subject: &mut Subject<'_>) {
    let Some(mut other) = subject.second_writer() else {
        return;
    };
    let save = checkpoint(&[record("a", 1)], &[]);
    other.commit(&save).unwrap();
    subject.delete("a", 2).unwrap();
    subject.store().purge().unwrap();
    assert_eq!(stale(other.commit(&save)), ("a".into(), 1, 2));
    assert_eq!(subject.all(), []);
}
