//! Tells the game of a type that derives `Stateful` and is not tracked, once it would have been saved or sent.

use std::any::TypeId;

use bevy_ecs::{
    archetype::ArchetypeGeneration,
    component::{ComponentId, ComponentInfo},
    error::ErrorContext,
    prelude::*,
    resource::IsResource,
};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_utils::prelude::DebugName;

use crate::{Persistent, Replicated};

#[derive(Debug, Clone)]
struct Refusal {
    text: String,
    /// Whether the game chose this, by giving the type's name to another type.
    is_chosen: bool,
}

#[derive(Resource, Debug, Clone)]
pub(crate) struct Refusals {
    refused: HashMap<ComponentId, Refusal>,
    /// The module and the name of each generic type.
    generics: Vec<(&'static str, &'static str)>,
    /// The types that are tracked, or that the game has left out.
    excused: HashSet<TypeId>,
    seen: HashSet<ComponentId>,
    /// The first archetype that has not been looked at.
    next: ArchetypeGeneration,
}

impl Default for Refusals {
    fn default() -> Self {
        let (refused, generics, excused, seen) = Default::default();
        Self { refused, generics, excused, seen, next: ArchetypeGeneration::initial() }
    }
}

impl Refusals {
    pub(super) fn add(&mut self, component: ComponentId, name: &str, reason: &str) {
        self.refused.insert(component, Refusal { text: text(name, reason), is_chosen: false });
    }

    pub(super) fn add_loser(&mut self, component: ComponentId, name: &str, winner: &str) {
        let reason = format!("`{winner}` is tracked under the same name");
        self.refused.insert(component, Refusal { text: text(name, &reason), is_chosen: true });
    }

    pub(super) fn add_generic(&mut self, module: &'static str, name: &'static str) {
        self.generics.push((module, name));
    }

    pub(super) fn excuse(&mut self, types: impl Iterator<Item = TypeId>) {
        self.excused.extend(types);
    }

    /// The errors for the types that have come to be resources, or to be on marked entities, since the last call.
    fn check(&mut self, world: &World) -> Vec<String> {
        let archetypes = world.archetypes();
        let new = &archetypes[std::mem::replace(&mut self.next, archetypes.generation())..];
        if new.is_empty() || (self.refused.is_empty() && self.generics.is_empty()) {
            return Vec::new();
        }
        let markers = [
            world.component_id::<Persistent>(),
            world.component_id::<Replicated>(),
            world.component_id::<IsResource>(),
        ];
        let marked = new.iter().filter(|one| markers.iter().flatten().any(|&id| one.contains(id)));
        let mut errors = Vec::new();
        for id in marked.flat_map(|archetype| archetype.iter_components()) {
            let info = world.components().get_info(id).filter(|_| self.seen.insert(id));
            match info.and_then(|info| self.refusal(id, info)) {
                Some(Refusal { text, is_chosen: true }) => tracing::error!("{text}"),
                Some(Refusal { text, .. }) => errors.push(text),
                None => {}
            }
        }
        errors
    }

    fn refusal(&self, id: ComponentId, info: &ComponentInfo) -> Option<Refusal> {
        if info.type_id().is_none_or(|id| self.excused.contains(&id)) {
            return None;
        }
        let name = info.name().to_string();
        // The name of a type that is declared in a function has that function in it too.
        let generic_name = name.split_once('<').unwrap_or_default().0;
        let (path, own) = generic_name.rsplit_once("::").unwrap_or_default();
        let is_within = |module| {
            path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
        };
        if self.generics.iter().any(|&(module, generic)| generic == own && is_within(module)) {
            let reason =
                "its derive cannot track a generic type. Call `app.track` for each use of it";
            return Some(Refusal { text: text(&name, reason), is_chosen: false });
        }
        self.refused.get(&id).cloned()
    }

    /// Gives each new error to the app's handler, which panics unless the game has chosen another.
    pub(crate) fn raise(world: &mut World) {
        let errors = world.resource_scope(|world, mut own: Mut<'_, Self>| own.check(world));
        for error in errors {
            let (name, last_run) = (DebugName::borrowed("everstate"), world.last_change_tick());
            world.fallback_error_handler()(error.into(), ErrorContext::System { name, last_run });
        }
    }
}

fn text(name: &str, reason: &str) -> String {
    format!("`{name}` is neither saved nor sent: {reason}. To leave it out, call `app.untrack`")
}
