//! When a hook runs, and what it is told.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bevy_app::App;
use bevy_ecs::{
    error::{FallbackErrorHandler, ignore},
    prelude::*,
    system::RunSystemOnce,
};
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction, Peer, TestGame},
};

use crate::fixture::{Chest, Disk, Log, Look, Tag, chest, game_with, log};

#[derive(Value, Default, Debug)]
struct Lock {
    code: u32,
}

#[derive(Component, Stateful, Default)]
struct Door {
    #[sync(event = Opened(old, new))]
    open: bool,
    #[sync(event = Rekeyed(old, new))]
    lock: Lock,
}

#[derive(Component, Stateful, Default, Clone)]
struct Hero {
    #[sync(hook = on_hp)]
    hp: u32,
    #[sync(hook = on_max_hp)]
    max_hp: u32,
    #[persist]
    #[sync(hook = on_gold)]
    gold: u32,
    #[sync(hook = on_speed)]
    speed: f32,
    #[persist(hook = on_renown)]
    renown: u32,
    #[persist]
    #[sync(event = MountChanged(old, new))]
    mount: Option<Entity>,
    calls: Vec<String>,
}

impl Hero {
    fn on_hp(&mut self) {
        self.calls.push(format!("hp {}/{}", self.hp, self.max_hp));
    }

    fn on_max_hp(&mut self) {
        self.calls.push(format!("max_hp {}/{}", self.hp, self.max_hp));
    }

    fn on_gold(&mut self, old: u32, new: u32) {
        self.calls.push(format!("gold {old} {new}"));
        assert_ne!(new, 13, "an unlucky hook");
        self.gold = new.min(100);
    }

    fn on_speed(&mut self, new: f32) {
        self.calls.push(format!("speed {new}"));
    }

    fn on_renown(&mut self, new: u32, cause: Cause) {
        self.calls.push(format!("renown {new} {cause:?}"));
    }
}

fn install(app: &mut App) {
    app.track::<Door>().track::<Hero>();
    log(app, |hook: &Opened| format!("({}, {})", hook.old, hook.new));
    log(app, |hook: &Rekeyed| format!("({}, {})", hook.old.code, hook.new.code));
    log(app, |hook: &MountChanged| {
        format!("{:?} {} {}", hook.cause, hook.old.is_some(), hook.new.is_some())
    });
}

/// A host and a client that both have a hero, and have no calls yet.
fn with_hero(hero: Hero) -> (TestGame, [Peer; 2], Entity) {
    let mut game = game_with(1, install);
    let peers = [game.serve(WorldSetup::host()), game.join("a")];
    let entity = game[peers[0]].spawn((hero, Replicated)).id();
    game.run(2);
    take_calls(&mut game, peers[1]);
    (game, peers, entity)
}

fn take_calls(game: &mut TestGame, peer: Peer) -> Vec<String> {
    let entity = game.single::<Hero>(peer);
    std::mem::take(&mut game.edit::<Hero>(peer, entity).calls)
}

fn with_setters(game: &mut TestGame, peer: Peer, set: fn(&mut Hero, &mut Hooks, Entity)) {
    let system = move |mut hero: Single<(Entity, &mut Hero)>, mut hooks: Hooks| {
        let entity = hero.0;
        set(&mut hero.1, &mut hooks, entity);
    };
    game[peer].run_system_once(system).unwrap();
}

#[test]
fn a_host_and_a_client_see_the_same_old_and_new_values() {
    let mut game = game_with(1, install);
    let (host, client) = (game.serve(WorldSetup::host()), game.join("a"));
    let door = game[host].spawn((Door { open: false, lock: Lock { code: 1 } }, Replicated)).id();
    game.run(2);
    assert_eq!(game.take_log(client), ["(0, 1)"]);

    game.edit::<Door>(host, door).open = true;
    game.step();
    game.edit::<Door>(host, door).lock.code = 2;
    game.run(30);
    assert_eq!([game.take_log(host), game.take_log(client)], [["(false, true)", "(1, 2)"]; 2]);
}

#[test]
fn hooks_run_in_declaration_order_after_the_whole_update() {
    let (mut game, peers, hero) = with_hero(Hero::default());
    game.edit::<Hero>(peers[0], hero).max_hp = 50;
    game.edit::<Hero>(peers[0], hero).hp = 40;
    game.run(2);
    assert_eq!(peers.map(|peer| take_calls(&mut game, peer)), [["hp 40/50", "max_hp 40/50"]; 2]);
}

