//! Each of a server's limits, just under it and just over.

mod extremes;
mod memory;
mod rates;

use DisconnectKind::*;
use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction, Peer, TestGame},
    transport::{Transport, TransportEvent},
};

use crate::{
    endings::{Connect, Puppet, ending, game, numbers, secs},
    fixture::{Look, log},
};

#[derive(Component, Stateful, Default, Clone)]
#[sync(from = owner)]
struct Drawing(Vec<u8>);

/// A server with these limits, and the client "ada".
fn play(limits: Limits, more: impl Fn(&mut App) + 'static) -> (TestGame, Peer, Peer) {
    let mut game = game(more);
    let (server, client) = (game.serve(WorldSetup::server().limits(limits)), game.join("ada"));
    (game, server, client)
}

/// Gives "ada" an entity, and gives the original and her copy.
fn give<C: Component>(
    game: &mut TestGame,
    [server, client]: [Peer; 2],
    component: C,
) -> [Entity; 2] {
    let (owner, before) = (Owner(game.client_id(server, "ada")), game.all::<C>(client));
    let original = game[server].spawn((component, Replicated, owner)).id();
    game.until(|game| game.all::<C>(client).len() > before.len());
    [original, game.all::<C>(client).into_iter().find(|copy| !before.contains(copy)).unwrap()]
}

#[track_caller]
fn assert_dropped(game: &mut TestGame, peers: [Peer; 2], kind: DisconnectKind, text: &str) {
    game.run(3);
    peers.into_iter().for_each(|peer| assert_eq!(game.endings(peer), ending(kind, text)));
}

#[test]
fn connections_count_only_those_that_are_in() {
    let (mut game, _, first) = play(Limits::default().connections(2), |_| {});
    let (_silent, last, extra) = (game.network().connect(), game.join("bo"), game.join("cy"));
    assert_eq!(game.status(last), Status::Open);
    assert_eq!(game.endings(extra), ending(Full, "the server is full: it takes 2 connections"));
    game.close(first);
    let next = game.join("cy");
    assert_eq!(game.status(next), Status::Open);
}

#[test]
fn a_hello_has_the_handshake_time() {
    let (mut game, ..) = play(Limits::default().handshake_time(secs(2)), |_| {});
    let mut silent = game.network().connect();
    game.run(60);
    assert!(matches!([silent.poll(), silent.poll()], [Some(TransportEvent::Connected(_)), None]));
    game.run(2);
    let reason = "timeout: the client did not say hello within 2s".into();
    assert_eq!(silent.poll(), Some(TransportEvent::Disconnected(game.last_link(), reason)));
}

#[test]
fn a_server_that_stood_still_does_not_blame_a_client_that_is_on_its_way_in() {
    #[derive(Resource)]
    struct Asked(ClientId);

    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server());
    game.app(server).add_observer(|on: On<LoginRequested>, mut commands: Commands| {
        commands.insert_resource(Asked(on.client));
    });
    let client = game.knock("ada");
    game.step();
    game.run_only(client, 450);
    game.run(5);
    let id = game[server].resource::<Asked>().0;
    game.commands(server, |commands| commands.admit(id, "ada"));
    game.run(2);
    assert_eq!((game.endings(client), game.status(client)), (vec![], Status::Open));
}

#[test]
fn a_client_can_be_behind_by_the_backlog() {
    let (mut game, server, client) = play(Limits::default().backlog(100_000), |_| {});
    for (size, is_over) in [(99_900, false), (100_000, true)] {
        game.network().set_conditions(Conditions::default().bandwidth(0));
        game.say(server, To::Everyone, "x".repeat(size));
        game.run(30);
        game.network().set_conditions(Conditions::default());
        game.run(3);
        assert_eq!(game.everstate(server).clients().is_empty(), is_over);
    }
    assert_dropped(
        &mut game,
        [server, client],
        TooSlow,
        "the client is more than 100000 bytes behind",
    );
}

