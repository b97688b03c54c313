//! Values that come from a server, an owner or a store, and how they are applied to one component.

use std::ops::Range;

use super::{Ledger, Overlay, Slot, tables::Site};
use crate::{
    Cause, Handle, Stateful,
    schema::{ComponentId, FieldId, Schema},
    stateful::{Fields, OwnerWrite},
    value::{Encoded, Link, Links, ReadError, Reader, Series, Strictness, bytes},
};

/// Where incoming values are from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Store,
    /// The server, about an entity or a component that is new here.
    Spawn,
    Server,
    Owner,
    /// A client's own history, or a correction of it.
    Prediction,
    /// No values are incoming: the engine's own values are to be published.
    Engine,
}

/// A value that is not of its field's type. The details are boxed, since every update returns a result with this.
#[derive(Debug, thiserror::Error)]
#[error("{} cannot be read: {}", .0.field, .0.cause)]
pub(crate) struct FieldError(Box<Details>);

#[derive(Debug)]
struct Details {
    field: String,
    cause: ReadError,
    is_over_a_limit: bool,
}

impl FieldError {
    /// `strictness` is the one that the value was read with, if any.
    #[cold]
    pub(crate) fn new(field: &str, cause: ReadError, strictness: Option<Strictness>) -> Self {
        let is_over_a_limit = matches!(cause, ReadError::Limit(_));
        let cause = match (cause, strictness) {
            (ReadError::Limit(limit), Some(strictness)) => strictness.explain(limit),
            (cause, _) => cause,
        };
        Self(Box::new(Details { field: field.to_owned(), cause, is_over_a_limit }))
    }

    pub(crate) fn is_over_a_limit(&self) -> bool {
        self.0.is_over_a_limit
    }
}

#[derive(Debug)]
struct Item {
    field: FieldId,
    bytes: Range<usize>,
    links: Range<usize>,
}

/// A buffer of values to apply to one entity. It is reused, so that applying does not allocate.
#[derive(Debug, Default)]
pub(crate) struct Incoming {
    items: Vec<Item>,
    bytes: Vec<u8>,
    links: Vec<Link>,
    strictness: Option<Strictness>,
}

impl Incoming {
    /// Creates a buffer for values from clients, which are read with this strictness.
    pub(crate) fn strict(strictness: Strictness) -> Self {
        Self { strictness: Some(strictness), ..Self::default() }
    }

    /// Adds the default value of each of these fields that is not in the buffer.
    pub(crate) fn complete(&mut self, fields: impl Iterator<Item = FieldId>, schema: &Schema) {
        for field in fields {
            if self.items.iter().all(|item| item.field != field) {
                self.push(field, schema.field(field).fresh.get().bytes, []);
            }
        }
    }

    /// Drops the values that the entity has already.
    pub(crate) fn drop_unchanged(&mut self, ledger: &Ledger, slot: Slot) {
        let mut items = std::mem::take(&mut self.items);
        items.retain(|item| {
            ledger.withheld.has(slot)
                || ledger.tables.value(slot, item.field) != Some(self.get(item))
        });
        self.items = items;
    }

    #[inline]
    pub(crate) fn push(
        &mut self,
        field: FieldId,
        bytes: &[u8],
        links: impl IntoIterator<Item = Link>,
    ) {
        let (start, first_link) = (self.bytes.len(), self.links.len());
        bytes::append(bytes, &mut self.bytes);
        links.into_iter().for_each(|link| self.links.push(link));
        if self.links.len() > first_link + 1 {
            self.links[first_link..].sort_unstable_by_key(|link| link.offset);
        }
        let (bytes, links) = (start..self.bytes.len(), first_link..self.links.len());
        self.items.push(Item { field, bytes, links });
    }

