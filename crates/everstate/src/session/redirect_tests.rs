mod rig;

use std::time::Duration;

use self::rig::{ADDRESSES, Ask, LEASE, NOON, Rig, STEP, Say};
use crate::sync::Secret;
use crate::{
    ClientId,
    session::{SendError, Settings, Status, To},
    testing::{Conditions, Direction, Network, Packet},
    transport::Transport,
};

const SECOND: Duration = Duration::from_secs(1);
const NOTHING: [&str; 0] = [];

fn fixed() -> Rig {
    let network = Network::new(1);
    let clone = network.clone();
    Rig::connecting(network, Settings::client(move || Box::new(clone.connect_to("a")))).joined()
}

#[test]
fn a_move_keeps_the_entity_and_the_account() {
    let mut rig = Rig::roaming(1).joined();
    let entity = rig.client.ship().0;
    rig.send(0, 1);
    rig.step();
    assert!(rig.client.session.is_connected(ClientId::LOCAL) && !rig.client.session.is_caught_up());
    // The new server loads the player at the end of one tick, and sends it in the next.
    rig.run(2 * STEP);
    assert_eq!(rig.client.log(), ["Moved", "CaughtUp"]);
    assert_eq!((rig.client.ship().0, rig.client.ship().1.home), (entity, 1));
    assert!(rig.client.session.is_owned(entity));
    assert_eq!(rig.servers[0].log(), ["out: Moved"]);
    assert_eq!(rig.servers[1].log(), ["in: alice"]);
    let server = &rig.servers[1];
    let client = server.session.clients().next().unwrap();
    assert_eq!(server.stays_until(client), Some(server.epoch + rig.network.now() - STEP));
}

#[test]
fn a_move_to_a_server_that_has_nothing_to_load_takes_two_steps() {
    let mut rig = Rig::roaming(1).joined();
    rig.servers[1].loads_players = false;
    rig.send(0, 1);
    rig.run(2 * STEP);
    assert_eq!(rig.client.log(), ["Moved", "CaughtUp"]);
}

#[test]
fn moves_on_a_bad_network_end_with_both_sides_agreeing() {
    for seed in 0..10 {
        let mut rig = Rig::roaming(seed).joined();
        let bad = Conditions::default().loss(0.3).duplication(0.1).delay(2 * STEP).jitter(STEP);
        rig.network.set_conditions(bad);
        let entity = rig.client.ship().0;
        for (from, to) in [(0, 1), (1, 1), (1, 2), (2, 0)] {
            rig.send(from, to);
            for _ in 0..40 {
                rig.client.ship().1.steer += 1;
                rig.step();
            }
            rig.run(3 * SECOND);
            assert_eq!(rig.client.log(), ["Moved", "CaughtUp"]);
            assert_eq!(rig.client.ship().0, entity);
            assert_eq!(rig.client.ship().1, rig.servers[to].ship().1);
        }
        assert!(rig.servers.iter_mut().all(|server| !server.log().contains(&"login".into())));
    }
}

#[test]
fn interpolation_and_server_time_follow_a_clock_that_is_behind() {
    let mut rig = Rig::roaming(1).joined();
    rig.send(0, 1);
    rig.run(SECOND);
    for _ in 0..40 {
        rig.servers[1].ship().1.x += 1.0;
        rig.step();
    }
    assert!((33.0..39.0).contains(&rig.client.ship().1.x), "{:?}", rig.client.ship());
    let time = rig.client.session.server_time(Duration::ZERO).unwrap();
    assert!(time.abs_diff(rig.servers[1].epoch + rig.network.now()) < 2 * STEP);
}

