//! A slow path on loopback: a UDP relay for one client, which limits what goes towards it.

use std::collections::VecDeque;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::raw_peer::any_port;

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
    pub(crate) fn new(server: SocketAddr, path: Path) -> Self {
        let socket = UdpSocket::bind(any_port()).unwrap();
        socket.set_nonblocking(true).unwrap();
        let (address, stop) = (socket.local_addr().unwrap(), Arc::<AtomicBool>::default());
        let stopped = stop.clone();
        let thread = thread::spawn(move || forward(&socket, server, path, &stopped));
        Self { address, stop, thread: Some(thread) }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
    }
}

fn forward(socket: &UdpSocket, server: SocketAddr, path: Path, stop: &AtomicBool) {
    let (mut client, mut busy_until) = (None, Instant::now());
    let (mut on_the_way, mut packet) = (VecDeque::new(), [0; 2048]);
    while !stop.load(Ordering::Relaxed) {
        let now = Instant::now();
        while let Ok((size, from)) = socket.recv_from(&mut packet) {
            if from != server {
                client = Some(from);
                let _ = socket.send_to(&packet[..size], server);
            } else if busy_until <= now + path.buffer {
                let leaving = Duration::from_secs(size as u64) / path.bytes_per_second;
                busy_until = busy_until.max(now) + leaving;
                on_the_way.push_back((busy_until + path.round_trip, packet[..size].to_vec()));
            }
        }
        while let Some((_, packet)) = on_the_way.pop_front_if(|(due, _)| *due <= now) {
            let _ = socket.send_to(&packet, client.unwrap());
        }
        thread::sleep(Duration::from_micros(500));
    }
}
