//! Saves that are taken while play goes on.

use std::{
    io::{self, Write},
    sync::mpsc::{self, Receiver},
};

use bevy_app::Update;
use bevy_ecs::prelude::*;
use everstate_bevy::{blob, prelude::*};

use super::{Files, Outcomes, Saves, game, outcome, records};
use crate::fixture::{Chest, Disk, Look, Tag, chest, coins_of, log};

/// Takes no bytes until its gate is opened.
struct Gated(Receiver<()>, std::fs::File);

impl Write for Gated {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = self.0.recv();
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

#[test]
fn every_entity_in_a_file_is_of_the_tick_that_asked_for_it() {
    const COUNT: usize = 500_000;
    let (saves, (gate, closed)) = (Saves::new(), mpsc::channel());
    let mut game = game(|app| {
        app.add_systems(Update, |mut tags: Query<&mut Tag>| {
            tags.iter_mut().for_each(|mut tag| tag.0 += 1)
        });
        log(app, |on: &FileProgress| format!("{} of {}", on.done, on.total));
    });
    let server = game.serve(WorldSetup::server());
    let first = game[server].spawn_batch((0..COUNT).map(|_| (Tag(0), Persistent))).next().unwrap();
    game.set_waits_for_store(server, false);
    let writer = Gated(closed, std::fs::File::create(saves.path("a")).unwrap());
    game.commands(server, |commands| commands.save_world(SaveFile::to_writer("a", writer)));
    game.run(3);
    assert_eq!(
        (game.get::<Tag>(server, first), game[server].resource::<Outcomes>().saved.len()),
        (&Tag(3), 0)
    );
    drop(gate);
    game.step();
    game.set_waits_for_store(server, true);
    outcome(&mut game, server, |all| &mut all.saved).unwrap();
    assert_eq!(game.take_log(server).last().unwrap(), "500000 of 500000");

    let mut stamps = std::collections::BTreeMap::<_, usize>::new();
    let count = |record: everstate_bevy::record::Record| {
        *stamps.entry(blob::entry(&record.state, "Tag.0").unwrap()[0]).or_default() += 1;
        std::ops::ControlFlow::Continue(())
    };
    WorldFile::open(saves.path("a")).unwrap().records(count).unwrap();
    assert_eq!(stamps, [(1, COUNT)].into());
}

#[test]
fn a_file_has_the_records_that_a_store_has() {
    let (saves, disk, mut game) =
        (Saves::new(), Disk::default(), game(|app| _ = app.prefab("box", || Tag(9))));
    let server = game.serve(disk.server());
    let parent = game[server].spawn((Tag(1), Persistent, Replicated)).id();
    let spark = game[server].spawn_empty().id();
    for (coins, target) in [(1, Some(parent)), (2, None), (3, Some(spark))] {
        let items = vec!["x".repeat(40_000); coins as usize];
        game[server].spawn((
            Chest { opened_by: target, items, ..chest(coins) },
            ChildOf(parent),
            Persistent,
        ));
    }
    game[server].spawn((Prefab::new("box"), Persistent)).remove::<Tag>();
    game.commands(server, |commands| commands.load_or_spawn("bank", chest(4)));
    game.run(3);
    game.save_file(server, SaveFile::to(saves.path("new/folder/a"))).unwrap();
    game.save(server);

    let undated = |mut record: everstate_bevy::record::Record| {
        (record.version, record.saved_at) = (0, 0);
        record
    };
    let [stored, filed] = [disk.records(), records(&saves.path("new/folder/a"))]
        .map(|all| Vec::from_iter(all.into_iter().map(undated)));
    assert_eq!((filed.len(), filed), (6, stored));
}

#[test]
fn a_filter_saves_families_and_cuts_references_to_the_rest() {
    #[derive(Component)]
    struct House;

    #[derive(Resource, Stateful, Default)]
    struct Clock(#[persist] u8);

    let (saves, mut game) = (Saves::new(), game(|app| _ = app.track::<Clock>()));
    let server = game.serve(WorldSetup::server());
    let outside = game[server].spawn((chest(1), Persistent)).id();
    let house = game[server].spawn((House, chest(2), Persistent, ChildOf(outside))).id();
    game[server].spawn((
        Chest { opened_by: Some(outside), ..chest(3) },
        Persistent,
        ChildOf(house),
    ));
    game.save_file(server, SaveFile::to(saves.path("only")).only::<With<House>>()).unwrap();
    game.save_file(server, SaveFile::to(saves.path("except")).except::<With<House>>()).unwrap();

    let coins = |name| Vec::from_iter(records(&saves.path(name)).iter().map(coins_of));
    assert_eq!((coins("only"), coins("except")), (vec![Some(2), Some(3)], vec![Some(1), None]));
    let loaded = game.load_file(server, LoadFile::at(saves.path("only")).as_copy()).unwrap();
    let [house, inside] = loaded.entities[..] else { panic!("{:?}", loaded.entities) };
    assert_eq!(
        [house, inside].map(|entity| game[server].get::<ChildOf>(entity).cloned()),
        [None, Some(ChildOf(house))]
    );
    assert_eq!((game.get::<Chest>(server, inside).opened_by, loaded.notes.len()), (None, 1));
}

#[test]
fn what_a_player_holds_is_nobodys_once_it_is_saved_without_them() {
    let (saves, mut game) = (Saves::new(), game(crate::fixture::accounts));
    let server = game.serve(WorldSetup::host());
    game.run(2);
    let hero = game.single::<crate::fixture::Player>(server);
    game[server].spawn((chest(1), Persistent, ChildOf(hero)));
    game.save_file(server, SaveFile::to(saves.path("a")).only::<With<Chest>>()).unwrap();
    game.load_file(server, LoadFile::at(saves.path("a")).as_copy()).unwrap();
    assert_eq!(game.coins(server), 2);
}

#[test]
fn the_header_is_read_alone() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(WorldSetup::server().worker("w1"));
    game[server].spawn_batch([(Tag(1), Persistent), (Tag(2), Persistent)]);
    game[server].insert_resource(SaveLabel::new("Day 3 \u{1f33e}").with_thumbnail([1, 2, 3]));
    let saved = game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    let bytes = std::fs::read(saves.path("a")).unwrap();
    assert_eq!(saved.size, bytes.len() as u64);

    let start =
        bytes[..bytes.windows(3).position(|window| window == [1, 2, 3]).unwrap() + 11].to_vec();
    let header = WorldFile::from_reader("start", io::Cursor::new(start)).unwrap().header().clone();
    assert_eq!(header, saved.header);
    assert_eq!(
        (&*header.metadata, &*header.saved_by, header.entities),
        ("Day 3 \u{1f33e}", "w1", 2)
    );
    assert_eq!((header.components, header.thumbnail), ([("Tag".into(), 2)].into(), vec![1, 2, 3]));
    assert!(header.saved_at > 1_700_000_000_000);
}

#[test]
fn a_save_whose_writer_fails_says_why_and_the_next_goes_through() {
    struct Faulty(bool);

    impl Write for Faulty {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            assert!(!self.0, "this writer panics");
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Err(io::Error::other("no flush"))
        }
    }

    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(WorldSetup::server());
    assert_eq!(
        game.save_file(server, SaveFile::to_writer("w", Faulty(false))).unwrap_err(),
        "no flush"
    );
    assert!(
        game.save_file(server, SaveFile::to_writer("w", Faulty(true)))
            .unwrap_err()
            .contains("panicked")
    );
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
}

#[test]
fn a_close_takes_the_save_that_was_asked_for_and_later_ones_are_refused() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    assert!(
        game.save_file(client, SaveFile::to(saves.path("b")))
            .unwrap_err()
            .starts_with("only a server")
    );
    let entity = game[server].spawn((chest(5), Persistent)).id();
    game.commands(server, |commands| {
        commands.save_world(SaveFile::to(saves.path("a")));
        commands.load_world(LoadFile::at(saves.path("a")));
        commands.close_world();
        commands.entity(entity).despawn();
        commands.save_world(SaveFile::to(saves.path("b")));
    });
    game.until(|game| game.everstate(server).status() == Status::Closed);
    let all = game[server].resource::<Outcomes>();
    assert_eq!((all.saved.len(), all.failed.len(), saves.names()), (1, 2, vec!["a".into()]));
    assert_eq!(coins_of(&records(&saves.path("a"))[0]), Some(5));
}
