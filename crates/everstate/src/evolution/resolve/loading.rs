//! Moves a component between its saved entries and an instance of one of its types.

use std::{any::Any, ptr, sync::Arc};

use super::{Job, Resolver, Value};
use crate::{
    blob::STATE_SUFFIX,
    evolution::{
        Extras, SavedComponent, SavedEntry, Unreadable,
        plan::{Default, Effect, Plan},
    },
    schema::Described,
    value::{Cell, ReadError, Spelling, Type},
};

pub(super) struct Loaded {
    /// `None` in a dry run.
    pub(super) instance: Option<Box<dyn Any>>,
    /// The values of the fields that were in the save.
    pub(super) values: Vec<Value>,
}

impl Resolver<'_> {
    pub(super) fn plan(
        &mut self,
        saved: &Spelling,
        (described, position): (&Described, usize),
    ) -> Result<Arc<Plan>, ReadError> {
        let field = &described.fields[position];
        let plan =
            self.plans.entry((saved.clone(), ptr::from_ref(field).addr())).or_insert_with(|| {
                let saved: Type = serde_json::from_str(saved).map_err(|error| {
                    let error = error.to_string();
                    ReadError::invalid(format_args!(
                        "this build does not know its type: {}",
                        error.escape_debug()
                    ))
                })?;
                let default = match described.code {
                    Some(code) => Default::Component(code, described.indices[position]),
                    None => Default::Elsewhere,
                };
                Plan::new(&saved, &field.ty, default).map(Arc::new)
            });
        plan.clone()
    }
}

impl<'c: 'a, 'a> Job<'_, 'c, 'a> {
    /// Removes from the component the entries that `described` declares or has dropped, and reads them.
    pub(super) fn load(
        &mut self,
        described: &'c Described,
        component: &mut SavedComponent<'a>,
        version: u16,
    ) -> Result<Loaded, Unreadable> {
        let name = self.catalog.name_of(described);
        let code = described.code.filter(|_| !self.resolver.is_dry);
        let mut loaded = Loaded { instance: code.map(|code| (code.new)()), values: Vec::new() };
        for (position, field) in described.fields.iter().enumerate() {
            // The current name wins over an old one. Of two entries with the same name, the later wins.
            let entries = &mut component.entries;
            let found =
                field.names().find(|&name| entries.iter().any(|entry| entry.field() == name));
            let found =
                found.and_then(|name| entries.extract_if(.., |entry| entry.field() == name).last());
            let Some(entry) = found else {
                continue;
            };
            if field.ty == Type::Dropped {
                self.note(name, &field.name, Effect::Dropped);
                continue;
            }
            if entry.field() != field.name {
                self.note(name, &field.name, Effect::Renamed(entry.field().to_owned()));
            }
            let unreadable = |path: &str, cause| Unreadable::Field {
                component: name.to_owned(),
                field: format!("{}{path}", field.name),
                cause,
            };
            let mut value = Value { position, value: entry.value, extras: None, merged: None };
            if let Some(saved) = entry.ty.filter(|ty| *ty != described.spellings[position]) {
                let plan = self.resolver.plan(&saved, (described, position));
                let plan = plan.map_err(|cause| unreadable("", cause))?;
                let applied = if self.resolver.is_dry {
                    value.merged = Some(plan.merged.clone());
                    (0..plan.findings.len()).collect()
                } else {
                    let converted = plan.convert(value.value.get());
                    let converted =
                        converted.map_err(|error| unreadable(&error.path, error.cause))?;
                    value.value = converted.value;
                    value.extras = converted.extra.map(|root| Extras::new(plan.clone(), root));
                    converted.applied
                };
                for finding in applied.into_iter().map(|id| &plan.findings[id]) {
                    let path = format!("{}{}", field.name, finding.path);
                    self.note(name, &path, finding.effect.clone());
                }
            }
            if let Some((code, instance)) = code.zip(loaded.instance.as_deref_mut()) {
                let version =
                    (field.name == STATE_SUFFIX).then_some(entry.version.unwrap_or(version));
                (code.read)(instance, described.indices[position], value.value.get(), version)
                    .map_err(|cause| unreadable("", cause))?;
            }
            loaded.values.push(value);
        }
        Ok(loaded)
    }

    pub(super) fn note_defaults(&mut self, described: &'c Described, loaded: &Loaded) {
        for (position, field) in described.live_fields() {
            let is_loaded = loaded.values.iter().any(|value| value.position == position);
            // An empty `#state` entry is never saved, so its absence is not worth a note.
            if !is_loaded && field.name != STATE_SUFFIX {
                self.note(self.catalog.name_of(described), &field.name, Effect::Added);
            }
        }
    }

    /// Writes the wanted fields of an instance into the component, with their unknown nested fields merged in.
    pub(super) fn store(
        &mut self,
        described: &'c Described,
        (loaded, is_wanted): (&mut Loaded, &dyn Fn(&str) -> bool),
        component: &mut SavedComponent<'a>,
    ) -> Result<(), Unreadable> {
        let name = self.catalog.name_of(described);
        for state in component.entries.iter_mut().filter(|entry| entry.field() == STATE_SUFFIX) {
            state.version = state.version.or(component.version);
        }
        component.version = Some(described.version);
        for (position, field) in described.live_fields().filter(|(_, field)| is_wanted(&field.name))
        {
            let unreadable = |cause| Unreadable::Field {
                component: name.to_owned(),
                field: field.name.clone(),
                cause,
            };
            let (mut value, mut ty) = (Cell::default(), described.spellings[position].clone());
            if let Some((code, instance)) = described.code.zip(loaded.instance.as_deref()) {
                value = (code.write)(instance, described.indices[position])
                    .map_err(|error| unreadable(ReadError::unwritable(error)))?;
                if field.name == STATE_SUFFIX && value.get().bytes.is_empty() {
                    continue;
                }
            }
            let saved = loaded.values.iter_mut().find(|saved| saved.position == position);
            let (merged, extras) =
                saved.map(|saved| (saved.merged.take(), saved.extras.take())).unzip();
            ty = merged.flatten().unwrap_or(ty);
            if let Some(mut extras) = extras.flatten() {
                let mut lost = Vec::new();
                if extras.follow(value.get(), &|handle| handle, &mut lost) {
                    (value, ty) = extras.merge(value.get()).map_err(unreadable)?;
                }
                self.note_lost((described, position), lost);
            }
            component.entries.push(SavedEntry::new(field, ty, value));
        }
        Ok(())
    }

    /// Calls `Extras::follow` with each field's value as it was loaded, before a migration changes it.
    pub(super) fn settle(&mut self, described: &'c Described, loaded: &mut Loaded) {
        let Some((code, instance)) = described.code.zip(loaded.instance.as_deref()) else {
            return;
        };
        for Value { position, extras, .. } in &mut loaded.values {
            let mut lost = Vec::new();
            if let Some(extras) = extras
                && let Ok(value) = (code.write)(instance, described.indices[*position])
            {
                extras.follow(value.get(), &|handle| handle, &mut lost);
            }
            self.note_lost((described, *position), lost);
        }
    }

    fn note_lost(&mut self, (described, position): (&'c Described, usize), paths: Vec<String>) {
        let (name, field) = (self.catalog.name_of(described), &described.fields[position].name);
        paths.iter().for_each(|path| self.note(name, &format!("{field}{path}"), Effect::Unread));
    }
}
