use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use everstate::transport::{MAX_MESSAGE_SIZE, Transport, TransportEvent};

use crate::pair::{HANG, Side, connected, dial, listen, next, numbered, pair, wait_for};

#[test]
fn unpolled_messages_hold_the_sender_back_and_none_is_lost() {
    let (mut server, mut client) = pair();
    let mut sent = 0;
    // A slow machine can only end this early, which makes the assertion easier.
    while (0..50).any(|_| {
        thread::sleep(Duration::from_millis(10));
        client.room() > 0
    }) {
        client.send(numbered(sent, MAX_MESSAGE_SIZE));
        sent += 1;
        // The server's queue, the stream's window, the room, and one that is between them.
        assert!(sent <= 3 * 4 + 1, "the room never runs out");
    }

    (0..sent).for_each(|number| server.expect(numbered(number, MAX_MESSAGE_SIZE)));
    wait_for(|| (client.room() > 0).then_some(()));
}

#[test]
fn unpolled_messages_outlast_their_connection() {
    let (mut server, mut client) = pair();
    // More than the server queues for `poll`, and less than its stream window.
    (0..10_000).for_each(|number| client.transport.send_message(client.id, numbered(number, 4)));
    client.transport.disconnect(client.id, "done");
    thread::sleep(Duration::from_secs(3));
    (0..10_000).for_each(|number| server.expect(numbered(number, 4)));
    assert_eq!(server.reason(), "done");
}

#[test]
fn unpolled_datagrams_are_dropped() {
    let (mut server, mut client) = pair();
    for number in 0..5000 {
        client.transport.send_datagram(client.id, numbered(number, 960));
        if number % 20 == 0 {
            client.transport.flush();
            thread::sleep(Duration::from_millis(2));
        }
    }
    let held = std::iter::from_fn(|| server.transport.poll()).count();
    let held = held.max(std::iter::from_fn(|| server.transport.poll()).count());
    assert!((1..=1024).contains(&held), "{held}");
}

#[test]
fn a_flood_neither_prolongs_polling_nor_starves_others() {
    let (mut server, identity) = listen();
    let mut flooder = Side::connected(dial(&server, &identity));
    connected(&mut server);
    let mut player = Side::connected(dial(&server, &identity));
    let player_id = connected(&mut server);

    let (done, start) = (AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) && start.elapsed() < HANG {
                for _ in 0..1000 {
                    flooder.transport.send_datagram(flooder.id, numbered(0, 0));
                    if flooder.room() > 0 {
                        flooder.transport.send_message(flooder.id, numbered(0, 1));
                    }
                }
                flooder.transport.flush();
                thread::sleep(Duration::from_millis(5));
            }
        });
        next(&mut server);
        for round in 0..3 {
            player.send(numbered(round, 4));
            let expected = TransportEvent::Message(player_id, numbered(round, 4));
            wait_for(|| {
                let mut heard = None;
                for (count, event) in std::iter::from_fn(|| server.poll()).enumerate() {
                    // The flooder's two queues, of items that count 64 bytes each.
                    assert!(count <= ((1 << 20) + (256 << 10)) / 64);
                    heard = heard.or((event == expected).then_some(()));
                    // A game that handles events more slowly than they come.
                    if count % 100 == 0 {
                        thread::sleep(Duration::from_millis(2));
                    }
                }
                heard
            });
        }
        done.store(true, Ordering::Relaxed);
    });
}
