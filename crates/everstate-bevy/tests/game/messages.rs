//! Typed messages, in both directions.

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use crate::fixture::{Chest, Log, Look, Player, Tag, chest, game_with, log};

#[derive(Value, NetMessage, Debug)]
struct Chat(String);

#[derive(Value, NetMessage, Debug)]
#[net(unreliable)]
struct Spark(u32);

/// Asks what a chest holds.
#[derive(Value, NetMessage, Debug)]
#[net(reply = Option<u32>)]
struct Count(Entity);

#[derive(Component, Stateful, Default)]
struct Quests(#[sync] BTreeMap<u32, String>, #[sync(every = "10s")] u32);

#[derive(Value, NetMessage)]
struct Quest(Entity, u32);

#[derive(Value, NetMessage)]
#[net(unreliable)]
struct Hint(Entity, u32);

fn game() -> TestGame {
    game_with(1, |app| {
        app.track::<Quests>()
            .track_message::<Chat>()
            .track_message::<Spark>()
            .track_message::<Count>();
        app.track_message::<Quest>().track_message::<Hint>();
        log(app, |chat: &FromClient<Chat>| format!("{}: {}", chat.client, chat.message.0));
        log(app, |spark: &FromServer<Spark>| spark.message.0.to_string());
        log(app, |spark: &FromClient<Spark>| spark.message.0.to_string());
        log(app, |reply: &Replied<Count>| format!("{:?}", reply.result));
        log(app, |failed: &SendFailed| failed.error.to_string());
        app.add_observer(|on: On<FromServer<Chat>>, tags: Query<&Tag>, mut log: ResMut<Log>| {
            let through = on
                .entity
                .map(|entity| format!(" via {:?}", tags.get(entity).ok().map(|tag| tag.0)));
            log.0.push(on.message.0.clone() + &through.unwrap_or_default());
        });
    })
}

fn send<M: NetMessage<everstate_bevy::Bevy>>(game: &mut TestGame, peer: Peer, to: To, message: M) {
    game.commands(peer, |commands| commands.send(to, message));
}

fn chat(game: &mut TestGame, peer: Peer, to: To, text: &str) {
    send(game, peer, to, Chat(text.into()));
}

fn bad_network() -> Conditions {
    Conditions::default().loss(0.3).duplication(0.3).jitter(Duration::from_millis(150))
}

#[test]
fn each_address_reaches_its_clients_and_a_hosts_player_alike() {
    let mut game = game();
    let peers @ [host, a, _] = [game.serve(WorldSetup::host()), game.join("a"), game.join("b")];
    let [first, second] = ["a", "b"].map(|name| game.client_id(host, name));
    let entity = game[host]
        .spawn((Tag(1), Replicated, Audience::only([ClientId::LOCAL]), Owner(second)))
        .id();
    for (to, text) in [
        (To::Everyone, "all"),
        (To::Client(first), "first"),
        (To::Client(ClientId::LOCAL), "local"),
        (To::Observers(entity), "near"),
        (To::Owner(entity), "own"),
    ] {
        chat(&mut game, host, to, text);
    }
    chat(&mut game, host, To::Server, "here");
    chat(&mut game, a, To::Server, "there");
    game.run(2);
    let logs: [&[&str]; 3] = [
        &["all", "local", "near via Some(1)", "the local player: here", "client 1: there"],
        &["all", "first"],
        &["all", "near via Some(1)", "own via Some(1)"],
    ];
    assert_eq!(peers.map(|peer| game.take_log(peer)), logs);
}

#[test]
fn reliable_ones_arrive_once_and_in_order_and_unreliable_ones_at_most_once() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    game.network().set_conditions(bad_network());
    for number in 0..200 {
        for (peer, to) in [(server, To::Everyone), (client, To::Server)] {
            chat(&mut game, peer, to, &format!("#{number}"));
            send(&mut game, peer, to, Spark(number));
        }
        game.step();
    }
    game.run(30);
    for peer in [server, client] {
        let (chats, mut sparks): (Vec<_>, Vec<_>) =
            game.take_log(peer).into_iter().partition(|line| line.contains('#'));
        assert!(
            chats.iter().map(|chat| chat.split_once('#').unwrap().1.parse()).eq((0..200).map(Ok))
        );
        let count = sparks.len();
        sparks.sort();
        sparks.dedup();
        assert!(count == sparks.len() && (110..170).contains(&count), "{count} arrived");
    }
}

