//! Entities that the level places, and that are given their saved state once their container is loaded.

use std::{collections::BTreeSet, mem, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};

use super::{Event, LoadError, Marks, Report, Session, Sink};
use crate::{
    Handle,
    ledger::{Incoming, Key, Presence, Slot, Source},
    place::{Container, Motion, Pose},
    record::SCENE_PREFIX,
    records::{FetchRequest, Fetched},
    store::StoreError,
    value::Link,
};

/// The most scene entities in one read, and so in one tick.
const BATCH: usize = 1024;

const RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Scenes {
    /// Those that wait for their containers.
    dormant: HashMap<Container, BTreeSet<Slot>>,
    /// Those that may be waiting for nothing but their state.
    pub(super) due: BTreeSet<Slot>,
    /// Whether the game is yet to hear that a file has replaced the world.
    pub(super) is_resting: bool,
    is_reading: bool,
    retry_at: Duration,
    /// The keys whose failure the game has been told of.
    failed: HashSet<String>,
    /// Entities that stood for one that the level has placed again.
    replaced: Vec<Handle>,
}

impl Scenes {
    pub(super) fn note_loaded(&mut self, container: &Container) {
        self.due.extend(self.dormant.remove(container).into_iter().flatten());
    }
}

impl<E> Session<E> {
    /// Says that the level has placed this entity, under an id that is not 0 and that no other in its
    /// scope has. It stays in the container that it is in at `pose`. Only a server or a host can.
    ///
    /// The entity is not tracked until it [arrives](Sink::arrive) with its saved state, once that
    /// container is loaded. If it had been destroyed, it is [despawned](Sink::despawn) then. Says whether
    /// it was taken, which it is not while another with that id is in play.
    ///
    /// Publish its components and set its pose next. Its saved state is applied to those.
    #[doc(hidden)]
    pub fn place_scene(
        &mut self,
        entity: Handle,
        id: u32,
        container: &Container,
        pose: Option<Pose>,
    ) -> bool {
        if !self.is_open_authority() || id == 0 {
            return false;
        }
        let container = &container.storable();
        if let Some(slot) = self.ledger.tables.slot(entity) {
            return self.ledger.tables.placement(slot).scene_id == id;
        }
        let key = match container.scope() {
            "" => format!("{SCENE_PREFIX}{id}"),
            scope => format!("{SCENE_PREFIX}{id}@{scope}"),
        };
        if self.ledger.is_present(&key) {
            return false;
        }
        let key = Key::parse(&key);
        if let Some(old) = self.ledger.find(&key) {
            self.scenes.replaced.push(self.ledger.tables.row(old).handle);
            self.drop_stand_in(old);
        }
        let (slot, own) =
            (self.ledger.add(entity), |it: Container| Some(it).filter(|it| !it.is_root()));
        self.ledger.set_key(slot, key);
        self.ledger.edit(slot).presence = Presence::Absent;
        self.ledger.mark_placed(slot, false);
        let inside = self.container_for(container.clone(), pose);
        let placement = self.ledger.placement_mut(slot);
        (placement.scene_id, placement.declared, placement.container) =
            (id, own(container.clone()), own(inside));
        placement.original = Some(Arc::default());
        self.scenes.due.insert(slot);
        true
    }

    /// The id under which the level has placed an entity, in play or not.
    #[doc(hidden)]
    pub fn scene_id(&self, entity: Handle) -> Option<u32> {
        let slot = self.ledger.tables.slot(entity).filter(|_| self.ledger.has_placements)?;
        Some(self.ledger.tables.placement(slot).scene_id).filter(|&id| id != 0)
    }

    /// A scene entity that is in play goes on as an ordinary one, under a new key. The level's counts as
    /// destroyed.
    #[doc(hidden)]
    pub fn unplace_scene(&mut self, entity: Handle) {
        if let Some(slot) = self.slot(entity).filter(|_| self.scene_id(entity).is_some()) {
            let unknown_data = self.ledger.tables.relations(slot).unknown_data.clone();
            self.ledger.rekey(slot);
            self.ledger.edit_relations(slot).unknown_data = unknown_data;
        }
    }

    pub(super) fn edit_original(&mut self, entity: Handle, edit: impl FnOnce(&mut Motion)) {
        let slot = self.scene_id(entity).and_then(|_| self.ledger.tables.slot(entity));
        let original = slot.and_then(|slot| self.ledger.placement_mut(slot).original.as_mut());
        if let Some(original) = original.filter(|it| !it.is_worn) {
            edit(&mut Arc::make_mut(original).motion);
        }
    }

    /// The level's entities go with a container that has been retired.
    pub(super) fn retire_scenes(&mut self, container: &Container, sink: &mut dyn Sink) {
        self.scenes.note_loaded(container);
        for slot in self.scenes.due.clone() {
            if self.ledger.is_dormant(slot)
                && self.ledger.tables.placement(slot).container() == *container
            {
                sink.despawn(self.ledger.tables.row(slot).handle);
                self.ledger.destroy(slot);
            }
        }
    }

