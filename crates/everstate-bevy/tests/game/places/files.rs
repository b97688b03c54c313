use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{
    carriers::{assert_convoy, convoy},
    players::{enter, inn},
    scenes::level,
};
use crate::fixture::{
    Chest, Look, Tag,
    land::{self, Roam, at, chunk, middle, thing},
    site::game_on_land,
    tags,
};

#[test]
fn a_world_file_keeps_every_place_whether_it_was_loaded_or_not() {
    for is_loaded in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let setup = WorldSetup::server().places(land::places()).file(folder.path().join("world"));
        let mut game = game_on_land(1, |app: &mut App| {
            inn(app);
            level(app);
        });
        let server = game.serve(setup.clone());
        let (alice, player) = enter(&mut game, server);
        let [_, cart, ..] = convoy(&mut game, server, middle(3));
        game[server].entity_mut(player).insert((ChildOf(cart), at(2.0), Tag(5)));
        game[server].spawn((thing(6, 1.0), Scope::new("cave"), InContainer::named("vault")));
        game.commands(server, |commands| commands.load_container(chunk(1)));
        let door = game.meet(server, "scene:7");
        game.edit::<Chest>(server, door).coins = 70;
        if !is_loaded {
            game.commands(server, |commands| commands.release_container(chunk(1)));
            game.close(alice);
            game.idle();
            assert_eq!(tags(&mut game, server), [0; 0]);
        }
        game.close(server);

        let server = game.serve(setup);
        game.run(3);
        assert_eq!(tags(&mut game, server), [0; 0]);
        enter(&mut game, server);
        assert_convoy(&mut game, server, middle(3));
        assert_eq!(game.carrier(server, 5), Some(2));
        game.pin(server, Container::named("vault").in_scope("cave"));
        game.pin(server, chunk(1));
        let door = game.meet(server, "scene:7");
        assert_eq!(game.get::<Chest>(server, door).coins, 70);
        assert_eq!(tags(&mut game, server), [1, 2, 3, 4, 5, 6, 7]);
    }
}

#[test]
fn a_world_file_remembers_what_was_destroyed_and_sets_unloaded_cargo_down() {
    let folder = tempfile::tempdir().unwrap();
    let setup = WorldSetup::server().places(land::places()).file(folder.path().join("world"));
    let mut game = game_on_land(1, level);
    let server = game.serve(setup.clone());
    game.pin(server, chunk(1));
    let door = game.meet(server, "scene:7");
    let [ship, cart, ..] = convoy(&mut game, server, middle(1));
    game.unload(server, cart);
    game.step();
    [door, ship].into_iter().for_each(|entity| _ = game[server].despawn(entity));
    game.close(server);

    let server = game.serve(setup);
    game.pin(server, chunk(1));
    game.run(5);
    assert_eq!((tags(&mut game, server), game.carrier(server, 2)), (vec![2, 3, 4], None));
}

#[test]
fn loading_a_save_in_place_of_the_world_reloads_its_containers() {
    let (folder, mut game) = (tempfile::tempdir().unwrap(), game_on_land(1, level));
    let path = folder.path().join("slot");
    let server = game.serve(WorldSetup::server().places(land::places()));
    game.pin(server, chunk(1));
    let door = game.meet(server, "scene:7");
    let near = game[server].spawn(thing(1, middle(1))).id();
    game[server].spawn(thing(2, middle(2)));
    game.idle();
    game.commands(server, |commands| commands.save_world(SaveFile::to(&path)));
    game.run(5);

    game.edit::<Chest>(server, door).coins = 0;
    game[server].despawn(near);
    game[server].spawn(thing(3, middle(2)));
    game.idle();
    game.commands(server, |commands| commands.load_world(LoadFile::at(&path)));
    game.run(10);
    game.pin(server, chunk(2));
    assert_eq!((tags(&mut game, server), game.coins(server)), (vec![1, 2, 7], 10));
}
