//! What comes back when a world opens.

use bevy_app::Update;
use bevy_ecs::{
    entity_disabling::Disabled, lifecycle::HookContext, prelude::*, world::DeferredWorld,
};
use everstate_bevy::{
    blob,
    prelude::*,
    record::{Epoch, Record},
};

use crate::fixture::explicit_game;
use crate::fixture::{Chest, Disk, Log, Look, Tag, chest, game, game_with, log};

fn reporting(app: &mut bevy_app::App) {
    log(app, |opened: &WorldOpened| {
        let causes = opened.unreadable.iter().map(|(_, cause)| cause.to_string());
        format!("{} restored; {}", opened.restored, causes.collect::<Vec<_>>().join("; "))
    });
}

#[test]
fn state_and_references_are_in_place_before_any_system_sees_an_entity() {
    let disk = Disk::default();
    let mut game = game_with(1, |app| {
        app.add_systems(
            Update,
            |new: Query<(&Tag, &Chest), Added<Chest>>, tags: Query<&Tag>, mut log: ResMut<Log>| {
                for (tag, chest) in &new {
                    log.0.push(format!(
                        "{} has {} and knows {}",
                        tag.0,
                        chest.coins,
                        tags.get(chest.opened_by.unwrap()).unwrap().0
                    ));
                }
            },
        );
    });
    let server = game.serve(disk.server());
    let [a, b] = [(); 2].map(|()| game[server].spawn_empty().id());
    game[server].entity_mut(a).insert((
        Tag(1),
        Chest { opened_by: Some(b), glow: 5, ..chest(10) },
        Persistent,
    ));
    game[server].entity_mut(b).insert((
        Tag(2),
        Chest { opened_by: Some(a), ..chest(20) },
        Persistent,
        Replicated,
    ));

    let server = game.restart(server, &disk);
    let mut seen = game.take_log(server);
    seen.sort();
    assert_eq!(seen, ["1 has 10 and knows 2", "2 has 20 and knows 1"]);
    let a = game.tagged(server, 1);
    assert_eq!(
        (game.get::<Chest>(server, a).glow, game.all::<Replicated>(server)),
        (0, vec![game.tagged(server, 2)])
    );
}

#[test]
fn a_reference_to_what_is_dead_or_unsaved_loads_as_none() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let (spark, doomed) =
        (game[server].spawn(Replicated).id(), game[server].spawn(Persistent).id());
    for target in [spark, doomed] {
        game[server].spawn((Chest { opened_by: Some(target), ..chest(0) }, Persistent));
    }
    game.save(server);
    game[server].despawn(doomed);
    game.step();
    game[server].spawn((Tag(1), Persistent));

    let server = game.restart(server, &disk);
    let targets: Vec<_> = game
        .all::<Chest>(server)
        .into_iter()
        .map(|entity| game.get::<Chest>(server, entity).opened_by)
        .collect();
    assert_eq!(targets, [None, None]);
    assert!(
        disk.records().iter().flat_map(|record| &record.references).all(|to| to.key.is_empty())
    );
}

#[test]
fn a_reference_starts_to_count_when_its_target_is_marked() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, client) = (game.serve(disk.server()), game.join("a"));
    let target = game[server].spawn(Tag(1)).id();
    game[server].spawn((Chest { opened_by: Some(target), ..chest(0) }, Persistent, Replicated));
    game.save(server);
    assert_eq!(game.only::<Chest>(client).opened_by, None);

    game[server].entity_mut(target).insert((Persistent, Replicated));
    game.step();
    assert_eq!(game.only::<Chest>(client).opened_by, Some(game.tagged(client, 1)));
    let server = game.restart(server, &disk);
    assert_eq!(game.only::<Chest>(server).opened_by, Some(game.tagged(server, 1)));
}

