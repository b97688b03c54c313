//! Writes and reads the blob of one entity, with no store, session or engine.

use std::{collections::BTreeMap, fmt, io, marker::PhantomData};

use super::{BlobError, Builder, MAX_SIZE, STATE_SUFFIX, TooLarge, entries};
use crate::{
    Cause, Handle, Stateful,
    hook::HookCall,
    stateful::Declaration,
    value::{Buffer, Cell, Encoded, Link, ReadError, Reader, WriteError, Writer},
};

/// Any [`Stateful`] component, with its type erased so that several fit in one slice.
pub trait AnyStateful<E = ()>: sealed::Fields<E> {}

impl<E, T: Stateful<E>> AnyStateful<E> for T {}

mod sealed {
    use super::{Declaration, HookCall, ReadError, Reader, Stateful, Writer};

    pub trait Fields<E> {
        fn declaration(&self) -> Declaration;
        fn write_at(&self, index: usize, writer: &mut Writer<'_, E>);
        fn read_at(&mut self, index: usize, reader: &mut Reader<'_, E>) -> Result<(), ReadError>;
        fn hook_at(&mut self, index: usize, call: &HookCall<'_, E>) -> Option<super::Event>;
    }

    impl<E, T: Stateful<E>> Fields<E> for T {
        fn declaration(&self) -> Declaration {
            T::declare()
        }

        fn write_at(&self, index: usize, writer: &mut Writer<'_, E>) {
            self.write_field(index, writer);
        }

        fn read_at(&mut self, index: usize, reader: &mut Reader<'_, E>) -> Result<(), ReadError> {
            self.read_field(index, reader)
        }

        fn hook_at(&mut self, index: usize, call: &HookCall<'_, E>) -> Option<super::Event> {
            self.run_hook(index, call)
        }
    }
}

type Event = Box<dyn std::any::Any + Send>;

/// Why a blob was not written, or not read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// A field cannot be encoded.
    #[error("{entry} cannot be written: {cause}")]
    Field {
        /// The name of its entry.
        entry: String,
        /// What is wrong with it.
        cause: WriteError,
    },
    /// Two of the components have this name.
    #[error("two components are both named {0:?}")]
    SameName(String),
    /// The blob would be over the limit.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// The blob is newer than this build or is damaged. Nothing was applied.
    #[error(transparent)]
    Blob(#[from] BlobError),
    /// The caller's writer or reader failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Where an entity reference sits in a blob, and what it points at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// The name of the entry that holds it.
    pub entry: String,
    /// Where its four bytes start in that entry's payload.
    pub offset: u32,
    /// The entity.
    pub entity: Handle,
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
/// It is independent of any session, so using it never hides a change from a checkpoint.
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
    targets: Vec<Target>,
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
    /// Like [`new`](EntityState::new), for any engine, with the entity that hooks' events will name.
    pub fn of(entity: Handle) -> Self {
        Self { clean: BTreeMap::new(), targets: Vec::new(), entity, engine: PhantomData }
    }

    /// Whether a persisted field differs from what was last written or read.
    pub fn is_dirty(&self, components: &[&dyn AnyStateful<E>]) -> bool {
        let Ok(now) = encode(components) else {
            return true;
        };
        let is_clean = |(name, value): &(String, Cell)| {
            self.clean.get(name).is_some_and(|clean| clean.get() == value.get())
        };
        now.len() != self.clean.len() || !now.iter().all(is_clean)
    }

    /// Writes every persisted field and chunk, in the order given, and leaves them clean.
    ///
    /// # Errors
    ///
    /// Fails if a field cannot be encoded, two components have one name, or the blob is too large.
    pub fn write(&mut self, components: &[&dyn AnyStateful<E>]) -> Result<Vec<u8>, StateError> {
        let values = encode(components)?;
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
        let blob = builder.finish()?;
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
    /// A blob only says where there is a reference. Keep these beside it, in whatever form your
    /// entities last, and put them back here before reading it. A reference with none reads as none.
    pub fn targets(&mut self) -> &mut Vec<Target> {
        &mut self.targets
    }

    /// Sets each field that the blob has an entry for, and then runs the hooks of those that changed.
    ///
    /// An entry that cannot be read is logged and reported, and the others still apply.
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if the blob is newer than this build or is cut short.
    pub fn read(
        &mut self,
        blob: &[u8],
        components: &mut [&mut dyn AnyStateful<E>],
    ) -> Result<Applied, StateError> {
        let entries = entries(blob)?;
        let declarations: Vec<_> = components.iter().map(|any| any.declaration()).collect();
        let mut fields = BTreeMap::new();
        for (component, declaration) in declarations.iter().enumerate() {
            for (index, field) in declaration.fields.iter().enumerate().filter(|(_, f)| f.persist) {
                let names = [declaration.entry_name(field)].into_iter();
                let ranked = names.chain(declaration.old_entry_names(field)).enumerate();
                fields.extend(ranked.map(|(rank, name)| (name, (rank, component, index))));
            }
        }
        let mut applied = Applied::default();
        let mut known = Vec::new();
        for entry in &entries {
            match fields.get(entry.name) {
                Some(&field) => known.push((field, entry)),
                None => applied.unknown.push(entry.name.to_owned()),
            }
        }
        // Today's name applies after any old one.
        known.sort_by_key(|&((rank, ..), _)| std::cmp::Reverse(rank));

        let mut changed = BTreeMap::new();
        for ((_, component, index), entry) in known {
            let old = capture(components[component], index);
            let links = self.links(entry.name);
            let mut reader = Reader::new(Encoded { bytes: &entry.payload, links: &links });
            match components[component].read_at(index, &mut reader) {
                Ok(()) => _ = changed.entry((component, index)).or_insert(old),
                Err(error) => {
                    tracing::warn!("the entry {:?} cannot be read: {error}", entry.name);
                    applied.failed.push((entry.name.to_owned(), error));
                }
            }
        }
        for ((component, index), old) in changed {
            let (any, declaration) = (&mut *components[component], &declarations[component]);
            let (old, Ok(new)) = (old.unwrap_or_default(), capture(any, index)) else {
                continue;
            };
            let call = HookCall::new(self.entity, Cause::Restore, false, [old.get(), new.get()]);
            applied.events.extend(any.hook_at(index, &call));
            self.clean.insert(declaration.entry_name(&declaration.fields[index]), new);
        }
        self.settle_unread(components, &declarations);
        Ok(applied)
    }

    /// Like [`read`](Self::read), from the caller's reader, which is read to its end or to the limit.
    ///
    /// # Errors
    ///
    /// Also fails if the reader does.
    pub fn read_from(
        &mut self,
        reader: impl io::Read,
        components: &mut [&mut dyn AnyStateful<E>],
    ) -> Result<Applied, StateError> {
        let mut blob = Vec::new();
        io::Read::read_to_end(&mut reader.take(MAX_SIZE as u64), &mut blob)?;
        self.read(&blob, components)
    }

    fn links(&self, entry: &str) -> Vec<Link> {
        let targets = self.targets.iter().filter(|target| target.entry == entry);
        let mut links: Vec<_> =
            targets.map(|target| Link { offset: target.offset, target: target.entity }).collect();
        links.sort_by_key(|link| link.offset);
        links
    }

    /// A field that was never written and that the blob lacks has not changed either.
    fn settle_unread(
        &mut self,
        components: &[&mut dyn AnyStateful<E>],
        declarations: &[Declaration],
    ) {
        for (any, declaration) in components.iter().zip(declarations) {
            for (index, field) in declaration.fields.iter().enumerate().filter(|(_, f)| f.persist) {
                let clean = self.clean.entry(declaration.entry_name(field));
                clean.or_insert_with(|| capture(&**any, index).unwrap_or_default());
            }
        }
    }
}

fn capture<E>(component: &dyn AnyStateful<E>, index: usize) -> Result<Cell, WriteError> {
    Buffer::default().encode(|writer| component.write_at(index, writer)).map(Cell::new)
}

fn encode<E>(components: &[&dyn AnyStateful<E>]) -> Result<Vec<(String, Cell)>, StateError> {
    let (mut values, mut names) = (Vec::new(), Vec::new());
    for &component in components {
        let declaration = component.declaration();
        if names.contains(&declaration.name) {
            return Err(StateError::SameName(declaration.name));
        }
        for (index, field) in declaration.fields.iter().enumerate().filter(|(_, f)| f.persist) {
            let entry = declaration.entry_name(field);
            match capture(component, index) {
                Ok(value) => values.push((entry, value)),
                Err(cause) => return Err(StateError::Field { entry, cause }),
            }
        }
        names.push(declaration.name);
    }
    Ok(values)
}