#[test]
fn duplicates_and_lost_acknowledgements_run_a_hook_once() {
    let (mut game, [host, client], hero) = with_hero(Hero { gold: 5, ..Hero::default() });
    game.network().set_conditions(Conditions::default().duplication(1.0));
    game.network().set_conditions_towards(Direction::ToServer, Conditions::default().loss(1.0));
    game.network().record();
    game.edit::<Hero>(host, hero).gold = 9;
    game.run(20);
    let sent = game
        .network()
        .record()
        .iter()
        .filter(|packet| packet.direction == Direction::ToClient)
        .count();
    assert!(sent > 1, "the update was never sent again");
    game.network().set_conditions(Conditions::default().duplication(1.0));
    game.run(30);
    assert_eq!(take_calls(&mut game, client), ["gold 5 9"]);
}

#[test]
fn plain_assignments_give_one_call_at_the_sweep() {
    let (mut game, [host, _], hero) = with_hero(Hero::default());
    for gold in [1, 2, 3] {
        game.edit::<Hero>(host, hero).gold = gold;
    }
    assert_eq!(take_calls(&mut game, host), [""; 0]);
    game.run(3);
    assert_eq!(take_calls(&mut game, host), ["gold 0 3"]);
}

#[test]
fn a_setter_has_run_its_hook_when_it_returns() {
    let (mut game, [host, client], _) = with_hero(Hero::default());
    with_setters(&mut game, host, |hero, hooks, entity| {
        hero.gold = 1;
        hero.set_gold(2, hooks.of(entity));
        assert_eq!(hero.calls, ["gold 0 2"]);
        hero.set_gold(2, hooks.of(entity));
        hero.set_gold(3, hooks.of(entity));
        hero.gold = 4;
    });
    game.run(3);
    assert_eq!(take_calls(&mut game, host), ["gold 0 2", "gold 2 3", "gold 3 4"]);
    assert_eq!(take_calls(&mut game, client), ["gold 0 4"]);
}

#[test]
fn an_assignment_after_a_setter_is_not_swallowed_by_its_event() {
    let mut game = game_with(1, install);
    let host = game.serve(WorldSetup::host());
    game[host].spawn((Door::default(), Replicated));
    game.step();
    let system = |door: Single<(Entity, &mut Door)>, mut hooks: Hooks| {
        let (entity, mut door) = door.into_inner();
        door.set_lock(Lock { code: 1 }, hooks.of(entity));
        door.set_lock(Lock { code: 2 }, hooks.of(entity));
        door.lock.code = 3;
    };
    game[host].run_system_once(system).unwrap();
    game.run(3);
    assert_eq!(game.take_log(host), ["(0, 1)", "(1, 2)", "(2, 3)"]);
}

#[test]
fn a_hook_that_sets_its_own_field_does_not_run_again() {
    let (mut game, [host, client], hero) = with_hero(Hero::default());
    game.edit::<Hero>(host, hero).gold = 500;
    game.run(5);
    assert_eq!(take_calls(&mut game, host), ["gold 0 500"]);
    assert_eq!([host, client].map(|peer| game.only::<Hero>(peer).gold), [100; 2]);
}

#[test]
fn a_listener_that_sets_its_own_field_is_not_told_again() {
    let mut game = game_with(1, |app| {
        install(app);
        app.add_observer(|on: On<Rekeyed>, mut doors: Query<&mut Door>, mut hooks: Hooks| {
            let mut door = doors.get_mut(on.entity).unwrap();
            door.set_lock(Lock { code: on.new.code + 1 }, hooks.of(on.entity));
            door.lock.code += 1;
            door.set_open(true, hooks.of(on.entity));
        });
    });
    let host = game.serve(WorldSetup::host());
    let door = game[host].spawn((Door::default(), Replicated)).id();
    game.step();
    game.edit::<Door>(host, door).lock.code = 5;
    game.run(5);
    assert_eq!(game.take_log(host), ["(0, 5)", "(false, true)"]);
    assert_eq!(game.get::<Door>(host, door).lock.code, 7);
}

#[test]
fn a_panic_in_a_hook_does_not_silence_it() {
    let (mut game, [host, _], hero) = with_hero(Hero::default());
    let unlucky =
        || with_setters(&mut game, host, |hero, hooks, entity| hero.set_gold(13, hooks.of(entity)));
    assert!(catch_unwind(AssertUnwindSafe(unlucky)).is_err());
    game.edit::<Hero>(host, hero).gold = 14;
    game.run(2);
    assert_eq!(take_calls(&mut game, host), ["gold 0 13", "gold 13 14"]);
}

#[test]
fn a_panic_at_the_sweep_leaves_the_other_hooks_due() {
    let (mut game, [host, _], hero) = with_hero(Hero::default());
    game[host].insert_resource(FallbackErrorHandler(ignore));
    *game.edit::<Hero>(host, hero) = Hero { gold: 13, speed: 1.0, ..Hero::default() };
    game.network().set_conditions(Conditions::default().loss(1.0));
    game.run(2);
    game.edit::<Hero>(host, hero).gold = 14;
    game.run(2);
    assert_eq!(take_calls(&mut game, host), ["gold 0 13", "speed 1", "gold 13 14"]);
}

