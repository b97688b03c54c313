//! A typed read under way: it goes through an index if it can, and otherwise through the records, a page at a time.

use std::{
    cmp::Ordering,
    ops::{ControlFlow, RangeBounds},
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use foldhash::HashSet;

use super::{Among, Named, NamedField, OrderKey, Query, Row};
use crate::{
    ledger::{Key, Ledger, Sink},
    record::{LETTER_SCOPE, Record},
    records::{Checked, Checker, Selection},
    schema::{ComponentId, FieldId, Schema},
    stateful::Rank,
    store::{
        Select, Store, StoreError,
        journal::{Access, IndexNote, IndexRange, IndexValue, Note, Transaction},
    },
    value::Type,
};

/// How many records one step goes through.
const PAGE: usize = 2048;

/// An index is given up for a scan once this many of its entries have not been enough.
const MOST_PROBED: usize = 16_384;

/// The component by which an adapter tells an entity that loads on request from a player.
const ON_REQUEST: &str = "everstate:OnRequest";

#[derive(Debug)]
pub(crate) struct Search {
    query: Query,
    schema: Arc<Schema>,
    /// The components that an entity must have, and those that its row has.
    needed: Vec<ComponentId>,
    chosen: Vec<ComponentId>,
    /// The field of each of the query's ranges, and the one that it orders by.
    ranged: Vec<FieldId>,
    ordered: Option<FieldId>,
    /// The best so far, and others that have not been sorted out yet.
    found: Vec<(Option<Rank>, Checked)>,
    /// The key that the scan has come to, or `None` before the first step.
    after: Option<String>,
    /// The keys that the rows refer to in vain.
    missing: HashSet<String>,
    /// How many records could not be read, and the first of them.
    unreadable: (usize, String),
}

impl Search {
    /// Fails with the name of a type that is not saved.
    pub(crate) fn new(query: Query, schema: Arc<Schema>) -> Result<Self, &'static str> {
        let component = |(id, name): Named| {
            schema.id_of_type(id).filter(|&id| schema.component(id).persist).ok_or(name)
        };
        let field =
            |(named, index): NamedField| Ok(schema.component(component(named)?).field(index));
        let ranged =
            query.ranges.iter().map(|(named, _)| field(*named)).collect::<Result<Vec<_>, _>>()?;
        let ordered = match query.order {
            Some((OrderKey::Field(named), _)) => Some(field(named)?),
            _ => None,
        };
        let chosen = query
            .components
            .iter()
            .map(|&(named, _)| component(named))
            .collect::<Result<Vec<_>, _>>()?;
        let wanted = chosen.iter().zip(&query.components).filter(|(_, (_, is_needed))| *is_needed);
        let of_fields = ranged.iter().chain(&ordered).map(|&id| schema.field(id).component);
        let needed = wanted.map(|(&id, _)| id).chain(of_fields).collect();
        let (found, after, missing, unreadable) = Default::default();
        Ok(Self {
            query,
            schema,
            needed,
            chosen,
            ranged,
            ordered,
            found,
            after,
            missing,
            unreadable,
        })
    }

    /// Takes the next step in a store, whose index has this id if it is the game's. Returns whether it was the last.
    pub(crate) fn step(
        &mut self,
        store: &mut dyn Store,
        index_id: u64,
    ) -> Result<bool, StoreError> {
        let is_narrow = matches!(&self.query.among, Among::Selection(selection) if !matches!(selection, Selection::Scope(_)));
        let field = self.probed_field().filter(|_| self.after.is_none() && !is_narrow);
        let mut is_done = match (field, store.journal()) {
            (Some(field), Some(journal)) => {
                journal.run(Access::Read, |transaction| self.probe(transaction, field, index_id))?
            }
            _ => false,
        };
        if !is_done {
            if self.after.is_none() {
                self.found.clear();
            }
            is_done = self.scan(store)?;
        }
        if is_done {
            self.sort_out();
            self.find_missing(store)?;
        }
        Ok(is_done)
    }

    /// The field whose index narrows the search most: one that must have one value, or the order's, or any other.
    fn probed_field(&self) -> Option<FieldId> {
        let mut ranges = self.ranged.iter().zip(&self.query.ranges);
        let single =
            ranges.find(|(_, (_, [start, end]))| start == end && IndexRange::end(start).is_some());
        single.map(|(&id, _)| id).or(self.ordered).or(self.ranged.first().copied())
    }

    /// Returns whether the index has given the whole answer.
    fn probe(
        &mut self,
        transaction: &mut Transaction<'_>,
        field: FieldId,
        index_id: u64,
    ) -> Result<bool, StoreError> {
        let (note, schema) = (IndexNote::read_leniently(transaction.tables)?, self.schema.clone());
        let marked = transaction.tables.marked(PAGE)?;
        if note.id != index_id || note.built_to.is_some() || marked.len() == PAGE {
            return Ok(false);
        }
        self.found.clear();
        let ends = self
            .ranged
            .iter()
            .position(|&id| id == field)
            .map(|position| &self.query.ranges[position].1);
        let is_in_order = self.ordered == Some(field);
        let mut range = IndexRange {
            field: &schema.field(field).name,
            is_text: schema.indexed.contains(&(field, Type::String)),
            ends: ends.map_or([None, None], |ends| ends.each_ref().map(IndexRange::end)),
            is_descending: is_in_order && matches!(self.query.order, Some((_, true))),
            skip: 0,
            count: if is_in_order { self.query.limit.clamp(1, PAGE) } else { 64 },
        };
        let mut checker = Checker::new(&schema);
        let mut read = |this: &mut Self, transaction: &mut Transaction<'_>, keys: &[String]| {
            let mut records = Vec::new();
            if !keys.is_empty() {
                transaction.read(Select::Keys(keys), "", &mut |record| {
                    records.push(record);
                    ControlFlow::Continue(())
                })?;
            }
            this.offer(records.iter(), &mut checker)
        };
        while range.skip < MOST_PROBED {
            let mut keys = transaction.tables.find_index(&range)?;
            let is_end = keys.len() < range.count;
            keys.retain(|key| !marked.contains(key));
            read(self, transaction, &keys)?;
            if is_end || (is_in_order && self.is_settled()) {
                read(self, transaction, &marked)?;
                return Ok(true);
            }
            (range.skip, range.count) = (range.skip + range.count, (range.count * 4).min(PAGE));
        }
        Ok(false)
    }

    /// Whether no later entry of the index, which is in the query's order, can be among the first.
    fn is_settled(&mut self) -> bool {
        self.sort();
        let ranks = || self.found.iter().filter_map(|(rank, _)| rank.as_ref());
        let Some((last_needed, last)) =
            ranks().nth(self.query.limit.saturating_sub(1)).zip(ranks().next_back())
        else {
            return false;
        };
        IndexValue::is_exact(last_needed)
            || IndexValue::of(last_needed).place() != IndexValue::of(last).place()
    }

    /// Goes through the next page, and returns whether that was the last.
    fn scan(&mut self, store: &mut dyn Store) -> Result<bool, StoreError> {
        let (mut records, mut size, mut is_last) = (Vec::new(), 0, true);
        let select = if let Among::Selection(selection) = &self.query.among {
            selection.select()
        } else {
            Select::All
        };
        store.read_after(select, self.after.as_deref().unwrap_or_default(), &mut |record| {
            size += record.state.len();
            records.push(record);
            is_last = records.len() < PAGE && size < 4 << 20;
            if is_last { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        self.after = records.last().map(|record| record.key.clone());
        self.take(&records)?;
        Ok(is_last || (self.query.order.is_none() && self.found.len() >= self.query.limit))
    }

    /// Goes through records that come in any order.
    pub(crate) fn take(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let schema = self.schema.clone();
        self.offer(records.iter(), &mut Checker::new(&schema))?;
        if self.found.len() > self.query.limit {
            self.sort_out();
        }
        Ok(())
    }

    /// A panic in the game's filter must not end the store's thread, which has the world to save.
    fn offer<'r>(
        &mut self,
        records: impl Iterator<Item = &'r Record>,
        checker: &mut Checker<'_>,
    ) -> Result<(), StoreError> {
        let work = AssertUnwindSafe(|| records.for_each(|record| self.consider(record, checker)));
        panic::catch_unwind(work)
            .map_err(|_| StoreError::backend("the read's filter or order has panicked"))
    }

    fn consider(&mut self, record: &Record, checker: &mut Checker<'_>) {
        let is_among = match &self.query.among {
            Among::All => true,
            Among::Players => record.owned && record.parent_key.is_empty(),
            Among::Selection(selection) => selection.select().includes(record),
        };
        if !(is_among
            && record.is_entity()
            && record.scope_key != LETTER_SCOPE
            && !crate::records::is_destroyed(record))
        {
            return;
        }
        let checked = match checker.check(record) {
            Ok(checked) => checked,
            Err(_) if self.unreadable.0 > 0 => return self.unreadable.0 += 1,
            Err(cause) => return self.unreadable = (1, format!("{:?}: {cause}", record.key)),
        };
        let (schema, has) =
            (&*self.schema, |id: &ComponentId| checked.likeness.components.contains(id));
        let is_within = |(&id, (_, [start, end])): (&FieldId, &(_, [std::ops::Bound<Rank>; 2]))| {
            checked
                .rank(id, schema)
                .is_some_and(|rank| (start.as_ref(), end.as_ref()).contains(&rank))
        };
        if !self.needed.iter().all(has)
            || (matches!(self.query.among, Among::Players)
                && schema.persisted_component(ON_REQUEST).is_some_and(|id| has(&id)))
            || !self.ranged.iter().zip(&self.query.ranges).all(is_within)
        {
            return;
        }
        let row = std::cell::LazyCell::new(|| self.row(&checked));
        if !self.query.filters.iter().all(|test| test(&row)) {
            return;
        }
        let rank = self.query.order.as_ref().map(|(key, _)| match key {
            OrderKey::Field(_) => checked.rank(self.ordered?, schema),
            OrderKey::Computed(value) => value(&row),
        });
        drop(row);
        if rank != Some(None) {
            self.found.push((rank.flatten(), checked));
        }
    }

    fn row(&self, checked: &Checked) -> Row {
        let components =
            self.chosen.iter().filter_map(|&id| checked.component(id, &self.schema)).collect();
        Row { key: checked.key.clone(), components, schema: self.schema.clone() }
    }

    /// Entities with equal values come in the order of their keys, or in a descending order against it.
    fn sort(&mut self) {
        let is_descending = matches!(self.query.order, Some((_, true)));
        self.found.sort_by(|(one, first), (other, second)| {
            let order = one
                .partial_cmp(other)
                .unwrap_or(Ordering::Equal)
                .then_with(|| first.key.cmp(&second.key));
            if is_descending { order.reverse() } else { order }
        });
    }

    fn sort_out(&mut self) {
        self.sort();
        self.found.truncate(self.query.limit);
    }

    /// Looks up the keys that the rows refer to.
    fn find_missing(&mut self, store: &mut dyn Store) -> Result<(), StoreError> {
        for (_, checked) in &mut self.found {
            checked.keep_only(&self.chosen, &self.schema);
        }
        let targets = self.found.iter().flat_map(|(_, checked)| checked.targets());
        self.missing = targets.filter(|key| !key.is_empty()).map(str::to_owned).collect();
        let keys = Vec::from_iter(self.missing.iter().cloned());
        if keys.is_empty() {
            return Ok(());
        }
        store.read(Select::Keys(&keys), &mut |record| {
            self.missing.remove(&record.key);
            ControlFlow::Continue(())
        })
    }

    /// Makes the rows, whose references are to this world's entities and stand-ins. `exists` is given a key that is
    /// not in the ledger, and whether the store had its record.
    pub(crate) fn finish(
        mut self,
        exists: &dyn Fn(&Key, bool) -> bool,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Vec<Row> {
        if let (count @ 1.., first) = &self.unreadable {
            tracing::warn!(
                "a read has left out {count} records that cannot be read, such as {first}"
            );
        }
        self.sort_out();
        let found = std::mem::take(&mut self.found);
        let row = |(_, mut checked): (_, Checked)| {
            checked.keep_only(&self.chosen, &self.schema);
            checked.relink(
                &|_, key| exists(key, !self.missing.contains(&key.to_string())),
                ledger,
                sink,
            );
            self.row(&checked)
        };
        found.into_iter().map(row).collect()
    }
}
