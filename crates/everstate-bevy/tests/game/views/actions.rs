//! The random things that a server and its players do.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{
    draw::Draw,
    mail::{Posting, Route},
    run::{Letter, Run},
    sight::{Avatar, Watched},
    state::{Bag, Input, Label, Place, Stats, Weather, numbers},
};
use crate::fixture::Look;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Spawn,
    Despawn,
    Insert,
    Remove,
    Edit,
    Refer,
    EditLists,
    Overrule,
    Move,
    Teleport,
    Reparent,
    MarkReplicated,
    MarkPersistent,
    Unload,
    Load,
    Own,
    Scope,
    Rooms,
    Audience,
    Viewer,
    Priority,
    Send,
    OwnerEdits,
    OwnerEditsLists,
    OwnerTeleports,
    PlayerSends,
}

impl Action {
    /// Each with how often it is taken in a run that has it.
    pub(super) const WEIGHTS: [(Self, usize); 26] = [
        (Self::Spawn, 3),
        (Self::Despawn, 1),
        (Self::Insert, 2),
        (Self::Remove, 1),
        (Self::Edit, 8),
        (Self::Refer, 3),
        (Self::EditLists, 4),
        (Self::Overrule, 3),
        (Self::Move, 6),
        (Self::Teleport, 1),
        (Self::Reparent, 3),
        (Self::MarkReplicated, 2),
        (Self::MarkPersistent, 1),
        (Self::Unload, 1),
        (Self::Load, 2),
        (Self::Own, 4),
        (Self::Scope, 2),
        (Self::Rooms, 2),
        (Self::Audience, 2),
        (Self::Viewer, 2),
        (Self::Priority, 1),
        (Self::Send, 3),
        (Self::OwnerEdits, 8),
        (Self::OwnerEditsLists, 4),
        (Self::OwnerTeleports, 1),
        (Self::PlayerSends, 3),
    ];
}

impl Run {
    pub(super) fn act(&mut self, action: Action) {
        self.last_number += 1;
        let (random, number) = (self.random.fork(), self.last_number);
        let mut draw = Draw { random, number, targets: Vec::new() };
        match action {
            Action::OwnerEdits
            | Action::OwnerEditsLists
            | Action::OwnerTeleports
            | Action::PlayerSends => self.act_as_player(action, &mut draw),
            _ if self.everstate().status() != Status::Open => {}
            _ => self.act_as_server(action, &mut draw),
        }
    }

    fn act_as_server(&mut self, action: Action, draw: &mut Draw) {
        let server = self.server;
        draw.targets = self.game.all::<Label>(server);
        let (Some(&one), false) = (draw.random.choice(&draw.targets), action == Action::Spawn)
        else {
            return self.spawn(draw);
        };
        let (client, key) =
            (draw.random.choice(self.everstate().clients()), self.everstate().key(one));
        let is_rare = draw.random.u8(..3) == 0;
        let mut entity = self.game[server].entity_mut(one);
        let (tag, is_avatar) = (entity.get::<Label>().unwrap().tag, entity.contains::<Avatar>());
        self.trace.push(format!("{}: the server does {action:?} to #{tag}", draw.number));
        if let Action::Own | Action::MarkReplicated = action {
            for (index, player) in self.players.iter_mut().enumerate() {
                player.undisputed.remove(&tag);
                self.postbook.excuse_writes(index, |written| written == tag);
            }
        }
        match action {
            Action::Despawn => entity.despawn(),
            Action::Insert => {
                let which = draw.random.u8(..4);
                draw.insert(&mut entity, which);
            }
            Action::Remove => match draw.random.u8(..4) {
                0 => _ = entity.remove::<Stats>(),
                1 => _ = entity.remove::<Place>(),
                2 => _ = entity.remove::<Bag>(),
                _ => _ = entity.remove::<Input>(),
            },
            Action::Edit => match entity.get_mut::<Stats>() {
                Some(mut stats) => draw.edit_stats(&mut stats),
                None => self.game[server].resource_mut::<Weather>().wind = draw.number,
            },
            Action::Refer => match entity.get_mut::<Stats>() {
                Some(mut stats) if is_rare => stats.rival = draw.target(),
                Some(mut stats) => stats.target = draw.target(),
                None => {}
            },
            Action::EditLists => match (entity.get_mut::<Bag>(), draw.random.u8(..3)) {
                (Some(mut bag), 0) => draw.edit_list(&mut bag.items),
                (Some(mut bag), 1) => draw.edit_list(&mut bag.pocket),
                (Some(mut bag), _) => {
                    let mut items = Vec::from_iter(std::mem::take(&mut bag.shelves));
                    draw.edit_list(&mut items);
                    bag.shelves.extend(items);
                }
                _ => draw.edit_list(&mut self.game[server].resource_mut::<Weather>().storms),
            },
            Action::Overrule => match entity.get_mut::<Input>() {
                Some(mut input) if is_rare => draw.edit_list(&mut input.orders),
                Some(mut input) => draw.edit_input(&mut input),
                None => {}
            },
            Action::Move => {
                if let Some(mut place) = entity.get_mut::<Place>() {
                    place.0[0] = (place.0[0] + f32::from(draw.random.i8(-9..=9))).clamp(0.0, 70.0);
                }
            }
            Action::Teleport => {
                entity.insert(draw.place());
                self.game.commands(server, |commands| _ = commands.entity(one).teleport());
            }
            Action::Reparent => self.reparent(one, draw.target().filter(|_| !is_rare)),
            Action::MarkReplicated if is_rare => _ = entity.remove::<Replicated>(),
            Action::MarkReplicated => _ = entity.insert(Replicated),
            Action::MarkPersistent if is_rare && !is_avatar => _ = entity.remove::<Persistent>(),
            Action::MarkPersistent => _ = entity.insert(Persistent),
            Action::Unload if !is_avatar && !entity.contains::<ChildOf>() && key.is_some() => {
                self.unloaded.extend(key);
                self.game.unload(server, one);
            }
            Action::Load if !self.unloaded.is_empty() => {
                let key = self.unloaded.swap_remove(draw.random.usize(..self.unloaded.len()));
                self.game.commands(server, |commands| commands.load(key));
            }
            Action::Own => match client.filter(|_| draw.random.u8(..4) > 0) {
                Some(client) => _ = entity.insert(Owner(client)),
                None => _ = entity.remove::<Owner>(),
            },
            Action::Scope => match draw.random.choice(["", "cave", "tower"]).filter(|_| !is_rare) {
                Some(name) => _ = entity.insert(Scope::new(name)),
                None => _ = entity.remove::<Scope>(),
            },
            Action::Rooms if is_rare => _ = entity.remove::<(Rooms, Watched)>(),
            Action::Rooms => draw.edit_rooms(&mut entity),
            Action::Audience => draw.edit_audience(&mut entity, client),
            Action::Viewer if is_rare => _ = entity.remove::<Viewer>(),
            Action::Viewer => _ = entity.insert(Viewer),
            Action::Priority if is_rare => _ = entity.remove::<Priority>(),
            Action::Priority => _ = entity.insert(Priority(draw.random.f32() * 8.0)),
            Action::Send if entity.contains::<Replicated>() => self.send(one, client, draw),
            _ => {}
        }
    }

