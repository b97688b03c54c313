//! What one world holds, in terms that compare across worlds, and the first difference between two.

use std::{collections::BTreeMap, fmt::Debug};

use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use bevy_transform::components::Transform;
use everstate_bevy::prelude::*;

use crate::{
    failure::Failure,
    game::{Aim, Burning, Chest, Frozen, Id, Loot, Seal, Weather, identified},
    link::Link,
    setup::Setup,
};

const TOLERANCE: f32 = 0.01;

/// What an `Entity` in a field or a relationship points at.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reference {
    To(Id),
    /// A stand-in.
    Absent,
    /// No entity, or a dead one.
    Nothing,
    /// A live entity that has no id and is no stand-in.
    Stranger,
}

/// One entity.
pub(crate) struct Sheet {
    server_markers: Vec<&'static str>,
    is_disabled: bool,
    pub(crate) is_owned: bool,
    pub(crate) chest: Option<Chest>,
    loot: Option<Loot>,
    seal: Option<Seal>,
    burning: Option<Burning>,
    frozen: Option<Frozen>,
    aim: Option<Vec<Reference>>,
    pub(crate) transform: Option<Transform>,
    /// For each [`Link`].
    pub(crate) targets: [Reference; 4],
    /// For each [`Link`].
    pub(crate) sources: [Vec<Reference>; 4],
}

impl Sheet {
    pub(crate) fn read(
        entity: EntityRef<'_>,
        world: &World,
        refer: &dyn Fn(Entity) -> Reference,
    ) -> Self {
        let markers = [
            entity.contains::<Persistent>().then_some("Persistent"),
            entity.contains::<Replicated>().then_some("Replicated"),
            entity.contains::<Cargo>().then_some("Cargo"),
            entity.contains::<Audience>().then_some("Audience"),
        ];
        let refer_if_any = |target: Option<Entity>| target.map_or(Reference::Nothing, refer);
        let aim = entity.get::<Aim>().map(|aim| {
            let rest = aim.rest.iter().map(|&target| refer(target));
            [refer_if_any(aim.first)].into_iter().chain(rest).collect()
        });
        Self {
            server_markers: markers.into_iter().flatten().collect(),
            is_disabled: entity.contains::<Disabled>(),
            is_owned: entity.contains::<Owned>(),
            chest: entity.get().cloned(),
            loot: entity.get().copied(),
            seal: entity.get().copied(),
            burning: entity.get().copied(),
            frozen: entity.get().copied(),
            aim,
            transform: entity.get().copied(),
            targets: Link::ALL.map(|link| refer_if_any(link.target(world, entity.id()))),
            sources: Link::ALL
                .map(|link| link.sources(world, entity.id()).into_iter().map(refer).collect()),
        }
    }

    /// A list has only the sources that are in its own world.
    pub(crate) fn drop_absent_sources(&mut self) {
        for list in &mut self.sources {
            list.retain(|&source| source != Reference::Absent);
        }
    }

    pub(crate) fn drop_server_markers(&mut self) {
        self.server_markers.clear();
    }

    fn compare(&self, due: &Self, setup: Setup) -> Result<(), Failure> {
        equal("markers", &self.server_markers, &due.server_markers)?;
        equal("Disabled", &self.is_disabled, &due.is_disabled)?;
        equal("Owned", &self.is_owned, &due.is_owned)?;
        equal("Chest", &self.chest, &due.chest)?;
        equal("Loot", &self.loot, &due.loot)?;
        equal("Seal", &self.seal, &due.seal)?;
        equal("Burning", &self.burning, &due.burning)?;
        equal("Frozen", &self.frozen, &due.frozen)?;
        // A worker is not told when an entity dies on another, so its stand-in may stay.
        let is_same = |(found, due): (&Reference, &Reference)| {
            found == due
                || (setup.servers() > 1
                    && (*found, *due) == (Reference::Absent, Reference::Nothing))
        };
        let aims_agree = match (&self.aim, &due.aim) {
            (Some(found), Some(due)) => {
                found.len() == due.len() && found.iter().zip(due).all(is_same)
            }
            (found, due) => found == due,
        };
        agree("Aim", aims_agree, &self.aim, &due.aim)?;
        for (index, name) in ["ChildOf", "ItemOf", "Likes", "Guards"].into_iter().enumerate() {
            let (found, due) = (&self.targets[index], &due.targets[index]);
            agree(name, is_same((found, due)), found, due)?;
        }
        for (index, name) in ["Children", "Items", "LikedBy", "GuardedBy"].into_iter().enumerate() {
            equal(name, &self.sources[index], &due.sources[index])?;
        }
        match (self.transform, due.transform) {
            (Some(found), Some(due)) => compare_transforms(found, due),
            (found, due) => equal("Transform", &found, &due),
        }
    }
}

