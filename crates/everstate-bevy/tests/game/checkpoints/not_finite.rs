//! A pose or a velocity that is not finite is never saved.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::refusals::{on_each_save, recover, refusals};
use crate::fixture::{
    Disk, Look, Player, game_with,
    land::{At, CHUNK, Roam, Speed, at, chunk, middle, thing, walkers},
    site::{game_on_land, on_each_store},
};

#[test]
fn the_last_finite_pose_and_velocity_are_saved_and_the_game_is_told_once() {
    on_each_save(refusals, |game, setup| {
        let server = game.serve(setup());
        game.pin(server, chunk(0));
        let entity = game[server].spawn((thing(1, 5.0), Speed([1.0; 3]))).id();
        game.save(server);
        game.walk(server, entity, 5.25);
        game.step();
        for bad in [f32::NAN, f32::INFINITY].repeat(30) {
            let pose = At { position: [bad; 3], rotation: [bad; 4] };
            game[server].entity_mut(entity).insert((pose, Speed([bad; 3])));
            game.step();
            assert_eq!((game.only(server), game.only(server)), (at(5.25), Speed([1.0; 3])));
        }
        assert_eq!(game.take_log(server), ["pose: it is not finite"]);

        game.run(60);
        game.edit::<Speed>(server, entity).0[2] = f32::NAN;
        game.step();
        assert_eq!(game.take_log(server), ["velocity: it is not finite"]);
        let server = recover(game, server, setup());
        game.pin(server, chunk(0));
        assert_eq!((game.only(server), game.only(server)), (at(5.25), Speed([1.0; 3])));
    });
}

#[test]
fn a_persisted_field_that_repeats_the_pose_is_saved_finite_even_at_a_close() {
    #[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
    #[persist]
    struct Body {
        x: f32,
        range: f32,
    }

    let (disk, mut game) = (
        Disk::default(),
        game_with(1, |app| {
            app.track::<Body>().place_by(
                |body: &Body| Pose::at([body.x, 0.0, 0.0]),
                |body, pose| body.x = pose.position[0],
            );
        }),
    );
    let server = game.serve(disk.server());
    let entity = game[server].spawn((Body { x: 3.0, range: 0.0 }, Persistent)).id();
    game.save(server);
    let saved = |name| {
        let state = disk.records().remove(0).state;
        f32::from_le_bytes(
            everstate_bevy::blob::entry(&state, name).unwrap()[..].try_into().unwrap(),
        )
    };
    *game.edit::<Body>(server, entity) = Body { x: f32::NAN, range: f32::INFINITY };
    game.save(server);
    assert_eq!([saved("Body.x"), saved("Body.range")], [3.0, f32::INFINITY]);
    *game.edit::<Body>(server, entity) = Body { x: f32::NAN, range: 1.0 };
    game.close(server);
    assert_eq!([saved("Body.x"), saved("Body.range")], [3.0, 1.0]);
}

#[test]
fn a_parent_that_is_not_finite_leaves_its_childs_own_pose_alone() {
    let (mut game, disk) = (game_on_land(1, refusals), Disk::default());
    let server = game.serve(disk.server());
    let mount = game[server].spawn(at(100.0)).id();
    let rider = game[server].spawn((thing(1, 2.0), ChildOf(mount))).id();
    game.save(server);
    game.walk(server, mount, f32::NAN);
    game.run(60);
    game.close(server);
    assert_eq!((game.x(server, rider), disk.records()[0].position[0]), (2.0, 102.0));
    assert_eq!(game.take_log(server), ["pose: it is not finite"]);
}

#[test]
fn a_player_whose_record_is_not_finite_comes_back_displaced_in_her_chunk() {
    let more = |app: &mut App| {
        refusals(app);
        walkers(app);
    };
    on_each_store(more, |game, site| {
        let (server, client) = (game.serve(site.server()), game.join("ada"));
        let player = game.meet(server, "player:ada");
        game.walk(server, player, middle(2));
        game.run(5);
        game.crash(client);
        game.close(server);
        let mut record = site.record("player:ada");
        (record.position, record.velocity) = ([f32::NAN; 3], [f32::INFINITY; 3]);
        record.epoch = record.epoch.next().unwrap();
        site.import([record]);

        let (server, client) = (game.serve(site.server()), game.join("ada"));
        game.until(|game| game.all::<Player>(client).len() == 1);
        game.save(server);
        assert_eq!(game.take_log(server), ["displaced"]);
        assert_eq!([server, client].map(|peer| game.only::<At>(peer)), [at(2.0 * CHUNK); 2]);
        let record = site.record("player:ada");
        assert_eq!((record.position, record.velocity), ([0.0; 3], [0.0; 3]));
    });
}

