//! The accounts of a game that checks no logins: a name belongs to the key that first used it.

use DisconnectKind::{Refused, Replaced, Timeout};
use bevy_ecs::prelude::*;
use everstate_bevy::{
    account::{self, Account},
    file,
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::{
    endings::{self, Connect, game},
    fixture::{
        Disk, Look, Player, accounts, chest, log,
        site::{on_each_shared_store, on_each_store},
    },
};

fn with_endings(app: &mut bevy_app::App) {
    endings::install(app);
    accounts(app);
}

fn key(number: u8) -> PlayerKey {
    PlayerKey::from_bytes([number; 32])
}

fn join_with(game: &mut TestGame, address: &str, name: &str, key: PlayerKey) -> Peer {
    let peer = game.add();
    game.open(peer, game.joining_at(address).login(name).player_key(key));
    peer
}

fn join(game: &mut TestGame, name: &str, key: PlayerKey) -> Peer {
    join_with(game, "default", name, key)
}

#[track_caller]
fn assert_taken(game: &mut TestGame, client: Peer) {
    let endings = game.endings(client);
    let is_taken =
        matches!(&endings[..], [(Refused, text)] if text.contains("another player's key"));
    assert!(is_taken && game.status(client) == Status::Closed, "{endings:?}");
}

/// Has `ada` reach a level with the first key, and leave.
fn play_as_ada(game: &mut TestGame, server: Peer, level: u32) {
    let ada = join(game, "ada", key(1));
    let player = game.single::<Player>(server);
    game.edit::<Player>(server, player).level = level;
    game.close(ada);
    game.run(3);
    game.save(server);
}

#[track_caller]
fn assert_ada_is_only_for(game: &mut TestGame, [owner, other]: [u8; 2], level: u32) {
    let ada = join(game, "ada", key(owner));
    let impostor = join(game, "ada", key(other));
    assert_taken(game, impostor);
    assert_eq!((game.status(ada), game.only::<Player>(ada).level), (Status::Open, level));
    game.close(ada);
    game.run(3);
}

#[test]
fn a_stranger_cannot_play_under_a_name_even_after_a_crash() {
    on_each_store(with_endings, |game, site| {
        let server = game.serve(site.server());
        play_as_ada(game, server, 7);
        game.crash(server);
        game.serve(site.server());
        let impostor = join(game, "ada", key(2));
        assert_taken(game, impostor);
        assert_ada_is_only_for(game, [1, 2], 7);
    });
}

#[test]
fn a_name_is_kept_in_memory_in_a_world_file_and_in_a_save_from_a_store() {
    let folder = tempfile::tempdir().unwrap();
    let [own, copy] = ["own.world", "copy.world"].map(|name| folder.path().join(name));
    for setup in [WorldSetup::server().file(&own), Disk::default().server()] {
        let mut game = game(accounts);
        let server = game.serve(setup.clone());
        play_as_ada(&mut game, server, 7);
        game.commands(server, |commands| commands.save_world(SaveFile::to(&copy)));
        game.run(3);
        game.close(server);
        for setup in [setup, WorldSetup::server().start_from(&copy)] {
            let server = game.serve(setup);
            let impostor = join(&mut game, "ada", key(2));
            assert_taken(&mut game, impostor);
            assert_ada_is_only_for(&mut game, [1, 2], 7);
            game.close(server);
        }
    }
    let mut game = game(accounts);
    game.serve(WorldSetup::server());
    assert_ada_is_only_for(&mut game, [1, 2], 0);
}

#[test]
fn of_two_keys_that_ask_two_workers_for_a_name_at_once_one_gets_it() {
    on_each_shared_store(endings::install, |game, site| {
        let _workers = ["a", "b"].map(|name| site.start(game, name));
        for name in ["ada", "bo", "cy"] {
            let rivals = [("a", 1), ("b", 2)].map(|(worker, number)| {
                let (peer, setup) = (game.add(), game.joining_at(worker).login(name));
                game.commands(peer, |commands| commands.open_world(setup.player_key(key(number))));
                peer
            });
            game.until(|game| rivals.iter().all(|&peer| game.status(peer) != Status::Opening));
            let loser = usize::from(game.status(rivals[0]) == Status::Open);
            assert_taken(game, rivals[loser]);
            assert_eq!(game.status(rivals[1 - loser]), Status::Open);
            let elsewhere = join_with(game, ["b", "a"][loser], name, key(1 + loser as u8));
            assert_taken(game, elsewhere);
        }
    });
}

#[test]
fn one_key_has_several_names_and_each_guest_has_an_account_of_its_own() {
    let (disk, mut game) = (Disk::default(), game(accounts));
    let server = game.serve(disk.server());
    let (own, other) = (key(1), key(2));
    let visitors = [("ada", &own), ("bo", &own), ("", &own), ("", &own), ("", &other)];
    let clients = visitors.map(|(name, key)| join(&mut game, name, key.clone()));
    for (level, client) in (1..).zip(game.everstate(server).clients()) {
        let player = game.everstate(server).player(client).unwrap();
        game.edit::<Player>(server, player).level = level;
    }
    game.restart(server, &disk);
    clients.into_iter().for_each(|client| game.crash(client));
    for (level, (name, key)) in (1..).zip(visitors) {
        let client = join(&mut game, name, key.clone());
        let player = game.single::<Owned>(client);
        assert_eq!(game.get::<Player>(client, player).level, level);
    }
}

#[test]
fn two_windows_with_one_key_file_are_two_guests_and_a_reconnect_is_the_same_one() {
    let folder = tempfile::tempdir().unwrap();
    let mut game = game(|app| log(app, |joined: &ClientConnected| joined.account.clone()));
    let server = game.serve(WorldSetup::server());
    for _ in 0..2 {
        let (peer, key) = (game.add(), PlayerKey::file(folder.path().join("player.key")));
        game.open(peer, game.joining().player_key(key).reconnect_for(endings::secs(5)));
    }
    game.network().cut(game.last_link());
    game.run(30);
    let [first, second, again] = game.take_log(server).try_into().unwrap();
    assert!(first != second && second == again && first.starts_with("guest-"), "{first} {second}");

    let impostor = join(&mut game, &first, key(2));
    assert_eq!(
        game.endings(impostor),
        [(Refused, "this name is a guest's; choose another".into())]
    );
}

#[test]
fn a_name_from_before_there_were_keys_goes_to_its_first_claimant() {
    let (disk, mut game) = (Disk::default(), game(accounts));
    let server = game.serve(disk.server());
    play_as_ada(&mut game, server, 7);
    game.crash(server);
    let earlier = Disk::default();
    earlier.import(disk.records());
    game.serve(earlier.server());
    assert_ada_is_only_for(&mut game, [2, 1], 7);
}

#[test]
fn a_name_that_is_reset_goes_to_the_next_key_with_its_player() {
    on_each_store(with_endings, |game, site| {
        let server = game.serve(site.server());
        play_as_ada(game, server, 7);
        let mut operator = site.operator().unwrap();
        assert!(account::reset(&mut *operator, "ada").unwrap());
        assert!(!account::reset(&mut *operator, "ada").unwrap());
        assert_ada_is_only_for(game, [2, 1], 7);
        game.commands(server, |commands| commands.reset_account("ada"));
        assert_ada_is_only_for(game, [3, 2], 7);
    });
}

#[test]
fn a_name_in_a_world_file_is_reset_by_the_game_or_once_that_has_closed() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut game) = (folder.path().join("slot.world"), game(accounts));
    let server = game.serve(WorldSetup::server().file(&path));
    let outer = game[server].spawn((chest(5), Persistent)).id();
    game[server].spawn((chest(6), Persistent, ChildOf(outer)));
    play_as_ada(&mut game, server, 7);
    game.commands(server, |commands| commands.reset_account("ada"));
    assert_ada_is_only_for(&mut game, [2, 1], 7);
    assert!(matches!(
        file::reset_account(&path, "ada").unwrap_err().kind,
        file::FileErrorKind::Locked
    ));
    game.close(server);

    let components = || WorldFile::open(&path).unwrap().header().components.clone();
    let before = components();
    assert_eq!(["bo", "ada"].map(|name| file::reset_account(&path, name).unwrap()), [false, true]);
    assert_eq!(components(), before);
    let server = game.serve(WorldSetup::server().file(&path));
    assert_eq!((game.coins(server), game.all::<ChildOf>(server).len()), (11, 1));
    assert_ada_is_only_for(&mut game, [3, 2], 7);
}

