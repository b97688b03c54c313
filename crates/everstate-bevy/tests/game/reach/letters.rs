//! Letters on one server.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{letters::MAX_LETTER_SIZE, prelude::*};

use super::{Gift, bank, chest_of, everywhere, gift, install, send, total, visit};
use crate::fixture::{
    Chest, Disk, Look, Player, Tag, chest, game_with,
    land::{Roam, chunk, middle, thing},
    log,
    site::{game_on_land, on_each_store},
    tags,
};

#[derive(Letter, Default)]
struct Prize(u32);

/// A prize is an entity of its own, below the winner. Each app logs the players that start in it.
fn auctions(app: &mut App) {
    install(app);
    app.track_letter::<Prize>().add_observer(|on: On<Delivered<Prize>>, mut commands: Commands| {
        commands.spawn((Tag(on.letter.0), Persistent, Replicated, ChildOf(on.entity)));
    });
    log(app, |_: &StartClient| "start".into());
    log(app, |failed: &LoadFailed| failed.error.to_string());
}

#[test]
fn k1_an_offline_winner_who_logs_in_at_any_moment_has_the_prize_once() {
    everywhere(auctions, |game, venue| {
        let server = venue.serve(game);
        visit(game, server, "alice");
        let bob = game.join("bob");
        game.run(10);
        let mut prizes = Vec::new();
        // The login goes first, or follows each step of the letter.
        for lead in -4..12i32 {
            game.take_log(bob);
            let (alice, prize) = (game.add(), (lead + 5) as u32);
            for step in lead.min(0)..=lead.max(0) {
                if step == 0 {
                    game.commands(server, |commands| commands.post("player:alice", Prize(prize)));
                }
                if step == lead {
                    assert_eq!(game.take_log(bob), [""; 0], "she was seen while away");
                    let setup = game.joining().login("alice");
                    game.commands(alice, |commands| commands.open_world(setup));
                }
                game.step();
            }
            prizes.push(prize);
            game.run(45);
            assert_eq!(
                [server, alice].map(|peer| tags(game, peer)),
                [(); 2].map(|()| prizes.clone()),
                "{lead}"
            );
            assert_eq!(
                (game.everstate(alice).status(), game.take_log(server)),
                (Status::Open, vec![])
            );
            game.close(alice);
            game.crash(alice);
            game.run(20);
        }
        let server = venue.restart(game, server);
        game.join("alice");
        game.meet(server, "player:alice");
        assert_eq!(tags(game, server), prizes);
    });
}

#[test]
fn a_letter_reaches_what_is_in_play_offline_unloaded_or_a_part_and_leaves_it_where_it_was() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        visit(game, server, "alice");
        let from = bank(game, server, 1000);
        let near = game[server].spawn((Tag(1), chest(0), Persistent)).id();
        let shelved = game[server].spawn((Tag(2), chest(0), Persistent)).id();
        let far = game[server].spawn(thing(3, middle(7))).insert(chest(0)).id();
        let part = game[server].spawn((Tag(4), chest(0), Persistent, ChildOf(far))).id();
        game.step();
        let mut keys = [near, shelved, far, part].map(|entity| game.key(server, entity)).to_vec();
        keys.push("player:alice".into());
        game.unload(server, shelved);
        game.idle();
        assert_eq!(tags(game, server), [0, 1]);

        (1..).zip(&keys).for_each(|(coins, key)| send(game, server, from, key, gift(coins)));
        for _ in 0..60 {
            game.step();
            assert_eq!(tags(game, server), [0, 1]);
        }
        assert_eq!(game.take_log(server), [""; 0]);
        let server = venue.restart(game, server);
        let coins =
            Vec::from_iter(keys.iter().map(|key| chest_of(game, server, key).unwrap().coins));
        assert_eq!(coins, [1, 2, 3, 4, 105]);
        game.pin(server, chunk(7));
        assert_eq!(game.carrier(server, 4), Some(3));
    });
}

#[test]
fn a_reply_reaches_a_sender_who_has_left() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        visit(game, server, "alice");
        let (bob, from) = (game.join("bob"), game.meet(server, "player:bob"));
        send(game, server, from, "player:alice", Gift { coins: 10, note: "reply".into() });
        game.close(bob);
        game.run(60);
        let coins =
            ["player:alice", "player:bob"].map(|key| chest_of(game, server, key).unwrap().coins);
        assert_eq!((coins, game.all::<Player>(server).len()), ([109, 91], 0));
    });
}

