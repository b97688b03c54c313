//! Puts a file that has been checked into the world.

use std::mem;

use super::{AutosaveFile, FileEvent, Purpose};
use crate::{
    file::{Cut, Done, Header, Job, Label, Loaded, Playthrough},
    ledger::{Presence, Slot},
    place::Container,
    pool::Cores,
    records::{self, Fetched},
    session::{Event, Report, Session, Sink},
};

impl<E> Session<E> {
    pub(super) fn open_with(&mut self, done: Done, sink: &mut dyn Sink) {
        if !matches!(done, Done::Resumed(_)) {
            self.files.autosave.iter_mut().for_each(AutosaveFile::note_new_world);
        }
        // Each world that starts from the same map is a playthrough of its own.
        if let Done::Resumed(loaded) = &done {
            self.files.playthrough = Playthrough::resume(&loaded.header, self.ledger.tick);
        }
        let (Done::Resumed(mut loaded) | Done::Loaded(mut loaded)) = done else {
            return self.finish_opening(&Fetched::default(), true, sink);
        };
        self.adopt(&mut loaded);
        self.finish_opening(&loaded.fetched, false, sink);
        self.start(Purpose::Discard, Job::Discard(loaded));
    }

    pub(in crate::session) fn apply_files(&mut self, sink: &mut dyn Sink) {
        // The game hears of a load before another replaces what it spawned.
        let replaces = self.files.loaded.iter().skip(1).position(|it| !it.1.fetched.is_copy);
        let later =
            replaces.map(|index| self.files.loaded.split_off(index + 1)).unwrap_or_default();
        for (path, mut loaded) in mem::replace(&mut self.files.loaded, later) {
            if !loaded.fetched.is_copy {
                self.keep_replaced(&loaded.header);
                self.files.playthrough = Playthrough::resume(&loaded.header, self.ledger.tick);
                self.clear(&loaded.fetched, sink);
                self.release_last_tick();
                self.adopt(&mut loaded);
                self.carry_accounts_over(&mut loaded.unloaded);
                self.files.autosave.iter_mut().for_each(AutosaveFile::note_change);
            }
            let (slots, notes) = self.restore(&loaded.fetched, sink);
            self.arrive_with(&loaded.fetched, &slots, sink);
            let spawned = slots.iter().filter(|&&slot| self.ledger.singleton_of(slot).is_none());
            let unreadable = mem::take(&mut loaded.fetched.unreadable);
            let entities = spawned.map(|&slot| self.ledger.tables.row(slot).handle).collect();
            if !loaded.fetched.is_copy {
                let report = Report { restored: slots.len(), ..Report::default() };
                self.announce_container(Container::root(), &slots, report);
                self.scenes.is_resting = true;
            }
            self.events.push_back(Event::File(FileEvent::Loaded {
                path,
                header: mem::take(&mut loaded.header),
                entities,
                report: Report { is_new: false, restored: slots.len(), unreadable, notes },
            }));
            self.start(Purpose::Discard, Job::Discard(loaded));
        }
    }

    /// Saves the world as it is beside the file that it runs on, ahead of any save of its successor.
    fn keep_replaced(&mut self, successor: &Header) {
        let Some(autosave) = self.files.autosave.as_ref().map(|autosave| autosave.path.clone())
        else {
            return;
        };
        let cut = self.cut(Cores::AllButOne);
        let lost_ticks = Some(cut.lineage.ticks_missing_from(successor));
        self.start(Purpose::Keep, Job::Keep(autosave, Cut { lost_ticks, ..cut }.into()));
    }

    /// Takes over what a file has besides the entities to spawn.
    fn adopt(&mut self, loaded: &mut Loaded) {
        mem::swap(&mut self.unloaded, &mut loaded.unloaded);
        let Header { metadata, thumbnail, .. } = loaded.header.clone();
        self.files.label = Label { metadata, thumbnail }.into();
        self.events.push_back(Event::File(FileEvent::Labelled(Label::clone(&self.files.label))));
    }

    /// Despawns the saved part of the world, with all that hangs from it.
    fn clear(&mut self, fetched: &Fetched, sink: &mut dyn Sink) {
        self.reload_players();
        self.reload_containers();
        // A scene entity is the level's, and gets its state anew.
        let tables = &self.ledger.tables;
        let is_scene = |slot| tables.placement(slot).scene_id != 0;
        let fixtures = tables.rows().filter(|it| tables.is_fixture(it.0));
        let scenes = tables.rows().filter(|it| it.1.marks.persistent && is_scene(it.0));
        let scenes = Vec::from_iter(fixtures.chain(scenes).map(|(slot, _)| slot));
        let (ledger, tables) = (&self.ledger, &self.ledger.tables);
        let is_saved = |slot: Slot| {
            let row = tables.row(slot);
            (row.marks.persistent || row.presence == Presence::Absent)
                && ledger.singleton_of(slot).is_none()
        };
        let doomed = tables
            .rows()
            .filter(|&(slot, _)| !is_scene(slot) && !tables.is_fixture(slot))
            .filter(|&(slot, _)| is_saved(slot) || tables.ancestors(slot).any(is_saved));
        for (slot, handle) in doomed.map(|(slot, row)| (slot, row.handle)).collect::<Vec<_>>() {
            sink.despawn(handle);
            self.ledger.destroy(slot);
        }
        self.dismiss(&scenes, sink);
        // What was here is no concern of the unloaded records that come with the file.
        self.ledger.destroyed.clear();
        for (key, _) in &fetched.vacant {
            if let Some(id) = self.ledger.tables.schema.singleton(key) {
                records::reset_singleton(id, &mut self.ledger, sink);
            }
        }
    }
}
