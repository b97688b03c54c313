//! Files that replace a world, or join it.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use everstate_bevy::{evolution::NoteKind, prelude::*, testing::TestGame};

use super::{Files, Saves, game, observe, records};
use crate::fixture::{Chest, Disk, Log, Look, Player, Tag, accounts, chest, log};

#[derive(Resource, Stateful, Default, Debug, Clone, PartialEq)]
#[persist]
#[sync]
struct Crown {
    wearer: Option<Entity>,
    day: u32,
}

#[derive(Value, Debug, Clone, PartialEq)]
enum Task {
    Follow { steps: u8, whom: Entity },
}

#[derive(Component, Stateful, Debug, Clone, PartialEq)]
#[state(persist, write = write, read = read)]
struct Web {
    #[persist]
    field: Entity,
    #[persist]
    option: Option<Entity>,
    #[persist]
    list: Vec<Entity>,
    #[persist]
    keys: BTreeMap<Entity, String>,
    #[persist]
    task: Option<Task>,
    by_hand: Option<Entity>,
}

impl Default for Web {
    fn default() -> Self {
        Self::to(Entity::PLACEHOLDER, Entity::PLACEHOLDER)
    }
}

impl Web {
    fn to(other: Entity, own: Entity) -> Self {
        Self {
            field: other,
            option: Some(own),
            list: vec![own, other, own],
            keys: [(other, "other".into()), (own, "own".into())].into(),
            task: Some(Task::Follow { steps: 1, whom: other }),
            by_hand: Some(other),
        }
    }

    fn write(&self, writer: &mut Writer) {
        writer.write(&(7u8, self.by_hand));
    }

    fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
        self.by_hand = reader.read::<(u8, _)>()?.1;
        Ok(())
    }
}

#[test]
fn loading_twice_into_a_busy_world_gives_two_separate_copies() {
    let (saves, disk, mut game) =
        (Saves::new(), Disk::default(), game(|app| _ = app.track::<Web>().track::<Crown>()));
    let server = game.serve(disk.server());
    let [a, b] = [(); 2].map(|()| game[server].spawn(Persistent).id());
    game[server].entity_mut(a).insert(Web::to(b, a));
    game[server].entity_mut(b).insert((Web::to(a, b), ChildOf(a)));
    game[server].resource_mut::<Crown>().wearer = Some(b);
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    game[server].spawn_batch((0..50).map(|coins| (chest(coins), Persistent)));

    let mut pairs = vec![[a, b]];
    for request in [LoadFile::as_copy_with_resources, LoadFile::as_copy] {
        let loaded = game.load_file(server, request(LoadFile::at(saves.path("a")))).unwrap();
        assert_eq!((loaded.unreadable, loaded.notes), (vec![], vec![]));
        pairs.push(loaded.entities.try_into().unwrap());
        assert_eq!(game[server].resource::<Crown>().wearer, Some(pairs[1][1]));
    }
    let assert_pair = |game: &TestGame, peer, [a, b]: [Entity; 2]| {
        assert_eq!([game.get::<Web>(peer, a), game.get(peer, b)], [&Web::to(b, a), &Web::to(a, b)]);
        assert_eq!(game.get::<ChildOf>(peer, b).parent(), a);
    };
    pairs.iter().for_each(|&pair| assert_pair(&game, server, pair));

    let server = game.restart(server, &disk);
    let children = game.all::<ChildOf>(server);
    assert_eq!((children.len(), disk.records().len()), (3, 57));
    children
        .iter()
        .for_each(|&b| assert_pair(&game, server, [game.get::<ChildOf>(server, b).parent(), b]));
    assert!(
        game.load_file(server, LoadFile::at(saves.path("a"))).unwrap_err().contains("has a store")
    );
}

#[test]
fn a_target_that_was_unsaved_or_dead_loads_as_none_and_is_reported() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(WorldSetup::server());
    let (spark, doomed) =
        (game[server].spawn(Replicated).id(), game[server].spawn(Persistent).id());
    let turrets = [spark, doomed].map(|target| {
        game[server].spawn((Chest { opened_by: Some(target), ..chest(0) }, Persistent)).id()
    });
    game.step();
    game[server].despawn(doomed);
    game.step();
    let heirs: Vec<_> = (0..300).map(|_| game[server].spawn(Persistent).id()).collect();
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    let keys = turrets.map(|turret| game.everstate(server).key(turret).unwrap());

    let loaded = game.load_file(server, LoadFile::at(saves.path("a"))).unwrap();
    assert_eq!(loaded.entities.len(), heirs.len() + 2);
    let [note] = &loaded.notes[..] else { panic!("{:?}", loaded.notes) };
    assert_eq!(
        (note.kind, &*note.field, &note.keys[..]),
        (NoteKind::Dangling, "opened_by", &keys[..])
    );
    assert_eq!(
        keys.map(|key| game
            .get::<Chest>(server, game.everstate(server).find(&key).unwrap())
            .opened_by),
        [None; 2]
    );
}

