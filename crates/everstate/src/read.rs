//! Typed reads: chosen components of saved entities, whether those are in play or not.
//!
//! A [`Read`] is [started](crate::session::Session::read) on a session, and its [`Row`]s come in an event. Each record is
//! converted and migrated as a load would do, and nothing is spawned.

mod search;

use std::{
    any::{TypeId, type_name},
    fmt,
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

pub(crate) use self::search::Search;
pub use crate::stateful::{Indexed, Ordered};
use crate::{
    Stateful,
    records::{LooseComponent, Selection},
    schema::Schema,
    stateful::Rank,
};

/// What to read: among which entities, which components, with which filter, order and limit. `E` marks the engine.
///
/// An entity is found only if it has every component that is [wanted](Self::with), filtered or ordered by. With no
/// order, rows come in the order of their keys.
#[must_use]
pub struct Read<E = ()> {
    pub(crate) query: Query,
    engine: PhantomData<fn() -> E>,
}

#[derive(Debug, Clone)]
pub(crate) enum Among {
    All,
    Players,
    Selection(Selection),
}

/// A function of the game's, which runs on the store's thread.
type OfRow<T> = Arc<dyn Fn(&Row) -> T + Send + Sync>;

/// A type, with its name for errors.
pub(crate) type Named = (TypeId, &'static str);

/// An indexed field, as its component and its index there.
pub(crate) type NamedField = (Named, usize);

#[derive(Clone)]
pub(crate) enum OrderKey {
    Field(NamedField),
    Computed(OfRow<Option<Rank>>),
}

#[derive(Clone)]
pub(crate) struct Query {
    among: Among,
    /// The components that rows have, each with whether an entity must have it.
    components: Vec<(Named, bool)>,
    ranges: Vec<(NamedField, [Bound<Rank>; 2])>,
    filters: Vec<OfRow<bool>>,
    /// The order, and whether it is descending.
    order: Option<(OrderKey, bool)>,
    limit: usize,
}

impl<E> fmt::Debug for Read<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.query.fmt(f)
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Read").field("among", &self.among).finish_non_exhaustive()
    }
}

impl<E> Clone for Read<E> {
    fn clone(&self) -> Self {
        Self { query: self.query.clone(), engine: PhantomData }
    }
}

fn named<C: 'static>() -> Named {
    (TypeId::of::<C>(), type_name::<C>())
}

impl<E> Read<E> {
    fn among(among: Among) -> Self {
        let (components, ranges, filters, order) = Default::default();
        Self {
            query: Query { among, components, ranges, filters, order, limit: usize::MAX },
            engine: PhantomData,
        }
    }

    /// Reads among all persistent entities.
    pub fn all() -> Self {
        Self::among(Among::All)
    }

    /// Reads among the entities that have been loaded for clients, online or not.
    pub fn players() -> Self {
        Self::among(Among::Players)
    }

    /// Reads among the selected entities.
    pub fn of(selection: Selection) -> Self {
        Self::among(Among::Selection(selection))
    }

    /// Finds only entities that have this component, and puts it in their rows.
    pub fn with<C: Stateful<E>>(mut self) -> Self {
        self.query.components.push((named::<C>(), true));
        self
    }

    /// Puts this component in the rows of the entities that have it.
    pub fn with_optional<C: Stateful<E>>(mut self) -> Self {
        self.query.components.push((named::<C>(), false));
        self
    }

    /// Finds only entities whose indexed field has this value.
    pub fn equal<C: Stateful<E>, T: Ordered>(
        self,
        field: Indexed<C, T>,
        value: impl Into<T>,
    ) -> Self {
        let value = value.into();
        self.within(field, (Bound::Included(&value), Bound::Included(&value)))
    }

    /// Finds only entities whose indexed field is in this range.
    pub fn within<C: Stateful<E>, T: Ordered>(
        mut self,
        field: Indexed<C, T>,
        range: impl RangeBounds<T>,
    ) -> Self {
        let ends = [range.start_bound(), range.end_bound()].map(|bound| bound.map(T::rank));
        self.query.ranges.push(((named::<C>(), field.index), ends));
        self
    }

    /// Finds only entities whose rows pass a test. The test runs away from the game's thread, where the references in a
    /// row stand for no entity.
    pub fn filter(mut self, test: impl Fn(&Row) -> bool + Send + Sync + 'static) -> Self {
        self.query.filters.push(Arc::new(test));
        self
    }

    /// Orders by an indexed field, from its highest value down. An entity whose value is NaN is not found.
    pub fn highest<C: Stateful<E>, T: Ordered>(self, field: Indexed<C, T>) -> Self {
        self.ordered(OrderKey::Field((named::<C>(), field.index)), true)
    }

    /// Like [`highest`](Self::highest), from the lowest value up.
    pub fn lowest<C: Stateful<E>, T: Ordered>(self, field: Indexed<C, T>) -> Self {
        self.ordered(OrderKey::Field((named::<C>(), field.index)), false)
    }

    /// Like [`highest`](Self::highest), for a value that is computed as a [filter](Self::filter) is. A row with none is left out.
    pub fn highest_by<T: Ordered>(
        self,
        value: impl Fn(&Row) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        self.ordered(OrderKey::Computed(Arc::new(move |row| value(row)?.rank().filter_nan())), true)
    }

    /// Like [`highest_by`](Self::highest_by), from the lowest value up.
    pub fn lowest_by<T: Ordered>(
        self,
        value: impl Fn(&Row) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        self.ordered(
            OrderKey::Computed(Arc::new(move |row| value(row)?.rank().filter_nan())),
            false,
        )
    }

    fn ordered(mut self, key: OrderKey, is_descending: bool) -> Self {
        self.query.order = Some((key, is_descending));
        self
    }

    /// Finds only the first `count` entities.
    pub fn limit(mut self, count: usize) -> Self {
        self.query.limit = count;
        self
    }
}

/// One entity that a [`Read`] has found.
#[derive(Clone)]
pub struct Row {
    key: String,
    components: Vec<LooseComponent>,
    schema: Arc<Schema>,
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Row").field("key", &self.key).finish_non_exhaustive()
    }
}

impl Row {
    /// The entity's key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Decodes a component that the read has asked for. Its fields that are not saved are at their defaults.
    pub fn get<C: Stateful<E>, E>(&self) -> Option<C> {
        let id = self.schema.id_of::<C>()?;
        let (component, mut value) =
            (self.components.iter().find(|component| component.id == id)?, C::default());
        component.read_into(&self.schema, &mut value).ok().map(|()| value)
    }
}
