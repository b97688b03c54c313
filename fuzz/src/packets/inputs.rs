//! What a client that predicts sends to a server: its inputs, and which entities it predicts.
//!
//! The client has logged in before the input's first cue. The server's steps check what they are given.

use std::sync::LazyLock;

use super::{Cue, RACING, record, spell, to_server::Server};
use crate::{Target, game::racing::Runner};

pub const TARGET: Target = Target { run: |input| _ = run(input), seeds, heap_mib: 64 };

/// The first byte of a datagram of inputs.
const INPUT: u8 = 14;

static LOGIN: LazyLock<Vec<Cue>> = LazyLock::new(|| split_recording(8).0);

/// Returns what a server is given in a game before the first input, and from then on.
fn split_recording(frames: usize) -> (Vec<Cue>, Vec<Cue>) {
    let mut login = record(&RACING, frames, None).server;
    let is_input =
        |cue: &Cue| matches!(cue, Cue::Packet(packet) if packet.bytes.starts_with(&[INPUT]));
    let game = login.split_off(login.iter().position(is_input).expect("a client sends inputs"));
    (login, game)
}

fn run(input: &[u8]) -> Server {
    let mut server = Server::new(&RACING);
    for cue in &*LOGIN {
        server.take(cue.clone());
    }
    // An input waits for up to two frames before a step gets it.
    server.play(input, 3);
    server
}

fn seeds() -> Vec<Vec<u8>> {
    let seeds = [8, 12, 24].map(|frames| spell(&split_recording(frames).1));
    for Server { mut node, .. } in seeds.iter().map(|seed| run(seed)) {
        let player = node.session.find("ada").unwrap();
        assert_eq!(node.session.clients().count(), 2);
        assert!(node.world.get_mut::<Runner>(player).unwrap().jumps > 0);
    }
    seeds.into()
}
