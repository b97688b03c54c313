//! Compares a build's schema with an older one, or with the layouts of a saved world.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{
    Change, Saved, SavedComponent, SavedEntry, SchemaFile, Unreadable, Verdict,
    plan::{Default, Effect, Plan},
    resolve::Resolver,
};
use crate::{
    record::{Layout, Record},
    schema::{Catalog, Contents, Described, SINGLETON_PREFIX},
    value::Cell,
};

/// What [`SchemaFile::changes_for`] needs to know of a saved world. It stays small however many
/// records it is shown.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Survey {
    /// Each with whether it is a resource's.
    layouts: HashSet<(Layout, bool)>,
    prefabs: BTreeSet<(u16, String)>,
}

impl Survey {
    /// Takes note of a record.
    pub fn add(&mut self, record: &Record) {
        let is_resource = record.key.starts_with(SINGLETON_PREFIX);
        self.layouts.extend(record.layout.clone().map(|layout| (layout, is_resource)));
        if record.scene_id == 0 {
            self.prefabs.insert((record.prefab_id, record.prefab_name.clone()));
        }
    }
}

impl SchemaFile {
    /// What has changed for the saves of the build with the older schema, the gravest first. They
    /// include those that it could read and may never have written again, such as a player's who has
    /// stayed away.
    pub fn changes_since(&self, old: &Self) -> Vec<Change> {
        // What the older build's own migrations did to still older saves is no change.
        let (mut changes, known) = (self.effects_on(old), old.effects_on(old));
        changes.retain(|change| known.binary_search(change).is_err());
        changes
    }

    fn effects_on(&self, old: &Self) -> Vec<Change> {
        let (mut check, old) = (Check::new(&self.0), &old.0);
        let sources = old.migrations.iter().map(|step| &step.from);
        for (index, described) in sources.chain(&old.components).enumerate() {
            // An old type may have only some of its fields, so the others would all seem to be new.
            if index == old.migrations.len() {
                check.changes.retain(|change| change.verdict != Verdict::Safe);
            }
            let is_resource = old.known(&described.name).is_some_and(|it| it.resource);
            check.entity(saved([described]), is_resource);
            check.old_names(described);
        }
        // Migrations can also get in each other's way.
        if check.is_readable {
            check.entity(saved(old.components.iter().filter(|it| !it.resource)), false);
        }
        for new in &self.0.components {
            let is_old = new.names().any(|name| old.tracked(name).is_some());
            check
                .changes
                .extend((!is_old).then(|| Change::new(&new.name, "", &Effect::NewComponent)));
        }
        old.prefabs.iter().for_each(|name| check.prefab(Record::NO_PREFAB, name));
        check.finish()
    }

    /// What would happen to a saved world, the gravest first. It goes by the types of the records and
    /// not by their values, and knows nothing of records that have no layout.
    #[doc(hidden)]
    pub fn changes_for(&self, world: &Survey) -> Vec<Change> {
        let mut check = Check::new(&self.0);
        for (layout, is_resource) in &world.layouts {
            let contents = match Contents::parse(layout) {
                Ok(contents) => contents,
                Err(error) => {
                    check.changes.insert(Change::unreadable(&error.into()));
                    continue;
                }
            };
            let mut all = Saved::new(&contents);
            for entry in contents.components.values().flat_map(|listed| listed.types.keys()) {
                all.push(&contents, entry, Cell::default());
            }
            if !check.entity(all.clone(), *is_resource) {
                // The first fault hides the others.
                for component in all.components {
                    check.entity(
                        Saved { components: [component].into(), ..Saved::default() },
                        *is_resource,
                    );
                }
            }
        }
        world.prefabs.iter().for_each(|(id, name)| check.prefab(*id, name));
        check.finish()
    }
}

