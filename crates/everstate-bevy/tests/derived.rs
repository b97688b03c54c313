//! Types that only their derives track. They have a program of their own, since a derive speaks for all of it.

use bevy_app::App;
use bevy_ecs::{
    error::{BevyError, ErrorContext},
    prelude::*,
};
use bevy_transform::components::Transform;
use everstate_bevy::{
    prelude::*,
    testing::{MemoryStore, Peer, TestGame},
};

#[derive(Component, Stateful, Default)]
#[persist]
#[sync]
struct Coins(u32);

#[derive(Resource, Stateful, Default)]
#[persist]
#[sync]
struct Day(u32);

#[derive(Component, Stateful, Default)]
#[stateful(explicit)]
#[persist]
struct Scratch;

#[derive(Component, Stateful, Default)]
#[persist]
struct Slot<T: Default + Send + Sync + 'static>(T);

#[derive(Stateful, Default)]
#[stateful(name = "Transform")]
struct Height(#[persist] f32);

impl Proxy for Height {
    type Of = Transform;

    fn capture(transform: &Transform) -> Self {
        Self(transform.translation.y)
    }

    fn build(self) -> Transform {
        Transform::from_xyz(0.0, self.0, 0.0)
    }

    fn apply(self, transform: &mut Transform) {
        transform.translation.y = self.0;
    }
}

#[derive(Value, NetMessage)]
struct Ping;

mod farm {
    use super::*;

    #[derive(Component, Stateful, Default)]
    pub(super) struct Plot(#[persist] pub(super) u8);
}

mod story {
    use super::*;

    #[derive(Component, Stateful, Default)]
    pub(super) struct Plot(#[persist] pub(super) String);
}

#[derive(Component, Stateful, Default)]
#[stateful(version = 2)]
struct Health(#[persist] f32);

#[derive(Component, Stateful, Default)]
#[stateful(name = "Health")]
struct OldHealth(#[persist] u8);

fn migrating(app: &mut App) {
    app.migrate(|old: OldHealth, new: &mut Health| new.0 = f32::from(old.0) / 100.0);
}

/// Plays on a new store, and gives the server that then opens it.
fn play(build: fn(&mut App), play: impl FnOnce(&mut World)) -> (TestGame, Peer) {
    let (mut game, store) = (TestGame::new(1, build), MemoryStore::default());
    let setup = WorldSetup::server().store_with(move || Ok(store.clone()));
    let server = game.serve(setup.clone());
    play(&mut game[server]);
    game.step();
    game.commands(server, |commands| commands.close_world());
    game.run(5);
    let server = game.serve(setup);
    (game, server)
}

#[test]
fn the_derive_is_enough_for_a_component_a_resource_a_proxy_and_a_message() {
    let (mut game, server) = play(migrating, |world| {
        world.spawn((
            Coins(3),
            Health(0.5),
            Transform::from_xyz(1.0, 2.0, 3.0),
            Scratch,
            Persistent,
            Replicated,
        ));
        world.resource_mut::<Day>().0 = 9;
    });
    let client = game.join("ada");
    game[server].add_observer(|_: On<FromClient<Ping>>, mut day: ResMut<Day>| day.0 += 1);
    game.commands(client, |commands| commands.send(To::Server, Ping));
    game.run(5);
    let (copy, entity) = (game.single::<Coins>(client), game.single::<Coins>(server));
    assert_eq!(
        (game[client].get::<Coins>(copy).unwrap().0, game[client].resource::<Day>().0),
        (3, 10)
    );
    let entity = game[server].entity(entity);
    assert_eq!(entity.get::<Transform>(), Some(&Transform::from_xyz(0.0, 2.0, 0.0)));
    assert!(
        entity.get::<Health>().is_some_and(|health| health.0 == 0.5)
            && !entity.contains::<Scratch>()
    );
}

#[test]
fn a_derived_resource_is_there_before_any_world_opens() {
    let mut game = TestGame::new(1, |_| {});
    let peer = game.add();
    assert!(game[peer].contains_resource::<Day>());
}

#[test]
fn a_game_can_leave_out_one_type_or_all_that_it_does_not_name() {
    let builds: [fn(&mut App); 2] = [
        |app| _ = app.untrack::<Coins>().untrack::<Day>().untrack::<Slot<u8>>().track::<Scratch>(),
        |app| _ = app.track_explicitly().track::<Scratch>(),
    ];
    for build in builds {
        let (mut game, server) =
            play(build, |world| _ = world.spawn((Coins(3), Slot(1u8), Scratch, Persistent)));
        assert_eq!((game.all::<Coins>(server).len(), game.all::<Scratch>(server).len()), (0, 1));
        assert!(!game[server].contains_resource::<Day>());
    }
}

#[test]
fn an_explicit_track_wins_a_name_and_a_component() {
    let (mut game, server) = play(
        |app| _ = app.track::<story::Plot>().track::<Transform>(),
        |world| {
            _ = world.spawn((
                farm::Plot(1),
                story::Plot("twist".into()),
                Transform::from_xyz(1.0, 2.0, 3.0),
                Persistent,
            ))
        },
    );
    let entity = game.single::<story::Plot>(server);
    let entity = game[server].entity(entity);
    assert_eq!(
        (entity.get(), entity.contains::<farm::Plot>()),
        (Some(&Transform::from_xyz(1.0, 2.0, 3.0)), false)
    );
}

#[test]
#[should_panic(expected = "`derived::farm::Plot` is neither saved nor sent: it shares its name")]
fn a_name_that_two_derives_claim_is_an_error_once_one_is_on_a_marked_entity() {
    play(|_| {}, |world| _ = world.spawn((farm::Plot(1), Persistent)));
}

#[test]
#[should_panic(
    expected = "`derived::Slot<u16>` is neither saved nor sent: its derive cannot track a generic"
)]
fn a_generic_type_that_is_not_tracked_is_an_error_once_it_is_on_a_marked_entity() {
    let (mut game, server) = play(
        |app| _ = app.track::<Slot<u8>>(),
        |world| {
            world.spawn((Slot(1u8), Persistent));
            world.spawn((Slot(1u32), farm::Plot(1)));
        },
    );
    let entity = game.single::<Slot<u8>>(server);
    game[server].entity_mut(entity).insert(Slot(1u16));
    game.step();
}

#[test]
fn the_apps_error_handler_decides_what_becomes_of_that_error() {
    use std::sync::atomic::{AtomicU32, Ordering};
    static ERRORS: AtomicU32 = AtomicU32::new(0);
    fn count(_: BevyError, _: ErrorContext) {
        ERRORS.fetch_add(1, Ordering::Relaxed);
    }

    let (mut game, server) = play(
        |app| _ = app.set_error_handler(count),
        |world| {
            world.spawn((Slot(1u8), Persistent));
            world.spawn((Slot(1u8), Coins(1), Persistent));
        },
    );
    assert_eq!((ERRORS.load(Ordering::Relaxed), game.all::<Coins>(server).len()), (1, 1));
}
