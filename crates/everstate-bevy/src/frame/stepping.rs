//! Drives the session's fixed steps from Bevy's, with a client's replays before them and smoothing after.

use std::mem;

use bevy_app::{FixedMainScheduleOrder, MainScheduleOrder, prelude::*};
use bevy_ecs::{change_detection::Tick, prelude::*, schedule::ScheduleLabel};
use everstate::{
    Role,
    session::{Pace, Sink, Status, Step, Steps},
};

use super::{
    pacing::{self, Pacing},
    settling,
};
use crate::{
    Bevy, Everstate, apply,
    ecs::{
        inputs::Inputs,
        rollback::{Rollbacks, Unborn},
        touched::Touched,
        unfiltered,
    },
    engine::{entity, handle},
    info::with_open_world,
    open_world::OpenWorld,
    prediction::{Predicted, ReadInput, Simulate},
    report::{self, stepping},
};

/// The schedules that put the plugin's work between Bevy's own.
#[derive(ScheduleLabel, Debug, Clone, PartialEq, Eq, Hash)]
enum Between {
    FixedPreUpdateAndFixedUpdate,
    UpdateAndPostUpdate,
    PostUpdateAndLast,
}

#[derive(Resource)]
pub(crate) struct Stepping {
    pacing: Pacing,
    predicted: QueryState<Entity, With<Predicted>>,
    /// The change tick before this frame's steps.
    span_start: Option<Tick>,
    has_stepped: bool,
    can_smooth: bool,
    is_showing: bool,
    /// Whether a client runs each step twice, as the test kit's self-check.
    pub(crate) repeats_steps: bool,
}

pub(crate) fn install(app: &mut App) {
    let world = app.world_mut();
    world.register_disabling_component::<Unborn>();
    let predicted = unfiltered(world);
    let (pacing, span_start, has_stepped, can_smooth, is_showing, repeats_steps) =
        Default::default();
    world.insert_resource(Stepping {
        pacing,
        predicted,
        span_start,
        has_stepped,
        can_smooth,
        is_showing,
        repeats_steps,
    });
    world
        .resource_mut::<FixedMainScheduleOrder>()
        .insert_after(FixedPreUpdate, Between::FixedPreUpdateAndFixedUpdate);
    let mut order = world.resource_mut::<MainScheduleOrder>();
    order.insert_before(PostUpdate, Between::UpdateAndPostUpdate);
    order.insert_after(PostUpdate, Between::PostUpdateAndLast);

    use RunFixedMainLoopSystems::{AfterFixedMainLoop, BeforeFixedMainLoop, FixedMainLoop};
    app.add_systems(
        RunFixedMainLoop,
        before_steps.after(BeforeFixedMainLoop).before(FixedMainLoop),
    )
    .add_systems(Between::FixedPreUpdateAndFixedUpdate, step)
    .add_systems(RunFixedMainLoop, after_steps.after(FixedMainLoop).before(AfterFixedMainLoop));
}

/// Adds the systems that smooth, for the first world that predicts. Other games do not pay for two more schedules.
pub(super) fn install_smoothing(world: &mut World) {
    if !mem::replace(&mut world.resource_mut::<Stepping>().can_smooth, true) {
        world
            .resource_mut::<Schedules>()
            // A host's `Update` has rules of the game, which have to see what they would on a dedicated server.
            .add_systems(Between::UpdateAndPostUpdate, |world: &mut World| show(world, Role::Host))
            .add_systems(Between::PostUpdateAndLast, show_real);
    }
}

/// The role in a world that is open, and whether its game predicts.
fn role(world: &World) -> Option<(Role, bool)> {
    let everstate = world.resource::<Everstate>();
    everstate
        .role
        .filter(|_| everstate.status == Status::Open)
        .map(|role| (role, everstate.predicts))
}