#[test]
fn a_client_that_answers_can_take_in_nothing_for_the_stall_time() {
    let (mut game, server, client) = play(Limits::default().stall_time(secs(4)), |_| {});
    for (millis, is_over) in [(3800, false), (4200, true)] {
        let late = Conditions::default().message_delay(secs(millis) / 1000);
        game.network().set_conditions_towards(Direction::ToClient, late);
        game.say(server, To::Everyone, "hello");
        game.run(150);
        assert_eq!(game.everstate(server).clients().is_empty(), is_over);
    }
    assert_dropped(&mut game, [server, client], TooSlow, "the client has taken in nothing for 4s");
}

#[test]
fn a_client_can_be_silent_for_the_stall_time() {
    let (mut game, server, client) = play(Limits::default().stall_time(secs(4)), |_| {});
    for (steps, is_over) in [(100, false), (125, true)] {
        game.run(20);
        game.run_only(server, steps);
        assert_eq!(game.everstate(server).clients().is_empty(), is_over);
    }
    assert_dropped(&mut game, [server, client], Timeout, "the client has not answered for 4s");
}

#[test]
fn a_request_waits_for_the_reply_time() {
    #[derive(Value, NetMessage)]
    #[net(reply = u8)]
    struct Ask(u8);

    let (mut game, server, _) = play(Limits::default().reply_time(secs(2)), |app| {
        log(app.track_message::<Ask>(), |reply: &Replied<Ask>| format!("{:?}", reply.result));
    });
    game.commands(server, |commands| commands.send(To::Everyone, Ask(1)));
    game.run(60);
    assert_eq!(game.take_log(server), [""; 0]);
    game.run(2);
    assert_eq!(game.take_log(server), ["Err(TimedOut)"]);
}

#[test]
fn a_value_over_its_size_is_not_sent_and_the_connection_lives() {
    let limits = Limits::default().value_size(3000).client_value_size(2000);
    let (mut game, server, client) = play(limits, |app| {
        log(app.track::<Drawing>(), |failed: &SendFailed| failed.error.to_string());
    });
    let [original, copy] = give(&mut game, [server, client], Drawing::default());
    let (of_server, of_client) = ((server, original), (client, copy));
    for (from, to, whom, limit) in
        [(of_client, of_server, To::Server, 2000), (of_server, of_client, To::Everyone, 3000)]
    {
        // A length takes two bytes.
        for length in [limit - 2, limit - 1] {
            game.edit::<Drawing>(from.0, from.1).0 = vec![1; length];
            game.say(from.0, whom, "x".repeat(length));
            game.run(3);
        }
        assert_eq!(game.get::<Drawing>(to.0, to.1).0.len(), limit - 2);
        assert_eq!(game.take_log(to.0), ["x".repeat(limit - 2)]);
        let text = |name| {
            format!("{name} is not sent: it has {} bytes, and the limit is {limit}", limit + 1)
        };
        assert_eq!(game.take_log(from.0), ["Chat", "Drawing.0"].map(text));
    }
}

#[test]
fn a_message_full_of_references_can_have_the_whole_size() {
    #[derive(Value, NetMessage)]
    struct Select(Vec<Entity>);

    let (mut game, server, client) = play(Limits::default().client_value_size(40_002), |app| {
        log(app.track_message::<Select>(), |select: &FromClient<Select>| {
            select.message.0.len().to_string()
        });
    });
    let [_, copy] = give(&mut game, [server, client], crate::fixture::Tag(1));
    game.commands(client, |commands| commands.send(To::Server, Select(vec![copy; 10_000])));
    game.run(10);
    assert_eq!((game.endings(client), game.take_log(server)), (vec![], vec!["10000".into()]));
}

#[test]
fn a_client_that_sends_a_message_over_the_size_anyway_is_dropped() {
    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server().limits(Limits::default().client_value_size(100)));
    let mut puppet = Puppet::join(&mut game, server);
    for (length, end) in [(98, None), (99, Some("limit: Chat is over the limit of 100 bytes"))] {
        // A tick, the step, no entity, the message's number, its size, no references and the text.
        let start = [Puppet::STEPS, 1, 13, 0, 0, length + 3, 0, length + 1, 0];
        puppet.frame(Puppet::LAST, &[&start[..], &vec![b'x'; length.into()]].concat());
        puppet.step(&mut game);
        assert_eq!(puppet.end.as_deref(), end);
    }
    assert_eq!(game.take_log(server), ["x".repeat(98)]);
}

