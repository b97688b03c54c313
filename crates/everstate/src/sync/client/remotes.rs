//! What a client knows about each of the server's entities.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::{Handle, Tick, schema::FieldId};

/// An entity that the server no longer sends.
#[derive(Debug, Clone, Copy)]
pub(super) struct Leaver {
    pub(super) entity: Handle,
    /// Whether the game despawned the entity on the server, as opposed to its being unloaded or out of view.
    pub(super) is_despawned: bool,
}

impl Leaver {
    pub(super) fn out_of_view(entity: Handle) -> Self {
        Self { entity, is_despawned: false }
    }
}

/// How many entities share a page of a field's ticks.
const PAGE: usize = 64;

/// The tick of a field that the entity lacks. No update is later.
const ABSENT: Tick = Tick(u64::MAX);

#[derive(Debug)]
pub(super) struct Remote {
    pub(super) handle: Handle,
    /// Identifies a persistent entity on any server. It is 0 for other entities.
    pub(super) identity: u64,
    /// The server's slot of the parent, which this client may not have, or 0.
    pub(super) parent: u32,
    /// The entity's slot on the server.
    slot: u32,
}

/// An entity's index in `Remotes`. It is valid until any entity is removed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RemoteIndex(usize);

/// The server's entities, found by their slots there. They are stored in spawn order, which updates mostly
/// follow. A table indexed by slot would let the server's numbers decide how much is allocated.
#[derive(Debug, Default)]
pub(super) struct Remotes {
    places: HashMap<u32, u32>,
    all: Vec<Remote>,
    /// The server tick of each value, by field and then by the entity's index. An update with no later tick is
    /// a duplicate, has been overtaken, or is about an earlier entity in the same slot.
    ticks: Vec<Vec<Option<Box<[Tick; PAGE]>>>>,
    /// By page: the fields that have ticks there, in order.
    fields: Vec<Vec<FieldId>>,
    /// Pairs of the server's slots of a parent and a child.
    children: BTreeSet<(u32, u32)>,
}

impl Remotes {
    #[inline]
    pub(super) fn place(&self, slot: u32) -> Option<RemoteIndex> {
        self.places.get(&slot).map(|&index| RemoteIndex(index as usize))
    }

    /// Like [`place`](Self::place), but first tries the entity after `last`, which saves a hash lookup.
    #[inline]
    pub(super) fn index_after(
        &self,
        RemoteIndex(last): RemoteIndex,
        slot: u32,
    ) -> Option<RemoteIndex> {
        let next = self.all.get(last + 1).filter(|remote| remote.slot == slot);
        next.map(|_| RemoteIndex(last + 1)).or_else(|| self.place(slot))
    }

    #[inline]
    pub(super) fn at(&self, RemoteIndex(index): RemoteIndex) -> &Remote {
        &self.all[index]
    }

    pub(super) fn get(&self, slot: u32) -> Option<&Remote> {
        Some(self.at(self.place(slot)?))
    }

    pub(super) fn get_mut(&mut self, slot: u32) -> Option<&mut Remote> {
        self.place(slot).map(|RemoteIndex(index)| &mut self.all[index])
    }

    pub(super) fn insert(&mut self, slot: u32, handle: Handle) {
        self.remove(slot);
        self.places.insert(slot, self.all.len() as u32);
        self.all.push(Remote { handle, identity: 0, parent: 0, slot });
    }

    pub(super) fn remove(&mut self, slot: u32) {
        self.set_parent(slot, 0);
        let Some(index) = self.places.remove(&slot) else {
            return;
        };
        self.all.swap_remove(index as usize);
        self.places.extend(self.all.get(index as usize).map(|moved| (moved.slot, index)));
        let (index, last) = (RemoteIndex(index as usize), RemoteIndex(self.all.len()));
        for field in self.fields_near(index).to_vec() {
            self.set_tick(index, field, None);
        }
        for (field, tick) in Vec::from_iter(self.ticks(last)) {
            self.set_tick(index, field, Some(tick));
            self.set_tick(last, field, None);
        }
    }

    pub(super) fn tick(&self, RemoteIndex(index): RemoteIndex, field: FieldId) -> Option<Tick> {
        let page = self.ticks.get(field.index())?.get(index / PAGE)?.as_ref()?;
        Some(page[index % PAGE]).filter(|&tick| tick != ABSENT)
    }

