use everstate_bevy::{prelude::*, testing::TestGame};

use super::watch;
use crate::fixture::{
    Look,
    land::{self, At, CHUNK, Roam, Speed, chunk, thing},
    site::{game_on_land, on_each_store},
};

/// Enough steps for a checkpoint that no ticket has asked for.
const PAST_A_CHECKPOINT: usize = 40;

/// A quarter turn about z.
pub(super) const QUARTER: [f32; 4] =
    [0.0, 0.0, std::f32::consts::FRAC_1_SQRT_2, std::f32::consts::FRAC_1_SQRT_2];

#[track_caller]
pub(super) fn assert_near(found: [f32; 3], expected: [f32; 3]) {
    assert!(
        (0..3).all(|axis| (found[axis] - expected[axis]).abs() < 1e-3),
        "{found:?} ≠ {expected:?}"
    );
}

#[test]
fn a_pose_or_a_velocity_is_saved_once_it_has_changed_by_its_threshold() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server().places(land::places().thresholds(2.0, 1.0, 3.0)));
        game.pin(server, chunk(1));
        let entity = game[server].spawn((thing(1, CHUNK + 10.0), Speed::default())).id();
        game.save(server);
        let (key, mut version) = (game.key(server, entity), 1);
        let mut is_saved = |game: &mut TestGame| {
            game.run(PAST_A_CHECKPOINT);
            let new = site.record(&key).version;
            std::mem::replace(&mut version, new) != new
        };
        // Small steps add up.
        for (x, expected) in [(11.0, false), (11.9, false), (12.1, true), (10.5, false)] {
            game.walk(server, entity, CHUNK + x);
            assert_eq!(is_saved(game), expected, "at {x}");
        }
        for (angle, expected) in [(0.9_f32, false), (1.1, true)] {
            let (sin, cos) = (angle / 2.0).sin_cos();
            game.edit::<At>(server, entity).rotation = [0.0, 0.0, sin, cos];
            assert_eq!(is_saved(game), expected, "at {angle} radians");
        }
        for (speed, expected) in [(2.9, false), (3.1, true)] {
            game.edit::<Speed>(server, entity).0[1] = speed;
            assert_eq!(is_saved(game), expected, "at a speed of {speed}");
        }
        let record = site.record(&key);
        assert_eq!((record.position, record.velocity), ([10.5, 0.0, 0.0], [0.0, 3.1, 0.0]));
    });
}

/// Moves an entity by less than any threshold, takes a ticket and crashes.
fn a_ticket_covers_a_small_move(game: &mut TestGame, setup: impl Fn() -> WorldSetup) {
    let mut server = game.serve(setup());
    game.pin(server, chunk(0));
    game[server].spawn((thing(1, 1.0), Speed::default()));
    game.save(server);
    for (x, speed) in [(1.25, 0.0), (1.25, 0.125)] {
        let entity = game.tagged(server, 1);
        game.walk(server, entity, x);
        game.edit::<Speed>(server, entity).0[1] = speed;
        game.run(PAST_A_CHECKPOINT);
        game.save(server);
        game.crash(server);
        server = game.serve(setup());
        game.pin(server, chunk(0));
        let entity = game.tagged(server, 1);
        assert_eq!((game.x(server, entity), game.only(server)), (x, Speed([0.0, speed, 0.0])));
    }
}

#[test]
fn a_ticket_covers_the_exact_pose_and_velocity_in_a_store() {
    on_each_store(watch, |game, site| a_ticket_covers_a_small_move(game, || site.server()));
}

#[test]
fn a_ticket_covers_the_exact_pose_and_velocity_in_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let setup = || WorldSetup::server().places(land::places()).file(folder.path().join("world"));
    a_ticket_covers_a_small_move(&mut game_on_land(1, watch), setup);
}

