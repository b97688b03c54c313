//! Entities that are not here: letters to them, their stand-ins, reads of them, and how long they are away.

mod clock;
mod index;
mod items;
mod letters;
mod on_request;
mod patches;
mod reads;
mod sharing;
mod stand_ins;

use bevy_app::{App, Update};
use bevy_ecs::prelude::*;
use everstate_bevy::{
    blob,
    prelude::*,
    read::ReadData,
    record::Record,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Chest, Log, Look, Player, Tag, chest, coins_of,
    land::{self, Roam, at, middle},
    site::{game_on_land, on_each_store},
};

#[derive(Letter, Default, Debug, Clone, PartialEq)]
struct Gift {
    #[persist(conserved)]
    coins: u32,
    note: String,
}

fn gift(coins: u32) -> Gift {
    Gift { coins, note: String::new() }
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
struct Score {
    #[persist(indexed)]
    points: i64,
    #[persist(indexed)]
    name: String,
}

/// Each player has a chest of 100 coins. A gift whose note is "reply" gets one coin back.
fn install(app: &mut App) {
    app.track_letter::<Gift>().track::<Score>();
    app.add_observer(|on: On<ClientConnected>, mut commands: Commands| {
        let fresh = (Player::default(), chest(100), at(middle(0)));
        commands.load_player(on.client, format!("player:{}", on.account), fresh);
    });
    app.add_observer(
        |on: On<Delivered<Gift>>, mut chests: Query<&mut Chest>, mut commands: Commands| {
            let mut chest = chests.get_mut(on.entity).unwrap();
            chest.coins += on.letter.coins;
            if on.letter.note == "reply" {
                chest.coins -= 1;
                commands.entity(on.entity).post(on.from.clone().unwrap(), gift(1));
            } else if !on.letter.note.is_empty() {
                chest.items.push(on.letter.note.clone());
            }
        },
    );
    app.add_observer(
        |on: On<Returned<Gift>>, mut chests: Query<&mut Chest>, mut log: ResMut<Log>| {
            if let Some(sender) = on.sender {
                chests.get_mut(sender).unwrap().coins += on.letter.coins;
            }
            let whom = if on.sender.is_some() { "the sender" } else { "nobody" };
            log.0.push(format!("{} back to {whom}: {}", on.letter.coins, on.cause));
        },
    );
    app.add_systems(
        Update,
        |offline: Query<(), (Added<Player>, Without<Owner>)>,
         everstate: Res<Everstate>,
         mut log: ResMut<Log>| {
            if everstate.role() == Some(Role::Server) && !offline.is_empty() {
                log.0.push("a system has seen an offline player".into());
            }
        },
    );
}

/// Where a world is kept between two servers. Memory is where it is not.
struct Venue<'a> {
    setup: &'a dyn Fn() -> WorldSetup,
    is_lasting: bool,
}

impl Venue<'_> {
    fn serve(&self, game: &mut TestGame) -> Peer {
        game.serve((self.setup)())
    }

    /// Leaves the server running if the world would not outlast it.
    fn restart(&self, game: &mut TestGame, server: Peer) -> Peer {
        if !self.is_lasting {
            return server;
        }
        game.close(server);
        game.crash(server);
        self.serve(game)
    }
}

/// Runs a test in memory, on a world file, on SQLite and on PostgreSQL.
fn everywhere(more: impl Fn(&mut App) + Clone + 'static, test: impl Fn(&mut TestGame, &Venue<'_>)) {
    let (folder, plain) =
        (tempfile::tempdir().unwrap(), || WorldSetup::server().places(land::places()));
    eprintln!("in memory");
    test(&mut game_on_land(1, more.clone()), &Venue { setup: &plain, is_lasting: false });
    eprintln!("on a file");
    let setup = &|| plain().file(folder.path().join("world"));
    test(&mut game_on_land(1, more.clone()), &Venue { setup, is_lasting: true });
    on_each_store(more, |game, site| {
        test(game, &Venue { setup: &|| site.server(), is_lasting: true })
    });
}

/// Has an account play for a moment, and returns its player as it was then.
fn visit(game: &mut TestGame, server: Peer, account: &str) -> Entity {
    let client = game.join(account);
    let player = game.meet(server, &format!("player:{account}"));
    game.close(client);
    game.crash(client);
    game.until(|game| game[server].get::<Player>(player).is_none());
    player
}

/// Takes a gift's coins from its sender, and posts it.
fn send(game: &mut TestGame, server: Peer, from: Entity, to: &str, gift: Gift) {
    game.edit::<Chest>(server, from).coins -= gift.coins;
    game.commands(server, |commands| _ = commands.entity(from).post(to, gift));
}

fn bank(game: &mut TestGame, server: Peer, coins: u32) -> Entity {
    game[server].spawn((Tag(0), chest(coins), Persistent)).id()
}

/// The coins in chests and in letters.
fn total(records: &[Record]) -> u32 {
    let posted = records.iter().filter_map(|record| blob::entry(&record.state, "Gift.coins"));
    let posted = posted.map(|bytes| u32::from_le_bytes(bytes[..].try_into().unwrap()));
    records.iter().filter_map(coins_of).chain(posted).sum()
}

#[derive(Resource)]
struct Answer<D>(Rows<D>);

#[track_caller]
fn try_read<D: ReadData + Send + Sync>(
    game: &mut TestGame,
    server: Peer,
    query: ReadQuery<D>,
) -> Rows<D> {
    let keep = |rows: In<Rows<D>>, mut commands: Commands| commands.insert_resource(Answer(rows.0));
    game.commands(server, |commands| commands.read(query, keep));
    game.until(|game| game[server].contains_resource::<Answer<D>>());
    game[server].remove_resource::<Answer<D>>().unwrap().0
}

#[track_caller]
pub(crate) fn read<D: ReadData + Send + Sync>(
    game: &mut TestGame,
    server: Peer,
    query: ReadQuery<D>,
) -> Vec<(String, D)> {
    try_read(game, server, query).unwrap()
}

/// The saved chest of the entity with this key, in play or not.
#[track_caller]
fn chest_of(game: &mut TestGame, server: Peer, key: &str) -> Option<Chest> {
    let query = ReadQuery::of(Selection::Keys(vec![key.to_owned()]));
    read(game, server, query).pop().map(|(_, chest)| chest)
}
