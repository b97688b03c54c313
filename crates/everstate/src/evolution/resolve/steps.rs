//! Runs a game's migrations on one entity.

use std::{
    any::Any,
    borrow::Cow,
    panic::{self, AssertUnwindSafe},
};

use super::{Job, loading::Loaded};
use crate::{
    blob::STATE_SUFFIX,
    evolution::{MigrationError, NoteKind, SavedComponent, Unreadable, plan::Effect},
    schema::{Described, Step},
    value::Field,
};

impl<'c: 'a, 'a> Job<'_, 'c, 'a> {
    /// Runs the migrations that are due, in the order of their registration. With `up_to`, runs only those
    /// that are needed to bring that component up to that type's version.
    pub(super) fn migrate(&mut self, up_to: Option<&Described>) -> Result<(), Unreadable> {
        let catalog = self.catalog;
        let is_wanted = |from: &Described| {
            up_to.is_none_or(|goal| {
                catalog.name_of(goal) == catalog.name_of(from) && from.version < goal.version
            })
        };
        while let Some((index, step)) =
            catalog.migrations.iter().enumerate().find(|&(index, step)| {
                let saved = self.saved.components.get(catalog.name_of(&step.from));
                !self.begun.contains(&index)
                    && is_wanted(&step.from)
                    && saved.is_some_and(|saved| self.version(&step.from, saved).is_ok())
            })
        {
            self.begun.push(index);
            self.apply(step)?;
        }
        Ok(())
    }

    fn apply(&mut self, step: &'c Step) -> Result<(), Unreadable> {
        let (catalog, from) = (self.catalog, &step.from);
        let (name, targets) = (catalog.name_of(from), Vec::from_iter(catalog.targets(step)));
        let own = targets.iter().copied().find(|target| catalog.name_of(target) == name);
        for &other in targets.iter().filter(|target| catalog.name_of(target) != name) {
            self.migrate(Some(other))?;
        }
        let Some(mut component) = self.saved.components.remove(name) else {
            return Ok(());
        };
        let version = self.version(from, &component)?;
        self.note(name, "", Effect::Migrated(version));
        let (first_remark, first_finding) = (self.remarks.len(), self.findings.len());
        let old = self.take_old((from, own), &mut component, version)?;

        let mut loaded = Vec::new();
        for &target in &targets {
            let other = catalog.name_of(target);
            let found = match other == name {
                true => Some((std::mem::take(&mut component), version)),
                false => match self.saved.components.remove(other) {
                    Some(saved) => {
                        self.version(target, &saved).map(|version| Some((saved, version)))?
                    }
                    None => None,
                },
            };
            let (is_there, (mut saved, version)) = (found.is_some(), found.unwrap_or_default());
            let mut state = match is_there {
                true => self.load(target, &mut saved, version)?,
                false => Loaded { instance: None, values: Vec::new() },
            };
            self.settle(target, &mut state);
            loaded.push((saved, state, is_there));
        }
        if let Some((run, old)) = step.run.as_ref().zip(old) {
            let mut instances: Vec<_> =
                loaded.iter_mut().map(|(_, state, _)| state.instance.take()).collect();
            let result = panic::catch_unwind(AssertUnwindSafe(|| run(old, &mut instances)));
            result
                .unwrap_or_else(|payload| Err(panicked(&*payload)))
                .map_err(|error| failed(name, from, error))?;
            loaded.iter_mut().zip(instances).for_each(|((_, state, _), new)| state.instance = new);
        }
        for (target, (mut saved, mut state, was_there)) in targets.into_iter().zip(loaded) {
            let name = catalog.name_of(target);
            if state.instance.is_some() || self.resolver.is_dry {
                self.store(target, (&mut state, &|_| true), &mut saved)?;
                self.saved.components.insert(Cow::Borrowed(name), saved);
            } else if was_there {
                self.saved.removed.insert(name.to_owned());
            }
        }
        // Unknown data is noted only after the last migration, since a later type may declare it.
        self.remarks.extract_if(first_remark.., |note| note.kind == NoteKind::Kept).for_each(drop);
        let unknown = self.findings.extract_if(first_finding.., |found| found.2 == Effect::Unknown);
        unknown.for_each(drop);
        // Keep the entries that nothing declares, even if their component is gone. Their version is set past
        // every version that a migration starts from, so that they never trigger one.
        if !component.entries.is_empty() {
            component.version =
                catalog.sources(name).map(|old| old.version.saturating_add(1)).max();
            self.saved.components.insert(Cow::Borrowed(name), component);
        }
        Ok(())
    }

    /// Reads the old component. Its only entries that remain are those that the next version reads safely
    /// with no migration, and those that the old type does not declare.
    fn take_old(
        &mut self,
        (from, next): (&'c Described, Option<&'c Described>),
        component: &mut SavedComponent<'a>,
        version: u16,
    ) -> Result<Option<Box<dyn Any>>, Unreadable> {
        let mut carried = Vec::new();
        for (position, field) in from.live_fields().filter(|(_, old)| old.name != STATE_SUFFIX) {
            let Some(next) = next else { break };
            let has_name = |new: &Field| new.names().any(|name| name == field.name);
            let Some((index, _)) = next.live_fields().find(|(_, new)| has_name(new)) else {
                continue;
            };
            let plan = self.resolver.plan(&from.spellings[position], (next, index));
            if plan.is_ok_and(|plan| plan.findings.iter().all(|found| found.effect.is_safe())) {
                carried.push(field.name.as_str());
            }
        }
        let (first_remark, first_finding) = (self.remarks.len(), self.findings.len());
        let mut old = self.load(from, component, version)?;
        self.note_defaults(from, &old);
        // Unknown data inside a field that the migration consumes cannot be carried over, so it is lost.
        let is_taken =
            |path: &str| !carried.contains(&path.split(['.', '[']).next().unwrap_or(path));
        for remark in &mut self.remarks[first_remark..] {
            if remark.kind == NoteKind::Kept && is_taken(&remark.field) {
                remark.kind = NoteKind::Lost;
            }
        }
        for (_, path, effect) in &mut self.findings[first_finding..] {
            if *effect == Effect::Unknown && is_taken(path) {
                *effect = Effect::Unread;
            }
        }
        self.settle(from, &mut old);
        self.store(from, (&mut old, &|name| carried.contains(&name)), component)?;
        Ok(old.instance)
    }
}

fn panicked(payload: &(dyn Any + Send)) -> MigrationError {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref().copied()).unwrap_or("with no message");
    MigrationError { field: None, cause: format!("it panicked: {text}") }
}

fn failed(component: &str, from: &Described, error: MigrationError) -> Unreadable {
    let fields: Vec<_> = from.live_fields().map(|(_, field)| field.name.as_str()).collect();
    let field = error.field.unwrap_or_else(|| match fields.len() {
        0 | 1 => fields.concat(),
        _ => format!("{{{}}}", fields.join(", ")),
    });
    Unreadable::Migration {
        component: component.to_owned(),
        field,
        version: from.version,
        cause: error.cause,
    }
}
