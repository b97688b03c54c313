//! What is at a limit goes through a file, a store and the wire alike.

use bevy_ecs::prelude::*;
use everstate::__private::Declaration;
use everstate_bevy::{
    Bevy, blob,
    file::MAX_LABEL_SIZE,
    place::Chunk,
    prelude::*,
    record::{MAX_KEY_SIZE, Record},
    testing::{Peer, TestGame},
};

use super::{Files, Saves, game, observe, records};
use crate::fixture::{
    Chest, Look, Tag, chest,
    land::{self, CHUNK, Roam},
    log,
    site::on_each_store,
};

/// Saves the world and loads it again, once from columns and once from whole records.
fn through_a_file(game: &mut TestGame, server: Peer, key: &str, check: impl Fn(&mut TestGame)) {
    let saves = Saves::new();
    for is_whole in [false, true] {
        if is_whole {
            let entity = game.meet(server, key);
            game.unload(server, entity);
            game.step();
        }
        game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
        game.load_file(server, LoadFile::at(saves.path("a")).strict()).unwrap();
        game.meet(server, key);
        check(game);
    }
}

#[test]
fn the_largest_state_under_the_longest_key_is_saved_and_sent() {
    #[derive(Component, Stateful, Default)]
    #[persist]
    #[sync]
    struct Map(String);

    let parts: usize = (1..=256).map(|part| 4 + format!("Map.0#{part}/256").len()).sum();
    // The blob's header has three bytes, and a long length six.
    let (text, key) = ("x".repeat(blob::MAX_SIZE - 3 - parts - 6), "k".repeat(MAX_KEY_SIZE));
    let mut game =
        game(|app| log(app.track::<Map>(), |refused: &WriteRefused| refused.cause.to_string()));
    let server = game.serve(WorldSetup::server());
    game.commands(server, |commands| commands.load_or_spawn(&key, Map(format!("{text}x"))));
    let entity = game.meet(server, &key);
    game.step();
    let error = game.take_log(server).remove(0);
    assert!(error.contains("take 16777217 bytes"), "{error}");

    game.edit::<Map>(server, entity).0.clone_from(&text);
    let has_it = |game: &mut TestGame, peer| {
        game.all::<Map>(peer).into_iter().any(|map| game.get::<Map>(peer, map).0 == text)
    };
    through_a_file(&mut game, server, &key, |game| assert!(has_it(game, server)));
    let entity = game.meet(server, &key);
    game[server].entity_mut(entity).insert(Replicated);
    let client = game.join("ada");
    game.until(|game| has_it(game, client));
}

#[derive(Value, Default, Debug, Clone, PartialEq)]
struct Chain(Option<Box<Chain>>);

fn chain(depth: u32) -> Chain {
    (0..depth).fold(Chain(None), |inner, _| Chain(Some(inner.into())))
}

/// Each takes three levels of JSON: the struct, its fields and the field.
type Four<T> = Nest<Nest<Nest<Nest<T>>>>;
type Twelve<T> = Four<Four<Four<T>>>;

/// It has 112 levels.
type Deepest = Twelve<Twelve<Twelve<Vec<Vec<Vec<u8>>>>>>;

#[derive(Value, Default, Debug, Clone, PartialEq)]
struct Nest<T>(T);

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[persist]
#[sync]
struct Deep {
    value: Chain,
    ty: Deepest,
}

#[test]
fn the_deepest_value_and_type_are_saved_and_sent() {
    let deep = |depth| Deep { value: chain(depth), ..Deep::default() };
    let more = |app: &mut _| {
        observe(app);
        log(app.track::<Deep>(), |refused: &WriteRefused| {
            format!("{}: {}", refused.field, refused.cause)
        });
    };
    on_each_store(more, |game, site| {
        let server = game.serve(site.server());
        let entity = game[server].spawn((deep(129), Persistent, Replicated)).id();
        game.run(20);
        let error = game.take_log(server).remove(0);
        assert!(error.starts_with("Deep.value"), "{error}");
        assert!(error.contains("128"), "{error}");
        *game.edit::<Deep>(server, entity) = deep(128);
        let server = site.restart(game, server);
        let client = game.join("ada");
        assert_eq!([server, client].map(|peer| game.only::<Deep>(peer)), [deep(128), deep(128)]);
    });

    let mut game = game(|app| _ = app.track::<Deep>());
    let server = game.serve(WorldSetup::server());
    game.commands(server, |commands| commands.load_or_spawn("it", deep(128)));
    game.meet(server, "it");
    through_a_file(&mut game, server, "it", |game| {
        assert_eq!(game.only::<Deep>(server), deep(128))
    });
    let schema = crate::fixture::explicit_app().track::<Deep>().schema();
    let read = everstate_bevy::evolution::SchemaFile::from_bytes(schema.to_string().as_bytes());
    assert_eq!(read.unwrap().to_string(), schema.to_string());
}

/// A number, under a name of this many bytes.
#[derive(Resource, Default)]
struct Named<const SIZE: usize>(Tag);

impl<const SIZE: usize> Stateful<Bevy> for Named<SIZE> {
    const FIELDS: usize = 1;

    fn declare() -> Declaration {
        Declaration { name: "n".repeat(SIZE), ..Tag::declare() }
    }

