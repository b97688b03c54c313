use std::{
    collections::HashMap,
    ops::ControlFlow,
    sync::{Arc, Mutex},
    time::Duration,
};

use everstate::{
    place::Container,
    record::{Epoch, Record},
    store::{
        Checkpoint, Claim, Imported, Joining, MemoryStore, Select, Store, StoreError, conformance,
    },
    testing::Faults,
};

#[test]
fn conforms() {
    let mut stores = HashMap::<String, MemoryStore>::new();
    conformance::run(|name| Ok(Box::new(stores.entry(name.into()).or_default().clone())));
}

#[test]
fn a_shared_one_conforms_for_workers_even_inside_a_faulty_store() {
    let now = Arc::new(Mutex::new(Duration::ZERO));
    let mut stores = HashMap::new();
    conformance::workers::run(
        |name| {
            let now = now.clone();
            let new = || MemoryStore::shared(move || *now.lock().unwrap());
            let store = stores.entry(name.to_owned()).or_insert_with(new);
            Ok(Box::new(Faults::default().wrap(store.clone())))
        },
        |_, time| *now.lock().unwrap() += time,
    );
}

#[test]
fn a_wake_can_use_the_store() {
    let store = MemoryStore::shared(|| Duration::ZERO);
    let (mut giver, mut heir) = (store.clone(), store.clone());
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (mut joining, log) = (Joining::new("heir", Duration::MAX), seen.clone());
    joining.wake = Arc::new(move |_| {
        log.lock().unwrap().push(store.clone().roster().unwrap().workers[1].leases.len());
    });
    heir.join(&joining).unwrap();
    giver.join(&Joining::new("giver", Duration::MAX)).unwrap();
    giver.lease(&[Container::root()]).unwrap();
    let mut gift = Checkpoint::default();
    gift.released_leases.push((Container::root(), Some("heir".into())));
    giver.commit(&gift).unwrap();
    assert_eq!(*seen.lock().unwrap(), [1]);
    heir.leave().unwrap();
}

#[test]
fn faults_reach_a_heartbeat_but_do_not_block_it() {
    let faults = Faults::default();
    let mut store = faults.wrap(MemoryStore::shared(|| Duration::ZERO));
    let mut heartbeat = store.join(&Joining::new("a", Duration::MAX)).unwrap().unwrap();
    faults.set_renewals_failing(true);
    heartbeat.renew("").unwrap_err();
    store.count(Select::All).unwrap();
    faults.set_renewals_failing(false);
    faults.set_failing(true);
    heartbeat.renew("").unwrap_err();
    store.read(Select::All, &mut |_| ControlFlow::Continue(())).unwrap_err();
    faults.set_failing(false);
    faults.set_blocked(true);
    heartbeat.renew("").unwrap();
    assert_eq!(faults.reads(), 2);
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

#[test]
fn a_selection_includes_just_the_records_that_a_store_reads_for_it() {
    let mut checkpoint = Checkpoint::default();
    for number in 0..32 {
        let pick =
            |bit: u32, text: &str| if number >> bit & 1 == 1 { text.into() } else { String::new() };
        let mut record = Record::new(number.to_string());
        (record.parent_key, record.carrier_key) = (pick(0, "4"), pick(1, "8"));
        (record.scope_key, record.container_id) = (pick(2, "keep"), pick(3, "cellar"));
        record.owned = number >= 16;
        checkpoint.saves.push(record);
    }
    let mut store = MemoryStore::new();
    store.commit(&checkpoint).unwrap();
    let keys = ["", "4", "8", "absent"].map(String::from);
    let containers = [Container::root(), Container::named("cellar").in_scope("keep")];
    for (select, count) in [
        (Select::All, 32),
        (Select::Keys(&keys), 2),
        (Select::ChildrenOf(&keys), 16),
        (Select::CarriedBy(&keys), 16),
        (Select::InContainers(&containers), 8),
        (Select::UnownedIn(&containers), 4),
        (Select::InScope("keep"), 16),
    ] {
        let mut read = Vec::new();
        let mut visit = |record| {
            read.push(record);
            ControlFlow::Continue(())
        };
        store.read(select, &mut visit).unwrap();
        let included =
            Vec::from_iter(store.records().into_iter().filter(|record| select.includes(record)));
        assert_eq!((read.len(), read), (count, included), "{select:?}");
    }
}
