//! A bot that stays and a seat for visitors, each behind a lossy link.

use std::{
    env,
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use rustix::process::Signal;

use crate::{
    process::{Endpoint, Process, join},
    relay::{Path, Relay},
    save::MILLION,
};

const RESIDENT: &str = "ada";
/// There are few, because each new name is rightly a new record.
const VISITORS: [&str; 6] = ["alan", "barbara", "dennis", "edsger", "frances", "linus"];

const PATH: Path = Path {
    bytes_per_second: 256_000,
    round_trip: Duration::from_millis(40),
    buffer: Duration::from_millis(100),
};
/// The share of packets that is lost, each way.
pub(super) const LOSS: f32 = 0.05;
/// The most that a packet is held up, each way. It is over a tick, so packets overtake each other.
pub(super) const JITTER: Duration = Duration::from_millis(60);

/// What the bots' links have in common.
#[derive(Default)]
struct Link {
    is_cut: bool,
    packets: u64,
    lost: u64,
}

struct Bot {
    name: &'static str,
    process: Process,
    /// The last status line that it has printed.
    status: String,
    relay: Relay,
}

pub(super) struct Bots {
    /// The visitor is the last.
    playing: Vec<Bot>,
    server: Endpoint,
    link: Arc<Mutex<Link>>,
    rng: Rng,
    visits: u32,
}

impl Bots {
    pub(super) fn join(server: Endpoint, rng: Rng) -> Self {
        let mut bots = Self { playing: Vec::new(), server, link: Arc::default(), rng, visits: 1 };
        for name in [RESIDENT, VISITORS[0]] {
            let relay = bots.relay();
            bots.add(name, relay);
        }
        bots
    }

    fn relay(&mut self) -> Relay {
        let (link, mut rng) = (self.link.clone(), self.rng.fork());
        Relay::new(self.server.address.parse().unwrap(), PATH, move || {
            let mut link = link.lock().unwrap();
            let is_lost = link.is_cut || rng.f32() < LOSS;
            link.packets += 1;
            link.lost += u64::from(is_lost);
            (!is_lost).then(|| JITTER.mul_f32(rng.f32()))
        })
    }

    fn add(&mut self, name: &'static str, relay: Relay) {
        let server = Endpoint { address: relay.address.to_string(), ..self.server.clone() };
        let args = ["--bot", "--name", name, "--reconnect", "600"];
        let process = join(&env::temp_dir(), &server, &args);
        self.playing.push(Bot { name, process, status: String::new(), relay });
    }

    /// The visitor quits or is killed, and the next starts to join. That can be the same player.
    pub(super) fn change_visitor(&mut self) {
        let Bot { process, relay, .. } = self.playing.pop().unwrap();
        let (signal, code) =
            if self.rng.bool() { (Signal::TERM, Some(0)) } else { (Signal::KILL, None) };
        let ending = process.stop(signal);
        assert_eq!(ending.code, code, "{ending:?}");
        let name = self.rng.choice(VISITORS).unwrap();
        self.add(name, relay);
        self.visits += 1;
    }

    pub(super) fn set_cut(&self, is_cut: bool) {
        self.link.lock().unwrap().is_cut = is_cut;
    }

    /// Reads what they have printed. None may have given up, or have warned of anything but an outage.
    pub(super) fn watch(&mut self) {
        for Bot { name, process, status, .. } in &mut self.playing {
            if let Some(line) = process.unread().pop() {
                *status = line;
            }
            for warning in process.unread_warnings() {
                assert!(warning.contains("reconnecting for"), "{name}: {warning}");
            }
            assert_eq!(process.child.0.try_wait().unwrap(), None, "{name} has exited");
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.playing.iter().map(|bot| bot.name)
    }

    pub(super) fn have_arrived(&self) -> bool {
        self.playing.iter().all(|bot| !bot.status.is_empty())
    }

    pub(super) fn are_cut_off(&self) -> bool {
        self.playing.iter().all(|bot| bot.status.ends_with("reconnecting"))
    }

    /// Each is connected, and is shown all the coins and no player who has left.
    pub(super) fn see_a_whole_world(&self) -> bool {
        let whole = format!("players {}, coins {MILLION},", self.playing.len());
        let sees = |status: &str| status.contains(&whole) && !status.ends_with("reconnecting");
        self.playing.iter().all(|bot| sees(&bot.status))
    }

    pub(super) fn leave(self) {
        for Bot { process, relay: _relay, .. } in self.playing {
            process.stop(Signal::TERM).summary();
        }
        let Link { packets, lost, .. } = *self.link.lock().unwrap();
        println!("{} visits; {lost} of {packets} packets lost", self.visits);
    }
}
