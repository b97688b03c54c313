//! What holds after every step, whatever the faults.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, record::Record};

use super::{Run, SECOND, books::tag_of, play::in_play};
use crate::fixture::{Chest, Look, Tag};

impl Run<'_> {
    pub(super) fn check(&mut self) {
        let breaches = self.books.lock().breaches.join("; ");
        assert!(breaches.is_empty(), "{breaches}");

        let (mut entities, mut containers) = (BTreeMap::new(), BTreeMap::new());
        for (name, peer) in self.authorities() {
            for (tag, entity) in in_play(&mut self.game[peer]) {
                if let Some(other) = entities.insert(tag, name) {
                    panic!("#{tag} is in play on {other} and on {name}");
                }
                check_reference(&self.game[peer], tag, entity);
            }
            for container in self.game.everstate(peer).containers() {
                if let Some(other) = containers.insert(container.clone(), name) {
                    panic!("{container} is loaded on {other} and on {name}");
                }
            }
        }
        if self.now.is_multiple_of(5) {
            self.check_arrivals(&entities, &containers);
        }
        for client in &self.clients {
            let (world, account) = (&mut self.game[client.peer], client.account);
            let seen = in_play(world);
            if let Some(pair) = seen.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                panic!("{account} sees #{} twice", pair[0].0);
            }
            let own = crate::fixture::owned_roots(&mut self.game, client.peer);
            assert!(own.len() <= 1, "{account} has two players");
        }
    }

    /// Checks that each record is soon in play on the worker that has its container loaded, unless that worker
    /// has a fault. The store can be a checkpoint behind.
    fn check_arrivals(
        &mut self,
        entities: &BTreeMap<u32, &'static str>,
        containers: &BTreeMap<Container, &'static str>,
    ) {
        let (books, mut overdue) = (self.books.lock(), BTreeMap::new());
        let is_excused = |record: &Record| {
            let is_in_play = tag_of(record).is_some_and(|tag| entities.contains_key(&tag));
            books.shelved.contains(&record.key) || (record.owned && !is_in_play)
        };
        for (record, tag) in
            books.records.values().filter_map(|record| Some((record, tag_of(record)?)))
        {
            let container = books.line(record).last().and_then(Record::container).unwrap();
            let holder = containers.get(&container);
            if let Some(worker) = self.workers.iter().find(|worker| Some(&worker.name) == holder)
                && entities.get(&tag) != holder
                && !books.line(record).any(is_excused)
            {
                let (name, key) = (worker.name, (tag, worker.name));
                let since =
                    self.overdue.get(&key).map_or(self.now, |&since| since.max(worker.troubled_at));
                assert!(
                    self.now - since < 2 * SECOND,
                    "#{tag} is missing from {container} on {name}"
                );
                overdue.insert(key, since);
            }
        }
        self.overdue = overdue;
    }
}

fn check_reference(world: &World, tag: u32, entity: Entity) {
    let chest = world.get::<Chest>(entity).unwrap();
    if let Some(Tag(found)) = chest.opened_by.and_then(|target| world.get(target)) {
        assert_eq!(chest.items, [found.to_string()], "#{tag} points at another entity");
    }
}
