//! The named list of prefabs.

use super::ComponentId;
use crate::record::Record;

/// A prefab's index in the list, which a record stores beside the prefab's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PrefabId(pub(crate) u16);

#[derive(Debug, Clone)]
pub(crate) struct Prefab {
    pub(crate) name: String,
    /// The tracked components that an instance starts with.
    pub(crate) components: Vec<ComponentId>,
    /// Whether an instance starts out replicated.
    pub(crate) is_replicated: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Prefabs(pub(super) Vec<Prefab>);

impl Prefabs {
    /// The name that a layout lists as removed for an instance whose replication was turned off.
    pub(crate) const REPLICATED: &str = "#replicated";

    pub(crate) fn get(&self, id: PrefabId) -> &Prefab {
        &self.0[usize::from(id.0)]
    }

    pub(crate) fn named(&self, name: &str) -> Option<PrefabId> {
        self.find(Record::NO_PREFAB, name).flatten()
    }

    /// See [`find_prefab`].
    pub(crate) fn find(&self, id: u16, name: &str) -> Option<Option<PrefabId>> {
        find_prefab(self.0.iter().map(|prefab| prefab.name.as_str()), id, name)
    }
}

/// Finds a record's prefab. Returns `Some(None)` if the record has none, and `None` if the list lacks it.
pub(crate) fn find_prefab<'a>(
    mut names: impl Iterator<Item = &'a str> + Clone,
    id: u16,
    name: &str,
) -> Option<Option<PrefabId>> {
    match names.clone().nth(id.into()) {
        Some(found) if name.is_empty() || found == name => Some(Some(PrefabId(id))),
        _ if name.is_empty() => (id == Record::NO_PREFAB).then_some(None),
        _ => names.position(|known| known == name).map(|index| Some(PrefabId(index as u16))),
    }
}