#[test]
fn a_hosts_name_is_its_own_when_a_server_runs_its_world() {
    let (disk, mut game) = (Disk::default(), game(accounts));
    let host = game.serve(disk.under(WorldSetup::host().login("ada").player_key(key(1))));
    game.run(3);
    game.restart(host, &disk);
    let impostor = join(&mut game, "ada", key(2));
    assert_taken(&mut game, impostor);
    assert_ada_is_only_for(&mut game, [1, 2], 0);
}

#[test]
fn a_load_keeps_the_names_of_those_who_play_on_and_drops_one_whose_name_is_anothers_there() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut game) = (folder.path().join("slot.world"), game(accounts));
    let server = game.serve(WorldSetup::server().file(&path));
    play_as_ada(&mut game, server, 7);
    game.close(server);

    let server = game.serve(WorldSetup::server());
    let [namesake, bo] = ["ada", "bo"].map(|name| join(&mut game, name, key(2)));
    game.commands(server, |commands| commands.load_world(LoadFile::at(&path)));
    game.run(10);
    assert_eq!([namesake, bo].map(|peer| game.status(peer)), [Status::Closed, Status::Open]);
    assert!(
        game.all::<Player>(server)
            .iter()
            .all(|&player| game.get::<Player>(server, player).level != 7)
    );
    let impostor = join(&mut game, "bo", key(3));
    assert_taken(&mut game, impostor);
}