/// An entity that has each of these components, with no values.
fn saved<'a>(components: impl IntoIterator<Item = &'a Described>) -> Saved<'a> {
    let components = components.into_iter().map(|described| {
        let entries = described.live_fields().map(|(position, field)| {
            SavedEntry::new(field, described.spellings[position].clone(), Cell::default())
        });
        let component =
            SavedComponent { version: Some(described.version), entries: entries.collect() };
        ((&described.name).into(), component)
    });
    Saved { components: components.collect(), removed: BTreeSet::new() }
}

struct Check<'c> {
    catalog: &'c Catalog,
    resolver: Resolver<'c>,
    changes: BTreeSet<Change>,
    /// Whether every entity so far got through.
    is_readable: bool,
}

impl<'c> Check<'c> {
    fn new(catalog: &'c Catalog) -> Self {
        Self {
            catalog,
            resolver: Resolver::dry(catalog),
            changes: BTreeSet::new(),
            is_readable: true,
        }
    }

    /// Says whether it got through.
    fn entity<'a>(&mut self, saved: Saved<'a>, is_resource: bool) -> bool
    where
        'c: 'a,
    {
        let resolved =
            self.resolver.resolve(saved).and_then(|it| it.singleton(is_resource).map(|_| it));
        match &resolved {
            Ok(resolved) => {
                let findings = resolved.findings.iter();
                self.changes.extend(
                    findings
                        .map(|(component, field, effect)| Change::new(component, field, effect)),
                );
                let strays =
                    resolved.components.iter().filter(|(it, _)| is_resource && !it.resource);
                self.changes.extend(
                    strays.map(|(it, _)| Change::new(&it.name, "", &Effect::NoLongerResource)),
                );
            }
            Err(cause) => _ = self.changes.insert(Change::unreadable(cause)),
        }
        self.is_readable &= resolved.is_ok();
        resolved.is_ok()
    }

    /// Notes the old names that the older build could read and this one cannot.
    fn old_names(&mut self, old: &Described) {
        let forgotten = |name: &String| Effect::Forgotten { name: name.clone(), is_readable: true };
        let Some(new) = self.catalog.known(&old.name) else {
            return;
        };
        for name in old
            .was
            .iter()
            .filter(|&it| self.catalog.known(it).is_none() && !self.catalog.dropped.contains(it))
        {
            self.changes.insert(Change::new(&new.name, "", &forgotten(name)));
        }
        // A field is read by the first type on its way that declares it.
        let mut readers =
            Vec::from_iter(self.catalog.sources(&new.name).chain(self.catalog.tracked(&new.name)));
        readers.retain(|it| it.version >= old.version);
        readers.sort_by_key(|it| it.version);
        let find = |name: &str| {
            readers.iter().find_map(|reader| {
                Some((
                    reader.version,
                    reader.fields.iter().find(|it| it.names().any(|it| it == name))?,
                ))
            })
        };
        for (field, (version, now)) in
            old.fields.iter().filter_map(|it| Some((it, find(&it.name)?)))
        {
            for name in field.was.iter().filter(|it| find(it).is_none_or(|it| it.0 > version)) {
                self.changes.insert(Change::new(&new.name, &now.name, &forgotten(name)));
            }
            let findings = Plan::new(&field.ty, &now.ty, Default::Elsewhere)
                .into_iter()
                .flat_map(|it| it.findings);
            for found in findings.filter(|it| matches!(it.effect, Effect::Forgotten { .. })) {
                self.changes.insert(Change::new(
                    &new.name,
                    &format!("{}{}", now.name, found.path),
                    &found.effect,
                ));
            }
        }
    }

    fn prefab(&mut self, id: u16, name: &str) {
        let names = self.catalog.prefabs.iter().map(String::as_str);
        if crate::schema::find_prefab(names, id, name).is_none() {
            self.changes
                .insert(Change::unreadable(&Unreadable::Prefab { id, name: name.to_owned() }));
        }
    }

    fn finish(self) -> Vec<Change> {
        self.changes.into_iter().collect()
    }
}