#[test]
fn a_load_replaces_what_is_saved_and_leaves_the_rest_and_clients_follow() {
    let (saves, mut game) = (
        Saves::new(),
        game(|app| {
            accounts(app.track::<Crown>());
            log(app, |on: &StopServer| format!("destroyed: {}", on.is_destroyed));
            log(app, |on: &LoadFailed| format!("{}: {}", on.key, on.error));
        }),
    );
    let (server, alice) = (game.serve(WorldSetup::server()), game.join("alice"));
    game.run(2);
    let hero = game.single::<Player>(server);
    let old = game[server]
        .spawn((Chest { opened_by: Some(hero), ..chest(1) }, Persistent, Replicated))
        .id();
    let camera = game[server].spawn((Tag(1), Replicated)).id();
    game.save_file(server, SaveFile::to(saves.path("a")).except::<With<Crown>>()).unwrap();

    game.join("bob");
    game.edit::<Player>(server, hero).level = 9;
    game.edit::<Chest>(server, old).coins = 2;
    game[server].resource_mut::<Crown>().day = 5;
    game[server].spawn((chest(30), Persistent, Replicated, children![(Tag(2), Replicated)]));
    game.load_file(server, LoadFile::at(saves.path("a"))).unwrap();
    game.run(3);
    for peer in [server, alice] {
        let hero = game.single::<Player>(peer);
        assert_eq!(game.only::<Chest>(peer), Chest { opened_by: Some(hero), ..chest(1) });
        assert_eq!((game.only::<Player>(peer).level, game.only::<Tag>(peer)), (0, Tag(1)));
        assert_eq!((game.all::<Absent>(peer), game[peer].resource()), (vec![], &Crown::default()));
    }
    assert_eq!((game.single::<Tag>(server), game.all::<Owned>(alice).len()), (camera, 1));
    let mut lines = game.take_log(server);
    lines.dedup();
    assert_eq!(lines, ["destroyed: false", "player:bob: there is no such entity"]);
}