#[test]
fn a_message_never_arrives_before_what_was_set_ahead_of_it() {
    fn check(quests: &Query<&Quests>, entity: Entity, number: u32, log: &mut Log) {
        let Quests(all, latest) = quests.get(entity).unwrap();
        assert!(all.contains_key(&number) && *latest >= number, "quest {number}");
        log.0.push(String::new());
    }

    let slow_stream = bad_network().message_delay(Duration::from_millis(300));
    for (conditions, is_reliable) in
        [(Conditions::default().loss(1.0), true), (slow_stream, true), (slow_stream, false)]
    {
        let mut game = game();
        let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
        game[client].add_observer(
            |on: On<FromServer<Quest>>, quests: Query<&Quests>, mut log: ResMut<Log>| {
                check(&quests, on.message.0, on.message.1, &mut log);
            },
        );
        game[client].add_observer(
            |on: On<FromServer<Hint>>, quests: Query<&Quests>, mut log: ResMut<Log>| {
                check(&quests, on.message.0, on.message.1, &mut log);
            },
        );
        game.network().set_conditions(conditions);
        let entity = game[server].spawn((Quests::default(), Replicated)).id();
        for number in 1..=40 {
            let mut quests = game.edit::<Quests>(server, entity);
            quests.1 = number;
            quests.0.insert(number, "slay".into());
            // It may also have been set in an earlier tick, whose datagram is lost.
            game.run(number as usize % 3);
            match is_reliable {
                true => send(&mut game, server, To::Everyone, Quest(entity, number)),
                false => send(&mut game, server, To::Everyone, Hint(entity, number)),
            }
            game.step();
        }
        game.run(60);
        let count = game.take_log(client).len();
        assert!(
            if is_reliable { count == 40 } else { (20..40).contains(&count) },
            "{count} arrived"
        );
    }
}

#[test]
fn a_clients_message_comes_after_its_writes() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    game[server].add_observer(
        |on: On<FromClient<Quest>>, all: Query<&Player>, mut log: ResMut<Log>| {
            log.0.push(all.get(on.message.0).unwrap().aim.to_string());
        },
    );
    let owner = Owner(game.client_id(server, "a"));
    game[server].spawn((Player::default(), Replicated, owner));
    game.step();
    game.network().set_conditions(Conditions::default().loss(1.0));
    let copy = game.single::<Player>(client);
    game.edit::<Player>(client, copy).aim = 5;
    game.step();
    send(&mut game, client, To::Server, Quest(copy, 0));
    game.run(2);
    assert_eq!(game.take_log(server), ["5"]);
}

#[test]
fn an_entitys_last_message_is_handled_before_it_goes() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let [bomb, next] = [1, 2].map(|tag| game[server].spawn((Tag(tag), Replicated)).id());
    let hidden = game[server].spawn((Tag(3), Replicated, Audience::only([]))).id();
    game.step();
    game.network().set_conditions(Conditions::default().message_delay(Duration::from_millis(100)));
    for entity in [bomb, hidden] {
        chat(&mut game, server, To::Observers(entity), "boom");
        game[server].despawn(entity);
    }
    chat(&mut game, server, To::Observers(next), "tick");
    game.step();
    // This despawn arrives in the same frame as the messages.
    game.network().set_conditions(Conditions::default());
    game[server].despawn(next);
    game.run(5);
    assert_eq!(game.take_log(client), ["boom via Some(1)", "tick via Some(2)"]);
    assert_eq!(game.all::<Replicated>(client), []);
}

#[test]
fn a_message_brings_its_entity_ahead_of_a_long_join() {
    let mut game = game();
    let server = game.serve(WorldSetup::server().limits(Limits::default().bandwidth(5000)));
    let last =
        game[server].spawn_batch((0..3000).map(|tag| (Tag(tag), Replicated))).last().unwrap();
    let client = game.join("a");
    chat(&mut game, server, To::Observers(last), "me first");
    game.run(3);
    assert_eq!(game.take_log(client), ["me first via Some(2999)"]);
    assert!(!game.everstate(client).is_caught_up());
}

#[test]
fn a_welcome_waits_for_the_world() {
    let mut game = game_with(1, |app| {
        crate::fixture::accounts(app);
        app.track_message::<Spark>().add_observer(
            |on: On<ClientConnected>, mut commands: Commands| {
                commands.send(To::Client(on.client), Spark(1));
            },
        );
        log(app, |_: &WorldOpened| "opened".into());
        log(app, |_: &FromServer<Spark>| "welcome".into());
    });
    game.serve(crate::fixture::Disk::default().server());
    game.network().set_conditions(Conditions::default().message_delay(Duration::from_millis(200)));
    let client = game.join("a");
    assert_eq!(game.take_log(client), ["opened", "welcome"]);
}

fn answer_counts(game: &mut TestGame, server: Peer) {
    game[server].add_observer(
        |on: On<FromClient<Count>>, chests: Query<&Chest>, mut commands: Commands| {
            commands.reply(on.reply_to, chests.get(on.message.0).ok().map(|chest| chest.coins));
            commands.reply(on.reply_to, Some(0));
        },
    );
}

