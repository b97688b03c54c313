//! Random calls, checked against a model that shares no code with any store.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::subject::{Subject, record};
use crate::{
    record::{Epoch, Record},
    store::{Claim, StoreError},
};

super::cases![random_calls_match_a_model];

const KEYS: [&str; 5] = ["a", "b", "c", "d", "scene:1"];

#[derive(Debug, Clone, Copy, Default)]
struct Key {
    epoch: u32,
    deleted: bool,
    /// The version and the one byte of state of its record.
    record: Option<(u64, u8)>,
}

impl Key {
    fn save(&mut self, record: &Record, first_version: u64) -> bool {
        let accepted = record.epoch.0 >= self.epoch + u32::from(self.deleted);
        if accepted {
            let version = self.record.map_or(first_version, |(old, _)| old + 1);
            self.set(record.epoch.0, false, Some((version, record.state[0])));
        }
        accepted
    }

    fn delete(&mut self, epoch: u32) -> bool {
        let accepted = epoch >= self.epoch;
        self.set(epoch, true, None);
        accepted
    }

    fn set(&mut self, epoch: u32, deleted: bool, record: Option<(u64, u8)>) {
        (self.epoch, self.deleted, self.record) = (epoch, deleted, record);
    }
}

struct Run {
    rng: Rng,
    keys: BTreeMap<&'static str, Key>,
}

impl Run {
    fn key(&mut self, key: &str) -> &mut Key {
        self.keys.get_mut(key).unwrap()
    }

    /// Up to three different keys, each with an epoch near its own.
    fn choose(&mut self) -> Vec<(&'static str, u32)> {
        let mut keys = KEYS;
        self.rng.shuffle(&mut keys);
        let count = self.rng.usize(1..=3);
        let near = |key| {
            let epoch = self.keys[key].epoch + self.rng.choice([0, 1, 1, 1, 2, 2]).unwrap();
            (key, epoch.saturating_sub(1))
        };
        keys.into_iter().take(count).map(near).collect()
    }

    fn records(&mut self, keys: &[(&str, u32)]) -> Vec<Record> {
        let make = |&(key, epoch): &(&str, u32)| Record {
            state: vec![self.rng.u8(..)],
            version: self.rng.u64(..4),
            ..record(key, epoch)
        };
        keys.iter().map(make).collect()
    }

    fn commit(&mut self, subject: &mut Subject<'_>) {
        let mut chosen = self.choose();
        let deletes = chosen.split_off(self.rng.usize(..=chosen.len()));
        let saves = self.records(&chosen);
        let before = self.keys.clone();
        let accepted = saves.iter().all(|save| self.key(&save.key).save(save, 1))
            && deletes.iter().all(|&(key, at)| self.key(key).delete(at));
        match subject.commit(&saves, &deletes) {
            Ok(()) if accepted => {}
            Err(StoreError::Stale { .. }) if !accepted => self.keys = before,
            other => panic!("{saves:?} and {deletes:?} gave {other:?} on {before:?}"),
        }
    }

    fn import(&mut self, subject: &mut Subject<'_>) {
        let chosen = [self.choose(), self.choose()].concat();
        let records = self.records(&chosen);
        let save = |new: &&Record| self.key(&new.key).save(new, new.version.max(1));
        let imported = records.iter().filter(save).count() as u64;
        let counts = (imported, records.len() as u64 - imported);
        assert_eq!(subject.import(&records).unwrap(), counts);
    }

    fn claim(&mut self, subject: &mut Subject<'_>) {
        let (mut claims, mut epochs) = (Vec::new(), Vec::new());
        for (key, _) in self.choose() {
            let model = self.key(key);
            let seen = model.record.map(|record| (Epoch(model.epoch), record.0));
            model.set(model.epoch + 1, false, model.record);
            claims.push(Claim { key, seen });
            epochs.push(model.epoch);
        }
        assert_eq!(subject.claim(&claims).unwrap(), epochs);
    }

    fn purge(&mut self, subject: &mut Subject<'_>) {
        for model in self.keys.values_mut() {
            if model.deleted {
                *model = Key::default();
            }
        }
        subject.store().purge().unwrap();
    }
}

fn random_calls_match_a_model(subject: &mut Subject<'_>) {
    let mut run =
        Run { rng: Rng::with_seed(0x5eed), keys: KEYS.map(|key| (key, Key::default())).into() };
    for step in 0..600 {
        match run.rng.u8(..20) {
            0..11 => run.commit(subject),
            11..14 => run.import(subject),
            14..17 => run.claim(subject),
            17..19 => run.purge(subject),
            _ => subject.close(),
        }
        let stored = subject.all();
        let stored = stored
            .iter()
            .map(|found| (&*found.key, found.epoch.0, (found.version, found.state[0])));
        let expected =
            run.keys.iter().filter_map(|(&key, model)| Some((key, model.epoch, model.record?)));
        let (stored, expected) = (Vec::from_iter(stored), Vec::from_iter(expected));
        assert_eq!(stored, expected, "after step {step}");
    }
}
