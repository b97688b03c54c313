//! Takes an entity's plain update apart into its fields and their scalars, and puts a field together again.

use std::ops::Range;

use super::MAX_UPDATE_SIZE;
use crate::{
    schema::Field,
    sync::{
        Violation,
        fields::{Numbering, bare_size},
        wire::{Cursor, Put},
    },
    value::packing::{Meaning, Rotation, Scalars},
};

/// How a field looks in a server's update. Its **body** is all that follows its number.
#[derive(Debug)]
pub(super) struct Layout {
    /// The index of the field's component in the traffic counters.
    pub(super) component: usize,
    /// Whether a server tick comes first, which then counts as the first scalar.
    has_tick: bool,
    bare_size: Option<usize>,
    scalars: Option<Scalars>,
    /// The indices of the scalars that are predicted, and of those that have to equal the baseline's.
    pub(super) quantities: Vec<usize>,
    tags: Vec<usize>,
    /// Each rotation, with the index of the scalar that says which part it omits.
    rotations: Vec<(usize, Rotation)>,
}

impl Layout {
    /// The layout of each field, by its number.
    pub(super) fn all(numbering: &Numbering) -> Vec<Self> {
        numbering.fields().map(Self::new).collect()
    }

    fn new(field: &Field) -> Self {
        let packing = field.packing.as_ref().filter(|_| !field.may_refer);
        let (scalars, has_tick) =
            (packing.and_then(|packing| packing.scalars()), field.is_from_owner());
        let own = scalars.iter().flat_map(Scalars::meanings);
        let (mut quantities, mut tags, mut rotations) = (Vec::new(), Vec::new(), Vec::new());
        for (index, meaning) in
            has_tick.then_some(Meaning::Quantity).into_iter().chain(own).enumerate()
        {
            match meaning {
                Meaning::Quantity => quantities.push(index),
                Meaning::Tag => tags.push(index),
                Meaning::Omitted(rotation) => rotations.push((index, rotation)),
            }
        }
        let (component, bare_size) = (field.component.index(), bare_size(field));
        Self { component, has_tick, bare_size, scalars, quantities, tags, rotations }
    }

    /// The size of the body, if that is fixed.
    pub(super) fn body_size(&self) -> Option<usize> {
        self.bare_size.filter(|_| !self.has_tick)
    }

    #[inline]
    pub(super) fn have_same_tags(&self, a: &[i64], b: &[i64]) -> bool {
        self.tags.iter().all(|&index| a[index] == b[index])
    }

    /// The indices of the scalars that say which part a rotation omits.
    #[inline]
    pub(super) fn omitted(&self) -> impl ExactSizeIterator<Item = usize> {
        self.rotations.iter().map(|&(index, _)| index)
    }

    /// Restates the rotations in `values` to omit the same parts as those in `like`.
    #[inline]
    pub(super) fn align(&self, values: &mut [i64], like: &[i64]) {
        for &(index, ref rotation) in &self.rotations {
            let (from, to) = (values[index], like[index]);
            if from != to {
                rotation.restate(&mut values[index + 1..index + 4], from as usize, to as usize);
                values[index] = to;
            }
        }
    }

    /// Appends the body that has these scalars.
    #[inline]
    pub(super) fn write_body(&self, values: &[i64], out: &mut Vec<u8>) {
        let (tick, values) = values.split_at(self.has_tick.into());
        if let Some(&tick) = tick.first() {
            out.number(tick as u64);
        }
        let start = out.len();
        if let Some(scalars) = &self.scalars {
            scalars.join(values, out);
        }
        if self.bare_size.is_none() {
            let size = out.len() - start;
            out.number(4 * size as u64);
            out[start..].rotate_left(size);
        }
    }
}

/// One field of an update.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) number: usize,
    /// The field's size with its number, in bytes.
    pub(super) size: usize,
    /// Where the body is in the update.
    pub(super) body: Range<usize>,
    /// Where the scalars are in the update's. Empty if the field has none.
    pub(super) values: Range<usize>,
}

impl Part {
    #[inline]
    pub(super) fn has_scalars(&self) -> bool {
        !self.values.is_empty()
    }
}

#[derive(Debug, Default)]
pub(super) struct Update {
    parts: Vec<Part>,
    pub(super) values: Vec<i64>,
}

impl Update {
    /// Takes apart the update that `bytes` start with, and returns its size.
    #[inline]
    pub(super) fn read(&mut self, layouts: &[Layout], bytes: &[u8]) -> Result<usize, Violation> {
        self.clear();
        let bytes = &bytes[..bytes.len().min(MAX_UPDATE_SIZE)];
        let (mut cursor, offset) =
            (Cursor(bytes), |cursor: &Cursor<'_>| bytes.len() - cursor.0.len());
        loop {
            let (start, header) = (offset(&cursor), cursor.number::<usize>()?);
            let layout =
                layouts.get(header >> 1).ok_or(Violation::Malformed("a field is unknown"))?;
            let (body_start, first_value) = (offset(&cursor), self.values.len());
            if layout.has_tick {
                self.values.push(cursor.tick()?.0 as i64);
            }
            let size = layout
                .bare_size
                .map_or_else(|| cursor.number().map(|sized: usize| sized / 4), Ok)?;
            let form = cursor.bytes(size)?;
            if layout
                .scalars
                .as_ref()
                .and_then(|scalars| scalars.split(form, &mut self.values))
                .is_none()
            {
                self.values.truncate(first_value);
            }
            let (end, values) = (offset(&cursor), first_value..self.values.len());
            self.parts.push(Part {
                number: header >> 1,
                size: end - start,
                body: body_start..end,
                values,
            });
            if header & 1 == 0 {
                return Ok(end);
            }
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.parts.clear();
        self.values.clear();
    }

    #[inline]
    pub(super) fn parts(&self) -> &[Part] {
        &self.parts
    }

    #[inline]
    pub(super) fn numbers(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|part| part.number)
    }

    /// Adds the update's size to the traffic counters, as it is when sent whole.
    pub(super) fn count_whole(&self, layouts: &[Layout], mut count: impl FnMut(usize, u64)) {
        self.parts
            .iter()
            .for_each(|part| count(layouts[part.number].component, 8 * part.size as u64));
    }
}
