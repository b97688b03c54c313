//! Files that are not as they were written.

mod growth;

use std::{fs, io::Cursor, ops::ControlFlow};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    file::{self, FileError, FileErrorKind},
    prelude::*,
};

use super::{
    Files, Saves,
    format::{assemble, sections},
    game,
};
use crate::fixture::{Chest, Look, Tag, accounts, chest};

/// One with every kind of section.
fn sample(saves: &Saves) -> Vec<u8> {
    let mut game = game(accounts);
    let server = game.serve(saves.running("a"));
    game.join("alice");
    game[server].insert_resource(SaveLabel::new("day 1").with_thumbnail([7; 5]));
    let parent = game[server].spawn((Tag(1), Persistent)).id();
    for coins in 0..3 {
        let items = vec!["pear".into(); coins as usize];
        game[server].spawn((
            Chest { opened_by: Some(parent), items, ..chest(coins) },
            ChildOf(parent),
            Persistent,
        ));
    }
    game[server].spawn((Tag(2), InContainer::named("inn"), Persistent)).with_child((Tag(3), Cargo));
    game.run(2);
    game.close(server);
    fs::read(saves.path("a")).unwrap()
}

fn read(bytes: Vec<u8>) -> Result<(), FileError> {
    WorldFile::from_reader("a", Cursor::new(bytes))?.records(|_| ControlFlow::Continue(()))
}

#[test]
fn a_cut_or_a_flipped_bit_anywhere_is_refused_with_its_offset() {
    let whole = sample(&Saves::new());
    let flips = (0..8 * whole.len()).map(|bit| {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        (bit / 8, bytes)
    });
    let cuts = (0..whole.len()).map(|end| (end, whole[..end].to_vec()));
    for (at, bytes) in flips.chain(cuts).chain([(whole.len(), [&whole[..], &[0]].concat())]) {
        let mut result = Ok(());
        let used = allocation_counter::measure(|| result = read(bytes));
        assert!(used.bytes_max < 1 << 20, "{} bytes for damage at {at}", used.bytes_max);
        match result.unwrap_err().kind {
            FileErrorKind::Damaged { offset, .. } => {
                assert!((at.saturating_sub(600)..=at).contains(&(offset as usize)))
            }
            other => panic!("{other} for damage at {at}"),
        }
    }
    read(whole).unwrap();
}

#[test]
fn contents_that_are_wrong_under_right_checksums_never_panic() {
    let saves = Saves::new();
    let (whole, mut rng, mut game) =
        (sections(&sample(&saves)), fastrand::Rng::with_seed(1), game(|_| {}));
    let (server, mut refused) = (game.serve(WorldSetup::server()), 0);
    for round in 0..600 {
        let mut all = whole.clone();
        let section = &mut all[rng.usize(2..whole.len())];
        let at = rng.usize(..section.len());
        match round % 4 {
            0 => section.truncate(at),
            1 => section[at] = rng.choice([0, 1, 0x7f, 0xff]).unwrap(),
            2 => section[at] ^= 1 << rng.u8(..8),
            _ => all.swap(rng.usize(2..whole.len()), rng.usize(2..whole.len())),
        }
        let request = LoadFile::from_reader("a", Cursor::new(assemble(&all)));
        if let Err(error) =
            game.load_file(server, if rng.bool() { request.as_copy() } else { request })
        {
            assert!(error.starts_with("it is damaged at byte"), "{error}");
            refused += 1;
        }
    }
    assert!((200..600).contains(&refused), "{refused}");
    game.save_file(server, SaveFile::to(saves.path("b"))).unwrap();
}

#[test]
fn a_file_that_claims_too_much_is_refused_before_it_is_decoded() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let mut all = sections(&sample(&saves));
    all[0] = String::from_utf8(all[0].clone())
        .unwrap()
        .replace("\"entities\":9", "\"entities\":4000000000")
        .into();
    assert!(matches!(
        read(assemble(&all)).unwrap_err().kind,
        FileErrorKind::TooLarge(file::DEFAULT_LIMIT)
    ));
    let server = game.serve(WorldSetup::server());
    let error = game.load_file(server, LoadFile::at(saves.path("a")).limit(6000)).unwrap_err();
    assert_eq!(error, "its records take more than the limit of 6000 bytes");
    let server = game.serve(saves.running("a").file_limit(6000));
    assert!(game.take_log(server)[0].ends_with(&error));
}

