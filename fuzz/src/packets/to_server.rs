//! What a client sends to a server. Another client, which is honest, has to come to no harm by it.

use std::time::Duration;

use everstate::{
    blob::EntityState,
    session::{Event, Settings},
    transport::ConnectionId,
};

use super::{Cue, Game, REPLICATING, feed, recordings, spell, to_client::Client, wire::Wire};
use crate::{Target, engine::Node, game::Diary};

pub const TARGET: Target = Target { run: |input| _ = run(input), seeds, heap_mib: 64 };

const WITNESS: ConnectionId = ConnectionId(0);

pub(super) struct Server {
    game: &'static Game,
    pub(super) node: Node,
    wire: Wire,
    witness: Client,
    /// The newest besides the witness's, and its stamp once it has been welcomed.
    connection: (ConnectionId, Option<[u8; 4]>),
    frame: u16,
}

impl Server {
    pub(super) fn new(game: &'static Game) -> Self {
        let (mut node, wire) =
            (Node::open(game.build, Settings::server().check_logins()), Wire::default());
        node.session.listen(Box::new(wire.clone()));
        (game.populate)(&mut node);
        // No other login can replace the empty one.
        let mut witness = Client::new(game, "");
        witness.take(Cue::Connected);
        wire.deliver(WITNESS, Cue::Connected);
        Self { game, node, wire, witness, connection: (ConnectionId(1), None), frame: 0 }
    }

    /// Takes an input's cues, and then runs this many more frames.
    pub(super) fn play(&mut self, input: &[u8], frames: usize) {
        feed(self, input, Self::take, |server| server.wire.connections() == 1);
        for _ in 0..frames {
            self.run_frame(Duration::ZERO);
        }
    }

    /// Gives what it sends on the newest connection.
    pub(super) fn take(&mut self, mut cue: Cue) -> Vec<Cue> {
        match &mut cue {
            Cue::Frame(pause) => return self.run_frame(*pause),
            Cue::Connected => self.connection = (ConnectionId(self.connection.0.0 + 1), None),
            Cue::Packet(packet) => packet.restamp(self.connection.1.unwrap_or_default()),
            Cue::Disconnected(_) => {}
        }
        self.wire.deliver(self.connection.0, cue);
        Vec::new()
    }

    fn run_frame(&mut self, pause: Duration) -> Vec<Cue> {
        (self.node.now, self.frame) = (self.node.now + pause, self.frame + 1);
        for cue in self.witness.take(Cue::Frame(pause)) {
            self.wire.deliver(WITNESS, cue);
        }
        assert_eq!(self.witness.ending, None);
        for event in self.node.receive() {
            match event {
                // No input can sign a random challenge, so most logins are taken on trust.
                Event::LoginRequested { client, login, .. } if login.starts_with('k') => {
                    self.node.session.admit_by_key(client);
                }
                Event::LoginRequested { client, login, .. } => {
                    self.node.session.admit(client, &login)
                }
                event => (self.game.handle)(&mut self.node, event),
            }
        }
        (self.game.run_world)(&mut self.node, self.frame);
        self.node.tick();

        let mut sent = Vec::new();
        for (to, cue) in self.wire.take_sent() {
            if to == WITNESS {
                assert!(matches!(cue, Cue::Packet(_)), "the honest client gets {cue:?}");
                self.witness.take(cue);
            } else if to == self.connection.0 {
                if let (Cue::Packet(welcome), None) = (&cue, self.connection.1) {
                    self.connection.1 = welcome.stamp();
                }
                sent.push(cue);
            }
        }
        sent
    }
}

fn diaries(node: &mut Node) -> Vec<Vec<u8>> {
    let entities = node.world.with::<Diary>();
    let write = |entity| {
        let diary = node.world.get_mut::<Diary>(entity).unwrap();
        EntityState::new().write(&[diary]).unwrap()
    };
    let mut all = Vec::from_iter(entities.into_iter().map(write));
    all.sort();
    all
}

fn run(input: &[u8]) -> Server {
    let mut server = Server::new(&REPLICATING);
    server.play(input, 4);
    server.witness.take(Cue::Frame(Duration::ZERO));
    assert_eq!(diaries(&mut server.witness.node), diaries(&mut server.node));
    server
}

fn seeds() -> Vec<Vec<u8>> {
    let seeds = recordings().map(|recording| spell(&recording.server));
    for Server { mut node, .. } in seeds.iter().map(|seed| run(seed)) {
        let player = node.session.find("ada").unwrap();
        assert!(node.world.get_mut::<Diary>(player).unwrap().days.len() > 20);
    }
    seeds.into()
}
