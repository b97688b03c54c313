//! The game that the model plays: one component for each way of declaring state.

use std::{collections::BTreeMap, fmt};

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use everstate_bevy::prelude::*;

use crate::setup::Poses;

/// Names the same entity in the plain world, on a server and on a client.
#[derive(Component, Stateful, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[persist]
#[sync]
pub(crate) struct Id(pub(crate) u32);

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Player::with_hero(*self) {
            Some(player) => write!(f, "{player:?}"),
            None => write!(f, "#{}", self.0),
        }
    }
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[require(Loot)]
pub(crate) struct Chest {
    #[persist]
    #[sync]
    pub(crate) coins: u32,
    #[persist]
    #[sync]
    pub(crate) gems: Vec<u32>,
    #[sync]
    pub(crate) glow: u32,
    #[persist]
    pub(crate) secret: u32,
    #[persist]
    #[sync(to = owner)]
    pub(crate) ammo: u32,
}

impl Chest {
    pub(crate) fn of(value: u32) -> Self {
        Self { coins: value, gems: vec![value], glow: value, secret: value, ammo: value }
    }
}

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[persist]
#[sync]
pub(crate) struct Loot(pub(crate) u32);

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[component(immutable)]
#[persist]
#[sync]
pub(crate) struct Seal(pub(crate) u32);

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[component(storage = "SparseSet")]
#[persist]
#[sync]
pub(crate) struct Burning(pub(crate) u32);

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[persist]
#[sync]
pub(crate) struct Frozen;

#[derive(Component, Stateful, Default, Debug, Clone)]
#[persist]
#[sync]
pub(crate) struct Aim {
    pub(crate) first: Option<Entity>,
    pub(crate) rest: Vec<Entity>,
}

#[derive(Resource, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[persist]
#[sync]
pub(crate) struct Weather(pub(crate) u32);

#[derive(Component, Stateful, Clone)]
#[relationship(relationship_target = Items)]
pub(crate) struct ItemOf(
    #[persist]
    #[sync]
    Entity,
);

#[derive(Component, Clone)]
#[relationship_target(relationship = ItemOf, linked_spawn)]
pub(crate) struct Items(Vec<Entity>);

#[derive(Component, Stateful, Clone)]
#[relationship(relationship_target = LikedBy)]
pub(crate) struct Likes(
    #[persist]
    #[sync]
    Entity,
);

#[derive(Component, Clone)]
#[relationship_target(relationship = Likes)]
pub(crate) struct LikedBy(Vec<Entity>);

#[derive(Component, Stateful, Clone)]
#[relationship(relationship_target = GuardedBy)]
pub(crate) struct Guards(
    #[persist]
    #[sync]
    Entity,
);

#[derive(Component, Clone)]
#[relationship_target(relationship = Guards)]
pub(crate) struct GuardedBy(Entity);

impl Default for ItemOf {
    fn default() -> Self {
        Self(Entity::PLACEHOLDER)
    }
}

impl Default for Likes {
    fn default() -> Self {
        Self(Entity::PLACEHOLDER)
    }
}

impl Default for Guards {
    fn default() -> Self {
        Self(Entity::PLACEHOLDER)
    }
}

/// An account. Its player entity is called its hero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Player {
    Ada,
    Bo,
}

impl Player {
    pub(crate) const ALL: [Self; 2] = [Self::Ada, Self::Bo];

    pub(crate) fn with_hero(id: Id) -> Option<Self> {
        Self::ALL.get(id.0 as usize).copied()
    }

    pub(crate) fn hero(self) -> Id {
        Id(self as u32)
    }

    pub(crate) fn login(self) -> String {
        format!("{self:?}")
    }

    pub(crate) fn new_hero(self) -> impl Bundle {
        (self.hero(), Chest::of(7), Transform::from_xyz(1.0, 2.0, 3.0))
    }
}

/// What the plugin has told an app, for the run to look at.
#[derive(Resource, Default)]
pub(crate) struct Outcomes {
    pub(crate) errors: Vec<String>,
    pub(crate) finished_files: usize,
}

pub(crate) fn install(app: &mut App, poses: Poses) {
    app.track::<Id>().track::<Chest>().track::<Loot>().track::<Seal>().track::<Burning>();
    app.track::<Frozen>().track::<Aim>().track::<Weather>();
    app.track::<ItemOf>().track::<Likes>().track::<Guards>();
    if poses.are_tracked() {
        app.track::<Transform>();
    }
    if poses.are_placed() {
        app.place_by_transform();
    }
    app.add_observer(|on: On<LoginRequested>, mut commands: Commands| {
        commands.admit(on.client, &on.login);
    });
    app.add_observer(|on: On<ClientConnected>, mut commands: Commands| {
        let player = Player::ALL.into_iter().find(|player| player.login() == on.account).unwrap();
        commands.load_player(on.client, format!("player:{}", on.account), player.new_hero());
    });
    record_outcomes(app);
}

fn record_outcomes(app: &mut App) {
    type Log<'w> = ResMut<'w, Outcomes>;
    app.init_resource::<Outcomes>();
    app.add_observer(|_: On<FileSaved>, mut log: Log| log.finished_files += 1);
    app.add_observer(|_: On<FileLoaded>, mut log: Log| log.finished_files += 1);
    app.add_observer(|on: On<FileFailed>, mut log: Log| log.errors.push(on.error.to_string()));
    app.add_observer(|on: On<SaveFailed>, mut log: Log| log.errors.push(on.error.to_string()));
    app.add_observer(|on: On<WorldClosed>, mut log: Log| {
        log.errors.extend(on.error.as_ref().map(ToString::to_string));
    });
}

/// Every entity that has an [`Id`], disabled or not. An id that two entities have is listed twice.
pub(crate) fn identified(world: &World) -> Vec<(Id, Entity)> {
    let Some(component) = world.component_id::<Id>() else { return Vec::new() };
    let mut found = Vec::new();
    for archetype in world.archetypes().iter() {
        if !archetype.is_empty() && archetype.contains(component) {
            for entity in archetype.entities() {
                found.push((*world.get::<Id>(entity.id()).unwrap(), entity.id()));
            }
        }
    }
    found.sort_unstable_by_key(|&(id, _)| id);
    found
}

/// The entities of one world, by id.
pub(crate) type Index = BTreeMap<Id, Entity>;

pub(crate) fn index(world: &World) -> Index {
    identified(world).into_iter().collect()
}