#[test]
fn a_piece_that_never_ends_is_cut_off() {
    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server().limits(Limits::default().client_value_size(1000)));
    let mut puppet = Puppet::join(&mut game, server);
    for (size, end) in [(5096, None), (1, Some("limit: a message is over the limit of 5096 bytes"))]
    {
        puppet.frame(Puppet::MORE, &vec![0; size]);
        puppet.step(&mut game);
        assert_eq!(puppet.end.as_deref(), end);
    }

    let (mut stranger, link) = (game.network().connect(), game.last_link());
    (0..5).for_each(|_| stranger.send_message(link, vec![Puppet::MORE; 60_000].into()));
    game.step();
    let last = std::iter::from_fn(|| stranger.poll()).last();
    assert!(
        matches!(last, Some(TransportEvent::Disconnected(_, why)) if why.starts_with("limit: a message"))
    );
}

#[test]
fn messages_and_fields_can_nest_as_deep_as_the_limit() {
    #[derive(Value, NetMessage, Default)]
    struct Chain(Option<Box<Chain>>);

    #[derive(Component, Stateful, Default)]
    struct Plan(#[sync(from = owner)] Chain);

    let chain = |depth| (0..depth).fold(Chain(None), |inner, _| Chain(Some(inner.into())));
    for name in ["Chain", "Plan.0"] {
        let (mut game, server, client) = play(Limits::default().client_nesting(5), |app| {
            app.track::<Plan>().track_message::<Chain>();
        });
        let [_, copy] = give(&mut game, [server, client], Plan::default());
        for depth in [5, 6] {
            assert_eq!(game.endings(server), []);
            match name {
                "Chain" => {
                    game.commands(client, |commands| commands.send(To::Server, chain(depth)))
                }
                _ => game.edit::<Plan>(client, copy).0 = chain(depth),
            }
            game.run(3);
        }
        let text = format!("{name} cannot be read: it nests more than the limit of 5 levels deep");
        assert_dropped(&mut game, [server, client], Limit, &text);
    }
}

#[test]
fn a_small_message_cannot_decode_to_a_huge_value() {
    #[derive(Value, NetMessage)]
    struct Bulk(Vec<Option<[u64; 128]>>);

    let (mut game, server, client) = play(Limits::default(), |app| _ = app.track_message::<Bulk>());
    game.commands(client, |commands| commands.send(To::Server, Bulk(vec![None; 60])));
    game.run(2);
    assert_eq!(game.endings(server), []);
    game.commands(client, |commands| commands.send(To::Server, Bulk(vec![None; 10_000])));
    game.step();
    let peak = allocation_counter::measure(|| game.run_only(server, 1)).bytes_max;
    assert!(peak < 200_000, "{peak} bytes");
    let text = "Bulk cannot be read: it takes more memory than the limit of 65536 bytes and 64 for each that was sent";
    assert_dropped(&mut game, [server, client], Limit, text);

    // One that only claims to have four billion items.
    let mut puppet = Puppet::join(&mut game, server);
    let start = numbers(&[Puppet::STEPS.into(), 1, 13, 0, 0, 7, 0]);
    puppet.frame(Puppet::LAST, &[&start[..], &[0xff; 6]].concat());
    let peak = allocation_counter::measure(|| puppet.step(&mut game)).bytes_max;
    assert!(peak < 200_000, "{peak} bytes");
    assert_eq!(game.endings(server), ending(Limit, text));
}

#[test]
fn a_client_that_sends_more_than_its_link_takes_gives_up() {
    let mut game = game(|_| {});
    let (server, client) = (game.serve(WorldSetup::server()), game.add());
    game.open(client, game.joining().limits(Limits::default().backlog(500_000)));
    for _ in 0..10 {
        game.say(client, To::Server, "x".repeat(100_000));
        game.step();
    }
    let expected = ending(Limit, "the client has over 500000 bytes waiting to be sent");
    assert_eq!([game.endings(server), game.endings(client)], [expected.clone(), expected]);
}
