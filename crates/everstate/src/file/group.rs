//! A group: the entities of a file that have the same components, layout and prefab.

use serde::{Deserialize, Serialize};

use crate::record::Record;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Group {
    #[serde(with = "crate::record::json::layout")]
    pub(super) layout: Option<crate::record::Layout>,
    pub(super) prefab_id: u16,
    pub(super) prefab_name: String,
    pub(super) replicated: bool,
    /// The name of each column.
    pub(super) entries: Vec<String>,
}

impl Group {
    pub(super) fn of(member: Record, entries: Vec<String>) -> Self {
        let Record { layout, prefab_id, prefab_name, replicated, .. } = member;
        Self { layout, prefab_id, prefab_name, replicated, entries }
    }
}
