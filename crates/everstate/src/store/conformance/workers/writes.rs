//! Claims, commits and purges, where there are several workers.

use super::world::{World, assert_lost};
use crate::{
    place::Container,
    record::{Epoch, Record},
    store::{
        Claim, Handover, Inbox, StoreError,
        conformance::subject::{checkpoint, record, stale},
    },
};

crate::store::conformance::cases![
    a_held_up_save_cannot_undo_a_later_one,
    late_writes_cannot_revive_or_remove_an_entity,
    nothing_of_a_worker_that_froze_commits,
    a_refused_checkpoint_changes_nothing,
    a_number_commits_once,
    a_vacant_claim_is_held_while_its_worker_lives,
    a_purge_drops_tombstones_and_dead_claims,
    a_worker_cannot_import,
];

fn purse(epoch: u32, coins: u8) -> Record {
    Record { state: vec![coins], ..record("player", epoch) }
}

fn a_held_up_save_cannot_undo_a_later_one(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    let mut autosave = checkpoint(&[purse(1, 10)], &[]);
    autosave.number = 1;
    a.commit(|next| (next.number, next.saves) = (2, vec![purse(1, 0)])).unwrap();
    a.store.commit(&autosave).unwrap();
    assert_eq!(b.claim("player").unwrap(), 2);
    a.store.commit(&autosave).unwrap();
    autosave.number = 3;
    assert_eq!(stale(a.store.commit(&autosave)), ("player".into(), 1, 2));
    let stored = b.get("player").unwrap();
    assert_eq!((stored.state, stored.version), (vec![0], 1));
}

fn late_writes_cannot_revive_or_remove_an_entity(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    let mut save = checkpoint(&[record("cart", 1)], &[]);
    save.number = 1;
    a.store.commit(&save).unwrap();
    b.claim("cart").unwrap();
    assert_eq!(stale(a.store.commit(&checkpoint(&[], &[("cart", 1)]))), ("cart".into(), 1, 2));
    assert!(b.get("cart").is_some());

    b.store.commit(&checkpoint(&[], &[("cart", 2)])).unwrap();
    assert_eq!(stale(a.commit(|next| next.saves = save.saves.clone())), ("cart".into(), 1, 2));
    b.store.purge().unwrap();
    a.store.commit(&save).unwrap();
    assert_eq!(b.get("cart"), None);
}

fn nothing_of_a_worker_that_froze_commits(world: &mut World<'_>) {
    let [mut b, mut c] = world.join(["b", "c"]);
    b.lease(&["x"]);
    b.commit(|next| next.saves = vec![record("restored", 1), record("untouched", 1)]).unwrap();
    world.outlive(&mut c);
    assert_eq!(c.lease(&["x"]), [""]);
    c.claim("restored").unwrap();
    assert_lost(b.store.commit(&checkpoint(&[record("new", 1)], &[("untouched", 1)])));
    assert_lost(b.store.commit(&checkpoint(&[record("restored", 9)], &[])));
    let versions = ["restored", "untouched", "new"].map(|key| c.get(key).map(|row| row.version));
    assert_eq!(versions, [Some(1), Some(1), None]);
}

fn a_refused_checkpoint_changes_nothing(world: &mut World<'_>) {
    let [mut a] = world.join(["a"]);
    a.lease(&["x"]);
    a.commit(|next| next.saves.push(record("old", 2))).unwrap();
    let mut refused = checkpoint(&[record("new", 1)], &[("old", 1)]);
    refused.number = 1;
    refused.handovers.push(Handover::new("new".into(), Epoch(1), None, Vec::new()));
    refused.released_leases.push((Container::named("x"), None));
    stale(a.store.commit(&refused));
    assert_eq!((a.get("new"), a.roster()), (None, vec!["a x".into()]));
    assert_eq!(a.inbox(Inbox::Keys(&["new".into()])), [""; 0]);

    refused.deletes.clear();
    a.store.commit(&refused).unwrap();
    assert!(a.get("new").is_some());
}

fn a_number_commits_once(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    let steps = [(1, 1), (1, 1), (5, 2), (4, 2), (0, 3), (0, 4), (5, 4), (u64::MAX, 5), (6, 5)];
    for (number, version) in steps {
        a.commit(|next| (next.number, next.saves) = (number, vec![record("cart", 1)])).unwrap();
        assert_eq!(a.get("cart").unwrap().version, version, "after {number}");
    }
    a.lease(&["x"]);
    a.commit(|next| (next.number, next.released_leases) = (1, vec![(Container::named("x"), None)]))
        .unwrap();
    assert_eq!(a.roster(), ["a x", "b"]);
    b.commit(|next| (next.number, next.saves) = (1, vec![record("its own", 1)])).unwrap();
    assert!(b.get("its own").is_some());
}

fn a_vacant_claim_is_held_while_its_worker_lives(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    for key in ["player", "player", "saved", "deleted", "scene:1", "resource:A"] {
        a.claim(key).unwrap();
    }
    let held = b.store.claim(&[Claim::vacant("other"), Claim::vacant("player")]);
    let Err(StoreError::Held { key, worker }) = held else { panic!("{held:?}") };
    assert_eq!([key, worker], ["player", "a"]);

    a.store.commit(&checkpoint(&[record("saved", 1)], &[("deleted", 1)])).unwrap();
    assert!(matches!(b.store.claim(&[Claim::vacant("saved")]), Err(StoreError::Changed(_))));
    let keys = ["other", "saved", "deleted", "scene:1", "resource:A"];
    assert_eq!(keys.map(|key| b.claim(key).unwrap()), [1, 2, 2, 2, 2]);
    world.outlive(&mut b);
    assert_eq!(b.claim("player").unwrap(), 3);
}

fn a_purge_drops_tombstones_and_dead_claims(world: &mut World<'_>) {
    let [mut dead, mut a] = world.join(["dead", "a"]);
    dead.claim("abandoned").unwrap();
    world.outlive(&mut a);
    a.claim("live").unwrap();
    a.store.commit(&checkpoint(&[record("saved", 5)], &[("deleted", 5)])).unwrap();
    let [mut b] = world.join(["b"]);
    b.store.purge().unwrap();
    let epochs = ["abandoned", "deleted", "live", "saved"].map(|key| a.claim(key).unwrap());
    assert_eq!(epochs, [1, 1, 2, 6]);
}

fn a_worker_cannot_import(world: &mut World<'_>) {
    let [mut a] = world.join(["a"]);
    a.store.import(&mut [Ok(record("cart", 1))].into_iter()).unwrap_err();
    assert_eq!(a.get("cart"), None);
}
