//! The catalog: everything that a build declares about what it saves. A schema file is one without the code.

use std::{any::Any, fmt, iter, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{ComponentId, migration::Run};
use crate::{
    Stateful,
    blob::STATE_SUFFIX,
    stateful::Declaration,
    value::{
        Buffer, Cell, Encoded, Fallback, Field, ReadError, Reader, Series, Spelling, Type,
        WriteError,
    },
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Catalog {
    /// The version of the file's format.
    pub(crate) schema: u32,
    /// The persisted components, sorted by name.
    pub(crate) components: Vec<Described>,
    /// The migrations, in the order of their registration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) migrations: Vec<Step>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) dropped: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) prefabs: Vec<String>,
    /// The index of each component, under its old names too.
    #[serde(skip)]
    by_name: HashMap<String, usize>,
}

/// The persisted part of a component, at its current version or as a migration knows it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Described {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) was: Vec<String>,
    #[serde(default = "first_version", skip_serializing_if = "is_first_version")]
    pub(crate) version: u16,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) resource: bool,
    /// The persisted and dropped fields. A hand-written `#[state]` entry is the field named `#state`.
    pub(crate) fields: Vec<Field>,
    /// The layout JSON of each field's type.
    #[serde(skip)]
    pub(crate) spellings: Vec<Spelling>,
    #[serde(skip)]
    pub(crate) code: Option<Code>,
    /// For each field that is not dropped: its index among the tracked fields.
    #[serde(skip)]
    pub(crate) indices: Vec<usize>,
    #[serde(skip)]
    pub(crate) id: Option<ComponentId>,
}

/// The functions of a type-erased `Stateful` type, whose instances are `dyn Any`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Code {
    pub(crate) new: fn() -> Box<dyn Any>,
    pub(crate) read: ReadField,
    pub(crate) write: fn(&dyn Any, usize) -> Result<Cell, WriteError>,
    pub(crate) is_readable: IsReadable,
}

/// Whether this many instances can be read from the values of some fields, each given with its index.
type IsReadable = fn(usize, &[(usize, &Series)]) -> bool;

/// Reads a field into an instance. The last argument is the version of a `#state` entry.
type ReadField = fn(&mut dyn Any, usize, Encoded<'_>, Option<u16>) -> Result<(), ReadError>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) from: Described,
    pub(crate) to: Vec<Target>,
    #[serde(skip)]
    pub(crate) run: Option<Arc<Run>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    /// The current version of the tracked component with this name.
    Tracked(String),
    Older(Described),
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Step from version {} of {}", self.from.version, self.from.name)
    }
}

fn first_version() -> u16 {
    1
}

fn is_first_version(version: &u16) -> bool {
    *version == 1
}

impl Code {
    pub(crate) fn of<T: Stateful<E>, E>() -> Self {
        const MISMATCH: &str = "an instance is of the type whose code made it";
        Self {
            new: || Box::new(T::default()),
            read: |instance, index, value, version| {
                let instance: &mut T = instance.downcast_mut().expect(MISMATCH);
                let mut read = |reader: &mut Reader<'_, E>| instance.read_field(index, reader);
                match version {
                    Some(version) => Reader::new(value).at_version(version, read),
                    None => read(&mut Reader::new(value)),
                }
            },
            write: |instance, index| {
                let instance: &T = instance.downcast_ref().expect(MISMATCH);
                Buffer::default()
                    .encode(|writer| instance.write_field(index, writer))
                    .map(Cell::new)
            },
            is_readable: |count, fields| {
                const STRIDE: usize = 256;
                (0..count).step_by(STRIDE).all(|start| {
                    let rows = start..count.min(start + STRIDE);
                    let mut instances = Vec::from_iter(rows.clone().map(|_| T::default()));
                    fields.iter().all(|&(index, series)| {
                        let mut values =
                            instances.iter_mut().zip(series.values(rows.clone(), &series.links));
                        values.all(|(instance, value)| {
                            instance.read_field(index, &mut Reader::new(value)).is_ok()
                        })
                    })
                })
            },
        }
    }
}

impl Described {
    pub(super) fn new(declaration: &Declaration, code: Code) -> Self {
        let name_of = |suffix: &str| suffix.strip_prefix('.').unwrap_or(suffix).to_owned();
        let persisted = declaration.fields.iter().enumerate().filter(|(_, field)| field.persist);
        let fields = persisted.clone().map(|(_, declared)| {
            let mut field = Field::new(&name_of(declared.suffix), declared.ty.clone());
            field.was = declared.was.iter().map(|old| name_of(old)).collect();
            field.fallback = Fallback::Elsewhere;
            field
        });
        let dropped = declaration.dropped.iter().map(|name| Field::new(name, Type::Dropped));
        let mut described = Self {
            name: declaration.name.clone(),
            was: declaration.names().split_off(1),
            version: declaration.version,
            resource: false,
            fields: fields.chain(dropped).collect(),
            spellings: Vec::new(),
            code: Some(code),
            indices: persisted.map(|(index, _)| index).collect(),
            id: None,
        };
        described.spell();
        described
    }

