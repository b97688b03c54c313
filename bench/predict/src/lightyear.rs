//! The workload on lightyear.

use std::{mem, time::Instant};

use bevy::{ecs::entity::MapEntities, prelude::*, state::app::StatesPlugin};
use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};
use lightyear::{
    crossbeam::CrossbeamIo,
    input::{
        client::{ClientInputPlugin, InputSystems},
        config::InputConfig,
        input_message::{InputMessage, InputTarget},
        native::prelude::{ActionState, InputMarker, NativeStateSequence},
        server::{InputValidationAppExt, ServerInputPlugin},
    },
    prelude::{
        client::{ClientPlugins, RawClient},
        server::{RawServer, ServerPlugins},
        *,
    },
};
use mock_instant::global::MockClock;
use postcard::ser_flavors::Size;

use crate::{
    delay::DelayLine,
    game::{FrameReport, Game},
    workload::{
        Body, ENTITIES, Keys, Moving, PREDICTED_ENTITIES, Player, STEP, STEPS_PER_SEND, Scenario,
        headless_app, move_bodies, nudge_bodies,
    },
};

/// The link's delay each way, in frames. The client runs ahead of the server by a margin of
/// lightyear's own, so a rollback replays more steps than a round trip has.
const DELAY_FRAMES: u32 = 4;

/// The client sends input once in this many steps.
const STEPS_PER_INPUT_MESSAGE: u32 = 2;

/// The least redundancy at which an input message covers a round trip. For each unit of
/// redundancy, lightyear repeats the steps of one send interval and one step more.
const PACKET_REDUNDANCY: u16 = (2 * DELAY_FRAMES).div_ceil(STEPS_PER_INPUT_MESSAGE + 1) as u16;

type KeySequence = NativeStateSequence<Keys>;

impl MapEntities for Keys {
    fn map_entities<M: EntityMapper>(&mut self, _mapper: &mut M) {}
}

/// lightyear's mock clock is global to the process, so only one game may run at a time.
pub(crate) struct LightyearGame {
    server: App,
    client: App,
    to_server: Relay,
    to_client: Relay,
}

impl Game for LightyearGame {
    fn new(scenario: Scenario) -> Self {
        let (client_sender, to_server, server_receiver) = Relay::new();
        let (server_sender, to_client, client_receiver) = Relay::new();
        Self {
            server: server_app(scenario, CrossbeamIo::new(server_sender, server_receiver)),
            client: client_app(scenario, CrossbeamIo::new(client_sender, client_receiver)),
            to_server,
            to_client,
        }
    }

    fn frame(&mut self) -> FrameReport {
        MockClock::advance(STEP);

        let sent_bytes = self.to_server.carry();
        self.to_client.carry();
        self.server.update();

        let tick_before = self.client.world().resource::<LocalTimeline>().tick();
        let start = Instant::now();
        self.client.update();
        let client_time = start.elapsed();

        let client = self.client.world_mut();
        let tick = client.resource::<LocalTimeline>().tick();
        let metrics = mem::take(&mut *client.resource_mut::<PredictionMetrics>());
        let InputBytes(input_bytes) = mem::take(&mut *self.server.world_mut().resource_mut());
        FrameReport {
            client_time,
            new_steps: (tick - tick_before).max(0).unsigned_abs(),
            replayed_steps: metrics.rollback_ticks,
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
        world.query::<(&Predicted, &PredictionHistory<Body>)>().iter(world).count()
    }
}

/// Carries one direction of the link, outside the apps' updates.
struct Relay {
    source: Receiver<Bytes>,
    delay: DelayLine<Bytes>,
    destination: Sender<Bytes>,
}

impl Relay {
    /// Returns the relay, between the channel ends of the sending app and the receiving app.
    fn new() -> (Sender<Bytes>, Self, Receiver<Bytes>) {
        let (sender, source) = crossbeam_channel::unbounded();
        let (destination, receiver) = crossbeam_channel::unbounded();
        // A packet has already waited one frame in its channel when `carry` takes it.
        let delay = DelayLine::new(DELAY_FRAMES - 1);
        (sender, Self { source, delay, destination }, receiver)
    }

