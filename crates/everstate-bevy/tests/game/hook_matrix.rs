//! Where a hook runs: every cell of the matrix, for every kind of hook, through real apps.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::{prelude::*, system::RunSystemOnce};
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};

use crate::fixture::{Disk, Log, Look, game_with, log};

/// A component with all six kinds of hook, under one choice of flags.
trait Probe: Component<Mutability = bevy_ecs::component::Mutable> + Default {
    fn install(app: &mut App);
    fn assign(&mut self, value: u32);
    fn set(&mut self, value: u32, hooks: &mut Hooks, entity: Entity);
    fn calls(&mut self) -> &mut Vec<String>;
}

macro_rules! probe {
    ($module:ident $(, $flag:ident)*) => {
        mod $module {
            use super::*;

            #[derive(Component, Stateful, Default)]
            #[persist]
            #[sync(from = owner)]
            pub(super) struct Flagged {
                #[sync(hook = none $(, $flag)*)]
                a: u32,
                #[sync(hook = one $(, $flag)*)]
                b: u32,
                #[sync(hook = two $(, $flag)*)]
                c: u32,
                #[sync(event = Nothing $(, $flag)*)]
                d: u32,
                #[sync(event = One(new) $(, $flag)*)]
                e: u32,
                #[sync(event = Two(old, new) $(, $flag)*)]
                f: u32,
                calls: Calls,
            }

            impl Flagged {
                fn none(&mut self) {
                    self.calls.0.push(format!("method() sees {}", self.a));
                }

                fn one(&mut self, new: u32) {
                    self.calls.0.push(format!("method({new})"));
                }

                fn two(&mut self, old: u32, new: u32, cause: Cause) {
                    self.calls.0.push(format!("method({old}, {new}) {cause:?}"));
                }
            }

            impl Probe for Flagged {
                fn install(app: &mut App) {
                    app.track::<Self>();
                    log(app, |_: &Nothing| "event()".to_owned());
                    log(app, |event: &One| format!("event({})", event.new));
                    log(app, |event: &Two| format!("event({}, {}) {:?}", event.old, event.new, event.cause));
                }

                fn assign(&mut self, value: u32) {
                    [self.a, self.b, self.c, self.d, self.e, self.f] = [value; 6];
                }

                fn set(&mut self, value: u32, hooks: &mut Hooks, entity: Entity) {
                    self.set_a(value, hooks.of(entity));
                    self.set_b(value, hooks.of(entity));
                    self.set_c(value, hooks.of(entity));
                    self.set_d(value, hooks.of(entity));
                    self.set_e(value, hooks.of(entity));
                    self.set_f(value, hooks.of(entity));
                }

                fn calls(&mut self) -> &mut Vec<String> {
                    &mut self.calls.0
                }
            }
        }
    };
}