#[test]
fn messages_of_the_gap_go_to_the_new_server_and_sent_requests_are_given_up() {
    let mut rig = Rig::roaming(1).joined();
    rig.client.session.send(To::Server, &Ask(0)).unwrap();
    rig.step();
    rig.servers[1].is_paused = true;
    rig.send(0, 1);
    rig.client.session.send(To::Server, &Say(0)).unwrap();
    rig.step();
    (1..256).for_each(|number| rig.client.session.send(To::Server, &Say(number)).unwrap());
    let refusal = rig.client.session.send(To::Server, &Say(256));
    assert!(matches!(refusal, Err(SendError::NotConnected { .. })));
    rig.run(SECOND / 2);
    rig.servers[1].is_paused = false;
    rig.run(SECOND);
    assert_eq!(rig.client.log(), ["answered: Some(Disconnected)", "Moved", "CaughtUp"]);
    assert_eq!(
        rig.servers[1].log()[1..],
        Vec::from_iter((0..256).map(|number| format!("said {number}")))
    );
}

#[test]
fn a_write_in_the_gap_stands_unless_the_new_server_has_another_value() {
    for (before, handed_over, after) in [(0, 0, 9), (5, 5, 9), (5, 6, 6), (5, 0, 0), (0, 6, 6)] {
        let mut rig = Rig::roaming(1).joined();
        rig.client.ship().1.steer = before;
        rig.run(2 * STEP);
        (rig.servers[1].is_paused, rig.servers[1].player.steer) = (true, handed_over);
        rig.send(0, 1);
        rig.step();
        rig.client.ship().1.steer = 9;
        rig.run(4 * STEP);
        rig.servers[1].is_paused = false;
        rig.network.set_conditions(Conditions::default().loss(0.5));
        rig.run(3 * SECOND);
        assert_eq!([rig.client.ship().1.steer, rig.servers[1].ship().1.steer], [after; 2]);
    }
}

#[test]
fn a_move_passes_a_backlog() {
    let mut rig = Rig::roaming(1).joined();
    let Rig { servers, network, .. } = &mut rig;
    let (client, now) =
        (servers[0].session.clients().next().unwrap(), servers[0].epoch + network.now());
    servers[0].session.set_bandwidth(client, Some(3000), now);
    (0..150_000).for_each(|_| servers[0].session.send(To::Everyone, &Say(u32::MAX)).unwrap());
    rig.run(4 * STEP);
    assert!(rig.servers[0].session.link_stats(client).unwrap().backlog > 1 << 20);
    rig.send(0, 1);
    rig.run(3 * STEP);
    assert_eq!(rig.client.log(), ["Moved", "CaughtUp"]);
}

#[test]
fn a_first_join_is_moved_before_it_has_a_world() {
    let mut rig = Rig::roaming(1);
    rig.servers[0].sends_on = Some(("c", rig.secret(2)));
    rig.run(SECOND);
    assert_eq!(rig.client.log(), ["opened", "CaughtUp"]);
    assert_eq!(rig.servers[2].log(), ["in: alice"]);
}

#[test]
fn a_pass_works_once() {
    let mut rig = Rig::roaming(1).joined();
    rig.network.record();
    rig.send(0, 1);
    rig.step();
    let hello = rig.network.record().into_iter().rfind(|packet| packet.is_reliable).unwrap();
    rig.step();
    assert_eq!(rig.servers[1].log(), ["in: alice"]);
    let mut second = rig.network.connect_to("b");
    second.send_message(*rig.network.links().last().unwrap(), hello.bytes);
    rig.step();
    assert_eq!(rig.servers[1].log()[0], "login");
}

#[test]
fn a_pass_that_is_expired_forged_or_for_another_server_falls_back_to_the_login() {
    for case in 0..3 {
        let mut rig = Rig::roaming(1).joined();
        let secret = [rig.secret(1), Secret::random(), rig.secret(2)][case].clone();
        if case == 0 {
            let server = &mut rig.servers[1];
            server.set_servers(NOON + 30 * SECOND, &[]);
        }
        rig.send_with(0, "b", &secret);
        rig.run(SECOND);
        assert_eq!(rig.client.log(), ["Moved", "CaughtUp"]);
        assert_eq!(rig.servers[1].log(), ["login", "in: alice"]);
        let server = &rig.servers[1];
        assert_eq!(server.stays_until(server.session.clients().next().unwrap()), None);
    }
}

