//! Opening, hosting, joining and closing at run time.

mod founding;

use std::time::Duration;

use bevy_app::{App, AppExit, Last, Update};
use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, testing::TestGame};

use crate::fixture::{Chest, Disk, Log, Look, Tag, chest, game_with, log};

fn game() -> TestGame {
    game_with(1, |app| {
        app.add_observer(|_: On<NewWorld>, mut commands: Commands| {
            _ = commands.spawn((chest(10), Persistent, Replicated))
        });
        log(app, |_: &NewWorld| "new".to_owned());
        log(app, |opened: &WorldOpened| format!("opened {}", opened.restored));
        log(app, |closed: &WorldClosed| {
            format!("closed {:?}", closed.error.as_ref().map(ToString::to_string))
        });
    })
}

#[test]
fn the_status_goes_round_and_a_world_is_new_only_once() {
    let (mut game, disk) = (game(), Disk::default());
    let app = game.add();
    for expected in [&["new", "opened 0", "closed None"][..], &["opened 1", "closed None"]] {
        let setup = game.serving(disk.under(WorldSetup::host()));
        game.commands(app, |commands| commands.open_world(setup));
        assert_eq!(
            (game.everstate(app).status(), game.everstate(app).role()),
            (Status::Opening, Some(Role::Host))
        );
        game.step();
        assert_eq!(
            (game.everstate(app).status(), game.only::<Chest>(app)),
            (Status::Open, chest(10))
        );
        game.commands(app, |commands| commands.close_world());
        assert_eq!(game.everstate(app).status(), Status::Closing);
        game.run(3);
        assert_eq!(
            (game.everstate(app).status(), game.everstate(app).role()),
            (Status::Closed, None)
        );
        assert_eq!(game.take_log(app), expected);
    }
}

#[test]
fn clearing_the_world_right_after_closing_deletes_nothing() {
    let (mut game, disk) = (game(), Disk::default());
    let host = game.serve(disk.under(WorldSetup::host()));
    let entity = game.single::<Chest>(host);
    game.save(host);
    game.edit::<Chest>(host, entity).coins = 11;
    game.commands(host, |commands| {
        commands.close_world();
        commands.entity(entity).despawn();
    });
    game.run(3);
    game.open(host, game.serving(disk.server()));
    assert_eq!(game.only::<Chest>(host), chest(11));
}

#[test]
fn opening_another_world_saves_the_first_and_mixes_nothing() {
    let (mut game, disks) = (game(), [Disk::default(), Disk::default()]);
    let app = game.add();
    for round in 0..6 {
        game.open(app, game.serving(disks[round % 2].under(WorldSetup::host())));
        let entity = game.single::<Chest>(app);
        assert_eq!(game.get::<Chest>(app, entity).coins as usize, 10 + round / 2 * (1 + round % 2));
        game.edit::<Chest>(app, entity).coins += 1 + round as u32 % 2;
    }
    assert_eq!(disks.map(|disk| disk.records().len()), [1, 1]);
}

#[test]
fn a_client_that_goes_on_to_host_does_not_save_the_servers_world() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, app) = (game.serve(WorldSetup::server()), game.join("a"));
    game[server].spawn((Tag(1), Replicated));
    game.step();
    game.close(server);
    game.step();
    assert_eq!(game.take_log(app), ["opened 0", "closed Some(\"the server has closed\")"]);
    assert_eq!(game.all::<Detached>(app).len(), 2);

    game.open(app, game.serving(disk.under(WorldSetup::host())));
    game.open(server, game.joining());
    game.save(app);
    assert_eq!([app, server].map(|peer| game.all::<Replicated>(peer).len()), [1, 1]);
    assert_eq!(disk.records().len(), 1);
}

#[test]
fn a_world_that_cannot_open_says_why_and_leaves_the_store_new() {
    let (mut game, disk) = (game(), Disk::default());
    disk.faults.set_failing(true);
    let app = game.serve(disk.server());
    disk.faults.set_failing(false);
    game.open(
        app,
        disk.server().listen_with(|| Err::<everstate_bevy::testing::Endpoint, _>("no port".into())),
    );
    game.open(app, game.serving(disk.server()));
    let failure = "closed Some(\"the store is failing, as the test asked\")";
    assert_eq!(game.take_log(app), [failure, "closed Some(\"no port\")", "new", "opened 0"]);
}

