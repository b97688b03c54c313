//! A clone is an ordinary new entity.

use everstate_bevy::prelude::*;

use super::{join, leave, on_each_save, restart, tagged_players, thing};
use crate::fixture::{Chest, Look, Tag, chest, tags};

#[test]
fn a_clone_of_a_player_a_scene_entity_or_a_stand_in_is_an_ordinary_entity() {
    on_each_save(tagged_players, |game, save| {
        let server = game.serve(save());
        let client = join(game, "100");
        let (player, door) =
            (game.tagged(server, 100), game[server].spawn((thing(1), SceneId(1))).id());
        game[server].spawn((thing(2), Chest { opened_by: Some(player), ..chest(0) }));
        game.run(5);
        for (original, tag) in [(player, 3), (door, 4)] {
            let clone = game[server].entity_mut(original).clone_and_spawn();
            game[server].entity_mut(clone).insert(Tag(tag));
        }
        game.run(3);
        assert_eq!(
            (tags(game, client), game.all::<Owned>(client).len()),
            (vec![1, 2, 3, 4, 100], 1)
        );
        leave(game, client);
        let clone = game[server].entity_mut(player).clone_and_spawn();
        game[server].entity_mut(clone).insert(thing(5));
        let server = restart(game, server, save);
        assert_eq!(tags(game, server), [2, 3, 4, 5]);
    });
}
