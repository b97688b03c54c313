//! What a report needs to know of an entity's archetype, worked out once for each.

use bevy_ecs::{archetype::Archetype, component::ComponentId as BevyComponentId, prelude::*};
use bevy_platform::collections::HashMap;
use everstate::session::{ComponentId, Marks};

use super::{
    dormant::Dormant,
    relation::Relations,
    shape::{ChildOrder, RelationOrder, SavedScale},
    touched::{Notable, Unsaved},
};
use crate::{Persistent, Replicated};

pub(crate) struct Shape {
    pub(crate) marks: Marks,
    pub(crate) tracked: Vec<ComponentId>,
    /// Whether the archetype has nothing [`Notable`], and no relationship that makes one entity a part of another.
    pub(crate) is_plain: bool,
    /// Whether all that a report would read of the archetype is its tracked components, its prefab, its parent and its place.
    pub(crate) is_simple: bool,
}

pub(crate) struct Shapes {
    markers: [BevyComponentId; 2],
    notable: Vec<BevyComponentId>,
    /// The components that keep an archetype from being simple.
    intricate: Vec<BevyComponentId>,
    ranks: [Option<ComponentId>; 2],
    tracked: HashMap<BevyComponentId, ComponentId>,
    /// The further components, to the session, as which some of Bevy's are sent.
    variants: Vec<(BevyComponentId, ComponentId)>,
    bevy_ids: HashMap<ComponentId, BevyComponentId>,
    /// Indexed by archetype.
    known: Vec<Option<Shape>>,
}

impl Shapes {
    pub(crate) fn new(
        world: &mut World,
        tracked: &HashMap<BevyComponentId, ComponentId>,
        variants: Vec<(BevyComponentId, ComponentId)>,
        relations: &Relations,
    ) -> Self {
        let mut notable = world.register_bundle::<Notable>().explicit_components().to_vec();
        let linked = relations.0.iter().filter(|known| known.relation.is_linked);
        notable.extend(linked.flat_map(|known| [known.component, known.list]));
        type Intricate = (Unsaved, Dormant, RelationOrder, SavedScale);
        let mut intricate = world.register_bundle::<Intricate>().explicit_components().to_vec();
        intricate.extend(relations.0.iter().flat_map(|known| [known.component, known.list]));
        let markers =
            [world.register_component::<Persistent>(), world.register_component::<Replicated>()];
        let ranks =
            [world.register_component::<ChildOrder>(), world.register_component::<RelationOrder>()];
        let ranks = ranks.map(|id| tracked.get(&id).copied());
        let bevy_ids = tracked.iter().map(|(&bevy_id, &id)| (id, bevy_id)).collect();
        Self {
            markers,
            notable,
            intricate,
            ranks,
            bevy_ids,
            variants,
            tracked: tracked.clone(),
            known: Vec::new(),
        }
    }

    /// Whether a component says where its entity comes in a list.
    #[inline]
    pub(crate) fn is_rank(&self, component: ComponentId) -> bool {
        self.ranks.contains(&Some(component))
    }

    /// The session's id for a tracked component.
    pub(crate) fn tracked_id(&self, component: BevyComponentId) -> Option<ComponentId> {
        self.tracked.get(&component).copied()
    }

    /// Each of the session's ids for a component: first those as which it is only sent, and then its own.
    pub(crate) fn all_ids(&self, component: BevyComponentId) -> impl Iterator<Item = ComponentId> {
        let variants = self.variants.iter().filter(move |&&(own, _)| own == component);
        variants.map(|&(_, id)| id).chain(self.tracked_id(component))
    }

    /// The ids of `Persistent` and `Replicated`.
    pub(crate) fn markers(&self) -> [BevyComponentId; 2] {
        self.markers
    }

    pub(crate) fn bevy_id(&self, component: ComponentId) -> Option<BevyComponentId> {
        self.bevy_ids.get(&component).copied()
    }

    pub(crate) fn tracked_id_of<C: Component>(&self, world: &World) -> Option<ComponentId> {
        self.tracked_id(world.component_id::<C>()?)
    }

    #[inline]
    pub(crate) fn of(&mut self, entity: EntityRef<'_>) -> &Shape {
        let index = entity.location().archetype_id.index();
        if self.known.get(index).is_none_or(Option::is_none) {
            self.learn(entity.archetype());
        }
        self.known[index].as_ref().expect("it has been learnt")
    }

    #[cold]
    fn learn(&mut self, archetype: &Archetype) {
        let [persistent, replicated] = self.markers.map(|id| archetype.contains(id));
        let tracked = archetype.components().iter().flat_map(|&id| self.all_ids(id));
        let tracked = tracked.collect();
        let index = archetype.id().index();
        self.known.resize_with(self.known.len().max(index + 1), || None);
        self.known[index] = Some(Shape {
            marks: Marks::new(persistent, replicated),
            tracked,
            is_plain: !self.notable.iter().any(|&id| archetype.contains(id)),
            is_simple: !self.intricate.iter().any(|&id| archetype.contains(id)),
        });
    }
}
