//! Turns one entity's saved state into this build's components.
//!
//! A schema check does the same with types and no values, so that it says what a load would do.

mod loading;
mod steps;

use std::{borrow::Cow, collections::BTreeMap, mem, sync::Arc};

use foldhash::HashMap;

use super::{
    Extras, NoteKind, Remark, Saved, SavedComponent, Unreadable,
    plan::{Effect, Plan},
};
use crate::{
    schema::{Catalog, Described},
    value::{Cell, ReadError, Spelling},
};

#[derive(Debug)]
pub(crate) struct Resolver<'c> {
    catalog: &'c Catalog,
    /// Whether this is a dry run for a schema check, which has only types and no values or code.
    is_dry: bool,
    /// Cached plans, by the saved type and the address of the declared field.
    plans: HashMap<(Spelling, usize), Result<Arc<Plan>, ReadError>>,
}

pub(crate) struct Resolved<'c> {
    /// The tracked components with their values, sorted by name.
    pub(crate) components: Vec<(&'c Described, Vec<Value>)>,
    /// The components and entries that this build does not know.
    pub(crate) rest: Saved<'static>,
    pub(crate) remarks: Vec<Remark>,
    /// What a dry run found: the component, the field, and the difference.
    pub(super) findings: Vec<(String, String, Effect)>,
}

/// A saved value, converted to its field's declared type.
#[derive(Debug)]
pub(crate) struct Value {
    /// The field's index in `Described::fields`.
    pub(crate) position: usize,
    pub(crate) value: Cell,
    pub(crate) extras: Option<Extras>,
    /// Only in a dry run: the value's type, with the unknown fields in it.
    merged: Option<Spelling>,
}

/// The state of one entity while it is being resolved.
struct Job<'r, 'c, 'a> {
    resolver: &'r mut Resolver<'c>,
    catalog: &'c Catalog,
    saved: Saved<'a>,
    remarks: Vec<Remark>,
    findings: Vec<(String, String, Effect)>,
    /// The migrations that have begun, by their index.
    begun: Vec<usize>,
}

impl<'c> Resolver<'c> {
    pub(crate) fn new(catalog: &'c Catalog) -> Self {
        Self { catalog, is_dry: false, plans: HashMap::default() }
    }

    pub(super) fn dry(catalog: &'c Catalog) -> Self {
        Self { is_dry: true, ..Self::new(catalog) }
    }

    pub(crate) fn resolve<'a>(&mut self, saved: Saved<'a>) -> Result<Resolved<'c>, Unreadable>
    where
        'c: 'a,
    {
        let catalog = self.catalog;
        let (remarks, findings, begun) = Default::default();
        let mut job = Job { resolver: self, catalog, saved, remarks, findings, begun };
        job.rename();
        job.migrate(None)?;
        let (mut components, mut rest) = (Vec::new(), BTreeMap::new());
        for (name, mut component) in mem::take(&mut job.saved.components) {
            match catalog.tracked(&name).filter(|described| described.name == name) {
                Some(described) => {
                    components.push((described, job.finish(described, &mut component)?));
                    for entry in &component.entries {
                        let mut names = described.fields.iter().flat_map(|field| field.names());
                        let is_old = names.any(|name| name == entry.field());
                        let effect = if is_old { Effect::Superseded } else { Effect::Unknown };
                        job.note(&name, entry.field(), effect);
                    }
                    if component.entries.is_empty() {
                        continue;
                    }
                }
                None if catalog.tracked(&name).is_some() => job.note(&name, "", Effect::Superseded),
                None => job.note(&name, "", Effect::Unknown),
            }
            rest.insert(name, component);
        }
        let rest = Saved { components: rest, removed: job.saved.removed }.into_owned();
        Ok(Resolved { components, rest, remarks: job.remarks, findings: job.findings })
    }
}

