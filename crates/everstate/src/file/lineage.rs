//! Which playthrough a world file belongs to, and how much play two files share.
//!
//! A lineage is used only to decide which of the worlds that loads have replaced stay on disk.

use serde::{Deserialize, Serialize};

use crate::Tick;

/// The most stretches that a file records. Two files that diverged before those count as sharing no play.
const MAX_STRETCHES: usize = 32;

/// The play that has led to a world file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// A random id, chosen when the world was founded.
    playthrough: u64,
    /// The oldest first.
    stretches: Vec<Stretch>,
}

/// Play from one load or opening to a save: a random id, and the ticks since the founding at its end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Stretch(u64, u64);

/// The lineage of the world that is being played.
#[derive(Debug, Default)]
pub(crate) struct Playthrough {
    earlier: Lineage,
    /// The id of the stretch that is under way.
    stretch: u64,
    /// The tick at which that stretch began.
    since: Tick,
}

impl Lineage {
    /// The lineage of a playthrough that has had no play yet.
    pub(super) fn new(playthrough: u64) -> Self {
        Self { playthrough, stretches: Vec::new() }
    }

    /// A copy with only the newest stretches, so that there is room for one more.
    pub(super) fn recent(&self) -> Self {
        let recent = &self.stretches[self.stretches.len().saturating_sub(MAX_STRETCHES - 1)..];
        Self { playthrough: self.playthrough, stretches: recent.to_vec() }
    }

    pub(super) fn playthrough(&self) -> u64 {
        self.playthrough
    }

    /// How many ticks of this play another lineage lacks.
    pub(crate) fn ticks_missing_from(&self, other: &Self) -> u64 {
        let theirs = &other.stretches;
        let shared = self.stretches.iter().filter_map(|&Stretch(id, end)| {
            theirs.iter().find(|stretch| stretch.0 == id).map(|stretch| stretch.1.min(end))
        });
        self.ticks().saturating_sub(shared.max().unwrap_or(0))
    }

    fn ticks(&self) -> u64 {
        self.stretches.last().map_or(0, |&Stretch(_, end)| end)
    }
}

impl Playthrough {
    /// Starts the playthrough of a world that is founded at `tick`.
    pub(crate) fn new(tick: Tick) -> Self {
        Self::resume(Lineage::new(random_id()), tick)
    }

    /// Continues the playthrough of a file that is loaded at `tick`.
    pub(crate) fn resume(earlier: Lineage, tick: Tick) -> Self {
        Self { earlier, stretch: random_id(), since: tick }
    }

    /// The lineage to write in a file that is saved at `tick`.
    pub(crate) fn lineage(&self, tick: Tick) -> Lineage {
        let mut lineage = self.earlier.clone();
        let end = lineage.ticks().saturating_add(tick.0.saturating_sub(self.since.0));
        lineage.stretches.push(Stretch(self.stretch, end));
        lineage
    }
}

fn random_id() -> u64 {
    u64::from_le_bytes(crate::runtime::random_bytes())
}
