//! A write that cannot be saved is undone in its tick, and all else goes on saving.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    blob,
    place::MAX_NAME_SIZE,
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Chest, Disk, Look, Player, Tag, chest,
    land::{self, Roam, walkers},
    log,
    site::{game_on_land, on_each_store},
    tags,
};

const MIB: usize = 1 << 20;

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[persist]
struct Diary {
    front: String,
    back: String,
}

#[derive(Value, Default, Debug, Clone, PartialEq)]
struct Chain(Option<Box<Chain>>);

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[persist]
#[sync]
struct Leash(Chain);

/// It cannot be written while it is odd.
#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[state(persist, write = write, read = read)]
struct Even(u8);

impl Even {
    fn write(&self, writer: &mut Writer) {
        match self.0 % 2 {
            0 => writer.write(&self.0),
            _ => writer.fail("it is odd"),
        }
    }

    fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
        reader.read().map(|number| self.0 = number)
    }
}

pub(super) fn refusals(app: &mut App) {
    app.track::<Diary>().track::<Leash>().track::<Even>();
    log(app, |refused: &WriteRefused| match &refused.cause {
        RefusalCause::TooLarge { .. } => format!("{}: too large", refused.field),
        RefusalCause::Name { error, .. } => format!("{}: {error}", refused.field),
        cause => format!("{}: {cause}", refused.field),
    });
    log(app, |failed: &SaveFailed| failed.error.to_string());
    log(app, |_: &Displaced| "displaced".into());
    app.add_observer(|closed: On<WorldClosed>| assert!(closed.error.is_none(), "{closed:?}"));
}

/// Runs a test on each kind of store, and on a world file.
pub(super) fn on_each_save(
    more: impl Fn(&mut App) + Clone + 'static,
    test: impl Fn(&mut TestGame, &dyn Fn() -> WorldSetup),
) {
    on_each_store(more.clone(), |game, site| test(game, &|| site.server()));
    eprintln!("on a file");
    let folder = tempfile::tempdir().unwrap();
    let setup = || WorldSetup::server().places(land::places()).file(folder.path().join("world"));
    test(&mut game_on_land(1, more), &setup);
}

/// Saves, crashes, and serves the same world from a new app.
pub(super) fn recover(game: &mut TestGame, server: Peer, setup: WorldSetup) -> Peer {
    game.save(server);
    game.crash(server);
    game.serve(setup)
}

fn diary(front: usize, back: usize) -> Diary {
    Diary { front: "x".repeat(front), back: "x".repeat(back) }
}

fn sizes(game: &mut TestGame, server: Peer) -> (usize, usize) {
    let diary = game.only::<Diary>(server);
    (diary.front.len(), diary.back.len())
}

#[test]
fn a_field_that_cannot_be_saved_goes_back_and_all_else_is_saved() {
    on_each_save(refusals, |game, setup| {
        let server = game.serve(setup());
        let good = (diary(1, 2), Leash::default(), Even(2));
        let entity = game[server].spawn((good.clone(), Persistent)).id();
        let other = game[server].spawn((chest(1), Persistent)).id();
        game.save(server);

        let deep = (0..129).fold(Chain(None), |inner, _| Chain(Some(inner.into())));
        game[server].entity_mut(entity).insert((diary(17 * MIB, 3), Leash(deep), Even(3)));
        game.edit::<Chest>(server, other).coins = 2;
        game.step();
        let expected = [
            "Diary.front: too large",
            "Even#state: it is odd",
            "Leash.0: it nests more than 128 levels deep",
        ];
        assert_eq!(game.take_log(server), expected);
        let check = |game: &mut TestGame, server| {
            assert_eq!((sizes(game, server), game.coins(server)), ((1, 3), 2));
            assert_eq!((game.only(server), game.only(server)), (good.1.clone(), Even(2)));
            game.run(3);
            assert_eq!(game.take_log(server), [""; 0]);
        };
        check(game, server);
        let server = recover(game, server, setup());
        check(game, server);
    });
}

#[test]
fn fields_that_do_not_fit_together_are_refused_also_after_a_load() {
    on_each_save(refusals, |game, setup| {
        let server = game.serve(setup());
        game[server].spawn((diary(15 * MIB, 0), Persistent));
        let server = recover(game, server, setup());
        let entity = game.single::<Diary>(server);
        game.edit::<Diary>(server, entity).back = "x".repeat(2 * MIB);
        game[server]
            .entity_mut(entity)
            .insert(Chest { items: vec!["x".repeat(2 * MIB)], ..chest(7) });
        game.step();
        assert_eq!(game.take_log(server), ["Chest.items: too large", "Diary.back: too large"]);
        let server = recover(game, server, setup());
        assert_eq!((sizes(game, server), game.only(server)), ((15 * MIB, 0), chest(7)));
    });
}

