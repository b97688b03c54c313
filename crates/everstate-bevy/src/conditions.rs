//! Run conditions, for `system.run_if(…)`.

use bevy_ecs::prelude::*;
use everstate::Role;

use crate::{Everstate, Status};

/// Whether the world has this status.
pub fn in_status(status: Status) -> impl FnMut(Res<'_, Everstate>) -> bool + Clone {
    move |everstate| everstate.status() == status
}

/// Whether this is a server or a host, and its world is open. The rules of the game run here.
pub fn has_authority(everstate: Res<'_, Everstate>) -> bool {
    everstate.status() == Status::Open && everstate.role().is_some_and(Role::is_authority)
}

/// Whether this is a client or a host, and its world is open. Input and presentation run here.
pub fn has_player(everstate: Res<'_, Everstate>) -> bool {
    everstate.status() == Status::Open && everstate.role() != Some(Role::Server)
}

/// Whether this frame ends with a tick. It is known from
/// [`EverstateSystems::Receive`](crate::EverstateSystems::Receive) on.
pub fn on_tick(everstate: Res<'_, Everstate>) -> bool {
    everstate.status() == Status::Open && everstate.is_tick
}
