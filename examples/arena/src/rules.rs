//! The state of the world, and its rules. They are the same for one player, a host and a server.

#![allow(clippy::type_complexity, reason = "as in most of Bevy's queries")]

use std::f32::consts::TAU;

use avian2d::prelude::*;
use bevy::prelude::*;
use everstate_bevy::prelude::*;

/// Half of the floor's width and height.
pub const FLOOR: Vec2 = vec2(580.0, 280.0);
pub const PILLARS: [Vec2; 4] =
    [vec2(-300.0, 120.0), vec2(300.0, 120.0), vec2(-300.0, -120.0), vec2(300.0, -120.0)];
pub const PILLAR_RADIUS: f32 = 36.0;
pub const HERO_RADIUS: f32 = 19.0;
pub const CRATE_SIDE: f32 = 44.0;
pub const POCKETS: usize = 8;
const SPEED: f32 = 240.0;

pub fn plugin(app: &mut App) {
    app.add_plugins(PhysicsPlugins::default().with_length_unit(100.0))
        .insert_resource(Gravity::ZERO)
        .track_as::<SmoothTransform>()
        .send_transform_as::<PredictedTransform, Hero>()
        .track_reflect::<LinearVelocity>()
        .track_input::<Controls>()
        .add_systems(Startup, build_walls)
        .add_systems(Simulate, (walk, shoot, (gather, use_pockets).run_if(has_authority)).chain())
        .add_observer(furnish)
        .add_observer(welcome)
        .add_observer(add_body);
}

#[derive(Value, Default, Clone)]
pub struct Controls {
    pub walk: Vec2,
    /// The point on the floor that the player points at.
    pub aim: Vec2,
    pub fire: Press,
    pub drop: Press,
    pub cycle: Press,
}

#[derive(Component, Stateful, Default)]
#[require(Transform, Gun)]
#[persist]
#[sync]
pub struct Hero {
    pub color: Color,
    pub hits: u32,
}