impl<'c> Resolved<'c> {
    /// Returns the entity's singleton component, if any. Only a resource's record may have one.
    pub(crate) fn singleton(&self, is_resource: bool) -> Result<Option<&'c Described>, Unreadable> {
        let components = self.components.iter().map(|&(described, _)| described);
        let mut singletons = components.filter(|described| described.resource);
        match (is_resource.then(|| singletons.next()).flatten(), singletons.next()) {
            (_, Some(stray)) => Err(Unreadable::Resource(stray.name.clone())),
            (singleton, None) => Ok(singleton),
        }
    }
}

impl<'c: 'a, 'a> Job<'_, 'c, 'a> {
    fn note(&mut self, component: &str, field: &str, effect: Effect) {
        if self.resolver.is_dry {
            return self.findings.push((component.to_owned(), field.to_owned(), effect));
        }
        let kind = match effect {
            Effect::Added => NoteKind::Defaulted,
            Effect::Unknown | Effect::Superseded => NoteKind::Kept,
            Effect::Dropped => NoteKind::Dropped,
            Effect::Merged | Effect::Unread => NoteKind::Lost,
            Effect::Migrated(version) => NoteKind::Migrated(version),
            _ => NoteKind::Converted,
        };
        self.remarks.push(Remark::new(kind, component, field));
    }

    /// Gives each component its current name. If one is saved under several names, the newest name wins, and
    /// the others count as unknown components.
    fn rename(&mut self) {
        let catalog = self.catalog;
        let is_dropped = |name: &str| catalog.dropped.iter().any(|dropped| dropped == name);
        let is_stale = |name: &&Cow<'_, str>| {
            is_dropped(name) || catalog.known(name).is_some_and(|known| known.name != **name)
        };
        for name in self.saved.components.keys().filter(is_stale).cloned().collect::<Vec<_>>() {
            let Some(described) = catalog.known(&name) else {
                self.saved.components.remove(&name);
                self.note(&name, "", Effect::Dropped);
                continue;
            };
            let mut newer = described.names().take_while(|&other| other != name);
            if newer.all(|other| !self.saved.components.contains_key(other))
                && let Some(component) = self.saved.components.remove(&name)
            {
                self.saved.components.insert(Cow::Borrowed(&described.name), component);
                self.note(&described.name, "", Effect::Renamed(name.into_owned()));
            }
        }
        let removed =
            mem::take(&mut self.saved.removed).into_iter().filter(|name| !is_dropped(name));
        let rename = |name: String| catalog.tracked(&name).map_or(name, |known| known.name.clone());
        self.saved.removed = removed.map(rename).collect();
    }

    /// Takes the values out of a tracked component, once no migration is left to run for it.
    fn finish(
        &mut self,
        described: &'c Described,
        component: &mut SavedComponent<'a>,
    ) -> Result<Vec<Value>, Unreadable> {
        let version = self.version(described, component)?;
        let mut versions = component.entries.iter().filter_map(|entry| entry.version);
        let is_state_older =
            described.has_handwritten() && versions.any(|saved| saved < described.version);
        let mut loaded = self.load(described, component, version)?;
        self.note_defaults(described, &loaded);
        if version != described.version {
            self.note(&described.name, "", Effect::Migrated(version));
        }
        // Only the hand-written code of a `#state` entry can rewrite it at the current version.
        if version != described.version || is_state_older {
            self.settle(described, &mut loaded);
            self.store(described, (&mut loaded, &|_| true), component)?;
            loaded = self.load(described, component, described.version)?;
        }
        Ok(loaded.values)
    }

    /// The version that a component was saved at. Fails unless `described` can read that with no migration.
    fn version(
        &self,
        described: &Described,
        component: &SavedComponent<'_>,
    ) -> Result<u16, Unreadable> {
        let (name, declared) = (self.catalog.name_of(described), described.version);
        let tracked = self.catalog.tracked(name).map(|tracked| tracked.version);
        let saved = component.version.or(tracked).unwrap_or(declared);
        let is_skipped =
            self.catalog.sources(name).any(|source| (saved..declared).contains(&source.version));
        match described.reads(saved) && !is_skipped {
            true => Ok(saved),
            false => Err(Unreadable::Version { component: name.to_owned(), saved, declared }),
        }
    }
}
