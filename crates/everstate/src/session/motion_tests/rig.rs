//! A server and its clients on virtual time, with bodies whose motion is packed.

use std::{any::Any, collections::BTreeMap, time::Duration};

use fastrand::Rng;
use glam::{Quat, Vec3};

use crate::{
    ClientId, Handle, NetMessage, Stateful, Value,
    session::{ComponentId, Event, Marks, Patch, Registry, Session, Settings, Sink},
    sync::Sight,
    testing::{Direction, Network},
};

const STEP: Duration = Duration::from_nanos(1_000_000_000 / 30);

#[derive(Stateful, Default, Debug, Clone, Copy, PartialEq)]
pub(super) struct Body {
    /// The index of the entity on the server.
    #[sync]
    pub(super) tag: u32,
    #[sync(range = -1024.0..=1024.0, precision = 0.002)]
    pub(super) position: Vec3,
    #[sync(rotation_bits = 10)]
    pub(super) rotation: Quat,
    #[sync(range = 0..=1 << 20, to = owner)]
    pub(super) secret: u32,
    #[sync(range = 0..=1 << 30, every = "100ms")]
    pub(super) fuel: u32,
    #[sync]
    pub(super) score: u32,
}

impl Body {
    /// Whether a client's copy has this pose, to the declared precision.
    pub(super) fn has_pose_of(&self, copy: &Self) -> bool {
        self.has_position_of(copy) && self.has_rotation_of(copy)
    }

    pub(super) fn has_position_of(&self, copy: &Self) -> bool {
        self.position.abs_diff_eq(copy.position, 0.0011)
    }

    pub(super) fn has_rotation_of(&self, copy: &Self) -> bool {
        self.rotation.dot(copy.rotation).abs() > 0.999_99
    }
}

/// A message about an entity.
#[derive(Value, NetMessage, Debug)]
pub(super) struct Ping(pub(super) Handle);

#[derive(Default)]
pub(super) struct World {
    pub(super) bodies: BTreeMap<Handle, Body>,
    count: u32,
}

impl Sink for World {
    fn reserve(&mut self) -> Handle {
        self.count += 1;
        let entity = Handle { index: self.count, generation: 1 };
        self.bodies.insert(entity, Body::default());
        entity
    }

    fn exists(&self, entity: Handle) -> bool {
        self.bodies.contains_key(&entity)
    }

    fn patch(&mut self, entity: Handle, patch: Patch<'_>) {
        patch.apply::<Body, ()>(self.bodies.get_mut(&entity).unwrap());
    }

    fn despawn(&mut self, entity: Handle) {
        self.bodies.remove(&entity);
    }

    fn vacate(&mut self, entity: Handle) {
        self.bodies.insert(entity, Body::default());
    }

    fn remove(&mut self, _: Handle, _: ComponentId) {}
    fn create(&mut self, _: Handle, _: Box<dyn Any + Send>) {}
}

pub(super) struct Node {
    pub(super) session: Session,
    pub(super) world: World,
    component: ComponentId,
    /// The bodies as they were at each message.
    pub(super) at_messages: Vec<Vec<Body>>,
    /// On a server, the latest connection of each account.
    accounts: BTreeMap<String, ClientId>,
}

impl Node {
    fn new(settings: Settings) -> Self {
        let mut registry = Registry::default();
        let component = registry.register::<Body>().unwrap();
        registry.register_message::<Ping>().unwrap();
        let (world, at_messages, accounts) = Default::default();
        Self {
            session: Session::open(&registry, settings),
            world,
            component,
            at_messages,
            accounts,
        }
    }

    /// A client's copies, without its stand-ins.
    pub(super) fn copies(&self) -> impl Iterator<Item = &Body> {
        self.world.bodies.values().filter(|body| body.tag != 0)
    }

    pub(super) fn copy(&self, entity: Handle) -> Body {
        *self.copies().find(|body| body.tag == entity.index).unwrap()
    }

