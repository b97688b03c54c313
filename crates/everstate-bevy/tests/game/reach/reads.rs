//! Typed reads.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Score, everywhere, install, read, try_read, visit};
use crate::fixture::{
    Chest, Look, Spot, Tag, chest,
    land::{Roam, chunk, middle, thing},
    site::game_on_land,
    tags,
};

fn score(points: i64, name: &str) -> Score {
    Score { points, name: name.into() }
}

#[test]
fn a_read_finds_what_is_in_play_and_what_is_not_and_spawns_nothing() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        visit(game, server, "alice");
        let (_, bob) = (game.join("bob"), game.meet(server, "player:bob"));
        game[server].spawn((thing(1, middle(5)), score(10, "far")));
        game[server].spawn((thing(2, 1.0), Scope::new("cave"), score(-4, "deep")));
        game.idle();
        // Neither change has been saved.
        game.edit::<Chest>(server, bob).coins = 7;
        game[server].entity_mut(bob).insert(score(30, "Bob"));

        let players = read(game, server, ReadQuery::<(Chest, Option<Score>)>::players());
        let expected = [
            ("player:alice", (chest(100), None)),
            ("player:bob", (chest(7), Some(score(30, "Bob")))),
        ];
        assert_eq!(players, expected.map(|(key, data)| (key.to_owned(), data)));

        let all = ReadQuery::<Score>::all;
        let cases = [
            (all().highest(Score::POINTS), &["Bob", "far", "deep"][..]),
            (all().lowest(Score::POINTS).limit(2), &["deep", "far"]),
            (all().lowest(Score::NAME), &["Bob", "deep", "far"]),
            (all().equal(Score::NAME, "far"), &["far"]),
            (all().equal(Score::NAME, "'; --"), &[]),
            (all().within(Score::POINTS, -4..30).highest(Score::POINTS), &["far", "deep"]),
            (all().filter(|score| score.name.len() == 3).lowest(Score::POINTS).limit(1), &["far"]),
            (all().highest_by(|score| score.points.abs_diff(11)), &["Bob", "deep", "far"]),
            (all().limit(0), &[]),
            (ReadQuery::of(Selection::Scope("cave".into())), &["deep"]),
            (ReadQuery::of(Selection::Containers(vec![chunk(5)])), &["far"]),
            (ReadQuery::players().lowest(Score::POINTS).limit(1), &["Bob"]),
        ];
        for (query, expected) in cases {
            let found = read(game, server, query.clone());
            assert_eq!(
                Vec::from_iter(found.iter().map(|(_, score)| &*score.name)),
                expected,
                "{query:?}"
            );
        }
        assert_eq!((tags(game, server), game.take_log(server)), (vec![], vec![]));
    });
}

#[test]
fn a_reference_in_a_row_is_to_the_entity_or_its_stand_in() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let near = game[server].spawn(Persistent).id();
        let [far, gone] = [(); 2].map(|()| game[server].spawn(Persistent).id());
        for (tag, target) in [(1, near), (2, far), (3, gone)] {
            game[server]
                .spawn(thing(tag, middle(5)))
                .insert(Chest { opened_by: Some(target), ..chest(0) });
        }
        game.idle();
        let keys = [near, far].map(|entity| game.key(server, entity));
        game.unload(server, far);
        game[server].despawn(gone);
        game.run(3);

        let name = |rows: In<Rows<(Tag, Chest)>>,
                    everstate: Res<Everstate>,
                    mut log: ResMut<crate::fixture::Log>| {
            let targets = rows.0.unwrap().into_iter().map(|(_, (_, chest))| chest.opened_by);
            log.0.extend(targets.map(|target| {
                target.map_or("none".into(), |target| everstate.key(target).unwrap())
            }));
        };
        game.commands(server, |commands| commands.read(ReadQuery::all(), name));
        game.run(10);
        assert_eq!(game.take_log(server), [&keys[0], &keys[1], "none"]);
        assert_eq!(game.all::<Absent>(server), []);
    });
}

#[test]
fn a_read_that_cannot_be_answered_says_why() {
    everywhere(
        |app| install(app.track::<Spot>()),
        |game, venue| {
            let (server, client) = (venue.serve(game), game.join("alice"));
            game.meet(server, "player:alice");
            let error = try_read(game, server, ReadQuery::<Spot>::all()).unwrap_err().to_string();
            assert!(error.contains("Spot"), "{error}");
            let error =
                try_read(game, server, ReadQuery::<Chest>::all().filter(|_| panic!())).unwrap_err();
            assert!(error.to_string().contains("panicked"), "{error}");
            assert!(matches!(
                try_read(game, client, ReadQuery::<Chest>::all()),
                Err(LoadError::NotOpen)
            ));
            assert_eq!(read(game, server, ReadQuery::<Chest>::all()).len(), 1);
        },
    );
}

#[test]
fn a_read_is_answered_when_its_world_closes() {
    let mut game = game_on_land(1, install);
    let server = game.serve(crate::fixture::Disk::default().server());
    game.commands(server, |commands| {
        commands.read(
            ReadQuery::<Chest>::all(),
            |_: In<Rows<Chest>>, mut log: ResMut<crate::fixture::Log>| {
                log.0.push("answered".into())
            },
        );
    });
    game.close(server);
    game.run(2);
    assert_eq!(game.take_log(server), ["answered"]);
}
