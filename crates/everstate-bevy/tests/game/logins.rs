//! Who gets in and as which account, and what each side is told when a connection ends.

use DisconnectKind::*;
use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction, Peer, TestGame},
};

use crate::{
    endings::{Chat, Connect, Puppet, ending, game, secs},
    fixture::{Chest, Disk, Log, Look, Player, accounts, chest, log, sent},
};

#[derive(Resource, Default)]
struct Unanswered(Vec<ClientId>);

/// Admits `token:NAME` as that name, refuses `forged`, and leaves any other login to the test.
fn tokens(app: &mut App) {
    app.init_resource::<Unanswered>().add_observer(
        |on: On<LoginRequested>, mut commands: Commands, mut rest: ResMut<Unanswered>| match on
            .login
            .strip_prefix("token:")
        {
            Some(name) => commands.admit(on.client, name),
            None if on.login == "forged" => commands.refuse(on.client, "bad token"),
            None => rest.0.push(on.client),
        },
    );
    log(app, |joined: &ClientConnected| format!("joined {}", joined.account));
}

fn unanswered(game: &TestGame, server: Peer) -> ClientId {
    *game[server].resource::<Unanswered>().0.last().unwrap()
}

#[test]
fn a_check_admits_under_another_account_or_refuses() {
    let mut game = game(tokens);
    let server = game.serve(WorldSetup::server());
    let (ada, forger) = (game.join("token:ada"), game.join("forged"));
    assert_eq!([game.status(ada), game.status(forger)], [Status::Open, Status::Closed]);
    assert_eq!(game.endings(forger), ending(Refused, "bad token"));
    assert_eq!((game.take_log(server), game.endings(server)), (vec!["joined ada".into()], vec![]));
}

#[test]
fn no_state_is_sent_before_a_late_answer() {
    let mut game = game(tokens);
    let (server, _other) = (game.serve(WorldSetup::server()), game.join("token:bo"));
    let secret = Chest { items: vec!["SECRET".into()], ..chest(0) };
    let entity = game[server].spawn((secret, Replicated)).id();
    game.network().record();
    let client = game.knock("slow");
    for _ in 0..290 {
        game.edit::<Chest>(server, entity).coins += 1;
        game.say(server, To::Everyone, "SECRET");
        game.step();
    }
    let mut packets = sent(&game);
    packets.retain(|packet| {
        (packet.link, packet.direction) == (game.last_link(), Direction::ToClient)
    });
    assert!(matches!(&packets[..], [welcome] if welcome.bytes.len() < 32), "{packets:?}");
    assert_eq!((game.status(client), game.everstate(server).clients().len()), (Status::Opening, 1));

    let id = unanswered(&game, server);
    game.commands(server, |commands| commands.admit(id, "ada"));
    game.step();
    assert_eq!((game.coins(client), game.take_log(client)), (290, vec![]));
}

#[test]
fn an_answer_that_is_too_late_or_a_second_one_does_nothing() {
    let mut game = game(tokens);
    let (server, ada) = (game.serve(WorldSetup::server()), game.join("token:ada"));
    let ignored = game.join("slow");
    assert_eq!(game.endings(ignored), ending(Timeout, "the login was not checked within 10s"));
    let (late, admitted) = (unanswered(&game, server), game.client_id(server, "ada"));
    game.commands(server, |commands| {
        commands.admit(late, "ada");
        commands.admit(admitted, "bo");
        commands.refuse(admitted, "no");
    });
    game.run(2);
    assert_eq!(
        (game.status(ada), game.take_log(server)),
        (Status::Open, vec!["joined ada".into()])
    );
}

#[test]
fn a_second_login_replaces_the_first_which_stays_away() {
    let mut game = game(accounts);
    let (server, first) = (game.serve(Disk::default().server()), game.join_for_good("ada"));
    let player = game.single::<Player>(server);
    game.edit::<Player>(server, player).level = 7;
    let second = game.join_for_good("ada");
    game.run(120);
    let replaced = ending(Replaced, "this account has logged in from somewhere else");
    assert_eq!([game.endings(server), game.endings(first)], [replaced.clone(), replaced]);
    assert_eq!((game.status(first), game.network().links().len()), (Status::Closed, 2));
    assert_eq!(game.single::<Owned>(second), game.single::<Player>(second));
    assert_eq!(game.only::<Player>(second).level, 7);
}

#[test]
fn the_hosts_account_is_refused_and_the_empty_one_is_shared() {
    let mut game = game(tokens);
    let host = game.serve(WorldSetup::host().login("ada"));
    let [twin, ..] = ["token:ada", "token:", "token:"].map(|login| game.join(login));
    assert_eq!(game.endings(twin), ending(Refused, "this account is the host's own"));
    assert_eq!((game.everstate(host).clients().len(), game.endings(host)), (3, vec![]));
}

