//! Each kind of thing that can be tracked arrives on a client and comes back from a store.

use std::fmt::Debug;

use bevy_app::App;
use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    system::RunSystemOnce,
};
use bevy_transform::components::Transform;
use everstate_bevy::{Bevy, Writable, blob, prelude::*, testing::TestGame};

use crate::fixture::{Creature, Disk, Look, Tag, game_with, log};

/// Spawns the first value and then changes it to the second.
fn check<C: Component + Clone + PartialEq + Debug>(track: fn(&mut App), values: [C; 2]) {
    let (mut game, disk) = (game_with(1, track), Disk::default());
    let (server, client) = (game.serve(disk.server()), game.join("a"));
    let entity = game[server].spawn((Persistent, Replicated)).id();
    for value in values.clone() {
        game[server].entity_mut(entity).insert(value.clone());
        game.run(3);
        assert_eq!(game.only::<C>(client), value);
    }
    let server = game.restart(server, &disk);
    assert_eq!(game.only::<C>(server), values[1]);
}

fn track<C: Writable + Stateful<Bevy>>(app: &mut App) {
    app.track::<C>();
}

#[test]
fn markers_enums_generics_names_and_transforms() {
    #[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
    #[persist]
    #[sync]
    struct Frozen;

    #[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
    #[persist]
    #[sync]
    enum Mode {
        #[default]
        Idle,
        Walking {
            to: [f32; 2],
        },
    }

    #[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
    struct Slot<T: Send + Sync + 'static> {
        #[persist]
        #[sync(event = SlotChanged(new))]
        item: T,
    }

    check(track::<Frozen>, [Frozen, Frozen]);
    check(track::<Mode>, [Mode::Idle, Mode::Walking { to: [1.0, 2.0] }]);
    check(
        |app| _ = app.track::<Slot<u8>>().track::<Slot<String>>(),
        [1u8, 2].map(|item| Slot { item }),
    );
    check(track::<Name>, [Name::default(), Name::new("Ada")]);
    check(
        track::<Transform>,
        [
            Transform::IDENTITY,
            Transform { scale: [2.0; 3].into(), ..Transform::from_xyz(1.0, 2.0, 3.0) },
        ],
    );
}

#[test]
fn every_way_that_bevy_stores_a_component() {
    macro_rules! stored {
        ($($name:ident: $option:meta),*) => {$(
            #[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
            #[component($option)]
            #[persist]
            #[sync]
            struct $name(u32);

            check(track::<$name>, [$name(1), $name(2)]);
        )*};
    }
    stored!(Sparse: storage = "SparseSet", Summarized: summary_tick, Fixed: immutable);
}

