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
    value::{Cell, Field},
};

/// What [`SchemaFile::changes_for`] needs to know of a saved world. A survey stays small however many records
/// are added.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Survey {
    /// The distinct layouts, each with whether its record is a resource's.
    layouts: HashSet<(Layout, bool)>,
    prefabs: BTreeSet<(u16, String)>,
}

impl Survey {
    /// Adds a record's layout and prefab.
    pub fn add(&mut self, record: &Record) {
        let is_resource = record.key.starts_with(SINGLETON_PREFIX);
        self.layouts.extend(record.layout.clone().map(|layout| (layout, is_resource)));
        if record.scene_id == 0 {
            self.prefabs.insert((record.prefab_id, record.prefab_name.clone()));
        }
    }
}

impl SchemaFile {
    /// Lists what has changed for the saves of the build with the `old` schema, the most severe first. This
    /// covers still older saves which the old build could read and may never have rewritten, such as the record
    /// of a player who has stayed away.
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
            // A migration's old type may declare only some fields, so the rest would all be reported as added.
            if index == old.migrations.len() {
                check.changes.retain(|change| change.verdict != Verdict::Safe);
            }
            let is_resource = old.known(&described.name).is_some_and(|known| known.resource);
            check.entity(saved([described]), is_resource);
            check.old_names(described);
        }
        // Migrations can conflict, so also check an entity that has every component.
        if check.is_readable {
            check.entity(saved(old.components.iter().filter(|known| !known.resource)), false);
        }
        for new in &self.0.components {
            if !new.names().any(|name| old.tracked(name).is_some()) {
                check.changes.insert(Change::new(&new.name, "", &Effect::NewComponent));
            }
        }
        old.prefabs.iter().for_each(|name| check.prefab(Record::NO_PREFAB, name));
        check.finish()
    }

    /// Lists what a load would do to a saved world, the most severe first. Looks only at the records' types
    /// and not at their values, and ignores records that have no layout.
    #[doc(hidden)]
    pub fn changes_for(&self, world: &Survey) -> Vec<Change> {
        let mut check = Check::new(&self.0);
        for (layout, is_resource) in &world.layouts {
            let mut contents = match Contents::parse(layout) {
                Ok(contents) => contents,
                Err(error) => {
                    check.changes.insert(Change::unreadable(&error.into()));
                    continue;
                }
            };
            contents.components.remove(crate::record::ENVELOPE);
            let mut all = Saved::new(&contents);
            for entry in contents.components.values().flat_map(|listed| listed.types.keys()) {
                all.push(&contents, entry, Cell::default());
            }
            if !check.entity(all.clone(), *is_resource) {
                // The first error hides any others, so check each component alone.
                for component in all.components {
                    let alone = Saved { components: [component].into(), ..Saved::default() };
                    check.entity(alone, *is_resource);
                }
            }
        }
        world.prefabs.iter().for_each(|(id, name)| check.prefab(*id, name));
        check.finish()
    }
}

/// Makes a saved entity that has each of these components, with no values.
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
    /// Whether every entity so far has resolved without an error.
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

    /// Records the changes for one entity, and returns whether it resolved without an error.
    fn entity<'a>(&mut self, saved: Saved<'a>, is_resource: bool) -> bool
    where
        'c: 'a,
    {
        let resolved = self.resolver.resolve(saved);
        let resolved = resolved.and_then(|entity| entity.singleton(is_resource).map(|_| entity));
        match &resolved {
            Ok(resolved) => {
                for (component, field, effect) in &resolved.findings {
                    self.changes.insert(Change::new(component, field, effect));
                }
                for (described, _) in &resolved.components {
                    if is_resource && !described.resource {
                        let change = Change::new(&described.name, "", &Effect::NoLongerResource);
                        self.changes.insert(change);
                    }
                }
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
        let catalog = self.catalog;
        let is_known =
            |name: &String| catalog.known(name).is_some() || catalog.dropped.contains(name);
        for name in old.was.iter().filter(|name| !is_known(name)) {
            self.changes.insert(Change::new(&new.name, "", &forgotten(name)));
        }
        // A field is read by the first type in the chain of migrations that declares it.
        let mut readers =
            Vec::from_iter(self.catalog.sources(&new.name).chain(self.catalog.tracked(&new.name)));
        readers.retain(|reader| reader.version >= old.version);
        readers.sort_by_key(|reader| reader.version);
        let find = |name: &str| {
            readers.iter().find_map(|reader| {
                let has_name = |field: &&Field| field.names().any(|known| known == name);
                Some((reader.version, reader.fields.iter().find(has_name)?))
            })
        };
        for (field, (version, now)) in
            old.fields.iter().filter_map(|field| Some((field, find(&field.name)?)))
        {
            let is_forgotten = |name: &&String| find(name).is_none_or(|found| found.0 > version);
            for name in field.was.iter().filter(is_forgotten) {
                self.changes.insert(Change::new(&new.name, &now.name, &forgotten(name)));
            }
            let plan = Plan::new(&field.ty, &now.ty, Default::Elsewhere);
            let findings = plan.into_iter().flat_map(|plan| plan.findings);
            for found in findings.filter(|found| matches!(found.effect, Effect::Forgotten { .. })) {
                let path = format!("{}{}", now.name, found.path);
                self.changes.insert(Change::new(&new.name, &path, &found.effect));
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