    /// The server tick of each replicated field that the entity has.
    pub(super) fn ticks(&self, index: RemoteIndex) -> impl Iterator<Item = (FieldId, Tick)> {
        let fields = self.fields_near(index).iter();
        fields.filter_map(move |&field| Some((field, self.tick(index, field)?)))
    }

    /// The fields that the entity or another on its page has had.
    fn fields_near(&self, RemoteIndex(index): RemoteIndex) -> &[FieldId] {
        self.fields.get(index / PAGE).map_or(&[], |fields| fields)
    }

    /// Raises a field's tick. Returns `false` if the entity lacks the field, or `tick` is not later.
    #[inline]
    pub(super) fn advance(&mut self, index: RemoteIndex, field: FieldId, tick: Tick) -> bool {
        self.tick_mut(index, field).filter(|old| **old < tick).map(|old| *old = tick).is_some()
    }

    pub(super) fn set_tick(&mut self, index: RemoteIndex, field: FieldId, tick: Option<Tick>) {
        if tick.is_some() && self.tick_mut(index, field).is_none() {
            self.ticks.resize_with(self.ticks.len().max(field.index() + 1), Vec::new);
            let (pages, page) = (&mut self.ticks[field.index()], index.0 / PAGE);
            pages.resize(pages.len().max(page + 1), None);
            pages[page] = Some(Box::new([ABSENT; PAGE]));
            self.fields.resize_with(self.fields.len().max(page + 1), Vec::new);
            let fields = &mut self.fields[page];
            fields.insert(fields.partition_point(|&other| other < field), field);
        }
        if let Some(stored) = self.tick_mut(index, field) {
            *stored = tick.unwrap_or(ABSENT);
        }
    }

    pub(super) fn set_parent(&mut self, slot: u32, parent: u32) {
        if let Some(remote) = self.get_mut(slot).filter(|remote| remote.parent != parent) {
            let old = std::mem::replace(&mut remote.parent, parent);
            self.children.remove(&(old, slot));
            self.children.extend((parent != 0).then_some((parent, slot)));
        }
    }

    pub(super) fn children(&self, parent: u32) -> impl Iterator<Item = u32> {
        self.children.range((parent, 0)..=(parent, u32::MAX)).map(|&(_, child)| child)
    }

    pub(super) fn into_all(self) -> impl Iterator<Item = Remote> {
        self.all.into_iter()
    }

    #[inline]
    fn tick_mut(&mut self, RemoteIndex(index): RemoteIndex, field: FieldId) -> Option<&mut Tick> {
        Some(&mut self.ticks.get_mut(field.index())?.get_mut(index / PAGE)?.as_mut()?[index % PAGE])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_entity_keeps_its_own_ticks_as_others_come_and_go() {
        let (mut random, mut remotes) = (fastrand::Rng::with_seed(1), Remotes::default());
        let (mut model, mut last) =
            (BTreeMap::<u32, BTreeMap<_, _>>::new(), RemoteIndex::default());
        for step in 0..6000 {
            let (slot, field) = (random.u32(1..200), FieldId(random.u32(..3)));
            let (tick, place) = (Tick(random.u64(..9)), remotes.index_after(last, slot));
            assert_eq!(place.is_some(), model.contains_key(&slot));
            match (place.zip(model.get_mut(&slot)), random.u8(..10)) {
                (None, _) | (_, 0) => {
                    remotes.insert(slot, Handle { index: slot, generation: 0 });
                    model.insert(slot, BTreeMap::new());
                }
                (_, 1) => {
                    remotes.remove(slot);
                    model.remove(&slot);
                }
                (Some((place, ticks)), 2) => {
                    remotes.set_tick(place, field, None);
                    ticks.remove(&field);
                }
                (Some((place, ticks)), 3..7) => {
                    remotes.set_tick(place, field, Some(tick));
                    ticks.insert(field, tick);
                }
                (Some((place, ticks)), _) => {
                    let advanced = ticks.get_mut(&field).filter(|old| **old < tick);
                    let is_advanced = advanced.map(|old| *old = tick).is_some();
                    assert_eq!(remotes.advance(place, field, tick), is_advanced);
                }
            }
            for (&slot, ticks) in model.iter().filter(|_| step % 100 == 0) {
                last = remotes.index_after(last, slot).unwrap();
                assert_eq!(remotes.at(last).handle.index, slot);
                assert_eq!(BTreeMap::from_iter(remotes.ticks(last)), *ticks, "step {step}");
            }
        }
        assert!(model.len() > 2 * PAGE);
    }
}
