//! Letters and reads across builds of a game.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    blob::EntityState,
    prelude::*,
    record::Record,
    testing::{Peer, TestGame},
};

use super::{bank, read};
use crate::fixture::{
    Disk, Log, Look, game_with, log,
    site::{Site, with_postgres},
};

#[derive(Letter, Default)]
#[stateful(name = "Parcel")]
struct OldParcel {
    gold: u16,
}

#[derive(Letter, Default, Debug)]
#[stateful(name = "Package", was = "Parcel")]
struct Package {
    #[persist(was = "gold")]
    coins: u64,
    wrapping: Option<String>,
}

/// Posts a letter that nothing handles yet.
fn post<L: everstate_bevy::Letter<everstate_bevy::Bevy>>(disk: &Disk, letter: L) {
    let mut game = game_with(1, |app| _ = app.track_letter::<L>());
    let server = game.serve(disk.server());
    let to = bank(&mut game, server, 0);
    game.commands(server, |commands| commands.post(to, letter));
    game.run(30);
    game.close(server);
}

fn deliveries(disk: &Disk, build: fn(&mut App)) -> Vec<String> {
    let mut game = game_with(1, build);
    let server = game.serve(disk.server());
    game.run(45);
    game.close(server);
    game.take_log(server)
}

fn with_packages(app: &mut App) {
    log(app.track_letter::<Package>(), |on: &Delivered<Package>| format!("{:?}", on.letter));
}

#[test]
fn a_letter_is_renamed_and_converted_as_a_component_is() {
    let disk = Disk::default();
    post(&disk, OldParcel { gold: 7 });
    assert_eq!(deliveries(&disk, with_packages), ["Package { coins: 7, wrapping: None }"]);
    assert_eq!(deliveries(&disk, with_packages), [""; 0]);
}

#[test]
fn a_letter_is_migrated() {
    #[derive(Letter, Default)]
    #[stateful(name = "Parcel", version = 2)]
    struct Parcel {
        silver: u32,
    }

    let disk = Disk::default();
    post(&disk, OldParcel { gold: 7 });
    let build = |app: &mut App| {
        app.track_letter::<Parcel>()
            .migrate(|old: OldParcel, new: &mut Parcel| new.silver = u32::from(old.gold) * 10);
        log(app, |on: &Delivered<Parcel>| on.letter.silver.to_string());
    };
    assert_eq!(deliveries(&disk, build), ["70"]);
}

#[test]
fn a_build_that_does_not_know_all_of_a_letter_leaves_it_for_one_that_does() {
    #[derive(Letter, Default)]
    #[stateful(name = "Package")]
    struct Older {
        coins: u64,
    }

    let disk = Disk::default();
    post(&disk, Package { coins: 7, wrapping: Some("red".into()) });
    assert_eq!(deliveries(&disk, |_| {}), [""; 0]);
    let older = |app: &mut App| {
        log(app.track_letter::<Older>(), |on: &Delivered<Older>| on.letter.coins.to_string())
    };
    assert_eq!(deliveries(&disk, older), [""; 0]);
    assert_eq!(deliveries(&disk, with_packages), ["Package { coins: 7, wrapping: Some(\"red\") }"]);
}

#[derive(Component, Stateful, Default)]
#[stateful(name = "Rating")]
struct OldRating(#[persist(indexed)] u32);

#[derive(Component, Stateful, Default, Debug, PartialEq)]
struct Rating(#[persist(indexed)] f32);

/// Offline players whose ratings are the numbers below `count`, in another order than their keys.
fn rated(count: u32) -> impl Iterator<Item = Record> {
    const MARK: u32 = 0xA1B2_C3D4;
    let (disk, mut game) = (Disk::default(), game_with(1, |app| _ = app.track::<OldRating>()));
    let (server, _) = (game.serve(disk.server()), game.join("first"));
    let client = game.client_id(server, "first");
    game.commands(server, |commands| commands.load_player(client, "first", OldRating(MARK)));
    game.run(5);
    game.close(server);
    let first = disk.record("first");
    let offset = first.state.windows(4).position(|bytes| *bytes == MARK.to_le_bytes()).unwrap();
    (0..count).map(move |index| {
        let (mut record, rating) = (first.clone(), index * 7919 % count);
        record.key = format!("player:{index}");
        record.state[offset..offset + 4].copy_from_slice(&rating.to_le_bytes());
        record
    })
}

fn top_ten(game: &mut TestGame, server: Peer) -> Vec<f32> {
    let query = ReadQuery::<Rating>::players().highest(Rating::FIELD_0).limit(10);
    read(game, server, query).into_iter().map(|(_, rating)| rating.0).collect()
}

#[test]
fn k4_the_top_ten_are_right_after_a_patch_has_made_a_float_of_their_score() {
    let test = |site: &Site<'_>| {
        site.import(rated(100_000));
        let mut game = game_with(1, |app| _ = app.track::<Rating>());
        let server = game.serve(site.server());
        let expected = Vec::from_iter((99_990..100_000).rev().map(|rating| rating as f32));
        assert_eq!(top_ten(&mut game, server), expected);
        assert_eq!(game.all::<Rating>(server), []);
    };
    test(&Site::on_sqlite());
    with_postgres(test);
}

#[test]
fn k4_a_record_is_never_read_as_another_type() {
    let disk = Disk::default();
    disk.import(rated(3));
    let mut rating = Rating::default();
    let error = EntityState::default().read_record(&disk.record("player:1"), &mut [&mut rating]);
    assert!(error.unwrap_err().to_string().contains("Rating.0"));

    let mut game = game_with(1, |app| {
        app.track::<Rating>().add_observer(|on: On<RecordsRead>, mut log: ResMut<Log>| {
            let mut rating = Rating::default();
            EntityState::default().read(&on.records[0].state, &mut [&mut rating]).unwrap();
            log.0.push(format!("{rating:?}"));
        });
    });
    let server = game.serve(disk.server());
    game.commands(server, |commands| {
        commands.read_records(Selection::Keys(vec!["player:1".into()]))
    });
    game.run(5);
    assert_eq!(game.take_log(server), ["Rating(2.0)"]);
}

#[test]
fn a_letter_whose_record_cannot_be_claimed_holds_no_other_up() {
    let (disk, imported) = (Disk::default(), Disk::default());
    [1, 2, 3].into_iter().for_each(|gold| post(&disk, OldParcel { gold }));
    let mut records = disk.records();
    let mut letters = Vec::from_iter(records.iter_mut().filter(|record| record.name == "letter"));
    letters[0].epoch.0 = u32::MAX;
    // A parent that is missing does not keep a letter from being claimed.
    letters[1].parent_key = "nobody".into();
    imported.import(records);
    assert_eq!(deliveries(&imported, with_packages).len(), 2);
}
