//! Encodes the blocks of a snapshot.

use std::{collections::BTreeMap, ops::Range};

use super::WHOLE;
use crate::{
    file::{
        FileErrorKind, MAX_RECORD_SIZE, RECORDS_SIZE,
        column::{self, write_numbers},
        keys, motions,
        section::Contents,
        snapshot::{ColumnBlock, Snapshot, Source},
    },
    ledger::Key,
    record::{Record, SCENE_PREFIX},
    records::{Columns, Sparse},
    value::NO_TARGET,
};

fn begin(group: u32, entities: &Range<usize>) -> Vec<u8> {
    [group, entities.start as u32, entities.len() as u32].map(u32::to_le_bytes).concat()
}

pub(in crate::file) fn columns(snapshot: &Snapshot, block: &ColumnBlock) -> Contents {
    let gathered = Vec::from_iter(block.pieces.iter().map(|(source, _)| snapshot.gather(source)));
    let pieces = Vec::from_iter(gathered.iter().map(|columns| &**columns));
    let mut out = Contents::from(begin(block.group, &block.entities));
    out.bytes.reserve(block.size + 32 * block.entities.len());

    let mut write_anchors = |anchors: fn(&Columns) -> &Sparse<Key>| {
        let keys = pieces
            .iter()
            .flat_map(|columns| (0..columns.len()).map(|row| anchors(columns).get(row)));
        write_numbers(
            keys.map(|key| key.and_then(|key| snapshot.index(key)).unwrap_or(NO_TARGET) as u32),
            &mut out,
        );
    };
    write_anchors(|columns| &columns.parents);
    write_anchors(|columns| &columns.carriers);

    let prefabs = block.pieces.iter().zip(&pieces).flat_map(|((source, _), columns)| {
        (0..columns.len()).map(move |row| match source {
            Source::InPlay(_) => columns.prefabs.get(row).copied(),
            Source::Packed(batch) => batch.prefab(row),
        })
    });
    let prefabs = Vec::from_iter(
        prefabs.map(|prefab| prefab.map_or(Record::NO_PREFAB, |id| id.0).to_le_bytes()),
    );
    column::write_planes(prefabs.as_flattened(), 2, &mut out);

    out.bytes.extend((pieces.len() as u32).to_le_bytes());
    for ((_, container), columns) in block.pieces.iter().zip(&pieces) {
        let origin = columns.container_origin;
        out.bytes.extend([*container, columns.len() as u32].map(u32::to_le_bytes).as_flattened());
        out.bytes.extend(
            origin.position.iter().chain(&origin.rotation).flat_map(|part| part.to_le_bytes()),
        );
    }
    motions::write(&pieces, &mut out);

    // A scene entity needs no record to exist, so a reference to one may need a key that the file lacks.
    let is_scene = |key: &&Key| key.has_prefix(SCENE_PREFIX);
    let targets = pieces.iter().flat_map(|columns| &columns.targets);
    let mut outside =
        Vec::from_iter(targets.filter(is_scene).filter(|key| snapshot.index(key).is_none()));
    outside.sort_by_cached_key(ToString::to_string);
    outside.dedup();
    let outside_keys = keys::write(outside.iter().copied());
    out.bytes.extend((outside_keys.len() as u32).to_le_bytes());
    out.bytes.extend(outside_keys);

    let outside = foldhash::HashMap::from_iter(outside.into_iter().zip(snapshot.len() as i32..));
    let births =
        pieces.iter().filter(|columns| !columns.target_births.is_empty()).flat_map(|columns| {
            let targets = columns.targets.iter().enumerate();
            targets.filter_map(|(target, key)| {
                Some((*columns.target_births.get(target)?, snapshot.index(key)?))
            })
        });
    let births = BTreeMap::from_iter(births.map(|(birth, index)| (index, birth)));
    out.bytes.extend((births.len() as u32).to_le_bytes());
    for (index, birth) in births {
        out.bytes.extend(index.to_le_bytes().into_iter().chain(birth.to_le_bytes()));
    }

    for entry in 0..pieces.first().map_or(0, |columns| columns.values.len()) {
        let index_of = |piece: usize, target: crate::Handle| {
            let key = pieces[piece].targets.get(target.index as usize);
            key.and_then(|key| snapshot.index(key).or_else(|| outside.get(key).copied()))
                .unwrap_or(NO_TARGET)
        };
        column::write(
            &Vec::from_iter(pieces.iter().map(|columns| &columns.values[entry])),
            index_of,
            &mut out,
        );
    }
    out
}

/// Encodes entities as whole records, in one block, or in several if the records are large.
pub(in crate::file) fn records(
    snapshot: &Snapshot,
    entities: Range<usize>,
) -> Result<Vec<Contents>, FileErrorKind> {
    let (mut blocks, mut lines, mut first) = (Vec::new(), Vec::new(), entities.start);
    let mut encoder = snapshot.cut.encoder.clone();
    for index in entities.clone() {
        let (start, record) = (lines.len(), snapshot.record(index, &mut encoder)?);
        serde_json::to_writer(&mut lines, &*record).expect("a record can be written to memory");
        let size = lines.len() - start;
        if size > MAX_RECORD_SIZE {
            return Err(FileErrorKind::RecordTooLarge { key: record.key.clone(), size });
        }
        lines.push(b'\n');
        if lines.len() > RECORDS_SIZE || index + 1 == entities.end {
            blocks.push(
                [begin(WHOLE, &(first..index + 1)), std::mem::take(&mut lines)].concat().into(),
            );
            first = index + 1;
        }
    }
    Ok(blocks)
}
