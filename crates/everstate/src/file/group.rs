//! The section that describes a file's groups, and lists its prefabs and containers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Header;
use crate::{
    place::Container,
    record::{Layout, Record},
    records::{Group, Provenance},
    schema::PrefabId,
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct GroupsJson {
    groups: Vec<GroupJson>,
    prefabs: Vec<String>,
    /// The scope's key, the id and the part id of each container.
    containers: Vec<[String; 3]>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct GroupJson {
    #[serde(with = "crate::record::json::layout")]
    layout: Option<Layout>,
    replicated: bool,
    #[serde(default)]
    server_driven: bool,
    entries: Vec<String>,
}

/// In version 1 the section is a list of these.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FirstGroupJson {
    #[serde(with = "crate::record::json::layout")]
    layout: Option<Layout>,
    prefab_id: u16,
    prefab_name: String,
    replicated: bool,
    entries: Vec<String>,
}

/// A file's groups and containers, in the order in which its blocks number them.
pub(super) struct Groups {
    /// Each group, with the prefab of all its entities in a file of version 1.
    pub(super) groups: Vec<(Arc<Group>, Option<PrefabId>)>,
    pub(super) containers: Vec<Container>,
    pub(super) provenance: Arc<Provenance>,
}

impl GroupsJson {
    pub(super) fn new(groups: &[Arc<Group>], prefabs: &[String], containers: &[Container]) -> Self {
        let group = |group: &Arc<Group>| {
            let Group { layout, replicated, server_driven, entries, .. } = Group::clone(group);
            GroupJson { layout, replicated, server_driven, entries }
        };
        let names = |container: &Container| {
            [container.scope(), container.id(), container.part()].map(str::to_owned)
        };
        Self {
            groups: groups.iter().map(group).collect(),
            prefabs: prefabs.to_vec(),
            containers: containers.iter().map(names).collect(),
        }
    }
}

fn provenance(header: &Header, prefabs: Vec<(u16, String)>) -> Arc<Provenance> {
    Provenance { prefabs, version: 1, saved_at: header.saved_at, saved_by: header.saved_by.clone() }
        .into()
}

impl Groups {
    pub(super) fn new(json: GroupsJson, header: &Header) -> Self {
        let provenance = provenance(header, (0..Record::NO_PREFAB).zip(json.prefabs).collect());
        let group = |GroupJson { layout, replicated, server_driven, entries }| {
            (
                Arc::new(Group {
                    layout,
                    replicated,
                    server_driven,
                    entries,
                    provenance: provenance.clone(),
                }),
                None,
            )
        };
        let container = |[scope, id, part]: &[String; 3]| Container::from_ids(scope, id, part);
        Self {
            groups: json.groups.into_iter().map(group).collect(),
            containers: json.containers.iter().map(container).collect(),
            provenance,
        }
    }

    /// Fails if the groups have more prefabs than a build can.
    pub(super) fn of_version_1(json: Vec<FirstGroupJson>, header: &Header) -> Option<Self> {
        let (mut prefabs, mut ids) = (Vec::new(), foldhash::HashMap::default());
        let mut id_of = |group: &FirstGroupJson| {
            let prefab = Some((group.prefab_id, group.prefab_name.clone()));
            let prefab =
                prefab.filter(|(id, name)| *id != Record::NO_PREFAB || !name.is_empty())?;
            let index = *ids.entry(prefab).or_insert_with_key(|prefab| {
                prefabs.push(prefab.clone());
                prefabs.len() - 1
            });
            Some(u16::try_from(index).map(PrefabId))
        };
        let ids =
            json.iter().map(|group| id_of(group).transpose().ok()).collect::<Option<Vec<_>>>()?;
        let provenance = provenance(header, prefabs);
        let group = |FirstGroupJson { layout, replicated, entries, .. }| {
            Arc::new(Group {
                layout,
                replicated,
                server_driven: false,
                entries,
                provenance: provenance.clone(),
            })
        };
        Some(Self {
            groups: json.into_iter().map(group).zip(ids).collect(),
            containers: Vec::new(),
            provenance,
        })
    }
}
