//! The types that games have: Bevy's, the standard library's and other crates'.

use std::{
    borrow::Cow,
    ops::{Range, RangeInclusive},
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bevy_app::{App, TaskPoolPlugin};
use bevy_asset::{Asset, AssetApp, AssetPlugin, AssetServer, Assets, Handle, uuid_handle};
use bevy_color::{Color, LinearRgba};
use bevy_ecs::{component::Mutable, prelude::*};
use bevy_math::{Dir2, Dir3, IRect, Rect, Rot2, Vec3};
use bevy_reflect::{Reflect, TypePath};
use bevy_time::{Stopwatch, Timer, TimerMode};
use everstate_bevy::{
    blob::EntityState,
    prelude::*,
    testing::{Peer, TestGame},
};
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use uuid::Uuid;

use crate::fixture::{Disk, Log, Look, Tag, game_with, log};

bitflags::bitflags! {
    #[derive(Value, Debug, Clone, Copy, Default, PartialEq)]
    struct Layers: u16 {
        const GROUND = 1;
        const AIR = 2;
    }
}

#[derive(Value, Debug, Clone, PartialEq)]
struct Everything {
    timer: Timer,
    stopwatch: Stopwatch,
    colors: (Color, Color, LinearRgba),
    rects: (Rect, IRect),
    directions: (Dir2, Dir3, Rot2),
    id: Uuid,
    small: SmallVec<[u8; 2]>,
    // Equality ignores their order.
    indexed: (IndexMap<String, u8>, IndexSet<u8>),
    texts: (Cow<'static, str>, Arc<str>, Option<Box<str>>, PathBuf),
    slices: (Cow<'static, [u16]>, Arc<[u16]>),
    times: [SystemTime; 2],
    ranges: (Range<f32>, RangeInclusive<u8>),
    layers: Layers,
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[stateful(explicit)]
struct Bag(
    #[persist]
    #[sync]
    Option<Everything>,
);

fn everything() -> Everything {
    let (mut timer, mut stopwatch) =
        (Timer::from_seconds(2.0, TimerMode::Repeating), Stopwatch::new());
    timer.tick(Duration::from_secs(5));
    stopwatch.tick(Duration::from_millis(1500));
    stopwatch.pause();
    let since = Duration::new(1_800_000_000, 500);
    Everything {
        timer,
        stopwatch,
        colors: (Color::srgb(0.1, 0.2, 0.3), Color::oklch(0.5, 0.1, 200.0), LinearRgba::RED),
        rects: (Rect::new(0.0, 1.0, 2.0, 3.0), IRect::new(-1, -2, 3, 4)),
        directions: (
            Dir2::from_xy(3.0, 7.0).unwrap(),
            Dir3::from_xyz(1.0, 2.0, 3.0).unwrap(),
            Rot2::degrees(33.0),
        ),
        id: Uuid::from_u128(u128::MAX / 7),
        small: smallvec![1, 2, 3],
        indexed: ([("z".into(), 1), ("a".into(), 2)].into(), [9, 1, 5].into()),
        texts: ("cow".into(), "arc".into(), None, "maps/é.ron".into()),
        slices: (Cow::Borrowed(&[1, 2]), [3].into()),
        times: [SystemTime::UNIX_EPOCH + since, SystemTime::UNIX_EPOCH - since],
        ranges: (0.5..2.0, 1..=6),
        layers: Layers::AIR | Layers::from_bits_retain(64),
    }
}

/// Spawns what `spawn` does on a server, restarts that, and lets a client join. Returns the server and the client.
fn restarted(
    build: impl Fn(&mut App) + 'static,
    spawn: impl FnOnce(&mut World),
) -> (TestGame, [Peer; 2]) {
    let (mut game, disk) = (game_with(1, build), Disk::default());
    let first = game.serve(disk.server());
    spawn(&mut game[first]);
    game.commands(first, |commands| commands.close_world());
    game.run(5);
    let peers = [game.serve(disk.server()), game.join("ada")];
    game.run(3);
    (game, peers)
}

fn the<C: Component<Mutability = Mutable> + Clone>(game: &mut TestGame, peer: Peer) -> C {
    let entity = game.single::<C>(peer);
    game[peer].get::<C>(entity).unwrap().clone()
}

#[test]
fn each_type_is_the_same_after_a_restart_and_on_a_client() {
    let spawn =
        |world: &mut World| _ = world.spawn((Bag(Some(everything())), Persistent, Replicated));
    let (mut game, peers) = restarted(|app| _ = app.track::<Bag>(), spawn);
    for peer in peers {
        let found = the::<Bag>(&mut game, peer).0.unwrap();
        assert_eq!(format!("{:?}", found.indexed), r#"({"z": 1, "a": 2}, {9, 1, 5})"#);
        assert_eq!(found, everything());
    }
}

#[test]
fn a_timer_comes_back_in_every_state_that_it_can_reach() {
    #[derive(Stateful, Default)]
    struct Fuse(#[persist] Timer);

    let (mut random, mut fuse) = (fastrand::Rng::with_seed(1), Fuse::default());
    for _ in 0..3000 {
        let time = Duration::from_millis(random.u64(..4) * random.u64(..900));
        match random.u8(..12) {
            0 => fuse.0.pause(),
            1 | 2 => fuse.0.unpause(),
            3 => fuse.0.reset(),
            4 => fuse.0.set_mode(TimerMode::Once),
            5 => fuse.0.set_mode(TimerMode::Repeating),
            6 => fuse.0.set_duration(time),
            7 => fuse.0.set_elapsed(time),
            _ => _ = fuse.0.tick(time),
        }
        let (bytes, mut copy) = (EntityState::default().write(&[&fuse]).unwrap(), Fuse::default());
        EntityState::default().read(&bytes, &mut [&mut copy]).unwrap();
        assert_eq!(copy.0, fuse.0);
    }
}

#[test]
fn a_direction_that_is_packed_or_interpolated_keeps_its_length_and_comes_to_rest() {
    #[derive(Component, Stateful, Clone)]
    #[stateful(explicit)]
    struct Aim(#[sync(precision = 0.1)] Dir3, #[sync(interpolate)] Rot2);

    impl Default for Aim {
        fn default() -> Self {
            Self(Dir3::X, Rot2::IDENTITY)
        }
    }

    let (mut game, [server, client]) = restarted(|app| _ = app.track::<Aim>(), |_| {});
    let aim = game[server].spawn((Aim::default(), Replicated)).id();
    game.run(10);
    game[server]
        .entity_mut(aim)
        .insert(Aim(Dir3::new(Vec3::new(1.0, 2.0, 4.0)).unwrap(), Rot2::degrees(120.0)));
    for _ in 0..20 {
        game.step();
        let Aim(direction, rotation) = the(&mut game, client);
        assert!(direction.is_normalized() && rotation.is_normalized());
    }
    let (copy, since) = (game.single::<Aim>(client), game[client].increment_change_tick());
    game.run(90);
    let changed = game[client].entity(copy).get_change_ticks::<Aim>().unwrap();
    assert!(!changed.is_changed(since, game[client].change_tick()));
}

#[derive(Asset, TypePath)]
struct Skin;

#[derive(Component, Stateful, Default, Debug, Clone)]
#[stateful(explicit)]
struct Looks {
    #[persist]
    #[sync]
    skins: Vec<Handle<Skin>>,
    #[sync(from = owner)]
    chosen: Handle<Skin>,
}

/// Gives the apps an asset server, each with `Assets<Skin>` unless its number is in `bare`.
fn with_assets(bare: &'static [usize]) -> impl Fn(&mut App) {
    let count = std::cell::Cell::new(0);
    move |app| {
        let assets = AssetPlugin { file_path: "no such folder".into(), ..AssetPlugin::default() };
        app.add_plugins((TaskPoolPlugin::default(), assets)).track::<Looks>();
        log(app, |refused: &WriteRefused| format!("{refused:?}"));
        if !bare.contains(&count.replace(count.get() + 1)) {
            app.init_asset::<Skin>();
        }
    }
}

fn load(world: &World, path: &'static str) -> Handle<Skin> {
    world.resource::<AssetServer>().load(path)
}

#[test]
fn a_handle_is_its_path_even_by_way_of_a_server_with_no_such_assets() {
    const OWN: Handle<Skin> = uuid_handle!("1347c9b7-c46a-48e7-b7b8-023a354b7cac");
    let skins = |world: &World| {
        vec![load(world, "skins/red.skin"), load(world, "all.pack#Blue"), Handle::default(), OWN]
    };
    for bare in [&[][..], &[1]] {
        let spawn = |world: &mut World| {
            _ = world.spawn((
                Looks { skins: skins(world), ..Looks::default() },
                Persistent,
                Replicated,
            ))
        };
        let (mut game, peers @ [server, client]) = restarted(with_assets(bare), spawn);
        // The server encodes the field anew.
        let entity = game.single::<Looks>(server);
        game[server].get_mut::<Looks>(entity).unwrap().skins.rotate_left(1);
        game.run(3);
        for &peer in peers.iter().filter(|&&peer| bare.is_empty() || peer == client) {
            let mut expected = skins(&game[peer]);
            expected.rotate_left(1);
            assert_eq!(the::<Looks>(&mut game, peer).skins, expected);
        }
    }
}

#[test]
fn a_handle_in_a_reflected_component_is_its_path_too() {
    #[derive(Component, Reflect, Debug, Clone, Default, PartialEq)]
    struct Picture(Vec<Handle<Skin>>);

    let picture = |world: &World| Picture(vec![load(world, "skins/red.skin"), Handle::default()]);
    for bare in [&[][..], &[1]] {
        let assets = with_assets(bare);
        let (mut game, [server, client]) = restarted(
            move |app| assets(app.track_reflect::<Picture>()),
            |world| _ = world.spawn((picture(world), Persistent, Replicated)),
        );
        assert_eq!(the::<Picture>(&mut game, client), picture(&game[client]));
        if bare.is_empty() {
            let added = game[server].resource_mut::<Assets<Skin>>().add(Skin);
            let entity = game.single::<Picture>(server);
            game[server].get_mut::<Picture>(entity).unwrap().0.push(added);
            game.run(2);
            let log = &game[server].resource::<Log>().0;
            assert!(log[0].contains("`Handle<Skin>` has no path"), "{log:?}");
        }
    }
}

#[test]
fn a_handle_with_no_path_is_refused_with_what_to_do() {
    let (mut game, [server, _]) =
        restarted(with_assets(&[]), |world| _ = world.spawn((Looks::default(), Persistent)));
    let (entity, added) =
        (game.single::<Looks>(server), game[server].resource_mut::<Assets<Skin>>().add(Skin));
    game[server].get_mut::<Looks>(entity).unwrap().skins.push(added);
    game.run(2);
    let log = &game[server].resource::<Log>().0;
    assert!(
        log[0].contains("Looks.skins") && log[0].contains("`Handle<Skin>` has no path"),
        "{log:?}"
    );
}

#[test]
fn a_client_can_name_only_an_asset_that_the_server_has_loaded() {
    let (mut game, [server, client]) = restarted(with_assets(&[]), |_| {});
    let (owner, green) = (Owner(game.client_id(server, "ada")), load(&game[server], "green.skin"));
    game[server].spawn((Looks::default(), Replicated, owner));
    game.run(3);
    for path in ["green.skin", "secret.skin"] {
        let (entity, handle) = (game.single::<Looks>(client), load(&game[client], path));
        game[client].get_mut::<Looks>(entity).unwrap().chosen = handle;
        game.run(5);
        assert_eq!(the::<Looks>(&mut game, server).chosen, green);
    }
    assert_eq!(game[server].resource::<AssetServer>().get_path_id("secret.skin"), None);
}

#[test]
fn another_crates_component_takes_one_line_and_keeps_its_entities() {
    #[derive(Reflect, Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
    enum Anchor {
        #[default]
        Loose,
        To {
            body: Entity,
            others: Vec<Option<Entity>>,
        },
    }

    #[derive(Component, Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
    struct Joint(f32, Anchor);

    #[derive(Component, Reflect, Debug, Clone, Default, PartialEq)]
    struct Rope {
        length: f32,
        anchor: Anchor,
    }

    let anchor = |body| Anchor::To { body, others: vec![None, Some(body)] };
    let (mut game, peers) = restarted(
        |app| _ = app.track_serde::<Joint>().track_reflect::<Rope>(),
        |world| {
            // The body has another number in each of the three apps.
            world.spawn_batch((0..50).map(|_| ())).for_each(drop);
            let body = world.spawn((Tag(1), Persistent, Replicated)).id();
            world.spawn((
                Joint(2.0, anchor(body)),
                Rope { length: 3.0, anchor: anchor(body) },
                Persistent,
                Replicated,
            ));
        },
    );
    for peer in peers {
        let body = game.single::<Tag>(peer);
        assert_eq!(the::<Joint>(&mut game, peer), Joint(2.0, anchor(body)));
        assert_eq!(the::<Rope>(&mut game, peer), Rope { length: 3.0, anchor: anchor(body) });
    }
}

#[test]
#[should_panic = "`Hinge` has `#[reflect(Serialize)]`, which hides its entities"]
fn an_entity_that_reflection_leaves_to_serde_is_refused_with_what_to_do() {
    use bevy_reflect::ReflectSerialize;

    #[derive(Reflect, Serialize, Clone, Default)]
    #[reflect(Serialize)]
    struct Hinge(Vec<Option<Entity>>);

    #[derive(Component, Reflect, Clone, Default)]
    struct Door(Vec3, Hinge);

    App::new().track_reflect::<Door>();
}
