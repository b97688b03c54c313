//! Entities that load only on request.

use everstate_bevy::prelude::*;

use super::{bank, chest_of, everywhere, gift, install, read, send};
use crate::fixture::{Chest, Look, Tag, chest, land::Roam, site::on_each_shared_store, tags};

#[test]
fn k6_no_guild_is_in_memory_after_a_restart_until_it_is_asked_for() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        game.commands(server, |commands| {
            (1..=500).for_each(|tag| {
                commands.load_or_spawn(format!("guild:{tag}"), (Tag(tag), chest(0), OnRequest))
            });
        });
        game.until(|game| tags(game, server).len() == 500);
        let guild = game.meet(server, "guild:7");
        game[server].entity_mut(guild).with_child((Tag(1000), Persistent));
        if !venue.is_lasting {
            game.all::<OnRequest>(server).into_iter().for_each(|guild| game.unload(server, guild));
        }
        let server = venue.restart(game, server);
        game.run(10);
        assert_eq!(tags(game, server), [0; 0]);

        let from = bank(game, server, 5);
        send(game, server, from, "guild:7", gift(5));
        game.run(30);
        assert_eq!(read(game, server, ReadQuery::<(Chest, OnRequest)>::all()).len(), 500);
        assert_eq!(read(game, server, ReadQuery::<Chest>::players()).len(), 0);
        assert_eq!(tags(game, server), [0]);

        game.commands(server, |commands| commands.load("guild:7"));
        game.meet(server, "guild:7");
        game.idle();
        assert_eq!((tags(game, server), game.coins(server)), (vec![0, 7, 1000], 5));
    });
}

#[test]
fn an_entity_that_loses_the_marker_loads_with_its_container_again() {
    everywhere(install, |game, venue| {
        let server = venue.serve(game);
        let [freed, kept] = [1, 2].map(|tag| game[server].spawn((Tag(tag), OnRequest)).id());
        game.run(20);
        game[server].entity_mut(freed).remove::<OnRequest>();
        game.unload(server, kept);
        let server = venue.restart(game, server);
        game.run(3);
        assert_eq!(tags(game, server), [1]);
    });
}

#[test]
fn any_worker_can_post_to_a_guild() {
    on_each_shared_store(install, |game, site| {
        let [a, b] = ["a", "b"].map(|name| site.start(game, name));
        game.commands(a, |commands| commands.load_or_spawn("guild", (Tag(1), chest(0), OnRequest)));
        let guild = game.meet(a, "guild");
        for is_unloaded in [false, true] {
            if is_unloaded {
                game.unload(a, guild);
            }
            game.commands(b, |commands| commands.post("guild", gift(5)));
            game.run(60);
        }
        assert_eq!((chest_of(game, b, "guild").unwrap().coins, tags(game, a)), (10, vec![]));
    });
}