#[test]
fn a_stand_in_goes_when_nothing_refers_to_it_and_takes_the_record_along_only_if_despawned() {
    for is_despawned in [false, true] {
        let (mut game, disk) = (game(), Disk::default());
        let (server, client) = (game.serve(disk.server()), game.join("a"));
        let target = game[server].spawn((Tag(1), Persistent, Replicated)).id();
        let holder = game[server]
            .spawn((Chest { opened_by: Some(target), ..chest(0) }, Persistent, Replicated))
            .id();
        game.step();
        game.unload(server, target);
        game.run(2);
        assert_eq!([server, client].map(|peer| game.all::<Absent>(peer).len()), [1, 1]);

        match is_despawned {
            true => _ = game[server].despawn(target),
            false => game.edit::<Chest>(server, holder).opened_by = None,
        }
        game.run(3);
        assert_eq!([server, client].map(|peer| game.all::<Absent>(peer).len()), [0, 0]);
        let server = game.restart(server, &disk);
        assert_eq!(game.all::<Tag>(server).len(), usize::from(!is_despawned));
        assert_eq!(game.only::<Chest>(server).opened_by, None);
    }
}

#[test]
fn a_removed_component_stays_removed() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let entity = game[server].spawn((Tag(1), chest(1), Persistent)).id();
    game.save(server);
    game[server].entity_mut(entity).remove::<Chest>();
    let server = game.restart(server, &disk);
    assert_eq!((game.only::<Tag>(server), game.all::<Chest>(server)), (Tag(1), vec![]));
}

#[test]
fn a_key_of_the_games_choosing_is_spawned_only_once() {
    let disk = Disk::default();
    let mut game = game_with(1, |app| {
        app.add_observer(|_: On<WorldOpened>, mut commands: Commands| {
            commands.load_or_spawn("bank", chest(100))
        });
    });
    let server = game.serve(disk.server());
    game.run(2);
    let bank = game.everstate(server).find("bank").unwrap();
    game.edit::<Chest>(server, bank).coins = 60;
    let server = game.restart(server, &disk);
    game.run(2);
    assert_eq!((game.only::<Chest>(server), disk.record("bank").owned), (chest(60), false));
}

