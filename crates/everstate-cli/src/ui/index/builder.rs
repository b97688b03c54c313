//! Makes an index from records as they stream by.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use everstate::{
    history::tools::Bookmark,
    inspect::Inspector,
    place::{Container, Pose},
    record::Record,
};

use super::{
    ContainerInfo, Index, Kind, RecordCache, Row, RowId, Saved, Saver, Table, Usage, clip,
    container_key, digest,
    geography::{self, Place},
};
use crate::{name::name_of, stats::Stats};

/// The most memory that an index may take, as it is counted here.
const MAX_SIZE: u64 = 4 << 30;

/// The estimated size in bytes of an item of a table, besides its texts.
const ITEM_SIZE: usize = 256;

pub(in crate::ui) struct Builder {
    index: Index,
    inspector: Inspector,
    scratch: String,
    size: usize,
}

impl Builder {
    /// `shelves` keeps the records in memory, for a source that cannot be read by key.
    pub(in crate::ui) fn new(shelves: bool) -> Self {
        Self {
            index: Index { cache: shelves.then(RecordCache::default), ..Index::default() },
            inspector: Inspector::default(),
            scratch: String::new(),
            size: 0,
        }
    }

    pub(in crate::ui) fn add(&mut self, mut record: Record) -> Result<()> {
        if !record.is_entity() {
            return Ok(());
        }
        let id = self.index.rows.len() as RowId;
        let layout = self.layout(&record);
        let (kind, container) = (self.kind(&record, layout), self.container(&record));
        let saver =
            intern(&mut self.index.savers, clip(&record.saved_by), &mut self.size, Saver::default);
        let saved = Saved {
            position: record.position,
            has_pose: self.index.layouts[layout as usize].place.has_pose(&record),
            size: record.state.len() as u32,
            at: record.saved_at,
        };
        let name = name_of(&record).into_owned();
        let texts =
            [&record.key, &name, &record.parent_key, &record.carrier_key].map(|text| clip(text));
        let rotation =
            Some(record.rotation).filter(|&rotation| rotation != Pose::IDENTITY.rotation);
        let references = record.references.iter().map(|link| digest(&link.key));
        self.push(
            [container, kind, saver, layout],
            (saved, record.owned),
            texts,
            rotation,
            references,
        );
        let Self { index, size, .. } = self;
        index.stats.add(&record);
        if let Some(cache) = &mut index.cache {
            record.layout = None;
            *size += cache.push(id, &record)?;
        }
        ensure!(
            *size as u64 <= MAX_SIZE,
            "the world is too large for the dashboard: its index is over 4 GiB after {id} records; \
             use `everstate list` and `everstate show`"
        );
        Ok(())
    }

    /// Appends a row, whose container, kind, saver and layout are in the tables.
    pub(super) fn push(
        &mut self,
        [container, kind, saver, layout]: [u32; 4],
        (saved, is_owned): (Saved, bool),
        texts: [&str; 4],
        rotation: Option<[f32; 4]>,
        references: impl ExactSizeIterator<Item = u64>,
    ) {
        let Self { index, size, .. } = self;
        let (id, text) = (index.rows.len() as RowId, index.text.len());
        index.text.extend(texts);
        index.rows.push(Row {
            text,
            sizes: texts.map(|text| text.len() as u16),
            position: saved.position,
            container,
            home: container,
            kind,
            saver,
            layout,
            is_owned,
            is_placed: saved.has_pose,
            saved,
        });
        *size += 2 * size_of::<Row>() + index.text.len() - text + 16 * references.len();
        index.rotations.extend(rotation.map(|rotation| (id, rotation)));
        index.references.extend(references.map(|target| (target, id)));

        let Saver { records, saved_at } = &mut index.savers[saver as usize];
        (*records, *saved_at) = (*records + 1, saved.at.max(*saved_at));
        let (Kind { records, bytes, .. }, usage) =
            (&mut index.kinds[kind as usize], &mut index.layouts[layout as usize]);
        (*records, *bytes) = (*records + 1, *bytes + u64::from(saved.size));
        (usage.records, usage.bytes) = (usage.records + 1, usage.bytes + u64::from(saved.size));
    }

