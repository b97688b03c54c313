//! What the server's systems do to the world. The plan is drawn up before the timed part.

use bevy::{ecs::bundle::NoBundleEffect, prelude::*};
use fastrand::Rng;

use super::{HEALTH_LIMIT, Population, Pose, Vitals, placed};

const SEED: u64 = 2;

/// How far an entity can move in a tick.
const STRIDE: f32 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Rest,
    /// This share of the entities, picked anew each tick, get another health.
    Health {
        percent: usize,
    },
    /// Every entity gets another position, and keeps its rotation.
    Move,
    /// The same, for this share of them, picked anew each tick.
    SomeMove {
        percent: usize,
    },
}

/// What the next update is to do.
#[derive(Resource)]
pub(crate) struct Plan {
    rng: Rng,
    entities: Vec<Entity>,
    arrivals: Option<Population>,
    /// Entities, each with what is added to its health.
    hits: Vec<(Entity, u32)>,
    moves: bool,
    movers: Vec<Entity>,
}

impl Plan {
    pub(crate) fn install<Marker: Bundle<Effect: NoBundleEffect> + Default>(server: &mut App) {
        let plan = Self {
            rng: Rng::with_seed(SEED),
            entities: Vec::new(),
            arrivals: None,
            hits: Vec::new(),
            moves: false,
            movers: Vec::new(),
        };
        server.insert_resource(plan).add_systems(Update, (spawn::<Marker>, hit, advance).chain());
    }

    pub(crate) fn add(&mut self, population: Population) {
        self.arrivals = Some(population);
    }

    pub(crate) fn spawn_now<Marker: Bundle<Effect: NoBundleEffect> + Default>(
        world: &mut World,
        population: Population,
    ) {
        let is_placed = population.is_placed();
        let entities = population.spawn::<Marker>(world);
        if is_placed {
            placed::adopt(world, &entities);
        }
        world.resource_mut::<Self>().entities.extend(entities);
    }

    pub(crate) fn entities(&self) -> &[Entity] {
        &self.entities
    }

    pub(crate) fn hits(&self) -> &[(Entity, u32)] {
        &self.hits
    }

    pub(crate) fn set(&mut self, change: Change) {
        self.moves = change == Change::Move;
        self.hits.clear();
        self.movers.clear();
        match change {
            Change::Health { percent } => {
                for entity in self.pick(percent) {
                    self.hits.push((entity, self.rng.u32(1..HEALTH_LIMIT)));
                }
            }
            Change::SomeMove { percent } => self.movers = self.pick(percent),
            Change::Rest | Change::Move => {}
        }
    }

    fn pick(&mut self, percent: usize) -> Vec<Entity> {
        let count = self.entities.len() * percent / 100;
        let mut indices = self.rng.choose_multiple(0..self.entities.len(), count);
        indices.sort_unstable();
        indices.into_iter().map(|index| self.entities[index]).collect()
    }
}

fn spawn<Marker: Bundle<Effect: NoBundleEffect> + Default>(world: &mut World) {
    if let Some(population) = world.resource_mut::<Plan>().arrivals.take() {
        Plan::spawn_now::<Marker>(world, population);
    }
}

fn hit(plan: Res<Plan>, mut vitals: Query<&mut Vitals>) {
    for &(entity, amount) in &plan.hits {
        let mut vitals = vitals.get_mut(entity).expect("nothing is despawned");
        vitals.health = (vitals.health + amount) % HEALTH_LIMIT;
    }
}

/// Each entity has a heading of its own, which it takes from its rotation.
fn advance(plan: Res<Plan>, mut poses: Query<&mut Pose>) {
    let step = |mut pose: Mut<Pose>| {
        let Pose { position, rotation } = &mut *pose;
        for (coordinate, heading) in position.iter_mut().zip(rotation) {
            *coordinate += *heading * STRIDE;
        }
    };
    if plan.moves {
        for pose in &mut poses {
            step(pose);
        }
    }
    plan.movers.iter().for_each(|&mover| step(poses.get_mut(mover).expect("nothing is despawned")));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Component, Default)]
    struct Marker;

    /// How many of 1,000 entities have another `C` after one tick.
    fn changed<C: Component + Clone + PartialEq>(change: Change) -> usize {
        let mut app = App::new();
        Plan::install::<Marker>(&mut app);
        app.world_mut().resource_mut::<Plan>().add(Population::new(1000));
        let [before, after] = [Change::Rest, change].map(|change| {
            app.world_mut().resource_mut::<Plan>().set(change);
            app.update();
            app.world_mut().query::<&C>().iter(app.world()).cloned().collect::<Vec<_>>()
        });
        before.iter().zip(&after).filter(|(before, after)| before != after).count()
    }

    #[test]
    fn shares() {
        for (change, expected) in [
            (Change::Rest, (0, 0)),
            (Change::Health { percent: 1 }, (10, 0)),
            (Change::Health { percent: 10 }, (100, 0)),
            (Change::Move, (0, 1000)),
            (Change::SomeMove { percent: 10 }, (0, 100)),
        ] {
            assert_eq!((changed::<Vitals>(change), changed::<Pose>(change)), expected);
        }
    }
}
