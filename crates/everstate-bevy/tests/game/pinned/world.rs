//! The game whose world is in the pinned files, and all that it must find there.

use bevy_app::App;
use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate_bevy::{
    evolution::{Note, SchemaFile},
    prelude::*,
    testing::{Peer, TestGame},
};

use super::values::{self, All, Marker};
use crate::fixture::{Log, Look, log};
use crate::fixture::{explicit_app, explicit_game};

/// Tells the entities apart, since generated keys differ from file to file.
#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[stateful(was = "Title", dropped = "font")]
#[require(Persistent)]
pub(super) struct Called(#[persist(name = "name", was = "title")] String);

pub(super) fn called(name: &str) -> Called {
    Called(name.into())
}

#[derive(Resource, Stateful, Default, Debug, PartialEq)]
#[persist]
pub(super) struct Calendar {
    pub(super) day: u32,
    pub(super) keeper: Option<Entity>,
}

#[derive(Component, Stateful, Default, Debug, PartialEq)]
#[stateful(version = 3)]
pub(super) struct Purse(#[persist] pub(super) u32);

#[derive(Stateful, Default)]
#[stateful(name = "Purse")]
struct PurseV1(#[persist] u8);

#[derive(Stateful, Default)]
#[stateful(name = "Purse", version = 2)]
struct PurseV2(#[persist] u16);

#[derive(Value, Default, Debug, PartialEq)]
pub(super) struct Blade {
    pub(super) edge: u8,
    pub(super) rune: String,
}

/// It was last saved by a build that knew neither its chunk, which is of version 1, nor the rune.
#[derive(Component, Stateful, Default, Debug, PartialEq)]
#[stateful(version = 2)]
#[state(persist, write = write, read = read)]
struct Heirloom {
    #[persist]
    blade: Blade,
    years: u16,
}

impl Heirloom {
    fn write(&self, writer: &mut Writer) {
        writer.write(&self.years);
    }

    fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
        self.years = match reader.version() {
            1 => u16::from(reader.read::<u8>()?) * 10,
            _ => reader.read()?,
        };
        Ok(())
    }
}

/// Only a record's own fields save these two.
#[derive(Component, Default, Debug, PartialEq)]
pub(super) struct At(Pose);

#[derive(Component, Default, Debug, PartialEq)]
pub(super) struct Speed(pub(super) [f32; 3]);

pub(super) fn at(position: [f32; 3]) -> At {
    At(Pose { position, ..Pose::IDENTITY })
}

pub(super) const SHIP: At =
    At(Pose { position: [70.5, -3.0, -100.25], rotation: [0.0, 0.6, 0.0, 0.8] });

/// PostgreSQL stores its last character escaped.
pub(super) const ODD_KEY: &str = "l'épée\u{1}";

pub(super) fn places() -> Places {
    Places::default().chunks([64.0, f32::INFINITY, 64.0]).load_range(0.0)
}

/// The containers of the ship, the barrel, the bat, the buoy and the flag.
pub(super) fn containers() -> [Container; 5] {
    [
        Container::chunk(Chunk::new(1, 0, -2)),
        Container::named("cellar"),
        Container::runtime(7).in_scope("keep/7"),
        Container::chunk(Chunk::new(1, 0, -2)).in_scope("world/alpha"),
        Container::chunk(Chunk::new(-1, 0, 0)),
    ]
}

/// What all builds of the game share. Each logs whatever it could not load just as it was saved.
pub(super) fn register(app: &mut App) -> &mut App {
    values::track(app).track::<Called>().track::<Calendar>().track::<Purse>();
    app.migrate(|old: PurseV1, new: &mut PurseV2| new.0 = old.0.into());
    app.migrate(|old: PurseV2, new: &mut Purse| new.0 = old.0.into());
    app.drop_component("Pet").prefab("sheep", || ());
    app.prefab("wolf", || (Purse(30), Marker, Persistent, Replicated));
    app.place_by(|at: &At| at.0, |at, pose| at.0 = pose);
    app.velocity_by(|speed: &Speed| speed.0, |speed, velocity| speed.0 = velocity);
    app.add_observer(|on: On<ClientConnected>, mut commands: Commands| {
        commands.load_player(on.client, format!("player:{}", on.account), ());
    });
    app.add_observer(|on: On<ContainerLoaded>, mut commands: Commands| {
        if on.container.id() == "cellar" {
            for (id, name) in [(1, "door"), (2, "vase")] {
                commands.spawn((called(name), Purse(9), SceneId(id), InContainer::named("cellar")));
            }
        }
    });

    fn report(unreadable: &[(String, everstate_bevy::Unreadable)], notes: &[Note]) -> Vec<String> {
        let note = |note: &Note| format!("{:?} {}.{}", note.kind, note.component, note.field);
        unreadable
            .iter()
            .map(|(_, cause)| cause.to_string())
            .chain(notes.iter().map(note))
            .collect()
    }
    app.init_resource::<Log>();
    app.add_observer(|on: On<ContainerLoaded>, mut log: ResMut<Log>| {
        log.0.extend(report(&on.unreadable, &on.notes));
    });
    app.add_observer(|on: On<Loaded>, mut log: ResMut<Log>| {
        log.0.extend(report(&on.unreadable, &on.notes));
    });
    app.add_observer(|on: On<WorldClosed>, mut log: ResMut<Log>| {
        log.0.extend(on.error.iter().map(ToString::to_string));
    });
    log(app, |failed: &LoadFailed| format!("{} failed", failed.key));
    log(app, |_: &Displaced| "displaced".into());
    app
}

/// The build that reads the files, and whose schema is pinned.
pub(super) fn latest(app: &mut App) -> &mut App {
    register(app).track::<Heirloom>()
}

pub(super) fn schema() -> SchemaFile {
    latest(explicit_app().add_plugins(EverstatePlugin)).schema()
}

/// A server of one build, with every container loaded.
pub(super) struct Running {
    pub(super) game: TestGame,
    pub(super) server: Peer,
}

impl Running {
    pub(super) fn open(setup: &WorldSetup, build: fn(&mut App) -> &mut App) -> Self {
        let mut game = explicit_game(1, move |app| _ = build(app));
        let server = game.serve(setup.clone().places(places()));
        assert_eq!(game.everstate(server).status(), Status::Open, "{:?}", game.take_log(server));
        for container in containers() {
            game.commands(server, |commands| commands.pin_container(container.clone()));
            game.until(|game| game.everstate(server).has_container(&container));
        }
        game.run(10);
        Self { game, server }
    }

    pub(super) fn world(&mut self) -> &mut World {
        &mut self.game[self.server]
    }

    /// Steps until the entity with this key is in play.
    pub(super) fn meet(&mut self, key: &str) -> Entity {
        let server = self.server;
        let find = |game: &TestGame| {
            game.everstate(server)
                .find(key)
                .filter(|&entity| game[server].get::<Absent>(entity).is_none())
        };
        self.game.until(|game| find(game).is_some());
        find(&self.game).unwrap()
    }

    pub(super) fn admit(&mut self, account: &str) -> Entity {
        self.game.join(account);
        self.meet(&format!("player:{account}"))
    }

    /// Sorted by name, and with any that are disabled.
    fn everyone(&mut self) -> Vec<(String, Entity)> {
        let mut query = self.world().query_filtered::<(&Called, Entity), Allow<Disabled>>();
        let mut all = Vec::from_iter(
            query.iter(self.world()).map(|(called, entity)| (called.0.clone(), entity)),
        );
        all.sort();
        all
    }

    #[track_caller]
    pub(super) fn find(&mut self, name: &str) -> Entity {
        self.everyone().into_iter().find(|(called, _)| called == name).expect(name).1
    }

    /// Gives what it has logged.
    pub(super) fn close(mut self) -> Vec<String> {
        self.game.close(self.server);
        self.game.take_log(self.server)
    }
}

/// Checks the world, has this build save all of it again with a new entity, and checks it once more.
pub(super) fn check(setup: &WorldSetup, notes: &[&str]) {
    let mut running = Running::open(setup, latest);
    assert_whole(&mut running);
    running.world().spawn((Purse(77), Marker, Persistent));
    let everyone = running.everyone();
    for (name, entity) in &everyone {
        running.world().entity_mut(*entity).insert(called(&name.to_uppercase()));
    }
    running.game.save(running.server);
    for (name, entity) in &everyone {
        running.world().entity_mut(*entity).insert(called(name));
    }
    let mut log = running.close();
    log.sort();
    // A dead reference is reported until its record is saved again, which only some of the later files were.
    log.retain(|note| !note.starts_with("Dangling") || notes.contains(&note.as_str()));
    assert_eq!(log, notes);

    let mut running = Running::open(setup, latest);
    assert_whole(&mut running);
    let mut nameless = running.world().query_filtered::<&Purse, Without<Called>>();
    assert_eq!(nameless.single(running.world()).unwrap(), &Purse(77));
    assert_eq!(running.close(), [""; 0]);
}

fn assert_whole(running: &mut Running) {
    let names = |running: &mut Running| {
        Vec::from_iter(running.everyone().into_iter().map(|(name, _)| name)).join(" ")
    };
    // No player comes unasked, and what was despawned stays so.
    let unasked = "barrel bat blank buoy crate door flag heirloom mill mourner pebble1 pebble2 pebble3 \
        ship specimen wheel wolf";
    assert_eq!(names(running), unasked);
    let [ada, bo] = ["ada", "bo"].map(|account| running.admit(account));
    running.game.run(5);
    assert_eq!(running.everyone().len(), 20);

    let all = std::collections::BTreeMap::from_iter(running.everyone());
    let (world, everstate) =
        (&running.game[running.server], running.game.everstate(running.server));
    let named = |name: &str| world.entity(all[name]);
    let parent = |name| named(name).get::<ChildOf>().map(ChildOf::parent);

    values::assert_has(named("specimen"), values::pinned(all["pebble2"], ada));
    values::assert_has(named("blank"), All::default());
    assert_eq!(world.resource::<Calendar>(), &Calendar { day: 366, keeper: Some(all["mill"]) });
    let blade = Blade { edge: 8, rune: "fire".into() };
    assert_eq!(named("heirloom").get(), Some(&Heirloom { blade, years: 120 }));
    assert_eq!(named("mourner").get(), Some(&values::Task::Follow(Entity::PLACEHOLDER)));

    let chosen = [("specimen", "specimen"), ("heirloom", ODD_KEY), ("door", "scene:1")];
    let players = [("ada", "player:ada"), ("bo", "player:bo")];
    for (name, &entity) in &all {
        let key = everstate.key(entity).unwrap();
        match chosen.iter().chain(&players).find(|pair| pair.0 == name) {
            Some(chosen) => assert_eq!(key, chosen.1),
            None => assert!(key.len() == 24 && u128::from_str_radix(&key, 16).is_ok(), "{key}"),
        }
    }

    for (name, coins) in [("pebble1", 1), ("pebble2", 258), ("pebble3", 70_000), ("door", 4)] {
        assert_eq!(named(name).get(), Some(&Purse(coins)));
        assert_eq!(named(name).contains::<Replicated>(), name != "door");
    }
    assert_eq!(named("wolf").get(), Some(&Prefab::new("wolf")));
    assert_eq!(named("wolf").get(), Some(&Purse(31)));
    assert!(!named("wolf").contains::<Marker>() && !named("wolf").contains::<Replicated>());
    let mut rooms = Rooms::new(["loft"]);
    rooms.watch("yard");
    assert_eq!(
        (named("mill").get(), named("mill").get()),
        (Some(&rooms), Some(&Audience::everyone()))
    );

    for (child, holder, is_cargo) in [
        ("wheel", "mill", false),
        ("crate", "ship", true),
        ("ada", "ship", true),
        ("sword", "ada", false),
    ] {
        assert_eq!(
            (parent(child), named(child).contains::<Cargo>()),
            (Some(all[holder]), is_cargo)
        );
    }
    for (name, container) in ["ship", "barrel", "bat", "buoy", "flag"].into_iter().zip(containers())
    {
        assert_eq!(everstate.container(all[name]), Some(container), "{name}");
    }
    assert_eq!(named("bat").get(), Some(&Scope::new("keep/7")));
    assert_eq!(
        (named("ship").get(), named("ship").get()),
        (Some(&SHIP), Some(&Speed([0.5, 0.0, -1.25])))
    );
    assert!(named("ship").contains::<ServerDriven>() && !named("crate").contains::<ServerDriven>());
    assert_eq!(
        (named("crate").get(), named("crate").get()),
        (Some(&at([0.0; 3])), Some(&Speed([0.0; 3])))
    );
    assert_eq!((named("barrel").get::<At>(), named("barrel").get::<Speed>()), (None, None));
    assert_eq!(named("buoy").get(), Some(&at([65.0, 0.0, -65.0])));
    assert_eq!(named("flag").get(), Some(&at([500.0, 1.0, 2.0])));
    assert_eq!(
        (all["ada"], named("ada").get(), named("ada").get()),
        (ada, Some(&Purse(120)), Some(&at([1.0, 2.0, 3.0])))
    );
    assert_eq!((all["bo"], named("bo").get()), (bo, Some(&Purse(7))));
    assert_eq!(everstate.container(bo), Some(Container::root()));
}
