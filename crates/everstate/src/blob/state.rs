//! Writes and reads the blob of one entity, with no store, session or engine.

use std::{cmp::Reverse, collections::BTreeMap, fmt, io, marker::PhantomData};

use super::{
    AnyStateful, BlobError, Builder, Entry, STATE_SUFFIX, TooLarge, entries, erased::Event,
    parse::take_blob,
};
use crate::{
    Cause, Handle,
    hook::HookCall,
    stateful::Declaration,
    value::{Buffer, Cell, Encoded, Link, ReadError, Reader, WriteError},
};

/// Why a blob was not written, or not read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// A field cannot be encoded.
    #[error("{entry} of {} cannot be written: {cause}", named(*.entity))]
    #[non_exhaustive]
    Field {
        /// The entity, if the state was made [`of`](EntityState::of) one.
        entity: Option<Handle>,
        /// The name of the field's entry.
        entry: String,
        /// Why the field cannot be encoded.
        cause: WriteError,
    },
    /// Two of the components have this name, as their current name or as an old one.
    #[error("two components are both named {0:?}")]
    SameName(String),
    /// The blob would be over the limit.
    #[error("{} cannot be written: {cause}", named(*.entity))]
    #[non_exhaustive]
    TooLarge {
        /// The entity, if the state was made [`of`](EntityState::of) one.
        entity: Option<Handle>,
        /// The size of the blob, and its largest field.
        cause: TooLarge,
    },
    /// The blob is newer than this build or is damaged. Nothing was applied.
    #[error(transparent)]
    Blob(#[from] BlobError),
    /// A record is not as this build saves its components, in this way. Nothing was applied.
    #[error("the record cannot be read as it is: {0}")]
    SavedOtherwise(String),
    /// The caller's writer or reader failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn named(entity: Option<Handle>) -> String {
    entity.map_or_else(|| "the entity".to_owned(), |entity| format!("the entity {entity}"))
}

/// Where an entity reference sits in a blob, and what it points at.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The name of the entry that contains the reference.
    pub entry: String,
    /// Where the reference's four bytes start in that entry's payload.
    pub offset: u32,
    /// The entity that the reference points at.
    pub entity: Handle,
}

impl Target {
    /// A reference to `entity`, at `offset` in the payload of `entry`.
    pub fn new(entry: impl Into<String>, offset: u32, entity: Handle) -> Self {
        Self { entry: entry.into(), offset, entity }
    }
}

/// What reading a blob did, besides setting fields.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Applied {
    /// The entries that no component has.
    pub unknown: Vec<String>,
    /// The entries that could not be read, each with its cause.
    pub failed: Vec<(String, ReadError)>,
    /// The events of the event hooks that are due, for the caller to deliver.
    pub events: Vec<Event>,
}

/// Turns one entity's components into a blob and back, and knows whether they have changed since.
///
/// An `EntityState` is independent of any session, so using it never hides a change from a checkpoint.
///
/// ```
/// use everstate::{Stateful, blob::EntityState};
///
/// #[derive(Stateful, Default)]
/// struct Chest {
///     #[persist]
///     coins: u32,
/// }
///
/// let (mut state, mut chest) = (EntityState::new(), Chest { coins: 41 });
/// let blob = state.write(&[&chest])?;
/// assert!(!state.is_dirty(&[&chest]));
///
/// chest.coins = 0;
/// assert!(state.is_dirty(&[&chest]));
///
/// state.read(&blob, &mut [&mut chest])?;
/// assert_eq!(chest.coins, 41);
/// # Ok::<(), everstate::blob::StateError>(())
/// ```
pub struct EntityState<E = ()> {
    /// The value of each entry when it was last written or read.
    clean: BTreeMap<String, Cell>,
    /// The targets of the last write.
    targets: Vec<Target>,
    /// The targets for the next read.
    given: Vec<Target>,
    entity: Handle,
    engine: PhantomData<fn() -> E>,
}

impl EntityState {
    /// The state of an entity that has never been written.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<E> Default for EntityState<E> {
    fn default() -> Self {
        Self::of(Handle::NONE)
    }
}

impl<E> fmt::Debug for EntityState<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.clean.keys()).finish()
    }
}