#[test]
fn a_letter_to_what_is_gone_comes_back_and_to_nobody_if_the_sender_is_gone_too() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let (from, other) = (bank(game, server, 100), bank(game, server, 7));
        for key in ["player:nobody", "", "everstate:clock"] {
            send(game, server, from, key, gift(5));
            game.run(45);
            assert_eq!(
                game.take_log(server),
                ["5 back to the sender: there is no such entity"],
                "{key}"
            );
        }
        assert_eq!(game.get::<Chest>(server, from).coins, 100);

        send(game, server, other, "player:nobody", gift(7));
        game[server].despawn(other);
        game.run(60);
        assert_eq!(game.take_log(server), ["7 back to nobody: there is no such entity"]);
    });
}

#[test]
fn a_letter_to_an_entity_does_not_reach_the_next_one_with_its_key() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let from = bank(game, server, 100);
        let summon = |commands: &mut Commands| commands.load_or_spawn("boss", chest(0));
        game.commands(server, summon);
        let boss = game.meet(server, "boss");
        game.run(20);
        game.edit::<Chest>(server, from).coins -= 5;
        game.commands(server, |commands| {
            commands.entity(from).post(boss, gift(5));
            commands.entity(boss).despawn();
            summon(commands);
        });
        game.run(60);
        assert_eq!(game.take_log(server), ["5 back to the sender: there is no such entity"]);
        assert_eq!(chest_of(game, server, "boss").unwrap().coins, 0);
    });
}

#[test]
fn letters_to_one_entity_keep_their_order_over_many_ticks() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        visit(game, server, "alice");
        let notes = Vec::from_iter((0..400).map(|index| index.to_string()));
        for batch in notes.chunks(150) {
            game.commands(server, |commands| {
                for note in batch {
                    commands.post("player:alice", Gift { coins: 0, note: note.clone() });
                }
            });
            game.step();
        }
        let server = venue.restart(game, server);
        game.run(90);
        assert_eq!(chest_of(game, server, "player:alice").unwrap().items, notes);
    });
}

#[test]
fn a_crash_at_any_step_leaves_the_coins_with_the_sender_or_the_recipient() {
    on_each_store(install, |game, site| {
        let mut server = game.serve(site.server());
        visit(game, server, "alice");
        bank(game, server, 1000);
        let mut arrivals = [0, 0];
        for steps in 0..10 {
            game.save(server);
            let (from, before) = (game.tagged(server, 0), game.coins(server));
            send(game, server, from, "player:alice", gift(10));
            game.run(steps);
            game.crash(server);
            assert_eq!(total(&site.records()), 1100);
            server = game.serve(site.server());
            game.run(30);
            let hers = chest_of(game, server, "player:alice").unwrap().coins;
            assert_eq!(hers + game.coins(server), 1100, "{steps}");
            arrivals[usize::from(game.coins(server) < before)] += 1;
        }
        assert!(arrivals[0] > 0 && arrivals[1] > 0, "{arrivals:?}");
    });
}

#[test]
fn a_failing_store_delays_a_letter_and_does_not_repeat_it() {
    for steps in 0..8 {
        let (mut game, disk) = (game_on_land(1, install), Disk::default());
        let server = game.serve(disk.server());
        visit(&mut game, server, "alice");
        let from = bank(&mut game, server, 10);
        send(&mut game, server, from, "player:alice", gift(10));
        game.run(steps);
        for set in [
            everstate_bevy::testing::Faults::set_losing_replies,
            everstate_bevy::testing::Faults::set_failing,
        ] {
            set(&disk.faults, true);
            game.run(45);
            set(&disk.faults, false);
            game.run(steps);
        }
        game.run(240);
        assert_eq!((disk.coins(), disk.records().len()), (vec![0, 110], 2), "{steps}");
    }
}

#[test]
fn a_letter_over_a_limit_comes_back_at_once() {
    #[derive(Letter, Default)]
    struct Unhandled;

    #[derive(Letter, Default)]
    struct Bulk(Vec<u8>);

    let mut game = game_with(1, |app| {
        install(app);
        app.track_letter::<Unhandled>().track_letter::<Bulk>();
        log(app, |on: &Delivered<Bulk>| format!("{} bytes", on.letter.0.len()));
        log(app, |on: &Returned<Bulk>| on.cause.to_string());
    });
    let server = game.serve(Disk::default().server().letter_limit(3));
    let from = bank(&mut game, server, 100);
    // The length takes six bytes.
    for size in [MAX_LETTER_SIZE - 6, MAX_LETTER_SIZE] {
        game.commands(server, |commands| commands.post(from, Bulk(vec![1; size])));
        game.run(30);
    }
    let log = game.take_log(server);
    assert_eq!(log[0], "1048570 bytes");
    assert!(log[1].starts_with("a letter has at most 1048576 bytes"), "{log:?}");

    for waiting in 1..=3 {
        game.commands(server, |commands| commands.post(from, Unhandled));
        game.run(30);
        send(&mut game, server, from, "nobody", gift(1));
        game.run(45);
        let cause =
            if waiting < 3 { "there is no such entity" } else { "3 letters are waiting already" };
        assert_eq!(game.take_log(server), [format!("1 back to the sender: {cause}")]);
    }
    assert_eq!(game.coins(server), 100);
}

