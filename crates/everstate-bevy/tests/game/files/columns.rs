//! A file's entities are spawned from its columns, and end up as they would from their records.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    record::Record,
    testing::{Peer, TestGame},
};
use fastrand::Rng;

use super::{Files, Saves, game, records};
use crate::fixture::{
    Chest, Creature, Disk, LEFT_AT, Log, Look, Spot, Tag, chest, log, seeds, tags, without_entries,
};

#[derive(Component, Stateful, Default, Debug)]
struct Guild {
    #[persist(hook = on_renown)]
    renown: u32,
    #[persist(event = Reranked(old, new))]
    rank: u8,
    #[persist]
    debts: HashMap<Entity, u8>,
    calls: Vec<(u32, u32)>,
}

impl Guild {
    fn on_renown(&mut self, old: u32, new: u32) {
        self.calls.push((old, new));
    }
}

/// Requires a persisted component that comes after it, one that is only synced, and `Persistent`.
#[derive(Component, Stateful, Default)]
#[require(Chest = chest(77), Spot, Persistent)]
#[persist]
struct Barrow;

/// No build can read one that is sealed.
#[derive(Component, Stateful, Default)]
#[state(persist, write = write, read = read)]
struct Urn(u8);

const SEALED: u8 = 7;
const HAUNTED: u8 = 8;
const CURSED: u8 = 9;

impl Urn {
    fn write(&self, writer: &mut Writer) {
        (self.0 != 0).then(|| writer.write(&self.0));
    }

    fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
        self.0 = reader.read()?;
        if self.0 == SEALED { Err(ReadError::invalid("it is sealed")) } else { Ok(()) }
    }
}

/// Present in the apps that load.
#[derive(Resource)]
struct Meddler;

fn install(app: &mut App) {
    app.track::<Guild>().track::<Barrow>().track::<Urn>().track::<Creature>().track::<Spot>();
    app.add_observer(|on: On<StartServer>, tags: Query<&Tag>, mut log: ResMut<Log>| {
        log.0.push(format!("start {:?}", tags.get(on.entity).ok()));
    });
    log(app, |hook: &Reranked| format!("rank {} {}", hook.old, hook.new));
    log(app, |opened: &WorldOpened| {
        let keys =
            opened.notes.iter().flat_map(|note| note.keys.iter().map(move |key| (note, key)));
        let notes = BTreeSet::from_iter(
            keys.map(|(note, key)| format!("{:?} {} {key}", note.kind, note.field)),
        );
        format!("{} restored, {:?}, {notes:?}", opened.restored, opened.unreadable)
    });
    app.add_observer(
        |on: On<Add<Urn>>, urns: Query<&Urn>, _: If<Res<Meddler>>, mut commands: Commands| {
            match urns.get(on.entity).map(|urn| urn.0) {
                Ok(HAUNTED) => {
                    _ = commands.entity(on.entity).insert((Replicated, Scope::new("crypt")))
                }
                Ok(CURSED) => {
                    _ = commands.entity(on.entity).remove::<Chest>().insert(Guild::default())
                }
                _ => {}
            }
        },
    );
}

fn populate(world: &mut World, random: &mut Rng) {
    let count = [3, 40, 300, 2200][random.usize(..4)];
    let (variety, oddness) = (random.u8(1..=16), random.u32(1..200));
    let all = Vec::from_iter((0..count).map(|tag| world.spawn((Tag(tag), Persistent)).id()));
    let dead = world.spawn_empty().id();
    world.despawn(dead);
    for (index, &entity) in all.iter().enumerate() {
        let other = |random: &mut Rng| {
            if random.u32(..oddness) == 0 { dead } else { all[random.usize(..all.len())] }
        };
        let (kind, mut entity) = (random.u8(..variety), world.entity_mut(entity));
        let items = vec!["x".repeat(random.usize(..30)); random.usize(..3)];
        let opened_by = random.bool().then(|| other(random));
        entity.insert(Chest { items, opened_by, ..chest(random.u32(..)) });
        if kind & 1 != 0 {
            let debts =
                (0..random.u8(..3)).map(|debt| (all[random.usize(..all.len())], debt)).collect();
            entity.insert(Guild {
                renown: random.u32(..3),
                rank: random.u8(..2),
                debts,
                ..Guild::default()
            });
        }
        match kind >> 1 {
            1 => _ = entity.insert(Replicated),
            2 => _ = entity.insert(Barrow),
            3 => _ = entity.insert(Barrow).remove::<Chest>(),
            4 => _ = entity.insert(Urn(random.u8(..=CURSED))),
            5 => {
                _ = entity.insert(Creature {
                    queue: Some(other(random)),
                    centre: [1.0; 3],
                    radius: random.f32() - 0.5,
                })
            }
            _ => {}
        }
        if index > 0 && random.u32(..oddness) < 2 {
            entity.insert(ChildOf(all[random.usize(..index)]));
        }
    }
}

