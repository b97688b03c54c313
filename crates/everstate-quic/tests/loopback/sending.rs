use everstate::transport::{
    Bytes, ConnectionId, MAX_DATAGRAM_SIZE, MAX_MESSAGE_SIZE, Transport, TransportEvent,
};

use crate::pair::{Side, drain, next, numbered, pair, wait_for};

fn messages_arrive(from: &mut Side<impl Transport>, to: &mut Side<impl Transport>) {
    let sizes = [0, 1, 5, 1200, MAX_MESSAGE_SIZE, 40];
    let messages = (0..120).zip(sizes.into_iter().cycle()).map(|(n, size)| numbered(n, size));
    for message in messages.clone() {
        from.transport.send_message(from.id, message);
    }
    from.transport.flush();
    messages.for_each(|message| to.expect(message));
}

fn datagram_arrives(from: &mut Side<impl Transport>, to: &mut Side<impl Transport>, size: usize) {
    let datagram = numbered(7, size);
    let expected = TransportEvent::Datagram(to.id, datagram.clone());
    wait_for(|| {
        from.transport.send_datagram(from.id, datagram.clone());
        from.transport.flush();
        drain(&mut to.transport).contains(&expected).then_some(())
    });
}

#[test]
fn messages_arrive_whole_and_in_order_with_the_server_first() {
    let (mut server, mut client) = pair();
    messages_arrive(&mut server, &mut client);
    messages_arrive(&mut client, &mut server);
}

#[test]
fn messages_arrive_whole_and_in_order_with_the_client_first() {
    let (mut server, mut client) = pair();
    messages_arrive(&mut client, &mut server);
}

#[test]
fn the_smallest_and_largest_datagrams_arrive() {
    let (mut server, mut client) = pair();
    for size in [MAX_DATAGRAM_SIZE, 0, 1] {
        datagram_arrives(&mut server, &mut client, size);
        datagram_arrives(&mut client, &mut server, size);
    }
}

#[test]
fn a_burst_keeps_its_newest_megabyte() {
    let (mut server, mut client) = pair();
    for number in 0..3000 {
        server.transport.send_datagram(server.id, numbered(number, 960));
    }
    server.transport.flush();
    // 1 MiB holds 1,024 of these, and the first packets of a connection are too few to be lost.
    let oldest_kept = TransportEvent::Datagram(client.id, numbered(3000 - 1024, 960));
    assert_eq!(next(&mut client.transport), oldest_kept);
}

#[test]
fn what_is_queued_takes_room_until_it_leaves() {
    let (mut server, _client) = pair();
    let before = server.room();
    server.transport.send_message(server.id, numbered(1, 100));
    server.transport.send_datagram(server.id, numbered(2, 50));
    assert_eq!(server.room(), before - 150);
    server.transport.send_message(server.id, numbered(3, MAX_MESSAGE_SIZE));
    (0..2000).for_each(|number| server.transport.send_datagram(server.id, numbered(number, 1000)));
    assert_eq!(server.room(), 0);
    server.transport.flush();
    wait_for(|| (server.room() > 0).then_some(()));
}

#[test]
fn a_connection_that_has_ended_has_no_room() {
    let (mut server, client) = pair();
    server.transport.disconnect(server.id, "done");
    assert_eq!(server.room(), 0);
    wait_for(|| (client.room() == 0).then_some(()));
}

#[test]
fn an_unknown_connection_is_ignored() {
    let (mut server, mut client) = pair();
    let unknown = ConnectionId(u64::MAX);
    server.transport.send_message(unknown, "lost".into());
    server.transport.send_datagram(unknown, "lost".into());
    assert_eq!(server.transport.room(unknown), 0);
    server.transport.disconnect(unknown, "nobody");
    server.send("still here");
    client.expect("still here");
}

#[test]
fn an_oversized_message_ends_the_connection_after_the_earlier_ones() {
    let (mut server, mut client) = pair();
    for message in ["before".into(), numbered(0, MAX_MESSAGE_SIZE + 1), Bytes::from("after")] {
        server.transport.send_message(server.id, message);
    }
    server.transport.flush();
    client.expect("before");
    let expected = "a message of 65537 bytes is over the limit of 65536";
    assert_eq!([server.reason(), client.reason()], [expected; 2]);
}

#[test]
fn an_oversized_datagram_ends_the_connection() {
    let (mut server, mut client) = pair();
    client.transport.send_datagram(client.id, numbered(0, MAX_DATAGRAM_SIZE + 1));
    let expected = "a datagram of 1101 bytes is over the limit of 1100";
    assert_eq!([server.reason(), client.reason()], [expected; 2]);
}
