//! A small game that most tests play, and ways to look into it.

pub(crate) mod land;
pub(crate) mod past;
pub(crate) mod site;

use bevy_app::App;
use bevy_ecs::{component::Mutable, prelude::*};
use everstate_bevy::{
    blob,
    prelude::*,
    record::{Layout, Record},
    store::{MemoryStore, Store},
    testing::{Direction, Faults, Packet, Peer, TestGame},
};

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
pub(crate) struct Chest {
    #[persist]
    #[sync]
    pub(crate) coins: u32,
    #[persist]
    #[sync]
    pub(crate) items: Vec<String>,
    #[persist]
    #[sync]
    pub(crate) opened_by: Option<Entity>,
    #[sync]
    pub(crate) glow: u32,
    #[persist]
    pub(crate) secret: u32,
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
pub(crate) struct Player {
    #[persist]
    #[sync]
    pub(crate) level: u32,
    #[persist]
    #[sync(to = owner)]
    pub(crate) items: Vec<String>,
    #[sync(from = owner)]
    pub(crate) aim: i32,
}

/// Names an entity, so that a test can find it on any peer and after a restart.
#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[persist]
#[sync]
pub(crate) struct Tag(pub(crate) u32);

/// A place along a line.
#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[sync]
pub(crate) struct Spot(pub(crate) f32);

impl Spot {
    pub(crate) fn position(&self) -> [f32; 3] {
        [self.0, 0.0, 0.0]
    }
}

/// The tags of a peer's entities, sorted.
pub(crate) fn tags(game: &mut TestGame, peer: Peer) -> Vec<u32> {
    let mut tags = Vec::from_iter(game[peer].query::<&Tag>().iter(&game[peer]).map(|tag| tag.0));
    tags.sort_unstable();
    tags
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[state(persist, sync, write = write, read = read)]
pub(crate) struct Creature {
    pub(crate) queue: Option<Entity>,
    pub(crate) centre: [f32; 3],
    pub(crate) radius: f32,
}

impl Creature {
    fn write(&self, writer: &mut Writer) {
        writer.write(&self.radius);
        if self.radius > 0.0 {
            writer.write(&(self.queue, self.centre));
        }
    }

    fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
        *self = Self { radius: reader.read()?, ..Self::default() };
        if self.radius > 0.0 {
            (self.queue, self.centre) = reader.read()?;
        }
        Ok(())
    }
}

/// An entity's own owner, or else that of the tracked entity that it is a part of.
pub(crate) fn owner_of(world: &World, entity: Entity) -> Option<ClientId> {
    let whole = |&part: &Entity| {
        world
            .get::<ChildOf>(part)
            .filter(|_| world.get::<Cargo>(part).is_none())
            .map(ChildOf::parent)
    };
    let line = std::iter::successors(Some(entity), whole).map(|member| world.entity(member));
    let mut tracked =
        line.filter(|member| member.contains::<Persistent>() || member.contains::<Replicated>());
    tracked.find_map(|member| member.get::<Owner>()).map(|owner| owner.0)
}

/// The entities that a client owns, less their parts.
pub(crate) fn owned_roots(game: &mut TestGame, client: Peer) -> Vec<Entity> {
    let mut owned = game.all::<Owned>(client);
    let parent = |entity| game[client].get::<ChildOf>(entity).map(ChildOf::parent);
    owned.retain(|&entity| {
        parent(entity).is_none_or(|above| game[client].get::<Owned>(above).is_none())
    });
    owned
}

pub(crate) const LEFT_AT: &str = "everstate:LeftAt";

/// A record less what follows the clock: its rank among its siblings, when it left play, its birth and those of its
/// targets.
pub(crate) fn timeless(mut record: Record) -> Record {
    record.references.iter_mut().for_each(|reference| reference.birth = None);
    ["everstate:ChildOrder", "everstate:Birth", LEFT_AT].into_iter().fold(record, without_entries)
}

/// A record less the entries whose names start so, and less a component of that name.
pub(crate) fn without_entries(mut record: Record, start: &str) -> Record {
    let Some(layout) = &record.layout else { return record };
    let mut layout: serde_json::Value = serde_json::from_str(layout.as_json()).unwrap();
    let components = layout["components"].as_object_mut().unwrap();
    components.remove(start);
    for entries in components.values_mut() {
        entries.as_object_mut().unwrap().retain(|name, _| !name.starts_with(start));
    }
    record.layout = Some(Layout::from_json(&layout.to_string()).unwrap());
    // After a version and a count, each entry has the length of its name plus one, and that of its payload.
    let Some((head, mut rest)) = record.state.split_at_checked(3) else { return record };
    let (mut kept, mut count) = (head.to_vec(), 0u16);
    while !rest.is_empty() {
        let length = |at: usize| usize::from(u16::from_le_bytes([rest[at], rest[at + 1]]));
        let name_end = 1 + length(0);
        let entry = rest.split_off(..name_end + 2 + length(name_end)).unwrap();
        if !entry[2..].starts_with(start.as_bytes()) {
            kept.extend(entry);
            count += 1;
        }
    }
    kept[1..3].copy_from_slice(&count.to_le_bytes());
    record.state = kept;
    record
}

pub(crate) fn chest(coins: u32) -> Chest {
    Chest { coins, ..Chest::default() }
}

pub(crate) fn coins_of(record: &Record) -> Option<u32> {
    Some(u32::from_le_bytes(blob::entry(&record.state, "Chest.coins")?[..].try_into().unwrap()))
}

/// What an app's observers have seen, in order.
#[derive(Resource, Default)]
pub(crate) struct Log(pub(crate) Vec<String>);

#[derive(Resource, Default)]
struct Logins(Vec<(String, ClientId)>);

pub(crate) fn log<E: Event>(app: &mut App, line: impl Fn(&E) -> String + Send + Sync + 'static) {
    app.add_observer(move |on: On<E>, mut log: ResMut<Log>| log.0.push(line(on.event())));
}

/// What has been sent since the last call, less the pings and their answers.
pub(crate) fn sent(game: &TestGame) -> Vec<Packet> {
    let mut packets = game.network().record();
    packets.retain(|packet| packet.is_reliable || !matches!(packet.bytes[0], 5 | 6));
    packets
}

pub(crate) fn bytes_to_clients(game: &TestGame) -> usize {
    let packets = sent(game).into_iter().filter(|packet| packet.direction == Direction::ToClient);
    packets.map(|packet| packet.bytes.len()).sum()
}

/// How many seeds a random test tries. `EVERSTATE_SEEDS` asks for more.
pub(crate) fn seeds() -> u64 {
    std::env::var("EVERSTATE_SEEDS").map_or(12, |count| count.parse().unwrap())
}

/// The tests are many games in one program, so each names its own types.
pub(crate) fn explicit_game(seed: u64, build: impl Fn(&mut App) + 'static) -> TestGame {
    TestGame::new(seed, move |app| build(app.track_explicitly()))
}

pub(crate) fn explicit_app() -> App {
    let mut app = App::new();
    app.track_explicitly();
    app
}

pub(crate) fn game() -> TestGame {
    game_with(1, |_| {})
}

pub(crate) fn game_with(seed: u64, more: impl Fn(&mut App) + 'static) -> TestGame {
    explicit_game(seed, move |app| {
        app.track::<Chest>().track::<Player>().track::<Tag>();
        app.init_resource::<Log>().init_resource::<Logins>();
        app.add_observer(|on: On<ClientConnected>, mut logins: ResMut<Logins>| {
            logins.0.push((on.account.clone(), on.client));
        });
        more(app);
    })
}

/// Gives each client that connects the player entity of its login.
pub(crate) fn accounts(app: &mut App) {
    app.add_observer(|on: On<ClientConnected>, mut commands: Commands| {
        commands.load_player(on.client, format!("player:{}", on.account), Player::default());
    });
}

/// A store that outlives its servers, and that can be made to fail.
#[derive(Clone, Default)]
pub(crate) struct Disk {
    pub(crate) store: MemoryStore,
    pub(crate) faults: Faults,
}

impl Disk {
    pub(crate) fn under(&self, setup: WorldSetup) -> WorldSetup {
        let disk = self.clone();
        setup.store_with(move || Ok(disk.faults.wrap(disk.store.clone())))
    }

