//! Writes a snapshot as a world file.

use std::{
    io::{self, Write},
    sync::Arc,
};

use super::{
    FileErrorKind, Header, Label, MAX_LABEL_SIZE, Progress, block,
    group::GroupsJson,
    keys,
    section::{Contents, SectionWriter},
    snapshot::Snapshot,
};
use crate::{pool, runtime::IS_BROWSER};

/// The most entities in a job that writes whole records, which is far slower than columns.
const RECORDS: usize = if IS_BROWSER { 128 } else { 4096 };

/// What one job encodes.
enum Job {
    /// A section of keys, starting at this entity's index.
    Keys(usize),
    /// The block of columns with this index.
    Columns(usize),
    /// Whole records, starting at this entity's index.
    Records(usize),
}

/// Returns the header and the size of the file.
pub(super) fn write(
    snapshot: Snapshot,
    out: &mut dyn Write,
    progress: &Progress,
) -> Result<(Header, u64), FileErrorKind> {
    let mut writer = FileWriter::new(snapshot, out)?;
    while writer.write_part(progress)?.is_some() {}
    writer.finish()
}

/// A job's compressed sections, and how many entities they add to the progress.
type Encoded = Result<(Vec<Vec<u8>>, usize), FileErrorKind>;

/// Writes a world file one part at a time.
pub(super) struct FileWriter<'a> {
    header: Header,
    sections: SectionWriter<'a>,
    parts: Box<dyn Iterator<Item = Encoded>>,
}

impl<'a> FileWriter<'a> {
    pub(super) fn new(snapshot: Snapshot, out: &'a mut dyn Write) -> Result<Self, FileErrorKind> {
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
        let prefabs = &snapshot.cut.tables.schema.catalog.prefabs;
        let groups = GroupsJson::new(&snapshot.groups, prefabs, &snapshot.containers);
        writer.write(
            &Contents::from(serde_json::to_vec(&groups).map_err(io::Error::other)?).compress()?,
        )?;

        let (cores, snapshot) = (snapshot.cut.cores, Arc::new(snapshot));
        let keys = (0..snapshot.len()).step_by(keys::SECTION).map(Job::Keys);
        let records = snapshot.whole_records().step_by(RECORDS).map(Job::Records);
        let jobs = keys.chain((0..snapshot.blocks.len()).map(Job::Columns)).chain(records).map(
            move |job| {
                let snapshot = snapshot.clone();
                move || encode(&snapshot, job)
            },
        );
        Ok(Self { header, sections: writer, parts: Box::new(pool::in_order(jobs, cores)) })
    }

    /// Returns `None` if no part was left.
    pub(super) fn write_part(&mut self, progress: &Progress) -> Result<Option<()>, FileErrorKind> {
        let Some((buffers, count)) = self.parts.next().transpose()? else {
            return Ok(None);
        };
        buffers.iter().try_for_each(|buffer| self.sections.write(buffer))?;
        progress.advance(count, self.header.entities);
        Ok(Some(()))
    }

    /// Returns the header and the size of the file.
    pub(super) fn finish(self) -> Result<(Header, u64), FileErrorKind> {
        Ok((self.header, self.sections.finish()?))
    }
}

fn encode(snapshot: &Snapshot, job: Job) -> Encoded {
    let up_to = |start: usize, count: usize| start..snapshot.len().min(start + count);
    let (sections, count) = match job {
        Job::Keys(start) => {
            (vec![keys::write(snapshot.keys[up_to(start, keys::SECTION)].iter()).into()], 0)
        }
        Job::Columns(index) => {
            let block = &snapshot.blocks[index];
            (vec![block::write::columns(snapshot, block)], block.entities.len())
        }
        Job::Records(start) => {
            (block::write::records(snapshot, up_to(start, RECORDS))?, up_to(start, RECORDS).len())
        }
    };
    Ok((sections.iter().map(Contents::compress).collect::<Result<_, _>>()?, count))
}
