//! A player who asks to be forgotten.

use bevy_ecs::prelude::*;
use everstate::{
    __private::despawn,
    history::tools::{Forgetting, erase_past},
    store::journal::Access,
};
use everstate_bevy::{history::Point, prelude::*};

use super::{install, rewind};
use crate::fixture::{
    Chest, Look, Player,
    land::{Roam, chunk, middle, thing},
    site::on_each_store,
    tags,
};

const ALICE: &str = "player:alice";

#[test]
fn t9_nothing_is_left_of_a_forgotten_player() {
    on_each_store(install, |game, site| {
        let server = game.serve(site.server());
        game.pin(server, chunk(0));
        let (alice, player) = (game.join("alice"), game.meet(server, ALICE));
        let parts = [1, 2].map(|tag| game[server].spawn((thing(tag, 0.0), ChildOf(player))).id());
        let chest = game[server].spawn(thing(3, middle(0))).id();
        game.edit::<Chest>(server, chest).opened_by = Some(player);
        game.save(server);
        let early = site.latest_point();
        for round in 0..3 {
            game.edit::<Player>(server, player).items = vec![format!("diary {round}")];
            game.edit::<Chest>(server, parts[round.min(1)]).items = vec![format!("diary {round}")];
            game.edit::<Chest>(server, chest).coins += 1;
            game.save(server);
        }
        game[server].despawn(parts[0]);
        game.close(alice);
        game.run(30);

        // The pieces and the entries, as they are once they have been decompressed.
        let has_traces = || {
            let stored = site.reader().journal().unwrap().run(Access::Read, |it| {
                let mut all = format!("{:?}", site.records()).into_bytes();
                all.extend(site.records().into_iter().flat_map(|record| record.state));
                for piece in it.tables.pieces(Point(0))? {
                    all.extend(it.tables.piece(piece.id)?.unwrap());
                }
                Ok((all, it.tables.extents()?.len()))
            });
            let (bytes, tails) = stored.unwrap();
            (["diary", "alice"].map(|word| String::from_utf8_lossy(&bytes).contains(word)), tails)
        };
        assert_eq!(has_traces(), ([true; 2], 1));

        let (mut store, mut forgetting) = (site.operator().unwrap(), Forgetting::new(ALICE));
        despawn(&mut *store, site.record(ALICE), "operator").unwrap();
        game.until(|_| forgetting.advance(store.journal().unwrap()).map(Result::unwrap).is_ready());
        assert!(erase_past(store.journal().unwrap(), &[ALICE.into()]).unwrap());
        game.run(45);
        assert_eq!(has_traces(), ([false; 2], 0));
        assert!(
            site.worlds()
                .iter()
                .all(|(_, world)| world.len() <= 1 && !format!("{world:?}").contains("alice"))
        );

        rewind(game, server, Rewind::to(early)).unwrap();
        assert_eq!(
            (tags(game, server), game.only::<Chest>(server)),
            (vec![3], crate::fixture::chest(3))
        );
        assert_eq!(has_traces().0, [false; 2]);
    });
}