#[test]
fn a_request_gets_one_reply_with_its_references_mapped() {
    let mut game = game();
    let (host, client) = (game.serve(WorldSetup::host()), game.join("a"));
    answer_counts(&mut game, host);
    game[host].spawn((Tag(1), chest(7), Replicated));
    game.step();
    game.network().set_conditions(bad_network());
    for peer in [host, client] {
        let (entity, local) = (game.tagged(peer, 1), game[peer].spawn_empty().id());
        send(&mut game, peer, To::Server, Count(entity));
        send(&mut game, peer, To::Server, Count(local));
        game.run(400);
        assert_eq!(game.take_log(peer), ["Ok(Some(7))", "Ok(None)"]);
    }
}

#[test]
fn a_client_cannot_name_what_it_does_not_see() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    answer_counts(&mut game, server);
    let hidden = game[server].spawn((chest(7), Replicated, Audience::only([]))).id();
    game[server].spawn((Chest { opened_by: Some(hidden), ..chest(1) }, Replicated));
    game.step();
    let stand_in = game.single::<Absent>(client);
    send(&mut game, client, To::Server, Count(stand_in));
    game.run(3);
    assert_eq!(game.take_log(client), ["Ok(None)"]);
}

#[test]
fn a_request_with_no_reply_fails_once_for_each_recipient() {
    let mut game = game();
    let [server, a, b] = [game.serve(WorldSetup::server()), game.join("a"), game.join("b")];
    send(&mut game, server, To::Everyone, Count(Entity::PLACEHOLDER));
    send(&mut game, b, To::Server, Count(Entity::PLACEHOLDER));
    game.run(3);
    game.close(b);
    game.run(3);
    assert_eq!([server, b].map(|peer| game.take_log(peer)), [["Err(Disconnected)"]; 2]);
    game.run(300);
    assert_eq!((game.take_log(server), game.take_log(a)), (vec!["Err(TimedOut)".into()], vec![]));
}

#[test]
fn what_cannot_be_sent_says_why() {
    #[derive(Value, NetMessage)]
    struct Stray;

    let mut game = game();
    let server = game.serve(WorldSetup::server().limits(Limits::default().client_value_size(10)));
    let (client, closed) = (game.join("a"), game.add());
    chat(&mut game, server, To::Server, "");
    send(&mut game, server, To::Everyone, Stray);
    chat(&mut game, client, To::Everyone, "");
    chat(&mut game, client, To::Server, "nine long");
    send(&mut game, closed, To::Server, Count(Entity::PLACEHOLDER));
    let wrong_role = "Chat is not sent: a client sends to the server, and a server to clients";
    assert_eq!(
        [server, client, closed].map(|peer| game.take_log(peer)),
        [
            [wrong_role, "Stray is not sent: it is not registered as a message"],
            [wrong_role, "Chat is not sent: it has 11 bytes, and the limit is 10"],
            [
                "Count is not sent: there is no connection",
                "Err(NotSent(NotConnected { name: \"Count\" }))"
            ],
        ]
    );
}

#[test]
fn an_unreliable_message_that_no_datagram_holds_still_arrives() {
    #[derive(Value, NetMessage)]
    #[net(unreliable)]
    struct Blast(Vec<u8>);

    let mut game = game_with(1, |app| {
        app.track_message::<Blast>();
        log(app, |blast: &FromServer<Blast>| blast.message.0.len().to_string());
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    for size in (1070..1110).chain([100_000]) {
        send(&mut game, server, To::Everyone, Blast(vec![1; size]));
        game.step();
        assert_eq!(game.take_log(client), [size.to_string()]);
    }
}

#[test]
fn a_message_is_for_those_who_had_its_entity_when_it_was_sent() {
    let mut game = game();
    let [server, cave, town] = [game.serve(WorldSetup::server()), game.join("a"), game.join("b")];
    let [first, second] = ["a", "b"].map(|name| Owner(game.client_id(server, name)));
    game[server].spawn((Viewer, first, Scope::new("cave")));
    let speaker = game[server].spawn((Tag(1), Replicated, Scope::new("cave"))).id();
    let car = game[server].spawn((Tag(2), Replicated, first)).id();
    game.step();
    chat(&mut game, server, To::Observers(speaker), "in the cave");
    game[server].entity_mut(speaker).remove::<Scope>();
    chat(&mut game, server, To::Observers(speaker), "in town");
    chat(&mut game, server, To::Owner(car), "sold");
    game[server].entity_mut(car).insert(second);
    chat(&mut game, server, To::Owner(car), "bought");
    game.step();
    assert_eq!(
        [cave, town].map(|peer| game.take_log(peer)),
        [
            ["in the cave via Some(1)", "sold via Some(2)"],
            ["in town via Some(1)", "bought via Some(2)"]
        ]
    );

    for scope in ["cave", "tower"] {
        game[server].entity_mut(speaker).insert(Scope::new(scope));
        chat(&mut game, server, To::Observers(speaker), scope);
    }
    game.step();
    assert_eq!(game.take_log(town), [""; 0]);
}
