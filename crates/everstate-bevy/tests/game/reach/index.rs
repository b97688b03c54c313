//! The index has what the records have, whoever writes them.

use std::collections::BTreeMap;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate::__private::despawn;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};
use fastrand::Rng;

use super::{Score, install, read};
use crate::fixture::{
    Look,
    land::Roam,
    seeds,
    site::{Site, game_on_land, on_each_shared_store, on_each_store},
};

/// `Score` in a build that has no index.
#[derive(Component, Stateful, Default)]
#[stateful(name = "Score")]
#[persist]
struct Unindexed {
    points: i64,
    name: String,
}

type Model = BTreeMap<String, Score>;

/// Many are equal, and some differ only beyond what the index holds.
fn any_score(random: &mut Rng) -> Score {
    let points = [0, 0, 1 << 60, i64::MIN + 3][random.usize(..4)] + random.i64(-3..4);
    let start = ["", "é", "\0'\"", &"ü".repeat(200)][random.usize(..4)].to_owned();
    Score { points, name: start + ["a", "B", "c"][random.usize(..3)] }
}

/// Compares reads, and then the view, with the model.
#[track_caller]
fn check(game: &mut TestGame, server: Peer, site: &Site<'_>, model: &Model, random: &mut Rng) {
    let (mut rows, limit, other) =
        (Vec::from_iter(model.clone()), random.usize(1..6), any_score(random));
    let all = ReadQuery::<Score>::all;
    let named = Vec::from_iter(rows.iter().filter(|(_, score)| score.name == other.name).cloned());
    assert_eq!(read(game, server, all().equal(Score::NAME, other.name)), named);
    rows.sort_by_key(|(key, score)| (score.name.clone(), key.clone()));
    assert_eq!(
        read(game, server, all().lowest(Score::NAME).limit(limit)),
        rows[..limit.min(rows.len())]
    );
    rows.sort_by_key(|(key, score)| std::cmp::Reverse((score.points, key.clone())));
    rows.retain(|(_, score)| score.points < other.points);
    rows.truncate(limit);
    assert_eq!(
        read(
            game,
            server,
            all().within(Score::POINTS, ..other.points).highest(Score::POINTS).limit(limit)
        ),
        rows
    );

    let expected =
        Vec::from_iter(model.iter().map(|(key, score)| format!("{key} {}", score.points)));
    let query = "SELECT key || ' ' || coalesce(text, cast(cast(number AS bigint) AS text))
        FROM indexed_fields WHERE field = 'Score.points' ORDER BY key";
    game.until(|_| site.select(query) == expected);
}

#[test]
fn reads_and_the_view_follow_every_kind_of_write() {
    for seed in 0..seeds().div_ceil(6) {
        on_each_store(install, |game, site| {
            let (mut random, mut model) = (Rng::with_seed(seed), Model::new());
            let (mut server, mut past) = (game.serve(site.server()), None);
            for _ in 0..30 {
                let (key, score) = (format!("k{}", random.u8(..9)), any_score(&mut random));
                let fetch = |game: &mut TestGame| {
                    game.commands(server, |commands| commands.load_or_spawn(&key, OnRequest));
                    game.meet(server, &key)
                };
                match random.u8(..14) {
                    0..6 => {
                        let entity = fetch(game);
                        game[server].entity_mut(entity).insert(score.clone());
                        model.insert(key, score);
                    }
                    6 => {
                        let entity = fetch(game);
                        game[server].entity_mut(entity).remove::<Score>();
                        model.remove(&key);
                    }
                    7 => {
                        let entity = fetch(game);
                        game[server].despawn(entity);
                        model.remove(&key);
                    }
                    8 => {
                        game.save(server);
                        game.crash(server);
                        server = game.serve(site.server());
                    }
                    9 if model.remove(&key).is_some() => {
                        game.close(server);
                        despawn(&mut *site.operator().unwrap(), site.record(&key), "operator")
                            .unwrap();
                        server = game.serve(site.server());
                    }
                    10 => {
                        game.close(server);
                        write_without_index(site, &key, &score);
                        model.insert(key, score);
                        server = game.serve(site.server());
                    }
                    11 => {
                        game.close(server);
                        site.import(site.records());
                        server = game.serve(site.server());
                    }
                    _ if !model.is_empty() => {
                        game.save(server);
                        if let Some((point, then)) =
                            past.replace((site.latest_point(), model.clone()))
                        {
                            game.commands(server, |commands| commands.rewind(Rewind::to(point)));
                            game.run(120);
                            model = then;
                        }
                    }
                    _ => {}
                }
                check(game, server, site, &model, &mut random);
            }
        });
    }
}

fn write_without_index(site: &Site<'_>, key: &str, score: &Score) {
    let mut game = game_on_land(2, |app: &mut App| _ = app.track::<Unindexed>());
    let server = game.serve(site.server());
    game.commands(server, |commands| commands.load_or_spawn(key, OnRequest));
    let entity = game.meet(server, key);
    game[server]
        .entity_mut(entity)
        .insert(Unindexed { points: score.points, name: score.name.clone() });
    game.close(server);
}

#[test]
fn a_read_by_the_index_does_not_go_through_the_records() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        game[server].spawn_batch(
            (0..3000).map(|points| (Score { points, name: points.to_string() }, Persistent)),
        );
        game.run(30);
        let seen = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let counter = seen.clone();
        let all = ReadQuery::<Score>::all().filter(move |_| {
            counter.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < usize::MAX
        });
        assert_eq!(read(game, server, all.highest(Score::POINTS).limit(10))[9].1.points, 2990);
        assert_eq!(seen.load(std::sync::atomic::Ordering::Relaxed), 10);
    });
}

#[test]
fn a_worker_reads_what_another_has_saved() {
    on_each_shared_store(install, |game, site| {
        let [a, b] = ["a", "b"].map(|name| site.start(game, name));
        let hero = game[a].spawn((Score::default(), Persistent)).id();
        for points in 1..4 {
            game.edit::<Score>(a, hero).points = points;
            game.save(a);
            let top = read(game, b, ReadQuery::<Score>::all().highest(Score::POINTS).limit(1));
            assert_eq!(top[0].1.points, points);
        }
    });
}
