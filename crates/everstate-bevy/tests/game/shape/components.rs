//! Which components an entity lacks, and whether it is disabled.

use bevy_app::App;
use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate_bevy::prelude::*;

use super::{find, join, on_each_save, restart, thing};
use crate::fixture::{
    Disk, Look, Tag, game_with,
    land::{Roam, at, chunk, middle},
    site::on_each_shared_store,
    tags,
};

#[derive(Component, Stateful, Default)]
#[require(Loot, Sparkle, Persistent, Replicated)]
#[persist]
#[sync]
struct Hoard;

#[derive(Component, Stateful, Default)]
#[persist]
#[sync]
struct Loot(u32);

#[derive(Component, Stateful, Default)]
#[sync]
struct Sparkle;

fn hoards(app: &mut App) {
    app.track::<Hoard>().track::<Loot>().track::<Sparkle>();
}

#[test]
fn a_required_component_that_was_removed_stays_removed() {
    on_each_save(hoards, |game, save| {
        let server = game.serve(save());
        let early = join(game, "early");
        let [looted, _] = [1, 2].map(|tag| game[server].spawn((Hoard, Tag(tag))).id());
        game.run(3);
        game[server].entity_mut(looted).remove::<Loot>();
        game[server].spawn((Hoard, Tag(3))).remove::<Loot>();
        game.run(3);
        let late = join(game, "late");
        let has_loot = |game: &mut everstate_bevy::testing::TestGame, peer| {
            [1, 2, 3].map(|tag| {
                let hoard = game.tagged(peer, tag);
                game[peer].get::<Loot>(hoard).is_some()
            })
        };
        assert_eq!([has_loot(game, early), has_loot(game, late)], [[false, true, false]; 2]);
        let server = restart(game, server, save);
        let server = restart(game, server, save);
        assert_eq!(has_loot(game, server), [false, true, false]);
    });
}

#[test]
fn a_required_marker_that_was_removed_reveals_nothing_after_a_restart() {
    on_each_save(hoards, |game, save| {
        let server = game.serve(save());
        game[server].spawn((Hoard, Tag(1))).remove::<Replicated>();
        game[server].spawn((Hoard, Tag(2)));
        let server = restart(game, server, save);
        let client = join(game, "ada");
        assert_eq!((tags(game, server), tags(game, client)), (vec![1, 2], vec![2]));
    });
}

#[test]
fn a_component_that_a_patch_makes_required_is_given_to_old_entities() {
    #[derive(Component, Stateful, Default)]
    #[stateful(name = "Hoard")]
    #[persist]
    struct OldHoard;

    let (disk, mut old) = (Disk::default(), game_with(1, |app| _ = app.track::<OldHoard>()));
    let server = old.serve(disk.server());
    old[server].spawn((OldHoard, Persistent));
    old.close(server);
    let mut new = game_with(1, hoards);
    let server = new.serve(disk.server());
    assert_eq!(new.all::<Loot>(server).len(), 1);
}

#[test]
fn a_handover_keeps_what_an_entity_lacks_and_that_it_is_disabled() {
    on_each_shared_store(hoards, |game, site| {
        let [west, east] = ["west", "east"].map(|name| site.start(game, name));
        game.pin(west, chunk(0));
        game.pin(east, chunk(1));
        let hoard = game[west].spawn((Hoard, Tag(1), at(middle(0)), Disabled)).id();
        game[west].entity_mut(hoard).remove::<(Loot, Sparkle)>();
        game.run(3);
        game.walk(west, hoard, middle(1));
        game.until(|game| find(game, east, 1).is_some());
        let hoard = find(game, east, 1).unwrap();
        let hoard = game[east].entity(hoard);
        assert!(
            hoard.contains::<Disabled>()
                && !hoard.contains::<Loot>()
                && !hoard.contains::<Sparkle>()
        );
    });
}

#[test]
fn a_disabled_entity_is_disabled_on_clients_and_after_a_restart() {
    on_each_save(
        |_| {},
        |game, save| {
            let server = game.serve(save());
            let client = join(game, "ada");
            let woken = game[server].spawn((thing(1), Disabled)).id();
            game[server].spawn((thing(2), Disabled));
            let dozing = game[server].spawn(thing(3)).id();
            game.run(3);
            assert_eq!(tags(game, client), [3]);
            game[server].entity_mut(woken).remove::<Disabled>();
            game[server].entity_mut(dozing).insert(Disabled);
            game.run(3);
            assert_eq!(tags(game, client), [1]);
            let server = restart(game, server, save);
            let late = join(game, "bo");
            for peer in [server, late] {
                assert_eq!(tags(game, peer), [1]);
                assert!(find(game, peer, 2).is_some() && find(game, peer, 3).is_some());
            }
        },
    );
}

#[test]
fn a_scene_entity_is_disabled_as_play_left_it_and_not_for_having_slept() {
    let level = |app: &mut App| {
        app.add_observer(|_: On<WorldOpened>, mut commands: Commands| {
            commands.spawn_batch([1, 2].map(|id| (Tag(id), SceneId(id))));
            commands.spawn((Tag(3), SceneId(3), Disabled));
        });
    };
    on_each_save(level, |game, save| {
        let server = game.serve(save());
        game.run(5);
        assert_eq!(tags(game, server), [1, 2]);
        let [second, third] = [2, 3].map(|tag| find(game, server, tag).unwrap());
        game[server].entity_mut(second).insert(Disabled);
        game[server].entity_mut(third).remove::<Disabled>();
        let server = restart(game, server, save);
        game.run(5);
        assert_eq!(tags(game, server), [1, 3]);
    });
}
