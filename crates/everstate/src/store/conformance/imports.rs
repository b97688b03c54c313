//! Imports of records from elsewhere.

use super::subject::{Subject, record};
use crate::{
    record::Record,
    store::{Claim, Select, StoreError},
};

super::cases![
    a_key_with_no_record_keeps_its_version_and_time,
    an_import_over_a_record_is_a_save,
    stale_records_are_skipped_and_counted,
    an_error_imports_nothing,
];

fn old(key: &str, epoch: u32, version: u64) -> Record {
    Record { version, saved_at: 5, saved_by: "elsewhere".into(), ..record(key, epoch) }
}

fn a_key_with_no_record_keeps_its_version_and_time(subject: &mut Subject<'_>) {
    subject.claim(&[Claim::vacant("claimed")]).unwrap();
    subject.delete("deleted", 1).unwrap();
    let mut records = ["claimed", "deleted", "new", "zero"].map(|key| old(key, 2, 31));
    records[3].version = 0;
    assert_eq!(subject.import(&records).unwrap(), (4, 0));
    records[3].version = 1;
    assert_eq!(subject.all(), records);
}

fn an_import_over_a_record_is_a_save(subject: &mut Subject<'_>) {
    let twice = [old("a", 1, 31), old("a", 1, 31)];
    assert_eq!(subject.import(&twice).unwrap(), (2, 0));
    let stored = subject.get("a");
    assert_eq!(stored.version, 32);
    assert!(stored.saved_at > 5);
}

fn stale_records_are_skipped_and_counted(subject: &mut Subject<'_>) {
    subject.commit(&[record("a", 5)], &[("b", 5)]).unwrap();
    let before = subject.get("a");
    let records = [("a", 4), ("b", 5), ("c", 2), ("c", 1)].map(|(key, at)| old(key, at, 9));
    assert_eq!(subject.import(&records).unwrap(), (1, 3));
    assert_eq!(subject.all(), [before, old("c", 2, 9)]);
}

fn an_error_imports_nothing(subject: &mut Subject<'_>) {
    subject.save("a", 1).unwrap();
    let before = subject.all();
    let records = [
        Ok(record("a", 2)),
        Ok(record("b", 1)),
        Err(StoreError::backend("first")),
        Err(StoreError::backend("second")),
    ];
    let error = subject.store().import(&mut records.into_iter());
    assert_eq!(error.unwrap_err().to_string(), "first");
    assert_eq!(subject.read(Select::All), before);
}
