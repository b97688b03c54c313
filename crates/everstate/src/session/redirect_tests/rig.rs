//! Three servers and a client, with the least of an engine under each.

use std::{any::Any, collections::BTreeMap, mem, time::Duration};

use crate::{
    ClientId, Handle, NetMessage, Stateful, Value,
    session::{
        CloseError, ComponentId, Event, Load, Marks, Patch, Registry, Session, Settings, Sink,
    },
    sync::Secret,
    testing::Network,
};

pub(super) const STEP: Duration = Duration::from_millis(25);
pub(super) const LEASE: Duration = Duration::from_secs(2);
pub(super) const ADDRESSES: [&str; 3] = ["a", "b", "c"];

/// The store's clock at the network's zero.
pub(super) const NOON: Duration = Duration::from_secs(43_200);

#[derive(Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[stateful(crate = crate)]
pub(super) struct Ship {
    /// The index of the server that made it.
    #[sync]
    pub(super) home: u8,
    #[sync(from = owner)]
    pub(super) steer: u8,
    #[sync(interpolate)]
    pub(super) x: f32,
}

#[derive(Value, NetMessage, Debug)]
#[value(crate = crate)]
#[net(crate = crate)]
pub(super) struct Say(pub(super) u32);

#[derive(Value, NetMessage, Debug)]
#[value(crate = crate)]
#[net(crate = crate)]
#[net(reply = u32)]
pub(super) struct Ask(pub(super) u32);

#[derive(Default)]
pub(super) struct World {
    pub(super) ships: BTreeMap<Handle, Ship>,
    count: u32,
}

impl Sink for World {
    fn reserve(&mut self) -> Handle {
        self.count += 1;
        let entity = Handle { index: self.count, generation: 1 };
        self.ships.insert(entity, Ship::default());
        entity
    }

    fn singleton(&mut self, _: ComponentId) -> Handle {
        self.reserve()
    }

    fn exists(&self, entity: Handle) -> bool {
        self.ships.contains_key(&entity)
    }

    fn patch(&mut self, entity: Handle, patch: Patch<'_>) {
        patch.apply::<Ship, ()>(self.ships.get_mut(&entity).unwrap());
    }

    fn create(&mut self, entity: Handle, contents: Box<dyn Any + Send>) {
        self.ships.insert(entity, *contents.downcast().unwrap());
    }

    fn despawn(&mut self, entity: Handle) {
        self.ships.remove(&entity);
    }

    fn remove(&mut self, _: Handle, _: ComponentId) {}
    fn arrive(&mut self, _: Handle, _: Marks) {}
    fn set_owner(&mut self, _: Handle, _: Option<ClientId>) {}
    fn set_parent(&mut self, _: Handle, _: Option<Handle>) {}
    fn vacate(&mut self, _: Handle) {}
}

pub(super) struct Node {
    pub(super) session: Session,
    pub(super) world: World,
    pub(super) is_paused: bool,
    /// Where a server sends each client as soon as it is in.
    pub(super) sends_on: Option<(&'static str, Secret)>,
    pub(super) loads_players: bool,
    /// What a server makes a player of.
    pub(super) player: Ship,
    /// What its clock shows at the network's zero.
    pub(super) epoch: Duration,
    log: Vec<String>,
    component: ComponentId,
}

fn redirect(
    session: &mut Session,
    client: ClientId,
    address: &str,
    secret: &Secret,
    now: Duration,
) {
    let (world, authority) = session.open_authority().unwrap();
    world.now = now;
    authority.net.redirect(world, client, address, secret, Duration::ZERO);
}

impl Node {
    /// Does what a roster would, if the store's clock showed `store_time` at the network's zero.
    pub(super) fn set_servers(&mut self, store_time: Duration, addresses: &[&str]) {
        let addresses = addresses.iter().map(|&address| address.to_owned()).collect();
        let (_, authority) = self.session.open_authority().unwrap();
        authority.net.set_servers(self.epoch, store_time, LEASE, addresses);
    }

    pub(super) fn stays_until(&self, client: ClientId) -> Option<Duration> {
        self.session.authority()?.net.stays_until(client)
    }

    fn new(settings: Settings, home: u8) -> Self {
        let mut registry = Registry::default();
        let component = registry.register::<Ship>().unwrap();
        registry.register_message::<Say>().unwrap();
        registry.register_message::<Ask>().unwrap();
        Self {
            session: Session::open(&registry, settings),
            world: World::default(),
            is_paused: false,
            sends_on: None,
            loads_players: true,
            player: Ship { home, ..Ship::default() },
            epoch: Duration::from_secs(1000) * (3 - u32::from(home)),
            log: Vec::new(),
            component,
        }
    }

    /// The events since the last call.
    pub(super) fn log(&mut self) -> Vec<String> {
        mem::take(&mut self.log)
    }

