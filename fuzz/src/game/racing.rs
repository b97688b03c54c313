//! A game of fixed steps, whose clients send inputs and predict their runners.

use std::{sync::LazyLock, time::Duration};

use everstate::{
    Handle, Press, Stateful, Value,
    session::{Event, Load, Marks, Pace, PlayerInput, Sink},
};

use crate::engine::{Build, FRAME, Node, World};

pub(crate) static BUILD: LazyLock<Build> = LazyLock::new(|| {
    let mut build = Build::default();
    build.component::<Runner>();
    build.component::<Trap>();
    build.registry.register_input::<Keys>().unwrap();
    build.registry.register_input::<Aim>().unwrap();
    build
});

const TIMESTEP: Duration = FRAME.checked_div(2).unwrap();

/// The default of `Settings::max_lag_compensation`.
const MAX_LAG: Duration = Duration::from_millis(500);

#[derive(Stateful, Default)]
pub(crate) struct Runner {
    #[sync(predict, interpolate)]
    position: f32,
    #[persist]
    #[sync(predict)]
    pub(crate) jumps: u32,
}

/// Marks the entity that no client is sent.
#[derive(Stateful, Default)]
#[persist]
struct Trap;

/// An input whose size varies.
#[derive(Value, Default)]
#[value(engine = ())]
struct Keys {
    jump: Press,
    stick: f32,
    target: Option<Handle>,
    shout: String,
    route: Vec<(u8, f64)>,
}

/// An input of a fixed size.
#[derive(Value, Default)]
struct Aim {
    fire: Press,
    angle: f32,
}

const SHOUT: &str = "go";

pub(crate) fn populate(node: &mut Node) {
    let pacer = node.spawn();
    node.world.insert(pacer, Runner::default());
    let trap = node.world.reserve();
    node.session.track(trap, Marks::PERSISTENT);
    node.world.insert(trap, Trap);
    node.session.steps().unwrap().remember(BUILD.id::<Runner>());
}

pub(crate) fn handle(node: &mut Node, event: Event) {
    if let Event::ClientConnected { client, account, .. } = event
        && !account.is_empty()
    {
        let equip: fn(&mut World, Handle) = |world, player| world.insert(player, Runner::default());
        node.session.load(Load::new(account).for_client(client).or_create(Box::new(equip)));
    }
}

fn run(world: &mut World, entity: Handle, keys: &Keys) {
    if let Some(runner) = world.get_mut::<Runner>(entity) {
        runner.position += keys.stick.clamp(-1.0, 1.0);
        runner.jumps += u32::from(keys.jump.just_pressed());
    }
}

/// Runs a server's steps of one frame, and checks each input that they get.
pub(crate) fn run_world(node: &mut Node, _frame: u16) {
    let mut clients = Vec::from_iter(node.session.clients());
    clients.sort();
    let players = Vec::from_iter(clients.iter().map(|&client| node.session.player(client)));
    let (pacer, trap) = (node.world.with::<Runner>()[0], node.world.with::<Trap>()[0]);
    let mut steps = node.session.steps().unwrap();
    steps.agree_on(Pace::new(TIMESTEP, 1.0));
    for due in [node.now - TIMESTEP, node.now] {
        steps.begin(due).unwrap();
        for (index, (&client, &player)) in clients.iter().zip(&players).enumerate() {
            let PlayerInput { value: keys, seen_at, .. } = steps.input::<Keys>(client);
            assert!(keys.stick.is_finite() && keys.route.iter().all(|leg| leg.1.is_finite()));
            assert!(steps.input::<Aim>(client).value.angle.is_finite());
            assert_ne!(keys.target, Some(trap), "an input names what its client cannot see");
            // The first client is the honest one.
            assert!(index > 0 || ["", SHOUT].contains(&&*keys.shout), "inputs have changed hands");
            if let Some(seen_at) = seen_at {
                let (earliest, latest) = (due.saturating_sub(MAX_LAG + FRAME), due + FRAME);
                assert!((earliest..=latest).contains(&seen_at), "{seen_at:?} at {due:?}");
            }
            assert!(steps.seen::<Runner>(pacer, seen_at).is_none_or(|r| r.position.is_finite()));
            if let Some(player) = player {
                run(&mut node.world, player, &keys);
            }
        }
        run(&mut node.world, pacer, &Keys { stick: 1.0, ..Keys::default() });
        steps.adopt(&[], &mut node.world);
        steps.end(&mut node.world);
    }
    steps.set_stepped(pacer, true);
}

/// Runs a client's steps of one frame, after a replay if it has been corrected.
pub(crate) fn run_player(node: &mut Node, frame: u16) {
    let runners = node.world.with::<Runner>();
    let own = Vec::from_iter(runners.iter().copied().filter(|&one| node.session.is_owned(one)));
    let Some(mut steps) = node.session.steps() else { return };
    let (mut keys, mut aim) = (Keys { stick: 0.5, ..Keys::default() }, Aim::default());
    keys.jump.set(frame.is_multiple_of(3));
    aim.fire.set(frame % 4 == 1);
    if frame.is_multiple_of(2) {
        (keys.target, keys.shout) = (runners.first().copied(), SHOUT.into());
        (keys.route, aim.angle) = (vec![(1, 2.0)], frame.into());
    }
    steps.sample(&mut keys);
    steps.sample(&mut aim);
    steps.agree_on(Pace::new(TIMESTEP, 1.0));
    if steps.roll_back(&mut node.world).is_some() {
        while predict_step(node, &own) {}
        node.session.steps().unwrap().end_replay(&mut node.world);
    }
    for _ in 0..2 {
        predict_step(node, &own);
    }
    let mut steps = node.session.steps().unwrap();
    steps.send_inputs();
    steps.predict(own.into_iter(), 0.0, &mut node.world);
}

/// Returns whether the session had a step to run.
fn predict_step(node: &mut Node, own: &[Handle]) -> bool {
    let mut steps = node.session.steps().unwrap();
    if steps.begin(node.now).is_none() {
        return false;
    }
    let keys = steps.input::<Keys>(everstate::ClientId::LOCAL).value;
    for &entity in own {
        run(&mut node.world, entity, &keys);
    }
    node.publish();
    let mut steps = node.session.steps().unwrap();
    steps.adopt(&[], &mut node.world);
    steps.end(&mut node.world);
    true
}