    fn receive(&mut self, now: Duration) {
        let mut has_more = true;
        while has_more {
            has_more = self.session.receive(now, &mut self.world);
            while let Some(event) = self.session.poll_event() {
                match event {
                    Event::LoginRequested { client, login } => self.session.admit(client, &login),
                    Event::ClientConnected { client, account } => {
                        _ = self.accounts.insert(account, client)
                    }
                    Event::Received { .. } => {
                        self.at_messages.push(self.copies().copied().collect())
                    }
                    Event::ConnectionLost(reason) => {
                        assert_eq!(reason.kind(), crate::sync::DisconnectKind::Lost)
                    }
                    Event::Closed(result) => panic!("the world closed: {result:?}"),
                    _ => {}
                }
            }
        }
    }
}

/// How a body moves in each tick.
struct Motion {
    stride: Vec3,
    turn: Quat,
}

pub(super) struct Rig {
    pub(super) network: Network,
    pub(super) random: Rng,
    pub(super) server: Node,
    pub(super) clients: Vec<Node>,
    motions: BTreeMap<Handle, Motion>,
}

impl Rig {
    pub(super) fn new(seed: u64, settings: Settings, clients: usize) -> Self {
        let (network, mut server) = (Network::new(seed), Node::new(settings.check_logins()));
        server.session.listen(Box::new(network.listen()));
        let (random, motions) = (Rng::with_seed(seed), BTreeMap::new());
        let mut rig = Self { network, random, server, clients: Vec::new(), motions };
        (0..clients).for_each(|_| rig.join());
        rig.run(10);
        assert!(rig.clients.iter().all(|client| client.session.is_caught_up()));
        rig
    }

    pub(super) fn join(&mut self) {
        let network = self.network.clone();
        let settings = Settings::client(move || Box::new(network.connect()));
        let settings =
            settings.login(self.clients.len().to_string()).reconnect_for(Duration::from_secs(600));
        self.clients.push(Node::new(settings));
    }

    /// The server's id for a client, once that has been admitted.
    pub(super) fn id(&self, client: usize) -> Option<ClientId> {
        self.server.accounts.get(&client.to_string()).copied()
    }

    pub(super) fn spawn(&mut self, position: Vec3) -> Handle {
        let entity = self.server.world.reserve();
        *self.body(entity) = Body { tag: entity.index, position, ..Body::default() };
        self.server.session.track(entity, Marks::new(false, true));
        entity
    }

    pub(super) fn despawn(&mut self, entity: Handle) {
        self.server.world.despawn(entity);
        self.server.session.retain(|other| other != entity);
        self.stop(entity);
    }

    /// Makes an entity a client's viewer.
    pub(super) fn look_from(&mut self, entity: Handle, client: usize) {
        self.server.session.set_owner(entity, self.id(client));
        self.server.session.set_sight(entity, &Sight { is_viewer: true, ..Sight::default() });
    }

    pub(super) fn body(&mut self, entity: Handle) -> &mut Body {
        self.server.world.bodies.get_mut(&entity).unwrap()
    }

    /// Sends a body off on a new curved path.
    pub(super) fn push(&mut self, entity: Handle) {
        let [stride, axis] =
            [0.4, 0.08].map(|size| Vec3::from([0; 3].map(|_| self.random.f32() - 0.5)) * size);
        self.motions.insert(entity, Motion { stride, turn: Quat::from_scaled_axis(axis) });
    }

    pub(super) fn stop(&mut self, entity: Handle) {
        self.motions.remove(&entity);
    }

    /// Moves the bodies, and runs a tick of the server and then of each client.
    pub(super) fn step(&mut self) {
        self.network.advance(STEP);
        let (now, server) = (self.network.now(), &mut self.server);
        server.receive(now);
        for (&entity, body) in &mut server.world.bodies {
            if let Some(Motion { stride, turn }) = self.motions.get_mut(&entity) {
                *stride = *turn * *stride;
                body.position += *stride;
                body.rotation = (*turn * body.rotation).normalize();
            }
            server.session.publish(entity, server.component, body);
            server.session.set_position(entity, Some(body.position.into()));
        }
        server.session.tick(now, &mut server.world);
        for client in &mut self.clients {
            client.receive(now);
            client.session.tick(now, &mut client.world);
        }
    }

    /// Returns the bytes that were sent to all clients.
    pub(super) fn run(&mut self, steps: usize) -> usize {
        self.network.record();
        (0..steps).for_each(|_| self.step());
        let sent = self
            .network
            .record()
            .into_iter()
            .filter(|packet| packet.direction == Direction::ToClient);
        sent.map(|packet| packet.bytes.len()).sum()
    }
}
