//! Entities that arrive together, and large hierarchies.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use everstate_bevy::prelude::*;

use super::{join, on_each_save, restart, thing};
use crate::fixture::{Disk, Log, Look, Tag, game_with};

#[derive(Component, Stateful, Default)]
#[require(Persistent, Replicated)]
#[persist]
#[sync]
struct Sim(Option<Entity>);

#[derive(Component, Stateful, Default)]
#[require(Persistent, Replicated)]
#[persist]
#[sync]
struct Household {
    town: Option<Entity>,
    members: Vec<Entity>,
}

fn households(app: &mut App) {
    app.track::<Sim>().track::<Household>();
    app.add_observer(
        |on: On<Add<Sim>>,
         sims: Query<&Sim>,
         homes: Query<&Household>,
         towns: Query<&Tag>,
         mut log: ResMut<Log>| {
            let home = sims.get(on.entity).unwrap().0.and_then(|home| homes.get(home).ok());
            let town = home.and_then(|home| towns.get(home.town?).ok());
            log.0.push(format!("{town:?}"));
        },
    );
}

#[test]
fn an_observer_finds_what_its_entity_refers_to_on_every_way_in() {
    on_each_save(households, |game, save| {
        let server = game.serve(save());
        let early = join(game, "early");
        let world = &mut game[server];
        // Each is made before what it will refer to.
        let [first, home, second, town] =
            [(); 4].map(|()| world.spawn((Persistent, Replicated)).id());
        world.entity_mut(town).insert(Tag(7));
        world.entity_mut(home).insert(Household { town: Some(town), members: vec![first, second] });
        world.insert_batch([first, second].map(|sim| (sim, Sim(Some(home)))));
        game.run(3);
        let late = join(game, "late");
        let restarted = restart(game, server, save);
        for peer in [server, early, late, restarted] {
            assert_eq!(game.take_log(peer), ["Some(Tag(7))"; 2], "{peer:?}");
        }
    });
}

/// How deep or wide a hierarchy is. Work that grew with the square of it would take this test hours.
const SIZE: u32 = 20_000;

#[test]
fn a_long_chain_and_a_wide_family_are_saved_restored_sent_and_unloaded() {
    for is_chain in [true, false] {
        let disk = Disk::default();
        let mut game = game_with(1, |app| _ = app.track::<Transform>().place_by_transform());
        let server = game.serve(disk.server());
        let mut parent = game[server].spawn((thing(0), Transform::IDENTITY)).id();
        for tag in 1..SIZE {
            let child = game[server]
                .spawn((thing(tag), Transform::from_xyz(1.0, 0.0, 0.0), ChildOf(parent)))
                .id();
            parent = if is_chain { child } else { parent };
        }
        game.close(server);
        game.open(server, game.serving(disk.server()));
        let client = join(&mut game, "ada");
        for peer in [server, client] {
            assert_eq!(game.all::<ChildOf>(peer).len(), SIZE as usize - 1);
        }
        let root = game.tagged(server, 0);
        game.unload(server, root);
        game.until(|game| game.all::<Tag>(client).is_empty());
        game.close(server);
        assert_eq!(disk.records().len(), SIZE as usize);
    }
}