#[test]
fn a_client_cannot_post() {
    let mut game = game_on_land(1, install);
    let (_, client) = (game.serve(WorldSetup::server()), game.join("alice"));
    game.commands(client, |commands| commands.post("player:alice", gift(1)));
    game.step();
    let cause = ReturnCause::NotOpen;
    assert_eq!(game.take_log(client), [format!("1 back to nobody: {cause}")]);
}

#[test]
fn a_rewind_takes_a_letter_back_with_what_was_paid_for_it() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        visit(game, server, "alice");
        let from = bank(game, server, 50);
        game.save(server);
        let before = site.latest_point();
        send(game, server, from, "player:alice", gift(10));
        game.run(45);
        game.commands(server, |commands| commands.rewind(Rewind::to(before)));
        game.run(150);
        let hers = chest_of(game, server, "player:alice").unwrap().coins;
        assert_eq!((game.coins(server), hers, total(&site.records())), (50, 100, 150));
    });
}

#[test]
fn a_rewind_of_what_was_deleted_brings_no_letter_back() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        visit(game, server, "alice");
        game.commands(server, |commands| {
            commands.post("player:alice", Gift { coins: 0, note: "once".into() })
        });
        game.until(|_| site.records().len() == 2);
        let waiting = site.latest_point();
        game.run(45);
        game.commands(server, |commands| commands.rewind(Rewind::to(waiting).deleted()));
        game.run(150);
        assert_eq!(chest_of(game, server, "player:alice").unwrap().items, ["once"]);
    });
}

#[test]
fn a_letter_waits_while_its_only_observer_is_on_an_entity_or_is_gone() {
    let mut game = game_with(1, |app| _ = app.track_letter::<Prize>());
    let server = game.serve(WorldSetup::server());
    let note = |on: On<Delivered<Prize>>, mut log: ResMut<crate::fixture::Log>| {
        log.0.push(on.letter.0.to_string())
    };
    let to = game[server].spawn(Persistent).observe(note).id();
    for prize in [1, 2] {
        game.commands(server, |commands| commands.post(to, Prize(prize)));
        game.run(45);
        assert_eq!(game.take_log(server), [""; 0]);
        let observer = game[server].add_observer(note).id();
        game.run(3);
        assert_eq!(game.take_log(server), [(); 2].map(|()| prize.to_string()));
        game[server].despawn(observer);
    }
}

#[test]
fn a_letter_reaches_a_key_that_is_made_in_the_same_frame() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        game.commands(server, |commands| {
            commands.load_or_spawn("guild", chest(0));
            commands.post("guild", gift(5));
        });
        game.run(45);
        assert_eq!((game.coins(server), game.take_log(server)), (5, vec![]));
    });
}

#[test]
fn a_letter_whose_observer_panics_goes_back_and_ends_the_server_only_once_each_way() {
    let faulty = |app: &mut App| {
        install(app);
        let fail = |gift: &Gift, note| {
            if gift.note.contains(note) {
                std::panic::resume_unwind(Box::new("a bug in the game"))
            }
        };
        app.add_observer(move |on: On<Delivered<Gift>>| fail(&on.letter, "there"));
        app.add_observer(move |on: On<Returned<Gift>>| fail(&on.letter, "back"));
    };
    everywhere(faulty, |game, venue| {
        if !venue.is_lasting {
            return;
        }
        let mut server = venue.serve(game);
        visit(game, server, "alice");
        bank(game, server, 50);
        for (note, expected) in [("there", (1, 50)), ("there and back", (2, 40))] {
            let (from, mut crashes) = (game.tagged(server, 0), 0);
            send(game, server, from, "player:alice", Gift { coins: 10, note: note.into() });
            let mut is_running = true;
            for _ in 0..90 {
                let step = std::panic::AssertUnwindSafe(|| match is_running {
                    true => game.step(),
                    false => {
                        server = game.add();
                        let setup = game.serving((venue.setup)());
                        game.commands(server, |commands| commands.open_world(setup));
                    }
                });
                is_running = std::panic::catch_unwind(step).is_ok();
                if !is_running {
                    drop(std::mem::take(game.app(server)));
                    game.crash(server);
                    crashes += 1;
                }
            }
            assert_eq!((crashes, game.coins(server)), expected);
            assert_eq!(chest_of(game, server, "player:alice"), Some(chest(100)));
        }
    });
}
