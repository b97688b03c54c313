//! How the pinned files were written.

use std::{fs, path::Path};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    record::Record,
    sql,
    store::{Checkpoint, Claim},
};
use everstate_test_postgres::Server;

use super::{
    EXPORT, POSTGRES, SCHEMA, SQLITE, exported, folder, read, records, text,
    values::{self, All, Marker, Task},
    world::{self, Blade, Calendar, ODD_KEY, Purse, Running, SHIP, Speed, at, called},
};
use crate::fixture::Look;
use crate::fixture::{timeless, without_entries};

#[derive(Component, Stateful, Default)]
#[stateful(name = "Heirloom")]
#[state(persist, write = write, read = read)]
struct FirstHeirloom {
    #[persist]
    blade: Blade,
    decades: u8,
}

impl FirstHeirloom {
    fn write(&self, writer: &mut Writer) {
        writer.write(&self.decades);
    }

    fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
        reader.read().map(|decades| self.decades = decades)
    }
}

#[derive(Stateful, Default)]
#[stateful(name = "Heirloom")]
#[persist]
struct HeirloomV1;

#[derive(Value, Default)]
struct PlainBlade {
    edge: u8,
}

#[derive(Component, Stateful, Default)]
#[stateful(name = "Heirloom", version = 2)]
struct PlainHeirloom {
    #[persist]
    blade: PlainBlade,
}

fn keyed(running: &mut Running, key: &str, bundle: impl Bundle) -> Entity {
    running.game.commands(running.server, |commands| commands.load_or_spawn(key, bundle));
    running.meet(key)
}

/// A first build makes the world.
fn found(setup: &WorldSetup) {
    let mut running = Running::open(setup, |app| world::register(app).track::<FirstHeirloom>());
    let [ada, bo] = ["ada", "bo"].map(|account| running.admit(account));
    let specimen = keyed(&mut running, "specimen", called("specimen"));
    let slain = keyed(&mut running, "slain", called("slain"));
    let blade = Blade { edge: 7, rune: "fire".into() };
    keyed(&mut running, ODD_KEY, (called("heirloom"), FirstHeirloom { blade, decades: 12 }));
    let door = running.find("door");

    let world = running.world();
    let pebbles = [("pebble1", 1), ("pebble2", 258), ("pebble3", 70_000)]
        .map(|(name, coins)| world.spawn((called(name), Purse(coins), Replicated)).id());
    world.entity_mut(specimen).insert(values::pinned(pebbles[1], ada));
    world.spawn((called("blank"), All::default()));
    world.spawn((called("mourner"), Task::Follow(slain)));
    let wolf = world.spawn((called("wolf"), Prefab::new("wolf"), Purse(31))).id();
    let mut rooms = Rooms::new(["loft"]);
    rooms.watch("yard");
    let mill = world.spawn((called("mill"), rooms, Audience::everyone())).id();
    world.spawn((called("wheel"), ChildOf(mill)));
    world.insert_resource(Calendar { day: 366, keeper: Some(mill) });

    let [_, cellar, keep, alpha, west] = world::containers();
    let ship = world.spawn((called("ship"), SHIP, Speed([0.5, 0.0, -1.25]), ServerDriven)).id();
    world.spawn((called("crate"), at([0.0; 3]), Speed([0.0; 3]), Cargo, ChildOf(ship)));
    world.spawn((called("barrel"), InContainer::of(&cellar)));
    world.spawn((called("bat"), InContainer::of(&keep)));
    world.spawn((called("buoy"), at([65.0, 0.0, -65.0]), Scope::new(alpha.scope())));
    world.spawn((called("flag"), at([500.0, 1.0, 2.0]), InContainer::of(&west)));
    world.entity_mut(door).insert(Purse(4));
    world.entity_mut(ada).insert((called("ada"), Purse(120), at([1.0, 2.0, 3.0]), ChildOf(ship)));
    world.spawn((called("sword"), ChildOf(ada)));
    world.entity_mut(bo).insert((called("bo"), Purse(7), InContainer::runtime(8)));
    running.game.run(10);
    running.world().entity_mut(wolf).remove::<(Marker, Replicated)>();
    assert_eq!(running.close(), [""; 0]);
}

/// A second build, which knows less of the heirloom, despawns and retires.
fn wear(setup: &WorldSetup) {
    fn build(app: &mut App) -> &mut App {
        let app = world::register(app).track::<PlainHeirloom>();
        app.migrate(|_: HeirloomV1, _: &mut PlainHeirloom| {})
    }

    let mut running = Running::open(setup, build);
    let [heirloom, slain, vase] = ["heirloom", "slain", "vase"].map(|name| running.find(name));
    let Running { game, server } = &mut running;
    game.edit::<PlainHeirloom>(*server, heirloom).blade.edge = 8;
    game[*server].despawn(slain);
    game[*server].despawn(vase);
    game.commands(*server, |commands| commands.retire_container(Container::runtime(8)));
    let label = SaveLabel::new("The mill, day 366").with_thumbnail(b"\x89PNG\r\n");
    game[*server].insert_resource(label);
    game.run(30);
    running.close();
}

fn write_world(setup: &WorldSetup) {
    found(setup);
    wear(setup);
}

