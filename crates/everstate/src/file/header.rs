//! What a world file says about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::lineage::Lineage;

/// The start of a world file, which is all that a load menu needs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Header {
    /// When it was saved, in milliseconds since the Unix epoch.
    pub saved_at: i64,
    /// The worker that saved it.
    pub saved_by: String,
    /// How many records it has, those of resources, of accounts and of players who were away included.
    pub entities: u32,
    /// How many of the entities that were in play have each component.
    pub components: BTreeMap<String, u32>,
    /// The game's own text.
    pub metadata: String,
    /// The game's own picture.
    #[serde(skip)]
    pub thumbnail: Vec<u8>,
    /// Files of version 0.1.0 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) lineage: Option<Lineage>,
    /// Only in a world that was kept when a load replaced it: its ticks of play that the loaded one lacked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) lost_ticks: Option<u64>,
}

/// What a game puts in the [`Header`] of its saves. Everstate never looks into it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Label {
    /// Any text, such as a title or JSON.
    pub metadata: String,
    /// Any bytes, such as a PNG.
    pub thumbnail: Vec<u8>,
}