#[test]
fn data_that_moves_from_one_field_to_another_is_not_refused() {
    let (mut game, disk) = (game_on_land(1, refusals), Disk::default());
    let server = game.serve(disk.server());
    let entity = game[server].spawn((diary(0, 9 * MIB), Persistent)).id();
    game.step();
    *game.edit::<Diary>(server, entity) = diary(9 * MIB, 0);
    game.step();
    assert_eq!(sizes(&mut game, server), (9 * MIB, 0));

    let chest = Chest { items: vec!["x".repeat(9 * MIB)], ..chest(1) };
    game[server].entity_mut(entity).insert((diary(0, 0), chest.clone()));
    game.close(server);
    assert_eq!(game.take_log(server), [""; 0]);
    let server = game.serve(disk.server());
    assert!(game.only::<Chest>(server) == chest);
}

#[test]
fn a_component_that_a_full_entity_has_no_room_for_is_removed() {
    let (mut game, disk) = (game_on_land(1, refusals), Disk::default());
    let server = game.serve(disk.server());
    let parts: usize = (1..=256).map(|part| 4 + format!("Diary.front#{part}/256").len()).sum();
    let most = blob::MAX_SIZE - 3 - parts - 6 - (4 + "Diary.back".len() + 2);
    let entity = game[server].spawn((diary(most, 0), Persistent)).id();
    game.save(server);
    assert_eq!(disk.records()[0].state.len(), blob::MAX_SIZE);

    game[server].entity_mut(entity).insert(Tag(1));
    game.edit::<Diary>(server, entity).back.push('x');
    game.save(server);
    assert_eq!(game.take_log(server), ["Tag: too large", "Diary.back: too large"]);
    assert_eq!((tags(&mut game, server), sizes(&mut game, server)), (vec![], (most, 0)));
}