    pub(crate) fn server(&self) -> WorldSetup {
        self.under(WorldSetup::server())
    }

    pub(crate) fn import(&self, records: impl IntoIterator<Item = Record>) {
        self.store.clone().import(&mut records.into_iter().map(Ok)).unwrap();
    }

    /// The coins of each record that has a chest, in the order of the records' keys.
    pub(crate) fn coins(&self) -> Vec<u32> {
        self.records().iter().filter_map(coins_of).collect()
    }

    /// The records of entities and resources.
    pub(crate) fn records(&self) -> Vec<Record> {
        self.store.records().into_iter().filter(Record::is_entity).collect()
    }

    #[track_caller]
    pub(crate) fn record(&self, key: &str) -> Record {
        self.records().into_iter().find(|record| record.key == key).expect("the key has a record")
    }
}

pub(crate) trait Look {
    fn everstate(&self, peer: Peer) -> &Everstate;
    fn get<C: Component>(&self, peer: Peer, entity: Entity) -> &C;
    fn edit<C: Component<Mutability = Mutable>>(
        &mut self,
        peer: Peer,
        entity: Entity,
    ) -> Mut<'_, C>;
    fn only<C: Component + Clone>(&mut self, peer: Peer) -> C;
    fn tagged(&mut self, peer: Peer, tag: u32) -> Entity;
    fn client_id(&self, server: Peer, login: &str) -> ClientId;
    fn take_log(&mut self, peer: Peer) -> Vec<String>;
    /// In all chests.
    fn coins(&mut self, peer: Peer) -> u32;
    fn unload(&mut self, server: Peer, entity: Entity);
    /// Steps until everything so far is durable.
    fn save(&mut self, server: Peer);
    /// Steps until the world has closed.
    fn close(&mut self, peer: Peer);
    /// Saves, crashes, and serves the same store from a new app.
    fn restart(&mut self, server: Peer, disk: &Disk) -> Peer;
    fn until(&mut self, is_done: impl FnMut(&mut Self) -> bool);
}

impl Look for TestGame {
    fn everstate(&self, peer: Peer) -> &Everstate {
        self[peer].resource()
    }

