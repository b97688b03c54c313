//! Records of one shape in one container, kept as a column for each of their parts.

use std::sync::Arc;

use super::{Sparse, saved_placement};
use crate::{
    blob::{Builder, STATE_SUFFIX, TooLarge},
    ledger::{Birth, Key},
    place::{Container, Motion, Pose},
    record::{Layout, Record, Reference},
    schema::PrefabId,
    value::Series,
};

/// What the records in some columns have in common.
#[derive(Debug, Clone)]
pub(crate) struct Group {
    pub(crate) layout: Option<Layout>,
    pub(crate) replicated: bool,
    pub(crate) server_driven: bool,
    /// The name of each column of values.
    pub(crate) entries: Vec<String>,
    pub(crate) provenance: Arc<Provenance>,
}

/// The save that some columns come from.
#[derive(Debug, Default)]
pub(crate) struct Provenance {
    /// What a column of prefabs indexes: the id and the name that a record has for each.
    pub(crate) prefabs: Vec<(u16, String)>,
    pub(crate) version: u64,
    pub(crate) saved_at: i64,
    pub(crate) saved_by: String,
}

#[derive(Debug, Default)]
pub(crate) struct Columns {
    /// The container that the entities are in, directly or inside their carriers.
    pub(crate) container: Container,
    /// The origin of the container, in the space that the roots' poses and velocities are given in.
    pub(crate) container_origin: Pose,
    pub(crate) keys: Vec<Key>,
    pub(crate) parents: Sparse<Key>,
    pub(crate) carriers: Sparse<Key>,
    pub(crate) prefabs: Sparse<PrefabId>,
    /// Empty if the entities have no pose.
    pub(crate) poses: Vec<Pose>,
    /// Empty if the entities have no velocity.
    pub(crate) velocities: Vec<[f32; 3]>,
    pub(crate) values: Vec<Series>,
    /// What the index of a link's target stands for. A link with any other index is to a dead or unsaved entity.
    pub(crate) targets: Vec<Key>,
    /// The birth that the reference gives for each of `targets`.
    pub(crate) target_births: Sparse<Birth>,
}

impl Columns {
    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    /// The key of an entity's parent, or else of its carrier.
    #[inline]
    pub(crate) fn anchor(&self, row: usize) -> Option<&Key> {
        self.parents.get(row).or(self.carriers.get(row))
    }

    /// An entity's pose and velocity, as its record has them.
    #[inline]
    pub(crate) fn motion(&self, row: usize) -> Motion {
        let motion = Motion {
            pose: self.poses.get(row).copied(),
            velocity: self.velocities.get(row).copied(),
        };
        if self.anchor(row).is_some() { motion } else { motion.inside(self.container_origin) }
    }

    /// The bytes of all values.
    #[cfg(feature = "files")]
    pub(crate) fn size(&self) -> usize {
        self.values.iter().map(|series| series.bytes.len()).sum()
    }

    pub(crate) fn record(&self, row: usize, group: &Group) -> Result<Record, TooLarge> {
        let text = |key: Option<&Key>| key.map(Key::to_string).unwrap_or_default();
        let (mut record, mut blob) = (Record::new(self.keys[row].to_string()), Builder::new());
        for (name, series) in group.entries.iter().zip(&self.values) {
            for value in series.values(row..row + 1, &series.links) {
                for link in value.links {
                    let index = link.target.index as usize;
                    let (target, birth) =
                        (text(self.targets.get(index)), self.target_births.get(index).copied());
                    record
                        .references
                        .push(Reference { birth, ..Reference::new(name, link.offset, target) });
                }
                if !(value.bytes.is_empty() && name.ends_with(STATE_SUFFIX)) {
                    blob.push(name, value.bytes);
                }
            }
        }
        record.state = blob.finish()?;
        (record.parent_key, record.carrier_key) =
            (text(self.parents.get(row)), text(self.carriers.get(row)));
        saved_placement::file_in(&mut record, &self.container);
        saved_placement::set_motion(&mut record, self.motion(row));
        let provenance = &group.provenance;
        if let Some(prefab) =
            self.prefabs.get(row).and_then(|id| provenance.prefabs.get(usize::from(id.0)))
        {
            (record.prefab_id, record.prefab_name) = prefab.clone();
        }
        (record.replicated, record.server_driven) = (group.replicated, group.server_driven);
        (record.version, record.saved_at) = (provenance.version, provenance.saved_at);
        record.saved_by.clone_from(&provenance.saved_by);
        record.layout.clone_from(&group.layout);
        Ok(record)
    }
}
