//! Random calls, checked against a model that shares no code with any store.

mod draw;

use std::{collections::BTreeMap, ops::ControlFlow, slice};

use fastrand::Rng;

use self::draw::{Choice, is_chosen, vary};
use super::subject::Subject;
use crate::{
    record::{Epoch, Record},
    store::{Claim, Select, StoreError},
};

super::cases![random_calls_match_a_model, calls_with_thousands_of_keys_match_it];

/// The `saved_at` of each record that is offered.
const LONG_AGO: i64 = 5;

/// Every `saved_at` after `LONG_AGO` is compared as this value.
const LATELY: i64 = 6;

#[derive(Debug, Clone, Default)]
struct Key {
    epoch: u32,
    deleted: bool,
    record: Option<Record>,
    /// Whether the writer holds the record. `None` after an import, where that is up to the store.
    is_held: Option<bool>,
}

impl Key {
    fn save(&mut self, record: &Record, is_import: bool) -> bool {
        let accepted = record.epoch.0 >= self.epoch + u32::from(self.deleted);
        if accepted {
            let (version, saved_at) = match &self.record {
                Some(old) => (old.version + 1, LATELY),
                None if is_import => (record.version.max(1), record.saved_at),
                None => (1, LATELY),
            };
            *self = Self {
                epoch: record.epoch.0,
                deleted: false,
                record: Some(Record { version, saved_at, ..record.clone() }),
                is_held: (!is_import).then_some(true),
            };
        }
        accepted
    }

    fn delete(&mut self, epoch: u32) -> bool {
        let accepted = epoch >= self.epoch;
        *self = Self { epoch, deleted: true, ..Self::default() };
        accepted
    }

    fn claim(&mut self) -> u32 {
        (self.epoch, self.deleted, self.is_held) = (self.epoch + 1, false, Some(true));
        if let Some(record) = &mut self.record {
            record.epoch = Epoch(self.epoch);
        }
        self.epoch
    }
}

struct Run {
    rng: Rng,
    keys: BTreeMap<String, Key>,
}

impl Run {
    fn new(count: usize) -> Self {
        let names = (1..count).map(|n| n.to_string()).chain(["scene:1".to_owned()]);
        let keys = names.map(|name| (name, Key::default())).collect();
        Self { rng: Rng::with_seed(0x5eed), keys }
    }

    fn key(&mut self, key: &str) -> &mut Key {
        self.keys.get_mut(key).unwrap()
    }

    fn choose(&mut self, count: usize) -> Vec<String> {
        let mut keys = Vec::from_iter(self.keys.keys().cloned());
        self.rng.shuffle(&mut keys);
        keys.truncate(count);
        keys
    }

    /// A record for each key, at an epoch that a save accepts. With `is_late`, one of them is at the epoch before.
    fn records(&mut self, keys: &[String], is_late: bool) -> Vec<Record> {
        let late = self.rng.usize(..keys.len());
        let make = |(index, key): (usize, &String)| {
            let model = &self.keys[key];
            let least = model.epoch + u32::from(model.deleted);
            let mut record = model.record.clone().unwrap_or_else(|| Record::new(key));
            record.saved_at = LONG_AGO;
            record.epoch = Epoch(match is_late && index == late {
                true => least.saturating_sub(1),
                false => least + u32::from(self.rng.u8(..3) == 0),
            });
            vary(&mut record, &mut self.rng);
            record
        };
        keys.iter().enumerate().map(make).collect()
    }

    /// Saves the first `saves` keys, and deletes the others.
    fn commit(&mut self, subject: &mut Subject<'_>, keys: &[String], saves: usize, is_late: bool) {
        let records = self.records(keys, is_late);
        let (saves, deletes) = records.split_at(saves);
        let deletes = Vec::from_iter(deletes.iter().map(|record| (&*record.key, record.epoch.0)));
        let before = self.keys.clone();
        let accepted = saves.iter().all(|save| self.key(&save.key).save(save, false))
            && deletes.iter().all(|&(key, at)| self.key(key).delete(at));
        match subject.commit(saves, &deletes) {
            Ok(()) if accepted => {}
            Err(StoreError::Stale { .. }) if !accepted => self.keys = before,
            other => panic!("a commit gave {other:?}, and the model's verdict is {accepted}"),
        }
    }

    /// Imports two records for each key.
    fn import(&mut self, subject: &mut Subject<'_>, keys: &[String], is_late: bool) {
        let records = [self.records(keys, is_late), self.records(keys, false)].concat();
        let imported = records.iter().filter(|new| self.key(&new.key).save(new, true)).count();
        let counts = (imported as u64, (records.len() - imported) as u64);
        assert_eq!(subject.import(&records).unwrap(), counts);
    }

