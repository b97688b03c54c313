//! The workload on Everstate.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU32, Ordering},
    },
    time::Instant,
};

use bevy::prelude::*;
use everstate_bevy::{
    prelude::*,
    transport::{Bytes, ConnectionId, Transport, TransportEvent},
};

use crate::{
    delay::DelayLine,
    game::{FrameReport, Game},
    workload::{
        Body, ENTITIES, Keys, Moving, PREDICTED_ENTITIES, Player, STEP, STEPS_PER_SECOND,
        STEPS_PER_SEND, Scenario, headless_app, move_bodies, nudge_bodies,
    },
};

/// The first byte of a datagram of inputs.
const INPUT_TAG: u8 = 14;

/// The link's delay each way, in frames. It is lightyear's in the steady game, whose bytes depend on the round trip.
/// Everstate's inputs wait longer on the server than lightyear's, so its rollbacks replay 10 steps on a shorter link.
fn delay_frames(scenario: Scenario) -> u32 {
    if scenario == Scenario::Nudged { 3 } else { 4 }
}

pub(crate) struct EverstateGame {
    server: App,
    client: App,
    frames: Arc<AtomicU32>,
    /// The server's end and the client's, each with the line that leads away from it.
    ends: [(Endpoint, DelayLine<TransportEvent>); 2],
}

impl Game for EverstateGame {
    fn new(scenario: Scenario) -> Self {
        let frames = Arc::new(AtomicU32::new(0));
        let ends =
            [(); 2].map(|()| (Endpoint::connected(), DelayLine::new(delay_frames(scenario))));
        let app = |setup: WorldSetup| {
            let (frames, mut app) = (frames.clone(), headless_app(scenario));
            let setup = setup.clock(move || STEP * frames.load(Ordering::Relaxed));
            let setup = setup.tick_rate(f64::from(STEPS_PER_SECOND / STEPS_PER_SEND));
            app.add_plugins(setup.player_key(PlayerKey::from_bytes([1; 32]))).track_input::<Keys>();
            app.add_systems(Simulate, (steer_player, move_bodies).chain());
            app
        };
        let [server_end, client_end] = [0, 1].map(|index| ends[index].0.clone());
        let mut server = app(WorldSetup::server().listen_with(move || Ok(server_end.clone())));
        server.add_observer(spawn_world).add_systems(FixedUpdate, nudge_bodies);
        let mut client = app(WorldSetup::client_with(move || client_end.clone()));
        client.add_observer(predict).add_systems(ReadInput, press_keys);
        for app in [&mut server, &mut client] {
            app.finish();
            app.cleanup();
        }
        Self { server, client, frames, ends }
    }

    fn frame(&mut self) -> FrameReport {
        self.frames.fetch_add(1, Ordering::Relaxed);
        let sent = [0, 1].map(|index| mem::take(&mut self.ends[index].0.queues().outbox));
        let (mut sent_bytes, mut input_bytes) = (0, 0);
        for event in &sent[1] {
            if let TransportEvent::Message(_, bytes) | TransportEvent::Datagram(_, bytes) = event {
                let is_input =
                    matches!(event, TransportEvent::Datagram(..)) && bytes[0] == INPUT_TAG;
                sent_bytes += bytes.len();
                input_bytes += if is_input { bytes.len() } else { 0 };
            }
        }
        for (from, sent) in sent.into_iter().enumerate() {
            let arrived = self.ends[from].1.advance(sent);
            self.ends[1 - from].0.queues().inbox.extend(arrived);
        }
        self.server.update();

        let [step_before, replayed_before] = self.counts();
        let start = Instant::now();
        self.client.update();
        let client_time = start.elapsed();
        let [step, replayed] = self.counts();
        FrameReport {
            client_time,
            new_steps: step.saturating_sub(step_before) as u32,
            replayed_steps: (replayed - replayed_before) as u32,
            sent_bytes,
            input_bytes,
        }
    }

    fn server_world(&mut self) -> &mut World {
        self.server.world_mut()
    }

    fn client_world(&mut self) -> &mut World {
        self.client.world_mut()
    }

    fn predicted_count(&mut self) -> usize {
        let world = self.client.world_mut();
        world.query::<(&Predicted, &Body)>().iter(world).count()
    }
}

impl EverstateGame {
    /// The number of the client's step, and how many steps it has replayed.
    fn counts(&self) -> [u64; 2] {
        let everstate = self.client.world().resource::<Everstate>();
        [everstate.step(), everstate.prediction_stats().map_or(0, |stats| stats.replayed_steps)]
    }
}

fn spawn_world(joined: On<ClientConnected>, mut commands: Commands) {
    for index in 0..ENTITIES {
        let mut entity = commands.spawn((Body::initial(index), Replicated));
        match index {
            0 => entity.insert((Moving, Player, Owner(joined.client))),
            1..PREDICTED_ENTITIES => entity.insert(Moving),
            _ => continue,
        };
    }
}

fn predict(added: On<Add<Moving>>, mut commands: Commands) {
    commands.entity(added.entity).insert(Predicted);
}

fn press_keys(
    scenario: Res<Scenario>,
    everstate: Res<Everstate>,
    mut keys: ResMut<LocalInput<Keys>>,
) {
    keys.0 = scenario.keys(everstate.step() as u32);
}

fn steer_player(mut players: Query<(&mut Body, &Input<Keys>)>) {
    for (mut body, keys) in &mut players {
        body.steer(**keys);
    }
}

/// One app's queues. A clone is another handle on them.
#[derive(Clone)]
struct Endpoint(Arc<Mutex<Queues>>);

struct Queues {
    inbox: VecDeque<TransportEvent>,
    outbox: Vec<TransportEvent>,
}

impl Endpoint {
    fn connected() -> Self {
        let inbox = [TransportEvent::Connected(ConnectionId(0))].into();
        Self(Arc::new(Mutex::new(Queues { inbox, outbox: Vec::new() })))
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().expect("a panic ends the benchmark")
    }
}

impl Transport for Endpoint {
    fn poll(&mut self) -> Option<TransportEvent> {
        self.queues().inbox.pop_front()
    }

    fn send_message(&mut self, to: ConnectionId, message: Bytes) {
        self.queues().outbox.push(TransportEvent::Message(to, message));
    }

    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes) {
        self.queues().outbox.push(TransportEvent::Datagram(to, datagram));
    }

    fn room(&self, _: ConnectionId) -> usize {
        usize::MAX
    }

    /// A client that is dropped falls behind, which fails the round's checks.
    fn disconnect(&mut self, _: ConnectionId, _: &str) {}
}
