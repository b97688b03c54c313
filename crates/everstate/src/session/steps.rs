//! The calls by which an adapter runs a game's fixed steps.

use std::{any::TypeId, fmt, marker::PhantomData, time::Duration};

use super::Side;
use crate::{
    ClientId, Handle, Stateful, Value,
    event::Event,
    ledger::Sink,
    net::ServerNet,
    prediction::{InputRefusal, Pace, Predictor, Smoother, Step, Timing},
    schema::{ComponentId, MAX_INPUT_SIZE},
    stateful::Fields,
    sync::{SendError, Stepping},
    value::Reader,
    world_state::WorldState,
};

/// A player's input for one step.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PlayerInput<I> {
    /// The input.
    pub value: I,
    /// Whether it is the step's own.
    pub timing: Timing,
    /// On a server, the moment that a remote player saw, for [`Steps::seen`].
    pub seen_at: Option<Duration>,
}

/// An open world's fixed steps: their inputs, and on a client their prediction.
///
/// An adapter makes the same calls on a server, a host and a client, and each does what its role needs. In each
/// frame, after it has received and before it ticks, the adapter:
///
/// 1. [samples](Self::sample) each type of input, and [agrees](Self::agree_on) on the pace;
/// 2. if the session [rolls back](Self::roll_back), runs steps until [`begin`](Self::begin) gives none, and
///    [ends the replay](Self::end_replay);
/// 3. runs the steps that are due, and [sends their inputs](Self::send_inputs);
/// 4. says which entities to [predict](Self::predict), and handles hooks and events;
/// 5. draws between [`show`](Self::show) and [`show_real`](Self::show_real).
///
/// To run a step, the adapter [begins](Self::begin) it, gives the game its [inputs](Self::input), and lets the game
/// simulate. A client then reports despawns and publishes all that has changed, and a host publishes what is
/// [smoothed](Self::is_smoothed). Next the adapter has the step's spawns [adopted](Self::adopt), publishes those on
/// a client, and [ends](Self::end) the step.
pub struct Steps<'a, E = ()> {
    pub(super) world: &'a mut WorldState,
    pub(super) side: &'a mut Side,
    pub(super) engine: PhantomData<fn() -> E>,
}

impl<E> fmt::Debug for Steps<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Steps").finish_non_exhaustive()
    }
}

/// The part that runs the steps.
enum Part<'a> {
    Client(Stepping<'a>),
    Server(&'a mut ServerNet),
}

impl<'a> Part<'a> {
    fn of(side: &'a mut Side) -> Option<Self> {
        match side {
            Side::Client(net) => net.stepping().map(Self::Client),
            Side::Authority(authority) => Some(Self::Server(&mut authority.net)),
        }
    }

    fn smoother(self) -> &'a mut Smoother {
        match self {
            Self::Client(client) => &mut client.predictor().smoother,
            Self::Server(net) => &mut net.steps.smoother,
        }
    }
}

