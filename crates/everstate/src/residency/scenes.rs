//! Entities that the level places, and that are given their saved state once their container is loaded.

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};

use super::{
    context::{Context, Restored},
    placing::container_for,
};
use crate::{
    Handle,
    event::{CloseError, Event, LoadError, Report},
    ledger::{Incoming, Key, Marks, Presence, Sink, Slot, Source},
    place::{Container, Pose},
    record::SCENE_PREFIX,
    records::{FetchReply, FetchRequest, Fetched},
    store::StoreError,
    value::Link,
    world_state::WorldState,
};

/// The most scene entities in one read, and so in one tick.
const BATCH: usize = 1024;

const RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Scenes {
    /// The scene entities that wait for their containers.
    dormant: HashMap<Container, BTreeSet<Slot>>,
    /// The scene entities that may be waiting for nothing but their state.
    due: BTreeSet<Slot>,
    /// Whether the game is yet to hear that a file has replaced the world.
    skips_tick: bool,
    is_reading: bool,
    retry_at: Duration,
    /// The keys whose failure the game has been told of.
    failed: HashSet<String>,
    /// The stand-ins for entities that the level has placed again.
    replaced: Vec<Handle>,
}

impl Scenes {
    /// Registers an entity that the level has placed, unless another with its id is in play.
    pub(super) fn place(
        &mut self,
        world: &mut WorldState,
        entity: Handle,
        id: u32,
        container: &Container,
        pose: Option<Pose>,
    ) -> bool {
        let container = container.storable();
        if let Some(slot) = world.ledger.tables.slot(entity) {
            return world.ledger.tables.placement(slot).scene_id == id;
        }
        let key = match container.scope() {
            "" => format!("{SCENE_PREFIX}{id}"),
            scope => format!("{SCENE_PREFIX}{id}@{scope}"),
        };
        if world.ledger.is_present(&key) {
            return false;
        }
        let key = Key::parse(&key);
        if let Some(old) = world.ledger.find(&key) {
            self.replaced.push(world.handle(old));
            self.drop_stand_in(world, old);
        }
        let ledger = &mut world.ledger;
        let slot = ledger.add(entity);
        ledger.set_key(slot, key);
        ledger.edit(slot).presence = Presence::Absent;
        ledger.mark_loaded(slot, false);
        let inside = container_for(&ledger.tables.geography, container.clone(), pose);
        let unless_root =
            |container: Container| Some(container).filter(|container| !container.is_root());
        ledger.set_container(slot, unless_root(inside).as_ref());
        let placement = ledger.placement_mut(slot);
        placement.declared = unless_root(container);
        (placement.scene_id, placement.original) = (id, Some(Arc::default()));
        self.due.insert(slot);
        true
    }

    /// Notes that these scene entities have been taken out of play.
    pub(super) fn note_dormant(&mut self, slots: impl Iterator<Item = Slot>) {
        self.due.extend(slots);
    }

    /// Keeps scene entities and loads by key from starting in this tick.
    #[cfg(feature = "files")]
    pub(super) fn skip_tick(&mut self) {
        self.skips_tick = true;
    }

    pub(super) fn take_skip(&mut self) -> bool {
        mem::take(&mut self.skips_tick)
    }

    /// Despawns the dormant scene entities of a container that has been retired.
    pub(super) fn retire(
        &mut self,
        world: &mut WorldState,
        container: &Container,
        sink: &mut dyn Sink,
    ) {
        self.make_due(container);
        for &slot in &self.due {
            if world.ledger.is_dormant(slot)
                && world.ledger.tables.placement(slot).container() == *container
            {
                sink.despawn(world.handle(slot));
                world.ledger.destroy(slot);
            }
        }
    }

    /// Forgets a stand-in, and keeps the references to the entity that it stood for.
    pub(super) fn drop_stand_in(&mut self, world: &mut WorldState, slot: Slot) {
        let ledger = &mut world.ledger;
        let (row, container) =
            (ledger.tables.row(slot).clone(), ledger.tables.placement(slot).container());
        let dormant = self.dormant.get_mut(&container);
        if dormant.is_some_and(|slots| slots.remove(&slot) && slots.is_empty()) {
            self.dormant.remove(&container);
        }
        if ledger.referrers(row.handle).next().is_some() {
            ledger.tables.aliases.extend(row.key.map(|key| (row.handle, key)));
        }
        ledger.destroy(slot);
    }

