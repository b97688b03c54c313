//! In a process of its own, because it takes 800 of the 1,024 files that one can usually open.

#[expect(dead_code, reason = "the other tests use the rest")]
#[path = "loopback/pair.rs"]
mod pair;

use everstate::transport::{Transport, TransportEvent};

use crate::pair::{Side, dial, drain, listen, next};

#[test]
fn two_hundred_clients_run_in_one_process() {
    let (mut server, identity) = listen();
    // In waves, so that a busy machine's handshakes do not time out.
    let wave = |_| [(); 20].map(|()| dial(&server, &identity)).map(Side::connected);
    let mut clients: Vec<_> = (0..10).flat_map(wave).collect();
    for (number, client) in clients.iter_mut().enumerate() {
        client.send(number.to_string());
    }
    let mut echoed = 0;
    while echoed < clients.len() {
        if let TransportEvent::Message(id, message) = next(&mut server) {
            server.send_message(id, message);
            echoed += 1;
        }
    }
    server.flush();
    for (number, client) in clients.iter_mut().enumerate() {
        client.expect(number.to_string());
    }
    assert_eq!(drain(&mut server), []);
}