    /// Forgets an entity that stood for another, and keeps the references to that.
    pub(super) fn drop_stand_in(&mut self, slot: Slot) {
        let row = self.ledger.tables.row(slot).clone();
        let container = self.ledger.tables.placement(slot).container();
        if self
            .scenes
            .dormant
            .get_mut(&container)
            .is_some_and(|it| it.remove(&slot) && it.is_empty())
        {
            self.scenes.dormant.remove(&container);
        }
        if self.ledger.referrers(row.handle).next().is_some() {
            self.ledger.tables.aliases.extend(row.key.map(|key| (row.handle, key)));
        }
        self.ledger.destroy(slot);
    }

    /// Points the references to such entities at what now has their keys.
    pub(super) fn follow_aliases(&mut self, sink: &mut dyn Sink) {
        mem::take(&mut self.scenes.replaced).into_iter().for_each(|entity| sink.despawn(entity));
        let mut incoming = Incoming::default();
        for (old, key) in mem::take(&mut self.ledger.tables.aliases) {
            let new = self.ledger.resolve(key, sink);
            for (slot, field) in Vec::from_iter(self.ledger.referrers(old)) {
                let Some(value) = self.ledger.tables.value(slot, field) else {
                    continue;
                };
                let point = |&it: &Link| Link {
                    target: if it.target == old { new } else { it.target },
                    ..it
                };
                incoming.push(field, value.bytes, value.links.iter().map(point));
                if let Err(error) = incoming.update((&mut self.ledger, sink), slot, Source::Store) {
                    tracing::error!("a value cannot be read back: {error}");
                }
            }
        }
    }

    pub(super) fn start_scenes(&mut self) {
        if self.scenes.is_reading || self.now < self.scenes.retry_at {
            return;
        }
        let (ledger, mut keys) = (&self.ledger, Vec::new());
        self.scenes.due.retain(|&slot| {
            let Some(key) =
                ledger.tables.row(slot).key.as_ref().filter(|_| ledger.is_dormant(slot))
            else {
                return false;
            };
            let container = ledger.tables.placement(slot).container();
            if !self.containers.loaded.contains(&container) {
                self.scenes.dormant.entry(container).or_default().insert(slot);
                return false;
            }
            match ((keys.len() < BATCH).then(|| key.to_string()), &mut self.checkpointer) {
                (Some(key), Some(checkpointer)) if checkpointer.is_pending(&key) => {
                    checkpointer.hurry()
                }
                (key, _) => keys.extend(key),
            }
            true
        });
        if !keys.is_empty() {
            self.scenes.is_reading = true;
            self.ask(FetchRequest::Scenes(keys));
        }
    }

    pub(super) fn take_scenes(
        &mut self,
        keys: Vec<String>,
        fetched: Result<Vec<Fetched>, StoreError>,
        sink: &mut dyn Sink,
    ) {
        self.scenes.is_reading = false;
        let all = match fetched {
            Ok(all) => all,
            Err(StoreError::LeaseLost) => return self.lose_lease(),
            Err(StoreError::Changed(_)) => return,
            Err(error) => {
                self.scenes.retry_at = self.now + RETRY_DELAY;
                for key in keys.into_iter().filter(|key| self.scenes.failed.insert(key.clone())) {
                    let error = LoadError::Store(error.clone());
                    self.events.push_back(Event::LoadFailed { key, client: None, error });
                }
                return;
            }
        };
        for (key, fetched) in keys.into_iter().zip(all) {
            self.scenes.failed.remove(&key);
            let slot = self.ledger.find(&Key::parse(&key)).filter(|&slot| {
                self.ledger.is_dormant(slot)
                    && self.has_container(&self.ledger.tables.placement(slot).container())
                    && sink.exists(self.ledger.tables.row(slot).handle)
            });
            slot.into_iter().for_each(|slot| self.wake(slot, key.clone(), &fetched, sink));
            self.forget_unused(&fetched);
        }
    }

    fn wake(&mut self, slot: Slot, key: String, fetched: &Fetched, sink: &mut dyn Sink) {
        let entity = self.ledger.tables.row(slot).handle;
        if fetched.is_destroyed {
            sink.despawn(entity);
            return self.ledger.destroy(slot);
        }
        if let Some((_, cause)) = fetched.unreadable.iter().find(|it| it.0 == key) {
            self.scenes.due.remove(&slot);
            return self.events.push_back(Event::LoadFailed {
                key,
                client: None,
                error: cause.clone().into(),
            });
        }
        let (slots, notes) = match fetched.vacant.first() {
            Some(&(_, epoch)) => {
                self.ledger.admit(Key::parse(&key), sink);
                self.ledger.set_marks(slot, Marks::new(true, false));
                self.ledger.set_epoch(slot, epoch);
                self.ledger.mark_stored(slot);
                self.ledger.renew(slot, sink);
                (vec![slot], Vec::new())
            }
            None if fetched.records.is_empty() => return,
            None => self.restore(fetched, sink),
        };
        self.arrive(&slots, sink);
        let (is_new, restored) = (fetched.records.is_empty(), fetched.records.len());
        let report = Report { is_new, restored, unreadable: fetched.unreadable.clone(), notes };
        self.events.push_back(Event::Loaded { key, client: None, entity, report });
    }
}
