//! What is known of a run from outside its workers, and the audit of each claim and commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    blob,
    prelude::*,
    record::{Epoch, Record},
    store::{Checkpoint, Select, Store},
};
use fastrand::Rng;

use super::{
    past::Past,
    rules::{COINS, is_prop},
};

pub(super) type Tally = BTreeMap<&'static str, usize>;

/// One connection to the store: a worker has a new one each time that it opens the world.
pub(super) type Writer = usize;

#[derive(Resource, Clone)]
pub(super) struct Shared(Arc<Mutex<Books>>);

impl Shared {
    pub(super) fn new(seed: u64) -> Self {
        Self(Arc::new(Books { random: Rng::with_seed(!seed), ..Books::default() }.into()))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(super) struct Books {
    pub(super) now: usize,
    pub(super) journal: Vec<String>,
    pub(super) tally: Tally,
    /// What has gone wrong where a panic would not reach the test.
    pub(super) breaches: Vec<String>,
    pub(super) random: Rng,
    /// Whether play has stopped.
    pub(super) is_calm: bool,
    /// The serials of the entities that the game has despawned.
    pub(super) doomed: BTreeSet<u32>,
    /// The keys that the game has unloaded, and that have not been in play since.
    pub(super) shelved: BTreeSet<String>,
    /// The store, as of its last commit.
    pub(super) records: BTreeMap<String, Record>,
    /// The last step at which an entity or a container changed hands.
    pub(super) last_move: usize,
    /// The coins of what the operator has deleted.
    pub(super) confiscated: u32,
    pub(super) past: Past,
    /// By serial: the name that the operator last gave it.
    names: BTreeMap<u32, String>,
    numbers: u32,
    /// Each key's latest epoch, and the writer that has that epoch. A rehoused record has no such writer.
    epochs: BTreeMap<String, (Epoch, Option<Writer>)>,
    /// The serials that have left the store.
    buried: BTreeSet<u32>,
    /// The last writer to lease each container, unless it has given that up.
    leases: BTreeMap<Container, Writer>,
}

pub(super) fn all_records(store: &mut dyn Store) -> BTreeMap<String, Record> {
    let mut records = BTreeMap::new();
    let keep = &mut |record: Record| {
        records.insert(record.key.clone(), record);
        ControlFlow::Continue(())
    };
    store.read(Select::All, keep).unwrap();
    records
}

pub(super) fn number(record: &Record, entry: &str) -> Option<u32> {
    Some(u32::from_le_bytes(blob::entry(&record.state, entry)?[..].try_into().unwrap()))
}

pub(super) fn tag_of(record: &Record) -> Option<u32> {
    number(record, "Tag.0")
}

fn serial_of(record: &Record) -> Option<u32> {
    number(record, "Chest.secret")
}

fn coins_in(record: &Record) -> u32 {
    let entries = ["Chest.coins", "Treasury.coins", "Payment.coins"];
    entries.into_iter().find_map(|entry| number(record, entry)).unwrap_or(0)
}

fn anchor_key(record: &Record) -> &String {
    if record.parent_key.is_empty() { &record.carrier_key } else { &record.parent_key }
}

impl Books {
    pub(super) fn note(&mut self, line: impl AsRef<str>) {
        self.journal.push(format!("{:4} {}", self.now, line.as_ref()));
    }

    pub(super) fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub(super) fn breach(&mut self, what: String) {
        self.note(format!("BREACH: {what}"));
        self.breaches.push(what);
    }

    /// A number that nothing else in the run has, and that is above every fixed tag.
    pub(super) fn fresh(&mut self) -> u32 {
        self.numbers += 1;
        100 + self.numbers
    }

    /// A record, and then all that it hangs from. It ends early where that is missing, or in a cycle.
    pub(super) fn line<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = &'a Record> {
        let line = std::iter::successors(Some(record), |child| self.records.get(anchor_key(child)));
        line.take(self.records.len())
    }

    /// The name of a record, for a person to read.
    pub(super) fn name(&self, key: &str) -> String {
        match self.records.get(key).and_then(tag_of) {
            Some(tag) => format!("#{tag}"),
            // A letter's key ends in a serial.
            None if key.starts_with("everstate:letter:") => {
                format!("letter {}", &key[key.len() - 12..])
            }
            None => key.to_owned(),
        }
    }

    pub(super) fn audit_claim(&mut self, writer: Writer, key: &str, epoch: Epoch) {
        if let Some((last, _)) = self.epochs.insert(key.to_owned(), (epoch, Some(writer)))
            && epoch <= last
        {
            self.breach(format!("{} was claimed at {epoch}, after {last}", self.name(key)));
        }
    }

    pub(super) fn audit_lease(&mut self, writer: Writer, container: &Container) {
        if self.leases.insert(container.clone(), writer).is_some_and(|last| last != writer) {
            self.count("takeover");
        }
    }

    /// A key with no record may start again from the first epoch.
    pub(super) fn audit_purge(&mut self) {
        self.epochs
            .iter_mut()
            .filter(|&(key, _)| !self.records.contains_key(key))
            .for_each(|(_, (epoch, _))| *epoch = Epoch(0));
    }

    /// `records` is all that the store has after it.
    pub(super) fn audit_commit(
        &mut self,
        (name, writer): (&str, Writer),
        checkpoint: &Checkpoint,
        records: BTreeMap<String, Record>,
    ) {
        let deletes = Vec::from_iter(checkpoint.deletes.iter().map(|(key, _)| self.name(key)));
        let before = std::mem::replace(&mut self.records, records);
        self.describe(name, checkpoint, &deletes);
        // A record that is not in play is set down or retired at the epoch that it has, by whoever has
        // its carrier or its container. Nobody may change its state at that epoch, then or later.
        for record in &checkpoint.saves {
            let is_same = before.get(&record.key).is_some_and(|old| old.state == record.state);
            self.audit_write(writer, &record.key, record.epoch, is_same);
        }
        let is_saved = |key: &String| checkpoint.saves.iter().any(|record| record.key == *key);
        let is_new = |record: &Record| {
            before.get(&record.key).is_some_and(|old| old.version != record.version)
        };
        let journaled =
            self.records.values().filter(|record| is_new(record) && !is_saved(&record.key));
        for (key, epoch) in
            Vec::from_iter(journaled.map(|record| (record.key.clone(), record.epoch)))
        {
            self.count("journaled change");
            self.audit_write(writer, &key, epoch, false);
        }
        for (key, epoch) in &checkpoint.deletes {
            let is_retired = before.get(key).is_some_and(|old| old.scope_key == super::rules::CAVE);
            self.audit_write(writer, key, *epoch, is_retired);
        }
        checkpoint.handovers.iter().for_each(|_| self.count("handover"));
        for (container, heir) in &checkpoint.released_leases {
            self.leases.remove(container);
            if heir.is_some() {
                self.count("gift");
            }
        }
        if !checkpoint.handovers.is_empty() || !checkpoint.released_leases.is_empty() {
            self.last_move = self.now;
        }
        self.audit_contents(&before);
        self.audit_links();
    }

    /// Remembers the records as those of the store's latest point.
    pub(super) fn note_point(&mut self, store: &mut dyn Store) {
        if let Err(breach) = self.past.note(store, &self.records) {
            self.breach(breach);
        }
    }

    pub(super) fn audit_mending(
        &mut self,
        before: BTreeMap<String, Record>,
        after: BTreeMap<String, Record>,
    ) {
        for (old, serial) in before.values().filter_map(|old| Some((old, serial_of(old)?))) {
            match after.get(&old.key).filter(|&new| serial_of(new).is_some()) {
                Some(new) if new.name != old.name => {
                    self.names.insert(serial, new.name.clone());
                }
                // What is set down stays out of play until it is asked for, or its container loads.
                Some(new) if new.parent_key.is_empty() && new != old && !new.owned => {
                    self.shelved.insert(new.key.clone());
                }
                Some(_) => {}
                None => {
                    self.doomed.insert(serial);
                    self.confiscated += coins_in(old);
                }
            }
        }
        self.records = after;
        self.audit_contents(&before);
        self.audit_links();
    }

    fn audit_write(&mut self, writer: Writer, key: &str, epoch: Epoch, may_be_rehoused: bool) {
        let (last, owner) = self.epochs.get(key).copied().unwrap_or((epoch, Some(writer)));
        let is_own = owner == Some(writer);
        if epoch < last {
            self.breach(format!("{} went back from epoch {last} to {epoch}", self.name(key)));
        } else if !is_own && (epoch > last || !may_be_rehoused) {
            self.breach(format!("{} has had two authorities at epoch {last}", self.name(key)));
        } else if !is_own {
            self.count("rehoused record");
        }
        self.epochs.insert(key.to_owned(), (epoch, is_own.then_some(writer)));
    }

    fn audit_contents(&mut self, before: &BTreeMap<String, Record>) {
        let (mut breaches, mut serials) = (Vec::new(), BTreeSet::new());
        let total = self.records.values().map(coins_in).sum::<u32>() + self.confiscated;
        let is_founded = self.records.values().chain(before.values()).any(Record::is_entity);
        if total != COINS && is_founded {
            breaches.push(format!("the store has {total} coins"));
        }
        for record in self.records.values() {
            if serial_of(record)
                .is_some_and(|serial| !serials.insert(serial) || self.buried.contains(&serial))
            {
                breaches.push(format!("{} is there twice, or is back", self.name(&record.key)));
            }
            if serial_of(record)
                .and_then(|serial| self.names.get(&serial))
                .is_some_and(|name| *name != record.name)
            {
                breaches.push(format!("an edit of {} is lost", self.name(&record.key)));
            }
        }
        for record in before.values() {
            if let Some(serial) = serial_of(record).filter(|serial| !serials.contains(serial)) {
                let tag = tag_of(record).unwrap();
                if !self.doomed.contains(&serial) && !is_prop(tag) {
                    breaches.push(format!("#{tag} has vanished"));
                }
                self.buried.insert(serial);
            }
        }
        breaches.into_iter().for_each(|breach| self.breach(breach));
    }

    fn audit_links(&mut self) {
        let is_there = |key: &String| self.records.get(key).and_then(tag_of).is_some();
        let is_lost = |record: &&Record| {
            !anchor_key(self.line(record).last().unwrap()).is_empty()
                || [&record.parent_key, &record.carrier_key]
                    .iter()
                    .any(|key| !key.is_empty() && !is_there(key))
        };
        let lost = self.records.values().filter(|record| tag_of(record).is_some()).filter(is_lost);
        for name in Vec::from_iter(lost.map(|record| self.name(&record.key))) {
            self.breach(format!("{name} hangs from nothing, or from itself"));
        }
    }

    fn describe(&mut self, name: &str, checkpoint: &Checkpoint, deletes: &[String]) {
        let save = |record: &Record| {
            let place = match (record.container(), anchor_key(record)) {
                (Some(at), key) if key.is_empty() => format!("{}/{}", at.scope(), spell(&at)),
                (_, key) => self.name(key),
            };
            format!("{}@{} ${} in {place}", self.name(&record.key), record.epoch, coins_in(record))
        };
        let saves = Vec::from_iter(checkpoint.saves.iter().map(save)).join(", ");
        let handed =
            Vec::from_iter(checkpoint.handovers.iter().map(|handover| self.name(&handover.key)));
        let releases = checkpoint
            .released_leases
            .iter()
            .map(|(container, heir)| format!("{container} to {heir:?}"));
        let releases = Vec::from_iter(releases).join(", ");
        self.note(format!(
            "{name} commits [{saves}], deletes {deletes:?}, hands {handed:?}, gives [{releases}]"
        ));
    }
}

fn spell(container: &Container) -> &str {
    if container.as_chunk().is_some() { container.part() } else { container.id() }
}
