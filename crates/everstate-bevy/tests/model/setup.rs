//! How a seed's world is stored and served, and where its lands are.

use everstate_bevy::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Memory,
    Sqlite,
    File,
    TwoWorkers,
}

/// What the game declares about `Transform`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Poses {
    Tracked,
    Placed,
    TrackedAndPlaced,
}

impl Poses {
    pub(crate) fn are_tracked(self) -> bool {
        self != Self::Placed
    }

    /// Only a world whose entities are placed has chunks.
    pub(crate) fn are_placed(self) -> bool {
        self != Self::Tracked
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) seed: u64,
    pub(crate) storage: Storage,
    pub(crate) poses: Poses,
}

impl Setup {
    /// Any this many seeds in a row have every setup.
    pub(crate) const COUNT: u64 = 12;

    pub(crate) fn of(seed: u64) -> Self {
        use {Poses::*, Storage::*};
        let storage = [Memory, Sqlite, File, TwoWorkers][seed as usize % 4];
        let poses = match [TrackedAndPlaced, Placed, Tracked][seed as usize % 3] {
            // Workers divide the world by chunks.
            Tracked if storage == TwoWorkers => TrackedAndPlaced,
            poses => poses,
        };
        Self { seed, storage, poses }
    }

    pub(crate) fn servers(self) -> usize {
        if self.storage == Storage::TwoWorkers { 2 } else { 1 }
    }

    /// The server that pins a land. The first one pins the root container too.
    pub(crate) fn server_of(self, land: Land) -> usize {
        usize::from(self.servers() == 2 && land == Land::East)
    }
}

/// A region of the z axis. A player sees all of their own land and nothing of the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Land {
    /// Lies on both sides of the origin, in two chunks that are always loaded.
    Home,
    East,
    West,
}

impl Land {
    pub(crate) const ALL: [Self; 3] = [Self::Home, Self::East, Self::West];
    pub(crate) const FAR: [Self; 2] = [Self::East, Self::West];
    pub(crate) const CHUNK_SIZE: f32 = 400.0;
    pub(crate) const VIEW_RANGE: f32 = 400.0;

    /// No entity is further than this from the middle of a land.
    pub(crate) const RADIUS: f32 = 150.0;

    pub(crate) fn nearest(z: f32) -> Self {
        let is_near = |land: &Self| (land.middle() - z).abs() < Self::CHUNK_SIZE;
        Self::FAR.into_iter().find(is_near).unwrap_or(Self::Home)
    }

    pub(crate) fn middle(self) -> f32 {
        match self {
            Self::Home => 0.0,
            Self::East => 2.5 * Self::CHUNK_SIZE,
            Self::West => -2.5 * Self::CHUNK_SIZE,
        }
    }

    pub(crate) fn chunks(self) -> Vec<Container> {
        let rows: &[i32] = match self {
            Self::Home => &[-1, 0],
            Self::East => &[2],
            Self::West => &[-3],
        };
        rows.iter().map(|&z| Container::chunk(Chunk::new(0, 0, z))).collect()
    }
}
