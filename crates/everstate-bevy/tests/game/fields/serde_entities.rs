//! An entity inside a serde field is a reference like any other.

use std::{cell::Cell, collections::BTreeMap};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    blob::EntityState,
    everstate::value::WriteError,
    prelude::*,
    testing::{Peer, TestGame},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use smallvec::SmallVec;

use crate::fixture::{
    Disk, Log, Look, Tag, game_with,
    land::{Roam, chunk, middle, thing},
    log,
    site::{on_each_shared_store, on_each_store},
};

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[serde(transparent)]
struct Transparent(Entity);

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[serde(untagged)]
enum Untagged {
    Entity(Entity),
    Name(String),
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[serde(tag = "kind")]
enum Tagged {
    Follow { leader: Entity },
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[serde(into = "Entity", from = "Entity")]
struct Converted(Entity);

impl From<Entity> for Converted {
    fn from(entity: Entity) -> Self {
        Self(entity)
    }
}

impl From<Converted> for Entity {
    fn from(converted: Converted) -> Self {
        converted.0
    }
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct Inner {
    flattened: Entity,
}

/// A number that is also the bits of an early entity.
const LOOKALIKE: u64 = u32::MAX as u64 - 20;

/// One entity, in each place where serde can have it.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct Everywhere {
    list: SmallVec<[Entity; 4]>,
    keys: BTreeMap<Entity, u8>,
    optional: Option<Entity>,
    boxed: Option<Box<Entity>>,
    wrapped: (Transparent, Untagged, Tagged, Converted),
    #[serde(serialize_with = "Entity::serialize")]
    with: Entity,
    #[serde(flatten)]
    inner: Inner,
    number: u64,
}

fn everywhere(entity: Entity) -> Everywhere {
    let optional = Some(entity).filter(|&entity| entity != Entity::PLACEHOLDER);
    let (untagged, tagged) = (Untagged::Entity(entity), Tagged::Follow { leader: entity });
    Everywhere {
        list: [entity; 2].into_iter().collect(),
        keys: [(entity, 1)].into(),
        optional,
        boxed: optional.map(Box::new),
        wrapped: (Transparent(entity), untagged, tagged, Converted(entity)),
        with: entity,
        inner: Inner { flattened: entity },
        number: LOOKALIKE,
    }
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
struct Squad {
    #[persist]
    #[sync]
    #[value(serde)]
    saved: Option<Everywhere>,
    #[sync(from = owner)]
    #[value(serde)]
    unsaved: Option<Everywhere>,
}

#[derive(Value, NetMessage)]
struct Rally(#[value(serde)] Everywhere);

fn squad(entity: Entity) -> Squad {
    Squad { saved: Some(everywhere(entity)), unsaved: None }
}

fn squads(app: &mut App) {
    app.track::<Squad>().track_message::<Rally>();
    // No two apps number their entities alike.
    thread_local!(static APPS: Cell<usize> = const { Cell::new(0) });
    let count = 7 * APPS.replace(APPS.get() + 1);
    app.world_mut().spawn_batch(vec![(); count]);
}

#[track_caller]
fn assert_points_at_tag(game: &mut TestGame, peer: Peer, tag: u32) {
    let target = game.tagged(peer, tag);
    assert_eq!(game.only::<Squad>(peer).saved, Some(everywhere(target)));
}

#[test]
fn it_is_the_same_entity_on_a_client_and_after_a_restart() {
    on_each_store(squads, |game, site| {
        let server = game.serve(site.server());
        let target = game[server].spawn((Tag(1), Persistent, Replicated)).id();
        game[server].spawn((squad(target), Persistent, Replicated));
        let server = site.restart(game, server);
        let client = game.join("ada");
        assert_points_at_tag(game, server, 1);
        assert_points_at_tag(game, client, 1);
    });
}

#[test]
fn it_is_the_same_entity_in_a_world_file() {
    let (folder, mut game) = (tempfile::tempdir().unwrap(), game_with(1, squads));
    let setup = || WorldSetup::server().file(folder.path().join("world"));
    let server = game.serve(setup());
    let target = game[server].spawn((Tag(1), Persistent)).id();
    game[server].spawn((squad(target), Persistent));
    game.close(server);
    let server = game.serve(setup());
    assert_points_at_tag(&mut game, server, 1);
}

#[test]
fn an_unloaded_target_has_a_stand_in_and_a_dead_one_is_none() {
    on_each_store(squads, |game, site| {
        let server = game.serve(site.server());
        let target = game[server].spawn((Tag(1), Persistent, Replicated)).id();
        game[server].spawn((squad(target), Persistent, Replicated));
        game.step();
        let key = game.key(server, target);
        game.unload(server, target);
        game.step();
        assert_eq!(game.single::<Absent>(server), target);
        game.commands(server, |commands| commands.load(&key));
        assert_eq!(game.meet(server, &key), target);

        game[server].despawn(target);
        let server = site.restart(game, server);
        let client = game.join("ada");
        for peer in [server, client] {
            assert_eq!(game.only::<Squad>(peer), squad(Entity::PLACEHOLDER));
        }
    });
}

#[test]
fn it_is_the_same_entity_after_a_handover() {
    on_each_shared_store(squads, |game, site| {
        let [a, b] = ["a", "b"].map(|name| site.start(game, name));
        game.pin(a, chunk(0));
        game.pin(b, chunk(1));
        game.run(40);
        let [walker, den] = [1, 2].map(|tag| game[a].spawn(thing(tag, middle(0))).id());
        game[a]
            .entity_mut(walker)
            .insert(Squad { unsaved: Some(everywhere(walker)), ..squad(den) });
        game.save(a);
        let keys = [walker, den].map(|entity| game.key(a, entity));
        game.walk(a, walker, middle(1));
        let (walker, stand_in) = (game.meet(b, &keys[0]), game.single::<Absent>(b));
        assert_eq!(game.key(b, stand_in), keys[1]);
        let expected = Squad { unsaved: Some(everywhere(walker)), ..squad(stand_in) };
        assert_eq!(game.only::<Squad>(b), expected);
    });
}

#[test]
fn it_is_the_same_entity_in_messages_and_in_an_owners_write() {
    fn note(rally: &Rally, tags: &Query<&Tag>, log: &mut Log) {
        assert_eq!(rally.0, everywhere(rally.0.with));
        log.0.push(format!("{:?}", tags.get(rally.0.with).ok()));
    }

    let mut game = game_with(1, |app| {
        squads(app);
        app.add_observer(|on: On<FromClient<Rally>>, tags: Query<&Tag>, mut log: ResMut<Log>| {
            note(&on.message, &tags, &mut log);
        });
        app.add_observer(|on: On<FromServer<Rally>>, tags: Query<&Tag>, mut log: ResMut<Log>| {
            note(&on.message, &tags, &mut log);
        });
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
    let owner = Owner(game.client_id(server, "ada"));
    let here = game[server].spawn((Tag(1), Squad::default(), owner, Replicated)).id();
    game.run(3);
    let there = game.tagged(client, 1);
    game.commands(server, |commands| commands.send(To::Everyone, Rally(everywhere(here))));
    game.commands(client, |commands| commands.send(To::Server, Rally(everywhere(there))));
    game.edit::<Squad>(client, there).unsaved = Some(everywhere(there));
    game.run(3);
    assert_eq!([server, client].map(|peer| game.take_log(peer)), [["Some(Tag(1))"]; 2]);
    assert_eq!(game.only::<Squad>(server).unsaved, Some(everywhere(here)));
}

#[derive(Component, Stateful)]
#[stateful(name = "Plan")]
#[persist]
struct Plan<T: Send + Sync>(#[value(serde)] Option<T>);

impl<T: Send + Sync> Default for Plan<T> {
    fn default() -> Self {
        Self(None)
    }
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
enum Order<T> {
    Attack { target: T },
}

/// Serde buffers the variant's fields.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct Flattened<T> {
    #[serde(flatten)]
    order: Order<T>,
}

fn flattened<T>(target: T) -> Flattened<T> {
    Flattened { order: Order::Attack { target } }
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct AsBits(#[serde(serialize_with = "to_bits", deserialize_with = "from_bits")] Entity);

fn to_bits<S: Serializer>(entity: &Entity, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(entity.to_bits())
}

fn from_bits<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Entity, D::Error> {
    u64::deserialize(deserializer).map(Entity::from_bits)
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[serde(into = "u64", try_from = "u64")]
struct IntoBits(Entity);

impl From<IntoBits> for u64 {
    fn from(bits: IntoBits) -> Self {
        bits.0.to_bits()
    }
}

impl TryFrom<u64> for IntoBits {
    type Error = &'static str;

    fn try_from(bits: u64) -> Result<Self, Self::Error> {
        Entity::try_from_bits(bits).map(Self).ok_or("no entity")
    }
}

#[test]
fn one_that_serde_writes_as_a_plain_number_is_refused_by_its_field() {
    fn refusal<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
        value: T,
    ) -> Option<String> {
        EntityState::default().write(&[&Plan(Some(value))]).err().map(|error| error.to_string())
    }

    let entity = Entity::from_bits(LOOKALIKE);
    for error in [refusal(flattened(entity)), refusal(AsBits(entity)), refusal(IntoBits(entity))] {
        let error = error.unwrap();
        assert!(error.contains("Plan<") && error.contains(&WriteError::HiddenEntity.to_string()));
    }
    assert_eq!(refusal(flattened(LOOKALIKE)), None);
    assert_eq!(refusal(std::num::NonZeroU64::new(LOOKALIKE)), None);
}

/// A number in place of each entity gives the bytes that the first release wrote.
#[derive(Component, Stateful, Default)]
#[stateful(name = "Memory")]
#[persist]
struct OldMemory {
    #[value(serde)]
    plain: (Vec<u64>, Option<u64>, u64),
    #[value(serde)]
    buffered: Option<Flattened<u64>>,
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[persist]
struct Memory {
    #[value(serde)]
    plain: (Vec<Entity>, Option<Entity>, u64),
    #[value(serde)]
    buffered: Option<Flattened<Entity>>,
}

#[test]
fn the_bare_number_that_the_first_release_saved_is_no_entity() {
    let (disk, folder) = (Disk::default(), tempfile::tempdir().unwrap());
    for setup in [disk.server(), WorldSetup::server().file(folder.path().join("world"))] {
        let mut game = game_with(1, |app| _ = app.track::<OldMemory>());
        let (server, bits) = (game.serve(setup.clone()), LOOKALIKE);
        let old =
            OldMemory { plain: (vec![bits], Some(bits), bits), buffered: Some(flattened(bits)) };
        game[server].spawn((old, Persistent));
        game.close(server);

        let mut game = game_with(1, |app| {
            log(app.track::<Memory>(), |opened: &WorldOpened| format!("{:?}", opened.unreadable));
        });
        let (server, none) = (game.serve(setup), Entity::PLACEHOLDER);
        let expected = Memory { plain: (vec![none], None, bits), buffered: Some(flattened(none)) };
        assert_eq!(game.take_log(server), ["[]"]);
        assert_eq!(game.only::<Memory>(server), expected);
    }
}