    /// With `is_late`, one of the keys has a state that differs from its claim's `seen`.
    fn claim(&mut self, subject: &mut Subject<'_>, keys: &[String], is_late: bool) {
        let seen = |key| self.keys[key].record.as_ref().map(|old| (old.epoch, old.version));
        let mut claims = Vec::from_iter(keys.iter().map(|key| Claim { key, seen: seen(key) }));
        if !is_late {
            let epochs = Vec::from_iter(keys.iter().map(|key| self.key(key).claim()));
            return assert_eq!(subject.claim(&claims).unwrap(), epochs);
        }
        let late = self.rng.usize(..keys.len());
        claims[late].seen = match (claims[late].seen, self.rng.u8(..3)) {
            (None, _) => Some((Epoch(self.keys[&keys[late]].epoch), 1)),
            (Some((epoch, version)), 0) => Some((epoch, version ^ 1)),
            (Some((epoch, version)), 1) => Some((Epoch(epoch.0 ^ 1), version)),
            (Some(_), _) => None,
        };
        let outcome = subject.claim(&claims);
        let is_named = matches!(&outcome, Err(StoreError::Changed(key)) if *key == keys[late]);
        assert!(is_named, "{:?} gave {outcome:?}", claims[late]);
    }

    fn release(&mut self, subject: &mut Subject<'_>, keys: &[String]) {
        keys.iter().for_each(|key| self.key(key).is_held = Some(false));
        subject.store().release(keys).unwrap();
    }

    fn mend(&mut self, subject: &mut Subject<'_>, key: &str) {
        let Key { record: Some(old), is_held: Some(is_held), .. } = self.key(key).clone() else {
            return;
        };
        let mut new = old.clone();
        vary(&mut new, &mut self.rng);
        new.version = old.version;
        match subject.store().mend(slice::from_ref(&new), &[]) {
            Ok(()) if !is_held => {
                self.key(key).save(&new, false);
                self.key(key).is_held = Some(false);
            }
            Err(StoreError::Held { .. }) if is_held => {}
            other => panic!("mending {key:?} gave {other:?}, and its being held is {is_held}"),
        }
    }

    fn purge(&mut self, subject: &mut Subject<'_>) {
        self.keys.values_mut().filter(|key| key.deleted).for_each(|key| *key = Key::default());
        subject.store().purge().unwrap();
    }

    fn close(&mut self, subject: &mut Subject<'_>) {
        self.keys.values_mut().for_each(|key| key.is_held = Some(false));
        subject.close();
    }

    /// Compares the store with the model: all records, and then a random selection after a random key.
    fn check(&mut self, subject: &mut Subject<'_>, step: usize) {
        let (choice, start) = (Choice::new(&mut self.rng), self.rng.u8(..4));
        let start = if start == 0 { String::new() } else { start.to_string() };
        for (select, after) in [(Select::All, ""), (choice.select(&mut self.rng), &start)] {
            let all = self.keys.values().filter_map(|key| key.record.as_ref());
            let mut expected = all.filter(|row| *row.key > *after && is_chosen(row, select));
            let mut compare = |mut found: Record| {
                found.saved_at = found.saved_at.min(LATELY);
                assert_eq!(Some(&found), expected.next(), "{select:?} after step {step}");
                ControlFlow::Continue(())
            };
            subject.store().read_after(select, after, &mut compare).unwrap();
            assert_eq!(expected.next(), None, "{select:?} after step {step}");
        }
    }
}

fn random_calls_match_a_model(subject: &mut Subject<'_>) {
    let (mut run, can_be_mended) = (Run::new(8), subject.store().mend(&[], &[]).is_ok());
    for step in 0..600 {
        let (count, is_late) = (run.rng.usize(1..=6), run.rng.u8(..4) == 0);
        let (keys, deletes) = (run.choose(count), run.rng.usize(..6).saturating_sub(3));
        match run.rng.u8(..30) {
            0..12 => run.commit(subject, &keys, count.saturating_sub(deletes), is_late),
            12..14 => run.import(subject, &keys, is_late),
            14..18 => run.claim(subject, &keys, is_late),
            18..22 => run.release(subject, &keys),
            22..27 if can_be_mended => run.mend(subject, &keys[0]),
            22..29 => run.purge(subject),
            _ => run.close(subject),
        }
        run.check(subject, step);
    }
}

/// A store may split a large call into batches, each of which has both new keys and stored ones.
fn calls_with_thousands_of_keys_match_it(subject: &mut Subject<'_>) {
    let mut run = Run::new(6000);
    let steps = [(4500, 4400, false), (6000, 5900, false), (6000, 6000, true)];
    for (step, (count, saves, is_late)) in steps.into_iter().enumerate() {
        let keys = run.choose(count);
        run.commit(subject, &keys, saves, is_late);
        run.claim(subject, &keys[..count * 3 / 4], is_late);
        run.check(subject, step);
    }
}
