//! The list of every type in the program that derives `Stateful`, `NetMessage` or `Letter`.

#![expect(missing_docs, reason = "only the derives' output names these")]

use std::{
    any::{Any, TypeId, type_name},
    marker::PhantomData,
};

use bevy_ecs::{prelude::*, relationship::Relationship};
use bevy_platform::collections::HashSet;
use everstate::{
    __private::{Declaration, Letter, NetMessage},
    Stateful,
    session::RegisterError,
};

use super::{
    access::Direct,
    catalog::{Catalog, Tracker},
};
use crate::{
    Bevy, Proxy, Writable,
    ecs::relation::{Relation, SourceList},
};

/// What a derive says of its type.
#[derive(Debug)]
pub enum Derived {
    /// Returns `None` for a type that is neither a component nor a proxy, such as the old side of a migration.
    State(fn() -> Option<Tracker>),
    Generic {
        module: &'static str,
        name: &'static str,
    },
    Message(fn() -> DerivedMessage),
    Letter(fn() -> DerivedLetter),
}

inventory::collect!(Derived);

#[derive(Debug)]
pub struct DerivedMessage {
    type_id: TypeId,
    name: String,
    add: fn(&mut Catalog) -> Result<(), RegisterError>,
}

pub fn message<M: NetMessage<Bevy>>() -> DerivedMessage {
    DerivedMessage { type_id: TypeId::of::<M>(), name: M::name(), add: Catalog::add_message::<M> }
}

#[derive(Debug)]
pub struct DerivedLetter {
    type_id: TypeId,
    declaration: Declaration,
    add: fn(&mut Catalog) -> Result<(), RegisterError>,
}

pub fn letter<L: Letter<Bevy>>() -> DerivedLetter {
    DerivedLetter {
        type_id: TypeId::of::<L>(),
        declaration: L::declare(),
        add: Catalog::add_letter::<L>,
    }
}

/// Adds the listed types to a catalog that has the explicit ones, and notes why any cannot be.
pub(super) fn add_all(catalog: &mut Catalog, world: &mut World, left_out: &HashSet<TypeId>) {
    let (mut states, mut messages, mut letters) = (Vec::new(), Vec::new(), Vec::new());
    for derived in inventory::iter::<Derived> {
        match *derived {
            Derived::State(tracker) => states.extend(tracker()),
            Derived::Generic { module, name } => catalog.refusals.add_generic(module, name),
            Derived::Message(message) => messages.push(message()),
            Derived::Letter(letter) => letters.push(letter()),
        }
    }
    catalog.refusals.excuse(left_out.iter().chain(catalog.states.keys()).copied());
    states.retain(|tracker| {
        !(tracker.types.iter().any(|id| left_out.contains(id))
            || catalog.states.contains_key(&tracker.types[0]))
    });
    // The linker chooses the order of the list.
    states.sort_by_key(|tracker| tracker.state_name);
    add_states(catalog, world, states);

    let is_old = |old: &Declaration| catalog.registry.migrates_from(&old.name, old.version);
    letters.retain(|letter| !(left_out.contains(&letter.type_id) || is_old(&letter.declaration)));
    letters.sort_by(|one, other| one.declaration.name.cmp(&other.declaration.name));
    for rivals in letters.chunk_by(|one, other| one.declaration.name == other.declaration.name) {
        // A letter that is left out for its name comes back each time that it is posted.
        if let [letter] = rivals
            && let Err(error) = (letter.add)(catalog)
        {
            tracing::error!("{error}");
        }
    }

    messages.retain(|message| !left_out.contains(&message.type_id));
    for message in &messages {
        // A message that is left out for its name is refused with an error each time that it is sent.
        if messages.iter().filter(|other| other.name == message.name).count() == 1 {
            _ = (message.add)(catalog);
        }
    }
}

fn add_states(catalog: &mut Catalog, world: &mut World, trackers: Vec<Tracker>) {
    let is_old = |old: &Declaration| catalog.registry.migrates_from(&old.name, old.version);
    let trackers = trackers.into_iter().map(|tracker| ((tracker.declare)(), tracker));
    let trackers = trackers.filter(|(declaration, _)| !is_old(declaration));
    let trackers = Vec::from_iter(trackers.map(|(declared, tracker)| (declared.names(), tracker)));
    let explicit = catalog.registry.clone();
    for (names, tracker) in &trackers {
        let (name, component) = (tracker.state_name, (tracker.component)(world));
        let is_rival = |(others, other): &&(Vec<String>, Tracker)| {
            other.types != tracker.types
                && (other.types[0] == tracker.types[0]
                    || others.iter().any(|name| names.contains(name)))
        };
        if let Some(winner) = names.iter().find_map(|name| explicit.type_named(name)) {
            catalog.refusals.add_loser(component, name, winner);
        } else if let Some((_, rival)) = trackers.iter().find(is_rival) {
            let reason = format!(
                "it shares its name or its component with `{}`. Give one of them another name with \
                 #[stateful(name = \"…\")], or choose one with `app.track`",
                rival.state_name
            );
            catalog.refusals.add(component, name, &reason);
        } else if let Err(reason) = catalog.add(world, tracker) {
            catalog.refusals.add(component, name, &reason);
        }
    }
}

/// Finds out which traits a type has, by which of the [`probes`] a method call on `&&&Self` comes to first.
pub struct TypeProbe<T>(PhantomData<T>);

impl<T> TypeProbe<T> {
    pub const NEW: Self = Self(PhantomData);
}

impl<T> std::fmt::Debug for TypeProbe<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(type_name::<Self>())
    }
}

pub mod probes {
    use super::*;

    pub trait IsProxy {
        fn tracker(&self) -> Option<Tracker>;
    }

    impl<P: Proxy> IsProxy for &&TypeProbe<P> {
        fn tracker(&self) -> Option<Tracker> {
            Some(Tracker::of_proxy::<P>())
        }
    }

    pub trait IsComponent {
        fn tracker(&self) -> Option<Tracker>;
    }

    impl<T: Writable + Stateful<Bevy>> IsComponent for &TypeProbe<T> {
        fn tracker(&self) -> Option<Tracker> {
            Some(Tracker::of::<Direct<T>>())
        }
    }

    pub trait IsProxyOfRelationship {
        fn relation(&self) -> Option<Box<dyn Any>>;
    }

    impl<P: Proxy<Of: Relationship>> IsProxyOfRelationship for &&TypeProbe<P> {
        fn relation(&self) -> Option<Box<dyn Any>> {
            Some(Box::new(Relation::of::<P::Of>()))
        }
    }

    pub trait IsRelationship {
        fn relation(&self) -> Option<Box<dyn Any>>;
    }

    impl<R: Relationship> IsRelationship for &TypeProbe<R> {
        fn relation(&self) -> Option<Box<dyn Any>> {
            Some(Box::new(Relation::of::<R>()))
        }
    }

    pub trait IsRelationshipTarget {
        fn relation(&self) -> Option<Box<dyn Any>>;
    }

    impl<T: RelationshipTarget> IsRelationshipTarget for &TypeProbe<T> {
        fn relation(&self) -> Option<Box<dyn Any>> {
            Some(Box::new(SourceList))
        }
    }

    pub trait IsAnything {
        fn tracker(&self) -> Option<Tracker> {
            None
        }

        fn relation(&self) -> Option<Box<dyn Any>> {
            None
        }
    }

    impl<T> IsAnything for TypeProbe<T> {}
}