#[test]
fn an_account_that_connects_twice_while_it_drops_a_gem_has_one_player_and_one_gem() {
    fn drop_gem(
        on: On<FromClient<Chat>>,
        mut players: Query<(&mut Player, &Owner)>,
        mut commands: Commands,
    ) {
        for (mut player, _) in players.iter_mut().filter(|(_, owner)| owner.0 == on.client) {
            let items = std::mem::take(&mut player.items);
            commands.spawn((Chest { items, ..chest(0) }, Persistent, Replicated));
        }
    }

    // The request comes a tick before the logins, just before them, just after, and a tick after.
    for (ahead, is_first_updated_first) in [(2, true), (1, true), (1, false), (0, true)] {
        let (disk, mut game) = (Disk::default(), game(|app| accounts(app.add_observer(drop_gem))));
        let (server, first) = (game.serve(disk.server()), game.join("ada"));
        let player = game.single::<Player>(server);
        game.edit::<Player>(server, player).items.push("gem".into());
        game.save(server);
        if ahead == 2 {
            game.say(first, To::Server, "drop");
            game.step();
        }
        let twins = [game.knock("ada"), game.knock("ada")];
        if !is_first_updated_first {
            twins.into_iter().for_each(|twin| game.app(twin).update());
        }
        if ahead == 0 {
            game.step();
        }
        game.say(first, To::Server, "drop");
        game.run(10);
        assert_eq!(twins.map(|twin| game.status(twin)), [Status::Closed, Status::Open]);

        let gems = |game: &mut TestGame, peer| {
            let chests = game.all::<Chest>(peer).into_iter();
            let dropped: usize =
                chests.map(|chest| game.get::<Chest>(peer, chest).items.len()).sum();
            dropped + game.only::<Player>(peer).items.len()
        };
        assert_eq!([gems(&mut game, server), gems(&mut game, twins[1])], [1, 1]);
        game.restart(server, &disk);
        let again = game.join("ada");
        assert_eq!(gems(&mut game, again), 1);
    }
}