    /// Like `insert`, with `apply` in the place of a sink.
    pub(super) fn insert_with(
        &mut self,
        ledger: &mut Ledger,
        slot: Slot,
        component: ComponentId,
        source: Source,
        apply: impl FnOnce(Handle, Patch<'_>),
    ) -> Result<(), FieldError> {
        let result = self.patch((ledger, apply), slot, component, &self.items, source);
        self.clear();
        result
    }

    /// Like `update`, with `apply` in the place of a sink.
    #[inline]
    pub(super) fn update_with(
        &mut self,
        ledger: &mut Ledger,
        slot: Slot,
        source: Source,
        mut apply: impl FnMut(Handle, Patch<'_>),
    ) -> Result<(), FieldError> {
        if source == Source::Server && ledger.withheld.has(slot) {
            self.divert(ledger, slot);
        }
        let (mut rest, mut result) = (&self.items[..], Ok(()));
        while let (Some(first), Ok(())) = (rest.first(), &result) {
            let component_of = |item: &Item| ledger.tables.schema.field(item.field).component;
            let component = component_of(first);
            let count = rest.iter().take_while(|item| component_of(item) == component).count();
            if ledger.tables.has(slot, component) {
                result = self.patch((ledger, &mut apply), slot, component, &rest[..count], source);
            }
            rest = &rest[count..];
        }
        self.clear();
        result
    }

    /// Takes out the values that a client keeps from its game.
    #[inline(never)]
    fn divert(&mut self, ledger: &mut Ledger, slot: Slot) {
        let mut items = std::mem::take(&mut self.items);
        items.retain(|item| !ledger.divert(slot, item.field, self.get(item)));
        self.items = items;
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.items.clear();
        self.bytes.clear();
        self.links.clear();
    }

    #[inline]
    fn get(&self, item: &Item) -> Encoded<'_> {
        Encoded { bytes: &self.bytes[item.bytes.clone()], links: &self.links[item.links.clone()] }
    }

    #[inline]
    fn patch(
        &self,
        (ledger, apply): (&mut Ledger, impl FnOnce(Handle, Patch<'_>)),
        slot: Slot,
        component: ComponentId,
        items: &[Item],
        source: Source,
    ) -> Result<(), FieldError> {
        let mut result = Ok(());
        let entity = ledger.tables.row(slot).handle;
        let values = Values::Incoming(Update { source, items, values: self, result: &mut result });
        let patch = Patch { ledger, slot, component, values };
        apply(entity, patch);
        result
    }
}

/// The saved values of one field, for a batch of entities.
#[derive(Debug)]
pub(crate) struct SavedColumn<'a> {
    pub(crate) component: ComponentId,
    pub(crate) field: FieldId,
    pub(crate) series: &'a Series,
    /// The series' references, resolved to entities of this world.
    pub(crate) links: Links,
}

/// New values for some fields of one component.
#[derive(Debug)]
pub struct Patch<'a> {
    ledger: &'a mut Ledger,
    slot: Slot,
    component: ComponentId,
    values: Values<'a>,
}

#[derive(Debug)]
enum Values<'a> {
    Incoming(Update<'a>),
    /// The component is new, and the ledger already has the saved values of these fields.
    Restored(&'a [SavedColumn<'a>]),
    Overlay(FieldId, Overlay<'a>),
}

#[derive(Debug)]
struct Update<'a> {
    source: Source,
    items: &'a [Item],
    values: &'a Incoming,
    result: &'a mut Result<(), FieldError>,
}

impl<'a> Patch<'a> {
    pub(super) fn restored(
        ledger: &'a mut Ledger,
        slot: Slot,
        component: ComponentId,
        saved: &'a [SavedColumn<'a>],
    ) -> Self {
        Self { ledger, slot, component, values: Values::Restored(saved) }
    }

    pub(super) fn overlaid(
        ledger: &'a mut Ledger,
        slot: Slot,
        field: FieldId,
        overlay: Overlay<'a>,
    ) -> Self {
        let component = ledger.tables.schema.field(field).component;
        Self { ledger, slot, component, values: Values::Overlay(field, overlay) }
    }

    /// The component that the patch applies to.
    #[inline]
    pub fn component(&self) -> ComponentId {
        self.component
    }

    /// Whether the component is to be added to an entity that lacks it.
    #[inline]
    pub fn is_insert(&self) -> bool {
        matches!(self.values, Values::Restored(_))
            || !self.ledger.tables.has(self.slot, self.component)
    }

    /// Returns the session's value of the component before this patch, or the default if it has none.
    pub fn stored<T: Stateful<E>, E>(&self) -> T {
        let mut value = T::default();
        self.ledger.tables.schema.expect::<T>(self.component);
        self.read_stored(&mut value);
        value
    }

    #[inline(never)]
    fn read_stored<E>(&self, value: &mut dyn Fields<E>) {
        // The ledger's value of a restored component is already the patch's.
        if let Values::Restored(_) = self.values {
            return;
        }
        let tables = &self.ledger.tables;
        for (index, field) in tables.schema.component(self.component).fields().enumerate() {
            if let Some(stored) = tables.value(self.slot, field) {
                _ = value.read(index, &mut Reader::new(stored));
            }
        }
    }

    /// Sets the fields. Their hooks become due, and run only once the whole update has been applied.
    /// `E` is the session's engine.
    ///
    /// # Panics
    ///
    /// If `T` is not the type that was registered as this component.
    #[inline]
    pub fn apply<T: Stateful<E>, E>(self, value: &mut T) {
        let Self { ledger, slot, component, values } = self;
        ledger.tables.schema.expect::<T>(component);
        match values {
            Values::Incoming(update) => update.apply(ledger, slot, component, value),
            Values::Restored(saved) => {
                ledger.restore(slot, component, saved, value, T::CHECKS_VALUES)
            }
            Values::Overlay(field, overlay) => overlay.apply(ledger, slot, field, value),
        }
    }
}

