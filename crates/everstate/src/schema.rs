//! The components that a build tracks, and the fields of each.

mod catalog;
mod error;
mod inputs;
mod layout;
mod messages;
mod migration;
mod prefabs;
mod registry;

use std::{any::TypeId, collections::BTreeMap, ops::Range, time::Duration};

use foldhash::HashMap;

pub(crate) use self::{
    catalog::{Catalog, Code, Described, Step},
    inputs::{InputType, InputValue, MAX_INPUT_SIZE},
    layout::{ChunkSize, Contents, Listed, Traits, split_entry},
    messages::Messages,
    prefabs::{PrefabId, Prefabs, find_prefab},
};
pub use self::{
    error::RegisterError,
    messages::MessageId,
    migration::{Migration, MigrationError},
    registry::Registry,
};

use crate::{
    hook::HookFlags,
    stateful::{Flow, Rank, Recipients},
    value::{Blend, Cell, Packing, Spelling, Type},
};

/// The prefix before a singleton's name in the key of its record.
pub(crate) const SINGLETON_PREFIX: &str = "resource:";

/// How far a predicted float may be from the server's by default: a millimetre, in a game of metres.
const TOLERANCE: f64 = 0.001;

/// A tracked type's index in the [`Registry`] that issued it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComponentId(u32);

impl ComponentId {
    /// Returns the index, which counts from 0 in the order of registration.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Numbers all fields by the name of their component and then in the order of declaration, so that
/// every peer runs hooks in the same order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FieldId(pub(crate) u32);

impl FieldId {
    pub(crate) const MIN: Self = Self(0);
    pub(crate) const MAX: Self = Self(u32::MAX);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub(crate) struct Component {
    pub(crate) name: String,
    type_id: TypeId,
    pub(crate) persist: bool,
    pub(crate) sync: bool,
    /// Whether a client that predicts an entity also predicts whether it has the component.
    pub(crate) is_predicted: bool,
    /// Whether the world has exactly one instance, on an entity of its own.
    pub(crate) singleton: bool,
    pub(crate) version: u16,
    pub(crate) insertion: Insertion,
    fields: Range<u32>,
}

/// What an engine does by itself when a component is inserted.
#[derive(Debug, Clone, Default)]
pub(crate) struct Insertion {
    /// The tracked components that the engine adds too, unless the entity has them.
    pub(crate) requires: Vec<ComponentId>,
    /// Whether the insertion makes the entity replicated.
    pub(crate) replicates: bool,
    /// Whether the engine's component has no data besides its tracked fields.
    pub(crate) is_all_tracked: bool,
}

impl Component {
    pub(crate) fn fields(&self) -> impl Iterator<Item = FieldId> + Clone + use<> {
        self.fields.clone().map(FieldId)
    }

    #[inline]
    pub(crate) fn field(&self, index: usize) -> FieldId {
        FieldId(self.fields.start + index as u32)
    }
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) component: ComponentId,
    /// The field's index among the tracked fields of its component.
    pub(crate) index: usize,
    /// The full name of the field's entry, as in `Chest.coins`.
    pub(crate) name: String,
    pub(crate) ty: Spelling,
    pub(crate) fixed_size: Option<usize>,
    pub(crate) may_refer: bool,
    pub(crate) persist: bool,
    pub(crate) sync: Option<Flow>,
    pub(crate) has_collection: bool,
    /// Whether a saved value that can be read is written again as the same bytes. A reference may have lost its
    /// target, and a set's order depends on its targets.
    pub(crate) has_one_encoding: bool,
    pub(crate) packing: Option<Packing>,
    pub(crate) blend: Option<Blend>,
    /// Where the floats are in a replicated field of a fixed size. Only a game that predicts has this.
    pub(crate) floats: Option<Box<Blend>>,
    /// The first field of the same component with the same send interval. Such fields share one timer.
    pub(crate) pace: FieldId,
    pub(crate) hook: Option<HookFlags>,
    /// Whether the field stores part of its entity's pose.
    pub(crate) is_pose: bool,
    /// The field's value in the component's `Default`.
    pub(crate) fresh: Cell,
}

impl Field {
    /// The field's name within its component, or `#state`.
    pub(crate) fn own_name(&self) -> &str {
        split_entry(&self.name).1.trim_start_matches('.')
    }

    pub(crate) fn is_handwritten(&self) -> bool {
        self.name.ends_with(crate::blob::STATE_SUFFIX)
    }

    /// Whether a client can store the server's bytes as they are, since it need not detect their changes.
    #[inline]
    pub(crate) fn is_mirrored(&self) -> bool {
        self.hook.is_none() && !self.is_from_owner() && self.fixed_size.is_some()
    }

    #[inline]
    pub(crate) fn is_from_owner(&self) -> bool {
        self.sync.as_ref().is_some_and(|flow| flow.from_owner)
    }

    /// Whether the field is sent to its entity's owner (if `is_owner`), or to the other clients (if not).
    #[inline]
    pub(crate) fn is_sent_to(&self, is_owner: bool) -> bool {
        let left_out = if is_owner { Recipients::Others } else { Recipients::Owner };
        self.sync.as_ref().is_some_and(|flow| flow.to != left_out)
    }