#[derive(Value, Default)]
struct Calls(#[value(skip)] Vec<String>);

probe!(no_flag);
probe!(on_owner, on_owner);
probe!(on_server, on_server);
probe!(both, on_owner, on_server);

fn all_six(old: u32, new: u32, cause: Cause) -> Vec<String> {
    vec![
        format!("method() sees {new}"),
        format!("method({new})"),
        format!("method({old}, {new}) {cause:?}"),
        "event()".to_owned(),
        format!("event({new})"),
        format!("event({old}, {new}) {cause:?}"),
    ]
}

fn holding<P: Probe>(value: u32) -> P {
    let mut probe = P::default();
    probe.assign(value);
    probe
}

fn take_calls<P: Probe>(game: &mut TestGame, peer: Peer) -> Vec<String> {
    let entity = game.single::<P>(peer);
    let mut calls = std::mem::take(game.edit::<P>(peer, entity).calls());
    calls.extend(game.take_log(peer));
    calls
}

fn write<P: Probe>(game: &mut TestGame, peer: Peer, uses_setters: bool) {
    let system = move |probe: Single<(Entity, &mut P)>, mut hooks: Hooks| {
        let (entity, mut probe) = probe.into_inner();
        match uses_setters {
            true => probe.set(2, &mut hooks, entity),
            false => probe.assign(2),
        }
    };
    game[peer].run_system_once(system).unwrap();
}

/// Plays one cell, and gives the calls on its peer along with those that a running hook would give.
fn play<P: Probe>(peer: &str, cause: &str, uses_setters: bool) -> (Vec<String>, Vec<String>) {
    let mut game = game_with(1, P::install);
    let is_hosted = peer.starts_with("host") || peer == "not_spawned";
    let server = game.serve(if is_hosted { WorldSetup::host() } else { WorldSetup::server() });
    let (owner, observer) = (game.join("owner"), game.join("observer"));
    let owner_id =
        if peer == "host_owner" { ClientId::LOCAL } else { game.client_id(server, "owner") };
    let watched = match peer {
        "owner_client" => owner,
        "observer_client" => observer,
        _ => server,
    };
    game[server].spawn((holding::<P>(1), Replicated, Owner(owner_id)));

    if peer == "not_spawned" && cause == "local_set" {
        write::<P>(&mut game, server, uses_setters);
        game.run(3);
        return (take_calls::<P>(&mut game, server), all_six(1, 2, Cause::Set));
    }
    if peer == "not_spawned" {
        game.network().set_conditions(Conditions::default().message_delay(Duration::from_secs(9)));
        game.step();
        write::<P>(&mut game, server, uses_setters);
        game.run(30);
        assert_eq!(game.all::<P>(observer), []);
        return (
            std::mem::take(&mut game[observer].resource_mut::<Log>().0),
            all_six(1, 2, Cause::Update),
        );
    }

    game.run(3);
    let at_spawn = take_calls::<P>(&mut game, watched);
    let (writer, cause) = match cause {
        "spawn_received" => return (at_spawn, all_six(0, 1, Cause::Spawn)),
        "local_set" => (watched, Cause::Set),
        _ if watched == server => (owner, Cause::Update),
        _ => (server, Cause::Update),
    };
    write::<P>(&mut game, writer, uses_setters);
    if uses_setters && writer == watched {
        let at_once = take_calls::<P>(&mut game, watched);
        game.run(30);
        assert_eq!(
            take_calls::<P>(&mut game, watched),
            [""; 0],
            "a setter's change ran a hook again"
        );
        return (at_once, all_six(1, 2, cause));
    }
    game.run(30);
    (take_calls::<P>(&mut game, watched), all_six(1, 2, cause))
}

#[test]
fn each_hook_runs_exactly_where_the_matrix_says() {
    let cells: Vec<_> = include_str!("../vectors/hook-matrix.csv").lines().skip(1).collect();
    assert_eq!(cells.len(), 60);
    for cell in cells {
        let [peer, cause, on_owner, on_server, runs] = cell.split(',').collect::<Vec<_>>()[..]
        else {
            panic!("{cell} does not have five columns");
        };
        let play = match (on_owner.parse().unwrap(), on_server.parse().unwrap()) {
            (false, false) => play::<no_flag::Flagged>,
            (true, false) => play::<on_owner::Flagged>,
            (false, true) => play::<on_server::Flagged>,
            (true, true) => play::<both::Flagged>,
        };
        for uses_setters in [false, true] {
            let (calls, if_it_runs) = play(peer, cause, uses_setters);
            let expected = if runs.parse().unwrap() { if_it_runs } else { Vec::new() };
            assert_eq!(calls, expected, "{cell}, with setters: {uses_setters}");
        }
    }
}

fn restore<P: Probe>(setup: WorldSetup) {
    let (mut game, disk) = (game_with(1, P::install), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((holding::<P>(1), Persistent));
    game.close(server);
    let server = game.serve(disk.under(setup));
    game.run(3);
    assert_eq!(take_calls::<P>(&mut game, server), all_six(0, 1, Cause::Restore));
}

#[test]
fn a_restore_runs_every_hook_on_every_authority() {
    for setup in [WorldSetup::server(), WorldSetup::host()] {
        restore::<no_flag::Flagged>(setup.clone());
        restore::<on_owner::Flagged>(setup.clone());
        restore::<on_server::Flagged>(setup.clone());
        restore::<both::Flagged>(setup);
    }
}
