//! What the ledger keeps about one entity, besides the values of its fields.

use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc};

use super::Key;
use crate::{
    ClientId, Handle,
    evolution::{Extras, Keys, Saved},
    place::{Container, Frame, Motion},
    schema::{ComponentId, FieldId, PrefabId},
    value::Cell,
};

/// An entity's index in the ledger. A slot can be reused from the tick after its entity was removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot(NonZeroU32);

impl Slot {
    pub(crate) const MIN: Self = Self(NonZeroU32::MIN);
    pub(crate) const MAX: Self = Self(NonZeroU32::MAX);

    #[inline]
    pub(crate) fn new(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Self)
    }

    #[inline]
    pub(crate) fn number(self) -> u32 {
        self.0.get()
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.get() as usize
    }
}

/// Whether an entity is saved, and whether it is replicated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Marks {
    /// The entity has a record in the store.
    pub persistent: bool,
    /// The entity is sent to clients.
    pub replicated: bool,
}

impl Marks {
    /// Saved, and not sent to clients.
    pub const PERSISTENT: Self = Self { persistent: true, replicated: false };

    /// Sent to clients, and not saved.
    pub const REPLICATED: Self = Self { persistent: false, replicated: true };

    /// Saved, and sent to clients.
    pub const BOTH: Self = Self { persistent: true, replicated: true };

    /// The marks of an entity that is saved, sent, both or neither.
    pub fn new(persistent: bool, replicated: bool) -> Self {
        Self { persistent, replicated }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Presence {
    #[default]
    Gone,
    /// The entity exists elsewhere. An empty entity stands in for it while something refers to it.
    Absent,
    Present,
}

#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) handle: Handle,
    pub(crate) generation: u32,
    pub(crate) presence: Presence,
    /// Both marks are false unless the entity is present.
    pub(crate) marks: Marks,
    /// Whether the store may have the entity's record.
    pub(crate) is_stored: bool,
    pub(crate) key: Option<Key>,
}

impl Row {
    pub(super) const VACANT: Self = Self {
        handle: Handle::NONE,
        generation: 0,
        presence: Presence::Gone,
        marks: Marks { persistent: false, replicated: false },
        is_stored: false,
        key: None,
    };
}

/// The data that most entities lack. It is kept apart from `Row`, so that they take no memory for it.
#[derive(Debug, Clone)]
pub(crate) struct Relations {
    /// The effective owner: `own_owner`, or else the owner of the entity that this is a part of.
    pub(crate) owner: Option<ClientId>,
    pub(crate) own_owner: Option<ClientId>,
    /// The nearest tracked ancestor.
    pub(crate) parent: Option<Slot>,
    /// How many entities have this one as their parent.
    pub(super) child_count: u32,
    pub(crate) prefab: Option<PrefabId>,
    /// Whether the entity is restored only on request, as an account's is.
    pub(crate) is_player: bool,
    /// Whether the game has declared that it is, for an entity that may be nobody's.
    pub(crate) is_on_request: bool,
    /// Whether some of the entity's cargo has been unloaded, so that a load would bring more than is in play.
    pub(crate) has_absent_cargo: bool,
    /// Whether the entity's interpolated fields change in steps, and not in frames.
    pub(crate) is_stepped: bool,
    /// On a client: whether the entity is its own by an owner of its own, and not as a part of another.
    pub(crate) takes_input: bool,
    pub(crate) unknown_data: Option<Arc<UnknownData>>,
    /// For a stand-in only: the birth of the entity that it stands for, if that is known.
    pub(super) birth: Option<Birth>,
}

impl Relations {
    pub(super) const NONE: Self = Self {
        owner: None,
        own_owner: None,
        parent: None,
        child_count: 0,
        prefab: None,
        is_player: false,
        is_on_request: false,
        has_absent_cargo: false,
        is_stepped: false,
        takes_input: false,
        unknown_data: None,
        birth: None,
    };
}

/// When an entity was made, in microseconds since 1970, or 0 if that was not noted.
pub(crate) type Birth = u64;

/// The data in an entity's record that this build does not know.
#[derive(Debug, Clone, Default)]
pub(crate) struct UnknownData {
    /// The record's cosmetic name.
    pub(crate) name: String,
    /// The keys of the entities that the unknown data refers to.
    pub(crate) keys: Keys,
    /// Whole entries and components.
    pub(crate) rest: Saved<'static>,
    /// The unknown fields inside known ones.
    pub(crate) nested: Vec<(FieldId, Extras)>,
}

/// Cached facts about an entity's [line](super::Tables::line). Only an entity with a parent has them.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lineage {
    /// The nearest persistent ancestor.
    pub(super) persistent: Option<Slot>,
    pub(super) outermost: Slot,
    pub(super) rider: Option<Slot>,
    pub(super) player: Option<Slot>,
}

/// An entity's container and pose. They are kept until the end of the tick in which the entity is removed.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct LivePlacement {
    /// The container that the game has put the entity in. `None` is the public world's root, as in `container`.
    pub(crate) declared: Option<Container>,
    /// The container that the entity, or its outermost persistent ancestor, is in. Only `set_container` writes it.
    pub(crate) container: Option<Container>,
    /// The pose and velocity, in the space of the nearest persistent ancestor or else of the world.
    pub(crate) motion: Motion,
    pub(crate) scene_id: u32,
    pub(crate) original: Option<Arc<Original>>,
    /// The scale of the pose, or `None` for 1. A record saves the scale only as a component's field.
    pub(crate) scale: Option<[f32; 3]>,
    pub(crate) is_cargo: bool,
    /// Whether the entity is attached to its parent by a relationship, and so is not in that parent's space.
    pub(crate) is_linked: bool,
    pub(crate) is_server_driven: bool,
}

impl LivePlacement {
    pub(crate) fn container(&self) -> Container {
        self.container.clone().unwrap_or_default()
    }

    pub(crate) fn frame(&self) -> Frame {
        let scale = self.scale.unwrap_or(Frame::IDENTITY.scale);
        Frame { pose: self.motion.pose.unwrap_or_default(), scale }
    }

    pub(crate) fn has_motion(&self) -> bool {
        self.motion.pose.is_some() || self.motion.velocity.is_some()
    }
}

/// A scene entity as the level placed it.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Original {
    /// The persisted components, with the values of their persisted fields.
    pub(crate) components: BTreeMap<ComponentId, Vec<(FieldId, Cell)>>,
    pub(crate) motion: Motion,
    /// Whether the engine's entity has been in play since the level placed it, and so may differ from this.
    pub(crate) was_in_play: bool,
}
