//! The world that comes back is the world that was there: all that an entity has besides its fields.

mod arrivals;
mod clones;
mod components;
mod despawns;
mod edited_poses;
mod frames;
mod keys;
mod order;
mod owners;
mod positions;
mod relationships;
mod states;
mod unseen_writes;

use bevy_app::App;
use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Look, Player, Tag, game_with,
    site::{Site, with_postgres},
};

/// Gives the setup of a server on one lasting world.
type Save<'a> = &'a dyn Fn() -> WorldSetup;

/// Runs a test on SQLite, on a world file and on PostgreSQL.
fn on_each_save(more: impl Fn(&mut App) + Clone + 'static, test: impl Fn(&mut TestGame, Save<'_>)) {
    let on_site = |site: &Site<'_>| {
        test(&mut game_with(1, more.clone()), &|| site.server().places(Places::default()));
    };
    eprintln!("on SQLite");
    on_site(&Site::on_sqlite());
    eprintln!("on a file");
    let folder = tempfile::tempdir().unwrap();
    test(&mut game_with(1, more.clone()), &|| {
        WorldSetup::server().file(folder.path().join("a.world"))
    });
    with_postgres(on_site);
}

/// Closes a server, and opens its world in another app.
fn restart(game: &mut TestGame, server: Peer, save: Save<'_>) -> Peer {
    game.close(server);
    game.serve(save())
}

fn thing(tag: u32) -> (Tag, Persistent, Replicated) {
    (Tag(tag), Persistent, Replicated)
}

/// Gives each client a player whose tag is its login.
fn tagged_players(app: &mut App) {
    app.add_observer(|on: On<ClientConnected>, mut commands: Commands| {
        let tag = Tag(on.account.parse().unwrap_or(0));
        commands.load_player(on.client, format!("player:{}", on.account), (Player::default(), tag));
    });
}

/// Joins, and steps until the client has all that it sees.
fn join(game: &mut TestGame, login: &str) -> Peer {
    let client = game.join(login);
    game.until(|game| game.everstate(client).is_caught_up());
    game.run(3);
    client
}

fn leave(game: &mut TestGame, client: Peer) {
    game.close(client);
    game.run(5);
}

/// The entity with this tag, even if it is disabled.
fn find(game: &mut TestGame, peer: Peer, tag: u32) -> Option<Entity> {
    let mut all = game[peer].query_filtered::<(Entity, &Tag), Allow<Disabled>>();
    all.iter(&game[peer]).find(|(_, own)| own.0 == tag).map(|(entity, _)| entity)
}

/// The tags in the list of the entity with this tag.
fn listed<L: RelationshipTarget>(game: &mut TestGame, peer: Peer, tag: u32) -> Vec<u32> {
    let target = game.tagged(peer, tag);
    let sources = game[peer].get::<L>(target).into_iter().flat_map(L::iter);
    sources.filter_map(|source| Some(game[peer].get::<Tag>(source)?.0)).collect()
}
