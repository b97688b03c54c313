//! Reads a world file as records.

use std::{
    io::{BufReader, Read},
    iter, mem,
    ops::{ControlFlow, Range},
    sync::Arc,
};

use super::{
    DEFAULT_LIMIT, FileErrorKind, Header,
    block::{Block, Directory},
    budget::{Budget, ENTITY_COST},
    column::MALFORMED,
    group::Groups,
    keys,
    section::{Section, SectionReader},
};
use crate::{pool, record::Record};

/// Reads a world file from its start to its end, without knowing where it is kept.
pub(super) struct FileReader {
    sections: SectionReader,
    pub(super) header: Header,
    /// The most memory that the file's records may take, in bytes.
    pub(super) limit: u64,
}

impl FileReader {
    /// Reads only the header.
    pub(super) fn new(reader: impl Read + Send + 'static) -> Result<Self, FileErrorKind> {
        let mut sections = SectionReader::new(Box::new(BufReader::new(reader)))?;
        let header = json(sections.expect()?)?;
        let header = Header { thumbnail: sections.expect()?.bytes()?, ..header };
        Ok(Self { sections, header, limit: DEFAULT_LIMIT })
    }

    pub(super) fn records(
        &mut self,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), FileErrorKind> {
        let directory = self.directory()?;
        // The records of a block take many times its size, so they are made one by one.
        let mut next = 0;
        while let Some(section) = self.sections.next()? {
            let (offset, bytes) = unpack(section, &directory)?;
            let (block, entities) = directory.block(offset, &bytes)?;
            follow(&mut next, &entities, offset)?;
            let mut flow = ControlFlow::Continue(());
            let read = block.records(&mut |record| {
                if flow.is_continue() {
                    flow = visit(record);
                }
            });
            match flow {
                ControlFlow::Continue(()) => read?,
                ControlFlow::Break(()) => return Ok(()),
            }
        }
        self.check_end(next, &directory)
    }

    /// Reads the groups and the keys, which lie between the header and the file's blocks.
    pub(super) fn directory(&mut self) -> Result<Arc<Directory>, FileErrorKind> {
        let budget = Budget::new(self.limit);
        budget.spend(u64::from(self.header.entities) * ENTITY_COST)?;
        let section = self.sections.expect()?;
        budget.spend(8 * section.size as u64)?;
        let (version, offset) = (self.sections.version(), section.offset);
        let groups = match version {
            1 => Groups::of_version_1(json(section)?, &self.header)
                .ok_or_else(|| FileErrorKind::damaged(offset, MALFORMED))?,
            _ => Groups::new(json(section)?, &self.header),
        };
        let (mut keys, mut seen) = (Vec::new(), keys::Seen::default());
        while keys.len() < self.header.entities as usize {
            let section = self.sections.expect()?;
            budget.spend(section.size as u64)?;
            let offset = section.offset;
            let more = keys::read(&section.bytes()?, keys::SECTION).filter(|more| {
                keys.len() + more.len() <= self.header.entities as usize && seen.insert_all(more)
            });
            keys.extend(more.ok_or_else(|| FileErrorKind::damaged(offset, MALFORMED))?);
        }
        Ok(Directory { version, header: self.header.clone(), groups, keys, budget }.into())
    }

    /// Runs `work` on each of the file's blocks, on all cores. `take` gets the results in order, each with its
    /// number of entities.
    pub(super) fn blocks<T: Send + 'static>(
        &mut self,
        directory: &Arc<Directory>,
        work: Work<T>,
        mut take: impl FnMut(T, usize),
    ) -> Result<(), FileErrorKind> {
        let (sections, mut has_failed, mut next) = (&mut self.sections, false, 0);
        let jobs = iter::from_fn(|| {
            let section = if has_failed { None } else { sections.next().transpose() }?;
            has_failed = section.is_err();
            let (directory, work) = (directory.clone(), work.clone());
            Some(move || {
                let (offset, bytes) = unpack(section?, &directory)?;
                let (block, entities) = directory.block(offset, &bytes)?;
                Ok::<_, FileErrorKind>((offset, entities, work(block)?))
            })
        });
        for result in pool::in_order(jobs, pool::Cores::All) {
            let (offset, entities, result) = result?;
            follow(&mut next, &entities, offset)?;
            take(result, entities.len());
        }
        self.check_end(next, directory)
    }

    fn check_end(&self, next: usize, directory: &Directory) -> Result<(), FileErrorKind> {
        let cut_short =
            || FileErrorKind::damaged(self.sections.offset(), "it ends before all its entities");
        if next == directory.keys.len() { Ok(()) } else { Err(cut_short()) }
    }
}

type Work<T> = Arc<dyn Fn(Block<'_>) -> Result<T, FileErrorKind> + Send + Sync>;

fn unpack(section: Section, directory: &Directory) -> Result<(u64, Vec<u8>), FileErrorKind> {
    directory.budget.spend(section.size as u64)?;
    Ok((section.offset, section.bytes()?))
}

/// Checks that the entities of the block at `offset` start at `next`, and moves `next` past them.
fn follow(next: &mut usize, entities: &Range<usize>, offset: u64) -> Result<(), FileErrorKind> {
    match mem::replace(next, entities.end) == entities.start {
        true => Ok(()),
        false => Err(FileErrorKind::damaged(offset, MALFORMED)),
    }
}

fn json<T: serde::de::DeserializeOwned>(section: Section) -> Result<T, FileErrorKind> {
    let offset = section.offset;
    serde_json::from_slice(&section.bytes()?).map_err(|_| FileErrorKind::damaged(offset, MALFORMED))
}
