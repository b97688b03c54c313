//! Entities whose transforms are sent in different ways.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_math::Vec3;
use bevy_time::TimePlugin;
use bevy_transform::components::Transform;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use crate::fixture::{Disk, Look, Tag, game_with, site::Site};

macro_rules! position_proxy {
    ($name:ident: $($option:tt)*) => {
        #[derive(Stateful, Default)]
        #[stateful(explicit)]
        struct $name(#[sync($($option)*)] Vec3);

        impl Proxy for $name {
            type Of = Transform;

            fn capture(transform: &Transform) -> Self {
                Self(transform.translation)
            }

            fn build(self) -> Transform {
                Transform::from_translation(self.0)
            }

            fn apply(self, transform: &mut Transform) {
                transform.translation = self.0;
            }
        }
    };
}

position_proxy!(Coarse: precision = 1.0);
position_proxy!(Driven: from = owner);

// Clients are not sent these.
#[derive(Component)]
struct Bird;

#[derive(Component)]
struct Car;

fn three_ways(app: &mut App) {
    app.track::<Transform>().place_by_transform();
    app.send_transform_as::<Coarse, Bird>().send_transform_as::<Driven, Car>();
}

fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 0.0)
}

/// The entities that have tags, in their order.
fn tagged(game: &mut TestGame, peer: Peer) -> Vec<Entity> {
    let mut all = game.all::<Tag>(peer);
    all.sort_by_key(|&entity| game[peer].get::<Tag>(entity).unwrap().0);
    all
}

fn xs(game: &mut TestGame, peer: Peer) -> Vec<Option<f32>> {
    tagged(game, peer)
        .into_iter()
        .map(|entity| Some(game[peer].get::<Transform>(entity)?.translation.x))
        .collect()
}

#[test]
fn each_entity_is_sent_by_its_marker_and_saved_as_any_other() {
    let (mut game, disk) = (game_with(1, three_ways), Disk::default());
    let (server, client) = (game.serve(disk.server()), game.join("ada"));
    let owner = Owner(game.client_id(server, "ada"));
    game[server].spawn((Tag(0), at(0.25), Persistent, Replicated));
    game[server].spawn((Tag(1), at(1.25), Persistent, Replicated, Bird, Car));
    game[server].spawn((Tag(2), at(2.25), Persistent, Replicated, Car, owner));
    game.run(3);
    assert_eq!(xs(&mut game, client), [0.25, 1.0, 2.25].map(Some));

    for entity in tagged(&mut game, client) {
        game[client].get_mut::<Transform>(entity).unwrap().translation.x += 10.0;
    }
    game.run(70);
    assert_eq!(xs(&mut game, client), [0.25, 1.0, 12.25].map(Some));
    game.commands(server, |commands| commands.close_world());
    game.run(5);

    let mut plain = game_with(1, |app| _ = app.track::<Transform>().place_by_transform());
    for game in [&mut plain, &mut game] {
        let peers = [game.serve(disk.server()), game.join("bo")];
        game.run(3);
        for peer in peers {
            assert_eq!(xs(game, peer), [0.25, 1.25, 12.25].map(Some));
        }
        game.commands(peers[0], |commands| commands.close_world());
        game.run(5);
    }
}

#[test]
fn clients_converge_while_markers_and_transforms_come_and_go() {
    for seed in 0..4 {
        let (mut game, mut random) = (game_with(seed, three_ways), fastrand::Rng::with_seed(seed));
        let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
        game.network().set_conditions(
            Conditions::default().loss(0.2).jitter(std::time::Duration::from_millis(60)),
        );
        let all = Vec::from_iter(
            (0..4).map(|tag| game[server].spawn((Tag(tag), at(0.25), Replicated)).id()),
        );
        for _ in 0..6 {
            for _ in 0..40 {
                let mut entity = game[server].entity_mut(all[random.usize(..4)]);
                match random.u8(..9) {
                    0 => entity.insert(Bird),
                    1 => entity.remove::<Bird>(),
                    2 => entity.insert(Car),
                    3 => entity.remove::<Car>(),
                    4 => entity.remove::<Transform>(),
                    _ => entity.insert(at(f32::from(random.u8(..)) + 0.25)),
                };
                game.run(random.usize(..2));
            }
            game.run(45);
            let is_coarse =
                all.iter().map(|&entity| game[server].entity(entity).contains::<Bird>());
            let is_coarse = Vec::from_iter(is_coarse);
            let expected = xs(&mut game, server).into_iter().zip(is_coarse);
            let expected =
                expected.map(|(x, is_coarse)| x.map(|x| if is_coarse { x.round() } else { x }));
            assert_eq!(xs(&mut game, client), Vec::from_iter(expected), "seed {seed}");
        }
    }
}

#[test]
fn one_kind_of_entity_is_predicted_and_read_as_it_was_seen() {
    #[derive(Value, Default, Clone)]
    struct Keys(f32);

    let mut game = game_with(1, |app| {
        let drive = |cars: Query<(Entity, &mut Transform, &Input<Keys>)>,
                     seen: LagCompensated<Transform>| {
            for (car, mut transform, keys) in cars {
                assert!(keys.0 == 0.0 || seen.get(keys, car).is_some());
                transform.translation.x += keys.0;
            }
        };
        app.add_plugins(TimePlugin)
            .track_as::<SmoothTransform>()
            .send_transform_as::<PredictedTransform, Car>();
        app.track_input::<Keys>().add_systems(Simulate, drive);
    });
    game.network()
        .set_conditions(Conditions::default().delay(std::time::Duration::from_millis(100)));
    let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
    let owner = Owner(game.client_id(server, "ada"));
    game[server].spawn((Tag(0), at(0.0), Replicated, owner));
    game[server].spawn((Tag(1), at(0.0), Replicated, owner, Car));
    game.run(60);
    **game[client].resource_mut::<LocalInput<Keys>>() = Keys(1.0);
    game.run(2);
    assert!(matches!(xs(&mut game, client)[..], [Some(0.0), Some(1.0..)]));
    **game[client].resource_mut::<LocalInput<Keys>>() = Keys(0.0);
    game.run(60);
    assert_eq!(xs(&mut game, client), xs(&mut game, server));
}

#[test]
fn an_entity_that_is_sent_its_own_way_is_handed_to_another_worker() {
    let mut game = game_with(1, three_ways);
    let site = Site::in_memory(&game);
    let (east, west) = (site.start(&mut game, "east"), site.start(&mut game, "west"));
    game.commands(east, |commands| commands.pin_container(Container::named("nest")));
    game.commands(west, |commands| commands.pin_container(Container::named("far")));
    game.run(30);
    let bird = game[east]
        .spawn((Tag(0), at(1.25), Persistent, Replicated, Bird, InContainer::named("nest")))
        .id();
    game.run(30);
    game[east].entity_mut(bird).insert(InContainer::named("far"));
    game.run(90);
    let client = game.join_at("west", "ada");
    game.run(10);
    assert_eq!([xs(&mut game, west), xs(&mut game, client)], [[Some(1.25)]; 2]);
}
