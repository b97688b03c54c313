//! Random play on a bad network and a failing store, checked against the server's own world.

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};
use fastrand::Rng;

use crate::fixture::{Chest, Disk, Look, Player, Tag, chest, game_with};

const COINS: u32 = 10_000;

/// An entity, with every other named by its tag.
#[derive(Debug, PartialEq)]
struct Seen {
    chest: Option<Chest>,
    target: Option<u32>,
    player: Option<Player>,
    parent: Option<u32>,
    is_owned: bool,
}

/// The entities with the marker `M`, and only the references between those.
fn view<M: Component>(game: &mut TestGame, peer: Peer) -> BTreeMap<u32, (Entity, Seen)> {
    let entities = game.all::<M>(peer);
    let world = &game[peer];
    let tag = |entity| world.get::<M>(entity).and(world.get::<Tag>(entity)).map(|tag| tag.0);
    let parent = |entity: &Entity| world.get::<ChildOf>(*entity).map(ChildOf::parent);
    let seen = |entity| Seen {
        chest: world.get::<Chest>(entity).map(|chest| Chest { opened_by: None, ..chest.clone() }),
        target: world.get::<Chest>(entity).and_then(|chest| tag(chest.opened_by?)),
        player: world.get::<Player>(entity).cloned(),
        parent: std::iter::successors(parent(&entity), parent).find_map(tag),
        is_owned: world.get::<Owned>(entity).is_some(),
    };
    let all: BTreeMap<_, _> =
        entities.iter().map(|&entity| (tag(entity).unwrap(), (entity, seen(entity)))).collect();
    assert_eq!(all.len(), entities.len(), "an entity is there twice");
    all
}

fn comparable(
    view: BTreeMap<u32, (Entity, Seen)>,
    mut hide: impl FnMut(Entity, &mut Seen),
) -> BTreeMap<u32, Seen> {
    let visible = view.into_iter().map(|(tag, (entity, mut seen))| {
        hide(entity, &mut seen);
        (tag, seen)
    });
    visible.collect()
}

struct Run {
    game: TestGame,
    disk: Disk,
    random: Rng,
    server: Peer,
    clients: Vec<(Peer, ClientId)>,
    unloaded: Vec<String>,
    next_tag: u32,
    next_login: u32,
}

impl Run {
    fn new(seed: u64) -> Self {
        let (mut game, disk) = (game_with(seed, |_| {}), Disk::default());
        // At the slower rates, most frames have no tick.
        let setup = disk.server().tick_rate([30.0, 12.0, 7.0][seed as usize % 3]);
        let server = game.serve(setup.checkpoint_interval(Duration::from_millis(100)));
        game[server].spawn((Tag(0), chest(COINS), Persistent, Replicated));
        game.save(server);
        let network =
            Conditions::default().loss(0.25).duplication(0.1).jitter(Duration::from_millis(150));
        game.network().set_conditions(network.delay(Duration::from_millis(30)));
        let random = Rng::with_seed(seed);
        Self {
            game,
            disk,
            random,
            server,
            clients: Vec::new(),
            unloaded: Vec::new(),
            next_tag: 1,
            next_login: 0,
        }
    }

    fn join(&mut self) {
        let login = format!("player{}", self.next_login);
        self.next_login += 1;
        // A new name is looked up in the store.
        self.disk.faults.set_failing(false);
        self.disk.faults.set_losing_replies(false);
        let peer = self.game.join(&login);
        self.clients.push((peer, self.game.client_id(self.server, &login)));
    }

    /// Coins live only in persistent chests, and go to the bank when one is about to stop being that.
    fn bank(&mut self, root: Entity, has_family: bool) {
        let (bank, mut waiting) = (self.game.tagged(self.server, 0), vec![root]);
        let world = &mut self.game[self.server];
        while let Some(entity) = waiting.pop() {
            let coins = world
                .get_mut::<Chest>(entity)
                .map_or(0, |mut chest| std::mem::take(&mut chest.coins));
            world.get_mut::<Chest>(bank).unwrap().coins += coins;
            waiting
                .extend(world.get::<Children>(entity).filter(|_| has_family).into_iter().flatten());
        }
    }