#[test]
fn a_server_that_is_silent_for_the_lease_is_left_for_one_that_answers() {
    for survivor in [1, 2] {
        let mut rig = Rig::roaming(1).joined();
        let entity = rig.client.ship().0;
        (rig.servers[0].is_paused, rig.servers[3 - survivor].is_paused) = (true, true);
        rig.run(LEASE * 8 / 10);
        assert_eq!(rig.client.log(), NOTHING);
        rig.run(LEASE * 3 / 10 + SECOND);
        assert_eq!(rig.client.log(), ["lost: Timeout", "Reconnected", "CaughtUp"]);
        assert_eq!(rig.servers[survivor].log(), ["login", "in: alice"]);
        assert_eq!(rig.client.ship().0, entity);
    }
}

#[test]
fn a_closed_server_is_left_at_once_for_a_neighbour_that_came_later() {
    let mut rig = Rig::roaming(1);
    let tell = |rig: &mut Rig, count| {
        rig.servers[0].set_servers(NOON, &ADDRESSES[..count]);
    };
    tell(&mut rig, 1);
    let mut rig = rig.joined();
    tell(&mut rig, 2);
    let server = &mut rig.servers[0];
    server.session.close(server.epoch + rig.network.now());
    rig.run(4 * STEP);
    assert_eq!(rig.client.log(), ["lost: ServerClosed", "Reconnected", "CaughtUp"]);
    assert_eq!(rig.client.ship().1.home, 1);
}

#[test]
fn a_move_to_where_none_listens_becomes_an_outage() {
    let mut rig = Rig::roaming(1).joined();
    rig.send_with(0, "nowhere", &Secret::random());
    rig.run(SECOND + 6 * STEP);
    assert_eq!(rig.client.log(), ["lost: Timeout", "Reconnected", "CaughtUp"]);
}

#[test]
fn a_search_ends_after_four_leases() {
    let mut rig = Rig::roaming(1).joined();
    rig.servers.clear();
    rig.run(4 * LEASE);
    assert_eq!(rig.client.session.status(), Status::Open);
    rig.run(3 * STEP);
    assert_eq!(rig.client.session.status(), Status::Closed);
}

#[test]
fn an_endless_chain_of_moves_ends() {
    let mut rig = Rig::roaming(1);
    for (from, to) in [(0, 1), (1, 2), (2, 0)] {
        rig.servers[from].sends_on = Some((ADDRESSES[to], rig.secret(to)));
    }
    rig.run(5 * LEASE);
    assert_eq!(rig.client.log(), ["Moved: the client was moved over 16 times and sent no world"]);
}

#[test]
fn a_connector_with_no_address_follows_only_a_move_to_its_own_server() {
    let mut rig = fixed();
    rig.send(0, 0);
    rig.run(SECOND);
    assert_eq!(rig.client.log(), ["Moved", "CaughtUp"]);
    rig.send(0, 1);
    rig.run(SECOND);
    let reason =
        "Moved: the client was sent to the server at b, and its connector takes no address";
    assert_eq!(rig.client.log(), [reason]);
}

#[test]
fn a_connector_with_no_address_retries_its_own_server() {
    let mut rig = fixed();
    rig.network.cut(rig.network.links()[0]);
    rig.run(SECOND);
    assert_eq!(rig.client.log(), ["lost: Lost", "Reconnected", "CaughtUp"]);
    assert_eq!(rig.client.ship().1.home, 0);
}

#[test]
fn directions_that_make_no_sense_end_the_connection() {
    let bodies: [&[u8]; 4] = [&[], &[5, 9, b'x'], &[1, 0xff], &[0xff; 20]];
    for (tag, body) in [9, 10].into_iter().flat_map(|tag| bodies.map(|body| (tag, body))) {
        let rig = Rig::roaming(1);
        rig.network.record();
        let mut rig = rig.joined();
        let is_direction =
            |packet: &Packet| packet.direction == Direction::ToClient && packet.bytes[0] == 10;
        let real = rig.network.record().into_iter().find(is_direction).unwrap();
        let bytes = [&[tag], &real.bytes[1..5], body].concat().into();
        rig.network.inject(Packet { bytes, ..real });
        rig.run(2 * STEP);
        assert!(rig.client.log()[0].starts_with("Protocol: "), "{tag} {body:?}");
    }
}
