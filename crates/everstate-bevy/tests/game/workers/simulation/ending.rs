//! What has to come about once the faults and the play have stopped.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer},
};

use super::{
    Run, SECOND,
    books::{number, tag_of},
    play::in_play,
    rules::{
        ACCOUNTS, BOSSES, CAVE, COINS, News, PROPS, Treasury, body, containers, is_prop, kept,
    },
};
use crate::fixture::{
    Chest, Look, Tag,
    land::{at, middle},
};

/// Says what is still amiss.
type Goal = Result<(), String>;

fn require(is_met: bool, otherwise: impl FnOnce() -> String) -> Goal {
    if is_met { Ok(()) } else { Err(otherwise()) }
}

impl Run<'_> {
    pub(super) fn end(&mut self) {
        self.books.lock().is_calm = true;
        self.heal();
        self.game.network().set_conditions(Conditions::default());
        self.reach("recovery", |this| {
            this.all_serve()?;
            this.all_play()?;
            this.all_wanted_is_in_play()?;
            this.all_else_is_free()?;
            this.is_quiet()
        });

        let peer = self.any_worker();
        self.game[peer].resource_mut::<News>().has_retired = false;
        self.game.commands(peer, |commands| commands.retire_scope(CAVE));
        self.reach("the retirement", |this| {
            // The level places its own again whenever that chunk loads.
            let left =
                this.books.lock().records.values().filter_map(tag_of).find(|&tag| tag > PROPS);
            require(this.game[peer].resource::<News>().has_retired, || "it goes on".into())?;
            require(left.is_none(), || format!("{left:?} is left"))
        });

        for container in containers() {
            let peer = self.any_worker();
            self.game.commands(peer, |commands| commands.load_container(container));
        }
        let summoner = self.any_worker();
        self.reach("the muster", |this| {
            this.call_in(summoner);
            this.all_play()?;
            this.all_is_in_play()?;
            this.is_quiet()
        });
        self.check_references();
    }

    /// Steps until a goal is met. That can take a lease for each of a few things that have to run out.
    fn reach(&mut self, stage: &str, mut goal: impl FnMut(&mut Self) -> Goal) {
        self.books.lock().note(format!("STAGE {stage}"));
        let deadline = self.now + 3 * self.plan.lease + 15 * SECOND;
        while let Err(lack) = goal(self) {
            assert!(self.now < deadline, "{stage} has not come about: {lack}");
            (0..5).for_each(|_| self.step());
        }
    }

    fn any_worker(&mut self) -> Peer {
        self.workers[self.random.usize(..self.workers.len())].peer.unwrap()
    }

    /// By tag.
    fn everything(&mut self) -> BTreeMap<u32, (Peer, Entity)> {
        let mut all = BTreeMap::new();
        for (_, peer) in self.authorities() {
            all.extend(
                in_play(&mut self.game[peer])
                    .into_iter()
                    .map(|(tag, entity)| (tag, (peer, entity))),
            );
        }
        all
    }

    fn all_serve(&self) -> Goal {
        let open = self.authorities();
        let is_up = |name| open.iter().any(|&(up, _)| up == name);
        let down = self.workers.iter().find(|worker| !worker.is_serving() || !is_up(worker.name));
        down.map_or(Ok(()), |worker| Err(format!("{} does not serve", worker.name)))
    }

    /// Each account has one client, which has its player and sees what its worker says that it sees.
    fn all_play(&mut self) -> Goal {
        self.drop_closed_clients();
        for account in ACCOUNTS {
            if self.clients.iter().all(|client| client.account != account) {
                self.join(account);
            }
        }
        require(self.clients.len() == ACCOUNTS.len(), || "an account is in twice".into())?;
        let all = self.everything();
        for (account, client) in
            Vec::from_iter(self.clients.iter().map(|client| (client.account, client.peer)))
        {
            let tag = ACCOUNTS.iter().position(|&name| name == account).unwrap() as u32;
            let &(server, player) = all.get(&tag).ok_or(format!("{account} has no player"))?;
            let id =
                self.game[server].get::<Owner>(player).ok_or(format!("#{tag} has no owner"))?.0;
            let is_caught_up = self.game.everstate(client).is_caught_up();
            require(is_caught_up, || format!("{account} has not caught up"))?;
            let view = |this: &mut Self, peer| {
                let mut all = in_play(&mut this.game[peer]);
                all.retain(|&(_, entity)| {
                    peer == client || this.game.everstate(server).sees(id, entity)
                });
                Vec::from_iter(
                    all.iter().map(|&(tag, entity)| (tag, look(&this.game[peer], entity))),
                )
            };
            let (seen, real) = (view(self, client), view(self, server));
            require(seen == real, || format!("{account} sees {seen:?}, and not {real:?}"))?;
            let own = crate::fixture::owned_roots(&mut self.game, client)
                .pop()
                .map(|root| self.game.get(client, root));
            require(own == Some(&Tag(tag)), || format!("{account} owns {own:?}"))?;
        }
        Ok(())
    }

    /// Entities that the game has unloaded are exempt.
    fn all_wanted_is_in_play(&mut self) -> Goal {
        let (all, servers) = (self.everything(), self.authorities());
        let holder = |container: &Container| {
            servers
                .iter()
                .map(|&(_, peer)| peer)
                .find(|&peer| self.game.everstate(peer).has_container(container))
        };
        for container in kept().into_iter().chain([Container::root()]) {
            holder(&container).ok_or(format!("nobody has {container}"))?;
        }
        let books = self.books.lock();
        for (record, tag) in
            books.records.values().filter_map(|record| Some((record, tag_of(record)?)))
        {
            let container = books.line(record).last().unwrap().container().unwrap();
            let (expected, found) = (holder(&container), all.get(&tag).map(|&(peer, _)| peer));
            let is_shelved = books.line(record).any(|above| books.shelved.contains(&above.key));
            require(found == expected || (is_shelved && found.is_none()), || {
                format!("#{tag} is on {found:?}, and {container} on {expected:?}")
            })?;
        }
        Ok(())
    }

    fn all_else_is_free(&mut self) -> Goal {
        let (all, records) = (self.everything(), self.books.lock().records.clone());
        for (key, tag) in records.iter().filter_map(|(key, record)| Some((key, tag_of(record)?))) {
            require(all.contains_key(&tag) || self.mend(key, false), || format!("#{tag} is held"))?;
        }
        Ok(())
    }

    /// Asks for all that the game has unloaded, and for each of its keys.
    fn call_in(&mut self, summoner: Peer) {
        let (all, shelved) = (self.everything(), self.books.lock().shelved.clone());
        for key in shelved.iter().filter(|&key| self.books.lock().records.contains_key(key)) {
            for (_, peer) in self.authorities() {
                self.game.commands(peer, |commands| commands.load(key));
            }
        }
        for (key, tag) in BOSSES.into_iter().filter(|&(_, tag)| !all.contains_key(&tag)) {
            let body = body(&mut self.books.lock(), tag, 0);
            self.game
                .commands(summoner, |commands| commands.load_or_spawn(key, (body, at(middle(0)))));
        }
    }

    /// Every saved entity but the props is in play, with the coins that the store has for it.
    fn all_is_in_play(&mut self) -> Goal {
        let (all, servers) = (self.everything(), self.authorities());
        let coins = |&(peer, entity): &(Peer, Entity)| self.game.get::<Chest>(peer, entity).coins;
        let live = BTreeMap::from_iter(all.iter().map(|(&tag, found)| (tag, coins(found))));
        let books = self.books.lock();
        let letter =
            books.records.values().find(|record| number(record, "Payment.coins").is_some());
        require(letter.is_none(), || format!("a letter waits: {letter:?}"))?;
        let saved = books.records.values();
        let saved = saved.filter_map(|record| tag_of(record).zip(number(record, "Chest.coins")));
        let saved = BTreeMap::from_iter(saved);
        let mut tags = saved.keys().chain(live.keys()).filter(|&&tag| !is_prop(tag));
        if let Some(tag) = tags.find(|tag| saved.get(tag) != live.get(tag)) {
            return Err(format!("#{tag} has {:?}, saved as {:?}", live.get(tag), saved.get(tag)));
        }
        for (key, tag) in BOSSES {
            require(live.contains_key(&tag), || format!("{key} cannot be made"))?;
        }
        for peer in servers
            .iter()
            .map(|&(_, peer)| peer)
            .chain(self.clients.iter().map(|client| client.peer))
        {
            let total = self.game[peer].resource::<Treasury>().coins + live.values().sum::<u32>();
            require(total + books.confiscated == COINS, || {
                format!("with the treasury of {peer:?} there are {total}")
            })?;
        }
        Ok(())
    }

    /// Nothing is unsaved, and nothing has changed hands for longer than it takes to fall idle.
    fn is_quiet(&self) -> Goal {
        for (name, peer) in self.authorities() {
            let age = self.game.everstate(peer).unsaved_age();
            require(age.is_none(), || format!("{name} has had unsaved changes for {age:?}"))?;
        }
        let is_still = self.now > self.books.lock().last_move + SECOND * 3 / 2;
        require(is_still, || "things keep moving between workers".into())
    }

    /// A reference to an entity that was never destroyed has survived all its travels.
    fn check_references(&mut self) {
        let all = self.everything();
        for (tag, &(peer, entity)) in &all {
            let chest = self.game.get::<Chest>(peer, entity);
            let meant = chest.items.first().map(|tag| tag.parse::<u32>().unwrap());
            let meant = meant.filter(|&tag| BOSSES.iter().all(|&(_, boss)| boss != tag));
            if let Some(&(server, target)) = meant.and_then(|tag| all.get(&tag)) {
                let key = chest.opened_by.and_then(|opener| self.game.everstate(peer).key(opener));
                assert_eq!(key, self.game.everstate(server).key(target), "the target of #{tag}");
            }
        }
    }
}

/// Its coins, and the tag of what it hangs from.
fn look(world: &World, entity: Entity) -> (u32, Option<u32>) {
    let parent = world.get::<ChildOf>(entity).and_then(|of| world.get::<Tag>(of.parent()));
    (world.get::<Chest>(entity).unwrap().coins, parent.map(|tag| tag.0))
}