/// Writes the world, and adds what no game here would leave: a claim on a vacant key, and a record with a `name`
/// and a `saved_by`.
fn write_store(url: &str) {
    write_world(&WorldSetup::server().store(url));
    let mut specimen = records(url).into_iter().find(|record| record.key == "specimen").unwrap();
    (specimen.name, specimen.saved_by) = ("Nul\0".into(), "north".into());
    let (mut store, mut checkpoint) = (sql::open(url).unwrap(), Checkpoint::default());
    checkpoint.saves.push(specimen);
    store.commit(&checkpoint).unwrap();
    store.claim(&[Claim::vacant("unborn")]).unwrap();
}

#[test]
#[ignore = "it adds this release's files to pinned/"]
fn write_this_release() {
    let (scratch, server) = (tempfile::tempdir().unwrap(), Server::start().unwrap());
    let [store, file, schema] = ["db", "world", "json"].map(|name| scratch.path().join(name));
    for url in [store.to_str().unwrap(), &server.url()] {
        write_store(url);
        super::guild::add(&WorldSetup::server().store(url), true);
    }
    let on_file = WorldSetup::server().file(&file).worker("north");
    write_world(&on_file);
    super::guild::add(&on_file, false);
    super::guild::schema().write(&schema).unwrap();

    let bytes = |path: &Path| fs::read(path).unwrap();
    for (format, extension, bytes) in [
        ("sqlite/v2", "db", bytes(&store)),
        ("postgres/v2", "sql", server.dump("default").into_bytes()),
        ("world-file/v2", "world", bytes(&file)),
        ("schema/v1", "json", bytes(&schema)),
    ] {
        let path = folder().join(format).join(format!("{}.{extension}", env!("CARGO_PKG_VERSION")));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = fs::File::create_new(&path).expect("a pinned file is never written again");
        std::io::Write::write_all(&mut file, &bytes).unwrap();
    }
}

/// Describes the records without their times, and without the entries that the plugin has added since the pinned
/// release, which an older release keeps. All generated keys become one placeholder.
fn comparable(records: Vec<Record>) -> Vec<String> {
    let mut all = Vec::from_iter(records.into_iter().filter(Record::is_entity).map(|record| {
        let added = ["everstate:Audience.accounts", "everstate:Scale"];
        let mut record = added.into_iter().fold(timeless(record), without_entries);
        (record.saved_at, record.version) = (0, 0);
        let targets = record.references.iter_mut().map(|reference| &mut reference.key);
        let keys = [&mut record.key, &mut record.parent_key, &mut record.carrier_key];
        targets.chain(keys).filter(|key| key.len() == 24).for_each(|key| *key = "generated".into());
        serde_json::to_string(&record).unwrap()
    }));
    all.sort();
    all
}

/// An older release assumes that data with its own format versions is written just as it would write it.
#[test]
fn the_same_versions_are_still_written_alike() {
    let scratch = tempfile::tempdir().unwrap();
    let [new, old] = ["new.db", "old.db"].map(|name| scratch.path().join(name));
    write_store(new.to_str().unwrap());
    let (written, pinned) =
        (comparable(records(new.to_str().unwrap())), comparable(exported(EXPORT)));
    assert_eq!(written.len(), pinned.len());
    written.iter().zip(&pinned).for_each(|(written, pinned)| assert_eq!(written, pinned));

    fs::write(&old, read(SQLITE)).unwrap();
    // The upgrade must leave the tables of a new store.
    drop(sql::open(old.to_str().unwrap()).unwrap());
    let tables = |path| {
        let query = "SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema";
        let database = rusqlite::Connection::open(path).unwrap();
        database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap()
    };
    assert_eq!(tables(&new), tables(&old));
    let (_folder, latest) = super::copy(super::SQLITE_2);
    assert_eq!(tables(&new), tables(&latest.into()));
    let own = |schema: &str| {
        let mut schema: serde_json::Value = serde_json::from_str(schema).unwrap();
        let components = schema["components"].as_array_mut().unwrap();
        components
            .retain(|component| !component["name"].as_str().unwrap().starts_with("everstate:"));
        schema
    };
    assert_eq!(own(&world::schema().to_string()), own(&text(SCHEMA)));
}

#[test]
fn an_upgraded_world_has_the_tables_of_a_new_one_in_postgresql() {
    let Some(server) = Server::start() else { return };
    let tables = || {
        let dump = server.dump("default");
        let is_data = |line: &&str| line.starts_with("INSERT") || line.starts_with("SELECT");
        let lines = dump.lines().filter(|line| !is_data(line));
        let mut lines = Vec::from_iter(lines.map(|line| line.trim_end_matches(',')));
        // A new world has the columns of `records` in another order.
        let start =
            lines.iter().position(|line| line.ends_with("everstate_default.records (")).unwrap()
                + 1;
        let count = lines[start..].iter().take_while(|line| line.starts_with(' ')).count();
        lines[start..][..count].sort_unstable();
        lines.join("\n")
    };
    server.restore(&text(POSTGRES));
    drop(sql::open(&server.url()).unwrap());
    let pinned = tables();
    assert!(pinned.contains("CREATE TABLE everstate_default.records"));
    server.sql("DROP SCHEMA everstate_default CASCADE");
    drop(sql::open(&server.url()).unwrap());
    assert_eq!(tables(), pinned);
}