fn with_steps<R>(
    world: &mut World,
    work: impl FnOnce(&mut World, &mut Steps<'_, Bevy>) -> R,
) -> Option<R> {
    with_open_world(world, |world, open| Some(work(world, &mut open.session.steps()?)))?
}

fn with_sink<R>(
    world: &mut World,
    open: &mut OpenWorld,
    work: impl FnOnce(&mut Steps<'_, Bevy>, &mut dyn Sink) -> R,
) -> Option<R> {
    apply::with_sink(world, open, |session, sink| Some(work(&mut session.steps()?, sink)))
}

fn with_pacing(world: &mut World, work: impl FnOnce(&mut World, &mut Pacing)) {
    let mut pacing = mem::take(&mut world.resource_mut::<Stepping>().pacing);
    work(world, &mut pacing);
    world.resource_mut::<Stepping>().pacing = pacing;
}

fn before_steps(world: &mut World) {
    if let Some(own) = Pacing::own(world) {
        begin_frame(world, own);
    }
    if role(world) == Some((Role::Client, true)) {
        let rolled_back = with_open_world(world, |world, open| {
            settling::report_touched(world, open);
            with_sink(world, open, |steps, sink| steps.roll_back(sink))?
        });
        rolled_back.flatten().into_iter().for_each(|index| replay(world, index));
    }
}

/// Takes the player's input, and sets the pace of this frame's steps.
fn begin_frame(world: &mut World, own: Pace) {
    if role(world).is_some_and(|(role, _)| role != Role::Server) {
        let _ = world.try_run_schedule(ReadInput);
    }
    let has_player = role(world).is_some_and(|(role, _)| role != Role::Server);
    let pace = with_steps(world, |world, steps| {
        if has_player {
            Inputs::sample(world, steps);
        }
        steps.agree_on(own)
    });
    with_pacing(world, |world, pacing| pacing.steer(world, own, pace.flatten()));
    let start = world.increment_change_tick();
    world.resource_mut::<Stepping>().span_start = Some(start);
}

/// Runs the steps after the one with this index again.
fn replay(world: &mut World, index: u64) {
    Rollbacks::restore(world, index);
    while run_step(world, Role::Client).is_some() {}
    with_open_world(world, |world, open| {
        with_sink(world, open, |steps, sink| steps.end_replay(sink))
    });
    super::follow_up(world);
}

fn step(world: &mut World) {
    match role(world) {
        None | Some((Role::Client, false)) => {}
        Some((Role::Client, true)) => {
            let has_run = run_step(world, Role::Client).is_some();
            let mut own = world.resource_mut::<Stepping>();
            own.has_stepped = true;
            if has_run && own.repeats_steps {
                let rolled_back = with_open_world(world, |world, open| {
                    with_sink(world, open, |steps, sink| steps.repeat_step(sink))?
                });
                rolled_back.flatten().into_iter().for_each(|index| replay(world, index));
            }
        }
        Some((role, _)) => _ = run_step(world, role),
    }
}

fn run_step(world: &mut World, role: Role) -> Option<Step> {
    let step = with_open_world(world, |world, open| {
        match role {
            Role::Client => settling::report_touched(world, open),
            _ => report::step(world, open, |world, reporter| {
                stepping::remember(world, reporter, role == Role::Host)
            }),
        }
        let due = open.frame_at.saturating_sub(pacing::lateness(world));
        let mut steps = open.session.steps()?;
        let step = steps.begin(due)?;
        Inputs::give(world, &mut steps, role.is_authority());
        Some(step)
    })??;
    if role == Role::Client {
        Rollbacks::before_step(world, step);
    }
    let (since, noted) = (world.increment_change_tick(), world.resource::<Touched>().noted().len());
    world.resource_mut::<Everstate>().is_replaying = step.is_replay;
    pacing::with_time_of(world, step, |world| _ = world.try_run_schedule(Simulate));
    world.flush();
    world.resource_mut::<Everstate>().is_replaying = false;
    let spawned = stepping::spawned(world, since, noted);
    let moved = if role == Role::Client {
        world.resource::<Touched>().moves().to_vec()
    } else {
        Vec::new()
    };
    with_open_world(world, |world, open| {
        match role {
            Role::Client => {
                Rollbacks::after_step(world);
                settling::report_touched(world, open);
                report::step(world, open, |world, reporter| {
                    stepping::sweep_all(world, reporter, since)
                });
            }
            Role::Host => report::step(world, open, |world, reporter| {
                stepping::sweep_smoothed(world, reporter, since)
            }),
            _ => {}
        }
        with_sink(world, open, |steps, sink| {
            steps.adopt(&spawned, sink);
            moved.into_iter().for_each(|child| steps.restore_parent(handle(child), sink));
        });
        if role == Role::Client && !spawned.is_empty() {
            spawned.iter().for_each(|&spawn| world.resource_mut::<Touched>().entity(entity(spawn)));
            settling::report_touched(world, open);
        }
        with_sink(world, open, |steps, sink| steps.end(sink));
    });
    Some(step)
}

fn after_steps(world: &mut World) {
    with_pacing(world, |world, pacing| pacing.end_steps(world));
    let mut own = world.resource_mut::<Stepping>();
    let (span_start, has_stepped) = (own.span_start.take(), mem::take(&mut own.has_stepped));
    if let Some(start) = span_start {
        end_span(world, start);
    }
    if role(world) == Some((Role::Client, true)) {
        let predicted = world.resource_scope(|world, mut own: Mut<'_, Stepping>| {
            Vec::from_iter(own.predicted.iter(world).map(handle))
        });
        let fraction = pacing::fraction(world);
        with_open_world(world, |world, open| {
            with_sink(world, open, |steps, sink| {
                steps.send_inputs();
                steps.predict(predicted.into_iter(), fraction, sink);
            })
        });
        match has_stepped {
            true => super::follow_up(world),
            false => super::announce_events(world),
        }
        show(world, Role::Client);
    }
}

/// Gives smoothed fields the values to draw, if this process has the given role.
fn show(world: &mut World, wanted: Role) {
    if role(world) == Some((wanted, true)) {
        world.resource_mut::<Stepping>().is_showing = true;
        let fraction = pacing::fraction(world);
        overlay(world, |steps, sink| steps.show(fraction, sink));
    }
}

/// Gives smoothed fields their real values back, before anything is published.
pub(super) fn show_real(world: &mut World) {
    if mem::take(&mut world.resource_mut::<Stepping>().is_showing) {
        overlay(world, |steps, sink| steps.show_real(sink));
    }
}

fn overlay(world: &mut World, work: impl FnOnce(&mut Steps<'_, Bevy>, &mut dyn Sink)) {
    let start = world.increment_change_tick();
    with_open_world(world, |world, open| with_sink(world, open, work));
    // Only what has moved in a step is smoothed, so these writes say nothing else about it.
    end_span(world, start);
}

fn end_span(world: &mut World, start: Tick) {
    if role(world).is_some_and(|(role, _)| role.is_authority()) {
        with_open_world(world, |world, open| {
            report::step(world, open, |world, reporter| stepping::end_span(world, reporter, start))
        });
    }
}