    #[track_caller]
    fn get<C: Component>(&self, peer: Peer, entity: Entity) -> &C {
        self[peer].get(entity).expect("the entity has the component")
    }

    #[track_caller]
    fn edit<C: Component<Mutability = Mutable>>(
        &mut self,
        peer: Peer,
        entity: Entity,
    ) -> Mut<'_, C> {
        self[peer].get_mut(entity).expect("the entity has the component")
    }

    #[track_caller]
    fn only<C: Component + Clone>(&mut self, peer: Peer) -> C {
        let entity = self.single::<C>(peer);
        self.get::<C>(peer, entity).clone()
    }

    #[track_caller]
    fn tagged(&mut self, peer: Peer, tag: u32) -> Entity {
        let mut found = self.all::<Tag>(peer);
        found.retain(|&entity| self.get::<Tag>(peer, entity).0 == tag);
        assert_eq!(found.len(), 1, "entities with tag {tag}");
        found[0]
    }

    #[track_caller]
    fn client_id(&self, server: Peer, login: &str) -> ClientId {
        self[server]
            .resource::<Logins>()
            .0
            .iter()
            .rfind(|(name, _)| name == login)
            .expect("it has joined")
            .1
    }

    fn coins(&mut self, peer: Peer) -> u32 {
        self.all::<Chest>(peer).into_iter().map(|chest| self.get::<Chest>(peer, chest).coins).sum()
    }

    fn unload(&mut self, server: Peer, entity: Entity) {
        self.commands(server, |commands| _ = commands.entity(entity).unload());
    }

    fn take_log(&mut self, peer: Peer) -> Vec<String> {
        std::mem::take(&mut self[peer].resource_mut::<Log>().0)
    }

    #[track_caller]
    fn save(&mut self, server: Peer) {
        let ticket = self.everstate(server).checkpoint();
        self.until(|game| game.everstate(server).is_saved(ticket));
    }

    #[track_caller]
    fn close(&mut self, peer: Peer) {
        self.commands(peer, |commands| commands.close_world());
        self.until(|game| game.everstate(peer).status() == Status::Closed);
    }

    #[track_caller]
    fn restart(&mut self, server: Peer, disk: &Disk) -> Peer {
        self.save(server);
        self.crash(server);
        self.serve(disk.server())
    }

    #[track_caller]
    fn until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        for _ in 0..600 {
            if is_done(self) {
                return;
            }
            self.step();
        }
        panic!("it did not happen in 600 ticks");
    }
}