#[test]
fn a_mismatch_names_the_field_or_the_message() {
    macro_rules! build {
        (message $($net:meta)?, $ty:ty) => {|app: &mut App| {
            #[derive(Value, NetMessage)]
            $(#[$net])?
            struct Fire($ty);
            app.track_message::<Fire>();
        }};
        ($($fields:tt)*) => {|app: &mut App| {
            #[derive(Component, Stateful, Default)]
            struct Ship { $($fields)* }
            app.track::<Ship>();
        }};
    }
    type Build = fn(&mut App);
    let (ship, fire): (Build, Build) = (build!(#[sync] fuel: u32), build!(message, u8));
    let (field, message) =
        ("Ship.fuel is declared differently", "the message Fire is declared differently");
    let packed = build!(#[sync(range = 0..=100)] fuel: u32);
    let cases: [(Build, Build, &str); 13] = [
        (ship, build!(#[sync] fuel: i32), field),
        (ship, packed, field),
        (packed, build!(#[sync(range = 0..=101)] fuel: u32), field),
        (ship, build!(#[sync(to = owner)] fuel: u32), field),
        (ship, build!(#[sync(from = owner)] fuel: u32), field),
        (
            ship,
            build!(#[sync] fuel: u32, #[sync] hull: u8),
            "Ship.hull is replicated only by the client",
        ),
        (ship, |_| {}, "Ship is replicated only by the server"),
        (fire, build!(message, u16), message),
        (fire, build!(message net(unreliable), u8), message),
        (build!(message net(reply = u8), u8), build!(message net(reply = i8), u8), message),
        (fire, |_| {}, "the message Fire is replicated only by the server"),
        (|_| {}, fire, "the message Fire is replicated only by the client"),
        (ship, build!(#[sync] fuel: u32, #[persist] log: u8), ""),
    ];
    for (of_server, of_client, text) in cases {
        let mut game = game(|_| {});
        let (server, client) = (game.add(), game.add());
        of_server(game.app(server));
        of_client(game.app(client));
        game.open(server, game.serving(WorldSetup::server()));
        game.open(client, game.joining());
        let expected = format!("the client and the server are different builds: {text}");
        let expected = Vec::from_iter((!text.is_empty()).then_some((Mismatch, expected)));
        assert_eq!(game.endings(client), expected);
    }
}

#[test]
fn both_sides_get_the_same_reason() {
    type End = fn(&mut TestGame, Peer, Peer);
    fn garble(game: &mut TestGame, direction: Direction) {
        game.network().record();
        game.run(20);
        let mut packet =
            game.network().record().into_iter().find(|packet| packet.direction == direction);
        if let Some(packet) = &mut packet {
            packet.bytes = [&[99], &packet.bytes[1..]].concat().into();
        }
        game.network().inject(packet.unwrap());
    }
    fn kick(game: &mut TestGame, server: Peer, text: &str) {
        let id = game.client_id(server, "ada");
        game.commands(server, |commands| commands.disconnect(id, text));
    }
    let garbled = "protocol error: a datagram is of no known kind";
    let cases: [(End, DisconnectKind, &str); 9] = [
        (|game, _, client| game.close(client), Left, "the client has left"),
        (|game, server, _| kick(game, server, "full: \"a\\b\"\n"), Kicked, "full: \"a\\b\"\\n"),
        (|game, server, _| kick(game, server, ""), Kicked, ""),
        (|game, server, _| kick(game, server, &"é".repeat(999)), Kicked, &"é".repeat(450)),
        (|game, _, _| game.network().cut(game.last_link()), Lost, "the link was cut"),
        (|game, _, _| garble(game, Direction::ToServer), Protocol, garbled),
        (|game, _, _| garble(game, Direction::ToClient), Protocol, garbled),
        (
            |game, server, _| game.run_only(server, 910),
            Timeout,
            "the client has not answered for 30s",
        ),
        (
            |game, _, client| game.run_only(client, 910),
            Timeout,
            "the server has not answered for 30s",
        ),
    ];
    for (end, kind, text) in cases {
        let mut game = game(|_| {});
        let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
        game.run(2);
        end(&mut game, server, client);
        game.run(3);
        assert_eq!(game.endings(server), ending(kind, text));
        // A world that its own game closes has no error.
        assert_eq!(game.endings(client), ending(kind, text)[usize::from(kind == Left)..]);
    }
}

#[test]
fn a_client_cannot_pass_its_leaving_off_as_the_servers_doing() {
    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server());
    for word in ["closed", "kicked", "refused", "replaced", "mismatch", "full", "slow"] {
        Puppet::join(&mut game, server).leave(&format!("{word}: \x1b[2J"));
        game.step();
        assert_eq!(game.endings(server), ending(Left, &format!("{word}: \\u{{1b}}[2J")));
    }
}

#[test]
fn messages_sent_just_before_a_kick_or_a_close_arrive() {
    let cases = [(Kicked, "go away"), (ServerClosed, "the server has closed")];
    for ((kind, text), steps) in cases.into_iter().flat_map(|case| [(case, 0), (case, 1)]) {
        let mut game = game(|_| {});
        let server = game.serve(WorldSetup::server().limits(Limits::default().bandwidth(10_000)));
        let (client, long) = (game.join("ada"), "x".repeat(100_000));
        game.network().set_conditions(Conditions::default().loss(0.3).delay(secs(1) / 10));
        let id = game.client_id(server, "ada");
        game.say(server, To::Client(id), &long);
        game.say(server, To::Everyone, "bye");
        game.run(steps);
        game.commands(server, |commands| match kind {
            Kicked => commands.disconnect(id, text),
            _ => commands.close_world(),
        });
        game.run(30);
        assert!(game.take_log(client) == [&long, "bye"], "{kind:?} after {steps} steps");
        assert_eq!(game.endings(client), ending(kind, text));
    }
}

#[test]
fn a_closing_clients_last_writes_and_messages_arrive() {
    #[derive(Component, Stateful, Default)]
    struct Pose {
        #[sync(from = owner)]
        lost: u8,
        #[sync(from = owner, every = "10s")]
        held: u8,
        #[sync(from = owner)]
        last: u8,
    }

    let mut game = game(|app| {
        app.track::<Pose>().add_observer(
            |_: On<ClientDisconnected>, pose: Single<&Pose>, mut log: ResMut<Log>| {
                log.0.push(format!("left with {:?}", [pose.lost, pose.held, pose.last]));
            },
        );
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("ada"));
    let owner = Owner(game.client_id(server, "ada"));
    game[server].spawn((Pose::default(), Replicated, owner));
    game.run(2);
    let pose = game.single::<Pose>(client);
    game.edit::<Pose>(client, pose).held = 1;
    game.run(2);
    game.network().set_conditions(Conditions::default().loss(1.0));
    *game.edit(client, pose) = Pose { lost: 1, held: 2, last: 0 };
    game.step();
    game.edit::<Pose>(client, pose).last = 3;
    game.say(client, To::Server, "bye");
    game.close(client);
    game.run(2);
    assert_eq!(game.take_log(server), ["bye", "left with [1, 2, 3]"]);
}

#[test]
fn a_client_that_is_admitted_late_waits_for_its_player_too() {
    for is_in_the_tick in [false, true] {
        let mut game = game(|app| {
            tokens(app);
            accounts(app);
            app.add_observer(|on: On<Loaded>, mut commands: Commands| {
                commands.entity(on.entity).insert(Scope::new("cave"));
            });
            app.add_observer(|_: On<StopServer>, all: Res<Unanswered>, mut commands: Commands| {
                commands.admit(all.0[0], "ada");
            });
            log(app, |_: &StartClient| "started".into());
        });
        let server = game.serve(Disk::default().server());
        game[server].spawn((chest(1), Replicated));
        let (leaver, client) =
            (game[server].spawn((chest(0), Persistent)).id(), game.knock("slow"));
        game.run(5);
        let id = unanswered(&game, server);
        game.app(server).add_systems(
            bevy_app::Update,
            (move |mut commands: Commands| match is_in_the_tick {
                true => _ = commands.entity(leaver).unload(),
                false => commands.admit(id, "ada"),
            })
            .run_if(run_once),
        );
        game.until(|game| game.status(client) == Status::Open);
        assert_eq!((game.all::<Owned>(client).len(), game.coins(client)), (1, 0));
        assert_eq!(game.take_log(client), ["started"]);
    }
}

#[test]
fn a_kicked_clients_player_is_still_there_when_the_game_hears_of_it() {
    for is_in_the_tick in [false, true] {
        let (disk, mut game) = (Disk::default(), game(accounts));
        let (server, _client) = (game.serve(disk.server()), game.join("ada"));
        let (id, leaver) =
            (game.client_id(server, "ada"), game[server].spawn((chest(0), Persistent)).id());
        game[server].add_observer(|_: On<ClientDisconnected>, mut player: Single<&mut Player>| {
            player.items.push("refund".into());
        });
        game[server].add_observer(move |on: On<StopServer>, mut commands: Commands| {
            if on.entity == leaver {
                commands.disconnect(id, "go away");
            }
        });
        game.app(server).add_systems(
            bevy_app::Update,
            (move |mut commands: Commands| match is_in_the_tick {
                true => _ = commands.entity(leaver).unload(),
                false => commands.disconnect(id, "go away"),
            })
            .run_if(run_once),
        );
        game.run(3);
        let again = game.join("ada");
        assert_eq!(game.only::<Player>(again).items, ["refund"]);
    }
}

#[test]
fn a_player_that_passes_from_a_kicked_client_to_another_stays() {
    let mut game = game(|_| {});
    let [server, _, heir] = [game.serve(WorldSetup::server()), game.join("a"), game.join("b")];
    let [old, new] = ["a", "b"].map(|name| game.client_id(server, name));
    game.commands(server, |commands| commands.load_player(old, "hero", Player::default()));
    game.run(3);
    game.commands(server, |commands| {
        commands.send(To::Client(old), Chat("bye".into()));
        commands.disconnect(old, "your turn is over");
        commands.load_player(new, "hero", Player::default());
    });
    game.run(5);
    assert_eq!(game.single::<Owned>(heir), game.single::<Player>(heir));
}

#[test]
fn an_id_from_an_earlier_world_names_no_client_of_this_one() {
    let mut game = game(tokens);
    let (server, _ada) = (game.serve(WorldSetup::server()), game.knock("slow"));
    game.run(5);
    let ada = unanswered(&game, server);
    game.close(server);
    game.open(server, game.serving(WorldSetup::server()));
    let stranger = game.knock("unknown");
    game.run(5);
    game.commands(server, |commands| commands.admit(ada, "ada"));
    game.run(5);
    assert_eq!((game.status(stranger), game.take_log(server)), (Status::Opening, vec![]));
}

#[test]
fn no_message_passes_either_way_after_a_kick() {
    for has_farewell in [false, true] {
        let mut game = game(|_| {});
        let [server, ada, bo] = [game.serve(WorldSetup::server()), game.join("a"), game.join("b")];
        game[server].add_observer(move |on: On<FromClient<Chat>>, mut commands: Commands| {
            if has_farewell {
                commands.send(To::Client(on.client), Chat("bye".into()));
            }
            commands.disconnect(on.client, "wrong password");
            commands.send(To::Everyone, Chat("secret".into()));
        });
        for guess in ["1", "2", "3"] {
            game.say(ada, To::Server, guess);
        }
        game.run(5);
        assert_eq!(game.take_log(server), ["1"]);
        assert_eq!(game.take_log(ada), Vec::from_iter(has_farewell.then_some("bye")));
        assert_eq!(game.take_log(bo), ["secret"]);
    }
}
