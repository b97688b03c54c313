//! Which records workers hold. A store that cannot be mended passes each case.

use super::world::{World, assert_lost};
use crate::{
    record::Record,
    store::{
        Store, StoreError,
        conformance::{cases, mending::held},
    },
};

cases![a_record_is_held_by_the_last_worker_to_take_it, a_worker_that_has_ended_holds_nothing];

fn operator(world: &mut World<'_>) -> Option<Box<dyn Store>> {
    let mut store = (world.open)().expect("the store opens");
    store.mend(&[], &[]).is_ok().then_some(store)
}

fn a_record_is_held_by_the_last_worker_to_take_it(world: &mut World<'_>) {
    let Some(mut operator) = operator(world) else { return };
    let ([mut a, mut b], keys) = (world.join(["a", "b"]), ["cart".to_owned()]);
    let mut touch = |record: Option<Record>| operator.mend(&[record.unwrap()], &[]);

    a.commit(|checkpoint| checkpoint.saves.push(Record::new("cart"))).unwrap();
    assert_eq!(held(touch(a.get("cart"))).1, "a");
    b.claim("cart").unwrap();
    a.store.release(&keys).unwrap();
    assert_eq!(held(touch(a.get("cart"))).1, "b");
    a.store.hold(&keys).unwrap();
    assert_eq!(held(touch(a.get("cart"))).1, "a");
    a.store.release(&keys).unwrap();
    touch(a.get("cart")).unwrap();
    assert_eq!(a.roster(), ["a", "b"]);
}

fn a_worker_that_has_ended_holds_nothing(world: &mut World<'_>) {
    let Some(mut operator) = operator(world) else { return };
    let mut workers = world.join(["expired", "left", "live"]);
    for (worker, key) in workers.iter_mut().zip(["a", "b", "c"]) {
        worker.commit(|checkpoint| checkpoint.saves.push(Record::new(key))).unwrap();
    }
    let [mut expired, mut left, mut live] = workers;
    left.store.leave().unwrap();
    world.outlive(&mut live);

    let mut touch =
        |key| -> Result<_, StoreError> { operator.mend(&[live.get(key).unwrap()], &[]) };
    touch("a").unwrap();
    touch("b").unwrap();
    assert_eq!(held(touch("c")).1, "live");
    assert_lost(expired.commit(|checkpoint| checkpoint.saves.push(Record::new("a"))));
    assert_lost(expired.store.hold(&["a".into()]));
    touch("a").unwrap();
}
