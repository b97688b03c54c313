//! Delivers the letters of a world. Each of the game's letters that leaves the store has been handled once.

use everstate::{
    record::Record,
    session::{Delivery, Event},
    store::MemoryStore,
};

use super::{SCOPE, open, sample, spell};
use crate::{
    Target,
    engine::Node,
    game::trading::{BUILD, Gift, Purse},
};

pub const TARGET: Target = Target { run: |input| _ = run(input), seeds, heap_mib: 64 };

/// Enough for a letter to be sent back, and then delivered to its sender.
const FRAMES: usize = 5;

/// Returns the store, if the world has opened and then closed with everything saved.
fn run(input: &[u8]) -> Option<MemoryStore> {
    let (store, mut node) = open(input)?;
    let before = store.records();
    let (mut letters, gift) = (node.session.letters()?, BUILD.id::<Gift>());
    letters.set_handles_deliveries(gift, true);
    letters.set_handles_returns(gift, true);
    let mut handled = 0;
    for _ in 0..FRAMES {
        while let Some(delivery) = node.session.letters()?.next(&mut node.world) {
            handled += usize::from(!matches!(delivery, Delivery::Despawn(_)));
            handle(&mut node, delivery);
        }
        node.run_frame();
    }
    node.session.close(node.now);
    let is_saved = |event: &Event| matches!(event, Event::Closed(Ok(())));
    (0..4).find(|_| node.receive().iter().any(is_saved))?;

    let after = store.records();
    let is_gone = |letter: &&Record| after.iter().all(|record| record.key != letter.key);
    let gone = before.iter().filter(|record| record.name == "letter").filter(is_gone);
    let gone = Vec::from_iter(gone);
    assert!(handled <= gone.len(), "{handled} letters are handled, and {gone:#?} deleted");
    // Any other record can also be deleted as an entity, or together with its parent.
    let is_plain = |letter: &&&Record| {
        letter.scope_key == SCOPE
            && letter.key.starts_with("everstate:letter:")
            && letter.parent_key.is_empty()
            && letter.carrier_key.is_empty()
    };
    assert!(handled >= gone.iter().filter(is_plain).count(), "one of {gone:#?} is lost");
    Some(store)
}

fn handle(node: &mut Node, delivery: Delivery) {
    match delivery {
        Delivery::Letter { letter, entity, .. }
        | Delivery::Returned { letter, sender: Some(entity), .. } => {
            let gift = letter.downcast::<Gift>().unwrap();
            if let Some(purse) = node.world.get_mut::<Purse>(entity) {
                (purse.coins, purse.friend) = (purse.coins.wrapping_add(gift.coins), gift.about);
            }
        }
        Delivery::Despawn(entity) => node.despawn(entity),
        _ => {}
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let (mut traders, letters) = sample();
    let mut seeds = Vec::new();
    // An entity that is owned is not loaded with the world, and comes into play only for its letters.
    for is_owned in [false, true] {
        for trader in &mut traders {
            trader.owned = is_owned;
        }
        seeds.extend(letters.iter().map(|letter| spell(traders.iter().chain(letter))));
    }
    for seed in &seeds {
        let records = run(seed).unwrap().records();
        assert!(records.iter().all(|record| record.scope_key != SCOPE), "{records:#?}");
    }
    seeds.push(spell(traders.iter().chain(letters.iter().flatten())));
    seeds
}