#[test]
fn a_damaged_file_changes_nothing_and_is_left_until_it_is_recovered() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(WorldSetup::server());
    let entity = game[server].spawn((chest(1), Persistent)).id();
    for coins in [2, 3] {
        game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
        game.edit::<Chest>(server, entity).coins = coins;
    }
    let mut bytes = fs::read(saves.path("a")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(saves.path("a"), &bytes).unwrap();

    assert!(
        game.load_file(server, LoadFile::at(saves.path("a")))
            .unwrap_err()
            .starts_with("it is damaged")
    );
    assert_eq!((game.single::<Chest>(server), game.coins(server)), (entity, 3));
    assert!(
        game.save_file(server, SaveFile::to(saves.path("a")))
            .unwrap_err()
            .starts_with("it is left as it is")
    );
    game.close(server);
    let server = game.serve(saves.running("a"));
    let line = game.take_log(server).remove(0);
    // The save that could not replace the file is newer than its generation.
    assert!(
        line.contains(&format!("damaged at byte {}", bytes.len() - 16))
            && line.ends_with("a.tmp is whole"),
        "{line}"
    );
    assert_eq!((fs::read(saves.path("a")).unwrap(), saves.names().len()), (bytes.clone(), 3));

    assert_eq!(fs::read(file::recover(saves.path("a")).unwrap().unwrap()).unwrap(), bytes);
    let server = game.serve(saves.running("a"));
    assert_eq!(game.coins(server), 3);
}

#[test]
fn no_new_world_starts_over_the_generations_of_a_missing_file() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    sample(&saves);
    fs::rename(saves.path("a"), saves.path("a.1")).unwrap();
    let server = game.serve(saves.running("a"));
    assert!(game.take_log(server)[0].ends_with("a.1 is whole"));
    assert_eq!(file::recover(saves.path("a")).unwrap(), None);
    let server = game.serve(saves.running("a"));
    assert_eq!(game.coins(server), 3);
}

#[test]
fn a_newer_file_and_a_file_of_another_kind_are_left_alone() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let mut newer = sample(&saves);
    newer[8] = 3;
    newer.truncate(20);
    fs::remove_file(saves.path("a.1")).unwrap();
    let server = game.serve(WorldSetup::server());
    for (bytes, cause) in [
        (newer, "format version 3, and this build reads up to version 2"),
        (b"notes".to_vec(), "does not start as a world file"),
    ] {
        fs::write(saves.path("a"), &bytes).unwrap();
        assert!(game.load_file(server, LoadFile::at(saves.path("a"))).unwrap_err().contains(cause));
        assert!(game.save_file(server, SaveFile::to(saves.path("a"))).unwrap_err().contains(cause));
        // A recovery would restore that save from its draft.
        fs::remove_file(saves.path("a.tmp")).unwrap();
        assert!(file::recover(saves.path("a")).unwrap_err().to_string().contains(cause));
        assert_eq!(fs::read(saves.path("a")).unwrap(), bytes);
    }
}

#[test]
fn a_layout_counts_towards_the_limit_for_each_entity_that_has_to_keep_it() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(WorldSetup::server());
    game[server].spawn_batch((0..200).map(|tag| (Tag(tag), Persistent)));
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    let mut all = sections(&fs::read(saves.path("a")).unwrap());
    let unknown = String::from_iter((0..1000).map(|index| format!(r#""A{index}":{{}},"#)));
    let groups = String::from_utf8(all[2].clone()).unwrap();
    all[2] = groups.replace(r#""Tag":"#, &format!(r#"{unknown}"Tag":"#)).into();

    let request = LoadFile::from_reader("a", Cursor::new(assemble(&all))).limit(1 << 20);
    let result = game.load_file(server, request).map(|loaded| loaded.entities.len());
    assert_eq!(result, Err("its records take more than the limit of 1048576 bytes".into()));
}

#[test]
fn a_file_that_is_wrong_under_right_checksums_can_be_recovered() {
    let saves = Saves::new();
    let whole = sample(&saves);
    let mut all = sections(&whole);
    all.pop();
    fs::write(saves.path("a"), assemble(&all)).unwrap();
    fs::write(saves.path("a.1"), assemble(&all)).unwrap();
    fs::write(saves.path("a.2"), &whole).unwrap();
    assert!(file::recover(saves.path("a")).unwrap().is_some());
    assert_eq!(fs::read(saves.path("a")).unwrap(), whole);
}

#[test]
fn a_resource_that_is_held_back_fails_the_load() {
    #[derive(Resource, Stateful, Default)]
    struct Clock(#[persist] u8);

    let (saves, mut game) = (Saves::new(), game(|app| _ = app.track::<Clock>()));
    let server = game.serve(WorldSetup::server());
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    let mut all = sections(&fs::read(saves.path("a")).unwrap());
    let record = br#"{"key": "resource:Clock", "parentKey": "resource:Clock"}"#;
    all[4] = [&[u32::MAX, 0, 1].map(u32::to_le_bytes).concat()[..], record].concat();
    let loaded = game.load_file(server, LoadFile::from_reader("a", Cursor::new(assemble(&all))));

    game.save_file(server, SaveFile::to(saves.path("b"))).unwrap();
    read(fs::read(saves.path("b")).unwrap()).unwrap();
    assert!(loaded.unwrap_err().contains("cannot be restored"));
}
