//! Letters between workers.

use everstate_bevy::testing::{Peer, TestGame};

use super::{bank, chest_of, gift, install, send, total};
use crate::fixture::{
    Chest, Look, Player, coins_of,
    land::{Roam, chunk, middle, thing},
    site::{Site, game_on_land, on_each_shared_store, with_postgres},
    tags,
};

/// `a` has the root and the chunk 0, `b` the chunk 1, and `c` the chunk 2.
fn trio(game: &mut TestGame, site: &Site<'_>) -> [Peer; 3] {
    let workers = ["a", "b", "c"].map(|name| site.start(game, name));
    (0..).zip(workers).for_each(|(x, worker)| game.pin(worker, chunk(x)));
    game.run(20);
    workers
}

/// Sends 10 coins from `a` to a player on `b`, who walks on to `c` at one step. A worker is killed at another.
/// Returns whether the coins have arrived.
fn send_under_fire(
    game: &mut TestGame,
    site: &Site<'_>,
    victim: usize,
    [walks_at, dies_at]: [usize; 2],
) -> bool {
    let workers @ [a, b, _] = trio(game, site);
    game.join_at("a", "alice");
    let player = game.meet(a, "player:alice");
    game.walk(a, player, middle(1));
    let (player, from) = (game.meet(b, "player:alice"), bank(game, a, 50));
    game.save(a);

    send(game, a, from, "player:alice", gift(10));
    for step in 0..dies_at {
        if step == walks_at {
            game.walk(b, player, middle(2));
        }
        game.step();
        assert_eq!(total(&site.records()), 150);
    }
    game.crash(workers[victim]);
    site.outlast(game, ["a", "b", "c"][victim]);
    game.run(150);

    let records = site.records();
    let hers = coins_of(&site.record("player:alice")).unwrap();
    assert_eq!((records.len(), total(&records)), (2, 150), "{victim} at {dies_at}");
    assert!([100, 110].contains(&hers));
    hers == 110
}

#[test]
fn k3_coins_arrive_once_whichever_worker_is_killed_whenever() {
    for victim in 0..3 {
        for dies_at in [0, 1, 2, 4, 6, 7, 8, 9, 10, 12, 16] {
            let mut game = game_on_land(1, install);
            let site = Site::in_memory(&game);
            let has_arrived = send_under_fire(&mut game, &site, victim, [dies_at * 2 / 3, dies_at]);
            // Only a sender that dies before its checkpoint has never sent them.
            assert_eq!(has_arrived, victim > 0 || dies_at > 0, "{victim} at {dies_at}");
        }
    }
}

#[test]
fn k3_so_they_do_on_postgres() {
    for (victim, dies_at) in [(0, 3), (1, 6)] {
        with_postgres(|site| {
            assert!(send_under_fire(&mut game_on_land(1, install), site, victim, [2, dies_at]))
        });
    }
}

#[test]
fn a_letter_finds_what_no_worker_has_and_comes_back_to_another_worker() {
    on_each_shared_store(install, |game, site| {
        let [a, b, _] = trio(game, site);
        let client = game.join_at("a", "alice");
        let player = game.meet(a, "player:alice");
        game.close(client);
        game.until(|game| game[a].get::<Player>(player).is_none());
        let far = game[a].spawn(thing(5, middle(0))).id();
        game.step();
        let from = game[b].spawn(thing(50, middle(1))).id();
        let key = game.key(a, far);
        game.walk(a, far, middle(9));
        game.idle();

        for to in ["player:alice", &key, "nobody"] {
            send(game, b, from, to, gift(10));
        }
        game.run(240);
        assert_eq!(
            ["player:alice", &key].map(|key| chest_of(game, a, key).unwrap().coins),
            [110, 15]
        );
        assert_eq!(
            (game.get::<Chest>(b, from).coins, tags(game, a), tags(game, b)),
            (30, vec![], vec![50])
        );
        assert_eq!(game.take_log(b), ["10 back to the sender: there is no such entity"]);
        let mut leases = site.roster().workers.into_iter().flat_map(|worker| worker.leases);
        assert!(leases.all(|container| container != chunk(9)));
    });
}

#[test]
fn a_letter_waits_for_an_entity_that_another_worker_has_not_saved_yet() {
    on_each_shared_store(install, |game, site| {
        let [a, b, _] = trio(game, site);
        site.faults("b").set_failing(true);
        let new = game[b].spawn(thing(1, middle(1))).id();
        game.step();
        let (key, from) = (game.key(b, new), bank(game, a, 10));
        send(game, a, from, &key, gift(10));
        game.run(20);
        site.faults("b").set_failing(false);
        game.run(150);
        assert_eq!((game.get::<Chest>(b, new).coins, game.take_log(a)), (11, vec![]));
    });
}
