//! Hooks that are told of each item of a collection.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    system::RunSystemOnce,
};
use bevy_platform::collections::{HashMap, HashSet};
use everstate_bevy::{
    ItemChange::{Changed, Inserted, Removed},
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use crate::fixture::{Disk, Look, Tag, game_with, log, seeds};

#[derive(Component, Stateful, Default, Clone)]
#[require(Persistent, Replicated)]
struct Hero {
    #[persist]
    #[sync(item_hook = on_bag)]
    bag: Vec<u32>,
    #[sync(item_event = Trained)]
    skills: HashMap<char, u8>,
    #[sync(from = owner, item_event = Marked, on_owner, on_server)]
    marks: HashSet<char>,
    #[sync(item_hook = on_party)]
    party: Vec<Entity>,
    #[sync(item_hook = on_threat)]
    threat: EntityHashMap<u8>,
    #[sync(item_hook = on_foes)]
    foes: EntityHashSet,
    /// The bag, as its hook alone has built it.
    shown: Vec<u32>,
    calls: Vec<String>,
}

impl Hero {
    fn on_bag(&mut self, change: ItemChange<usize, u32>, cause: Cause) {
        self.note(&change, change.key(), cause);
        match change {
            Inserted { key, new } => self.shown.insert(key, new),
            Removed { key, old } => assert_eq!(self.shown.remove(key), old),
            Changed { key, old, new } => {
                assert_eq!(std::mem::replace(&mut self.shown[key], new), old)
            }
            _ => unreachable!(),
        }
    }

    fn on_party(&mut self, change: &ItemChange<usize, Entity>, cause: Cause) {
        self.note(change, change.key(), cause);
    }

    fn on_threat(&mut self, change: &ItemChange<Entity, u8>, cause: Cause) {
        self.note(change, "threat", cause);
    }

    fn on_foes(&mut self, change: &ItemChange<Entity>, cause: Cause) {
        self.note(change, "foe", cause);
    }

    fn note<K, V>(
        &mut self,
        change: &ItemChange<K, V>,
        what: impl std::fmt::Display,
        cause: Cause,
    ) {
        self.calls.push(format!("{}{what} {cause:?}", sign(change)));
    }
}

fn sign<K, V>(change: &ItemChange<K, V>) -> char {
    match change {
        Inserted { .. } => '+',
        Removed { .. } => '-',
        _ => '~',
    }
}

fn line<V>(changes: &[ItemChange<char, V>], cause: Cause) -> String {
    let changes = changes.iter().flat_map(|change| [sign(change), *change.key()]);
    format!("{} {cause:?}", String::from_iter(changes))
}

fn install(app: &mut App) {
    app.track::<Hero>();
    log(app, |hook: &Trained| line(&hook.changes, hook.cause));
    log(app, |hook: &Marked| line(&hook.changes, hook.cause));
}

fn hero(game: &mut TestGame, peer: Peer) -> Mut<'_, Hero> {
    let entity = game.single::<Hero>(peer);
    game.edit(peer, entity)
}

/// What each peer's methods and observers are told in the next few ticks.
fn told<const N: usize>(game: &mut TestGame, peers: [Peer; N]) -> [String; N] {
    game.run(4);
    peers.map(|peer| {
        let calls = std::mem::take(&mut hero(game, peer).calls);
        [calls, game.take_log(peer)].concat().join(", ")
    })
}

#[test]
fn a_host_and_a_client_hear_of_each_item() {
    let mut game = game_with(1, install);
    let peers @ [host, _] = [game.serve(WorldSetup::host()), game.join("a")];
    let (bag, skills) = (vec![1, 2, 3], [('a', 1), ('b', 1)].into());
    game[host].spawn(Hero { shown: bag.clone(), bag, skills, ..Hero::default() });
    assert_eq!(told(&mut game, peers), ["", "+0 Spawn, +1 Spawn, +2 Spawn, +a+b Spawn"]);

    let mut edited = hero(&mut game, host);
    edited.bag.remove(1);
    edited.skills = [('a', 2), ('c', 1)].into();
    assert_eq!(told(&mut game, peers), ["-1 Set, -b~a+c Set", "-1 Update, -b~a+c Update"]);
}