/// The time until the next shot.
#[derive(Component, Stateful, Default)]
struct Gun(#[sync(predict)] Timer);

#[derive(Component, Stateful, Default)]
#[require(Persistent, Replicated)]
#[persist]
#[sync]
pub struct Crate;

#[derive(Component, Stateful, Default)]
#[require(Persistent, Replicated)]
pub struct Gem(
    #[persist]
    #[sync]
    pub Color,
);

/// The hero who carries a gem. The gem is saved with them, and leaves when they do.
#[derive(Component, Stateful)]
#[relationship(relationship_target = Pockets)]
pub struct CarriedBy(
    #[persist]
    #[sync]
    Entity,
);

impl Default for CarriedBy {
    fn default() -> Self {
        Self(Entity::PLACEHOLDER)
    }
}

/// A hero's gems, in order.
#[derive(Component)]
#[relationship_target(relationship = CarriedBy, linked_spawn)]
pub struct Pockets(Vec<Entity>);

/// A shot, for those who draw it. Its shooter sees it at once.
#[derive(Value, NetMessage)]
pub struct Shot {
    pub from: Vec2,
    pub to: Vec2,
    pub color: Color,
}

fn build_walls(mut commands: Commands) {
    for side in [Vec2::X, Vec2::Y, Vec2::NEG_X, Vec2::NEG_Y] {
        commands.spawn((RigidBody::Static, Collider::half_space(-side), at(side * FLOOR)));
    }
    commands.spawn_batch(
        PILLARS.map(|pillar| (RigidBody::Static, Collider::circle(PILLAR_RADIUS), at(pillar))),
    );
}

/// Runs once in a world's life.
fn furnish(_: On<NewWorld>, mut commands: Commands) {
    let ring = |index: u8, count: f32, size: Vec2| {
        at(Vec2::from_angle(f32::from(index) / count * TAU) * size)
    };
    for index in 0..14 {
        let turn = Quat::from_rotation_z(f32::from(index) * 0.4);
        commands.spawn((Crate, ring(index, 14.0, vec2(200.0, 150.0)).with_rotation(turn)));
    }
    for index in 0..16 {
        commands.spawn((
            Gem(Color::oklch(0.8, 0.17, f32::from(index) * 67.5 % 360.0)),
            ring(index, 16.0, vec2(480.0, 225.0)),
        ));
    }
}

/// Gives a player the hero that they had, or a new one.
fn welcome(on: On<ClientConnected>, heroes: Query<&Hero>, mut commands: Commands) {
    let number = heroes.count() as f32;
    let hero = Hero { color: Color::oklch(0.76, 0.15, (220.0 + number * 137.5) % 360.0), hits: 0 };
    let start = at(Vec2::from_angle(number * 2.4) * 30.0);
    commands.load_player(on.client, format!("hero:{}", on.account), (hero, start));
}

/// Only a server or a host runs physics. A hero pushes crates, and nothing but its player moves a hero.
fn add_body(on: On<StartServer>, kinds: Query<(Has<Hero>, Has<Crate>)>, mut commands: Commands) {
    let Ok((is_hero, is_crate)) = kinds.get(on.entity) else { return };
    let mut entity = commands.entity(on.entity);
    if is_hero {
        entity.insert((RigidBody::Kinematic, Collider::circle(HERO_RADIUS), SleepingDisabled));
    } else if is_crate {
        let shape = Collider::rectangle(CRATE_SIDE, CRATE_SIDE);
        entity.insert((RigidBody::Dynamic, shape, LinearDamping(4.0), AngularDamping(5.0)));
    }
}

fn walk(heroes: Query<(&mut Transform, &Input<Controls>)>, time: Res<Time>) {
    for (mut transform, controls) in heroes {
        let step = controls.walk.clamp_length_max(1.0) * SPEED * time.delta_secs();
        let mut position =
            (transform.translation.xy() + step).clamp(HERO_RADIUS - FLOOR, FLOOR - HERO_RADIUS);
        for pillar in PILLARS {
            let away = position - pillar;
            position +=
                away.normalize_or(Vec2::X) * (PILLAR_RADIUS + HERO_RADIUS - away.length()).max(0.0);
        }
        let rotation = Quat::from_rotation_z((controls.aim - position).to_angle());
        transform.set_if_neq(at(position).with_rotation(rotation));
    }
}

/// A shot hits what its player saw. Only the server decides what that does to the target.
fn shoot(
    shooters: Query<(Entity, &mut Hero, &mut Gun, &Transform, &Input<Controls>)>,
    mut targets: Query<
        (Entity, Option<&mut LinearVelocity>, Option<&Pockets>, Has<Crate>),
        Or<(With<Hero>, With<Crate>)>,
    >,
    seen: LagCompensated<Transform>,
    (time, everstate): (Res<Time>, Res<Everstate>),
    mut commands: Commands,
) {
    for (shooter, mut hero, mut gun, transform, controls) in shooters {
        if !(gun.0.tick(time.delta()).is_finished() && controls.fire.just_pressed()) {
            continue;
        }
        gun.0 = Timer::from_seconds(0.2, TimerMode::Once);
        let ray = Ray2d::new(
            transform.translation.xy(),
            Dir2::new(transform.right().xy()).unwrap_or(Dir2::X),
        );
        let distance_to = |(target, ..): (Entity, _, _, _)| {
            let centre = seen.get(controls, target).filter(|_| target != shooter)?.translation.xy();
            Some((meet(ray, centre, CRATE_SIDE / 2.0)?, target))
        };
        let range = range(ray);
        let hit = targets
            .iter()
            .filter_map(distance_to)
            .filter(|hit| hit.0 < range)
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let to = ray.get_point(hit.map_or(range, |hit| hit.0));
        commands.send(
            To::Observers(shooter),
            Shot { from: ray.get_point(HERO_RADIUS + 10.0), to, color: hero.color },
        );
        match hit.and_then(|hit| targets.get_mut(hit.1).ok()) {
            Some((_, Some(mut velocity), _, true)) => velocity.0 += ray.direction * 420.0,
            Some((_, _, pockets, false)) if everstate.role() != Some(Role::Client) => {
                hero.hits += 1;
                put_down(&mut commands, pockets, ray.origin.lerp(to, 0.7));
            }
            _ => {}
        }
    }
}

fn gather(
    heroes: Query<(Entity, &Transform, Option<&Pockets>), With<Hero>>,
    gems: Query<(Entity, &Transform), (With<Gem>, Without<CarriedBy>)>,
    mut commands: Commands,
) {
    for (hero, transform, pockets) in heroes {
        let has_room = pockets.is_none_or(|pockets| pockets.len() < POCKETS);
        let is_near = |(_, gem): &(Entity, &Transform)| {
            gem.translation.distance(transform.translation) < HERO_RADIUS + 12.0
        };
        if let Some((gem, _)) = gems.iter().find(is_near).filter(|_| has_room) {
            commands.entity(gem).insert(CarriedBy(hero));
        }
    }
}

fn use_pockets(
    heroes: Query<(Entity, &Transform, &Pockets, &Input<Controls>)>,
    mut commands: Commands,
) {
    for (hero, transform, pockets, controls) in heroes {
        if controls.drop.just_pressed() {
            put_down(
                &mut commands,
                Some(pockets),
                (transform.translation + transform.right() * 60.0).xy(),
            );
        } else if let Some(last) =
            pockets.iter().next_back().filter(|_| controls.cycle.just_pressed())
        {
            commands.entity(hero).insert_related::<CarriedBy>(0, &[last]);
        }
    }
}

/// Puts the first gem of some pockets on the floor.
fn put_down(commands: &mut Commands, pockets: Option<&Pockets>, position: Vec2) {
    if let Some(gem) = pockets.and_then(|pockets| pockets.iter().next()) {
        commands
            .entity(gem)
            .remove::<CarriedBy>()
            .insert(at(position.clamp(20.0 - FLOOR, FLOOR - 20.0)))
            .teleport();
    }
}

/// How far a ray goes until it meets a wall or a pillar.
fn range(ray: Ray2d) -> f32 {
    let wall = ((ray.direction.signum() * FLOOR - ray.origin) / *ray.direction).min_element();
    PILLARS.into_iter().filter_map(|pillar| meet(ray, pillar, PILLAR_RADIUS)).fold(wall, f32::min)
}

/// How far a ray goes until it meets a circle.
fn meet(ray: Ray2d, centre: Vec2, radius: f32) -> Option<f32> {
    let (along, across) =
        (ray.direction.dot(centre - ray.origin), ray.direction.perp_dot(centre - ray.origin));
    (along > 0.0 && across.abs() < radius)
        .then(|| along - (radius * radius - across * across).sqrt())
}

pub fn at(position: Vec2) -> Transform {
    Transform::from_translation(position.extend(0.0))
}
