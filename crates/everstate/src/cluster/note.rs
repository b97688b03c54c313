//! What a worker tells the others with each renewal.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{place::Container, schema::ChunkSize, sync::Secret};

/// A property that one build lacks is at its default, so that two builds can share a world.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Note {
    /// Where clients reach the worker. Empty if they cannot.
    pub(super) address: String,
    pub(super) secret: Option<Secret>,
    pub(super) lease: Duration,
    /// Whether the worker is ready for containers and clients.
    pub(super) open: bool,
    /// Whether all that the worker did to a new world as it opened is in the store.
    pub(super) founded: bool,
    pub(super) draining: bool,
    pub(super) clients: usize,
    /// How many of the worker's leases are only for delivering letters.
    pub(super) borrowed: usize,
    /// How long the worker's game has lately worked for each tick.
    pub(super) tick_time: Duration,
    /// How far the world's clock is ahead of the store's.
    pub(super) clock_lead: Duration,
    pub(super) chunk: Option<ChunkSize>,
    /// The containers that the worker needs to be loaded somewhere, and has not leased.
    #[serde(with = "containers")]
    pub(super) wants: BTreeSet<Container>,
    /// The containers that the worker wants for itself.
    #[serde(with = "containers")]
    pub(super) pins: BTreeSet<Container>,
    /// The pinned containers that the worker is to retire. Another worker's pin does not keep them.
    #[serde(with = "containers")]
    pub(super) retires: BTreeSet<Container>,
}

impl Note {
    /// Returns the default for a worker that has not renewed yet, and so has no note.
    pub(super) fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    /// Why a worker with this note cannot share a world with one that has `other`.
    pub(super) fn conflict(&self, other: &Self) -> Option<String> {
        let size =
            |note: &Self| note.chunk.map_or("none".to_owned(), |size| format!("{:?}", size.get()));
        (self.chunk != other.chunk).then(|| {
            format!("its size of chunk is {}, and this one's is {}", size(other), size(self))
        })
    }

    /// Whether clients would reach the same server for both. What follows a `#` tells them whom to expect.
    pub(super) fn shares_address(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|note| note.address.split('#').next());
        own == other && own != Some("")
    }

    pub(super) fn spelled(&self) -> String {
        serde_json::to_string(self).expect("a note can be written to memory")
    }
}

/// Serializes each container as its scope and its id, which are enough to identify it.
mod containers {
    use serde::{Deserializer, Serializer};

    use super::{BTreeSet, Container, Deserialize};

    pub(super) fn serialize<S: Serializer>(
        all: &BTreeSet<Container>,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        out.collect_seq(all.iter().map(|container| (container.scope(), container.id())))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<BTreeSet<Container>, D::Error> {
        let all = Vec::<(String, String)>::deserialize(from)?;
        Ok(all.iter().map(|(scope, id)| Container::from_ids(scope, id, "")).collect())
    }
}
