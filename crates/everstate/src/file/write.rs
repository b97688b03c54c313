//! Writes a snapshot as a world file.

use std::{
    io::{self, Write},
    sync::Arc,
};

use super::{
    FileErrorKind, Header, Label, MAX_LABEL_SIZE, Progress, keys,
    section::{SectionWriter, compress},
    snapshot::Snapshot,
};
use crate::pool;

/// What one job encodes.
enum Piece {
    /// A section of keys, starting at this entity's index.
    Keys(usize),
    Block(usize),
}

/// Returns the header and the size of the file.
pub(super) fn write(
    snapshot: Snapshot,
    out: &mut dyn Write,
    progress: &Progress,
) -> Result<(Header, u64), FileErrorKind> {
    let (mut label, none) = (&*snapshot.cut.label, Label::default());
    // An oversized label is dropped, so that the world itself is still saved.
    if label.metadata.len() + label.thumbnail.len() > MAX_LABEL_SIZE {
        tracing::error!(
            "a save goes without its metadata and thumbnail, which are over {MAX_LABEL_SIZE} bytes"
        );
        label = &none;
    }
    let header = Header {
        saved_at: crate::record::now(),
        saved_by: snapshot.cut.encoder.worker_name().to_owned(),
        entities: i32::try_from(snapshot.len()).map_err(io::Error::other)? as u32,
        components: snapshot.components.clone(),
        metadata: label.metadata.clone(),
        thumbnail: label.thumbnail.clone(),
        lineage: Some(snapshot.cut.lineage.clone()),
        lost_ticks: snapshot.cut.lost_ticks,
    };
    let json = serde_json::to_vec(&header).map_err(io::Error::other)?;
    let mut writer = SectionWriter::new(out, [&json, &header.thumbnail])?;
    let groups: Vec<_> = snapshot.groups.iter().map(|(group, _)| group).collect();
    writer.write(&compress(&serde_json::to_vec(&groups).map_err(io::Error::other)?)?)?;

    let snapshot = Arc::new(snapshot);
    let keys = (0..snapshot.len()).step_by(keys::SECTION).map(Piece::Keys);
    let pieces = keys.chain((0..snapshot.blocks.len()).map(Piece::Block));
    let jobs = pieces.map(|piece| {
        let snapshot = snapshot.clone();
        move || encode(&snapshot, piece)
    });
    for result in pool::in_order(jobs, snapshot.cut.cores) {
        let (buffers, count) = result?;
        buffers.iter().try_for_each(|buffer| writer.write(buffer))?;
        progress.advance(count, header.entities);
    }
    Ok((header, writer.finish()?))
}

/// Returns the piece's compressed sections, and how many entities they add to the progress.
fn encode(snapshot: &Snapshot, piece: Piece) -> Result<(Vec<Vec<u8>>, usize), FileErrorKind> {
    let (sections, count) = match piece {
        Piece::Keys(start) => {
            let indices = start..snapshot.len().min(start + keys::SECTION);
            (vec![keys::write(indices.map(|index| snapshot.key(index)))], 0)
        }
        Piece::Block(index) => match snapshot.blocks[index].clone() {
            (Some(group), entities) => {
                (vec![snapshot.columns(group, entities.clone())], entities.len())
            }
            (None, entities) => (snapshot.records(entities.clone())?, entities.len()),
        },
    };
    Ok((sections.iter().map(|bytes| compress(bytes)).collect::<Result<_, _>>()?, count))
}