    /// Returns where the container, the kind, the saver and the layout of another index's row are in this one.
    pub(super) fn adopt(&mut self, old: &Index, row: &Row) -> [u32; 4] {
        fn item<K, V>(table: &Table<K, V>, at: u32) -> (&K, &V) {
            table.get_index(at as usize).expect("a row's items are in the tables")
        }

        let Self { index, size, .. } = self;
        let ((place, home), (id, kind)) =
            (item(&old.homes, row.container), item(&old.kinds, row.kind));
        let container =
            intern(&mut index.homes, place, size, || ContainerInfo::new(home.container.clone()));
        let (prefab, label) = (&kind.prefab, &kind.label);
        let new = || Kind { prefab: prefab.clone(), label: label.clone(), records: 0, bytes: 0 };
        let kind = intern(&mut index.kinds, id, size, new);
        let saver = intern(&mut index.savers, item(&old.savers, row.saver).0, size, Saver::default);
        let (layout, Usage { id, components, place, .. }) = item(&old.layouts, row.layout);
        let entry = index.layouts.entry(layout.clone());
        let layout = entry.index() as u32;
        let usage = entry.or_insert_with(|| {
            let (id, components) = (id.clone(), components.clone());
            Usage { id, components, records: 0, bytes: 0, place: *place, kind: None }
        });
        usage.kind = usage.kind.or(prefab.is_empty().then_some(kind));
        [container, kind, saver, layout]
    }

    /// Counts on from these statistics, for rows that are pushed and not added.
    pub(super) fn start_from(&mut self, stats: Stats) {
        self.index.stats = stats;
    }

    pub(in crate::ui) fn finish(self, bookmark: Option<Bookmark>) -> Result<Index> {
        let mut index = Index { bookmark, ..self.index };
        let mut by_key = Vec::from_iter(0..index.rows.len() as RowId);
        by_key.sort_unstable_by_key(|&row| index.texts(row).key);
        index.by_key = by_key;
        if let Some(cache) = &mut index.cache {
            cache.flush()?;
        }
        let rotations = std::mem::take(&mut index.rotations);
        geography::settle(&mut index, &rotations);
        index.rotations = rotations;
        label_kinds(&mut index);
        Ok(index)
    }

    fn layout(&mut self, record: &Record) -> u32 {
        let entry = self.index.layouts.entry(record.layout.clone());
        let at = entry.index();
        entry.or_insert_with(|| {
            let json = record.layout.as_ref().map_or("", |layout| layout.as_json());
            let components = self.inspector.components(record).unwrap_or_default();
            self.size += ITEM_SIZE + 2 * json.len() + size_of_val(components);
            Usage {
                id: format!("{:012x}", digest(json) >> 16),
                components: crate::output::kind(components),
                records: 0,
                bytes: 0,
                place: Place::of(json),
                kind: None,
            }
        });
        at as u32
    }

    fn kind(&mut self, record: &Record, layout: u32) -> u32 {
        let Self { index, scratch, size, .. } = self;
        let (usage, prefab) = (&mut index.layouts[layout as usize], clip(&record.prefab_name));
        let new =
            || Kind { prefab: prefab.to_owned(), label: prefab.to_owned(), records: 0, bytes: 0 };
        if prefab.is_empty() {
            *usage.kind.get_or_insert_with(|| {
                let id = format!("components:{:012x}", digest(&usage.components.join(".")) >> 16);
                intern(&mut index.kinds, &id, size, new)
            })
        } else {
            scratch.clear();
            scratch.extend(["prefab:", prefab]);
            intern(&mut index.kinds, scratch, size, new)
        }
    }

    fn container(&mut self, record: &Record) -> u32 {
        let [scope, id, part] =
            [&record.scope_key, &record.container_id, &record.part_id].map(|text| clip(text));
        container_key(scope, id, &mut self.scratch);
        intern(&mut self.index.homes, &self.scratch, &mut self.size, || {
            ContainerInfo::new(Container::from_ids(scope, id, part))
        })
    }
}

impl ContainerInfo {
    fn new(container: Container) -> Self {
        Self { container, records: 0, area: 0, origin: [0.0; 3] }
    }
}

fn intern<T>(
    table: &mut Table<String, T>,
    key: &str,
    size: &mut usize,
    new: impl FnOnce() -> T,
) -> u32 {
    let at = table.get_index_of(key).unwrap_or_else(|| {
        *size += ITEM_SIZE + 3 * key.len();
        table.insert_full(key.to_owned(), new()).0
    });
    at as u32
}

/// Labels each kind that has no prefab with its components, rarest first, since those say the most about it.
fn label_kinds(index: &mut Index) {
    let mut counts = HashMap::<&str, u64>::new();
    for usage in index.layouts.values() {
        for name in &usage.components {
            *counts.entry(name).or_default() += u64::from(usage.records);
        }
    }
    for usage in index.layouts.values() {
        if let Some(kind) = usage.kind {
            let mut names = Vec::from_iter(usage.components.iter().map(String::as_str));
            names.sort_by_key(|name| counts[name]);
            index.kinds[kind as usize].label = clip(&names.join(" + ")).to_owned();
        }
    }
}
