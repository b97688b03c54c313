//! Handovers, from the sender's checkpoint to the receiver's.

use super::world::World;
use crate::{
    place::{Chunk, Container},
    record::Epoch,
    store::{Handover, Inbox, News, conformance::subject::record},
};

crate::store::conformance::cases![
    a_handover_wakes_and_reaches_the_holder,
    a_handover_follows_its_container,
    a_handover_ends_when_its_epoch_is_received,
    an_old_handover_lasts_only_with_a_live_holder,
];

fn handover(key: &str, epoch: u32, to: Option<&str>) -> Handover {
    Handover::new(key.into(), Epoch(epoch), to.map(Container::named), vec![0, 255, epoch as u8])
}

fn a_handover_wakes_and_reaches_the_holder(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    let chunk = Container::chunk(Chunk::new(1, 2, 3)).in_scope("keep");
    b.store.lease(&[Container::root(), chunk.clone()]).unwrap();
    let cart = Handover { to: Some(chunk), ..handover("cart", 1, None) };
    let (rain, player) = (handover("Rain", 1, Some("")), handover("player", 1, None));
    a.commit(|checkpoint| {
        checkpoint.saves = vec![record("cart", 1), record("Rain", 1), record("player", 1)];
        checkpoint.handovers = vec![cart.clone(), rain.clone(), player.clone()];
    })
    .unwrap();

    b.assert_woken(News::Handover);
    let received = b.store.handovers(Inbox::Leased).unwrap();
    assert_eq!(received, [rain, cart.clone()]);
    assert_eq!(received[1].to.as_ref().map(Container::part), Some("c/1/2/3"));
    assert_eq!(b.claim("cart").unwrap(), 2);
    assert_eq!(a.inbox(Inbox::Leased), [""; 0]);
    let keys = ["player", "absent", "cart", "player"].map(String::from);
    assert_eq!(a.store.handovers(Inbox::Keys(&keys)).unwrap(), [cart, player]);
}

fn a_handover_follows_its_container(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    a.lease(&["x"]);
    a.commit(|checkpoint| {
        checkpoint.handovers = vec![handover("cart", 1, Some("x")), handover("ship", 1, Some("y"))];
        checkpoint.released_leases.push((Container::named("x"), Some("b".into())));
    })
    .unwrap();
    b.assert_woken(News::Handover);
    assert_eq!(b.inbox(Inbox::Leased), ["cart"]);
    a.lease(&["y"]);
    assert_eq!(a.inbox(Inbox::Leased), ["ship"]);
    world.outlive(&mut b);
    assert_eq!(a.inbox(Inbox::Leased), [""; 0]);
}

fn a_handover_ends_when_its_epoch_is_received(world: &mut World<'_>) {
    let [mut a] = world.join(["a"]);
    let keys = ["cart".to_owned()];
    for (received, added, left) in [
        (None, Some(2), Some(2)),
        (None, Some(3), Some(3)),
        (Some(2), None, Some(3)),
        (Some(4), Some(4), Some(4)),
        (Some(4), None, None),
        (None, Some(5), Some(5)),
        (Some(6), None, None),
    ] {
        a.commit(|checkpoint| {
            checkpoint.received.extend(received.map(|epoch| ("cart".into(), Epoch(epoch))));
            checkpoint.handovers.extend(added.map(|epoch| handover("cart", epoch, None)));
        })
        .unwrap();
        let left = left.map(|epoch| handover("cart", epoch, None));
        assert_eq!(a.store.handovers(Inbox::Keys(&keys)).unwrap(), left.as_slice());
    }
}

fn an_old_handover_lasts_only_with_a_live_holder(world: &mut World<'_>) {
    let [mut a, mut b] = world.join(["a", "b"]);
    b.lease(&["x"]);
    let keys = ["held", "player", "unheld"].map(String::from);
    let handovers = keys.iter().zip([Some("x"), None, Some("y")]);
    let handovers = handovers.map(|(key, to)| handover(key, 1, to));
    a.commit(|checkpoint| checkpoint.handovers.extend(handovers)).unwrap();
    assert_eq!(a.inbox(Inbox::Keys(&keys)), keys);
    world.pass(Handover::LIFETIME);
    assert_eq!(a.inbox(Inbox::Keys(&keys)), ["held"]);
    b.lease(&["y"]);
    assert_eq!(b.inbox(Inbox::Leased), ["held"]);
    world.outlive(&mut a);
    a.lease(&["x"]);
    assert_eq!(a.inbox(Inbox::Keys(&keys)), [""; 0]);
}
