//! Changes that are in the journal, and not yet in their rows.

use bevy_ecs::prelude::*;
use everstate::store::journal::fold_all;
use everstate_bevy::prelude::*;

use crate::fixture::{
    Chest, Look, chest, coins_of, game_with,
    past::comparable,
    site::{Site, on_each_store},
};

#[derive(Component, Stateful, Default)]
#[persist]
struct Shelves {
    upper: String,
    lower: String,
}

#[test]
fn a_value_of_most_of_a_blob_moves_between_fields_and_back() {
    on_each_store(
        |app| _ = app.track::<Shelves>(),
        |game, site| {
            let server = game.serve(site.server());
            let entity = game[server]
                .spawn((Shelves { upper: String::new(), lower: "x".repeat(9 << 20) }, Persistent))
                .id();
            let worlds = [(); 3].map(|()| {
                let Shelves { upper, lower } = &mut *game.edit(server, entity);
                std::mem::swap(upper, lower);
                game.save(server);
                comparable(site.records())
            });
            fold_all(site.operator().unwrap().journal().unwrap()).unwrap();
            assert!(worlds.iter().all(|world| world[0].damage().is_none()));
            assert!(site.worlds().into_iter().map(|(_, world)| world).eq(worlds));
        },
    );
}

#[test]
fn a_damaged_entry_is_noticed_and_the_running_server_repairs_its_records() {
    let (mut game, site) = (game_with(1, |_| {}), Site::on_sqlite());
    let server = game.serve(site.server());
    let [busy, _] = [1, 1].map(|coins| game[server].spawn((chest(coins), Persistent)).id());
    for coins in 2..5 {
        game.edit::<Chest>(server, busy).coins = coins;
        game.save(server);
    }
    let damage = "UPDATE journal SET data = zeroblob(length(data)), at = 0 WHERE point = 2";
    assert_eq!(rusqlite::Connection::open(site.url()).unwrap().execute(damage, []), Ok(1));
    assert!(site.records().iter().all(|record| record.damage().is_some()));

    game.until(|_| site.records().iter().all(|record| record.damage().is_none()));
    assert_eq!(site.records().iter().filter_map(coins_of).sum::<u32>(), 5);
}
