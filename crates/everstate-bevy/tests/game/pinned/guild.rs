//! What the pinned world has since release 0.2: a guild that loads on request, with letters, an index and a past.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate_bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::world::{self, Running};
use crate::fixture::{Look, log};

const KEY: &str = "guild:owls";

/// The time that the machine has while the files are written.
const WRITTEN: Duration = Duration::from_secs(1_800_000_000);

#[derive(Serialize, Deserialize, Default, Debug, Clone, PartialEq)]
struct Charter {
    keeper: Option<Entity>,
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[require(OnRequest, Banner)]
#[persist]
struct Guild {
    #[persist(indexed)]
    name: String,
    #[persist(indexed, conserved = "gems")]
    gems: u32,
    founded_at: Duration,
    #[value(serde)]
    charter: Charter,
}

/// The guild requires it, and has lost it.
#[derive(Component, Stateful, Default)]
#[persist]
struct Banner;

#[derive(Component, Stateful, Default)]
#[require(Persistent)]
#[persist]
struct Trophy(u8);

#[derive(Component, Stateful)]
#[relationship(relationship_target = Vault)]
struct InVault(#[persist] Entity);

impl Default for InVault {
    fn default() -> Self {
        Self(Entity::PLACEHOLDER)
    }
}

#[derive(Component)]
#[relationship_target(relationship = InVault, linked_spawn)]
struct Vault(Vec<Entity>);

#[derive(Letter, Default, Debug)]
struct Dues {
    #[persist(conserved = "gems")]
    gems: u32,
}

fn without_observers(app: &mut App) -> &mut App {
    world::latest(app)
        .track::<Guild>()
        .track::<Banner>()
        .track::<Trophy>()
        .track::<InVault>()
        .track_letter::<Dues>()
}

fn with_observers(app: &mut App) -> &mut App {
    log(app, |on: &Delivered<Dues>| format!("{} from {:?}", on.letter.gems, on.from));
    log(app, |on: &Returned<Dues>| {
        format!("{} back from {}, {}", on.letter.gems, on.to, on.sender.is_some())
    });
    without_observers(app)
}

pub(super) fn schema() -> everstate_bevy::evolution::SchemaFile {
    without_observers(crate::fixture::explicit_app().add_plugins(EverstatePlugin)).schema()
}

/// Adds the guild, and leaves three letters waiting. A store is left by a crash, with an entry in its journal.
pub(super) fn add(setup: &WorldSetup, is_store: bool) {
    let mut running = Running::open(&setup.clone().wall_clock(|| WRITTEN), without_observers);
    let (mill, server) = (running.find("mill"), running.server);
    let founded_at = Duration::from_secs(running.game.everstate(server).world_time().as_secs());
    let guild = Guild {
        name: "Owls".into(),
        gems: 40,
        founded_at,
        charter: Charter { keeper: Some(mill) },
    };
    running.game.commands(server, |commands| commands.load_or_spawn(KEY, guild));
    let guild = running.meet(KEY);
    let world = running.world();
    let [one, two, three, four] = [1, 2, 3, 4].map(|number| world.spawn(Trophy(number)).id());
    world
        .entity_mut(guild)
        .remove::<Banner>()
        .add_children(&[two, one])
        .add_related::<InVault>(&[four, three]);
    world.entity_mut(three).insert(Disabled);
    running.game.commands(server, |commands| {
        commands.entity(guild).post(guild, Dues { gems: 1 }).post("nobody", Dues { gems: 2 });
        commands.post(KEY, Dues { gems: 3 });
    });
    running.game.run(30);
    if is_store {
        running.game.commands(server, |commands| commands.name_point("founded"));
        running.game.run(30);
    }
    running.game.edit::<Guild>(server, guild).gems = 41;
    running.game.save(server);
    match is_store {
        true => running.game.crash(server),
        false => _ = running.close(),
    }
}

pub(super) fn check(setup: &WorldSetup, has_history: bool) {
    // This machine's clock is far behind the world's.
    let mut running = Running::open(setup, with_observers);
    let (mill, server) = (running.find("mill"), running.server);
    running.game.run(150);
    let mut log = running.game.take_log(server);
    log.retain(|line| line.contains("from"));
    log.sort();
    assert_eq!(log, ["1 from Some(\"guild:owls\")", "2 back from nobody, true", "3 from None"]);
    assert!(
        running.game.everstate(server).world_time() > WRITTEN
            && running.game.all::<Guild>(server).is_empty()
    );

    let expected = |gems| Guild {
        name: "Owls".into(),
        gems,
        founded_at: WRITTEN,
        charter: Charter { keeper: Some(mill) },
    };
    let query = ReadQuery::<Guild>::all().equal(Guild::NAME, "Owls").within(Guild::GEMS, 41..);
    assert_eq!(
        crate::reach::read(&mut running.game, server, query),
        [(KEY.to_owned(), expected(41))]
    );
    if has_history {
        running.game.commands(server, |commands| {
            commands.rewind(Rewind::to("founded").keys([KEY]).force())
        });
        running.game.run(150);
    }

    running.game.commands(server, |commands| commands.load(KEY));
    let guild = running.meet(KEY);
    let world = running.world();
    let guild = world.entity(guild);
    assert_eq!(guild.get(), Some(&expected(if has_history { 40 } else { 41 })));
    assert!(!guild.contains::<Banner>());
    let trophies =
        guild.get::<Children>().unwrap().iter().chain(guild.get::<Vault>().unwrap().iter());
    let describe =
        |trophy| (world.get::<Trophy>(trophy).unwrap().0, world.get::<Disabled>(trophy).is_some());
    assert_eq!(
        Vec::from_iter(trophies.map(describe)),
        [(2, false), (1, false), (4, false), (3, true)]
    );
    running.close();
}