impl<E> Steps<'_, E> {
    // A frame.

    /// Takes this frame's input of the local player, and clears its [taps](crate::Press::tap). The default replaces an
    /// input that is too large or not finite, and [`Event::SendFailed`] follows.
    pub fn sample<I: Value<E>>(&mut self, input: &mut I) {
        let sampler = match Part::of(self.side) {
            Some(Part::Client(client)) => &mut client.predictor().sampler,
            Some(Part::Server(net)) => &mut net.steps.sampler,
            None => return,
        };
        if let Some((name, refusal)) =
            sampler.sample(self.world.now, &self.world.ledger.tables.schema, input)
        {
            let name = name.to_owned();
            self.world.emit(Event::SendFailed(match refusal {
                InputRefusal::NotFinite => SendError::NotFinite { name },
                InputRefusal::TooLarge(size) => {
                    SendError::TooLarge { name, entity: None, size, limit: MAX_INPUT_SIZE }
                }
                InputRefusal::Unwritable(cause) => SendError::Unwritable { name, cause },
            }));
        }
    }

    /// Takes the engine's own pace. On a client, returns the pace to run at instead, which the server steers so that
    /// inputs arrive just in time.
    pub fn agree_on(&mut self, own: Pace) -> Option<Pace> {
        match Part::of(self.side)? {
            Part::Client(client) => {
                let predictor = client.predictor();
                predictor.set_timestep(own.timestep);
                predictor.pace()
            }
            Part::Server(net) => {
                net.steps.clock.pace = own;
                None
            }
        }
    }

    /// Has a client predict these entities, and no others but its own spawns. `fraction` is as for [`show`](Self::show).
    pub fn predict(
        &mut self,
        mut entities: impl Iterator<Item = Handle>,
        fraction: f32,
        sink: &mut dyn Sink,
    ) {
        if let Some(Part::Client(client)) = Part::of(self.side) {
            client.predict(&mut entities, fraction, &mut self.world.ledger, sink);
        }
    }

    /// Compares the server's latest state with a client's prediction. If they differ, puts the predicted entities
    /// back, and returns the [index](Step::index) of the step that they are now after.
    pub fn roll_back(&mut self, sink: &mut dyn Sink) -> Option<u64> {
        let Side::Client(net) = self.side else {
            return None;
        };
        net.roll_back(self.world, sink)
            .then(|| self.predictor().map(|predictor| predictor.simulated()))?
    }

    /// Like [`roll_back`](Self::roll_back), to before the step that has just run. If the replay gives another
    /// result, [`Event::Unrepeatable`] follows.
    pub fn repeat_step(&mut self, sink: &mut dyn Sink) -> Option<u64> {
        let Some(Part::Client(client)) = Part::of(self.side) else {
            return None;
        };
        client
            .repeat_step(&mut self.world.ledger, sink)
            .then(|| self.predictor().map(|predictor| predictor.simulated()))?
    }

    /// Cancels the spawns and the effects that a replay has not repeated, and smooths its corrections.
    pub fn end_replay(&mut self, sink: &mut dyn Sink) {
        if let Some(Part::Client(client)) = Part::of(self.side) {
            client.predictor().end_replay(&mut self.world.ledger, sink);
        }
        self.tell();
    }

    /// Sends a client's inputs, after the steps of a frame.
    pub fn send_inputs(&mut self) {
        if let Some(Part::Client(client)) = Part::of(self.side) {
            client.send_inputs(self.world.now, &self.world.ledger);
        }
        self.tell();
    }

    /// Gives each [smoothed](Self::is_smoothed) field the value to draw, at this fraction of the way from the last
    /// step to the next. The session keeps the real one. Nothing may be published until [`show_real`](Self::show_real).
    pub fn show(&mut self, fraction: f32, sink: &mut dyn Sink) {
        if let Some(part) = Part::of(self.side) {
            part.smoother().show(self.world.now, fraction, &mut self.world.ledger, sink);
        }
    }

    /// Gives the real values back. A float that the game has written meanwhile stays as it was written.
    pub fn show_real(&mut self, sink: &mut dyn Sink) {
        if let Some(part) = Part::of(self.side) {
            part.smoother().show_real(&mut self.world.ledger, sink);
        }
    }

    // A step.

    /// Begins a step that was due at this time. A client runs none while it is reconnecting, at the end of a replay,
    /// and while its input delay grows.
    pub fn begin(&mut self, due: Duration) -> Option<Step> {
        match Part::of(self.side)? {
            Part::Client(client) => client.begin(self.world.now, &mut self.world.ledger),
            Part::Server(net) => Some(net.begin_step(due, &mut self.world.ledger)),
        }
    }

    /// A client's input for the running step. The local player is [`ClientId::LOCAL`].
    pub fn input<I: Value<E> + Default>(&mut self, client: ClientId) -> PlayerInput<I> {
        let (input, timing, seen_at) = match Part::of(self.side) {
            Some(Part::Client(own)) => (own.predictor().input(), Timing::OnTime, None),
            Some(Part::Server(net)) => net.input(client),
            None => Default::default(),
        };
        let kinds = &self.world.ledger.tables.schema.inputs;
        let index = kinds.iter().position(|kind| kind.type_id == TypeId::of::<I>());
        let value = input
            .zip(index)
            .and_then(|(input, index)| Reader::new(input.values[index].get()).read().ok());
        PlayerInput { value: value.unwrap_or_default(), timing, seen_at }
    }

    /// On a client, whether an entity gets its input: the server has given it that entity itself, and not as a part.
    pub fn takes_input(&self, entity: Handle) -> bool {
        self.world
            .slot(entity)
            .is_some_and(|slot| self.world.ledger.tables.relations(slot).takes_input)
    }

    /// Takes the replicated entities that the running step has spawned. On a client this tracks them, and undoes
    /// what the step has done to whatever is not predicted.
    pub fn adopt(&mut self, spawned: &[Handle], sink: &mut dyn Sink) {
        match Part::of(self.side) {
            Some(Part::Client(client)) => client.adopt(spawned, &mut self.world.ledger, sink),
            Some(Part::Server(net)) => net.steps.adopt(spawned, &mut self.world.ledger),
            None => {}
        }
    }

    /// On a client, takes back a step's change of an entity's parent, after [`adopt`](Self::adopt).
    pub fn restore_parent(&mut self, entity: Handle, sink: &mut dyn Sink) {
        if let Some(Part::Client(client)) = Part::of(self.side) {
            client.restore_parent(entity, &self.world.ledger, sink);
        }
    }

    /// Ends a step, after [`adopt`](Self::adopt).
    pub fn end(&mut self, sink: &mut dyn Sink) {
        match Part::of(self.side) {
            Some(Part::Client(client)) => client.predictor().end_step(&mut self.world.ledger, sink),
            Some(Part::Server(net)) => net.steps.end(&mut self.world.ledger),
            None => {}
        }
    }

    // Interpolation and lag compensation.

    /// Whether a component has an interpolated field.
    pub fn is_interpolated(&self, component: ComponentId) -> bool {
        let schema = &self.world.ledger.tables.schema;
        schema.component(component).fields().any(|id| schema.field(id).blend.is_some())
    }

    /// Whether a component has a field that is both predicted and interpolated.
    pub fn is_smoothed(&self, component: ComponentId) -> bool {
        let schema = &self.world.ledger.tables.schema;
        schema.component(component).fields().any(|id| schema.field(id).is_smoothed())
    }

    /// On a server or a host, says whether it was a step that last changed an entity's interpolated fields. Clients
    /// then interpolate them by the times of steps, and not of ticks.
    #[inline]
    pub fn set_stepped(&mut self, entity: Handle, is_stepped: bool) {
        if let (Side::Authority(authority), Some(slot)) = (&mut *self.side, self.world.slot(entity))
        {
            authority.net.steps.set_stepped(slot, is_stepped, &mut self.world.ledger);
        }
    }

    /// Has a server or a host keep a component's recent values, for [`seen`](Self::seen).
    pub fn remember(&mut self, component: ComponentId) {
        if let Some(Part::Server(net)) = Part::of(self.side) {
            net.steps.hindsight.remember(component);
        }
    }

    /// An entity's component as clients showed it at the moment of an [input](PlayerInput::seen_at), or else as it was
    /// last published. Its fields that are not tracked have their defaults.
    pub fn seen<T: Stateful<E>>(&mut self, entity: Handle, at: Option<Duration>) -> Option<T> {
        let (mut value, component) = (T::default(), self.world.ledger.tables.schema.id_of::<T>()?);
        self.read_seen((entity, component), at, &mut value).map(|()| value)
    }

    #[inline(never)]
    fn read_seen(
        &self,
        (entity, component): (Handle, ComponentId),
        at: Option<Duration>,
        value: &mut dyn Fields<E>,
    ) -> Option<()> {
        let (tables, slot) = (
            &self.world.ledger.tables,
            self.world
                .slot(entity)
                .filter(|&slot| self.world.ledger.tables.has(slot, component))?,
        );
        for (index, field) in tables.schema.component(component).fields().enumerate() {
            let past = match (&*self.side, at) {
                (Side::Authority(authority), Some(time)) => {
                    authority.net.steps.hindsight.value_at(slot, field, time, tables)
                }
                _ => None,
            };
            let encoded =
                past.as_ref().map(|past| past.get()).or_else(|| tables.value(slot, field))?;
            _ = value.read(index, &mut Reader::new(encoded));
        }
        Some(())
    }

    fn predictor(&mut self) -> Option<&mut Predictor> {
        if let Some(Part::Client(client)) = Part::of(self.side) {
            Some(client.predictor())
        } else {
            None
        }
    }

    /// Turns what a client's steps have to tell the game into events.
    fn tell(&mut self) {
        if let Side::Client(net) = self.side {
            net.take_predictions(self.world);
        }
    }
}
