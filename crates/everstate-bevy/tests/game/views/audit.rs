//! Checks a client's world against what that client may see.

use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{
    sight::{Scene, Verdict},
    state::{FIELDS, Kind, Label, MISSING, Numbers, Weather, as_sent, digest, numbers, references},
};

/// Gives up with a message unless a condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

pub(super) use ensure;

/// All that one client has ever been permitted to see, by tag.
#[derive(Default)]
pub(super) struct Permits(BTreeMap<u32, Permit>);

#[derive(Default)]
struct Permit {
    /// Each with the index of its field.
    values: BTreeSet<(usize, u32)>,
    /// The numbers of the last grant and of the last check, so that only changed fields are looked up.
    last_granted: Option<Numbers>,
    last_held: Option<Numbers>,
}

fn changes(last: &mut Option<Numbers>, now: Numbers) -> impl Iterator<Item = (usize, u32)> + use<> {
    let last = last.replace(now);
    let count = if last == Some(now) { 0 } else { now.len() };
    let indices =
        (0..count).filter(move |&index| last.is_none_or(|last| last[index] != now[index]));
    indices.map(move |index| (index, now[index]))
}

impl Permits {
    pub(super) fn grant(&mut self, tag: u32, numbers: Numbers) {
        let permit = self.0.entry(tag).or_default();
        permit.values.extend(changes(&mut permit.last_granted, numbers));
    }

    pub(super) fn check(&mut self, tag: u32, numbers: Numbers) -> Result<(), String> {
        let permit = self.0.get_mut(&tag).ok_or_else(|| format!("it was never to see #{tag}"))?;
        for (index, number) in changes(&mut permit.last_held, numbers) {
            let (name, kind) = FIELDS[index];
            let is_free = match kind {
                Kind::Gliding | Kind::PackedGliding => true,
                // A client's copy of these fields is reset when the entity's owner changes.
                Kind::ToOwner | Kind::ToOthers => number == 0,
                _ => false,
            };
            ensure!(
                is_free || permit.values.contains(&(index, number)),
                "it was never to see {number} in {name} of #{tag}"
            );
        }
        Ok(())
    }
}

/// A client's entities, by tag.
pub(super) fn copies(world: &mut World) -> BTreeMap<u32, Entity> {
    let mut all = BTreeMap::new();
    let mut copies = world.query_filtered::<(Entity, Option<&Label>), With<Replicated>>();
    for (entity, label) in copies.iter(world) {
        let tag = label.expect("a copy has its label").tag;
        assert!(all.insert(tag, entity).is_none(), "#{tag} is there twice");
    }
    all
}

/// One client at rest, beside its server.
pub(super) struct Comparison<'a> {
    pub(super) server: &'a World,
    pub(super) scene: &'a Scene,
    pub(super) client: ClientId,
    pub(super) world: &'a World,
    pub(super) copies: BTreeMap<u32, Entity>,
    pub(super) stand_ins: BTreeSet<Entity>,
}

impl Comparison<'_> {
    pub(super) fn check(&self) -> Result<(), String> {
        let view = self.scene.view(self.client);
        for (tag, verdict) in &view {
            ensure!(*verdict != Verdict::Yes || self.copies.contains_key(tag), "it lacks #{tag}");
        }
        let mut found = BTreeMap::new();
        for (&tag, &copy) in &self.copies {
            ensure!(view.contains_key(&tag), "it still has #{tag}");
            let result = self.check_entity(tag, copy, &mut found);
            result.map_err(|error| format!("#{tag}: {error}\n{:?}", self.scene.subjects[&tag]))?;
        }
        let [real, copy] = [self.server, self.world].map(World::resource::<Weather>);
        let [expected, actual] =
            [real, copy].map(|weather| (weather.wind, digest(&weather.storms)));
        ensure!(actual == expected, "the weather is {actual:?}, not {expected:?}");
        for (real, copy) in real.storms.iter().zip(&copy.storms) {
            self.check_reference("storms", [real.1, copy.1], &mut found)?;
        }
        let used: BTreeSet<_> = found.values().copied().collect();
        ensure!(used.len() == found.len(), "two entities share a stand-in: {found:?}");
        ensure!(used == self.stand_ins, "it has stand-ins {:?}, for {used:?}", self.stand_ins);
        Ok(())
    }

    fn check_entity(
        &self,
        tag: u32,
        copy: Entity,
        stand_ins: &mut BTreeMap<Entity, Entity>,
    ) -> Result<(), String> {
        let (subject, copy) = (&self.scene.subjects[&tag], self.world.entity(copy));
        let is_owner = subject.owner == Some(self.client);
        ensure!(copy.contains::<Owned>() == is_owner, "`Owned` should be {is_owner}");
        ensure!(!copy.contains::<Absent>(), "it is marked as absent");
        let parent = subject.parent.and_then(|parent| self.copies.get(&parent)).copied();
        let actual = copy.get().map(ChildOf::parent);
        ensure!(actual == parent, "its parent is {actual:?}, not {parent:?}");
        let pairs = as_sent(subject.numbers, is_owner).into_iter().zip(numbers(copy));
        for ((name, kind), (expected, actual)) in FIELDS.into_iter().zip(pairs) {
            let is_old = kind == Kind::Once && expected != MISSING && actual != MISSING;
            ensure!(actual == expected || is_old, "{name} is {actual}, not {expected}");
        }
        let real = self.server.entity(subject.entity);
        for ((name, real), (_, copy)) in
            references(real, is_owner).into_iter().zip(references(copy, is_owner))
        {
            self.check_reference(name, [real, copy], stand_ins)?;
        }
        Ok(())
    }

    /// `stand_ins` has the client's for each of the server's entities that has been met so far.
    fn check_reference(
        &self,
        name: &str,
        [real, actual]: [Option<Entity>; 2],
        stand_ins: &mut BTreeMap<Entity, Entity>,
    ) -> Result<(), String> {
        // An owner can refer to an entity that goes before the next tick, which is then sent as none.
        let is_written = ["focus", "orders"].contains(&name);
        let actual = actual.filter(|&entity| !is_written || self.world.get_entity(entity).is_ok());
        let real = real.and_then(|entity| self.server.get_entity(entity).ok());
        let real =
            real.filter(|entity| entity.contains::<Replicated>() || entity.contains::<Absent>());
        let tag = real.and_then(|entity| Some(entity.get::<Label>()?.tag));
        let expected = match (real, tag.and_then(|tag| self.copies.get(&tag))) {
            (None, _) => None,
            (_, Some(&copy)) => Some(copy),
            (Some(real), None) => {
                let stand_in = actual.filter(|entity| self.stand_ins.contains(entity));
                let stand_in = stand_in
                    .ok_or_else(|| format!("{name} has {actual:?}, not a stand-in for {tag:?}"))?;
                Some(*stand_ins.entry(real.id()).or_insert(stand_in))
            }
        };
        ensure!(actual == expected, "{name} has {actual:?}, not {expected:?} for {tag:?}");
        Ok(())
    }
}