impl<E> EntityState<E> {
    /// Like [`new`](EntityState::new), for any engine, with the entity that errors and events name.
    pub fn of(entity: Handle) -> Self {
        Self {
            clean: BTreeMap::new(),
            targets: Vec::new(),
            given: Vec::new(),
            entity,
            engine: PhantomData,
        }
    }

    /// Whether a persisted field differs from what was last written or read.
    pub fn is_dirty(&self, components: &[&dyn AnyStateful<E>]) -> bool {
        let Ok(now) = self.encode(components) else {
            return true;
        };
        let is_clean = |(name, value): &(String, Cell)| {
            self.clean.get(name).is_some_and(|clean| clean.get() == value.get())
        };
        now.len() != self.clean.len() || !now.iter().all(is_clean)
    }

    /// Writes every persisted field and all hand-written state, in the order given, and marks them clean.
    ///
    /// # Errors
    ///
    /// Fails if a field cannot be encoded, two components have one name, or the blob is too large.
    pub fn write(&mut self, components: &[&dyn AnyStateful<E>]) -> Result<Vec<u8>, StateError> {
        let values = self.encode(components)?;
        let (mut builder, mut targets) = (Builder::new(), Vec::new());
        for (name, value) in &values {
            let Encoded { bytes, links } = value.get();
            if !(bytes.is_empty() && name.ends_with(STATE_SUFFIX)) {
                builder.push(name, bytes);
            }
            targets.extend(links.iter().map(|link| Target {
                entry: name.clone(),
                offset: link.offset,
                entity: link.target,
            }));
        }
        let blob = builder
            .finish()
            .map_err(|cause| StateError::TooLarge { entity: self.entity(), cause })?;
        (self.clean, self.targets) = (values.into_iter().collect(), targets);
        Ok(blob)
    }

    /// Like [`write`](Self::write), into the caller's writer.
    ///
    /// # Errors
    ///
    /// Also fails if the writer does. The fields are clean even then.
    pub fn write_to(
        &mut self,
        mut writer: impl io::Write,
        components: &[&dyn AnyStateful<E>],
    ) -> Result<(), StateError> {
        Ok(writer.write_all(&self.write(components)?)?)
    }

    /// The targets of the references in the blob that was written last.
    ///
    /// A blob only says where there is a reference. Store the targets beside the blob, in whatever form identifies
    /// your entities across runs, and pass them to [`with_targets`](Self::with_targets) before reading it.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// Sets the targets for the next read only. A reference that has no target among them reads as `None`.
    pub fn with_targets(&mut self, targets: impl IntoIterator<Item = Target>) -> &mut Self {
        self.given = targets.into_iter().collect();
        self
    }

    /// Sets each field that the blob has an entry for, and then runs the hooks of those that changed. A blob has
    /// no types, so it must be from a build with the same fields. For a record, see [`read_record`](Self::read_record).
    ///
    /// An entry that cannot be read is logged and reported, and the others still apply. Its field stays as it
    /// was, but hand-written state keeps whatever it had set before the error.
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if the blob is newer than this build or is damaged, or if two
    /// components have one name.
    pub fn read(
        &mut self,
        blob: &[u8],
        components: &mut [&mut dyn AnyStateful<E>],
    ) -> Result<Applied, StateError> {
        let targets = std::mem::take(&mut self.given);
        let entries = entries(blob)?;
        let declarations = declarations(components.iter().map(|any| &**any))?;
        let mut applied = Applied::default();
        let mut fields = match_entries(&declarations, &entries, &mut applied.unknown);

        let old: Vec<_> = fields.iter().map(|field| field.capture(components)).collect();
        for field in &mut fields {
            for (_, entry) in &field.entries {
                let links = links(&targets, entry.name);
                let mut reader = Reader::new(Encoded { bytes: &entry.payload, links: &links });
                match components[field.component].read_at(field.index, &mut reader) {
                    Ok(()) => field.is_read = true,
                    Err(error) => {
                        tracing::warn!("the entry {:?} cannot be read: {error}", entry.name);
                        applied.failed.push((entry.name.to_owned(), error));
                    }
                }
            }
        }
        // All fields are marked clean before any hook runs, since a hook's writes count as changes.
        for field in &fields {
            if field.is_read || !self.clean.contains_key(&field.name) {
                self.clean
                    .insert(field.name.clone(), field.capture(components).unwrap_or_default());
            }
        }
        for (field, old) in fields.iter().zip(old).filter(|(field, _)| field.is_read) {
            if let (Some(old), Some(new)) = (old, field.capture(components)) {
                let call = HookCall::new(self.entity, Cause::Restore, &[], [old.get(), new.get()]);
                applied.events.extend(components[field.component].hook_at(field.index, &call));
            }
        }
        Ok(applied)
    }

