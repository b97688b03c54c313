//! Runs Bevy's fixed steps at the server's pace, and gives each the time that all peers share.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Time, Virtual};
use everstate::session::{Pace, Step};

/// The most steps that steering makes one frame run, whatever a server says.
const MAX_STEPS: u32 = 256;

#[derive(Default)]
pub(super) struct Pacing {
    /// The game's own timestep, while the server's is in its place.
    own_timestep: Option<Duration>,
    /// This frame's virtual time, while the fixed steps get a copy that has no delta.
    virtual_time: Option<Time<Virtual>>,
}

impl Pacing {
    /// The pace that the game has set, if it has fixed steps.
    pub(super) fn own(world: &World) -> Option<Pace> {
        let (fixed, time) =
            (world.get_resource::<Time<Fixed>>()?, world.get_resource::<Time<Virtual>>()?);
        Some(Pace::new(fixed.timestep(), time.effective_speed_f64()))
    }

    /// Makes this frame's steps go at `pace`, or at the game's own if there is none. Nothing else of the game goes
    /// faster or slower, and a game that is paused takes no steps.
    pub(super) fn steer(&mut self, world: &mut World, own: Pace, pace: Option<Pace>) {
        let Some(pace) = pace else {
            return self.release(world);
        };
        let time = *world.resource::<Time<Virtual>>();
        let mut fixed = world.resource_mut::<Time<Fixed>>();
        self.own_timestep.get_or_insert(fixed.timestep());
        fixed.set_timestep(pace.timestep);
        if own.speed > 0.0 {
            let steps = time.delta().div_duration_f64(pace.timestep) * pace.speed / own.speed;
            fixed.accumulate_overstep(pace.timestep.mul_f64(steps.min(MAX_STEPS.into())));
            world.resource_mut::<Time<Virtual>>().advance_by(Duration::ZERO);
            self.virtual_time = Some(time);
        }
    }

    /// Gives the rest of the frame its virtual time back, with any pause or speed that a step has set.
    pub(super) fn end_steps(&mut self, world: &mut World) {
        if let Some(mut time) = self.virtual_time.take() {
            *time.context_mut() = *world.resource::<Time<Virtual>>().context();
            *world.resource_mut::<Time<Virtual>>() = time;
            *world.resource_mut::<Time>() = time.as_generic();
        }
    }

    pub(super) fn release(&mut self, world: &mut World) {
        if let Some(timestep) = self.own_timestep.take() {
            world.resource_mut::<Time<Fixed>>().set_timestep(timestep);
        }
    }
}

/// How long before the start of this frame the running step was due, on the clock.
pub(super) fn lateness(world: &World) -> Duration {
    let speed = Pacing::own(world).map_or(1.0, |pace| pace.speed.max(0.001));
    world
        .get_resource::<Time<Fixed>>()
        .map_or(Duration::ZERO, |fixed| fixed.overstep().div_f64(speed))
}

/// How far this frame is from the last step to the next, from 0 to 1.
pub(super) fn fraction(world: &World) -> f32 {
    world.get_resource::<Time<Fixed>>().map_or(1.0, |fixed| fixed.overstep_fraction())
}

/// Runs `work` with a `Time` that counts the server's steps.
pub(super) fn with_time_of(world: &mut World, step: Step, work: impl FnOnce(&mut World)) {
    let Some((before, fixed)) =
        world.get_resource::<Time>().copied().zip(world.get_resource::<Time<Fixed>>())
    else {
        return work(world);
    };
    let (mut time, timestep) = (Time::<()>::default(), fixed.timestep());
    time.set_wrap_period(before.wrap_period());
    let start = u64::try_from(timestep.as_nanos() * u128::from(step.number.saturating_sub(1)));
    // Bevy cannot wrap a time of more than 2³² periods.
    time.advance_to(
        Duration::from_nanos(start.unwrap_or(0)).min(before.wrap_period().saturating_mul(u32::MAX)),
    );
    time.advance_by(timestep);
    *world.resource_mut::<Time>() = time;
    work(world);
    *world.resource_mut::<Time>() = before;
}