#[test]
fn a_plain_write_to_a_summarized_component_is_found() {
    #[derive(Component, Stateful, Default, Clone)]
    #[component(summary_tick)]
    #[require(Replicated)]
    struct Calm(#[sync] u32);

    let mut game = game_with(1, track::<Calm>);
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    game[server].spawn(Calm(1));
    game.run(5);
    game[server].run_system_once(|mut calm: Single<&mut Calm>| calm.0 = 2).unwrap();
    game.step();
    assert_eq!(game.only::<Calm>(client).0, 2);
}

#[test]
fn a_foreign_component_through_a_proxy() {
    #[derive(Stateful, Default)]
    #[stateful(name = "Name")]
    #[persist]
    #[sync]
    struct NameState(String);

    impl Proxy for NameState {
        type Of = Name;

        fn capture(name: &Name) -> Self {
            Self(name.to_string())
        }

        fn build(self) -> Name {
            Name::new(self.0)
        }

        fn apply(self, name: &mut Name) {
            name.set(self.0);
        }
    }

    check(|app| _ = app.track_as::<NameState>(), [Name::new("one"), Name::new("two")]);
}

#[test]
fn a_serde_field() {
    #[derive(serde::Serialize, serde::Deserialize, Default, Clone, PartialEq, Debug)]
    struct Options {
        volume: Option<f32>,
    }

    #[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
    #[persist]
    #[sync]
    struct Profile(#[value(serde)] Options);

    check(track::<Profile>, [None, Some(0.5)].map(|volume| Profile(Options { volume })));
}

#[test]
fn references_are_mapped_wherever_they_sit() {
    #[derive(Value, Clone, PartialEq, Debug)]
    enum Order {
        Follow(u8, Entity),
    }

    #[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
    #[persist]
    #[sync]
    #[state(persist, sync, write = write, read = read)]
    struct Web {
        orders: Vec<Order>,
        debts: EntityHashMap<Option<Box<Entity>>>,
        friends: bevy_platform::collections::HashMap<String, EntityHashSet>,
        by_hand: ByHand,
    }

    #[derive(Value, Default, Clone, PartialEq, Debug)]
    struct ByHand(#[value(skip)] Option<Entity>);

    impl Web {
        fn between([a, b]: [Entity; 2]) -> Self {
            Self {
                orders: vec![Order::Follow(1, b), Order::Follow(2, a)],
                debts: [(a, Some(b.into())), (b, None)].into(),
                friends: [("all".to_owned(), [a, b].into()), ("best".to_owned(), [b].into())]
                    .into(),
                by_hand: ByHand(Some(a)),
            }
        }

        fn write(&self, writer: &mut Writer) {
            writer.write(&(7u8, self.by_hand.0));
        }

        fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
            (_, self.by_hand.0) = reader.read::<(u8, _)>()?;
            Ok(())
        }
    }

    let (mut game, disk) = (game_with(1, track::<Web>), Disk::default());
    let (server, client) = (game.serve(disk.server()), game.join("a"));
    (0..9).for_each(|_| _ = game[server].spawn_empty());
    let pair = [1, 2].map(|tag| game[server].spawn((Tag(tag), Persistent, Replicated)).id());
    game[server].entity_mut(pair[0]).insert(Web::between(pair));
    let server = game.restart(server, &disk);
    for peer in [client, server] {
        let pair = [1, 2].map(|tag| game.tagged(peer, tag));
        assert_eq!(game.only::<Web>(peer), Web::between(pair));
    }
}

#[test]
fn an_encoding_that_replaces_the_derived_one() {
    let (mut game, disk) = (game_with(1, track::<Creature>), Disk::default());
    let server = game.serve(disk.server());
    let queue = Some(game[server].spawn((Tag(1), Creature::default(), Persistent)).id());
    game[server].spawn((Tag(2), Creature { queue, centre: [1.0; 3], radius: 2.0 }, Persistent));
    let server = game.restart(server, &disk);
    let sizes: Vec<_> = disk
        .records()
        .iter()
        .map(|record| blob::chunk(&record.state, "Creature").unwrap().len())
        .collect();
    let [queue, creature] = [1, 2].map(|tag| game.tagged(server, tag));
    assert_eq!(sizes, [4, 20]);
    assert_eq!(
        game.get::<Creature>(server, creature),
        &Creature { queue: Some(queue), centre: [1.0; 3], radius: 2.0 }
    );
}

#[derive(Resource, Stateful, Default, Clone, PartialEq, Debug)]
struct Calendar {
    #[persist]
    #[sync(event = NewDay(new))]
    day: u32,
    #[persist]
    #[sync]
    king: Option<Entity>,
    local: u32,
}

fn with_calendar() -> TestGame {
    game_with(1, |app| {
        log(app.track::<Calendar>(), |hook: &NewDay| format!("{} {:?}", hook.new, hook.cause))
    })
}

#[test]
fn a_resource_replicates_persists_and_has_hooks() {
    let (mut game, disk) = (with_calendar(), Disk::default());
    let host = game.serve(disk.under(WorldSetup::host()));
    let king = Some(game[host].spawn((Tag(1), Persistent, Replicated)).id());
    game[host].insert_resource(Calendar { day: 1, king, local: 5 });
    game.step();
    let client = game.join("a");
    let next_day =
        |mut calendar: ResMut<Calendar>, mut hooks: Hooks| calendar.set_day(2, hooks.of_resource());
    game[host].run_system_once(next_day).unwrap();
    assert_eq!(game.take_log(host), ["1 Set", "2 Set"]);
    game.step();
    assert_eq!(game.take_log(client), ["1 Spawn", "2 Update"]);
    let king = Some(game.tagged(client, 1));
    assert_eq!(game[client].resource::<Calendar>(), &Calendar { day: 2, king, local: 0 });

    let server = game.restart(host, &disk);
    let king = Some(game.tagged(server, 1));
    assert_eq!(game[server].resource::<Calendar>(), &Calendar { day: 2, king, local: 0 });
    assert_eq!(
        (game.take_log(server), disk.record("resource:Calendar").epoch.0),
        (vec!["2 Restore".to_owned()], 2)
    );
}

#[test]
fn a_resource_does_not_leak_into_the_next_world_and_is_not_lost_by_removal() {
    let (mut game, disks) = (with_calendar(), [Disk::default(), Disk::default()]);
    let app = game.serve(disks[0].server());
    game[app].insert_resource(Calendar { day: 9, king: None, local: 5 });
    game.open(app, game.serving(disks[1].server()));
    assert_eq!(game[app].resource::<Calendar>(), &Calendar { local: 5, ..Calendar::default() });

    game.open(app, game.serving(disks[0].server()));
    game[app].remove_resource::<Calendar>();
    game.step();
    game.open(app, game.serving(disks[0].server()));
    assert_eq!(game[app].resource::<Calendar>().day, 9);
}

#[test]
fn a_world_with_an_unreadable_resource_does_not_open_and_is_left_as_it_is() {
    let (mut game, disk) = (with_calendar(), Disk::default());
    let mut record = everstate_bevy::record::Record::new("resource:Calendar");
    record.state = vec![2];
    disk.import([record, everstate_bevy::record::Record::new("other")]);
    let before = disk.records();
    let server = game.add();
    log(game.app(server), |closed: &WorldClosed| closed.error.as_ref().unwrap().to_string());
    game.open(server, game.serving(disk.server()));
    assert!(game.take_log(server)[0].starts_with("\"resource:Calendar\" cannot be restored"));
    assert_eq!((disk.records(), game.all::<Persistent>(server)), (before, vec![]));
}

#[test]
fn bevys_own_types_as_fields() {
    #[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
    #[persist]
    #[sync]
    struct Route(Vec<(Transform, Option<Name>)>);

    let stop = (Transform::from_xyz(1.0, 2.0, 3.0), Some(Name::new("mill")));
    check(track::<Route>, [Route::default(), Route(vec![stop, (Transform::IDENTITY, None)])]);
}

#[test]
#[should_panic(expected = "are both tracked under the name \"Tag\"")]
fn two_types_cannot_share_a_name() {
    #[derive(Component, Stateful, Default)]
    #[stateful(name = "Tag")]
    struct Other(#[sync] u8);

    App::new().track::<Tag>().track::<Other>();
}
