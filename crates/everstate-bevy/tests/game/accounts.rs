//! Players come, trade and go at random, while the store fails and the server crashes.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};
use fastrand::Rng;

use crate::fixture::{Chest, Disk, Look, Player, Tag, chest, coins_of, game_with};

const COINS: u32 = 5000;
const NAMES: [&str; 3] = ["ada", "bo", "cy"];

fn install(app: &mut App) {
    app.add_observer(|on: On<ClientConnected>, mut commands: Commands| {
        commands.load_player(on.client, &on.account, (Player::default(), chest(0)));
    });
}

/// Chests are players, the bank, and bags, which lie about or are inside other chests.
fn act(game: &mut TestGame, server: Peer, random: &mut Rng) {
    let all = game.all::<Chest>(server);
    let [one, other] = [(); 2].map(|()| *random.choice(&all).unwrap());
    let world = &mut game[server];
    let is_bag = world.get::<Tag>(one).is_some();
    match random.u8(..8) {
        0 => _ = world.spawn((Tag(0), chest(0), Persistent, Replicated, ChildOf(one))),
        1 if is_bag => _ = world.entity_mut(one).remove::<ChildOf>(),
        2 if is_bag => {
            let mut chain = std::iter::successors(Some(other), |&ancestor| {
                world.get::<ChildOf>(ancestor).map(ChildOf::parent)
            });
            if chain.all(|ancestor| ancestor != one) {
                world.entity_mut(one).insert(ChildOf(other));
            }
        }
        3 if is_bag && one != other && world.get::<Children>(one).is_none() => {
            world.get_mut::<Chest>(other).unwrap().coins += world.get::<Chest>(one).unwrap().coins;
            world.despawn(one);
        }
        4 => world.get_mut::<Chest>(one).unwrap().opened_by = Some(other),
        _ => {
            let coins = random.u32(..=world.get::<Chest>(other).unwrap().coins);
            world.get_mut::<Chest>(other).unwrap().coins -= coins;
            world.get_mut::<Chest>(one).unwrap().coins += coins;
        }
    }
}

#[test]
fn every_coin_is_stored_once_and_comes_back_with_its_player() {
    for seed in 0..crate::fixture::seeds() {
        println!("seed {seed}");
        let (mut game, disk, mut random) =
            (game_with(seed, install), Disk::default(), Rng::with_seed(seed));
        let setup = disk.server().tick_rate([30.0, 9.0][seed as usize % 2]);
        let setup = setup.checkpoint_interval(Duration::from_millis(random.u64(..600)));
        let mut server = game.serve(setup.clone());
        game[server].spawn((chest(COINS), Persistent));
        game.save(server);
        let clients = [(); 4].map(|()| game.add());
        let mend = || {
            disk.faults.set_failing(false);
            disk.faults.set_losing_replies(false);
        };

        for _ in 0..400 {
            let (client, login) = (
                *random.choice(&clients).unwrap(),
                game.joining().login(*random.choice(&NAMES).unwrap()),
            );
            match random.u8(..100) {
                0 => {
                    game.crash(server);
                    mend();
                    server = game.serve(setup.clone());
                }
                1..12 => game.commands(client, |commands| commands.open_world(login)),
                12..18 => game.commands(client, |commands| commands.close_world()),
                18 | 19 => disk.faults.set_failing(true),
                20 | 21 => disk.faults.set_losing_replies(true),
                22..28 => mend(),
                _ => {}
            }
            (0..random.u8(..4)).for_each(|_| act(&mut game, server, &mut random));
            game.step();
            let coins = disk.records().into_iter().map(|record| coins_of(&record).unwrap());
            assert_eq!(coins.sum::<u32>(), COINS);
        }

        mend();
        for client in clients {
            game.close(client);
        }
        let server = game.restart(server, &disk);
        NAMES.iter().for_each(|name| _ = game.join(name));
        game.save(server);
        game.run(3);
        game.save(server);
        assert_eq!(
            (game.coins(server), game.all::<Chest>(server).len()),
            (COINS, disk.records().len())
        );
        assert_eq!(game.all::<Absent>(server), []);
    }
}
