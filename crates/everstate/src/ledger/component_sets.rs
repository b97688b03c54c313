//! Which components each entity has, so that listing them takes no walk over every registered type.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Slot, paged::Paged};
use crate::schema::{ComponentId, Schema};

/// A combination of components that some entity has had. The default is the empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct SetId(u32);

#[derive(Debug)]
pub(super) struct ComponentSets {
    by_slot: Paged<SetId>,
    /// By id: the components, in the order of their names.
    sets: Arc<Vec<Arc<[ComponentId]>>>,
    ids: HashMap<Arc<[ComponentId]>, SetId>,
    /// The set that a set becomes when it gains or loses a component.
    toggled: HashMap<(SetId, ComponentId), SetId>,
}

impl Default for ComponentSets {
    fn default() -> Self {
        let empty = Arc::<[ComponentId]>::default();
        Self {
            by_slot: Paged::default(),
            sets: vec![empty.clone()].into(),
            ids: HashMap::from_iter([(empty, SetId::default())]),
            toggled: HashMap::default(),
        }
    }
}

impl ComponentSets {
    /// Returns a copy for a cut, which can only be read.
    pub(super) fn share(&mut self) -> Self {
        let (ids, toggled) = Default::default();
        Self { by_slot: self.by_slot.share(), sets: self.sets.clone(), ids, toggled }
    }

    #[inline]
    pub(super) fn id(&self, slot: Slot) -> SetId {
        *self.by_slot.get(slot.index())
    }

    #[inline]
    pub(super) fn get(&self, set: SetId) -> &Arc<[ComponentId]> {
        &self.sets[set.0 as usize]
    }

    #[inline]
    pub(super) fn assign(&mut self, slot: Slot, set: SetId) {
        *self.by_slot.get_mut(slot.index()) = set;
    }

    /// Adds a component that the entity lacks, or removes one that it has.
    pub(super) fn toggle(&mut self, slot: Slot, component: ComponentId, schema: &Schema) {
        let old = self.id(slot);
        let new = self.toggled.get(&(old, component)).copied().unwrap_or_else(|| {
            let mut components = self.get(old).to_vec();
            match components.iter().position(|&other| other == component) {
                Some(index) => _ = components.remove(index),
                None => components.push(component),
            }
            let new = self.intern(&components, schema);
            self.toggled.insert((old, component), new);
            new
        });
        self.assign(slot, new);
    }

    /// Returns the id of the set of these components, which can be in any order.
    pub(super) fn intern(&mut self, components: &[ComponentId], schema: &Schema) -> SetId {
        if let Some(&known) = self.ids.get(components) {
            return known;
        }
        let mut sorted = components.to_vec();
        sorted.sort_by_key(|&id| &schema.component(id).name);
        *self.ids.entry(sorted.into()).or_insert_with_key(|set| {
            Arc::make_mut(&mut self.sets).push(set.clone());
            SetId(self.sets.len() as u32 - 1)
        })
    }
}