    /// Whether a client that predicts the field's entity, and that owns it or does not, predicts the field.
    #[inline]
    pub(crate) fn is_predicted_by(&self, is_owner: bool) -> bool {
        self.sync.as_ref().is_some_and(|flow| flow.predict) && self.is_sent_to(is_owner)
    }

    /// Whether the field is drawn between its steps, and its corrections are smoothed.
    pub(crate) fn is_smoothed(&self) -> bool {
        self.blend.is_some() && self.is_predicted_by(true)
    }

    /// Whether a predicted value is near enough to the server's to need no rollback.
    #[inline]
    pub(crate) fn tolerates(&self, predicted: &Cell, confirmed: &Cell) -> bool {
        let tolerance = self.sync.as_ref().and_then(|flow| flow.tolerance).unwrap_or(TOLERANCE);
        let is_close = |floats: &Blend| {
            floats.are_close(predicted.get().bytes, confirmed.get().bytes, tolerance)
        };
        predicted == confirmed || self.floats.as_deref().is_some_and(is_close)
    }

    /// Whether the entity's owner may write the field, or is sent it differently from other clients.
    pub(crate) fn depends_on_owner(&self) -> bool {
        self.sync.as_ref().is_some_and(|flow| flow.from_owner || flow.to != Recipients::All)
    }

    /// Whether changes to the field are sent, and not just its first value.
    #[inline]
    pub(crate) fn is_updated(&self) -> bool {
        self.sync.as_ref().is_some_and(|flow| !flow.once)
    }

    pub(crate) fn interval(&self) -> Duration {
        self.sync.as_ref().map_or(Duration::ZERO, |flow| flow.interval)
    }
}

/// A registry's types, fixed for the length of a session.
#[derive(Debug, Default)]
pub(crate) struct Schema {
    components: Vec<Component>,
    fields: Vec<Field>,
    by_name: Vec<ComponentId>,
    by_type: HashMap<TypeId, ComponentId>,
    /// The singletons, by the key of each one's record.
    singletons: BTreeMap<String, ComponentId>,
    /// Whether any field has a hook and may have a reference.
    pub(crate) has_reference_hooks: bool,
    pub(crate) catalog: Catalog,
    /// The total that each conserved entry counts towards, under each name that the entry has had.
    pub(crate) conserved: BTreeMap<String, String>,
    /// The indexed fields, each with its type.
    pub(crate) indexed: Vec<(FieldId, Type)>,
    pub(crate) prefabs: Prefabs,
    pub(crate) messages: Messages,
    /// The types of input, in the order of their names.
    pub(crate) inputs: Vec<InputType>,
    /// Whether the game has an input or a predicted component, so that its clients take steps.
    pub(crate) predicts: bool,
}

impl Schema {
    #[inline]
    pub(crate) fn component(&self, id: ComponentId) -> &Component {
        &self.components[id.index()]
    }

    #[inline]
    pub(crate) fn field(&self, id: FieldId) -> &Field {
        &self.fields[id.index()]
    }

    #[inline]
    #[track_caller]
    pub(crate) fn expect<T: 'static>(&self, id: ComponentId) {
        let is_right = self.component(id).type_id == TypeId::of::<T>();
        assert!(is_right, "{id:?} was not registered as `{}`", std::any::type_name::<T>());
    }

    pub(crate) fn id_of<T: 'static>(&self) -> Option<ComponentId> {
        self.id_of_type(TypeId::of::<T>())
    }

    pub(crate) fn id_of_type(&self, id: TypeId) -> Option<ComponentId> {
        self.by_type.get(&id).copied()
    }

    /// Decodes a value of an indexed field.
    pub(crate) fn rank(&self, field: FieldId, bytes: &[u8]) -> Option<Rank> {
        Rank::read(&self.indexed.iter().find(|(id, _)| *id == field)?.1, bytes)
    }

    /// Iterates over the components in the order of their names.
    pub(crate) fn components(&self) -> impl ExactSizeIterator<Item = (ComponentId, &Component)> {
        self.by_name.iter().map(|&id| (id, self.component(id)))
    }

    pub(crate) fn fields(&self) -> impl ExactSizeIterator<Item = (FieldId, &Field)> {
        (0..self.fields.len() as u32).map(FieldId).zip(&self.fields)
    }

    /// Iterates over the singletons in the order of their names, each with the key of its record.
    pub(crate) fn singletons(&self) -> impl Iterator<Item = (&String, ComponentId)> {
        self.singletons.iter().map(|(key, &id)| (key, id))
    }

    /// The singleton whose record has this key.
    pub(crate) fn singleton(&self, key: &str) -> Option<ComponentId> {
        self.singletons.get(key).copied()
    }

    /// Finds any component by its current name.
    pub(crate) fn component_named(&self, name: &str) -> Option<ComponentId> {
        let found = self.by_name.binary_search_by_key(&name, |&id| &self.component(id).name);
        found.ok().map(|index| self.by_name[index])
    }

    /// Finds a persisted component by its current name or an old one.
    pub(crate) fn persisted_component(&self, name: &str) -> Option<ComponentId> {
        self.catalog.tracked(name)?.id
    }
}
