//! A Bevy state that is a part of the world: a tracked resource that is kept equal to it.

use std::any::type_name;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_state::state::{
    FreelyMutableState, NextState, State, StateTransition, StateTransitionEvent,
    StateTransitionSystems::{DependentTransitions, ExitSchedules},
};
use bevy_utils::prelude::ShortName;
use everstate::{__private::Declaration, Role, Stateful, Value, session::Status, value::Types};

use crate::{Bevy, Everstate, ReadError, Reader, Writer, ecs::states::Changing, engine};

/// The world's value of the state `S`. Its name is `State<S>`.
#[derive(Resource, Default)]
pub(super) struct WorldState<S: FreelyMutableState>(S);

/// The world's value that the app's state was last equal to, with the number of that world.
#[derive(Resource)]
struct Agreed<S: FreelyMutableState>(Option<(usize, S)>);

impl<S: FreelyMutableState + Value<Bevy> + Default> Stateful<Bevy> for WorldState<S> {
    const FIELDS: usize = 1;
    const TRACKS_ALL: bool = true;

    fn declare() -> Declaration {
        let field = engine::field_of(".value", S::describe(&mut Types::default()));
        engine::declaration(&ShortName::of::<State<S>>().to_string(), vec![field])
    }

    fn write_field(&self, _: usize, writer: &mut Writer<'_>) {
        writer.write(&self.0);
    }

    fn read_field(&mut self, _: usize, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        reader.read().map(|state| self.0 = state)
    }
}

#[track_caller]
pub(super) fn install<S: FreelyMutableState + Default>(app: &mut App) {
    assert!(
        app.world().contains_resource::<Messages<StateTransitionEvent<S>>>(),
        "call `init_state::<{0}>()` or `add_sub_state::<{0}>()` before `track_state`",
        ShortName::of::<S>()
    );
    if !app.world().contains_resource::<Agreed<S>>() {
        let lead = (forget::<S>, lead::<S>).after(DependentTransitions).before(ExitSchedules);
        app.insert_resource(Agreed::<S>(None))
            .add_systems(StateTransition, (follow::<S>.before(DependentTransitions), lead));
    }
}

/// The number of the open world.
fn open_world(everstate: Option<&Everstate>) -> Option<usize> {
    everstate.filter(|own| own.status == Status::Open).map(|own| own.saved.len())
}

/// Moves the app to the world's state, if a load or the server has changed that.
fn follow<S: FreelyMutableState>(
    everstate: Option<Res<'_, Everstate>>,
    own: Res<'_, WorldState<S>>,
    mut agreed: ResMut<'_, Agreed<S>>,
    mut next: ResMut<'_, NextState<S>>,
    mut changing: If<ResMut<'_, Changing>>,
) {
    let Some(world) = open_world(everstate.as_deref()) else {
        return;
    };
    let (now, is_client) =
        (Some((world, own.0.clone())), everstate.is_some_and(|own| own.role == Some(Role::Client)));
    let is_asked_for = match &*next {
        NextState::Unchanged => false,
        NextState::PendingIfDifferent(state) => *state != own.0,
        NextState::Pending(_) => true,
    };
    if is_asked_for && !is_client {
        agreed.0 = now;
        changing.world_states.push(type_name::<S>());
    } else if is_asked_for || agreed.0 != now {
        next.set_if_different(own.0.clone());
    }
}

/// Forgets a sub-state that has ended with a change of the world's own states, so that it starts afresh the next time.
/// One that ends with another state, such as a menu's, keeps its value and its entities.
fn forget<S: FreelyMutableState + Default>(
    mut transitions: MessageReader<'_, '_, StateTransitionEvent<S>>,
    mut own: ResMut<'_, WorldState<S>>,
    mut changing: If<ResMut<'_, Changing>>,
) {
    let last = transitions.read().last();
    let has_ended = last.is_some_and(|last| last.exited.is_some() && last.entered.is_none());
    if has_ended && !changing.world_states.is_empty() {
        own.0 = S::default();
        changing.world_states.push(type_name::<S>());
    }
}

/// Gives the world the app's state, unless that has yet to follow, as a sub-state does that does not exist.
fn lead<S: FreelyMutableState>(
    everstate: Option<Res<'_, Everstate>>,
    state: Option<Res<'_, State<S>>>,
    mut own: ResMut<'_, WorldState<S>>,
    mut agreed: ResMut<'_, Agreed<S>>,
) {
    let Some((world, state)) = open_world(everstate.as_deref()).zip(state) else {
        return;
    };
    let is_authority = everstate.and_then(|own| own.role).is_some_and(Role::is_authority);
    if is_authority && own.0 != *state.get() && agreed.0 == Some((world, own.0.clone())) {
        own.0 = state.get().clone();
    }
    agreed.0 = (own.0 == *state.get()).then(|| (world, own.0.clone()));
}