impl Update<'_> {
    #[inline(never)]
    fn apply<E>(
        mut self,
        ledger: &mut Ledger,
        slot: Slot,
        component: ComponentId,
        value: &mut dyn Fields<E>,
    ) {
        let row = ledger.tables.place(slot, component);
        let cause = match self.source {
            Source::Store => Cause::Restore,
            Source::Spawn => Cause::Spawn,
            Source::Server | Source::Owner | Source::Prediction => Cause::Update,
            Source::Engine => Cause::Set,
        };
        if let (Source::Engine, Some(row)) = (self.source, row) {
            for (index, field) in ledger.tables.schema.component(component).fields().enumerate() {
                ledger.publish_erased(Site { slot, field, place: row }, index, value, Some(cause));
            }
        }
        for item in self.items {
            let (field, index) = (item.field, ledger.tables.schema.field(item.field).index);
            let Some(row) = row else {
                ledger.queue_first_hook(slot, field, value, cause);
                self.read(ledger, item, index, value);
                continue;
            };
            let site = Site { slot, field, place: row };
            if self.source == Source::Owner {
                self.take_write(ledger, site, item, value);
                continue;
            }
            self.read(ledger, item, index, value);
            if !matches!(self.source, Source::Store | Source::Prediction) {
                ledger.overrides.confirm(slot, field);
            }
            if matches!(self.source, Source::Server | Source::Prediction)
                && ledger.mirror(site, self.values.get(item))
            {
                continue;
            }
            // Re-encoding, instead of storing the bytes, keeps non-canonical encodings out of the ledger.
            ledger.publish_erased(site, index, value, Some(cause));
        }
        if row.is_none() {
            ledger.insert(slot, component, value);
        }
    }

    fn take_write<E>(
        &mut self,
        ledger: &mut Ledger,
        site: Site,
        item: &Item,
        value: &mut dyn Fields<E>,
    ) {
        let index = ledger.tables.schema.field(site.field).index;
        // The server's own write, made since the last sweep, beats the owner's.
        if ledger.publish_erased(site, index, value, Some(Cause::Set)) {
            return;
        }
        let mut write =
            OwnerWrite::new(self.values.get(item), self.values.strictness, &mut ledger.buffer);
        let result = value.take(index, &mut write);
        let checked = write.into_checked();
        // A game's own arithmetic can give non-finite floats, so refuse the write and keep the client connected.
        if result == Err(ReadError::NotFinite) {
            // Hand-written state may have been partly read, so restore it.
            if ledger.tables.schema.field(site.field).is_handwritten() {
                let stored = ledger.tables.columns[site.field.index()].get(site.place);
                _ = value.read(index, &mut Reader::new(stored));
            }
            return ledger.reassert(site.slot, site.field);
        }
        self.report(ledger, item, result);
        ledger.publish_erased(site, index, value, Some(Cause::Update));
        let stored = ledger.tables.columns[site.field.index()].get(site.place);
        if checked.is_some_and(|written| written.get() != stored) {
            ledger.reassert(site.slot, site.field);
        }
    }

    #[inline]
    fn read<E>(&mut self, ledger: &Ledger, item: &Item, index: usize, value: &mut dyn Fields<E>) {
        let result = value.read(index, &mut Reader::new(self.values.get(item)));
        self.report(ledger, item, result);
    }

    #[inline]
    fn report(&mut self, ledger: &Ledger, item: &Item, result: Result<(), ReadError>) {
        if let Err(cause) = result {
            let field = &ledger.tables.schema.field(item.field).name;
            *self.result = Err(FieldError::new(field, cause, self.values.strictness));
        }
    }
}
