//! Nothing that a server keeps for a connection grows, whatever valid packets its client sends.

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
    transport::{Bytes, ConnectionId, Transport, TransportEvent},
};

use super::{Drawing, assert_dropped, give, play};
use crate::{
    endings::{Connect, Puppet, game, numbers},
    fixture::{Chest, Look, Player, chest},
};

/// Once buffers have their size, 600 more steps keep less than a few bytes each.
#[track_caller]
fn assert_level(mut step: impl FnMut(u64)) {
    (1..=400).for_each(&mut step);
    let growth = allocation_counter::measure(|| (401..=1000).for_each(&mut step)).bytes_current;
    assert!(growth < 8000, "it grew by {growth} bytes");
}

/// A puppet does this in each step, in a world where something changes, spawns and dies in each.
#[track_caller]
fn flood(mut send: impl FnMut(&mut Puppet, u64)) {
    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server());
    let mut puppet = Puppet::join(&mut game, server);
    let owner = Owner(game.client_id(server, ""));
    let player = game[server].spawn((Player::default(), Replicated, owner)).id();
    let mut spark = game[server].spawn((chest(0), Replicated)).id();
    assert_level(|step| {
        game.edit::<Player>(server, player).level += 1;
        game[server].despawn(spark);
        spark = game[server].spawn((chest(0), Replicated)).id();
        send(&mut puppet, step);
        puppet.step(&mut game);
        game.take_log(server);
    });
    assert_eq!(puppet.end, None);
}

fn confirm_all(puppet: &mut Puppet) {
    puppet.datagram(Puppet::ACK, &numbers(&[u64::MAX]));
}

#[test]
fn updates_that_are_all_to_be_acknowledged() {
    flood(|puppet, step| {
        confirm_all(puppet);
        for index in 0..100 {
            puppet.datagram(Puppet::UPDATE, &numbers(&[step * 1000 + index, index, 0]));
        }
    });
}

#[test]
fn acknowledgements_and_pongs_for_what_was_never_sent() {
    flood(|puppet, step| {
        for index in 0..50 {
            puppet.datagram(Puppet::ACK, &numbers(&[u64::MAX, step + index, index, u64::MAX]));
            puppet.datagram(Puppet::PONG, &numbers(&[0, u64::MAX * (index % 2), u64::MAX]));
        }
    });
}

#[test]
fn messages_with_any_numbers_about_entities_that_do_not_exist() {
    flood(|puppet, step| {
        confirm_all(puppet);
        for number in (0..30).map(|index| step * 1000 + index) {
            // It needs a piece that never comes, and has one reference and an empty text.
            let form = [numbers(&[1, 0, number, 7]), vec![0, 0]].concat();
            let start = numbers(&[step, number, u64::MAX, number, 7, 0, form.len() as u64]);
            puppet.datagram(Puppet::MAIL, &[start, form].concat());
        }
    });
}

#[test]
fn writes_and_teleports_for_entities_that_are_not_the_clients() {
    flood(|puppet, step| {
        confirm_all(puppet);
        let mut piece = numbers(&[Puppet::STEPS.into(), step]);
        for slot in (0..100).map(|index| step * 100 + index) {
            // `Player.aim` is the fifth field by name.
            piece.extend(numbers(&[12, slot, 11, slot, 4 * 2, 0, 1, 2, 3, 4]));
        }
        puppet.frame(Puppet::LAST, &piece);
        (0..50).for_each(|_| puppet.frame(Puppet::MORE, &[]));
    });
}

#[test]
fn confirming_just_enough_of_the_stream_to_stay() {
    flood(|puppet, step| puppet.datagram(Puppet::ACK, &numbers(&[step / 100])));
}

#[test]
fn an_owner_that_keeps_replacing_long_values_and_references() {
    #[derive(Component, Stateful, Default)]
    #[sync(from = owner)]
    struct Selection(Vec<Entity>);

    let (mut game, server, client) =
        play(Limits::default(), |app| _ = app.track::<Drawing>().track::<Selection>());
    let [_, drawing] = give(&mut game, [server, client], Drawing(vec![0; 5000]));
    let [original, selection] = give(&mut game, [server, client], Selection::default());
    let mut random = fastrand::Rng::with_seed(1);
    assert_level(|step| {
        random.fill(&mut game.edit::<Drawing>(client, drawing).0);
        game.edit::<Selection>(client, selection).0 = vec![drawing; 100 + step as usize % 50];
        game.step();
    });
    assert_eq!(game.get::<Selection>(server, original).0.len(), 149);
}

/// A client at 3 kB a second.
fn slow_client(limits: Limits) -> (TestGame, Peer, Peer) {
    let (game, server, client) = play(limits, |_| {});
    game.network().set_conditions(Conditions::default().bandwidth(3000));
    (game, server, client)
}

#[test]
fn changes_that_a_slow_client_cannot_keep_up_with_merge() {
    let (mut game, server, client) = slow_client(Limits::default());
    let all = Vec::from_iter((0..100).map(|_| game[server].spawn((chest(0), Replicated)).id()));
    assert_level(|_| {
        all.iter().for_each(|&entity| game.edit::<Chest>(server, entity).coins += 1);
        game.step();
    });
    game.run(30);
    assert_eq!(game.coins(client), 100 * 1000);
}

#[test]
fn messages_that_a_slow_client_cannot_keep_up_with_cost_the_backlog() {
    let (mut game, server, client) = slow_client(Limits::default().backlog(1 << 20));
    let memory = allocation_counter::measure(|| {
        for _ in 0..500 {
            game.say(server, To::Everyone, "x".repeat(10_000));
            game.step();
        }
    });
    assert!(memory.bytes_max < 1_200_000 && memory.bytes_current < 100_000, "{memory:?}");
    let text = "the client is more than 1048576 bytes behind";
    assert_dropped(&mut game, [server, client], DisconnectKind::TooSlow, text);
}

#[test]
fn clients_that_come_and_go_leave_nothing_behind() {
    /// In each poll to the end, one more client says hello and the one before leaves.
    struct Crowd(Vec<TransportEvent>, u64, Bytes);

    impl Transport for Crowd {
        fn poll(&mut self) -> Option<TransportEvent> {
            let event = self.0.pop();
            if event.is_none() {
                self.1 += 1;
                let (old, new) = (ConnectionId(self.1 - 1), ConnectionId(self.1));
                self.0 = vec![
                    TransportEvent::Message(new, self.2.clone()),
                    TransportEvent::Connected(new),
                    TransportEvent::Disconnected(old, "left: bye".into()),
                ];
            }
            event
        }

        fn send_message(&mut self, _: ConnectionId, _: Bytes) {}

        fn send_datagram(&mut self, _: ConnectionId, _: Bytes) {}

        fn room(&self, _: ConnectionId) -> usize {
            64 << 10
        }

        fn disconnect(&mut self, _: ConnectionId, _: &str) {}
    }

    let mut game = crate::fixture::explicit_game(1, |app| _ = app.track::<Chest>());
    game.network().record();
    let model = game.knock("ada");
    game.step();
    game.crash(model);
    let (hello, server) = (game.network().record().remove(0).bytes, game.add());
    game[server].add_observer(|on: On<LoginRequested>, mut commands: Commands| {
        commands.admit(on.client, &on.login)
    });
    let setup = game.serving(WorldSetup::server());
    game.open(server, setup.listen_with(move || Ok(Crowd(Vec::new(), 0, hello.clone()))));
    game[server].spawn((chest(1), Replicated));
    assert_level(|_| game.step());
    assert!(matches!(game.everstate(server).clients()[..], [last] if last.number() >= 999));
}