/// What each entity has that is not in its record.
fn unsaved(game: &mut TestGame, peer: Peer) -> BTreeMap<u32, String> {
    let mut query = game[peer].query::<(&Tag, Option<&Guild>, Has<Spot>, Has<Replicated>)>();
    let line = |(tag, guild, spot, shown): (&Tag, Option<&Guild>, bool, bool)| {
        (tag.0, format!("{:?} {spot} {shown}", guild.map(|guild| &guild.calls)))
    };
    query.iter(&game[peer]).map(line).collect()
}

fn assert_parents_started_first(world: &mut World, log: &[String]) {
    let places = HashMap::<_, _>::from_iter(log.iter().zip(0..));
    let mut children = world.query_filtered::<(Entity, &ChildOf), With<Tag>>();
    for (child, of) in children.iter(world) {
        let [parent, child] =
            [of.parent(), child].map(|entity| format!("start {:?}", world.get::<Tag>(entity)));
        assert!(places[&parent] < places[&child], "{child} came before {parent}");
    }
}

/// Describes each record, leaving out what depends on the order of spawning or on where it was saved.
fn contents(records: Vec<Record>) -> Vec<String> {
    let line = |record: &mut Record| {
        let mut targets = Vec::from_iter(record.references.iter().map(|to| (&to.entry, &to.key)));
        // A dead target is listed until the next save, which in a store only a change brings.
        targets.retain(|(_, key)| !key.is_empty());
        targets.sort();
        format!(
            "{} {} {} {} {:?} {:?} {targets:?}",
            record.key,
            record.parent_key,
            record.scope_key,
            record.replicated,
            record.layout,
            record.state
        )
    };
    records.into_iter().map(|record| line(&mut without_entries(record, LEFT_AT))).collect()
}

#[test]
fn a_load_from_columns_equals_one_from_records() {
    for seed in 0..seeds() {
        let (saves, disk, mut game) = (Saves::new(), Disk::default(), game(install));
        let source = game.serve(WorldSetup::server());
        populate(&mut game[source], &mut Rng::with_seed(seed));
        game.save_file(source, SaveFile::to(saves.path("a"))).unwrap();
        game.crash(source);
        disk.import(records(&saves.path("a")));

        let outcomes = [saves.running("a"), disk.server()].map(|setup| {
            let (peer, setup) = (game.add(), game.serving(setup));
            game[peer].insert_resource(Meddler);
            game.commands(peer, |commands| commands.open_world(setup));
            game.until(|game| game.everstate(peer).status() == Status::Open);
            let client = game.join("ada");
            game.run(3);
            let mut log = game.take_log(peer);
            assert_parents_started_first(&mut game[peer], &log);
            log.sort();
            let outcome = (log, unsaved(&mut game, peer), tags(&mut game, client));
            game.close(peer);
            [peer, client].into_iter().for_each(|peer| game.crash(peer));
            outcome
        });
        assert!(!outcomes[0].1.is_empty());
        assert_eq!(outcomes[0], outcomes[1], "seed {seed}");
        let [file, store] = [records(&saves.path("a")), disk.records()].map(contents);
        assert_eq!(file.len(), store.len(), "seed {seed}");
        file.iter().zip(&store).for_each(|(file, store)| assert_eq!(file, store, "seed {seed}"));
    }
}

#[test]
fn a_load_changes_nothing_that_would_have_to_be_saved() {
    let (saves, mut game) = (Saves::new(), game(install));
    let server = game.serve(saves.running("a"));
    (0..3000).for_each(|tag| _ = game[server].spawn((Tag(tag), chest(tag), Persistent)));
    game.close(server);
    let server = game.serve(saves.running("a"));
    game.run(3);
    assert_eq!((game.coins(server), game.everstate(server).unsaved_age()), (2999 * 1500, None));

    // The second load takes over the room that the first one had.
    let entity = game.tagged(server, 2999);
    game.edit::<Chest>(server, entity).coins = 0;
    game.load_file(server, LoadFile::at(saves.path("a"))).unwrap();
    let entity = game.tagged(server, 1);
    game.edit::<Chest>(server, entity).coins = 0;
    game.close(server);
    let server = game.serve(saves.running("a"));
    assert_eq!(game.coins(server), 2999 * 1500 - 1);
}