    #[track_caller]
    pub(super) fn ship(&mut self) -> (Handle, &mut Ship) {
        assert_eq!(self.world.ships.len(), 1);
        self.world.ships.iter_mut().map(|(&entity, ship)| (entity, ship)).next().unwrap()
    }

    fn update(&mut self, time: Duration) {
        let now = self.epoch + time;
        self.publish();
        loop {
            let has_more = self.session.receive(now, &mut self.world);
            while let Some(event) = self.session.poll_event() {
                let line = self.handle(event, now);
                self.log.extend(line);
            }
            if !has_more {
                break;
            }
        }
        self.publish();
        self.session.tick(now, &mut self.world);
    }

    fn publish(&mut self) {
        for (&entity, ship) in &self.world.ships {
            self.session.publish(entity, self.component, ship);
        }
    }

    fn handle(&mut self, event: Event, now: Duration) -> Option<String> {
        Some(match event {
            Event::Opened(_) => "opened".into(),
            Event::LoginRequested { client, login } => {
                self.session.admit(client, &login.replace("token of ", ""));
                "login".into()
            }
            Event::ClientConnected { client, account } => {
                match &self.sends_on {
                    Some((address, secret)) => {
                        redirect(&mut self.session, client, address, secret, now)
                    }
                    None if !self.loads_players => {}
                    None => self.session.load(
                        Load::new(&account).for_client(client).or_create(Box::new(self.player)),
                    ),
                }
                format!("in: {account}")
            }
            Event::Loaded { entity, .. } => {
                self.session.track(entity, Marks::new(true, true));
                return None;
            }
            Event::ClientDisconnected { reason, .. } => format!("out: {:?}", reason.kind()),
            Event::ConnectionLost(reason) => format!("lost: {:?}", reason.kind()),
            Event::Closed(Err(CloseError::Disconnected(reason))) => {
                format!("{:?}: {reason}", reason.kind())
            }
            Event::Received(received) => {
                format!("said {}", received.value.downcast::<Say>().ok()?.0)
            }
            Event::Answered(answered) => format!("answered: {:?}", answered.result.err()),
            event => format!("{event:?}"),
        })
    }
}

pub(super) struct Rig {
    pub(super) network: Network,
    pub(super) servers: Vec<Node>,
    pub(super) client: Node,
}

impl Rig {
    /// The client is on its way to the first server. Each server's clock and ticks are far behind
    /// those of the one before.
    pub(super) fn connecting(network: Network, client: Settings) -> Self {
        let servers = (0..).zip(ADDRESSES).map(|(home, address)| {
            let first_tick = crate::Tick(1_000_000 >> (4 * home));
            let mut node =
                Node::new(Settings::server().check_logins().first_tick(first_tick), home);
            node.update(Duration::ZERO);
            node.session.listen(Box::new(network.listen_at(address)));
            let (world, authority) = node.session.open_authority().unwrap();
            authority.net.set_world_secret([7; 16]);
            authority.net.take_accounts(world, 0, Ok(Vec::new()));
            node.session.set_address(address);
            node.set_servers(NOON, &ADDRESSES);
            node.log();
            node
        });
        let (servers, client) = (servers.collect(), Node::new(client.login("token of alice"), 0));
        Self { network, servers, client }
    }

    pub(super) fn roaming(seed: u64) -> Self {
        let network = Network::new(seed);
        let clone = network.clone();
        Self::connecting(
            network,
            Settings::connect_to("a", move |address| Box::new(clone.connect_to(address))),
        )
    }

    pub(super) fn joined(mut self) -> Self {
        self.run(Duration::from_secs(1));
        assert_eq!(self.client.log(), ["opened", "CaughtUp"]);
        assert_eq!(self.servers[0].log(), ["login", "in: alice"]);
        self
    }

    pub(super) fn step(&mut self) {
        self.network.advance(STEP);
        let nodes = self.servers.iter_mut().chain([&mut self.client]);
        nodes.filter(|node| !node.is_paused).for_each(|node| node.update(self.network.now()));
    }

    pub(super) fn run(&mut self, time: Duration) {
        (0..time.as_millis() / STEP.as_millis()).for_each(|_| self.step());
    }

    pub(super) fn secret(&self, server: usize) -> Secret {
        self.servers[server].session.authority().unwrap().net.secret().clone()
    }

    pub(super) fn send(&mut self, from: usize, to: usize) {
        self.send_with(from, ADDRESSES[to], &self.secret(to));
    }

    pub(super) fn send_with(&mut self, from: usize, address: &str, secret: &Secret) {
        let Node { session, epoch, .. } = &mut self.servers[from];
        let client = session.clients().next().unwrap();
        redirect(session, client, address, secret, *epoch + self.network.now());
    }
}
