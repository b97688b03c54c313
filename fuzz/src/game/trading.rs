//! A small game on a store, whose traders have indexed fields and send each other letters.

use std::{sync::LazyLock, time::Duration};

use everstate::{
    Handle, Letter, Stateful,
    session::{Load, Settings, Status},
    store::MemoryStore,
};

use crate::engine::{Build, Node, World};

pub(crate) static BUILD: LazyLock<Build> = LazyLock::new(|| {
    let mut build = Build::default();
    build.component::<Purse>();
    build.component::<Badge>();
    build.component::<Gift>();
    build
});

/// The time on the game's clock.
pub(crate) const NOW: Duration = Duration::from_secs(1_800_000_000);

#[derive(Stateful, Default)]
pub(crate) struct Purse {
    #[persist(indexed)]
    pub(crate) coins: u64,
    #[persist(indexed)]
    pub(crate) name: String,
    #[persist(indexed)]
    pub(crate) weight: f32,
    #[persist]
    pub(crate) friend: Option<Handle>,
}

#[derive(Stateful, Default)]
#[persist]
pub(crate) struct Badge(pub(crate) u8);

#[derive(Letter, Default)]
pub(crate) struct Gift {
    pub(crate) coins: u64,
    pub(crate) about: Option<Handle>,
}

pub(crate) fn new_store() -> MemoryStore {
    MemoryStore::shared(|| NOW)
}

/// Returns `None` if the world does not open.
pub(crate) fn open(store: &MemoryStore) -> Option<Node> {
    let store = store.clone();
    let settings = Settings::server().store(|| Ok(Box::new(store))).wall_clock(|| NOW);
    let mut node = Node::open(&BUILD, settings);
    for _ in 0..8 {
        match node.session.status() {
            Status::Opening => _ = node.run_frame(),
            Status::Open => return Some(node),
            _ => break,
        }
    }
    None
}

/// Creates traders with these keys, which unlike generated keys are the same in each run.
pub(crate) fn create<const N: usize>(node: &mut Node, keys: [&str; N]) -> [Handle; N] {
    let equip: fn(&mut World, Handle) = |world, trader| world.insert(trader, Purse::default());
    for key in keys {
        node.session.load(Load::new(key).or_create(Box::new(equip)));
    }
    save(node);
    keys.map(|key| {
        let trader = node.session.find(key).unwrap();
        let purse = node.world.get_mut::<Purse>(trader).unwrap();
        (purse.coins, purse.name, purse.weight) = (key.len() as u64, key.into(), 0.5);
        trader
    })
}

/// Runs frames until all that has changed so far is in the store.
pub(crate) fn save(node: &mut Node) {
    let tick = node.session.checkpoint();
    for _ in 0..4 {
        node.run_frame();
    }
    assert!(node.session.saved_tick() >= Some(tick));
}