#[test]
fn a_ticket_writes_only_what_has_moved_since_the_last() {
    let (mut game, disk) = (game_on_land(1, watch), crate::fixture::Disk::default());
    let server = game.serve(disk.server());
    let [near, far, _] = [1, 2, 3].map(|tag| game[server].spawn(thing(tag, 1.0)).id());
    game.save(server);
    game.walk(server, near, 1.25);
    game.walk(server, far, 9.0);
    game.run(PAST_A_CHECKPOINT);
    assert_eq!(disk.faults.saves(), 4);
    for _ in 0..2 {
        game.save(server);
        assert_eq!(disk.faults.saves(), 5);
    }
}

#[test]
fn an_unload_and_a_shutdown_save_the_exact_pose_and_velocity() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(0));
        let all = [(1, 1.0), (2, 2.0), (3, CHUNK + 1.0)]
            .map(|(tag, x)| game[server].spawn((thing(tag, x), Speed::default())).id());
        game.save(server);
        for entity in all {
            game.edit::<At>(server, entity).position[1] = 0.125;
            game.edit::<Speed>(server, entity).0[2] = 0.25;
        }
        game.unload(server, all[0]);
        game.idle();
        let server = site.restart(game, server);
        [0, 1].into_iter().for_each(|x| game.pin(server, chunk(x)));
        for tag in 1..=3 {
            let entity = game.tagged(server, tag);
            let found = (game.get::<At>(server, entity).position[1], game.get(server, entity));
            assert_eq!(found, (0.125, &Speed([0.0, 0.0, 0.25])), "{tag}");
        }
    });
}

#[test]
fn a_container_that_a_patch_moves_takes_its_entities_along() {
    on_each_store(watch, |game, site| {
        let (house, inside) = (Container::named("house"), InContainer::named("house"));
        let placed = |pose| site.server().places(land::places().origin(&house, pose));
        let server = game.serve(placed(Pose::at([100.0, 0.0, 0.0])));
        game[server].spawn((thing(1, 103.0), Speed([1.0, 0.0, 0.0]), inside));
        game.close(server);
        assert_eq!(site.records()[0].position, [3.0, 0.0, 0.0]);

        let server = game.serve(placed(Pose { position: [0.0, 0.0, 50.0], rotation: QUARTER }));
        game.pin(server, house.clone());
        assert_near(game.only::<At>(server).position, [0.0, 3.0, 50.0]);
        assert_near(game.only::<Speed>(server).0, [0.0, 1.0, 0.0]);
        assert_eq!(game.only::<At>(server).rotation, QUARTER);
    });
}

#[test]
fn the_server_driven_flag_is_restored_and_can_be_taken_off() {
    on_each_store(watch, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn((Persistent, ServerDriven));
        let server = site.restart(game, server);
        let entity = game.single::<ServerDriven>(server);
        assert!(site.records()[0].server_driven);
        game[server].entity_mut(entity).remove::<ServerDriven>();
        let server = site.restart(game, server);
        assert_eq!((game.all::<ServerDriven>(server), site.records().len()), (vec![], 1));
    });
}

#[cfg(feature = "transform")]
#[test]
fn a_tracked_transform_waits_for_the_thresholds_but_for_its_scale_and_is_restored_exactly() {
    use bevy_transform::components::Transform;

    let mut game = crate::fixture::game_with(1, |app| {
        app.track::<Transform>().place_by_transform();
    });
    let disk = crate::fixture::Disk::default();
    let server = game.serve(disk.server().places(land::places()));
    game.pin(server, chunk(-1));
    let entity = game[server].spawn((Transform::from_xyz(-0.1, 0.3, 7.7), Persistent)).id();
    game.save(server);
    for (step, scale, saves) in [(0.2, 1.0, 1), (0.4, 1.0, 2), (0.1, 2.0, 3), (0.1, 2.0, 3)] {
        let mut transform = game.edit::<Transform>(server, entity);
        (transform.translation.y, transform.scale.x) = (transform.translation.y + step, scale);
        game.run(PAST_A_CHECKPOINT);
        assert_eq!(disk.faults.saves(), saves);
    }
    let last = game.only::<Transform>(server);
    game.close(server);
    let server = game.serve(disk.server().places(land::places()));
    game.pin(server, chunk(-1));
    assert_eq!(game.only::<Transform>(server), last);
}
