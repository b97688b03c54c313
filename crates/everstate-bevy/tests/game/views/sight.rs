//! Who may see what, worked out from the server's components by the documented rules alone.

use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::state::{Label, Numbers, Place, numbers};
use crate::fixture::owner_of;

pub(super) const RANGE: f32 = 20.0;
pub(super) const MARGIN: f32 = 8.0;

/// Marks a player's entity.
#[derive(Component, Stateful, Default)]
pub(super) struct Avatar(#[persist] pub(super) bool);

#[derive(Value, Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Base {
    #[default]
    Usual,
    AnyDistance,
    Everyone,
    Nobody,
}

/// A copy of what the entity's [`Audience`] was set to, since an audience does not expose that.
#[derive(Component, Stateful, Debug, Clone, Default)]
pub(super) struct Rule {
    #[persist]
    pub(super) base: Base,
    /// By account.
    #[persist]
    pub(super) exceptions: BTreeMap<String, bool>,
}

/// The account of each client that has joined this server.
#[derive(Resource, Debug, Clone, Default)]
pub(super) struct Accounts(pub(super) BTreeMap<ClientId, String>);

/// The rooms that the entity is in or watches.
#[derive(Component, Stateful, Debug, Clone, Default)]
pub(super) struct Watched(#[persist] pub(super) BTreeSet<String>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    No,
    /// It is within the margin.
    Either,
    Yes,
}

/// A replicated entity of the server's.
#[derive(Debug)]
pub(super) struct Subject {
    pub(super) entity: Entity,
    pub(super) numbers: Numbers,
    pub(super) owner: Option<ClientId>,
    /// Whether it has an `Owner` itself, and not only as a part of what has.
    has_own_owner: bool,
    /// The tag of its nearest replicated ancestor.
    pub(super) parent: Option<u32>,
    is_viewer: bool,
    scope: Scope,
    rooms: Rooms,
    watched: Watched,
    rule: Rule,
    place: Option<[f32; 3]>,
}

/// The server's replicated entities, by tag.
#[derive(Debug, Default)]
pub(super) struct Scene {
    pub(super) subjects: BTreeMap<u32, Subject>,
    accounts: Accounts,
    has_range: bool,
}

struct Eye<'a> {
    scope: &'a Scope,
    watched: &'a Watched,
    place: Option<[f32; 3]>,
}

impl Scene {
    pub(super) fn of(world: &World, entities: Vec<Entity>, has_range: bool) -> Self {
        let parent = |entity: &Entity| world.get::<ChildOf>(*entity).map(ChildOf::parent);
        let tag = |entity| {
            world.get::<Replicated>(entity).and(world.get::<Label>(entity)).map(|label| label.tag)
        };
        let subject = |entity: Entity| {
            let entity_ref = world.entity(entity);
            let above = std::iter::successors(parent(&entity), parent)
                .take_while(|&above| tag(above).is_none());
            let line = Vec::from_iter([entity].into_iter().chain(above).map(|id| world.entity(id)));
            let subject = Subject {
                entity,
                numbers: numbers(entity_ref),
                owner: owner_of(world, entity),
                has_own_owner: entity_ref.contains::<Owner>(),
                parent: std::iter::successors(parent(&entity), parent).find_map(tag),
                is_viewer: entity_ref.contains::<Viewer>() || entity_ref.contains::<Avatar>(),
                scope: line.iter().find_map(|entity| entity.get()).cloned().unwrap_or_default(),
                rooms: line.iter().find_map(|entity| entity.get()).cloned().unwrap_or_default(),
                watched: line.iter().find_map(|entity| entity.get()).cloned().unwrap_or_default(),
                rule: line.iter().find_map(|entity| entity.get()).cloned().unwrap_or_default(),
                place: entity_ref.get::<Place>().map(|place| place.0),
            };
            (tag(entity).expect("it has a label"), subject)
        };
        let accounts = world.resource::<Accounts>().clone();
        Self { subjects: entities.into_iter().map(subject).collect(), accounts, has_range }
    }

    /// By tag, without those that it must not see.
    pub(super) fn view(&self, client: ClientId) -> BTreeMap<u32, Verdict> {
        let viewers = self
            .subjects
            .values()
            .filter(|subject| subject.is_viewer && subject.owner == Some(client));
        let eye = |viewer| {
            let root = self.root(viewer);
            Eye { scope: &root.scope, watched: &viewer.watched, place: root.place }
        };
        let (mut eyes, (scope, watched)): (Vec<_>, _) =
            (viewers.map(eye).collect(), Default::default());
        if eyes.is_empty() {
            eyes.push(Eye { scope: &scope, watched: &watched, place: None });
        }
        let all =
            self.subjects.iter().map(|(&tag, subject)| (tag, self.judge(subject, client, &eyes)));
        all.filter(|&(_, verdict)| verdict != Verdict::No).collect()
    }

    fn root<'a>(&'a self, subject: &'a Subject) -> &'a Subject {
        subject.parent.map_or(subject, |parent| self.root(&self.subjects[&parent]))
    }

    fn judge(&self, subject: &Subject, client: ClientId, eyes: &[Eye]) -> Verdict {
        let shares_a_room = |eye: &&Eye| {
            subject.rooms.iter().next().is_none()
                || subject.rooms.iter().any(|room| eye.watched.0.contains(room))
        };
        let by_distance = |eye: &Eye| match (subject.place, eye.place) {
            _ if !self.has_range || subject.rule.base == Base::AnyDistance => Verdict::Yes,
            (None, _) => Verdict::Yes,
            (_, None) => Verdict::No,
            (Some(a), Some(b)) => match (a[0] - b[0]).hypot(a[1] - b[1]) {
                ..=RANGE => Verdict::Yes,
                distance if distance <= RANGE + MARGIN => Verdict::Either,
                _ => Verdict::No,
            },
        };
        let mut eyes_in_room = eyes.iter().filter(shares_a_room);
        let exception =
            self.accounts.0.get(&client).and_then(|account| subject.rule.exceptions.get(account));
        match (exception, subject.rule.base, subject.parent) {
            _ if subject.owner == Some(client) && subject.has_own_owner => Verdict::Yes,
            (Some(true), ..) | (None, Base::Everyone, _) => Verdict::Yes,
            (Some(false), ..) | (None, Base::Nobody, _) => Verdict::No,
            (.., Some(parent)) => match eyes_in_room.next() {
                Some(_) => self.judge(&self.subjects[&parent], client, eyes),
                None => Verdict::No,
            },
            (.., None) if subject.owner == Some(client) => {
                eyes_in_room.next().map_or(Verdict::No, |_| Verdict::Yes)
            }
            (.., None) => {
                let in_scope = eyes_in_room.filter(|eye| *eye.scope == subject.scope);
                in_scope.map(by_distance).max().unwrap_or(Verdict::No)
            }
        }
    }
}
