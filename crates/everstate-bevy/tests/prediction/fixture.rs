//! A small shooter, and ways to look at it.

use std::time::Duration;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Time};
use everstate_bevy::{
    prediction::PredictionStats,
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};
use glam::Vec2;

/// A player's speed, and a bullet's.
pub(crate) const WALK: f32 = 5.0;
pub(crate) const FLIGHT: f32 = 20.0;
pub(crate) const STEP: f32 = 1.0 / 64.0;

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
pub(crate) struct Body {
    #[persist]
    #[sync(predict, interpolate, precision = 0.0005)]
    pub(crate) position: Vec2,
}

#[derive(Value, Default, Debug, Clone)]
pub(crate) struct Keys {
    pub(crate) walk: Vec2,
    pub(crate) aim: Vec2,
    pub(crate) hop: Press,
    pub(crate) fire: Press,
    pub(crate) target: Option<Entity>,
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[require(Body)]
pub(crate) struct Player {
    #[persist]
    #[sync(predict, event = Hopped(old, new))]
    pub(crate) hops: u32,
    /// How many bullets a shot has, and for how many steps each flies.
    #[sync]
    pub(crate) barrels: u8,
    #[sync]
    pub(crate) range: u32,
}

impl Player {
    pub(crate) fn armed() -> Self {
        Self { hops: 0, barrels: 1, range: 200 }
    }
}

/// Only the server has this, so a client cannot know that its shots will be refused.
#[derive(Component)]
pub(crate) struct Jammed;

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[sync(predict)]
pub(crate) struct Bullet {
    pub(crate) velocity: Vec2,
    pub(crate) steps_left: u32,
}

#[derive(Value, NetMessage, Debug, Clone, PartialEq)]
pub(crate) struct Bang;

fn walk(mut players: Query<(&mut Body, &Input<Keys>)>, time: Res<Time>) {
    for (mut body, keys) in &mut players {
        body.position += keys.walk.clamp_length_max(1.0) * WALK * time.delta_secs();
    }
}

fn hop(mut players: Query<(Entity, &mut Player, &Input<Keys>)>, mut hooks: Hooks) {
    for (entity, mut player, _) in players.iter_mut().filter(|(_, _, keys)| keys.hop.just_pressed())
    {
        let hops = player.hops + 1;
        player.set_hops(hops, hooks.of(entity));
    }
}

fn shoot(
    players: Query<(Entity, &Player, &Body, &Input<Keys>), Without<Jammed>>,
    mut commands: Commands,
) {
    for (entity, player, &body, _) in
        players.iter().filter(|(_, player, _, keys)| keys.fire.just_pressed() && player.barrels > 0)
    {
        for _ in 0..player.barrels {
            let bullet = Bullet { velocity: Vec2::Y * FLIGHT, steps_left: player.range };
            commands.spawn((bullet, body, Replicated));
        }
        commands.send(To::Observers(entity), Bang);
    }
}

fn fly(
    mut bullets: Query<(Entity, &mut Bullet, &mut Body)>,
    time: Res<Time>,
    mut commands: Commands,
) {
    for (entity, mut bullet, mut body) in &mut bullets {
        body.position += bullet.velocity * time.delta_secs();
        bullet.steps_left = bullet.steps_left.saturating_sub(1);
        if bullet.steps_left == 0 {
            commands.entity(entity).despawn();
        }
    }
}

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Rules;

/// What each frame has drawn: its time in seconds, and each body.
#[derive(Resource, Default)]
pub(crate) struct Drawn(pub(crate) Vec<(f64, Vec<(Entity, Vec2)>)>);

fn draw(bodies: Query<(Entity, &Body)>, time: Res<Time>, mut drawn: ResMut<Drawn>) {
    drawn.0.push((
        time.elapsed_secs_f64(),
        bodies.iter().map(|(entity, body)| (entity, body.position)).collect(),
    ));
}

#[derive(Resource, Default)]
pub(crate) struct Log(pub(crate) Vec<String>);

/// Logs each event of a type, none of which may come inside a replay.
pub(crate) fn log<E: Event>(app: &mut App, line: fn(&E) -> String) {
    app.add_observer(move |on: On<E>, everstate: Res<Everstate>, mut log: ResMut<Log>| {
        assert!(!everstate.is_replaying());
        log.0.push(line(on.event()));
    });
}

pub(crate) fn shooter(app: &mut App) {
    app.track_input::<Keys>()
        .init_resource::<Drawn>()
        .init_resource::<Log>()
        .add_systems(Simulate, (walk, hop, shoot, fly).chain().in_set(Rules))
        .add_systems(PostUpdate, draw);
    log(app, |hopped: &Hopped| format!("hops {} to {}", hopped.old, hopped.new));
    log(app, |_: &FromServer<Bang>| "bang".into());
    log(app, |_: &EffectCancelled<Bang>| "no bang".into());
    log(app, |_: &SpawnCancelled| "no spawn".into());
    log(app, |failed: &SendFailed| failed.error.to_string());
}

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A link with this round trip and nothing else wrong.
pub(crate) fn round_trip(count: u64) -> Conditions {
    Conditions::default().delay(millis(count / 2))
}

/// A round trip of 150 ms, with loss and jitter.
pub(crate) fn bad_link() -> Conditions {
    round_trip(130).jitter(millis(20)).loss(0.05)
}

/// A client, and its player there and on the server.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) peer: Peer,
    pub(crate) id: ClientId,
    pub(crate) own: Entity,
    pub(crate) real: Entity,
}

