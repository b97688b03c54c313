//! Typed reads: chosen components of saved entities, whether those are in play or not.
//!
//! Give a [`ReadQuery`] to [`read`](crate::EverstateCommands::read), with a system that takes its [`Rows`]. Each record is
//! converted and migrated as a load would do, and nothing is spawned.

use std::{fmt, marker::PhantomData, ops::RangeBounds};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;
pub use everstate::read::{Indexed, Ordered};
use everstate::{
    Stateful,
    read::{Read, Row},
    session::{LoadError, ReadId, Selection},
};

use crate::Bevy;

/// What a read has found: each entity's key and components. A reference to an entity that is not in play is to an
/// [`Absent`](crate::Absent) stand-in, which lasts until the next tick unless a tracked field keeps it.
pub type Rows<D> = Result<Vec<(String, D)>, LoadError>;

/// The components that a read gives of each entity: a type with persisted fields, an `Option` of one, or a tuple of up
/// to eight of these. An entity is found only if it has all that are not optional.
pub trait ReadData: Sized + 'static {
    #[doc(hidden)]
    fn choose(read: Read<Bevy>) -> Read<Bevy>;

    #[doc(hidden)]
    fn of(row: &Row) -> Option<Self>;
}

impl<C: Stateful<Bevy>> ReadData for C {
    fn choose(read: Read<Bevy>) -> Read<Bevy> {
        read.with::<C>()
    }

    fn of(row: &Row) -> Option<Self> {
        row.get()
    }
}

impl<C: Stateful<Bevy>> ReadData for Option<C> {
    fn choose(read: Read<Bevy>) -> Read<Bevy> {
        read.with_optional::<C>()
    }

    fn of(row: &Row) -> Option<Self> {
        Some(row.get())
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: ReadData, $($rest: ReadData),*> ReadData for ($first, $($rest,)*) {
            fn choose(read: Read<Bevy>) -> Read<Bevy> {
                $(let read = $rest::choose(read);)*
                $first::choose(read)
            }

            fn of(row: &Row) -> Option<Self> {
                Some(($first::of(row)?, $($rest::of(row)?,)*))
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);

/// Which entities to read the components `D` of, with which filter, order and limit. With no order, rows come in the
/// order of their keys.
#[must_use]
pub struct ReadQuery<D> {
    pub(crate) read: Read<Bevy>,
    data: PhantomData<fn() -> D>,
}

impl<D> fmt::Debug for ReadQuery<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.read.fmt(f)
    }
}

impl<D> Clone for ReadQuery<D> {
    fn clone(&self) -> Self {
        Self { read: self.read.clone(), data: PhantomData }
    }
}

impl<D: ReadData> ReadQuery<D> {
    fn new(read: Read<Bevy>) -> Self {
        Self { read, data: PhantomData }
    }

    /// Reads among all persistent entities.
    pub fn all() -> Self {
        Self::new(D::choose(Read::all()))
    }

    /// Reads among the entities of [`load_player`](crate::EverstateCommands::load_player), online or not.
    pub fn players() -> Self {
        Self::new(D::choose(Read::players()))
    }

    /// Reads among the entities with certain keys, or in certain containers, carriers or a scope.
    pub fn of(selection: Selection) -> Self {
        Self::new(D::choose(Read::of(selection)))
    }

    /// Finds only entities whose indexed field has this value.
    pub fn equal<C: Stateful<Bevy>, T: Ordered>(
        self,
        field: Indexed<C, T>,
        value: impl Into<T>,
    ) -> Self {
        Self::new(self.read.equal(field, value))
    }

    /// Finds only entities whose indexed field is in this range.
    pub fn within<C: Stateful<Bevy>, T: Ordered>(
        self,
        field: Indexed<C, T>,
        range: impl RangeBounds<T>,
    ) -> Self {
        Self::new(self.read.within(field, range))
    }

    /// Finds only entities that pass a test. The test runs away from the game's thread, so an `Entity` in its argument
    /// is not one of the world's.
    pub fn filter(self, test: impl Fn(&D) -> bool + Send + Sync + 'static) -> Self {
        Self::new(self.read.filter(move |row| D::of(row).is_some_and(|data| test(&data))))
    }

    /// Orders by an indexed field, from its highest value down. An entity whose value is NaN is not found.
    pub fn highest<C: Stateful<Bevy>, T: Ordered>(self, field: Indexed<C, T>) -> Self {
        Self::new(self.read.highest(field))
    }

    /// Like [`highest`](Self::highest), from the lowest value up.
    pub fn lowest<C: Stateful<Bevy>, T: Ordered>(self, field: Indexed<C, T>) -> Self {
        Self::new(self.read.lowest(field))
    }

    /// Like [`highest`](Self::highest), for a value that is computed as a [filter](Self::filter) is.
    pub fn highest_by<T: Ordered>(self, value: impl Fn(&D) -> T + Send + Sync + 'static) -> Self {
        Self::new(self.read.highest_by(move |row| Some(value(&D::of(row)?))))
    }

    /// Like [`highest_by`](Self::highest_by), from the lowest value up.
    pub fn lowest_by<T: Ordered>(self, value: impl Fn(&D) -> T + Send + Sync + 'static) -> Self {
        Self::new(self.read.lowest_by(move |row| Some(value(&D::of(row)?))))
    }

    /// Finds only the first `count` entities.
    pub fn limit(self, count: usize) -> Self {
        Self::new(self.read.limit(count))
    }
}

pub(crate) type Answer = Box<dyn FnOnce(&mut World, Result<Vec<Row>, LoadError>) + Send + Sync>;

/// What is to be done with the rows of each read that is under way.
#[derive(Resource, Default)]
pub(crate) struct Answers(pub(crate) HashMap<ReadId, Answer>);