#[cfg(feature = "transform")]
mod transforms {
    use bevy_transform::components::Transform;

    use super::*;

    /// The game tracks `Transform`, places by it, or both.
    const WAYS: [(bool, bool); 3] = [(true, false), (false, true), (true, true)];

    fn game((tracks, places): (bool, bool)) -> everstate_bevy::testing::TestGame {
        game_with(1, move |app| {
            refusals(app);
            if tracks {
                app.track::<Transform>();
            }
            if places {
                app.place_by_transform();
            }
        })
    }

    /// A store, and a world file in this folder.
    fn saves(folder: &tempfile::TempDir) -> [WorldSetup; 2] {
        [Disk::default().server(), WorldSetup::server().file(folder.path().join("world"))]
    }

    #[test]
    fn a_transform_is_saved_finite_whether_it_is_tracked_or_places_or_both() {
        for way in WAYS {
            let folder = tempfile::tempdir().unwrap();
            for setup in saves(&folder) {
                let (mut game, good) = (game(way), Transform::from_xyz(1.0, 2.0, 3.0));
                let server = game.serve(setup.clone());
                let entity = game[server].spawn((good, Persistent)).id();
                game.step();
                for _ in 0..3 {
                    let mut transform = game.edit::<Transform>(server, entity);
                    (transform.translation.y, transform.rotation.w) = (f32::NAN, f32::NAN);
                    game.step();
                }
                assert_eq!((game.take_log(server).len(), game.only(server)), (1, good), "{way:?}");
                let server = recover(&mut game, server, setup);
                game.step();
                assert_eq!((game.take_log(server).len(), game.only(server)), (0, good), "{way:?}");
            }
        }
    }

    #[test]
    fn a_parent_whose_transform_is_not_finite_leaves_its_childs_own_alone() {
        for way in WAYS {
            let (mut game, disk, own) =
                (game(way), Disk::default(), Transform::from_xyz(2.0, 0.0, 0.0));
            let server = game.serve(disk.server());
            let mount = game[server].spawn(Transform::from_xyz(100.0, 0.0, 0.0)).id();
            let rider = game[server].spawn((own, Persistent, ChildOf(mount))).id();
            game.step();
            game.edit::<Transform>(server, mount).scale.x = f32::NAN;
            game.run(5);
            assert_eq!(
                (game.take_log(server).len(), game.get(server, rider)),
                (1, &own),
                "{way:?}"
            );
            let server = recover(&mut game, server, disk.server());
            assert_eq!(game.only::<Transform>(server), Transform::from_xyz(102.0, 0.0, 0.0));
        }
    }

    /// Writes what the first release did for a `Transform`, whatever its numbers.
    #[derive(Component, Stateful, Default)]
    #[stateful(name = "Transform")]
    #[persist]
    struct OldTransform {
        translation: glam::Vec3,
    }

    #[test]
    fn a_saved_transform_that_is_not_finite_comes_back_displaced_once() {
        for way in [(true, false), (true, true)] {
            let folder = tempfile::tempdir().unwrap();
            for setup in saves(&folder) {
                let mut old = game_with(1, |app| _ = app.track::<OldTransform>());
                let server = old.serve(setup.clone());
                old[server].spawn((OldTransform { translation: glam::Vec3::NAN }, Persistent));
                old.close(server);

                let mut game = game(way);
                for expected in [&["displaced"][..], &[]] {
                    let server = game.serve(setup.clone());
                    game.run(2);
                    assert_eq!(game.take_log(server), expected, "{way:?}");
                    assert_eq!(game.only::<Transform>(server), Transform::IDENTITY);
                    game.close(server);
                }
            }
        }
    }
}