#[test]
fn an_unreadable_record_is_reported_and_left_exactly_as_it_is() {
    let (mut game, disk) = (game_with(1, reporting), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((chest(1), Persistent));
    game.close(server);
    let good = disk.records().remove(0);
    let damaged = |key: &str, damage: &dyn Fn(&mut Record)| {
        let mut record = good.clone();
        key.clone_into(&mut record.key);
        damage(&mut record);
        record
    };
    let relaid = |from, to| {
        Some(
            everstate_bevy::record::Layout::from_json(
                &good.layout.as_ref().unwrap().as_json().replace(from, to),
            )
            .unwrap(),
        )
    };
    disk.import([
        damaged("x1", &|record| record.state[0] = 2),
        damaged("x2", &|record| record.state.truncate(10)),
        damaged("x3", &|record| {
            record.state = [&[1, 1, 0, 12, 0], &b"Chest.coins"[..], &[1, 0, 7]].concat()
        }),
        damaged("x4", &|record| record.layout = relaid("\"version\":1", "\"version\":3")),
        damaged("x5", &|record| record.layout = relaid("coins\":\"u32", "coins\":\"f32")),
        damaged("x6", &|record| record.parent_key = "x1".into()),
        damaged("x7", &|record| record.epoch = Epoch(u32::MAX)),
    ]);
    let before = disk.records().split_off(1);

    let server = game.serve(disk.server());
    let entity = game.single::<Chest>(server);
    game.edit::<Chest>(server, entity).coins = 2;
    game.close(server);
    let report = [
        "1 restored",
        "the blob has version 2, and this build reads up to version 1",
        "the blob is cut short in what starts at byte 3",
        "Chest.coins cannot be read: it needs 4 bytes at offset 0, and only 1 are left",
        "the layout cannot be read: it has version 3, and this build reads up to version 2",
        "Chest.coins cannot be read: it was saved as f32, and this build declares it as u32",
        "it loads with its parent, \"x1\"",
        "it is at the last epoch, 4294967295",
    ];
    assert_eq!(game.take_log(server), [report.join("; ")]);
    assert_eq!(disk.records().split_off(1), before);
}

#[test]
fn what_a_build_does_not_know_passes_through_its_saves() {
    #[derive(Component, Stateful, Default, Clone)]
    #[stateful(name = "Chest")]
    struct Plain(#[persist(name = "coins")] u32);

    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let friend = game[server].spawn((Tag(7), Persistent)).id();
    let full = Chest { items: vec!["pear".into()], opened_by: Some(friend), ..chest(1) };
    game[server].spawn((Tag(8), full.clone(), Persistent));
    game.close(server);

    let mut smaller = explicit_game(1, |app| _ = app.track::<Plain>());
    let other = smaller.serve(disk.server());
    let entity = smaller.single::<Plain>(other);
    smaller.edit::<Plain>(other, entity).0 = 2;
    smaller.close(other);

    let server = game.serve(disk.server());
    let (friend, entity) = (game.tagged(server, 7), game.tagged(server, 8));
    assert_eq!(
        game.get::<Chest>(server, entity),
        &Chest { coins: 2, opened_by: Some(friend), ..full }
    );
}

#[test]
fn old_names_are_read_and_new_ones_written() {
    #[derive(Component, Stateful, Default, Clone)]
    #[stateful(was = "Chest")]
    struct Coffer {
        #[persist(was = "coins")]
        gold: u32,
    }

    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((chest(5), Persistent));
    game.close(server);

    let mut game = explicit_game(1, |app| _ = app.track::<Coffer>());
    let server = game.serve(disk.server());
    let entity = game.single::<Coffer>(server);
    game.edit::<Coffer>(server, entity).gold += 1;
    let server = game.restart(server, &disk);
    assert_eq!(game.only::<Coffer>(server).gold, 6);
    assert_eq!(blob::entry(&disk.records()[0].state, "Chest.coins"), None);
}

#[test]
fn an_imported_record_keeps_all_that_it_came_with() {
    let mut game = game_with(1, |app| _ = app.prefab("Crate", || ()));
    let (disk, mut record) = (Disk::default(), Record::new("crate-1"));
    record.state = [&[1, 1, 0, 12, 0], &b"Chest.coins"[..], &[4, 0, 41, 0, 0, 0]].concat();
    (record.prefab_id, record.prefab_name, record.scope_key) = (0, "Crate".into(), "alpha".into());
    let container = Container::chunk(Chunk::new(0, 0, 1)).in_scope("alpha");
    (record.container_id, record.part_id) = (container.id().into(), "c/0/0/1".into());
    (record.position, record.server_driven, record.name, record.epoch) =
        ([1.0, 2.0, 3.0], true, "Box".into(), Epoch(9));
    let mut scene = Record::new("scene:77");
    scene.scene_id = 77;
    disk.import([record.clone(), scene]);

    let server = game.serve(disk.server());
    game.commands(server, |commands| commands.load_container(container));
    game.run(3);
    game.save(server);
    let entity = game.single::<Persistent>(server);
    assert_eq!(game.get::<Chest>(server, entity), &chest(41));
    game.edit::<Chest>(server, entity).coins = 42;
    game.close(server);
    let saved = disk.record("crate-1");
    (record.state, record.layout) = (saved.state.clone(), saved.layout.clone());
    // One save has the fields that the load defaulted, and one the change.
    (record.epoch, record.version, record.saved_at) = (Epoch(10), 3, saved.saved_at);
    assert_eq!((saved, disk.record("scene:77").epoch), (record, Epoch(1)));
}

#[test]
fn a_load_that_a_panic_cut_short_is_not_saved() {
    let (mut game, disk) = (game_with(1, crate::fixture::accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<crate::fixture::Player>(server);
    game[server].entity_mut(player).insert((chest(5), Tag(1)));
    game.close(alice);
    game.save(server);
    let before = disk.record("player:alice").state;

    game[server].insert_resource(bevy_ecs::error::FallbackErrorHandler(bevy_ecs::error::ignore));
    game.app(server).add_observer(|on: On<Add<Chest>>| assert_eq!(on.entity, Entity::PLACEHOLDER));
    log(game.app(server), |closed: &WorldClosed| format!("{:?}", closed.error));
    game.join("alice");
    game.run(60);
    assert_eq!(game.take_log(server), ["Some(Panicked)"]);
    assert_eq!(disk.record("player:alice").state, before);
}

#[test]
fn a_starting_value_gives_way_to_the_saved_one_whichever_component_is_restored_first() {
    let outfits: [fn(&mut bevy_app::App); 2] = [
        |app| {
            app.add_observer(|on: On<Add<Tag>>, mut commands: Commands| {
                commands.entity(on.entity).insert(Chest { glow: 3, ..chest(1) });
            });
        },
        |app| {
            app.add_observer(|on: On<Add<Chest>>, mut commands: Commands| {
                commands.entity(on.entity).insert(Tag(0));
            });
        },
    ];
    for outfit in outfits {
        let (mut game, disk) = (game_with(1, outfit), Disk::default());
        let mut server = game.serve(disk.server());
        let entity = game[server].spawn((Tag(0), chest(0), Persistent)).id();
        game.step();
        let glow = game.only::<Chest>(server).glow;
        game[server]
            .entity_mut(entity)
            .insert((Tag(7), Chest { opened_by: Some(entity), ..chest(50) }));
        for _ in 0..2 {
            server = game.restart(server, &disk);
            game.run(3);
            let (entity, chest) = (game.tagged(server, 7), game.only::<Chest>(server));
            assert_eq!((chest.coins, chest.opened_by, chest.glow), (50, Some(entity), glow));
        }
    }
}

#[test]
fn a_default_that_an_observer_or_a_hook_inserts_gives_way_to_the_saved_value() {
    #[derive(Component, Stateful, Default)]
    #[persist]
    struct Banner;

    #[derive(Component, Stateful, Default)]
    #[component(on_insert = furnish)]
    #[persist]
    struct Hall;

    fn furnish(mut world: DeferredWorld, context: HookContext) {
        world.commands().entity(context.entity).insert(Tag(0));
    }

    let mut game = game_with(1, |app| {
        app.track::<Banner>().track::<Hall>().add_observer(
            |on: On<Add<Banner>>, mut commands: Commands| {
                commands.entity(on.entity).insert(chest(0));
            },
        );
    });
    let disk = Disk::default();
    let server = game.serve(disk.server());
    game[server].spawn((Banner, Hall, Persistent)).insert((chest(5), Tag(6)));
    let server = game.restart(server, &disk);
    assert_eq!((game.coins(server), game.only::<Tag>(server)), (5, Tag(6)));
}

#[test]
fn a_required_component_keeps_what_its_constructor_gives_and_no_record_has() {
    #[derive(Component, Stateful, Default)]
    #[require(Wick = Wick { burnt: 0, length: 9 })]
    #[persist]
    struct Candle;

    #[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
    struct Wick {
        #[persist]
        burnt: u8,
        length: u8,
    }

    let (mut game, disk) =
        (game_with(1, |app| _ = app.track::<Candle>().track::<Wick>()), Disk::default());
    let server = game.serve(disk.server());
    let candle = game[server].spawn((Candle, Persistent)).id();
    game.edit::<Wick>(server, candle).burnt = 2;
    let server = game.restart(server, &disk);
    assert_eq!(game.only::<Wick>(server), Wick { burnt: 2, length: 9 });
}

#[test]
fn a_restored_relationship_runs_its_hook() {
    #[derive(Component, Stateful)]
    #[relationship(relationship_target = Guarded)]
    struct Guards {
        #[relationship]
        #[persist]
        post: Entity,
        #[persist(event = Promoted(old, new))]
        rank: u8,
    }

    impl Default for Guards {
        fn default() -> Self {
            Self { post: Entity::PLACEHOLDER, rank: 0 }
        }
    }

    #[derive(Component)]
    #[relationship_target(relationship = Guards)]
    struct Guarded(Vec<Entity>);

    let mut game = game_with(1, |app| {
        log(app.track::<Guards>(), |hook: &Promoted| format!("{} {}", hook.old, hook.new))
    });
    let disk = Disk::default();
    let server = game.serve(disk.server());
    let post = game[server].spawn((Tag(1), Persistent)).id();
    game[server].spawn((Guards { post, rank: 3 }, Persistent));
    let server = game.restart(server, &disk);
    assert_eq!(game.take_log(server), ["0 3"]);
}

#[test]
fn an_observer_finds_an_entity_that_is_restored_as_disabled() {
    let mut game = game_with(1, |app| {
        app.add_observer(|on: On<Add<Chest>>, chests: Query<&Chest>| {
            assert!(chests.contains(on.entity))
        });
    });
    let disk = Disk::default();
    let server = game.serve(disk.server());
    game[server].spawn((chest(1), Persistent)).insert(Disabled);
    let server = game.restart(server, &disk);
    assert_eq!(game[server].query::<(&Chest, &Disabled)>().iter(&game[server]).count(), 1);
}