    /// Returns the bytes that were sent since the last call.
    fn carry(&mut self) -> usize {
        let sent: Vec<_> = self.source.try_iter().collect();
        let sent_bytes = sent.iter().map(Bytes::len).sum();
        for packet in self.delay.advance(sent) {
            self.destination.send(packet).expect("the receiving app keeps its end of the link");
        }
        sent_bytes
    }
}

fn server_app(scenario: Scenario, io: CrossbeamIo) -> App {
    let mut app = headless_app(scenario);
    app.add_plugins((StatesPlugin, ServerPlugins { tick_duration: STEP }))
        .add_plugins((ServerInputPlugin::<KeySequence>::default(), register_components))
        .insert_resource(ReplicationMetadata::new(STEP * STEPS_PER_SEND))
        .init_resource::<InputBytes>()
        .add_input_validator(count_input_bytes)
        .add_systems(FixedUpdate, (steer_player, move_bodies, nudge_bodies).chain());
    app.finish();
    app.cleanup();

    let world = app.world_mut();
    let endpoint = world.spawn((RawServer, Linked)).id();
    let link = world.spawn((LinkOf { endpoint }, ReplicationSender, io)).id();
    world.trigger(LinkStart { entity: link });
    world.flush();
    spawn_bodies(world, link);
    app
}

fn spawn_bodies(world: &mut World, client_link: Entity) {
    for index in 0..ENTITIES {
        let mut entity =
            world.spawn((Body::initial(index), Replicate::to_clients(NetworkTarget::All)));
        if index < PREDICTED_ENTITIES {
            entity.insert((Moving, PredictionTarget::to_clients(NetworkTarget::All)));
        }
        if index == 0 {
            let control = ControlledBy { owner: client_link, lifetime: Lifetime::SessionBased };
            entity.insert((Player, control));
        }
    }
}

fn client_app(scenario: Scenario, io: CrossbeamIo) -> App {
    let input_config = InputConfig {
        send_interval: STEP * STEPS_PER_INPUT_MESSAGE,
        packet_redundancy: PACKET_REDUNDANCY,
        ..default()
    };
    // The client gets no other player's input, so only state can cause a rollback.
    let rollback_policy = RollbackPolicy { input: RollbackMode::Disabled, ..default() };

    let mut app = headless_app(scenario);
    // `InputPlugin` would add the server's input systems too, which a client-only build lacks.
    app.add_plugins((StatesPlugin, ClientPlugins { tick_duration: STEP }))
        .add_plugins((ClientInputPlugin::<KeySequence>::new(input_config), register_components))
        .insert_resource(PredictionManager { rollback_policy, ..default() })
        .add_observer(take_control)
        .add_systems(FixedPreUpdate, press_keys.in_set(InputSystems::WriteClientInputs))
        .add_systems(FixedUpdate, (steer_player, move_bodies).chain());
    app.finish();
    app.cleanup();

    let world = app.world_mut();
    let link = world.spawn((RawClient, ReplicationReceiver, io)).id();
    world.trigger(Connect { entity: link });
    app
}

fn register_components(app: &mut App) {
    app.component::<Body>().replicate().predict();
    app.component::<Moving>().replicate_once();
    app.component::<Player>().replicate_once();
}

fn take_control(added: On<Add<Controlled>>, mut commands: Commands) {
    commands.entity(added.entity).insert(InputMarker::<Keys>::default());
}

/// In a replayed step, lightyear replaces these keys with the ones that it buffered.
fn press_keys(
    scenario: Res<Scenario>,
    timeline: Res<LocalTimeline>,
    mut players: Query<&mut ActionState<Keys>, With<InputMarker<Keys>>>,
) {
    for mut keys in &mut players {
        keys.0 = scenario.keys(timeline.tick().0);
    }
}

fn steer_player(mut players: Query<(&mut Body, &ActionState<Keys>)>) {
    for (mut body, keys) in &mut players {
        body.steer(keys.0);
    }
}

/// The bytes of the input messages that the server received in this frame.
#[derive(Resource, Default)]
struct InputBytes(usize);

fn count_input_bytes(
    mut receivers: Query<&mut MessageReceiver<InputMessage<KeySequence>>>,
    mut bytes: ResMut<InputBytes>,
) {
    for mut receiver in &mut receivers {
        receiver.retain_messages(|message| {
            bytes.0 += encoded_size(message.clone());
            true
        });
    }
}

/// The size that a received message had on the link.
///
/// lightyear encodes with postcard. Its client sets the top bit of each entity that it has mapped,
/// which lengthens the entity's encoding, and its server clears that bit.
fn encoded_size(mut message: InputMessage<KeySequence>) -> usize {
    for input in &mut message.inputs {
        if let InputTarget::Entity(entity) = &mut input.target {
            *entity = Entity::from_bits(entity.to_bits() | (1 << 63));
        }
    }
    postcard::serialize_with_flavor(&message, Size::default())
        .expect("a message that was decoded can be encoded")
}
