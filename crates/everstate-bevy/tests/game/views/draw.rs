//! Random values, and random edits of one component.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use fastrand::Rng;

use super::{
    mail::{Body, Class},
    sight::{Accounts, Base, Rule, Watched},
    state::{Bag, Input, Items, Label, Place, Stats},
};

/// What one action is made of.
pub(super) struct Draw {
    pub(super) random: Rng,
    /// A number that no other action has.
    pub(super) number: u32,
    /// What a reference can be to.
    pub(super) targets: Vec<Entity>,
}

impl Draw {
    pub(super) fn target(&mut self) -> Option<Entity> {
        self.random.choice(&self.targets).copied().filter(|_| self.random.u8(..6) > 0)
    }

    pub(super) fn place(&mut self) -> Place {
        Place([self.random.u8(..70).into(), self.random.u8(..30).into(), 0.0])
    }

    /// Half are out of the range that is packed.
    pub(super) fn amount(&mut self) -> u32 {
        self.random.u32(..2000)
    }

    /// Lists cross the size from which they are long, in both directions.
    pub(super) fn edit_list(&mut self, items: &mut Items) {
        let at = self.random.usize(..=items.len());
        match self.random.u8(..8) {
            0 => items.truncate(at),
            1 | 2 if items.len() < 60 => {
                let count = self.random.u32(..40);
                items.extend((0..count).map(|offset| (self.number + offset, self.target())));
            }
            3 if at < items.len() => _ = items.remove(at),
            4 | 5 if at < items.len() => items[at] = (self.number, self.target()),
            _ => items.insert(at, (self.number, self.target())),
        }
    }

    pub(super) fn edit_stats(&mut self, stats: &mut Stats) {
        match self.random.u8(..8) {
            // A lost acknowledgement can hide a change back to an earlier value, so this field alternates.
            0 => stats.level ^= 1,
            1 => stats.level = self.number,
            2 => stats.secret = self.number,
            3 => stats.disguise = self.number,
            4 => stats.first = self.number,
            5 => stats.score = self.number,
            6 => stats.health = self.amount(),
            _ => stats.height = self.amount() as f32,
        }
    }

    pub(super) fn edit_input(&mut self, input: &mut Input) {
        match self.random.u8(..8) {
            0 => input.aim ^= 1,
            1 => input.aim = self.number,
            2 => input.speed = self.number,
            3 => input.throttle = self.amount(),
            4 => input.mood = self.number,
            5 => input.lean = self.number as f32,
            6 => input.plan = self.number,
            _ => input.focus = self.target(),
        }
    }

    pub(super) fn insert(&mut self, entity: &mut EntityWorldMut, which: u8) {
        let (number, origin) = (self.number, entity.get::<Label>().unwrap().tag);
        let mut items = Items::new();
        self.edit_list(&mut items);
        match which {
            0 => {
                let stats = Stats { secret: number, disguise: number, ..Stats::default() };
                entity.insert(Stats { origin, first: number, target: self.target(), ..stats })
            }
            1 => entity.insert(self.place()),
            2 => entity.insert(Bag { pocket: items.clone(), items, ..Bag::default() }),
            _ => entity.insert(Input { plan: number, orders: items, ..Input::default() }),
        };
    }

    pub(super) fn edit_rooms(&mut self, entity: &mut EntityWorldMut) {
        let (room, choice) = (self.random.choice(["hall", "vault"]).unwrap(), self.random.u8(..4));
        entity.insert_if_new((Rooms::default(), Watched::default()));
        let mut rooms = entity.get_mut::<Rooms>().unwrap();
        match choice {
            0 => rooms.leave(room),
            1 => rooms.watch(room),
            _ => rooms.enter(room),
        }
        let mut watched = entity.get_mut::<Watched>().unwrap();
        _ = if choice == 0 { watched.0.remove(room) } else { watched.0.insert(room.into()) };
    }

    pub(super) fn edit_audience(&mut self, entity: &mut EntityWorldMut, client: Option<ClientId>) {
        let choice = self.random.u8(..12);
        let accounts = entity.resource::<Accounts>().0.clone();
        if let (Some(client), Some(mut rule), 0..6) = (client, entity.get_mut::<Rule>(), choice) {
            match choice % 3 {
                0 => rule.exceptions.remove(&accounts[&client]),
                choice => rule.exceptions.insert(accounts[&client].clone(), choice == 1),
            };
            let edit = [Audience::reset, Audience::show, Audience::hide][usize::from(choice % 3)];
            return edit(&mut entity.get_mut::<Audience>().unwrap(), client);
        }
        let (audience, base, exception) = match choice % 6 {
            0 => (Audience::only(client), Base::Nobody, client.map(|id| (id, true))),
            1 => (Audience::except(client), Base::Usual, client.map(|id| (id, false))),
            2 => (Audience::everyone(), Base::Everyone, None),
            3 => (Audience::at_any_distance(), Base::AnyDistance, None),
            _ => {
                entity.remove::<(Audience, Rule)>();
                return;
            }
        };
        let exception = exception.map(|(client, sees)| (accounts[&client].clone(), sees));
        entity.insert((audience, Rule { base, exceptions: exception.into_iter().collect() }));
    }

    pub(super) fn body(&mut self, about: Option<Entity>) -> (Class, Body) {
        let padding = vec![7; if self.random.u8(..16) == 0 { 1500 } else { 0 }];
        (self.random.choice(Class::ALL).unwrap(), Body { number: self.number, about, padding })
    }
}