pub(crate) struct Match {
    pub(crate) game: TestGame,
    pub(crate) server: Peer,
}

impl Match {
    pub(crate) fn new(link: Conditions, build: impl Fn(&mut App) + 'static) -> Self {
        Self::with(1, WorldSetup::server(), link, build)
    }

    pub(crate) fn with(
        seed: u64,
        setup: WorldSetup,
        link: Conditions,
        build: impl Fn(&mut App) + 'static,
    ) -> Self {
        let mut game = TestGame::new(seed, move |app| {
            shooter(app);
            build(app);
        });
        game.network().set_conditions(link);
        let server = game.serve(setup);
        Self { game, server }
    }

    pub(crate) fn join(&mut self, name: &str) -> Seat {
        self.join_with(name, |setup| setup)
    }

    /// Adds a client with a player, and lets its clock settle.
    pub(crate) fn join_with(
        &mut self,
        name: &str,
        adjust: impl FnOnce(WorldSetup) -> WorldSetup,
    ) -> Seat {
        let peer = self.game.add();
        self.game.open(peer, adjust(self.game.joining().login(name)));
        let id = *self.everstate(self.server).clients().last().unwrap();
        let real = self.game[self.server].spawn((Player::armed(), Replicated, Owner(id))).id();
        self.game.run(45);
        Seat { peer, id, own: self.game.single::<Owned>(peer), real }
    }

    pub(crate) fn everstate(&self, peer: Peer) -> &Everstate {
        self.game[peer].resource()
    }

    pub(crate) fn keys(&mut self, peer: Peer) -> &mut Keys {
        self.game[peer].resource_mut::<LocalInput<Keys>>().into_inner()
    }

    pub(crate) fn stats(&self, peer: Peer) -> PredictionStats {
        self.everstate(peer).prediction_stats().unwrap()
    }

    pub(crate) fn get<C: Component + Clone>(&self, peer: Peer, entity: Entity) -> C {
        self.game[peer].get::<C>(entity).unwrap().clone()
    }

    pub(crate) fn position(&self, peer: Peer, entity: Entity) -> Vec2 {
        self.get::<Body>(peer, entity).position
    }

    /// Changes a component on the server.
    pub(crate) fn edit<C: Component<Mutability = bevy_ecs::component::Mutable>>(
        &mut self,
        entity: Entity,
        change: impl FnOnce(&mut C),
    ) {
        change(&mut self.game[self.server].get_mut(entity).unwrap());
    }

    pub(crate) fn set_step_rate(&mut self, per_second: f64) {
        self.game[self.server].insert_resource(Time::<Fixed>::from_hz(per_second));
    }

    pub(crate) fn take_log(&mut self, peer: Peer) -> Vec<String> {
        std::mem::take(&mut self.game[peer].resource_mut::<Log>().0)
    }

    pub(crate) fn forget_frames(&mut self, peer: Peer) {
        self.game[peer].resource_mut::<Drawn>().0.clear();
    }

    /// An entity's velocity on the screen, from each frame that has drawn it to the next.
    pub(crate) fn velocities(&self, peer: Peer, entity: Entity) -> Vec<Vec2> {
        let frames = self.game[peer].resource::<Drawn>().0.iter();
        let track = Vec::from_iter(frames.filter_map(|(time, bodies)| {
            Some((*time, bodies.iter().find(|body| body.0 == entity)?.1))
        }));
        assert!(track.len() > 2, "{entity} has hardly been drawn");
        track.array_windows().map(|[from, to]| (to.1 - from.1) / (to.0 - from.0) as f32).collect()
    }
}
