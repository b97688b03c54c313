//! The named list of prefabs.

use super::ComponentId;
use crate::record::Record;

/// A prefab's place in the list, which a record has beside its name.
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
    /// What a layout has among the removed components of an instance that is no longer replicated.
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

/// The prefab of a record, which may have none. Gives nothing at all if the list lacks it.
pub(crate) fn find_prefab<'a>(
    mut names: impl Iterator<Item = &'a str> + Clone,
    id: u16,
    name: &str,
) -> Option<Option<PrefabId>> {
    match names.clone().nth(id.into()) {
        Some(found) if name.is_empty() || found == name => Some(Some(PrefabId(id))),
        _ if name.is_empty() => (id == Record::NO_PREFAB).then_some(None),
        _ => names.position(|it| it == name).map(|index| Some(PrefabId(index as u16))),
    }
}
