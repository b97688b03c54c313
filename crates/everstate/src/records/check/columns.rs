//! Checks saved columns, without making a record of any row.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::note_lacks;
use crate::{
    blob,
    ledger::Key,
    record::{Layout, SCENE_PREFIX},
    records::{
        ColumnBatch, Columns, Group, Likeness, PlaceTraits, Provenance, column_batch::PrefabIds,
        exact::Exact,
    },
    schema::{Contents, PrefabId, SINGLETON_PREFIX, Schema},
};

/// All that a likeness depends on: a layout, a prefab, and whether it is replicated and server-driven.
type Kind = (Layout, Option<PrefabId>, [bool; 2]);

/// Takes the columns that were saved just as this build would save them. Any others have to become records.
#[derive(Debug, Clone, Default)]
pub(crate) struct ColumnChecker {
    likenesses: HashMap<Kind, Option<Arc<Likeness>>>,
    /// The provenance of the last columns, with this build's id for each of its prefabs.
    last_provenance: Option<(Arc<Provenance>, PrefabIds)>,
}

impl ColumnChecker {
    /// A checker for the columns of one save. Its clones share its table of prefabs.
    #[cfg(feature = "files")]
    pub(crate) fn for_save(provenance: &Arc<Provenance>, schema: &Schema) -> Self {
        let mut checker = Self::default();
        checker.prefab_ids(provenance, schema);
        checker
    }

    /// Returns the batch, or gives the columns back.
    pub(crate) fn check(
        &mut self,
        columns: Columns,
        group: &Arc<Group>,
        schema: &Schema,
    ) -> Result<ColumnBatch, Box<Columns>> {
        let prefab_ids = self.prefab_ids(&group.provenance, schema);
        let likeness = self.shared_likeness(&columns, group, &prefab_ids, schema);
        match likeness.filter(|likeness| is_plain(&columns, group, likeness, schema)) {
            Some(likeness) => {
                Ok(ColumnBatch::of_group(likeness, columns, group.clone(), prefab_ids))
            }
            None => Err(columns.into()),
        }
    }

    fn prefab_ids(&mut self, provenance: &Arc<Provenance>, schema: &Schema) -> PrefabIds {
        self.last_provenance.take_if(|(last, _)| !Arc::ptr_eq(last, provenance));
        let find = |(id, name): &(u16, String)| schema.prefabs.find(*id, name).flatten();
        let found = || (provenance.clone(), provenance.prefabs.iter().map(find).collect());
        self.last_provenance.get_or_insert_with(found).1.clone()
    }

    /// The likeness of every row, if their prefabs are known and make no difference to it.
    fn shared_likeness(
        &mut self,
        columns: &Columns,
        group: &Group,
        prefab_ids: &[Option<PrefabId>],
        schema: &Schema,
    ) -> Option<Arc<Likeness>> {
        let (layout, flags) = (group.layout.as_ref()?, [group.replicated, group.server_driven]);
        let (mut seen, mut shared) = (HashSet::default(), None::<Arc<Likeness>>);
        for row in 0..columns.len() {
            let prefab = match columns.prefabs.get(row) {
                Some(saved) => Some((*prefab_ids.get(usize::from(saved.0))?)?),
                None => None,
            };
            if !seen.insert(prefab) {
                continue;
            }
            let known = self.likenesses.entry((layout.clone(), prefab, flags));
            let likeness = known.or_insert_with_key(|kind| likeness(kind, schema)).as_ref()?;
            if shared.get_or_insert_with(|| likeness.clone()) != likeness {
                return None;
            }
        }
        shared
    }
}

fn likeness(
    (layout, prefab, [replicated, server_driven]): &Kind,
    schema: &Schema,
) -> Option<Arc<Likeness>> {
    let mut contents = Contents::parse(layout).ok()?;
    let mut removed = std::mem::take(&mut contents.removed);
    let Exact { components, fields } = Exact::of(&contents, schema)?;
    let mut likeness = Likeness {
        components: components.into_iter().map(|(id, _)| id).collect(),
        fields,
        place: PlaceTraits {
            is_server_driven: *server_driven,
            ..PlaceTraits::of_layout(contents.traits)
        },
        replicated: *replicated,
        ..Likeness::default()
    };
    note_lacks(&mut likeness, *prefab, &mut removed, &mut Vec::new(), schema);
    let is_plain = removed.is_empty()
        && contents.edited.is_empty()
        && !contents.traits.destroyed
        && !likeness.is_changed;
    is_plain.then(|| likeness.into())
}

/// Whether the records of these columns would all be readable, with this likeness and nothing more.
fn is_plain(columns: &Columns, group: &Group, likeness: &Likeness, schema: &Schema) -> bool {
    let is_reserved = |key: &Key| key.has_prefix(SINGLETON_PREFIX) || key.has_prefix(SCENE_PREFIX);
    let is_cargo = |row| columns.carriers.get(row).is_some() && columns.parents.get(row).is_none();
    let (place, rows) = (likeness.place, 0..columns.len());
    likeness.fields.iter().map(|&id| &schema.field(id).name).eq(&group.entries)
        && (place.has_pose, place.has_velocity)
            == (!columns.poses.is_empty(), !columns.velocities.is_empty())
        && (place.is_cargo || columns.carriers.is_empty() || !rows.clone().any(is_cargo))
        && !columns.keys.iter().any(is_reserved)
        && has_plain_sizes(columns, likeness, schema)
        && is_readable(columns, likeness, schema)
}

fn has_plain_sizes(columns: &Columns, likeness: &Likeness, schema: &Schema) -> bool {
    let mut values = likeness.fields.iter().zip(&columns.values);
    let largest = columns.values.iter().map(|series| series.largest_size()).sum::<usize>();
    // A record has no entry for a component's hand-written state if that state is empty.
    largest <= blob::MAX_SIZE / 2
        && values.all(|(&id, series)| {
            !schema.field(id).is_handwritten()
                || (0..columns.len()).all(|row| !series.range(row).is_empty())
        })
}

fn is_readable(columns: &Columns, likeness: &Likeness, schema: &Schema) -> bool {
    let fields = likeness.fields.iter().map(|&id| schema.field(id)).zip(&columns.values);
    likeness.components.iter().all(|&id| {
        let own = fields.clone().filter(|(field, _)| field.component == id);
        let own = Vec::from_iter(own.map(|(field, series)| (field.index, series)));
        let code =
            schema.catalog.tracked(&schema.component(id).name).and_then(|described| described.code);
        code.is_some_and(|code| (code.is_readable)(columns.len(), &own))
    })
}