#[test]
fn what_this_build_does_not_know_counts_towards_the_limit() {
    let (mut game, disk) = (game_on_land(1, refusals), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((diary(15 * MIB, 0), chest(1), Persistent));
    game.close(server);

    let mut game = game_on_land(1, |app| log(app, |refused: &WriteRefused| refused.field.clone()));
    let server = game.serve(disk.server());
    let entity = game.single::<Chest>(server);
    game.edit::<Chest>(server, entity).items.push("x".repeat(2 * MIB));
    game.save(server);
    assert_eq!((game.take_log(server), game.only(server)), (vec!["Chest.items".into()], chest(1)));
}

#[test]
fn an_entity_has_no_limit_until_it_is_persistent() {
    let (mut game, disk) = (game_on_land(1, refusals), Disk::default());
    let server = game.serve(disk.server());
    let entity = game[server].spawn((diary(17 * MIB, 1), Replicated)).id();
    game.run(2);
    assert_eq!(sizes(&mut game, server), (17 * MIB, 1));
    game[server].entity_mut(entity).insert(Persistent);
    game.save(server);
    assert_eq!(game.take_log(server), ["Diary.front: too large"]);
    assert_eq!((sizes(&mut game, server), disk.records().len()), ((0, 1), 1));
}

#[test]
fn an_entity_with_a_refused_write_is_unloaded_deleted_and_closed_with() {
    on_each_save(refusals, |game, setup| {
        let server = game.serve(setup());
        let [unloaded, deleted, left] =
            [1, 2, 3].map(|tag| game[server].spawn((Tag(tag), diary(1, 0), Persistent)).id());
        game.save(server);
        let key = game.key(server, unloaded);
        for entity in [unloaded, deleted] {
            *game.edit::<Diary>(server, entity) = diary(17 * MIB, 2);
        }
        game.unload(server, unloaded);
        game.step();
        game[server].despawn(deleted);
        assert_eq!(tags(game, server), [3]);
        *game.edit::<Diary>(server, left) = diary(17 * MIB, 2);
        game.close(server);
        assert_eq!(game.take_log(server), ["Diary.front: too large"; 3]);

        let server = game.serve(setup());
        game.commands(server, |commands| commands.load(&key));
        game.meet(server, &key);
        assert_eq!(tags(game, server), [1, 3]);
        for entity in game.all::<Diary>(server) {
            assert_eq!(*game.get::<Diary>(server, entity), diary(1, 2));
        }
    });
}

#[test]
fn a_field_that_reading_back_does_not_mend_is_reported_once() {
    #[derive(Component, Stateful, Default)]
    #[state(persist, write = write, read = read)]
    struct Jammed(bool);

    impl Jammed {
        fn write(&self, writer: &mut Writer) {
            if self.0 {
                writer.fail("it is jammed");
            }
        }

        fn read(&mut self, _: &mut Reader) -> Result<(), ReadError> {
            Ok(())
        }
    }

    let (mut game, disk) =
        (game_on_land(1, |app| refusals(app.track::<Jammed>())), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((Jammed(true), chest(1), Persistent));
    game.run(90);
    assert_eq!(
        (game.take_log(server), disk.coins()),
        (vec!["Jammed#state: it is jammed".into()], vec![1])
    );
}

#[test]
fn an_owner_whose_write_is_refused_gets_the_last_good_value() {
    #[derive(Component, Stateful, Default, Clone)]
    #[persist]
    #[sync(from = owner)]
    struct Motto(String);

    let mut game = game_on_land(1, |app| refusals(app.track::<Motto>()));
    let (server, client) = (game.serve(Disk::default().server()), game.join("ada"));
    let (owner, full) = (Owner(game.client_id(server, "ada")), diary(16 * MIB - 20_000, 0));
    game[server].spawn((full, Motto("hi".into()), owner, Persistent, Replicated));
    game.run(3);
    let entity = game.single::<Motto>(client);
    game.edit::<Motto>(client, entity).0 = "x".repeat(20_000);
    game.run(10);
    assert_eq!(game.take_log(server), ["Motto.0: too large"]);
    assert_eq!([server, client].map(|peer| game.only::<Motto>(peer).0), ["hi"; 2]);
}

#[test]
fn a_scope_with_a_bad_name_is_saved_under_another_and_stays_private() {
    let more = |app: &mut App| {
        refusals(app);
        walkers(app);
    };
    for name in ["x".repeat(MAX_NAME_SIZE + 1), "a\0b".into()] {
        on_each_save(more, |game, setup| {
            let (server, insider, outsider) =
                (game.serve(setup()), game.join("in"), game.join("out"));
            let player = game.meet(server, "player:in");
            game[server].entity_mut(player).insert(Scope::new(&name));
            game[server].spawn((land::thing(1, land::middle(0)), Scope::new(&name)));
            game[server].spawn((Tag(2), Replicated, Scope::new(&name)));
            for _ in 0..10 {
                game.step();
                assert_eq!(tags(game, outsider), [0; 0]);
            }
            assert_eq!(tags(game, insider), [1, 2]);
            let error = Container::named(&name).check().unwrap_err();
            assert_eq!(game.take_log(server), vec![format!("scope: {error}"); 3]);
            let stored = Container::root().in_scope(&name).storable();
            assert_eq!(game.get::<Scope>(server, player).name(), stored.scope());

            game.crash(insider);
            game.crash(outsider);
            let server = recover(game, server, setup());
            let (insider, outsider) = (game.join("in"), game.join("out"));
            game.until(|game| tags(game, insider) == [1] && game.all::<Player>(server).len() == 2);
            assert_eq!(tags(game, outsider), [0; 0]);
        });
    }
}

#[test]
fn a_container_with_a_bad_name_is_saved_under_another() {
    on_each_save(refusals, |game, setup| {
        let server = game.serve(setup());
        game[server].spawn((Tag(1), Persistent, InContainer::named("a\0")));
        game.close(server);
        assert!(game.take_log(server)[0].starts_with("container: "));
        let server = game.serve(setup());
        game.pin(server, Container::named("a\0").storable());
        assert_eq!(tags(game, server), [1]);
    });
}

#[test]
fn a_scene_entity_in_a_scope_with_a_bad_name_keeps_its_state() {
    let (mut game, disk) = (game_on_land(1, refusals), Disk::default());
    // The second time, the record gives it the good name before the level's is reported.
    for (coins, refusals) in [(1, 1), (2, 0)] {
        let server = game.serve(disk.server());
        let entity = game[server].spawn((chest(1), SceneId(1), Scope::new("a\0"))).id();
        let stored = Container::root().in_scope("a\0").storable();
        game.pin(server, stored.clone());
        game.run(10);
        assert_eq!(game.get::<Scope>(server, entity).name(), stored.scope());
        assert_eq!((game.coins(server), game.take_log(server).len()), (coins, refusals));
        game.edit::<Chest>(server, entity).coins += 1;
        game.close(server);
    }
}
