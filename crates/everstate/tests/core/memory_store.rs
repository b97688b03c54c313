use std::{collections::HashMap, ops::ControlFlow};

use everstate::{
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, MemoryStore, Select, Store, StoreError, conformance},
};

#[test]
fn conforms() {
    let mut stores = HashMap::<String, MemoryStore>::new();
    conformance::run(|name| Ok(Box::new(stores.entry(name.into()).or_default().clone())));
}

#[test]
fn a_tombstone_is_purged_once_the_other_writer_is_gone() {
    let inspector = MemoryStore::new();
    let (mut old, mut new) = (inspector.clone(), inspector.clone());
    old.claim(&[Claim::vacant("a")]).unwrap();
    let _clone_of_a_writer = old.clone();
    let (mut delete, mut save) = (Checkpoint::default(), Checkpoint::default());
    delete.deletes.push(("a".into(), Epoch(2)));
    save.saves.push(Record::new("a"));

    new.commit(&delete).unwrap();
    new.purge().unwrap();
    assert!(matches!(new.commit(&save), Err(StoreError::Stale { .. })));

    drop(old);
    new.purge().unwrap();
    new.commit(&save).unwrap();
    assert_eq!(inspector.records()[0].key, "a");
}

/// Reports success for a commit that it refused.
struct Forgiving(MemoryStore);

impl Store for Forgiving {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.0.read_after(select, key, visit)
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.0.claim(claims)
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.0.commit(checkpoint).or(Ok(()))
    }

    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        self.0.import(records)
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        self.0.purge()
    }
}

#[test]
#[should_panic(expected = "a_late_save_does_not_bring_back_a_destroyed_entity")]
fn the_suite_names_the_cases_that_a_store_fails() {
    conformance::run(|_| Ok(Box::new(Forgiving(MemoryStore::new()))));
}
