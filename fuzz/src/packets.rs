//! Packets, in both directions.
//!
//! Each part of the input is one [`Cue`] for a server or a client that is playing the game. The seeds
//! are what each end was given in a game between the two.

pub mod inputs;
pub mod to_client;
pub mod to_server;
mod wire;

use std::{sync::LazyLock, time::Duration};

use everstate::session::Event;

use self::{to_client::Client, to_server::Server};
use crate::{
    engine::{Build, Node},
    game::{self, play, racing},
    parts,
};

/// How many frames an input can take.
const MAX_FRAMES: usize = 64;

/// What the two ends play.
struct Game {
    build: &'static LazyLock<Build>,
    populate: fn(&mut Node),
    handle: fn(&mut Node, Event),
    run_world: fn(&mut Node, u16),
    run_player: fn(&mut Node, u16),
}

static REPLICATING: Game = Game {
    build: &game::BUILD,
    populate: |node| play::populate(node, 2),
    handle: play::handle,
    run_world: play::run_world,
    run_player: play::run_player,
};

static RACING: Game = Game {
    build: &racing::BUILD,
    populate: racing::populate,
    handle: racing::handle,
    run_world: racing::run_world,
    run_player: racing::run_player,
};

#[derive(Debug, Clone)]
enum Cue {
    /// The game runs a frame, after this pause.
    Frame(Duration),
    Connected,
    Packet(Packet),
    Disconnected(String),
}

#[derive(Debug, Clone)]
struct Packet {
    bytes: Vec<u8>,
    is_reliable: bool,
    /// If false, the packet is given its connection's stamp, which differs in each run.
    keeps_stamp: bool,
}

impl Packet {
    fn stamp(&self) -> Option<[u8; 4]> {
        self.bytes.get(1..)?.first_chunk().copied()
    }

    fn restamp(&mut self, stamp: [u8; 4]) {
        if let Some(old) = self.bytes.get_mut(1..5).filter(|_| !self.keeps_stamp) {
            old.copy_from_slice(&stamp);
        }
    }
}

impl Cue {
    fn parse(part: &[u8]) -> Option<Self> {
        let (&kind, rest) = part.split_first()?;
        Some(match kind {
            b'f' => Self::Frame(
                Duration::from_millis(50) * rest.first().map_or(0, |&steps| steps.into()),
            ),
            b'c' => Self::Connected,
            b'x' => Self::Disconnected(String::from_utf8_lossy(rest).into()),
            b'm' | b'M' | b'd' | b'D' => Self::Packet(Packet {
                bytes: rest.to_vec(),
                is_reliable: kind.eq_ignore_ascii_case(&b'm'),
                keeps_stamp: kind.is_ascii_uppercase(),
            }),
            _ => return None,
        })
    }

    fn spell(&self) -> Vec<u8> {
        match self {
            Self::Frame(_) => b"f".into(),
            Self::Connected => b"c".into(),
            Self::Disconnected(reason) => [b"x", reason.as_bytes()].concat(),
            Self::Packet(packet) => {
                [if packet.is_reliable { b"m" } else { b"d" }, &packet.bytes[..]].concat()
            }
        }
    }
}

fn cues(input: &[u8]) -> impl Iterator<Item = Cue> {
    let mut frames = 0;
    parts::split(input).filter_map(Cue::parse).take_while(move |cue| {
        frames += usize::from(matches!(cue, Cue::Frame(_)));
        frames <= MAX_FRAMES
    })
}

/// Gives an end its cues. While it has no connection and none is to come, it skips the frames that have no pause.
fn feed<End>(
    end: &mut End,
    input: &[u8],
    take: fn(&mut End, Cue) -> Vec<Cue>,
    is_alone: fn(&End) -> bool,
) {
    let cues = Vec::from_iter(cues(input));
    let last_connection = cues.iter().rposition(|cue| matches!(cue, Cue::Connected));
    for (index, cue) in cues.into_iter().enumerate() {
        let is_idle = matches!(cue, Cue::Frame(Duration::ZERO)) && Some(index) > last_connection;
        if !(is_idle && is_alone(end)) {
            take(end, cue);
        }
    }
}

fn spell(cues: &[Cue]) -> Vec<u8> {
    parts::join(&Vec::from_iter(cues.iter().map(Cue::spell)))
}

/// What each end was given in one game.
#[derive(Default)]
struct Recording {
    server: Vec<Cue>,
    client: Vec<Cue>,
}

/// A short game, a longer one, and one in which the client loses its connection and makes another.
fn recordings() -> [Recording; 3] {
    [(8, None), (16, None), (20, Some(7))].map(|(frames, cut)| record(&REPLICATING, frames, cut))
}

/// Plays a game, whose connection breaks at the frame `cut`.
fn record(game: &'static Game, frames: usize, cut: Option<usize>) -> Recording {
    let (mut server, mut client, mut all) =
        (Server::new(game), Client::new(game, "ada"), Recording::default());
    let mut to_server = Vec::new();
    for frame in 0..frames {
        let news = match client.is_dialling() {
            true => Some(Cue::Connected),
            false => (cut == Some(frame)).then(|| Cue::Disconnected("it broke".into())),
        };
        let frame = Some(Cue::Frame(Duration::ZERO));
        let cues = Vec::from_iter(to_server.into_iter().chain(news.clone()).chain(frame.clone()));
        let to_client = Vec::from_iter(cues.iter().flat_map(|cue| server.take(cue.clone())));
        all.server.extend(cues);
        let cues = Vec::from_iter(news.into_iter().chain(to_client).chain(frame));
        to_server = cues.iter().flat_map(|cue| client.take(cue.clone())).collect();
        all.client.extend(cues);
    }
    all
}
