//! Random play with every feature of replication, checked against what each client may see.
//!
//! Each seed turns on some of the features, so that the paths that clients share get their turn too.

mod actions;
mod audit;
mod draw;
pub(crate) mod mail;
mod races;
mod run;
mod sight;
pub(crate) mod state;

use std::{panic, time::Duration};

use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, testing::Conditions};
use fastrand::Rng;

use self::{
    actions::Action,
    audit::copies,
    run::Run,
    sight::Avatar,
    state::{Input, Label, numbers},
};
use crate::fixture::{Look, seeds};

/// What stays the same through a run.
#[derive(Debug, Clone, Copy)]
struct Plan {
    is_host: bool,
    has_avatars: bool,
    has_range: bool,
    has_outages: bool,
    population: usize,
    tick_rate: f64,
    limits: Limits,
    network: Conditions,
}

impl Plan {
    fn new(random: &mut Rng) -> Self {
        let mut millis = |most| Duration::from_millis(random.u64(..most) * random.u64(..2));
        let network = Conditions::default().delay(millis(100)).jitter(millis(200));
        let mut network = network.message_delay(millis(400)).duplication(0.1);
        network = network.loss(random.choice([0.0, 0.1, 0.35]).unwrap());
        let mut limits = Limits::default().reply_time(Duration::from_millis(1500));
        match random.u8(..4) {
            0 => limits = limits.bandwidth(random.u64(2500..10_000)),
            1 => network = network.bandwidth(random.u64(2500..10_000)),
            _ => {}
        }
        Self {
            is_host: random.u8(..3) == 0,
            has_avatars: random.bool(),
            has_range: random.u8(..3) == 0,
            has_outages: random.bool(),
            population: random.choice([3, 3, 6, 6, 12, 12, 24, 100]).unwrap(),
            tick_rate: random.choice([30.0, 30.0, 12.0, 7.0]).unwrap(),
            limits,
            network,
        }
    }
}

fn play(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let plan = Plan::new(&mut random);
    let share = random.u8(4..10);
    let chosen = Action::WEIGHTS
        .into_iter()
        .filter(|&(action, _)| action == Action::Spawn || random.u8(..10) < share);
    let actions: Vec<_> = chosen.flat_map(|(action, weight)| vec![action; weight]).collect();
    let mut run = Run::new(seed, plan, random);
    (0..plan.population * 2 / 3).for_each(|_| run.act(Action::Spawn));
    (0..2).for_each(|account| run.join(account));
    // A later write would mend what went wrong, so there are several short storms.
    for _ in 0..3 {
        for _ in 0..40 {
            for _ in 0..run.random.u8(..10) {
                let action = *run.random.choice(&actions).unwrap();
                run.act(action);
            }
            disturb(&mut run, plan.has_outages);
            run.step();
        }
        run.settle();
    }
    check_that_owners_are_heard(&mut run);
    check_that_handles_survive(&mut run);
}

fn disturb(run: &mut Run, has_outages: bool) {
    match run.random.u8(..120) {
        // An account that is in already is replaced.
        0 | 1 => {
            let account = run.random.u8(..3);
            run.join(account);
        }
        2..6 if has_outages => {
            let links = run.game.network().links();
            let link = links[links.len() - 1 - run.random.usize(..links.len().min(3))];
            run.trace.push(format!("{link:?} is cut"));
            run.game.network().cut(link);
        }
        6 if has_outages => {
            let is_crash = run.random.bool();
            run.restart(is_crash);
        }
        7 => {
            if let Some(index) = run.random.choice(run.clients()) {
                run.trace.push(format!("player {index} leaves"));
                run.game.commands(run.players[index].peer, |commands| commands.close_world());
            }
        }
        _ => {}
    }
}

/// Clients would be equal to a server that refused every write, too.
fn check_that_owners_are_heard(run: &mut Run) {
    let mut written = Vec::new();
    for index in run.clients() {
        let peer = run.players[index].peer;
        for (tag, copy) in copies(&mut run.game[peer]) {
            let mut entity = run.game[peer].entity_mut(copy);
            if let (true, Some(mut input)) = (entity.contains::<Owned>(), entity.get_mut::<Input>())
            {
                (input.aim, input.speed, input.mood) = (tag + 1, tag * 3 + 1, tag + 2);
                run.players[index].permits.grant(tag, numbers(entity.as_readonly()));
                written.push(tag);
            }
        }
    }
    if !written.is_empty() {
        run.settle();
    }
    let world = &mut run.game[run.server];
    for (&Label { tag, .. }, input) in world.query::<(&Label, &Input)>().iter(world) {
        if written.contains(&tag) {
            assert_eq!((input.aim, input.speed, input.mood), (tag + 1, tag * 3, tag + 2));
        }
    }
}

fn check_that_handles_survive(run: &mut Run) {
    // A player's entity is away while its client is, and so are its descendants.
    let (all, world) = (run.game.all::<Label>(run.server), &run.game[run.server]);
    let parent = |entity: &Entity| world.get::<ChildOf>(*entity).map(ChildOf::parent);
    let stays = |&entity: &Entity| {
        std::iter::successors(Some(entity), parent)
            .all(|above| world.get::<Avatar>(above).is_none())
    };
    let tags =
        all.into_iter().filter(stays).map(|entity| run.game.get::<Label>(run.server, entity).tag);
    let tags: Vec<_> = tags.collect();
    let peers = Vec::from_iter(run.clients().into_iter().map(|index| run.players[index].peer));
    let before = Vec::from_iter(peers.iter().map(|&peer| copies(&mut run.game[peer])));
    match run.random.bool() {
        true => run.restart(false),
        false => {
            run.game.network().links().into_iter().for_each(|link| run.game.network().cut(link))
        }
    }
    run.settle();
    for (peer, before) in peers.into_iter().zip(before) {
        for (tag, copy) in copies(&mut run.game[peer]) {
            let old = before.get(&tag).filter(|_| tags.contains(&tag));
            assert!(old.is_none_or(|&old| old == copy), "#{tag} was {old:?}, and is {copy}");
        }
    }
}

/// `EVERSTATE_FIRST_SEED` skips the seeds before it.
#[test]
fn each_client_ends_equal_to_its_view_and_never_has_more() {
    let first = std::env::var("EVERSTATE_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let fails = |&seed: &u64| {
        println!("seed {seed}");
        panic::catch_unwind(|| play(seed)).is_err()
    };
    let failed: Vec<_> = (first..first + seeds()).filter(fails).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
