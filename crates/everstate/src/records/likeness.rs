//! All that a load does alike for the entities of one column batch.

use super::PlaceTraits;
use crate::schema::{ComponentId, FieldId};

/// What the entities of a batch have in common.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Likeness {
    /// The components, in the order of their names.
    pub(crate) components: Vec<ComponentId>,
    /// The field of each column of values, in the order of `components`.
    pub(crate) fields: Vec<FieldId>,
    /// The components to remove, although the entity's prefab, its level or another component adds them.
    pub(crate) lacks: Vec<ComponentId>,
    pub(crate) place: PlaceTraits,
    pub(crate) replicated: bool,
    /// Whether the entity stays unreplicated, although its prefab or a component would replicate it.
    pub(crate) is_hidden: bool,
    pub(crate) is_player: bool,
    /// Whether an operator has edited a pose field of the state, which then overrides the record's own pose.
    pub(crate) is_pose_edited: bool,
    /// Whether loading has changed the record, so that it must be saved even if the game never changes it.
    pub(crate) is_changed: bool,
}