    /// Points the references to stand-ins that were dropped at what now has their keys.
    pub(super) fn follow_aliases(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        for entity in self.replaced.drain(..) {
            sink.despawn(entity);
        }
        let (ledger, mut incoming) = (&mut world.ledger, Incoming::default());
        for (old, key) in mem::take(&mut ledger.tables.aliases) {
            let new = ledger.resolve(key, sink);
            for (slot, field) in Vec::from_iter(ledger.referrers(old)) {
                let Some(value) = ledger.tables.value(slot, field) else {
                    continue;
                };
                let point = |&link: &Link| Link {
                    target: if link.target == old { new } else { link.target },
                    ..link
                };
                incoming.push(field, value.bytes, value.links.iter().map(point));
                if let Err(error) = incoming.update((ledger, sink), slot, Source::Store) {
                    tracing::error!("a value cannot be read back: {error}");
                }
            }
        }
    }

    /// Asks for the state of the scene entities whose containers are loaded. Memory replies at once.
    pub(super) fn start(&mut self, context: &mut Context<'_>) -> Option<FetchReply> {
        for container in context.containers.take_newly_loaded() {
            self.make_due(&container);
        }
        if self.is_reading || context.world.now < self.retry_at {
            return None;
        }
        let (ledger, mut keys) = (&context.world.ledger, Vec::new());
        self.due.retain(|&slot| {
            let Some(key) =
                ledger.tables.row(slot).key.as_ref().filter(|_| ledger.is_dormant(slot))
            else {
                return false;
            };
            let container = ledger.tables.placement(slot).container();
            if !context.containers.is_loaded(&container) {
                self.dormant.entry(container).or_default().insert(slot);
                return false;
            }
            if keys.len() < BATCH {
                let key = key.to_string();
                keys.extend((!context.persistence.hurry_key(&key)).then_some(key));
            }
            true
        });
        if keys.is_empty() {
            return None;
        }
        self.is_reading = true;
        context.persistence.fetch(ledger, FetchRequest::Scenes(keys))
    }

    pub(super) fn take_fetched(
        &mut self,
        context: &mut Context<'_>,
        keys: Vec<String>,
        fetched: Result<Vec<Fetched>, StoreError>,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        self.is_reading = false;
        match fetched {
            Ok(all) => {
                for (key, fetched) in keys.into_iter().zip(all) {
                    self.failed.remove(&key);
                    let ledger = &context.world.ledger;
                    if let Some(slot) = ledger.find(&Key::parse(&key))
                        && ledger.is_dormant(slot)
                        && context.has_container(&ledger.tables.placement(slot).container())
                        && sink.exists(context.world.handle(slot))
                    {
                        self.wake(context, slot, key, &fetched, sink);
                    }
                    context.forget_unused(&fetched);
                }
            }
            Err(StoreError::LeaseLost) => return Err(CloseError::LeaseLost),
            Err(StoreError::Changed(_)) => {}
            Err(error) => {
                self.retry_at = context.world.now + RETRY_DELAY;
                for key in keys.into_iter().filter(|key| self.failed.insert(key.clone())) {
                    let error = LoadError::Store(error.clone());
                    context.world.emit(Event::LoadFailed { key, client: None, error });
                }
            }
        }
        Ok(())
    }

    fn make_due(&mut self, container: &Container) {
        self.due.extend(self.dormant.remove(container).into_iter().flatten());
    }

    fn wake(
        &mut self,
        context: &mut Context<'_>,
        slot: Slot,
        key: String,
        fetched: &Fetched,
        sink: &mut dyn Sink,
    ) {
        let (entity, ledger) = (context.world.handle(slot), &mut context.world.ledger);
        if fetched.is_destroyed {
            sink.despawn(entity);
            return ledger.destroy(slot);
        }
        if let Some((_, cause)) =
            fetched.unreadable.iter().find(|(unreadable, _)| *unreadable == key)
        {
            self.due.remove(&slot);
            let error = cause.clone().into();
            return context.world.emit(Event::LoadFailed { key, client: None, error });
        }
        let Restored { slots, report } = match fetched.vacant.first() {
            Some(&(_, epoch)) => {
                ledger.admit(Key::parse(&key), sink);
                ledger.set_marks(slot, Marks::new(true, false));
                ledger.set_epoch(slot, epoch);
                ledger.mark_stored(slot);
                ledger.renew(slot, sink);
                Restored {
                    slots: vec![slot],
                    report: Report {
                        is_new: true,
                        unreadable: fetched.unreadable.clone(),
                        ..Report::default()
                    },
                }
            }
            None if fetched.entities.is_empty() => return,
            None => context.restore(fetched, sink),
        };
        context.world.arrive(&slots, sink);
        context.world.emit(Event::Loaded { key, client: None, entity, report });
    }
}