    /// Like [`read`](Self::read), from the caller's reader, which is left at the end of the blob.
    ///
    /// This reads a few bytes at a time, so pass a buffered reader.
    ///
    /// # Errors
    ///
    /// Also fails if the reader does.
    pub fn read_from(
        &mut self,
        reader: impl io::Read,
        components: &mut [&mut dyn AnyStateful<E>],
    ) -> Result<Applied, StateError> {
        let blob = take_blob(reader).inspect_err(|_| self.given.clear())?;
        self.read(&blob, components)
    }

    fn entity(&self) -> Option<Handle> {
        (self.entity != Handle::NONE).then_some(self.entity)
    }

    fn encode(
        &self,
        components: &[&dyn AnyStateful<E>],
    ) -> Result<Vec<(String, Cell)>, StateError> {
        let declarations = declarations(components.iter().copied())?;
        persisted(&declarations)
            .map(|Field { component, index, name, .. }| {
                match capture(components[component], index) {
                    Ok(value) => Ok((name, value)),
                    Err(cause) => {
                        Err(StateError::Field { entity: self.entity(), entry: name, cause })
                    }
                }
            })
            .collect()
    }
}

/// A persisted field of one of the caller's components.
struct Field<'a> {
    component: usize,
    index: usize,
    name: String,
    /// The field's entries in the order that they apply, each with the rank of its name: 0 for the current name.
    entries: Vec<(usize, &'a Entry<'a>)>,
    is_read: bool,
}

impl Field<'_> {
    fn capture<E>(&self, components: &[&mut dyn AnyStateful<E>]) -> Option<Cell> {
        capture(components[self.component], self.index).ok()
    }
}

fn capture<E>(component: &dyn AnyStateful<E>, index: usize) -> Result<Cell, WriteError> {
    Buffer::default().encode(|writer| component.write_at(index, writer)).map(Cell::new)
}

fn declarations<'a, E: 'a>(
    components: impl Iterator<Item = &'a dyn AnyStateful<E>>,
) -> Result<Vec<Declaration>, StateError> {
    let declarations: Vec<_> = components.map(|any| any.declaration()).collect();
    let mut names: Vec<_> = declarations.iter().flat_map(Declaration::names).collect();
    names.sort();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(StateError::SameName(pair[0].clone())),
        None => Ok(declarations),
    }
}

fn persisted<'a>(declarations: &[Declaration]) -> impl Iterator<Item = Field<'a>> {
    declarations.iter().enumerate().flat_map(|(component, declaration)| {
        let fields = declaration.fields.iter().enumerate().filter(|(_, field)| field.persist);
        fields.map(move |(index, field)| Field {
            component,
            index,
            name: declaration.entry_name(field),
            entries: Vec::new(),
            is_read: false,
        })
    })
}

/// Returns every persisted field, in the order of declaration, with its entries. Other entries go in `unknown`.
fn match_entries<'a>(
    declarations: &[Declaration],
    entries: &'a [Entry<'a>],
    unknown: &mut Vec<String>,
) -> Vec<Field<'a>> {
    let mut fields: Vec<_> = persisted(declarations).collect();
    let mut by_name = BTreeMap::new();
    for (index, field) in fields.iter().enumerate() {
        let declaration = &declarations[field.component];
        let names = declaration.entry_names(&declaration.fields[field.index]);
        by_name.extend(names.enumerate().map(|(rank, name)| (name, (index, rank))));
    }
    for entry in entries {
        match by_name.get(entry.name) {
            Some(&(index, rank)) => fields[index].entries.push((rank, entry)),
            None => unknown.push(entry.name.to_owned()),
        }
    }
    for field in &mut fields {
        field.entries.sort_by_key(|&(rank, _)| Reverse(rank));
    }
    fields
}

fn links(targets: &[Target], entry: &str) -> Vec<Link> {
    let targets = targets.iter().filter(|target| target.entry == entry);
    let mut links: Vec<_> =
        targets.map(|target| Link { offset: target.offset, target: target.entity }).collect();
    links.sort_by_key(|link| link.offset);
    links
}
