//! A slow path on loopback: a UDP relay for one client, which limits what goes towards it.
//!
//! outpost's soak includes this file too.

use std::collections::VecDeque;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Path {
    pub(crate) bytes_per_second: u32,
    pub(crate) round_trip: Duration,
    /// A packet that would have to wait longer than this is dropped.
    pub(crate) buffer: Duration,
}

/// Dropping it stops its thread.
pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// `fate` gives each packet, in either direction, a further delay, or `None` to lose it.
    pub(crate) fn new(
        server: SocketAddr,
        path: Path,
        fate: impl FnMut() -> Option<Duration> + Send + 'static,
    ) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let (address, stop) = (socket.local_addr().unwrap(), Arc::<AtomicBool>::default());
        let stopped = stop.clone();
        let thread = thread::spawn(move || forward(&socket, server, path, fate, &stopped));
        Self { address, stop, thread: Some(thread) }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
    }
}

fn forward(
    socket: &UdpSocket,
    server: SocketAddr,
    path: Path,
    mut fate: impl FnMut() -> Option<Duration>,
    stop: &AtomicBool,
) {
    let (mut client, mut busy_until) = (None, Instant::now());
    let (mut on_the_way, mut packet) = (VecDeque::new(), [0; 2048]);
    while !stop.load(Ordering::Relaxed) {
        let now = Instant::now();
        while let Ok((size, from)) = socket.recv_from(&mut packet) {
            let Some(delay) = fate() else { continue };
            let (due, to) = if from != server {
                client = Some(from);
                (now + delay, server)
            } else if busy_until <= now + path.buffer {
                let leaving = Duration::from_secs(size as u64) / path.bytes_per_second;
                busy_until = busy_until.max(now) + leaving;
                (busy_until + path.round_trip + delay, client.unwrap())
            } else {
                continue;
            };
            let place = on_the_way.partition_point(|&(other, _, _)| other <= due);
            on_the_way.insert(place, (due, to, packet[..size].to_vec()));
        }
        while let Some((_, to, packet)) = on_the_way.pop_front_if(|(due, ..)| *due <= now) {
            let _ = socket.send_to(&packet, to);
        }
        thread::sleep(Duration::from_micros(500));
    }
}
