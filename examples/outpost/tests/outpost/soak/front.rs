//! A lossy link in front of a worker, through which any number of clients come.

use std::{
    collections::{HashMap, VecDeque},
    net::{SocketAddr, UdpSocket},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

use super::bots::{JITTER, LOSS};

/// A client that has been silent for this long is forgotten.
const SILENCE: Duration = Duration::from_secs(60);

/// Dropping it stops its thread.
pub(super) struct Front {
    pub(super) address: SocketAddr,
    stop: Arc<AtomicBool>,
}

fn socket() -> Arc<UdpSocket> {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    socket.into()
}

impl Front {
    pub(super) fn of(worker: SocketAddr, rng: Rng) -> Self {
        let (front, stop) = (socket(), Arc::<AtomicBool>::default());
        let (address, stopped) = (front.local_addr().unwrap(), stop.clone());
        thread::spawn(move || forward(&front, worker, rng, &stopped));
        Self { address, stop }
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

fn forward(front: &Arc<UdpSocket>, worker: SocketAddr, mut rng: Rng, stop: &AtomicBool) {
    // Each client has a socket of its own towards the worker, and the time of its last packet.
    let (mut clients, mut on_the_way, mut buffer) = (HashMap::new(), VecDeque::new(), [0; 2048]);
    while !stop.load(Ordering::Relaxed) {
        let now = Instant::now();
        let mut carry = |socket: &Arc<UdpSocket>, to: SocketAddr, packet: &[u8]| {
            if rng.f32() >= LOSS {
                let due = now + JITTER.mul_f32(rng.f32());
                let place = on_the_way.partition_point(|&(other, _, _, _)| other <= due);
                on_the_way.insert(place, (due, socket.clone(), to, packet.to_vec()));
            }
        };
        while let Ok((size, client)) = front.recv_from(&mut buffer) {
            let (back, heard_at) = clients.entry(client).or_insert_with(|| (socket(), now));
            *heard_at = now;
            carry(back, worker, &buffer[..size]);
        }
        clients.retain(|_, (_, heard_at)| now - *heard_at < SILENCE);
        for (&client, (back, _)) in &clients {
            while let Ok(size) = back.recv(&mut buffer) {
                carry(front, client, &buffer[..size]);
            }
        }
        while let Some((_, socket, to, packet)) = on_the_way.pop_front_if(|(due, ..)| *due <= now) {
            let _ = socket.send_to(&packet, to);
        }
        thread::sleep(Duration::from_millis(3));
    }
}
