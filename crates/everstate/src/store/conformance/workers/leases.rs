//! Which workers are live, and which containers they lease.

use super::world::{LEASE, World, assert_lost};
use crate::{
    place::{Chunk, Container},
    store::{Joining, News, StoreError},
};

crate::store::conformance::cases![
    a_name_is_taken_until_its_worker_ends,
    a_container_has_one_holder,
    the_roster_shows_the_live_workers,
    an_expired_worker_is_dead_for_good,
    a_lease_is_taken_from_a_dead_worker,
    leaving_frees_leases_and_wakes_the_others,
    a_lease_is_given_to_a_live_worker_or_to_none,
    bad_names_are_refused,
];

fn a_name_is_taken_until_its_worker_ends(world: &mut World<'_>) {
    let name = "o'hara\u{1}0 🚀";
    drop(world.join([name]));
    let refused = world.try_join(name).err();
    assert!(matches!(&refused, Some(StoreError::NameTaken(taken)) if taken == name), "{refused:?}");
    world.pass(LEASE);
    let [mut second] = world.join([name]);
    second.store.leave().unwrap();
    let [mut third] = world.join([name]);
    assert_lost(second.heartbeat.renew(""));
    second.store.leave().unwrap();
    assert_eq!(third.roster(), [name]);
}

fn a_container_has_one_holder(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    assert_eq!(a.lease(&["y", "x", "y"]), ["", "", ""]);
    assert_eq!(b.lease(&["z", "x", "", "y"]), ["", "a", "", "a"]);
    assert_eq!(a.lease(&["z", "x"]), ["b", ""]);
    assert_eq!(a.lease(&[]), [""; 0]);
    assert_eq!(b.store.lease(&[Container::named("x").in_scope("keep")]).unwrap(), [None]);
}

fn the_roster_shows_the_live_workers(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "B"]);
    let chunks = (0..2000).map(|x| Container::chunk(Chunk::new(x, 0, -1)).in_scope("keep\u{1}"));
    let mut chunks = Vec::from_iter(chunks);
    assert_eq!(a.store.lease(&chunks).unwrap(), vec![None; 2000]);
    a.commit(|_| {}).unwrap();
    world.pass(LEASE / 2);

    let roster = a.heartbeat.renew("a\0note").unwrap();
    let [first, second] = &roster.workers[..] else { panic!("{roster:?}") };
    assert_eq!([&first.name, &first.note, &second.name, &second.note], ["B", "", "a", "a\0note"]);
    assert!(first.time_left <= LEASE / 2 && second.time_left > LEASE / 2);
    assert!(first.checkpoint_age.is_none() && second.checkpoint_age >= Some(LEASE / 2));
    chunks.sort();
    assert!(second.leases == chunks);
    assert!(second.leases.iter().map(Container::part).eq(chunks.iter().map(Container::part)));

    world.pass(LEASE / 2);
    assert_eq!(b.store.roster().unwrap().workers.len(), 1);
    world.pass(LEASE / 2);
    let last = b.store.roster().unwrap();
    assert!(last.workers.is_empty() && last.now >= roster.now && !last.now.is_zero());
}

fn an_expired_worker_is_dead_for_good(world: &mut World<'_>) {
    let mut workers = world.join(["a", "b", "c", "d", "e"]);
    world.pass(LEASE);
    let [a, b, c, d, e] = &mut workers;
    assert_lost(a.heartbeat.renew(""));
    assert_lost(b.commit(|_| {}));
    assert_lost(c.claim("key"));
    assert_lost(d.store.purge());
    assert_lost(e.store.lease(&[Container::root()]));
    for worker in &mut workers {
        assert_lost(worker.heartbeat.renew(""));
        assert_lost(worker.commit(|_| {}));
    }

    let a = &mut workers[0];
    let mut heartbeat = a.store.join(&Joining::new("a", LEASE)).unwrap().unwrap();
    assert_lost(a.heartbeat.renew(""));
    assert_eq!(heartbeat.renew("").unwrap().workers.len(), 1);
    assert_eq!(a.claim("key").unwrap(), 1);
}

fn a_lease_is_taken_from_a_dead_worker(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    a.lease(&["x", "y"]);
    world.outlive(&mut b);
    assert_eq!(b.lease(&["x"]), [""]);
    let [mut successor] = world.join(["a"]);
    assert_eq!(successor.roster(), ["a", "b x"]);
}

fn leaving_frees_leases_and_wakes_the_others(world: &mut World<'_>) {
    let [mut a, mut b, c] = world.join(["a", "b", "c"]);
    a.lease(&["x"]);
    a.store.leave().unwrap();
    b.assert_woken(News::Leases);
    c.assert_woken(News::Leases);
    assert_eq!(b.lease(&["x"]), [""]);
    assert_lost(a.commit(|_| {}));
    assert_eq!(a.roster(), ["b x", "c"]);
}

fn a_lease_is_given_to_a_live_worker_or_to_none(world: &mut World<'_>) {
    let [mut a, _dead] = world.join(["a", "dead"]);
    a.lease(&["gift", "free", "to nobody", "to the dead", "kept", "to itself"]);
    world.outlive(&mut a);
    let [mut b] = world.join(["b"]);
    b.lease(&["its"]);
    let releases = [
        ("gift", Some("b")),
        ("free", None),
        ("to nobody", Some("nobody")),
        ("to the dead", Some("dead")),
        ("to itself", Some("a")),
        ("its", None),
        ("unheld", Some("b")),
    ];
    let releases = releases.map(|(id, grantee)| (Container::named(id), grantee.map(String::from)));
    a.commit(|checkpoint| checkpoint.released_leases = releases.into()).unwrap();
    b.assert_woken(News::Leases);
    assert_eq!(b.roster(), ["a kept to itself", "b gift its"]);
    assert_eq!(b.lease(&["free", "to nobody", "to the dead", "kept"]), ["", "", "", "a"]);
}

fn bad_names_are_refused(world: &mut World<'_>) {
    for name in ["", "a\0", &"a".repeat(257)] {
        assert!(world.try_join(name).is_err(), "{name:?}");
    }
    let [mut a] = world.join(["a"]);
    a.store.lease(&[Container::named("x"), Container::named(&"y".repeat(513))]).unwrap_err();
    assert_eq!(a.roster(), ["a"]);
    let [mut longest] = world.join([&"a".repeat(256)]);
    let name = "y".repeat(512);
    assert_eq!(longest.store.lease(&[Container::named(&name).in_scope(&name)]).unwrap(), [None]);
}
