//! A history that spans builds of a game.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{install, rewind};
use crate::fixture::{
    Look,
    site::{game_on_land, on_each_store},
};

#[derive(Component, Stateful, Default)]
#[stateful(name = "Health")]
#[persist]
struct Points {
    hp: u32,
    max: u32,
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[stateful(version = 2)]
#[persist]
struct Health {
    fraction: f32,
}

#[test]
fn t6_a_rewind_to_before_a_patch_loads_through_its_migration() {
    on_each_store(
        |app| _ = app.track::<Points>(),
        |game, site| {
            let server = game.serve(site.server());
            let hero = game[server].spawn((Points { hp: 1, max: 8 }, Persistent)).id();
            game.save(server);
            game.edit::<Points>(server, hero).hp = 2;
            game.save(server);
            game.crash(server);
            let last = site.latest_point();

            let mut game = game_on_land(2, |app| {
                install(app.track::<Health>().migrate(|old: Points, new: &mut Health| {
                    new.fraction = old.hp as f32 / old.max as f32;
                }));
            });
            let server = game.serve(site.server());
            let hero = game.single::<Health>(server);
            game.edit::<Health>(server, hero).fraction = 0.0;
            let server = site.restart(&mut game, server);

            let timeline = site.timeline();
            let names = Vec::from_iter(
                timeline
                    .points
                    .iter()
                    .flat_map(|info| timeline.names_of(info.point).map(|name| (info.point, name))),
            );
            assert!(
                matches!(names[..], [(point, name)] if point == last && name.starts_with("before schema")),
                "{names:?}"
            );
            rewind(&mut game, server, Rewind::to(names[0].1)).unwrap();
            assert_eq!(game.only::<Health>(server), Health { fraction: 0.25 });
        },
    );
}
