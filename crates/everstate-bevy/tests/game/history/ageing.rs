//! A history under its caps, as time passes.

use std::{collections::BTreeMap, time::Duration};

use everstate::store::journal::Access;
use everstate_bevy::{
    history::{History, Point, When},
    prelude::*,
    testing::{Peer, TestGame},
};
use fastrand::Rng;

use super::{Purse, coins_in, install};
use crate::fixture::{
    Chest, Look,
    past::comparable,
    site::{Site, on_each_store},
};

const DAY: i64 = 86_400;

fn bytes_of_history(site: &Site<'_>) -> u64 {
    let pieces =
        site.reader().journal().unwrap().run(Access::Read, |it| it.tables.pieces(Point(0)));
    pieces.unwrap().iter().map(|piece| piece.size).sum()
}

/// Changes a chest by about a kilobyte that cannot be compressed.
fn scribble(game: &mut TestGame, server: Peer, random: &mut Rng) {
    let chest = *random.choice(&game.all::<Chest>(server)).unwrap();
    game.edit::<Chest>(server, chest).items =
        vec![String::from_iter((0..1300).map(|_| random.alphanumeric()))];
    game.save(server);
}

#[test]
fn t7_a_month_of_play_stays_under_the_caps() {
    const CAP: u64 = 40_000;
    on_each_store(install, |game, site| {
        let caps = History::default().max_bytes(CAP).max_age(Duration::from_secs(20 * DAY as u64));
        let (mut random, mut worlds) = (Rng::with_seed(3), BTreeMap::new());
        for day in 0..31 {
            let server = game.serve(site.server().history(caps));
            if day == 0 {
                game[server].spawn_batch((0..4).map(|_| (Chest::default(), Persistent)));
            }
            for _ in 0..5 {
                scribble(game, server, &mut random);
                worlds.insert(site.latest_point(), comparable(site.records()));
            }
            if day == 1 {
                game.commands(server, |commands| commands.name_point("launch"));
            }
            game.run(200);
            assert!(bytes_of_history(site) <= CAP, "day {day}: {}", bytes_of_history(site));
            game.close(server);
            game.crash(server);
            worlds.insert(site.latest_point(), comparable(site.records()));
            site.let_pass(DAY);
        }
        let (timeline, kept) = (site.timeline(), site.worlds());
        assert!(
            kept.len() > 8 && kept.iter().all(|(point, world)| worlds[point] == *world),
            "{}",
            kept.len()
        );
        let [launch, next, .., last] = timeline.points[..] else { panic!() };
        assert_eq!(timeline.find(&"launch".into()).unwrap(), launch);
        assert!(last.at - next.at < 22 * DAY * 1000);
    });
}

#[test]
fn t7_points_keep_their_order_when_the_clock_steps_back() {
    on_each_store(install, |game, site| {
        let mut server = game.serve(site.server());
        game[server].spawn((Purse::default(), Persistent));
        for (coins, seconds) in (1..).zip([3000, 1800, -3600, 3000, 0]) {
            let purse = game.single::<Purse>(server);
            game.edit::<Purse>(server, purse).coins = coins;
            game.close(server);
            site.let_pass(seconds);
            server = game.serve(site.server());
            game.run(200);
        }
        let timeline = site.timeline();
        assert_eq!(
            Vec::from_iter(site.worlds().iter().map(|(_, world)| coins_in(world))),
            [1, 2, 3, 4, 5]
        );
        assert!(timeline.points[3].at < timeline.points[2].at);

        let twice =
            std::time::UNIX_EPOCH + Duration::from_millis(timeline.points[1].at as u64 + 1000);
        let error = timeline.find(&When::At(twice)).unwrap_err().to_string();
        assert!(error.contains("came twice") && error.contains("point 2 or point 4"), "{error}");
    });
}
