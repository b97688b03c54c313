//! An operator moves an entity by its record's position or by its pose component, and the later edit stands.

use bevy_app::App;
use bevy_transform::components::Transform;
use everstate::inspect::Inspector;
use everstate_bevy::{prelude::*, record::Record};

use super::thing;
use crate::fixture::{
    Look, game_with,
    land::Roam,
    site::{Site, with_postgres},
};

fn set_position(record: &mut Record) {
    record.move_to([20.0, 0.0, 0.0]);
}

fn set_translation(record: &mut Record) {
    Inspector::default().set(record, "Transform.translation", r#"{"x":30,"y":0,"z":0}"#).unwrap();
}

#[test]
fn the_later_of_an_edit_of_the_position_and_one_of_the_pose_component_moves_the_entity() {
    type Edits = &'static [fn(&mut Record)];
    let cases: [(Edits, f32); 4] = [
        (&[set_position], 20.0),
        (&[set_translation], 30.0),
        (&[set_position, set_translation], 30.0),
        (&[set_translation, set_position], 20.0),
    ];
    let on_site = |site: &Site<'_>| {
        let build = |app: &mut App| _ = app.track::<Transform>().place_by_transform();
        let (mut game, setup) = (game_with(1, build), || site.server().places(Places::default()));
        let mut server = game.serve(setup());
        let entity = game[server].spawn((thing(1), Transform::IDENTITY)).id();
        game.run(2);
        let key = game.key(server, entity);
        for (edits, x) in cases {
            let entity = game.tagged(server, 1);
            game.edit::<Transform>(server, entity).translation.x = 10.0;
            game.close(server);
            let mut record = site.record(&key);
            edits.iter().for_each(|edit| edit(&mut record));
            site.operator().unwrap().mend(&[record], &[]).unwrap();

            server = game.serve(setup());
            let entity = game.tagged(server, 1);
            assert_eq!(game.get::<Transform>(server, entity).translation.x, x);
            game.save(server);
            assert_eq!(site.record(&key).position[0], x);
        }
    };
    on_site(&Site::on_sqlite());
    with_postgres(on_site);
}
