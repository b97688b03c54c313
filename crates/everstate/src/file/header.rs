//! What a world file says about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::lineage::Lineage;

/// The start of a world file, which is all that a load menu needs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Header {
    /// When the file was saved, in milliseconds since the Unix epoch.
    pub saved_at: i64,
    /// The worker name of the process that saved the file.
    pub saved_by: String,
    /// How many records the file has, including those of resources, accounts and offline players.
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
    /// Set only in a kept file: the ticks of its play that the world loaded over it lacked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) lost_ticks: Option<u64>,
}

impl Header {
    /// A file with no lineage counts as the start of a playthrough, whose id is the same at each load.
    pub(crate) fn recent_lineage(&self) -> Lineage {
        let Some(lineage) = &self.lineage else {
            let text = format!("{} {} {}", self.saved_at, self.entities, self.metadata);
            return Lineage::new(xxh3_64(text.as_bytes()));
        };
        lineage.recent()
    }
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
