use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use crate::fixture::{
    Chest, Look, Tag, chest, coins_of,
    land::{Roam, chunk, middle, thing},
    log,
    site::on_each_store,
    tags,
};

/// A level with a chest 7 of 7 coins in the chunk 1, which it places as soon as a server opens.
pub(crate) fn level(app: &mut App) {
    app.add_observer(|_: On<WorldOpened>, everstate: Res<Everstate>, mut commands: Commands| {
        if everstate.role() == Some(Role::Server) {
            commands.spawn((thing(7, middle(1)), SceneId(7)));
        }
    });
}

#[test]
fn a_scene_entity_is_not_in_play_or_saved_until_it_has_its_state() {
    let more = |app: &mut App| {
        log(app, |loaded: &Loaded| format!("{} new: {}", loaded.key, loaded.is_new));
        log(app, |failed: &LoadFailed| format!("{} failed", failed.key));
    };
    on_each_store(more, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn((thing(7, middle(1)), SceneId(7)));
        game.pin(server, chunk(1));
        let entity = game.meet(server, "scene:7");
        game.edit::<Chest>(server, entity).coins = 3;
        assert_eq!(game.take_log(server), ["scene:7 new: true"]);

        let server = site.restart(game, server);
        game.idle();
        game.pin(server, chunk(1));
        site.faults("").set_failing(true);
        game[server].spawn((thing(7, middle(1)), SceneId(7)));
        game.idle();
        assert_eq!(
            (tags(game, server), game.take_log(server)),
            (vec![], vec!["scene:7 failed".into()])
        );
        site.faults("").set_failing(false);
        game.idle();
        assert_eq!((game.coins(server), coins_of(&site.record("scene:7"))), (3, Some(3)));
        assert_eq!(game.take_log(server), ["scene:7 new: false"]);
    });
}

#[test]
fn a_scene_entity_that_was_destroyed_stays_so_and_leaves_its_cargo() {
    on_each_store(level, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(1));
        let entity = game.meet(server, "scene:7");
        game[server].spawn((thing(1, 2.0), Cargo, ChildOf(entity)));
        game.save(server);
        game[server].despawn(entity);
        let mut server = server;
        for _ in 0..2 {
            server = site.restart(game, server);
            game.pin(server, chunk(1));
            game.run(5);
            assert_eq!(tags(game, server), [1]);
            let mut all = game[server]
                .query_filtered::<&SceneId, Allow<bevy_ecs::entity_disabling::Disabled>>();
            assert_eq!(all.iter(&game[server]).count(), 0);
        }
    });
}

#[test]
fn a_scene_entity_sleeps_while_its_container_is_unloaded() {
    on_each_store(level, |game, site| {
        let (server, alice) = (game.serve(site.server()), game.join("alice"));
        game.pin(server, chunk(1));
        let entity = game.meet(server, "scene:7");
        game[server].spawn((thing(1, 2.0), Cargo, ChildOf(entity)));
        game.edit::<Chest>(server, entity).coins = 3;
        game.commands(server, |commands| commands.release_container(chunk(1)));
        game.idle();
        assert_eq!((tags(game, server), tags(game, alice)), (vec![], vec![]));

        game.pin(server, chunk(1));
        game.run(5);
        assert_eq!((game.tagged(server, 7), game.carrier(server, 1)), (entity, Some(7)));
        assert_eq!((game.coins(server), game.coins(alice)), (4, 4));
    });
}

#[test]
fn a_scene_record_is_never_spawned() {
    on_each_store(
        |_| {},
        |game, site| {
            let server = game.serve(site.server());
            game[server].spawn((Tag(1), chest(1), SceneId(1)));
            game.meet(server, "scene:1");
            let server = site.restart(game, server);
            game.idle();
            assert_eq!((tags(game, server), site.record("scene:1").scene_id), (vec![], 1));
        },
    );
}

#[test]
fn a_level_that_comes_and_goes_with_its_container_keeps_its_state_in_each_scope() {
    let more = |app: &mut App| {
        app.add_observer(|on: On<ContainerLoaded>, mut commands: Commands| {
            if on.container.id() == "hall" {
                let place = (Scope::new(on.container.scope()), InContainer::named("hall"));
                commands.spawn((
                    Tag(on.container.scope().parse().unwrap()),
                    chest(9),
                    SceneId(1),
                    place,
                ));
            }
        });
    };
    on_each_store(more, |game, site| {
        let (server, hall) = (game.serve(site.server()), Container::named("hall"));
        for round in 1..=3 {
            for scope in [1, 2] {
                game.pin(server, hall.in_scope(&scope.to_string()));
                let entity = game.meet(server, &format!("scene:1@{scope}"));
                game.edit::<Chest>(server, entity).coins += scope;
                assert_eq!(game.get::<Chest>(server, entity).coins, 9 + round * scope);
                game.commands(server, |commands| {
                    commands.release_container(hall.in_scope(&scope.to_string()))
                });
            }
            assert_eq!(tags(game, server), [1, 2]);
            game.idle();
        }
    });
}

#[test]
fn a_reference_finds_a_scene_entity_that_is_placed_later() {
    on_each_store(
        |_| {},
        |game, site| {
            let server = game.serve(site.server());
            let door = game[server].spawn((Tag(1), SceneId(1))).id();
            game[server].spawn((Chest { opened_by: Some(door), ..chest(0) }, Persistent));
            game.meet(server, "scene:1");
            let server = site.restart(game, server);
            game.run(5);
            let door = game[server].spawn((Tag(1), SceneId(1))).id();
            game.run(5);
            assert_eq!(game.only::<Chest>(server).opened_by, Some(door));
        },
    );
}

#[test]
fn a_second_entity_with_the_same_scene_id_never_comes_into_play() {
    on_each_store(level, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(1));
        game.meet(server, "scene:7");
        game[server].spawn((thing(8, middle(1)), SceneId(7)));
        game.idle();
        assert_eq!((tags(game, server), coins_of(&site.record("scene:7"))), (vec![7], Some(7)));
    });
}