pub(crate) struct View {
    weather: Weather,
    pub(crate) sheets: BTreeMap<Id, Sheet>,
}

impl View {
    /// A world's resources, and none of its entities.
    pub(crate) fn empty(world: &World) -> Self {
        Self { weather: *world.resource(), sheets: BTreeMap::new() }
    }

    /// Compares a server's or a client's world with this view of the oracle's.
    pub(crate) fn compare(&self, world: &World, setup: Setup) -> Result<(), Failure> {
        let entities = identified(world);
        let ids: Vec<_> = entities.iter().map(|&(id, _)| id).collect();
        compare_ids(&ids, &Vec::from_iter(self.sheets.keys().copied()))?;
        equal("Weather", world.resource(), &self.weather)?;
        let refer = |entity: Entity| match world.get_entity(entity) {
            Ok(found) if found.contains::<Absent>() => Reference::Absent,
            Ok(found) => found.get().map_or(Reference::Stranger, |&id| Reference::To(id)),
            Err(_) => Reference::Nothing,
        };
        for (id, entity) in entities {
            let mut sheet = Sheet::read(world.entity(entity), world, &refer);
            if world.resource::<Everstate>().role() == Some(Role::Client) {
                sheet.drop_server_markers();
            }
            let compared = sheet.compare(&self.sheets[&id], setup);
            compared.map_err(|failure| failure.within(format!("{id:?}")))?;
        }
        Ok(())
    }
}

/// Both lists are sorted.
pub(crate) fn compare_ids(found: &[Id], due: &[Id]) -> Result<(), Failure> {
    if let Some(id) = due.iter().find(|id| !found.contains(id)) {
        return Err(Failure::new("missing", format!("{id:?} is missing")));
    }
    if let Some(id) = found.iter().find(|id| !due.contains(id)) {
        return Err(Failure::new("extra", format!("{id:?} is there, and should not be")));
    }
    match found.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Failure::new("twice", format!("{:?} is there twice", pair[0]))),
        None => Ok(()),
    }
}

fn compare_transforms(found: Transform, due: Transform) -> Result<(), Failure> {
    let is_there = found.translation.abs_diff_eq(due.translation, TOLERANCE);
    agree("translation", is_there, &found.translation, &due.translation)?;
    // A quaternion and its negative are the same rotation.
    let is_like = |rotation| found.rotation.abs_diff_eq(rotation, TOLERANCE);
    let is_turned = is_like(due.rotation) || is_like(-due.rotation);
    agree("rotation", is_turned, &found.rotation, &due.rotation)?;
    agree("scale", found.scale.abs_diff_eq(due.scale, TOLERANCE), &found.scale, &due.scale)
}

fn equal<T: PartialEq + Debug>(topic: &'static str, found: &T, due: &T) -> Result<(), Failure> {
    agree(topic, found == due, found, due)
}

fn agree<T: Debug>(topic: &'static str, agrees: bool, found: &T, due: &T) -> Result<(), Failure> {
    if agrees || crate::options::is_left_out(topic) {
        return Ok(());
    }
    Err(Failure::new(topic, format!("{topic} is {found:?}, and should be {due:?}")))
}