#[test]
fn flags_add_the_owner_and_the_server() {
    let mut game = game_with(1, install);
    let peers @ [server, owner, _] =
        [game.serve(WorldSetup::server()), game.join("a"), game.join("b")];
    let client = game.client_id(server, "a");
    game[server].spawn((Hero::default(), Owner(client)));
    game.run(4);
    hero(&mut game, owner).marks.insert('x');
    assert_eq!(told(&mut game, peers), ["+x Update", "+x Set", "+x Update"]);
    hero(&mut game, server).bag.push(1);
    assert_eq!(told(&mut game, peers), ["", "+0 Update", "+0 Update"]);
}

#[test]
fn a_setter_runs_it_at_once_and_only_once() {
    let mut game = game_with(1, install);
    let host = game.serve(WorldSetup::host());
    game[host].spawn(Hero::default());
    game.step();
    let fill = |mut hero: Single<(Entity, &mut Hero)>, mut hooks: Hooks| {
        let (entity, hero) = &mut *hero;
        hero.set_bag(vec![5, 6], hooks.of(*entity));
        hero.shown.clone()
    };
    assert_eq!(game[host].run_system_once(fill).unwrap(), [5, 6]);
    assert_eq!(told(&mut game, [host]), ["+0 Set, +1 Set"]);
}

#[test]
fn a_restore_inserts_each_item() {
    let (mut game, disk) = (game_with(1, install), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn(Hero { bag: vec![5, 6], ..Hero::default() });
    let server = game.restart(server, &disk);
    assert_eq!(told(&mut game, [server]), ["+0 Restore, +1 Restore"]);
}

#[test]
fn only_the_items_whose_target_leaves_or_arrives_are_changed() {
    let (mut game, disk) = (game_with(1, install), Disk::default());
    let peers @ [host, _] = [game.serve(disk.under(WorldSetup::host())), game.join("a")];
    let party = [1, 2, 3].map(|tag| game[host].spawn((Tag(tag), Persistent, Replicated)).id());
    game[host].spawn(Hero {
        party: party.into(),
        threat: party.into_iter().zip(1..).collect(),
        foes: party.into_iter().collect(),
        ..Hero::default()
    });
    told(&mut game, peers);

    game.unload(host, party[1]);
    assert_eq!(told(&mut game, peers), ["~1 Target, ~threat Target, ~foe Target"; 2]);
    let key = game.everstate(host).key(party[1]).unwrap();
    game.commands(host, |commands| commands.load(key));
    assert_eq!(told(&mut game, peers), ["~1 Target, ~threat Target, ~foe Target"; 2]);

    // References differ only in their targets, which are not among their bytes.
    hero(&mut game, host).party.remove(0);
    assert_eq!(told(&mut game, peers), ["-0 Set", "-0 Update"]);
}

#[test]
fn a_copy_that_is_built_from_the_changes_keeps_up_on_a_bad_network() {
    for seed in 0..seeds() {
        let (mut game, mut random) = (game_with(seed, install), fastrand::Rng::with_seed(seed));
        let peers @ [host, _] = [game.serve(WorldSetup::host()), game.join("a")];
        game[host].spawn(Hero::default());
        game.run(4);
        let jitter = Duration::from_millis(80);
        game.network()
            .set_conditions(Conditions::default().loss(0.3).duplication(0.1).jitter(jitter));
        for _ in 0..60 {
            let bag = &mut hero(&mut game, host).bag;
            let start = random.usize(..=bag.len());
            let end = bag.len().min(start + random.usize(..3));
            bag.splice(start..end, (0..random.u8(..4)).map(|_| random.u32(..5)));
            game.step();
            for hero in peers.map(|peer| game.only::<Hero>(peer)) {
                assert_eq!(hero.shown, hero.bag, "seed {seed}");
            }
        }
        game.run(60);
        let [ours, theirs] = peers.map(|peer| game.only::<Hero>(peer).shown);
        assert!(!ours.is_empty() && ours == theirs, "seed {seed}");
    }
}
