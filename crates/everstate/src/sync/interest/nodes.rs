//! The interest state of each entity, which for most is only that the entity is in the public scope.

use std::mem;

use super::{Audience, Key, PUBLIC, Zone, edits::Edits, grid::Point, rules::Rules};
use crate::ledger::Slot;

#[derive(Debug, Default)]
pub(super) struct Detail {
    pub(super) audience: Audience,
    pub(super) rules: Option<Box<Rules>>,
    /// Where the entity was when it last counted as having moved.
    pub(super) anchor: Option<Point>,
    pub(super) keys: Vec<Key>,
    /// The nearest replicated ancestor.
    pub(super) parent: Option<Slot>,
    /// How many replicated ancestors the entity has, and the outermost of them, if it has any.
    pub(super) descent: Option<(u32, Slot)>,
    pub(super) edits: Option<Edits>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Node<'a> {
    Outside,
    /// The entity is in the public scope, and needs no `Detail`.
    Plain,
    Detailed(&'a Detail),
}

impl<'a> Node<'a> {
    #[inline]
    pub(super) fn audience(self) -> &'a Audience {
        match self {
            Self::Outside => &Audience::Outside,
            Self::Plain => &Audience::Zone(Zone::Scope(PUBLIC)),
            Self::Detailed(detail) => &detail.audience,
        }
    }
}

const OUTSIDE: u32 = u32::MAX;
const PLAIN: u32 = u32::MAX - 1;

#[derive(Debug, Default)]
pub(super) struct Nodes {
    /// By slot: [`OUTSIDE`], [`PLAIN`] or an index into `details`.
    places: Vec<u32>,
    details: Vec<Detail>,
    free: Vec<u32>,
}

impl Nodes {
    #[inline]
    pub(super) fn get(&self, slot: Slot) -> Node<'_> {
        match self.places.get(slot.index()) {
            None | Some(&OUTSIDE) => Node::Outside,
            Some(&PLAIN) => Node::Plain,
            Some(&index) => Node::Detailed(&self.details[index as usize]),
        }
    }

    /// Returns an entity's details, creating them if it has none.
    pub(super) fn detail_mut(&mut self, slot: Slot) -> &mut Detail {
        if let node @ (Node::Outside | Node::Plain) = self.get(slot) {
            let detail = Detail { audience: node.audience().clone(), ..Detail::default() };
            let index = self.free.pop().unwrap_or(self.details.len() as u32);
            match self.details.get_mut(index as usize) {
                Some(free) => *free = detail,
                None => self.details.push(detail),
            }
            self.set(slot, index);
        }
        &mut self.details[self.places[slot.index()] as usize]
    }

    pub(super) fn make_plain(&mut self, slot: Slot) {
        self.set(slot, PLAIN);
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        self.set(slot, OUTSIDE);
    }

    fn set(&mut self, slot: Slot, index: u32) {
        self.places.resize(self.places.len().max(slot.index() + 1), OUTSIDE);
        let old = mem::replace(&mut self.places[slot.index()], index);
        if let Some(detail) = self.details.get_mut(old as usize) {
            *detail = Detail::default();
            self.free.push(old);
        }
    }
}