#[test]
fn while_the_store_is_down_only_those_who_have_been_in_get_in() {
    let (disk, mut game) = (Disk::default(), game(|_| {}));
    game.serve(disk.server());
    let first = join(&mut game, "ada", key(1));
    disk.faults.set_failing(true);
    for (name, key) in [("ada", key(2)), ("bo", key(1))] {
        let unknown = join(&mut game, name, key);
        assert_eq!(game.endings(unknown)[0].0, Timeout);
    }
    let again = join(&mut game, "ada", key(1));
    assert_eq!((game.status(again), game.endings(first)[0].0), (Status::Open, Replaced));
}

#[test]
fn a_login_before_a_new_worlds_first_save_does_not_keep_it_from_being_founded() {
    let mut game = game(|app| log(app, |_: &NewWorld| "new".into()));
    let disk = Disk::default();
    let server = game.serve(disk.server());
    join(&mut game, "ada", key(1));
    let accounts = Vec::from_iter(disk.store.records().iter().filter_map(Account::of));
    assert_eq!((accounts.len(), &*accounts[0].name), (1, "ada"));
    game.crash(server);
    let server = game.serve(disk.server());
    assert_eq!(game.take_log(server), ["new"]);
}

#[test]
fn a_name_that_cannot_be_stored_and_a_key_that_cannot_be_read_are_explained() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut game) = (folder.path().join("player.key"), game(|_| {}));
    std::fs::write(&path, "no key").unwrap();
    let server = game.serve(Disk::default().server());
    let longest = join(&mut game, &"x".repeat(account::MAX_NAME_SIZE), key(1));
    assert_eq!(game.status(longest), Status::Open);
    for (name, key, cause) in [
        (&*"x".repeat(account::MAX_NAME_SIZE + 1), key(1), "at most 1000 bytes"),
        ("a\0b", key(1), "NUL"),
        ("ada", PlayerKey::file(&path), "player.key cannot be read"),
    ] {
        let client = join(&mut game, name, key);
        let endings = game.endings(client);
        assert!(matches!(&endings[..], [(Refused, text)] if text.contains(cause)), "{endings:?}");
    }
    assert_eq!((std::fs::read(&path).unwrap(), game.endings(server)), (b"no key".into(), vec![]));
}

#[test]
fn a_game_that_observes_logins_decides_alone_or_leaves_it_to_the_key() {
    let folder = tempfile::tempdir().unwrap();
    let mut game = game(|app| {
        app.add_observer(|on: On<LoginRequested>, mut commands: Commands| match &*on.login {
            "token" => commands.admit(on.client, "ada"),
            _ => commands.admit_by_key(on.client),
        });
    });
    game.serve(WorldSetup::server());
    let _owner = join(&mut game, "ada", key(1));
    let impostor = join(&mut game, "ada", key(2));
    assert_taken(&mut game, impostor);
    let vouched = join(&mut game, "token", PlayerKey::file(folder.path().join("player.key")));
    assert_eq!(
        (game.status(vouched), folder.path().read_dir().unwrap().count()),
        (Status::Open, 0)
    );
}