#[test]
fn a_world_can_close_while_it_opens_or_from_inside_any_event() {
    fn closing_on<E: EventPattern>() {
        let (mut first, disk) = (game(), Disk::default());
        let server = first.serve(disk.server());
        first[server].spawn((chest(20), Persistent));
        first.close(server);

        let app = first.add();
        first.app(app).add_observer(|_: On<E>, mut commands: Commands| commands.close_world());
        first.open(app, first.serving(disk.under(WorldSetup::host())));
        first.until(|game| game.everstate(app).status() == Status::Closed);
        let server = first.serve(disk.server());
        assert_eq!(first.coins(server), 30);
    }
    closing_on::<Add<Chest>>();
    closing_on::<StartServer>();
    closing_on::<WorldOpened>();
    closing_on::<ClientConnected>();

    let (mut game, disk) = (game(), Disk::default());
    let app = game.add();
    game.commands(app, |commands| {
        commands.open_world(disk.server());
        commands.close_world();
    });
    game.run(3);
    assert_eq!((game.take_log(app), disk.records()), (vec!["closed None".to_owned()], vec![]));
}

#[test]
fn ticks_come_at_the_rate_that_the_game_sets() {
    let mut game = game_with(1, |app| {
        app.add_systems(Update, (|mut log: ResMut<Log>| log.0.push(String::new())).run_if(on_tick));
    });
    let app = game.add();
    for (rate, expected) in [(10.0, 100), (20.0, 200), (30.0, 300), (f64::INFINITY, 300)] {
        game.open(app, game.serving(WorldSetup::server().tick_rate(rate)));
        game.take_log(app);
        game.run(300);
        assert_eq!(game.take_log(app).len(), expected, "at {rate}");
    }
}

fn exiting(disk: &Disk) -> App {
    let mut app = crate::fixture::explicit_app();
    app.add_plugins(disk.server().closing_time(Duration::from_secs(2))).track::<Chest>();
    let exit = |mut commands: Commands, mut exit: MessageWriter<AppExit>| {
        commands.spawn((chest(1), Persistent));
        exit.write(AppExit::Success);
    };
    app.add_systems(Last, exit.after(EverstateSystems::Tick).run_if(has_authority));
    app.add_plugins(bevy_app::ScheduleRunnerPlugin::default());
    app
}

#[test]
fn an_exit_waits_for_the_last_checkpoint() {
    let disk = Disk::default();
    assert_eq!((exiting(&disk).run(), disk.records().len()), (AppExit::Success, 1));
}

#[test]
fn an_exit_is_an_error_if_the_last_checkpoint_fails_or_the_world_never_opens() {
    let disk = Disk::default();
    let (mut app, faults) = (exiting(&disk), disk.faults.clone());
    app.add_observer(move |_: On<WorldOpened>| faults.set_failing(true));
    assert!(app.run().is_error());
    assert!(exiting(&disk).run().is_error());
}

#[test]
fn a_game_that_always_reopens_can_still_exit() {
    let disk = Disk::default();
    let (mut app, setup) = (exiting(&disk), disk.server());
    app.add_observer(move |_: On<WorldClosed>, mut commands: Commands| {
        commands.open_world(setup.clone())
    });
    assert_eq!(app.run(), AppExit::Success);
}

#[test]
fn a_ticket_taken_while_closing_is_covered_by_the_last_checkpoint() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    game.commands(server, |commands| commands.close_world());
    let ticket = game.everstate(server).checkpoint();
    assert!(!game.everstate(server).is_saved(ticket));
    game.run(3);
    assert!(game.everstate(server).is_saved(ticket));
}

#[test]
fn a_panic_in_a_stop_event_does_not_turn_the_clearing_into_deletes() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    game.save(server);
    game[server].insert_resource(bevy_ecs::error::FallbackErrorHandler(bevy_ecs::error::ignore));
    game.app(server).add_observer(|on: On<StopServer>| assert!(on.is_destroyed));
    let entity = game.single::<Chest>(server);
    game.commands(server, |commands| {
        commands.close_world();
        commands.entity(entity).despawn();
    });
    game.run(60);
    assert_eq!((game.everstate(server).status(), disk.records().len()), (Status::Closed, 1));
}

#[test]
fn what_is_spawned_into_a_closing_world_is_no_part_of_the_next() {
    let (mut game, first, second) = (game_with(1, |_| {}), Disk::default(), Disk::default());
    let host = game.serve(first.under(WorldSetup::host()));
    game.commands(host, |commands| {
        commands.close_world();
        commands.spawn((chest(3), Persistent));
    });
    game.run(60);
    game.open(host, game.serving(second.under(WorldSetup::host())));
    game.save(host);
    assert_eq!(second.records().len(), 0);
}