#[test]
fn what_a_build_does_not_know_or_cannot_read_passes_through_its_files() {
    #[derive(Component, Stateful, Default, Debug, PartialEq)]
    struct Pet(#[persist] Option<Entity>);

    #[derive(Component, Stateful, Default)]
    #[stateful(name = "Player")]
    struct Plain(#[persist(name = "level")] u32);

    #[derive(Component, Stateful, Default)]
    #[stateful(name = "Tag")]
    struct Text(#[persist] String);

    let (saves, mut x) = (Saves::new(), game(|app| _ = app.track::<Pet>()));
    let server = x.serve(saves.running("a"));
    let owner = x[server]
        .spawn((Player { items: vec!["pear".into()], ..Player::default() }, Persistent))
        .id();
    let odd = x[server].spawn((Tag(7), Persistent, children![(chest(3), Persistent)])).id();
    x[server].spawn_batch([(Pet(Some(owner)), Persistent), (Pet(Some(odd)), Persistent)]);
    x.close(server);

    let mut y = crate::fixture::explicit_game(1, |app| {
        observe(app.track::<Plain>().track::<Text>());
        log(app, |on: &WorldOpened| {
            format!(
                "{} {:?}",
                on.unreadable.len(),
                Vec::from_iter(on.notes.iter().map(|note| (note.kind, &note.component)))
            )
        });
    });
    let server = y.serve(saves.running("a"));
    assert_eq!(y.take_log(server), [r#"2 [(Kept, "Pet"), (Kept, "Player")]"#]);
    let entity = y.single::<Plain>(server);
    y.edit::<Plain>(server, entity).0 = 2;
    // A copy has what is kept too, and refers to its own entities and not to these.
    let copy = y.load_file(server, LoadFile::at(saves.path("a")).as_copy()).unwrap();
    let strict = y.load_file(server, LoadFile::at(saves.path("a")).strict()).unwrap_err();
    assert!(strict.contains("cannot be restored: Tag.0"), "{strict}");
    let held: Vec<_> = copy.unreadable.iter().map(|(key, _)| key).collect();
    assert_eq!(
        records(&saves.path("a")).iter().filter(|record| held.contains(&&record.key)).count(),
        2
    );
    y.close(server);

    let server = x.serve(saves.running("a"));
    let mut targets = Vec::from_iter(x.all::<Pet>(server).into_iter().map(|pet| {
        let target = x[server].entity(x.get::<Pet>(server, pet).0?);
        Some(target.get::<Player>().map_or_else(
            || (target.get::<Tag>().unwrap().0, 0),
            |player| (player.level, player.items.len()),
        ))
    }));
    targets.sort();
    assert_eq!(targets, [None, Some((0, 1)), Some((2, 1)), Some((7, 0))]);
    let (child, parent) = (x.single::<Chest>(server), x.tagged(server, 7));
    assert_eq!(x.get::<ChildOf>(server, child).parent(), parent);
}

#[test]
fn migrations_and_renamed_resources_work_as_in_a_store() {
    #[derive(Resource, Stateful, Default)]
    #[stateful(was = "Crown", dropped = "wearer")]
    struct Calendar(#[persist(was = "day")] u64);

    #[derive(Resource, Stateful, Default)]
    #[stateful(name = "Crown")]
    struct Wrong(#[persist(name = "day")] String);

    #[derive(Component, Stateful, Default, Clone)]
    #[stateful(name = "Tag", version = 2)]
    struct Label(#[persist] String);

    let (saves, mut old) = (Saves::new(), game(|app| _ = app.track::<Crown>()));
    let server = old.serve(saves.running("a"));
    old[server].spawn((Tag(7), Persistent));
    old[server].resource_mut::<Crown>().day = 3;
    old.close(server);

    let mut wrong = game(|app| _ = app.track::<Wrong>());
    let server = wrong.serve(saves.running("a"));
    assert!(wrong.take_log(server)[0].contains("\"resource:Crown\" cannot be restored"));

    let mut new = crate::fixture::explicit_game(1, |app| {
        app.track::<Calendar>()
            .track::<Label>()
            .migrate(|old: Tag, new: &mut Label| new.0 = old.0.to_string());
    });
    let server = new.serve(saves.running("a"));
    assert_eq!(
        (new.only::<Label>(server).0, new[server].resource::<Calendar>().0),
        ("7".into(), 3)
    );
    new.close(server);
    assert_eq!(
        Vec::from_iter(records(&saves.path("a"))[1..].iter().map(|record| &*record.key)),
        ["resource:Calendar"]
    );
}

#[test]
fn the_entities_of_a_load_are_there_when_it_is_announced_though_another_replaces_them() {
    let saves = Saves::new();
    let mut game = game(|app| {
        app.add_observer(|on: On<FileLoaded>, chests: Query<&Chest>, mut log: ResMut<Log>| {
            log.0.push(format!("{} of {}", chests.contains(on.entities[0]), chests.count()));
        });
    });
    let server = game.serve(WorldSetup::server());
    game[server].spawn((chest(1), Persistent));
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    game.commands(server, |commands| {
        commands.load_world(LoadFile::at(saves.path("a")).as_copy());
        commands.load_world(LoadFile::at(saves.path("a")));
        commands.load_world(LoadFile::at(saves.path("a")));
    });
    game.run(6);
    assert_eq!(game.take_log(server), ["true of 2", "true of 1", "true of 1"]);
}

#[test]
fn a_resource_that_was_removed_comes_back_with_the_state_in_the_file() {
    let (saves, mut game) = (Saves::new(), game(|app| _ = app.track::<Crown>()));
    let server = game.serve(WorldSetup::server());
    game[server].resource_mut::<Crown>().day = 3;
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    game[server].resource_mut::<Crown>().day = 4;
    game.step();
    game[server].remove_resource::<Crown>();
    game.load_file(server, LoadFile::at(saves.path("a"))).unwrap();
    assert_eq!(game[server].get_resource::<Crown>().map(|crown| crown.day), Some(3));
}

#[test]
fn a_resource_whose_entity_was_given_a_parent_can_be_loaded() {
    let (saves, mut game) = (Saves::new(), game(|app| _ = app.track::<Crown>()));
    let server = game.serve(saves.running("a"));
    let (parent, holder) = (game[server].spawn(Persistent).id(), game.single::<Crown>(server));
    game[server].entity_mut(holder).insert(ChildOf(parent));
    game[server].resource_mut::<Crown>().day = 3;
    game.close(server);
    let server = game.serve(saves.running("a"));
    assert_eq!(game.take_log(server), [""; 0]);
    assert_eq!(game[server].resource::<Crown>().day, 3);
}

#[test]
fn whole_records_count_towards_the_limit_as_about_their_size() {
    let (saves, mut game) = (Saves::new(), game(accounts));
    let server = game.serve(WorldSetup::host());
    game.run(2);
    let hero = game.single::<Player>(server);
    game[server].spawn_batch((0..12_000).map(move |tag| (Tag(tag), Persistent, ChildOf(hero))));
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    let sections = super::format::sections(&std::fs::read(saves.path("a")).unwrap());
    let limit = 12_000 * 1024 + 3 * sections.concat().len() as u64;
    game.load_file(server, LoadFile::at(saves.path("a")).as_copy().limit(limit)).unwrap();
}