    fn act(&mut self) {
        let (server, all) = (self.server, self.game.all::<Tag>(self.server));
        let [one, other] = [(); 2].map(|()| *self.random.choice(&all).unwrap());
        let is_bank = self.game.get::<Tag>(server, one).0 == 0;
        let (action, number, flag) =
            (self.random.u8(..18), self.random.u32(..1000), self.random.bool());
        match action {
            2 if !is_bank => self.bank(one, true),
            3 | 4 if !is_bank => self.bank(one, false),
            _ => {}
        }
        let key = self.game.everstate(server).key(one);
        let world = &mut self.game[server];
        let is_purse = |world: &World, entity| {
            world.get::<Persistent>(entity).and(world.get::<Chest>(entity)).is_some()
        };
        match action {
            0 | 1 => {
                world.spawn((
                    Tag(self.next_tag),
                    chest(0),
                    Player::default(),
                    Persistent,
                    Replicated,
                ));
                self.next_tag += 1;
            }
            2 if !is_bank && flag => _ = world.despawn(one),
            3 if !is_bank && flag => _ = world.entity_mut(one).remove::<Chest>(),
            3 => _ = world.entity_mut(one).insert_if_new(chest(0)),
            4 if !is_bank && number < 300 => _ = world.entity_mut(one).remove::<Persistent>(),
            4 => _ = world.entity_mut(one).insert(Persistent),
            5 if number < 300 => _ = world.entity_mut(one).remove::<Replicated>(),
            5 => _ = world.entity_mut(one).insert(Replicated),
            6 if flag => _ = world.entity_mut(one).remove::<Player>(),
            6 => _ = world.entity_mut(one).insert(Player { level: number, ..Player::default() }),
            7 => match self.random.choice(&self.clients).filter(|_| number > 200) {
                Some(&(_, client)) => _ = world.entity_mut(one).insert(Owner(client)),
                None => _ = world.entity_mut(one).remove::<Owner>(),
            },
            8 if flag => _ = world.entity_mut(one).remove::<ChildOf>(),
            8 if !is_bank => {
                let mut chain = std::iter::successors(Some(other), |&ancestor| {
                    world.get::<ChildOf>(ancestor).map(ChildOf::parent)
                });
                if chain.all(|ancestor| ancestor != one) {
                    world.entity_mut(one).insert(ChildOf(other));
                }
            }
            9 | 10 if is_purse(world, one) && is_purse(world, other) => {
                let coins = number.min(world.get::<Chest>(other).unwrap().coins);
                world.get_mut::<Chest>(other).unwrap().coins -= coins;
                world.get_mut::<Chest>(one).unwrap().coins += coins;
            }
            11 | 12 => {
                if let Some(mut chest) = world.get_mut::<Chest>(one) {
                    (chest.opened_by, chest.glow) = (Some(other), number);
                    chest.items = vec!["i".repeat(if flag { 3 } else { 2 * number as usize })];
                }
            }
            13 => {
                if let Some(mut player) = world.get_mut::<Player>(one) {
                    player.items = vec![number.to_string()];
                    player.aim = if flag { -(number as i32) } else { player.aim };
                }
            }
            14 if !is_bank && world.get::<ChildOf>(one).is_none() && flag => {
                self.unloaded.extend(key);
                self.game.unload(server, one);
            }
            15 if !self.unloaded.is_empty() => {
                let key = self.unloaded.swap_remove(self.random.usize(..self.unloaded.len()));
                self.game.commands(server, |commands| commands.load(key));
            }
            16 | 17 => {
                for &(peer, _) in &self.clients {
                    let mut owned = self.game[peer].query_filtered::<&mut Player, With<Owned>>();
                    owned
                        .iter_mut(&mut self.game[peer])
                        .for_each(|mut player| player.aim = self.random.i32(..));
                }
            }
            _ => {}
        }
    }

    fn audit_store(&self) {
        assert_eq!(self.disk.coins().iter().sum::<u32>(), COINS);
    }

    fn check_clients(&mut self) {
        for (peer, client) in self.clients.clone() {
            let served = view::<Replicated>(&mut self.game, self.server);
            let permitted = comparable(served, |entity, seen| {
                seen.is_owned =
                    crate::fixture::owner_of(&self.game[self.server], entity) == Some(client);
                if let Some(chest) = &mut seen.chest {
                    chest.secret = 0;
                }
                if !seen.is_owned
                    && let Some(player) = &mut seen.player
                {
                    player.items.clear();
                }
            });
            assert_eq!(comparable(view::<Replicated>(&mut self.game, peer), |_, _| {}), permitted);
        }
    }

    /// What was unloaded comes back too, so the loaded world must be a part of the restored one.
    fn check_restart(&mut self) {
        let hide = |_, seen: &mut Seen| {
            if let Some(chest) = &mut seen.chest {
                chest.glow = 0;
            }
            if let Some(player) = &mut seen.player {
                player.aim = 0;
            }
        };
        let before = comparable(view::<Persistent>(&mut self.game, self.server), hide);
        self.server = self.game.restart(self.server, &self.disk);
        let mut after = comparable(view::<Persistent>(&mut self.game, self.server), hide);
        assert_eq!(after.len(), self.disk.records().len());
        after.retain(|tag, _| before.contains_key(tag));
        after
            .values_mut()
            .for_each(|seen| seen.target = seen.target.filter(|tag| before.contains_key(tag)));
        assert_eq!(after, before);
    }
}

#[test]
fn clients_converge_and_every_cut_keeps_the_coins() {
    for seed in 0..crate::fixture::seeds() {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        for tick in 0..240 {
            if tick % 80 == 0 {
                run.join();
            }
            if run.random.u8(..12) == 0 {
                run.disk.faults.set_failing(run.random.u8(..4) == 0);
                run.disk.faults.set_losing_replies(run.random.u8(..4) == 0);
            }
            (0..run.random.u8(..8)).for_each(|_| run.act());
            run.game.step();
            run.audit_store();
        }
        run.disk.faults.set_failing(false);
        run.disk.faults.set_losing_replies(false);
        run.game.run(200);
        run.check_clients();
        run.check_restart();
        run.audit_store();
    }
}
