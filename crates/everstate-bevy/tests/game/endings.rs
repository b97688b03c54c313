//! What the tests of connections share: a record of how each one ended, and a client made by hand.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    DisconnectReason,
    prelude::*,
    testing::{Direction, Endpoint, Peer, TestGame},
    transport::{ConnectionId, Transport, TransportEvent},
};

use crate::fixture::{Look, game_with, log};

#[derive(Value, NetMessage, Debug, Clone)]
pub(crate) struct Chat(pub(crate) String);

pub(crate) type Ending = (DisconnectKind, String);

#[derive(Resource, Default)]
struct Endings(Vec<Ending>);

impl Endings {
    fn add(&mut self, reason: &DisconnectReason) {
        self.0.push((reason.kind(), reason.text().into()));
    }
}

/// A game whose apps note why connections end, and log each [`Chat`] that they get.
pub(crate) fn game(more: impl Fn(&mut App) + 'static) -> TestGame {
    game_with(1, move |app| {
        install(app);
        more(app);
    })
}

pub(crate) fn install(app: &mut App) {
    app.track_message::<Chat>().init_resource::<Endings>();
    app.add_observer(|on: On<ClientDisconnected>, mut all: ResMut<Endings>| all.add(&on.reason));
    app.add_observer(|on: On<ConnectionLost>, mut all: ResMut<Endings>| all.add(&on.reason));
    app.add_observer(|on: On<WorldClosed>, mut all: ResMut<Endings>| {
        if let Some(CloseError::Disconnected(reason)) = &on.error {
            all.add(reason);
        }
    });
    log(app, |chat: &FromClient<Chat>| chat.message.0.clone());
    log(app, |chat: &FromServer<Chat>| chat.message.0.clone());
}

pub(crate) fn ending(kind: DisconnectKind, text: &str) -> [Ending; 1] {
    [(kind, text.into())]
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) trait Connect {
    /// Those since the last call.
    fn endings(&mut self, peer: Peer) -> Vec<Ending>;
    /// Joins with a client that reconnects for a minute.
    fn join_for_good(&mut self, login: &str) -> Peer;
    /// Adds a client that has begun to connect, and takes no step.
    fn knock(&mut self, login: &str) -> Peer;
    fn say(&mut self, peer: Peer, to: To, text: impl Into<String>);
    fn last_link(&self) -> ConnectionId;
    fn status(&self, peer: Peer) -> Status;
    /// Takes steps in which all other apps stand still.
    fn run_only(&mut self, peer: Peer, steps: usize);
}

impl Connect for TestGame {
    fn endings(&mut self, peer: Peer) -> Vec<Ending> {
        std::mem::take(&mut self[peer].resource_mut::<Endings>().0)
    }

    fn join_for_good(&mut self, login: &str) -> Peer {
        let peer = self.add();
        self.open(peer, self.joining().login(login).reconnect_for(secs(60)));
        peer
    }

    fn knock(&mut self, login: &str) -> Peer {
        let (peer, setup) = (self.add(), self.joining().login(login));
        self.commands(peer, |commands| commands.open_world(setup));
        peer
    }

    fn say(&mut self, peer: Peer, to: To, text: impl Into<String>) {
        self.commands(peer, |commands| commands.send(to, Chat(text.into())));
    }

    fn last_link(&self) -> ConnectionId {
        *self.network().links().last().unwrap()
    }

    fn status(&self, peer: Peer) -> Status {
        self.everstate(peer).status()
    }

    fn run_only(&mut self, peer: Peer, steps: usize) {
        for _ in 0..steps {
            self.network().advance(Self::STEP);
            self.app(peer).update();
        }
    }
}

/// A client that has logged in with the empty account, and then sends whatever a test says.
pub(crate) struct Puppet {
    transport: Endpoint,
    link: ConnectionId,
    stamp: [u8; 4],
    /// The reason that its connection has ended with, as a transport carries it.
    pub(crate) end: Option<String>,
}

impl Puppet {
    /// The first byte of a frame.
    pub(crate) const MORE: u8 = 0;
    pub(crate) const LAST: u8 = 1;
    /// The first byte of a piece or a datagram.
    pub(crate) const STEPS: u8 = 2;
    pub(crate) const UPDATE: u8 = 3;
    pub(crate) const ACK: u8 = 4;
    pub(crate) const PONG: u8 = 6;
    pub(crate) const MAIL: u8 = 7;

    /// It takes its hello from a real client.
    pub(crate) fn join(game: &mut TestGame, server: Peer) -> Self {
        game[server].add_observer(|on: On<LoginRequested>, mut commands: Commands| {
            commands.admit(on.client, &on.login);
        });
        game.network().record();
        let model = game.join("");
        let hello = game
            .network()
            .record()
            .into_iter()
            .find(|packet| packet.direction == Direction::ToServer);
        game.close(model);
        game.crash(model);
        let (mut transport, link) = (game.network().connect(), game.last_link());
        transport.send_message(link, hello.unwrap().bytes);
        game.run(2);
        game.endings(server);
        let Some(TransportEvent::Message(_, welcome)) = transport.poll().and(transport.poll())
        else {
            panic!("it was not welcomed");
        };
        // After the frame's header and the welcome's tag come the server's run and this stamp.
        let stamp = welcome[6..].split_inclusive(|&byte| byte < 0x80).nth(1).unwrap();
        let stamp = stamp.iter().rfold(0, |number, &byte| number << 7 | u32::from(byte & 0x7f));
        Self { transport, link, stamp: stamp.to_le_bytes(), end: None }
    }

    pub(crate) fn frame(&mut self, kind: u8, body: &[u8]) {
        self.transport.send_message(self.link, [&[kind], &self.stamp[..], body].concat().into());
    }

    pub(crate) fn datagram(&mut self, tag: u8, body: &[u8]) {
        self.transport.send_datagram(self.link, [&[tag], &self.stamp[..], body].concat().into());
    }

    pub(crate) fn leave(&mut self, reason: &str) {
        self.transport.disconnect(self.link, reason);
    }

    /// Takes a step of the game, and throws away all that was sent.
    pub(crate) fn step(&mut self, game: &mut TestGame) {
        game.step();
        game.network().record();
        while let Some(event) = self.transport.poll() {
            if let TransportEvent::Disconnected(_, reason) = event {
                self.end = Some(reason);
            }
        }
    }
}

/// As they are on the wire.
pub(crate) fn numbers(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut number in numbers.iter().copied() {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    bytes
}
