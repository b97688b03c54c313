//! What a server sends to a client.

use std::{
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use everstate::{
    account::PlayerKey,
    session::{Event, Settings},
    transport::ConnectionId,
};

use super::{Cue, Game, Packet, REPLICATING, feed, recordings, spell, wire::Wire};
use crate::{Target, engine::Node, game::Body};

pub const TARGET: Target = Target { run: |input| _ = run(input), seeds, heap_mib: 512 };

pub(super) struct Client {
    game: &'static Game,
    pub(super) node: Node,
    /// Why its world has closed, if it has.
    pub(super) ending: Option<String>,
    dialled: Receiver<Wire>,
    /// The transport that it has made last, and whether that is connected yet.
    line: (Wire, bool),
    /// The stamp of the first frame on the connection, which is the welcome.
    stamp: Option<[u8; 4]>,
    frame: u16,
}

impl Client {
    pub(super) fn new(game: &'static Game, login: &str) -> Self {
        let (dial, dialled) = mpsc::channel();
        let settings = Settings::connect_to("first", move |_| {
            let wire = Wire::default();
            dial.send(wire.clone()).unwrap();
            Box::new(wire)
        });
        let node = Node::open(
            game.build,
            settings
                .login(login)
                .player_key(PlayerKey::from_bytes([1; 32]))
                .reconnect_for(Duration::from_secs(60)),
        );
        let line = (dialled.try_recv().unwrap(), false);
        Self { game, node, ending: None, dialled, line, stamp: None, frame: 0 }
    }

    pub(super) fn is_dialling(&self) -> bool {
        !self.line.1
    }

    /// Gives what it sends.
    pub(super) fn take(&mut self, mut cue: Cue) -> Vec<Cue> {
        match &mut cue {
            Cue::Frame(pause) => return self.run_frame(*pause),
            Cue::Connected if !self.is_dialling() => return Vec::new(),
            Cue::Connected => (self.line.1, self.stamp) = (true, None),
            Cue::Packet(packet) => {
                self.stamp = self.stamp.or(packet.stamp().filter(|_| packet.is_reliable));
                packet.restamp(self.stamp.unwrap_or_default());
            }
            Cue::Disconnected(_) => {}
        }
        self.line.0.deliver(ConnectionId(0), cue);
        Vec::new()
    }

    fn run_frame(&mut self, pause: Duration) -> Vec<Cue> {
        (self.node.now, self.frame) = (self.node.now + pause, self.frame + 1);
        for event in self.node.receive() {
            match event {
                Event::Closed(result) => self.ending = Some(format!("{result:?}")),
                event => (self.game.handle)(&mut self.node, event),
            }
        }
        (self.game.run_player)(&mut self.node, self.frame);
        self.node.tick();
        let sent = self.line.0.take_sent().into_iter().map(|(_, cue)| cue).collect();
        self.dialled.try_iter().for_each(|wire| self.line = (wire, false));
        sent
    }
}

fn run(input: &[u8]) -> Client {
    let mut client = Client::new(&REPLICATING, "ada");
    feed(&mut client, input, Client::take, |client| {
        client.is_dialling() || client.ending.is_some()
    });
    for millis in [0, 200] {
        client.run_frame(Duration::from_millis(millis));
    }
    client
}

fn seeds() -> Vec<Vec<u8>> {
    let [short, long, cut] = recordings().map(|recording| recording.client);
    // Only workers tell of their neighbours and send a client on, so those two frames are made here.
    let aside = |tag: u8, body: &[u8]| {
        let bytes = [&[tag, 0, 0, 0, 0], body].concat();
        Cue::Packet(Packet { bytes, is_reliable: true, keeps_stamp: false })
    };
    let directions = [aside(10, b"\xd0\x0f\x05first\x04next"), aside(9, b"\x04next\x00pass")];
    let second = cut.iter().rposition(|cue| matches!(cue, Cue::Connected)).unwrap();
    let moved = [&short[..], &directions, &[Cue::Frame(Duration::ZERO)], &cut[second..]].concat();

    let seeds = [short, long, cut, moved].map(|cues| spell(&cues));
    for client in seeds.iter().map(|seed| run(seed)) {
        assert_eq!(client.ending, None);
        assert!(client.node.session.is_caught_up() && !client.node.world.with::<Body>().is_empty());
    }
    seeds.into()
}