    fn spawn(&mut self, draw: &mut Draw) {
        if draw.targets.len() < self.population {
            self.trace.push(format!("{0}: the server spawns #{0}", draw.number));
            let label = Label { tag: draw.number, ..Label::default() };
            let mut entity = self.game[self.server].spawn((label, Replicated));
            for which in 0..5 {
                match which {
                    _ if draw.random.u8(..5) == 0 => {}
                    4 => _ = entity.insert(Persistent),
                    _ => draw.insert(&mut entity, which),
                }
            }
        }
    }

    fn reparent(&mut self, child: Entity, parent: Option<Entity>) {
        let world = &mut self.game[self.server];
        let mut chain = std::iter::successors(parent, |&ancestor| {
            world.get::<ChildOf>(ancestor).map(ChildOf::parent)
        });
        match parent.filter(|_| chain.all(|ancestor| ancestor != child)) {
            Some(parent) => world.entity_mut(child).insert(ChildOf(parent)),
            None => world.entity_mut(child).remove::<ChildOf>(),
        };
    }

    fn send(&mut self, entity: Entity, client: Option<ClientId>, draw: &mut Draw) {
        let mut label = self.game.edit::<Label>(self.server, entity);
        (label.mark, label.slow_mark) = (draw.number, draw.number);
        let tag = label.tag;
        let (to, about) = match (draw.random.u8(..4), client) {
            (0, Some(client)) => (To::Client(client), Some(entity)),
            (1, _) => (To::Owner(entity), None),
            (2, _) => (To::Observers(entity), None),
            _ => (To::Everyone, Some(entity)),
        };
        let (class, body) = draw.body(about);
        let owner = crate::fixture::owner_of(&self.game[self.server], entity);
        self.letters.push(Letter { class, number: draw.number, to, tag, owner });
        self.game.commands(self.server, |commands| class.send(commands, to, body));
    }

    fn act_as_player(&mut self, action: Action, draw: &mut Draw) {
        let Some(index) = draw.random.choice(self.present()) else {
            return;
        };
        let peer = self.players[index].peer;
        draw.targets = self.game.all::<Replicated>(peer);
        let mut owned = self.game.all::<Owned>(peer);
        owned.retain(|entity| draw.targets.contains(entity));
        let own = draw.random.choice(owned);
        let Some(one) = own.or(draw.target().filter(|_| action == Action::PlayerSends)) else {
            return;
        };
        let is_connected = self.game.everstate(peer).is_connected();
        let mut entity = self.game[peer].entity_mut(one);
        let tag = entity.get::<Label>().unwrap().tag;
        self.trace.push(format!("{}: player {index} does {action:?} to #{tag}", draw.number));
        match (action, entity.get_mut::<Input>()) {
            (Action::OwnerEdits, Some(mut input)) => draw.edit_input(&mut input),
            (Action::OwnerEditsLists, Some(mut input)) => draw.edit_list(&mut input.orders),
            (Action::OwnerTeleports, Some(mut input)) => {
                input.lean = draw.number as f32;
                self.game.commands(peer, |commands| _ = commands.entity(one).teleport());
            }
            (Action::PlayerSends, _) if is_connected => {
                if own.is_some() {
                    entity.get_mut::<Label>().unwrap().owners_mark = draw.number;
                }
                let ((class, body), player) = (draw.body(Some(one)), &self.players[index]);
                let is_marked = own.is_some() && player.undisputed.contains(&tag);
                let connection = player.connections;
                let posting = Posting { class, connection, is_certain: true, tag, is_marked };
                self.postbook.post(
                    Route { player: index, is_to_server: true },
                    draw.number,
                    posting,
                );
                self.game.commands(peer, |commands| class.send(commands, To::Server, body));
            }
            _ => {}
        }
        self.players[index].permits.grant(tag, numbers(self.game[peer].entity(one)));
    }
}
