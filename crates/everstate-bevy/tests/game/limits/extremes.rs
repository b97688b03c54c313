//! The limits at their real sizes, and the settings at their ends.

use std::{panic::catch_unwind, time::Duration};

use everstate_bevy::{prelude::*, testing::Conditions};

use super::play;
use crate::{
    endings::{Connect, game},
    fixture::{Chest, Disk, Look, chest, land, log},
};

/// A text that takes this many bytes, with its long length.
fn text(size: usize) -> String {
    "x".repeat(size - 6)
}

#[test]
fn the_largest_values_arrive_over_a_link_that_takes_longer_than_the_stall_time() {
    let limits = Limits::default().stall_time(Duration::from_secs(1));
    let (mut game, server, client) = play(limits, |app| {
        log(app, |failed: &SendFailed| failed.error.to_string());
    });
    for (from, to, whom, limit) in
        [(server, client, To::Everyone, 16 << 20), (client, server, To::Server, 1 << 20)]
    {
        game.network().set_conditions(Conditions::default().bandwidth(limit as u64 / 3));
        [limit + 1, limit].into_iter().for_each(|size| game.say(from, whom, text(size)));
        game.run(150);
        let error =
            format!("Chat is not sent: it has {} bytes, and the limit is {limit}", limit + 1);
        assert_eq!((game.endings(server), game.take_log(from)), (vec![], vec![error]));
        assert!(game.take_log(to) == [text(limit)]);
    }
}

#[test]
fn the_backlog_has_room_for_a_value_of_a_raised_size() {
    const SIZE: usize = 72 << 20;
    let limits = Limits::default().value_size(SIZE).client_value_size(SIZE);
    let (mut game, server, client) = play(limits.client_byte_rate(u64::MAX), |_| {});
    for (from, to, whom) in [(server, client, To::Everyone), (client, server, To::Server)] {
        game.say(from, whom, text(SIZE));
        game.run(60);
        assert_eq!(game.endings(server), []);
        assert!(game.take_log(to) == [text(SIZE)]);
    }
}

#[test]
fn the_longest_times_and_the_highest_numbers_mean_no_limit() {
    const NEVER: Duration = Duration::MAX;
    let limits = Limits::default()
        .connections(usize::MAX)
        .handshake_time(NEVER)
        .bandwidth(u64::MAX)
        .backlog(usize::MAX)
        .stall_time(NEVER)
        .reply_time(NEVER)
        .value_size(usize::MAX)
        .client_value_size(usize::MAX)
        .client_byte_rate(u64::MAX)
        .client_message_rate(u32::MAX)
        .client_nesting(u32::MAX);
    let (folder, disk) = (tempfile::tempdir().unwrap(), Disk::default());
    let on_file = WorldSetup::server().file(folder.path().join("a")).file_limit(u64::MAX);
    for setup in [disk.server(), on_file.generations(u8::MAX)] {
        let setup = setup.limits(limits).checkpoint_interval(NEVER).autosave_interval(NEVER);
        let setup = setup.places(land::places().idle_time(NEVER)).tick_rate(f64::INFINITY);
        let mut game = game(|_| {});
        let (server, client) = (game.serve(setup.clone()), game.add());
        let joining = game.joining().limits(limits).reconnect_for(NEVER);
        game.open(client, joining.interpolation_delay(NEVER));
        let entity = game[server].spawn((chest(1), Persistent, Replicated)).id();
        game.save(server);
        game.edit::<Chest>(server, entity).coins = 2;
        game.say(client, To::Server, "hello");
        game.run(3);
        assert_eq!(game.take_log(server), ["hello"]);
        game.close(server);

        let server = game.serve(setup);
        game[server].spawn((chest(10), Replicated));
        game.until(|game| game.coins(client) == 12);
    }
}

#[test]
fn a_lease_lasts_from_100_ms_to_an_hour() {
    let is_taken =
        |millis| catch_unwind(|| WorldSetup::server().lease(Duration::from_millis(millis))).is_ok();
    assert_eq!([99, 100, 3_600_000, 3_600_001].map(is_taken), [false, true, true, false]);
}
