//! A reference never turns into another entity, though the game may choose a key again.

use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{join, leave, on_each_save, restart, tagged_players, thing};
use crate::fixture::{Chest, Look, Tag, game_with, land::Roam, site::Site};

/// Unloads a chest that the player 100 has opened, and gives its key.
fn stow_chest(game: &mut TestGame, server: Peer, tag: u32) -> String {
    let opened_by = Some(game.tagged(server, 100));
    let chest = game[server].spawn((thing(tag), Chest { opened_by, ..Chest::default() })).id();
    game.run(2);
    let key = game.key(server, chest);
    game.unload(server, chest);
    game.run(2);
    key
}

/// Deletes the player 100, who then joins anew.
fn rebirth(game: &mut TestGame, server: Peer, client: Peer) -> Peer {
    let player = game.tagged(server, 100);
    game[server].despawn(player);
    leave(game, client);
    join(game, "100")
}

fn load(game: &mut TestGame, server: Peer, key: &str) {
    game.commands(server, |commands| commands.load(key));
    game.meet(server, key);
    game.run(3);
}

fn opener(game: &mut TestGame, server: Peer, tag: u32) -> Option<u32> {
    let chest = game.tagged(server, tag);
    let opener = game.get::<Chest>(server, chest).opened_by?;
    game[server].get::<Tag>(opener).map(|tag| tag.0)
}

#[test]
fn a_key_that_is_made_again_does_not_capture_the_references_to_its_last_entity() {
    for is_online in [true, false] {
        on_each_save(tagged_players, |game, save| {
            let server = game.serve(save());
            let client = join(game, "100");
            let old = stow_chest(game, server, 1);
            let client = rebirth(game, server, client);
            let new = stow_chest(game, server, 2);
            if !is_online {
                leave(game, client);
            }
            load(game, server, &old);
            load(game, server, &new);
            let client = if is_online { client } else { join(game, "100") };
            assert_eq!([1, 2].map(|tag| opener(game, server, tag)), [None, Some(100)]);

            leave(game, client);
            let server = restart(game, server, save);
            join(game, "100");
            assert_eq!([1, 2].map(|tag| opener(game, server, tag)), [None, Some(100)]);
        });
    }
}

#[test]
fn nor_does_it_in_a_file_that_is_saved_from_a_store() {
    let (mut game, site) = (game_with(1, tagged_players), Site::on_sqlite());
    let (game, folder) = (&mut game, tempfile::tempdir().unwrap());
    let server = game.serve(site.server().places(Places::default()));
    let client = join(game, "100");
    stow_chest(game, server, 1);
    let client = rebirth(game, server, client);
    stow_chest(game, server, 2);
    leave(game, client);
    let path = folder.path().join("a.world");
    game.commands(server, |commands| commands.save_world(SaveFile::to(&path)));
    game.until(|_| path.exists());
    game.close(server);

    let server = game.serve(WorldSetup::server().file(&path));
    join(game, "100");
    assert_eq!([1, 2].map(|tag| opener(game, server, tag)), [None, Some(100)]);
}