#[test]
fn a_panic_in_a_listener_does_not_silence_it() {
    let mut game = game_with(1, |app| {
        app.track::<Door>().add_observer(|on: On<Rekeyed>, mut log: ResMut<Log>| {
            log.0.push(on.new.code.to_string());
            assert_ne!(on.new.code, 13, "an unlucky listener");
        });
    });
    let host = game.serve(WorldSetup::host());
    game[host].spawn((Door::default(), Replicated));
    game.step();
    let mut set = |code| {
        let system = move |mut door: Single<(Entity, &mut Door)>, mut hooks: Hooks| {
            let entity = door.0;
            door.1.set_lock(Lock { code }, hooks.of(entity));
        };
        catch_unwind(AssertUnwindSafe(|| game[host].run_system_once(system).unwrap())).is_ok()
    };
    assert_eq!([set(13), set(14)], [false, true]);
    assert_eq!(game.take_log(host), ["13", "14"]);
}

#[test]
fn equal_floats_run_no_hook_and_still_replicate_exactly() {
    let (mut game, peers, hero) = with_hero(Hero::default());
    for speed in [-0.0, f32::NAN, -f32::NAN] {
        game.edit::<Hero>(peers[0], hero).speed = speed;
        game.run(2);
        assert_eq!(game.only::<Hero>(peers[1]).speed.to_bits(), speed.to_bits());
    }
    assert_eq!(peers.map(|peer| take_calls(&mut game, peer)), [["speed NaN"]; 2]);
}

#[test]
fn a_field_that_is_only_saved_can_tell_a_restore_from_a_set() {
    let (mut game, disk) = (game_with(1, install), Disk::default());
    let host = game.serve(disk.under(WorldSetup::host()));
    let hero = game[host].spawn((Hero::default(), Persistent)).id();
    game.step();
    game.edit::<Hero>(host, hero).renown = 7;
    game.step();
    assert_eq!(take_calls(&mut game, host), ["renown 7 Set"]);
    let server = game.restart(host, &disk);
    assert_eq!(take_calls(&mut game, server), ["renown 7 Restore"]);
}

#[test]
fn a_reference_hook_runs_when_its_target_leaves_arrives_and_dies() {
    let (mut game, disk) = (game_with(1, install), Disk::default());
    let peers @ [host, _] = [game.serve(disk.under(WorldSetup::host())), game.join("a")];
    let horse = game[host].spawn((Tag(1), Persistent, Replicated)).id();
    game[host].spawn((Hero { mount: Some(horse), ..Hero::default() }, Replicated));
    let mut logs = |act: &dyn Fn(&mut TestGame)| {
        act(&mut game);
        game.run(3);
        peers.map(|peer| game.take_log(peer).join(", "))
    };
    assert_eq!(logs(&|_| {}), ["", "Spawn false true"]);
    assert_eq!(logs(&|game| game.unload(host, horse)), ["Target true true"; 2]);
    let load = |game: &mut TestGame| {
        let key = game.everstate(host).key(horse).unwrap();
        game.commands(host, |commands| commands.load(key));
    };
    assert_eq!(logs(&load), ["Target true true"; 2]);
    assert_eq!(
        logs(&|game| _ = game[host].despawn(horse)),
        ["Target true true", "Update true false"]
    );
}

#[test]
fn what_a_hook_writes_belongs_to_the_next_cut() {
    let disk = Disk::default();
    let mut game = game_with(1, |app| {
        install(app);
        app.add_observer(
            |on: On<Opened>,
             mut hero: Single<(Entity, &mut Hero)>,
             mut chest: Single<&mut Chest>,
             mut hooks: Hooks| {
                let entity = hero.0;
                hero.1.set_gold(u32::from(on.new) * 10, hooks.of(entity));
                chest.coins -= 10;
            },
        );
    });
    let host = game.serve(disk.under(WorldSetup::host()));
    let door = game[host].spawn((Door::default(), Replicated)).id();
    game[host].spawn((Hero::default(), Persistent));
    game[host].spawn((chest(10), Persistent));
    game.save(host);

    let saved = |disk: &Disk| {
        ["Hero.gold", "Chest.coins"].map(|name| {
            disk.records()
                .iter()
                .find_map(|record| Some(everstate_bevy::blob::entry(&record.state, name)?[0]))
                .unwrap()
        })
    };
    game.edit::<Door>(host, door).open = true;
    game.save(host);
    assert_eq!(saved(&disk), [0, 10]);
    game.save(host);
    assert_eq!(saved(&disk), [10, 0]);
}
