//! A server that keeps to `room`. The assertions count bytes, so a slow machine only takes longer.

use std::thread::sleep;
use std::time::{Duration, Instant};

use everstate::transport::{MAX_DATAGRAM_SIZE, MAX_MESSAGE_SIZE, Transport, TransportEvent};
use everstate_quic::{QuicClient, QuicServer};

use crate::pair::{HANG, Side, drain, listen, numbered};
use crate::relay::{Path, Relay};

const TICK: Duration = Duration::from_nanos(1_000_000_000 / 30);
const SLOW: Path = Path {
    bytes_per_second: 256_000,
    round_trip: Duration::from_millis(20),
    buffer: Duration::from_millis(50),
};

/// What has arrived of one kind.
#[derive(Default)]
struct Arrived {
    bytes: usize,
    delays: Vec<Duration>,
}

struct Run {
    server: Side<QuicServer>,
    client: Side<QuicClient>,
    _relay: Option<Relay>,
    start: Instant,
    messages: Arrived,
    datagrams: Arrived,
}

impl Run {
    fn over(path: Option<Path>) -> Self {
        let (server, identity) = listen();
        let relay = path.map(|path| Relay::new(server.local_addr(), path, || Some(Duration::ZERO)));
        let address = relay.as_ref().map_or(server.local_addr(), |relay| relay.address);
        let client = QuicClient::connect(&address.to_string(), identity.fingerprint());
        Self {
            server: Side::connected(server),
            client: Side::connected(client),
            _relay: relay,
            start: Instant::now(),
            messages: Arrived::default(),
            datagrams: Arrived::default(),
        }
    }

    /// Fills the room, with this percentage of it in messages, and gives the message bytes sent.
    fn tick(&mut self, percentage: usize, datagram_size: usize) -> usize {
        assert!(self.start.elapsed() < HANG, "the test hangs");
        let (tick, room) = (Instant::now(), self.server.room());
        let stamp = self.start.elapsed().as_micros() as u32;
        let (Side { transport, id }, in_messages) = (&mut self.server, room * percentage / 100);
        for offset in (0..in_messages).step_by(4000) {
            transport.send_message(*id, numbered(stamp, (in_messages - offset).min(4000)));
        }
        for _ in (in_messages..room).step_by(datagram_size) {
            transport.send_datagram(*id, numbered(stamp, datagram_size));
        }
        transport.flush();
        while tick.elapsed() < TICK {
            sleep(Duration::from_millis(1));
            self.receive();
        }
        in_messages
    }

    fn receive(&mut self) {
        for event in drain(&mut self.client.transport) {
            let (arrived, bytes) = match event {
                TransportEvent::Message(_, bytes) => (&mut self.messages, bytes),
                TransportEvent::Datagram(_, bytes) => (&mut self.datagrams, bytes),
                other => panic!("{other:?}"),
            };
            arrived.bytes += bytes.len();
            if let Some(&stamp) = bytes.first_chunk() {
                let sent = Duration::from_micros(u32::from_le_bytes(stamp).into());
                arrived.delays.push(self.start.elapsed() - sent);
            }
        }
    }
}

#[test]
fn the_room_grows_to_its_limit_on_a_fast_path() {
    for percentage in [0, 100] {
        let mut run = Run::over(None);
        assert!(run.server.room() < 100_000);
        while run.server.room() < 256 << 10 {
            run.tick(percentage, MAX_DATAGRAM_SIZE);
        }
    }
}

#[test]
fn little_waits_for_a_slow_path() {
    let mut run = Run::over(Some(SLOW));
    let (mut sent, mut behind) = (0, Vec::new());
    while run.messages.bytes < 600_000 {
        sent += run.tick(100, MAX_DATAGRAM_SIZE);
        behind.push(sent - run.messages.bytes);
    }
    behind.sort();
    // About 45,000 are expected, with those in flight. quinn alone would take 256 KiB.
    assert!(behind[behind.len() / 2] < 128_000, "{behind:?}");
}

#[test]
fn datagrams_that_fill_the_room_do_not_starve_a_message() {
    // Small ones leave no gap at the end of a packet.
    let size = 40;
    let mut run = Run::over(Some(SLOW));
    while run.datagrams.bytes < 50_000 {
        run.tick(0, size);
    }
    let before = run.datagrams.bytes;
    run.server.send(numbered(0, MAX_MESSAGE_SIZE / 8));
    while run.messages.bytes == 0 {
        run.tick(0, size);
        assert!(run.datagrams.bytes - before < 200_000, "the message is starved");
    }
}

#[test]
#[ignore = "a measurement: run it with --release -- --ignored --nocapture"]
fn throughput_and_delay() {
    let far = Path { round_trip: Duration::from_millis(150), ..SLOW };
    let wide = Path { bytes_per_second: 2_000_000, round_trip: Duration::from_millis(60), ..SLOW };
    for path in [None, Some(SLOW), Some(far), Some(wide)] {
        println!("{path:?}");
        for percentage in [100, 50, 0] {
            let mut run = Run::over(path);
            (0..90).for_each(|_| _ = run.tick(percentage, MAX_DATAGRAM_SIZE));
            (run.messages, run.datagrams) = Default::default();
            let start = Instant::now();
            (0..120).for_each(|_| _ = run.tick(percentage, MAX_DATAGRAM_SIZE));
            assert!(run.messages.bytes + run.datagrams.bytes > 0);
            for (kind, mut arrived) in [("messages", run.messages), ("datagrams", run.datagrams)] {
                arrived.delays.sort();
                let rate = arrived.bytes as f64 / start.elapsed().as_secs_f64() / 1000.0;
                let delay =
                    |percentile| arrived.delays.get(arrived.delays.len() * percentile / 100);
                if let Some((median, worst)) = delay(50).zip(delay(99)) {
                    println!(
                        "  {percentage}% in messages, {kind}: {rate:.0} kB/s, \
                         median delay {median:.0?}, 99th percentile {worst:.0?}"
                    );
                }
            }
        }
    }
}
