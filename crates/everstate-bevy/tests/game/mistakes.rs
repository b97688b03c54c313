//! Mistakes that would otherwise be silent are each logged once.

use std::{cell::RefCell, fmt::Debug, sync::Once};

use bevy_ecs::prelude::*;
use bevy_log::{
    tracing::{self, Subscriber, field::Field, level_filters::LevelFilter},
    tracing_subscriber::{self, Layer, layer::Context, prelude::*},
};
use everstate_bevy::{prelude::*, testing::TestGame};

use crate::fixture::explicit_game;
use crate::fixture::{Disk, Look, Tag, game, game_with};

#[derive(Value, NetMessage)]
struct Wave;

#[derive(Value, NetMessage)]
#[net(reply = bool)]
struct Ask;

thread_local! {
    static WARNINGS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

struct Recorder;

impl<S: Subscriber> Layer<S> for Recorder {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        WARNINGS.with_borrow_mut(|warnings| {
            if let Some(warnings) = warnings {
                event.record(&mut |_: &Field, text: &dyn Debug| warnings.push(format!("{text:?}")));
            }
        });
    }
}

/// Those of the next ten steps. The subscriber is global, since one for this thread alone would miss
/// a warning that another test has reached first.
fn warnings(game: &mut TestGame) -> Vec<String> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let subscriber = tracing_subscriber::registry().with(LevelFilter::WARN).with(Recorder);
        tracing::subscriber::set_global_default(subscriber).unwrap();
    });
    WARNINGS.set(Some(Vec::new()));
    game.run(10);
    WARNINGS.take().unwrap()
}

#[test]
fn a_viewer_that_comes_with_no_owner_is_warned_of_once() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let owner = Owner(game.client_id(server, "a"));
    let camera = game[server].spawn((Tag(1), Viewer, owner)).id();
    game[server].spawn((Tag(2), Viewer, Persistent));
    assert_eq!(warnings(&mut game), [""; 0]);
    game.commands(client, |commands| commands.close_world());
    assert_eq!(warnings(&mut game), [""; 0]);
    assert!(game[server].get::<Owner>(camera).is_none());

    let stray = game[server].spawn((Tag(3), Viewer)).id();
    let warning = format!("{stray} is a `Viewer` with no `Owner`, so no client sees from it");
    assert_eq!(warnings(&mut game), [warning]);
    game[server].spawn((Tag(4), Viewer));
    assert_eq!(warnings(&mut game), [""; 0]);
}

fn exchange(is_observed: bool) -> Vec<String> {
    let mut game = game_with(1, move |app| {
        app.track_message::<Wave>().track_message::<Ask>();
        if is_observed {
            app.add_observer(|_: On<FromClient<Wave>>| {})
                .add_observer(|_: On<FromClient<Ask>>| {})
                .add_observer(|_: On<FromServer<Ask>>| {});
        }
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    for (peer, to) in [(server, To::Everyone), (client, To::Server)].repeat(2) {
        game.commands(peer, |commands| {
            commands.send(to, Wave);
            commands.send(to, Ask);
        });
    }
    let mut warnings = warnings(&mut game);
    warnings.sort();
    warnings
}

#[test]
fn a_request_or_a_message_to_the_server_that_nothing_observes_is_warned_of_once() {
    let expected = [
        "nothing observes `FromClient<Ask>`, so each one gets no reply",
        "nothing observes `FromClient<Wave>`, so each one is dropped",
        "nothing observes `FromServer<Ask>`, so each one gets no reply",
    ];
    assert_eq!(exchange(false), expected);
    assert_eq!(exchange(true), [""; 0]);
}

#[test]
fn the_error_for_a_message_that_is_not_tracked_names_the_missing_call() {
    let mut game = game_with(1, |app| {
        app.add_systems(bevy_app::Update, |new: Query<(), Added<Tag>>, mut commands: Commands| {
            new.iter().for_each(|()| commands.send(To::Everyone, Wave));
        });
    });
    let server = game.serve(WorldSetup::server());
    game[server].spawn(Tag(1));
    let error = "Wave is not sent: it is not registered as a message; \
                 a message that is generic, or that shares its name, needs `app.track_message` on both sides";
    assert_eq!(warnings(&mut game), [error]);
}

#[test]
fn a_checkpoint_with_nowhere_to_go_is_warned_of_once() {
    let nowhere = "a checkpoint was asked for, and this world has no `store` or `file` to save to";
    for (setup, expected) in [(WorldSetup::host(), &[nowhere][..]), (Disk::default().server(), &[])]
    {
        let mut game = game();
        let server = game.serve(setup);
        for expected in [expected, &[]] {
            game.everstate(server).checkpoint();
            assert_eq!(warnings(&mut game), expected);
        }
    }
}

#[test]
fn despawning_a_whole_saved_world_is_warned_of_once() {
    let despawn = |setup, rounds: &[usize], left| {
        let mut game = game();
        let server = game.serve(setup);
        let round = |&count: &usize| {
            let all =
                Vec::from_iter((0..count).map(|_| game[server].spawn((Tag(1), Persistent)).id()));
            game.run(2);
            all.iter().skip(left).for_each(|&entity| _ = game[server].despawn(entity));
            warnings(&mut game)
        };
        Vec::from_iter(rounds.iter().flat_map(round))
    };
    let stored = || Disk::default().server();
    let warned = despawn(stored(), &[2, 5], 0);
    assert!(warned.len() == 1 && warned[0].contains("call `close_world` first"), "{warned:?}");
    assert_eq!(despawn(stored(), &[1], 0), [""; 0]);
    assert_eq!(despawn(stored(), &[5], 1), [""; 0]);
    assert_eq!(despawn(WorldSetup::server(), &[5], 0), [""; 0]);
}

#[test]
fn records_that_are_held_back_for_one_cause_share_a_line() {
    #[derive(Component, Stateful, Default)]
    #[stateful(name = "Tag")]
    struct Word(#[persist] String);

    let (disk, mut old) = (Disk::default(), game());
    let server = old.serve(disk.server());
    old[server].spawn_batch([1, 2, 3].map(|tag| (Tag(tag), Persistent)));
    old.close(server);

    let mut game = explicit_game(1, |app| _ = app.track::<Word>());
    let server = game.add();
    game.commands(server, |commands| commands.open_world(disk.server()));
    let lines = warnings(&mut game);
    assert!(lines.len() == 1 && lines[0].contains("and 2 more are held back"), "{lines:?}");
}
