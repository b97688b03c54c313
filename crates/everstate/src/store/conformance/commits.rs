//! Saves, and checkpoints as a whole.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::subject::{Subject, record, stale};
use crate::{
    record::{Epoch, MAX_KEY_SIZE, Record},
    store::{Checkpoint, Claim, Handover, Inbox, Joining, Select},
};

super::cases![
    a_sole_writer_ignores_what_is_for_workers,
    a_save_needs_at_least_the_stored_epoch,
    the_store_sets_version_and_time,
    an_empty_checkpoint_changes_nothing,
    one_stale_write_refuses_the_whole_checkpoint,
    a_text_that_is_no_key_refuses_the_whole_call,
    every_state_outlasts_its_writer,
];

fn a_save_needs_at_least_the_stored_epoch(subject: &mut Subject<'_>) {
    let outcomes = [5, 5, 6, 5].map(|epoch| {
        let accepted = subject.save("a", epoch).is_ok();
        (accepted, subject.get("a").version)
    });
    assert_eq!(outcomes, [(true, 1), (true, 2), (true, 3), (false, 3)]);
    assert_eq!(stale(subject.save("a", 5)), ("a".into(), 5, 6));
    assert_eq!(subject.get("a").epoch, Epoch(6));
}

fn the_store_sets_version_and_time(subject: &mut Subject<'_>) {
    let offered = [Record { version: 77, saved_at: 5, ..Record::new("a") }];
    for version in [1, 2] {
        subject.commit(&offered, &[]).unwrap();
        let stored = subject.get("a");
        assert_eq!(stored.version, version);
        // A day is room for a database with a clock of its own, but not for a wrong unit.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        assert!(stored.saved_at.abs_diff(now.as_millis() as i64) < 86_400_000);
    }
}

fn an_empty_checkpoint_changes_nothing(subject: &mut Subject<'_>) {
    subject.save("a", 1).unwrap();
    let before = subject.all();
    subject.commit(&[], &[]).unwrap();
    assert_eq!(subject.all(), before);
}

fn one_stale_write_refuses_the_whole_checkpoint(subject: &mut Subject<'_>) {
    let world = [record("chest", 1), record("moved", 5), record("sword", 1)];
    subject.commit(&world, &[]).unwrap();
    let before = subject.all();

    let saves = [record("chest", 2), record("new", 9), record("moved", 4)];
    let deletes = [("sword", 1), ("unknown", 9), ("moved", 4)];
    for (saves, deletes) in [(&saves[..], &deletes[..2]), (&saves[..2], &deletes[..])] {
        let refusal = stale(subject.commit(saves, deletes));
        assert_eq!(refusal, ("moved".into(), 4, 5));
        assert_eq!(subject.all(), before);
    }
    subject.save("new", 1).unwrap();
    subject.save("unknown", 1).unwrap();

    subject.commit(&saves[..2], &deletes[..2]).unwrap();
    assert_eq!(subject.keys(Select::All), ["chest", "moved", "new"]);
}

fn a_text_that_is_no_key_refuses_the_whole_call(subject: &mut Subject<'_>) {
    for key in ["", "a\0b", &"k".repeat(MAX_KEY_SIZE + 1)] {
        let records = [record("good", 1), record(key, 1)];
        subject.commit(&records, &[]).unwrap_err();
        subject.commit(&records[..1], &[(key, 1)]).unwrap_err();
        subject.import(&records).unwrap_err();
        subject.claim(&[Claim::vacant(key)]).unwrap_err();
        assert_eq!(subject.all(), []);
    }
}

fn every_state_outlasts_its_writer(subject: &mut Subject<'_>) {
    let saves = [record("saved", 3)];
    subject.commit(&saves, &[("deleted", 4)]).unwrap();
    subject.claim(&[Claim::vacant("claimed")]).unwrap();
    let before = subject.all();
    subject.close();

    assert_eq!(subject.all(), before);
    let claims = [Claim::record(&before[0]), Claim::vacant("deleted"), Claim::vacant("claimed")];
    assert_eq!(subject.claim(&claims).unwrap(), [4, 5, 2]);
}

fn a_sole_writer_ignores_what_is_for_workers(subject: &mut Subject<'_>) {
    assert!(subject.store().join(&Joining::new("a", Duration::MAX)).unwrap().is_none());
    let checkpoint = Checkpoint {
        saves: vec![record("a", 1)],
        number: 1,
        handovers: vec![Handover::new("a".into(), Epoch(1), None, Vec::new())],
        ..Checkpoint::default()
    };
    for version in [1, 2] {
        subject.store().commit(&checkpoint).unwrap();
        assert_eq!(subject.get("a").version, version);
    }
    assert_eq!(subject.store().handovers(Inbox::Keys(&["a".into()])).unwrap(), []);
    assert_eq!(subject.store().roster().unwrap().workers, []);
}
