//! One history of several workers.

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};
use fastrand::Rng;

use super::{MILLION, Outcomes, Purse, coins_in, contents, install, pay, purse, rewind};
use crate::fixture::{
    Look,
    land::{Roam, chunk, middle},
    site::{Site, game_on_land, on_each_shared_store, on_each_store, with_postgres},
};

const PURSES: u32 = 20;

/// Gives each of three chunks to one of the servers, and founds a world with a million coins.
fn found(game: &mut TestGame, servers: &[Peer]) {
    (0..3).zip(servers.iter().cycle()).for_each(|(x, &server)| game.pin(server, chunk(x)));
    game[servers[0]].spawn_batch((0..PURSES).map(|tag| purse(tag, MILLION / PURSES, middle(0))));
    game.save(servers[0]);
}

fn in_play(game: &mut TestGame, server: Peer) -> Vec<Entity> {
    let mut all = game.all::<Purse>(server);
    all.retain(|&entity| game[server].get::<Absent>(entity).is_none());
    all
}

/// Purses pay each other, and walk from chunk to chunk.
fn trade(game: &mut TestGame, servers: &[Peer], random: &mut Rng, steps: usize) {
    for _ in 0..steps {
        for &server in servers {
            let all = in_play(game, server);
            let Some((&from, &to)) = random.choice(&all).zip(random.choice(&all)) else { continue };
            let coins = random.u32(..=game.get::<Purse>(server, from).coins);
            pay(game, server, [from, to], coins);
            if random.usize(..8) == 0 {
                game.walk(server, from, middle(random.i32(0..3)));
            }
        }
        game.step();
    }
}

/// Trades for a while at a time, with time passing in between, and audits every point before and after.
fn audit_thinning(
    game: &mut TestGame,
    site: &Site<'_>,
    start: impl Fn(&mut TestGame) -> Vec<Peer>,
) {
    let (mut random, mut servers) = (Rng::with_seed(5), start(game));
    found(game, &servers);
    for seconds in [4 * 86_400, 4 * 3600, 3600] {
        trade(game, &servers, &mut random, 120);
        servers.iter().for_each(|&server| game.close(server));
        let before = site.worlds();
        assert!(before.iter().all(|(_, world)| coins_in(world) == MILLION));

        site.let_pass(seconds);
        servers = start(game);
        (0..3).zip(servers.iter().cycle()).for_each(|(x, &server)| game.pin(server, chunk(x)));
        game.run(330);
        let after = site.worlds();
        assert!(
            (2..before.len() - 4).contains(&after.len()),
            "{} of {}",
            after.len(),
            before.len()
        );
        assert!(after.iter().all(|world| before.contains(world)));
    }
}

#[test]
fn t5_every_point_of_one_server_has_a_million_coins() {
    on_each_store(install, |game, site| {
        audit_thinning(game, site, |game| vec![game.serve(site.server())])
    });
}

#[test]
fn t5_every_point_of_three_workers_has_a_million_coins() {
    with_postgres(|site| {
        let start =
            |game: &mut TestGame| Vec::from(["a", "b", "c"].map(|name| site.start(game, name)));
        audit_thinning(&mut game_on_land(1, install), site, start);
        let savers =
            site.worlds().into_iter().flat_map(|(_, world)| world).map(|record| record.saved_by);
        assert_eq!(std::collections::BTreeSet::from_iter(savers).len(), 3);
    });
}

#[test]
fn workers_follow_rewinds_in_the_midst_of_handovers() {
    on_each_shared_store(install, |game, site| {
        let (mut random, servers) =
            (Rng::with_seed(7), ["a", "b", "c"].map(|name| site.start(game, name)));
        found(game, &servers);
        for round in 0..4 {
            trade(game, &servers, &mut random, 40);
            let (point, world) = random.choice(site.worlds()).unwrap();
            servers.iter().for_each(|&server| game[server].resource_mut::<Outcomes>().0.clear());
            match round {
                3 => site.rewind(game, Rewind::to(point)).unwrap(),
                _ => rewind(game, servers[round], Rewind::to(point)).unwrap(),
            };
            game.run(45);
            assert_eq!(contents(&site.records()), contents(&world), "round {round}");
            let mut amounts = Vec::new();
            for server in servers {
                assert_eq!(
                    game[server].resource::<Outcomes>().0.len(),
                    usize::from(servers.get(round) != Some(&server))
                );
                amounts.extend(
                    in_play(game, server).into_iter().map(|it| game.get::<Purse>(server, it).coins),
                );
            }
            assert_eq!((amounts.len() as u32, amounts.iter().sum()), (PURSES, MILLION));
        }
        assert!(site.worlds().iter().all(|(_, world)| coins_in(world) == MILLION));
    });
}