    /// The component's current name, then each old one.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        iter::once(&self.name).chain(&self.was).map(String::as_str)
    }

    /// The fields that are not dropped, each with its index in `fields`.
    pub(crate) fn live_fields(&self) -> impl Iterator<Item = (usize, &Field)> {
        self.fields.iter().enumerate().filter(|(_, field)| field.ty != Type::Dropped)
    }

    /// Whether this type reads what was saved at `version` with no migration. The code that reads a `#state`
    /// entry is told the saved version, and so handles older versions too.
    pub(crate) fn reads(&self, version: u16) -> bool {
        version == self.version || (version < self.version && self.has_handwritten())
    }

    pub(crate) fn has_handwritten(&self) -> bool {
        self.live_fields().any(|(_, field)| field.name == STATE_SUFFIX)
    }

    fn spell(&mut self) {
        self.spellings = self.fields.iter().map(|field| field.ty.spelling()).collect();
    }
}

impl Catalog {
    pub(crate) const VERSION: u32 = 1;

    /// Fills in what a schema file leaves out: each field's layout JSON, and the index by name.
    pub(crate) fn index(&mut self) {
        let older = self.migrations.iter_mut().flat_map(|Step { from, to, .. }| {
            iter::once(from).chain(to.iter_mut().filter_map(|target| match target {
                Target::Older(described) => Some(described),
                Target::Tracked(_) => None,
            }))
        });
        let all = self.components.iter_mut().chain(older);
        all.filter(|described| described.code.is_none()).for_each(Described::spell);
        let components = self.components.iter().enumerate();
        self.by_name = components
            .flat_map(|(index, known)| known.names().map(move |name| (name.to_owned(), index)))
            .collect();
    }

    /// The component that has this name, or had it.
    pub(crate) fn tracked(&self, name: &str) -> Option<&Described> {
        self.by_name.get(name).map(|&index| &self.components[index])
    }

    /// The component that has this name or had it, or else the newest that only migrations know.
    pub(crate) fn known(&self, name: &str) -> Option<&Described> {
        let sources = self.migrations.iter().map(|step| &step.from);
        self.tracked(name).or_else(|| {
            let named = sources.filter(|source| source.names().any(|other| other == name));
            let source = named.max_by_key(|source| source.version)?;
            Some(self.tracked(&source.name).unwrap_or(source))
        })
    }

    /// The current name of the component that `described` is a version of.
    pub(crate) fn name_of<'c>(&'c self, described: &'c Described) -> &'c str {
        &self.known(&described.name).unwrap_or(described).name
    }

    /// The old types that the migrations of this component start from.
    pub(crate) fn sources<'c>(&'c self, name: &'c str) -> impl Iterator<Item = &'c Described> {
        self.migrations.iter().map(|step| &step.from).filter(move |old| self.name_of(old) == name)
    }

    pub(crate) fn targets<'c>(&'c self, step: &'c Step) -> impl Iterator<Item = &'c Described> {
        step.to.iter().filter_map(|target| match target {
            Target::Tracked(name) => self.tracked(name),
            Target::Older(described) => Some(described),
        })
    }

    /// Finds the first conflict among the components, dropped names and migrations, as a name and a reason.
    pub(crate) fn conflict(&self) -> Option<(String, String)> {
        let has_name =
            |(index, own): (usize, &Described)| own.names().all(|name| self.by_name[name] == index);
        if let Some((_, twin)) = self.components.iter().enumerate().find(|&pair| !has_name(pair)) {
            return Some((twin.name.clone(), "another component has one of its names".to_owned()));
        }
        for described in &self.components {
            let mut names = foldhash::HashSet::default();
            if let Some(name) =
                described.fields.iter().flat_map(Field::names).find(|&name| !names.insert(name))
            {
                return Some((described.name.clone(), format!("it has the name {name:?} twice")));
            }
        }
        if let Some(name) = self.dropped.iter().find(|name| self.known(name).is_some()) {
            return Some((name.clone(), "it is dropped, and yet tracked or migrated".to_owned()));
        }
        let mut steps = self.migrations.iter().enumerate();
        steps.find_map(|(index, step)| {
            let reason = self.step_conflict(step, &self.migrations[..index])?;
            let version = step.from.version;
            Some((step.from.name.clone(), format!("its migration from version {version} {reason}")))
        })
    }

    fn step_conflict(&self, step: &Step, earlier: &[Step]) -> Option<String> {
        let (name, version) = (self.name_of(&step.from), step.from.version);
        let (targets, next) = (Vec::from_iter(self.targets(step)), u32::from(version) + 1);
        let own = targets.iter().find(|target| self.name_of(target) == name);
        let is_ahead = |target: &Described| {
            self.tracked(&target.name).is_some_and(|now| target.version > now.version)
        };
        let mut names: Vec<_> = targets.iter().map(|target| self.name_of(target)).collect();
        names.sort_unstable();
        names.dedup();
        let is_same = |old: &Described| self.name_of(old) == name && old.version == version;
        Some(if earlier.iter().any(|other| is_same(&other.from)) {
            "is given twice".to_owned()
        } else if names.len() != step.to.len() {
            "must have each component that it gives exactly once".to_owned()
        } else if self.tracked(name).is_some_and(|now| now.version <= version) {
            format!("has nothing newer to lead to: put #[stateful(version = {next})] on {name}")
        } else if let Some(own) = own.filter(|own| u32::from(own.version) != next) {
            format!(
                "must give version {next}, not {}: declare that version as a type of its own, with \
                 #[stateful(name = {name:?}, version = {next})]",
                own.version
            )
        } else if own.is_none() && self.tracked(name).is_some() {
            format!(
                "must give version {next}: add a `&mut` argument whose type has the name {name:?}"
            )
        } else {
            let ahead = targets.iter().find(|target| is_ahead(target))?;
            format!(
                "gives version {} of {}, which is newer than the tracked one",
                ahead.version, ahead.name
            )
        })
    }
}
