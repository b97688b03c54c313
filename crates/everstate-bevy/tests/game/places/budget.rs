//! Containers load and unload a few in each tick. In a `TestGame` an entity counts as 1/1,024 of the default budget.

use std::time::Duration;

use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Disk, Look, Tag,
    land::{self, chunk, middle, thing},
    site::game_on_land,
};

const CHUNKS: i32 = 6;
const PER_CHUNK: usize = 100;

fn count(game: &mut TestGame, server: Peer) -> usize {
    game.all::<Tag>(server).len()
}

/// Runs until the world has this many entities, and returns each other count that a frame ended with.
fn counts_until(game: &mut TestGame, server: Peer, last: usize) -> Vec<usize> {
    let mut counts = vec![count(game, server)];
    game.until(|game| {
        counts.push(count(game, server));
        counts.ends_with(&[last])
    });
    counts.dedup();
    counts
}

fn each_chunk(
    game: &mut TestGame,
    server: Peer,
    request: fn(&mut bevy_ecs::system::Commands, Container),
) {
    game.commands(server, |commands| (0..CHUNKS).for_each(|x| request(commands, chunk(x))));
}

#[test]
fn a_tick_takes_whole_containers_until_its_budget_is_spent() {
    for (budget, step) in
        [(Duration::from_micros(1500), 200), (Duration::ZERO, 100), (Duration::MAX, 600)]
    {
        for setup in [WorldSetup::server(), Disk::default().server()] {
            let mut game = game_on_land(1, |_| {});
            let server = game.serve(setup.places(land::places()).load_budget(budget));
            let load =
                |commands: &mut bevy_ecs::system::Commands, chunk| commands.load_container(chunk);
            each_chunk(&mut game, server, load);
            let all = (0..CHUNKS).flat_map(|x| (0..PER_CHUNK).map(move |_| thing(0, middle(x))));
            game[server].spawn_batch(Vec::from_iter(all));
            game.run(10);
            assert_eq!(game.everstate(server).load_progress(), None);

            each_chunk(&mut game, server, |commands, chunk| commands.release_container(chunk));
            assert_eq!(
                counts_until(&mut game, server, 0),
                Vec::from_iter((0..=600).rev().step_by(step))
            );
            game.run(3);
            each_chunk(&mut game, server, load);
            assert_eq!(
                counts_until(&mut game, server, 600),
                Vec::from_iter((0..=600).step_by(step))
            );
        }
    }
}

#[test]
fn progress_counts_the_containers_of_one_wait() {
    let mut game = game_on_land(1, |_| {});
    let server =
        game.serve(WorldSetup::server().places(land::places()).load_budget(Duration::ZERO));
    for round in ["east", "west"] {
        game.commands(server, |commands| {
            (0..3).for_each(|index| {
                commands.load_container(Container::named(&format!("{round} {index}")))
            })
        });
        let mut seen = Vec::new();
        game.until(|game| {
            let progress = game.everstate(server).load_progress();
            seen.extend(progress.map(|progress| (progress.done, progress.total)));
            progress.is_none() && !seen.is_empty()
        });
        seen.dedup();
        assert_eq!(seen, [(0, 3), (1, 3), (2, 3)]);
    }
}
