//! What an engine other than Bevy needs of a session.

use std::{any::Any, collections::BTreeSet, time::Duration};

use everstate::{
    Handle, Stateful,
    blob::{EntityState, Target},
    evolution::SchemaFile,
    session::{
        CloseError, ComponentId, Event, Marks, Patch, Registry, Session, Settings, Sink, Status,
    },
    store::MemoryStore,
    testing::{Faults, Network},
};

/// Its entities have no components.
#[derive(Default)]
struct World {
    entities: BTreeSet<Handle>,
    spawned: u32,
}

impl Sink for World {
    fn reserve(&mut self) -> Handle {
        self.spawned += 1;
        let entity = Handle { index: self.spawned, generation: 0 };
        self.entities.insert(entity);
        entity
    }

    fn exists(&self, entity: Handle) -> bool {
        self.entities.contains(&entity)
    }

    fn despawn(&mut self, entity: Handle) {
        self.entities.remove(&entity);
    }

    fn patch(&mut self, _: Handle, _: Patch<'_>) {}
    fn remove(&mut self, _: Handle, _: ComponentId) {}
    fn create(&mut self, _: Handle, _: Box<dyn Any + Send>) {}
    fn vacate(&mut self, _: Handle) {}
}

struct Peer {
    session: Session,
    world: World,
}

impl Peer {
    fn open(settings: Settings) -> Self {
        Self { session: Session::open(&Registry::default(), settings), world: World::default() }
    }

    fn frame(&mut self, now: Duration) {
        while self.session.receive(now, &mut self.world) {}
        while self.session.poll_event().is_some() {}
        self.session.tick(now, &mut self.world);
    }

    fn save(&mut self) {
        let tick = self.session.checkpoint();
        while self.session.saved_tick() < Some(tick) {
            self.frame(Duration::ZERO);
            self.session.wait_for_store();
        }
    }
}

fn run(network: &Network, mut peers: [&mut Peer; 2]) {
    for _ in 0..20 {
        network.advance(Duration::from_millis(25));
        peers.iter_mut().for_each(|peer| peer.frame(network.now()));
    }
}

#[test]
fn a_server_that_listens_while_it_opens_lets_clients_in_once_it_is_open() {
    let (network, faults) = (Network::new(1), Faults::default());
    faults.set_blocked(true);
    let (store, link) = (faults.wrap(MemoryStore::new()), network.clone());
    let mut server = Peer::open(Settings::server().store(|| Ok(Box::new(store))));
    server.session.listen(Box::new(network.listen()));
    let mut client = Peer::open(
        Settings::client(move || Box::new(link.connect()))
            .player_key(everstate::account::PlayerKey::generate()),
    );
    run(&network, [&mut server, &mut client]);
    let before = [server.session.status(), client.session.status()];

    faults.set_blocked(false);
    // One round opens the world, and the next reads the client's account.
    for _ in 0..3 {
        server.session.wait_for_store();
        run(&network, [&mut server, &mut client]);
    }
    assert_eq!(before, [Status::Opening; 2]);
    assert!(client.session.is_caught_up());
    assert_eq!(server.session.clients().count(), 1);
}

#[test]
fn a_checkpoint_that_is_asked_for_while_the_store_opens_is_answered() {
    let mut server = Peer::open(Settings::server().store(|| Ok(Box::new(MemoryStore::new()))));
    assert_eq!(server.session.status(), Status::Opening);
    let (tick, mut saved) = (server.session.checkpoint(), Vec::new());
    for _ in 0..8 {
        server.session.wait_for_store();
        while server.session.receive(Duration::ZERO, &mut server.world) {}
        while let Some(event) = server.session.poll_event() {
            if let Event::Saved(tick) = event {
                saved.push(tick);
            }
        }
        server.session.tick(Duration::ZERO, &mut server.world);
    }
    assert_eq!(saved, [tick]);
}

#[test]
fn a_world_that_never_opens_gives_its_address_up() {
    let (network, mut server) = (Network::new(1), Peer::open(Settings::server()));
    server.session.listen(Box::new(network.listen()));
    server.session.abort(CloseError::Panicked);
    assert_eq!(server.session.status(), Status::Closed);
    // `listen` panics if the previous listener still exists.
    drop(network.listen());
}

#[test]
fn retain_deletes_the_records_of_the_entities_that_it_does_not_keep() {
    let store = MemoryStore::new();
    let writer = store.clone();
    let mut server = Peer::open(Settings::server().store(|| Ok(Box::new(writer))));
    server.save();
    let [kept, gone] = [(); 2].map(|()| server.world.reserve());
    server.session.track(kept, Marks::PERSISTENT);
    server.session.track(gone, Marks::PERSISTENT);
    server.save();
    let keys = || {
        let keys = store.records().into_iter().map(|record| record.key);
        Vec::from_iter(keys.filter(|key| key != everstate::store::WORLD_KEY))
    };
    assert_eq!(keys().len(), 2);

    server.world.despawn(gone);
    server.session.retain(|entity| server.world.exists(entity));
    server.save();
    assert_eq!(keys(), [server.session.key(kept).unwrap()]);
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Entity(u32);

everstate::entity_value!(
    Entity,
    engine = World,
    to_handle = |Entity(index)| Handle { index, generation: 0 },
    from_handle = |handle| Entity(handle.index),
);

#[derive(Debug, Default, Stateful, PartialEq)]
#[stateful(name = "Pet")]
#[persist]
struct Pet(Vec<Entity>, Vec<Option<Entity>>);

#[derive(Default, Stateful)]
#[stateful(name = "Pet")]
#[persist]
struct PetOfHandles(Vec<Handle>, Vec<Option<Handle>>);

#[test]
fn an_engines_entity_is_saved_as_a_handle_is() {
    fn saved<T: Stateful<World>>(pet: T) -> (Vec<u8>, Vec<Target>, String) {
        let (mut state, mut registry) =
            (EntityState::<World>::default(), Registry::<World>::default());
        let blob = state.write(&[&pet]);
        registry.register::<T>().unwrap();
        (blob.unwrap(), state.targets().to_vec(), SchemaFile::of(&registry).to_string())
    }

    let (some, none) = (Handle { index: 7, generation: 0 }, Handle::NONE);
    let expected = saved(PetOfHandles(vec![some, none], vec![Some(some), Some(none), None]));
    let (some, none) = (Entity(some.index), Entity(none.index));
    let (blob, targets, schema) = saved(Pet(vec![some, none], vec![Some(some), Some(none), None]));
    assert_eq!((&blob, &targets, &schema), (&expected.0, &expected.1, &expected.2));

    let mut pet = Pet::default();
    EntityState::<World>::default().with_targets(targets).read(&blob, &mut [&mut pet]).unwrap();
    assert_eq!(pet, Pet(vec![some, none], vec![Some(some), None, None]));
}
