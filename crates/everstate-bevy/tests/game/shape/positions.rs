//! An entity has one position, with the offsets and the scales of its ancestors.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_transform::components::{GlobalTransform, Transform};
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};
use glam::{Quat, Vec3};

use super::{Save, join, leave, on_each_save, restart, tagged_players, thing};
use crate::fixture::{Look, Tag, game_with, tags};

fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 0.0)
}

fn doubled(x: f32) -> Transform {
    at(x).with_scale(Vec3::splat(2.0))
}

fn global(game: &mut TestGame, peer: Peer, tag: u32) -> Transform {
    let entity = game.tagged(peer, tag);
    let line =
        std::iter::successors(Some(entity), |&entity| game[peer].get(entity).map(ChildOf::parent));
    let all = line.filter_map(|entity| game[peer].get::<Transform>(entity));
    all.fold(GlobalTransform::IDENTITY, |inner, &outer| outer * inner).compute_transform()
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Tracked,
    Placed,
    Both,
}

fn in_each_mode(test: impl Fn(&mut TestGame, Save<'_>, Mode)) {
    for mode in [Mode::Tracked, Mode::Placed, Mode::Both] {
        let build = move |app: &mut App| {
            tagged_players(app);
            if mode != Mode::Placed {
                app.track::<Transform>();
            }
            if mode != Mode::Tracked {
                app.place_by_transform();
            }
        };
        on_each_save(build, |game, save| test(game, save, mode));
    }
}

/// Only a tracked `Transform` has its scale saved.
#[track_caller]
fn assert_at(found: Transform, wanted: Transform, mode: Mode) {
    let is_right = found.translation.abs_diff_eq(wanted.translation, 1e-3)
        && found.rotation.dot(wanted.rotation).abs() > 0.9999
        && (mode == Mode::Placed || found.scale.abs_diff_eq(wanted.scale, 1e-3));
    assert!(is_right, "{found:?} is not {wanted:?}");
}

#[test]
fn an_entity_keeps_the_offset_and_the_scale_of_an_unmarked_parent() {
    in_each_mode(|game, save, mode| {
        let server = game.serve(save());
        let client = join(game, "100");
        let group = game[server].spawn(at(50.0)).with_child((thing(1), at(2.0))).id();
        game.run(3);
        let turned = doubled(100.0).with_rotation(Quat::from_rotation_z(1.0));
        *game.edit::<Transform>(server, group) = turned;
        game.run(3);
        if mode != Mode::Placed {
            assert_at(global(game, client, 1), turned * at(2.0), mode);
        }
        let server = restart(game, server, save);
        assert_at(global(game, server, 1), turned * at(2.0), mode);
    });
}

#[test]
fn an_entity_keeps_its_place_below_a_parent_that_has_only_one_marker() {
    in_each_mode(|game, save, mode| {
        if mode == Mode::Placed {
            return;
        }
        let server = game.serve(save());
        let client = join(game, "100");
        game[server].spawn((Persistent, doubled(100.0))).with_child((thing(1), at(2.0)));
        game[server].spawn((Replicated, doubled(100.0))).with_child((thing(2), at(2.0)));
        game.run(3);
        for tag in [1, 2] {
            assert_at(global(game, client, tag), doubled(104.0), mode);
        }
        let server = restart(game, server, save);
        let server = restart(game, server, save);
        let client = join(game, "100");
        for (peer, tag) in [(server, 1), (server, 2), (client, 1), (client, 2)] {
            assert_at(global(game, peer, tag), doubled(104.0), mode);
        }
    });
}

#[test]
fn a_scene_entity_below_the_levels_root_is_sent_and_restored_where_it_is() {
    let level = |app: &mut App| {
        app.track::<Transform>().add_observer(
            |_: On<WorldOpened>, everstate: Res<Everstate>, mut commands: Commands| {
                if everstate.role() == Some(Role::Server) {
                    commands.spawn(doubled(100.0)).with_child((thing(1), SceneId(1), at(2.0)));
                }
            },
        );
    };
    on_each_save(level, |game, save| {
        let server = game.serve(save());
        game.run(5);
        let door = game.tagged(server, 1);
        *game.edit::<Transform>(server, door) = at(3.0);
        let server = restart(game, server, save);
        let client = join(game, "ada");
        for peer in [server, client] {
            assert_at(global(game, peer, 1), doubled(106.0), Mode::Tracked);
        }
    });
}

#[test]
fn cargo_stays_where_it_was_when_its_raft_is_despawned_even_if_it_is_away() {
    in_each_mode(|game, save, mode| {
        let server = game.serve(save());
        let client = join(game, "100");
        let player = game.tagged(server, 100);
        let raft = game[server].spawn((thing(9), doubled(100.0))).id();
        game[server].spawn((thing(1), Cargo, at(5.0), ChildOf(raft)));
        game[server].entity_mut(player).insert((at(3.0), ChildOf(raft)));
        game.step();
        leave(game, client);
        game[server].despawn(raft);
        game.step();
        assert_at(global(game, server, 1), doubled(110.0), Mode::Tracked);
        let server = restart(game, server, save);
        join(game, "100");
        assert_at(global(game, server, 1), doubled(110.0), mode);
        assert_at(global(game, server, 100), doubled(106.0), mode);
    });
}

#[test]
fn a_player_stays_where_they_were_when_their_raft_is_unloaded() {
    in_each_mode(|game, save, _| {
        let server = game.serve(save());
        join(game, "100");
        let player = game.tagged(server, 100);
        let raft = game[server].spawn((thing(9), doubled(100.0))).id();
        game[server].entity_mut(player).insert((at(3.0), ChildOf(raft)));
        game.step();
        game.unload(server, raft);
        game.run(3);
        assert_eq!(tags(game, server), [100]);
        assert_at(global(game, server, 100), doubled(106.0), Mode::Tracked);
    });
}

#[test]
fn the_view_range_goes_by_the_position_in_the_world() {
    let mut game = game_with(1, tagged_players);
    let server = game.serve(WorldSetup::server().view_range(10.0, 1.0));
    let client = join(&mut game, "100");
    let player = game.tagged(server, 100);
    game[server].entity_mut(player).insert(at(100.0));
    game[server].spawn(at(100.0)).with_child((thing(1), at(2.0)));
    game[server].spawn(at(300.0)).with_child((thing(2), at(100.0)));
    game.run(3);
    assert_eq!(tags(&mut game, client), [1, 100]);
}

#[test]
fn a_lamp_that_is_picked_up_or_put_down_does_not_move_on_a_client() {
    let mut game = game_with(1, |app| _ = app.track_as::<SmoothTransform>());
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "ada");
    let porter = game[server].spawn((Tag(1), Replicated, at(500.0))).id();
    let lamp = game[server].spawn((Tag(2), Replicated, at(501.0))).id();
    game.run(10);
    for round in 0..4 {
        match round % 2 {
            0 => game[server].entity_mut(lamp).insert((ChildOf(porter), at(1.0))),
            _ => game[server].entity_mut(lamp).insert(at(501.0)).remove::<ChildOf>(),
        };
        if round >= 2 {
            game.commands(server, |commands| _ = commands.entity(lamp).teleport());
        }
        for _ in 0..10 {
            game.step();
            assert_eq!(global(&mut game, client, 2).translation.x, 501.0, "round {round}");
        }
        assert_eq!(game.all::<ChildOf>(client).len(), 1 - round % 2);
    }
}