    fn write_field(&self, index: usize, writer: &mut Writer) {
        self.0.write_field(index, writer);
    }

    fn read_field(&mut self, index: usize, reader: &mut Reader) -> Result<(), ReadError> {
        self.0.read_field(index, reader)
    }
}

#[test]
fn a_resource_with_the_longest_name_has_a_key() {
    let (saves, mut game) = (Saves::new(), game(|app| _ = app.track::<Named<1015>>()));
    let server = game.serve(saves.running("a"));
    game[server].resource_mut::<Named<1015>>().0 = Tag(7);
    game.close(server);
    let (server, client) = (game.serve(saves.running("a")), game.join("ada"));
    assert_eq!([server, client].map(|peer| game[peer].resource::<Named<1015>>().0), [Tag(7); 2]);
}

#[test]
#[should_panic = "a resource's name has at most 1015 bytes"]
fn a_resource_with_a_longer_name_is_not_tracked() {
    game(|app| _ = app.track::<Named<1016>>()).add();
}

#[test]
fn a_label_over_its_size_is_left_out_and_the_world_is_saved() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(WorldSetup::server());
    game[server].spawn((chest(1), Persistent));
    for (size, kept) in [(MAX_LABEL_SIZE, MAX_LABEL_SIZE), (MAX_LABEL_SIZE + 1, 0)] {
        let label = SaveLabel::new("Mill").with_thumbnail(vec![0; size - 4]);
        game[server].insert_resource(label);
        game.save_file(server, SaveFile::to(saves.path(&size.to_string()))).unwrap();
        let file = WorldFile::open(saves.path(&size.to_string())).unwrap();
        let header = file.header();
        assert_eq!((header.metadata.len() + header.thumbnail.len(), header.entities), (kept, 1));
    }
}

#[test]
fn a_world_that_outgrows_its_limit_is_saved_and_opens_under_a_higher_one() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let setup = |limit| saves.running("a").file_limit(limit);
    let server = game.serve(setup(100 << 10));
    game[server].spawn_batch(vec![(chest(1), Persistent); 100]);
    game.close(server);
    let server = game.serve(setup(100 << 10));
    assert!(game.take_log(server)[0].ends_with("more than the limit of 102400 bytes"));
    let server = game.serve(setup(130 << 10));
    assert_eq!(game.coins(server), 100);
}

#[test]
fn a_hierarchy_a_thousand_deep_is_saved_and_sent() {
    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server());
    game.commands(server, |commands| commands.load_or_spawn("root", (Tag(0), Replicated)));
    (1..=1000).fold(game.meet(server, "root"), |parent, tag| {
        game[server].spawn((Tag(tag), Persistent, Replicated, ChildOf(parent))).id()
    });
    let saves = Saves::new();
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    game.crash(server);
    let server = game.serve(WorldSetup::server().start_from(saves.path("a")));
    let client = game.join("ada");
    for peer in [server, client] {
        let last = game.tagged(peer, 1000);
        let parent = |&entity: &Entity| game[peer].get::<ChildOf>(entity).map(ChildOf::parent);
        let line = std::iter::successors(Some(last), parent);
        assert!(line.map(|entity| game.get::<Tag>(peer, entity).0).eq((0..=1000).rev()));
    }
}

#[test]
fn the_outermost_chunks_take_all_that_lies_beyond() {
    on_each_store(
        |_| {},
        |game, site| {
            let server = game.serve(site.server());
            // Each is a whole number of chunks, which an `f32` holds exactly.
            let far = [(Chunk::MAX, 1), (Chunk::MIN, -1)].map(|(last, out)| {
                (last, [last, last + out, last * 4].map(|chunk| chunk as f32 * CHUNK))
            });
            for (last, places) in far {
                game.pin(server, land::chunk(last));
                game[server].spawn_batch(places.map(|x| land::thing(1, x)));
            }
            let server = site.restart(game, server);
            far.iter().for_each(|&(last, _)| game.pin(server, land::chunk(last)));
            let found = game.all::<Chest>(server);
            assert_eq!(found.len(), 6);
            for x in far.iter().flat_map(|&(_, xs)| xs) {
                assert!(found.iter().any(|&entity| game.x(server, entity) == x), "{x}");
            }
        },
    );
}

#[test]
#[ignore = "takes a minute, and 2 GB of memory"]
fn a_whole_record_can_have_240_mib_of_json() {
    #[derive(Component, Stateful, Default)]
    struct Roll(#[persist] Vec<Entity>);

    let (saves, mut game) = (Saves::new(), game(|app| _ = app.track::<Roll>()));
    let (server, key) = (game.serve(WorldSetup::server()), "k".repeat(MAX_KEY_SIZE));
    game.commands(server, |commands| commands.load_or_spawn(&key, (Roll::default(), Cargo)));
    let entity = game.meet(server, &key);
    game.edit::<Roll>(server, entity).0 = vec![entity; 235_000];
    let error = game.save_file(server, SaveFile::to(saves.path("a"))).unwrap_err();
    assert!(error.contains(&key) && error.ends_with("over the limit of 251658240"), "{error}");

    game.edit::<Roll>(server, entity).0.truncate(234_000);
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    let [record]: [Record; 1] = records(&saves.path("a")).try_into().unwrap();
    assert_eq!(record.references.len(), 234_000);
}
