//! Who sees an entity.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Direction, Peer, TestGame},
};

use crate::fixture::{
    Chest, Look, Spot, Tag, accounts, bytes_to_clients, chest, game_with, log, sent, tags,
};

#[derive(Component, Stateful, Default, Clone)]
struct Mount(#[sync(event = MountChanged)] Option<Entity>);

/// A server with a view of 100 and a margin of 20, and two clients whose viewers are at 0, with tags 1 and 2.
fn two_viewers(more: fn(&mut App)) -> (TestGame, [Peer; 3], [Entity; 2]) {
    let mut game = game_with(1, move |app| {
        app.track::<Spot>().locate_by(Spot::position);
        more(app);
    });
    let peers =
        [game.serve(WorldSetup::server().view_range(100.0, 20.0)), game.join("a"), game.join("b")];
    let viewers = [("a", 1), ("b", 2)].map(|(name, tag)| {
        let owner = Owner(game.client_id(peers[0], name));
        game[peers[0]].spawn((Tag(tag), Spot(0.0), Viewer, owner)).id()
    });
    game.step();
    (game, peers, viewers)
}

fn views(game: &mut TestGame, peers: [Peer; 3]) -> [Vec<u32>; 2] {
    game.step();
    [peers[1], peers[2]].map(|peer| tags(game, peer))
}

#[test]
fn a_client_sees_only_its_own_scope_and_what_is_for_everyone() {
    let (mut game, peers @ [server, ..], [a, _]) = two_viewers(|_| {});
    game[server].spawn((Tag(3), Replicated));
    let boss = game[server].spawn((Tag(4), Replicated, Scope::new("cave"))).id();
    game[server].spawn((Tag(5), Replicated, Scope::new("tower"), Audience::everyone()));
    assert_eq!(views(&mut game, peers), [[1, 2, 3, 5]; 2]);

    game[server].entity_mut(a).insert(Scope::new("cave"));
    assert_eq!(views(&mut game, peers), [[1, 4, 5], [2, 3, 5]]);
    game[server].entity_mut(boss).remove::<Scope>();
    assert_eq!(views(&mut game, peers), [vec![1, 5], vec![2, 3, 4, 5]]);
}

#[test]
fn an_entity_in_rooms_is_seen_from_any_of_them() {
    let (mut game, peers @ [server, ..], [a, b]) = two_viewers(|_| {});
    game[server].spawn((Tag(3), Replicated, Rooms::new(["red"])));
    game[server].spawn((Tag(4), Replicated, Rooms::new(["red", "blue"])));
    assert_eq!(views(&mut game, peers), [[1, 2]; 2]);

    game[server].entity_mut(a).insert(Rooms::new(["red"]));
    game[server].entity_mut(b).insert(Rooms::new(["blue"]));
    assert_eq!(views(&mut game, peers), [vec![1, 3, 4], vec![2, 4]]);
    game.edit::<Rooms>(server, b).enter("red");
    assert_eq!(views(&mut game, peers), [[1, 2, 3, 4]; 2]);
    game.edit::<Rooms>(server, a).leave("red");
    assert_eq!(views(&mut game, peers), [vec![1], vec![1, 2, 3, 4]]);
    game[server].entity_mut(b).insert(Rooms::watching(["blue"]));
    assert_eq!(views(&mut game, peers), [vec![1, 2], vec![1, 2, 4]]);
}

#[test]
fn the_games_own_rule_overrides_the_others_but_never_hides_from_the_owner() {
    let (mut game, peers @ [server, ..], [a, _]) = two_viewers(|_| {});
    let [first, second] = ["a", "b"].map(|name| game.client_id(server, name));
    game[server].entity_mut(a).insert(Audience::except([first, second]));
    let far = game[server].spawn((Tag(3), Spot(1e6), Replicated, Audience::only([second]))).id();
    game[server].spawn((Tag(4), Spot(1e6), Replicated, Audience::at_any_distance()));
    game[server].spawn((Tag(5), Spot(1e6), Replicated, Scope::new("cave"), Owner(first)));
    assert_eq!(views(&mut game, peers), [vec![1, 2, 4, 5], vec![2, 3, 4]]);

    game.edit::<Audience>(server, far).show(first);
    game.edit::<Audience>(server, far).reset(second);
    game.edit::<Audience>(server, a).reset(second);
    assert_eq!(views(&mut game, peers), [vec![1, 2, 3, 4, 5], vec![1, 2, 4]]);
}

#[test]
fn all_within_the_range_is_seen_and_nothing_beyond_the_margin() {
    let (mut game, [server, client, _], [a, _]) = two_viewers(|_| {});
    let mut random = fastrand::Rng::with_seed(4);
    let others = Vec::from_iter(
        (3..60).map(|tag| game[server].spawn((Tag(tag), Spot(0.0), Replicated)).id()),
    );
    for round in 0..300 {
        for &entity in others.iter().chain([&a]) {
            let stride = if random.u8(..20) == 0 { 400.0 } else { 6.0 };
            let mut spot = game.edit::<Spot>(server, entity);
            spot.0 = (spot.0 + stride * (random.f32() - 0.5)).clamp(-300.0, 300.0);
        }
        game.step();
        let (seen, eye) = (tags(&mut game, client), game.get::<Spot>(server, a).0);
        for (tag, &entity) in (3..).zip(&others) {
            let distance = (game.get::<Spot>(server, entity).0 - eye).abs();
            let is_right = if seen.contains(&tag) { distance <= 120.0 } else { distance > 100.0 };
            assert!(is_right, "at {distance} in round {round}");
        }
    }
}

#[test]
fn pacing_at_the_edge_of_the_view_does_not_flicker() {
    for (edge, is_viewer_pacing) in
        (95..125).flat_map(|edge| [(edge as f32, false), (edge as f32, true)])
    {
        let (mut game, [server, client, _], [a, _]) =
            two_viewers(|app| log(app, |_: &StartClient| String::new()));
        let other = game[server].spawn((Tag(3), Spot(edge), Replicated)).id();
        game.take_log(client);
        for step in 0..12 {
            let (entity, start) = if is_viewer_pacing { (a, 0.0) } else { (other, edge) };
            game.edit::<Spot>(server, entity).0 = start + (step % 2) as f32 * 5.0;
            game.step();
        }
        let arrivals = game.take_log(client).len();
        assert!(
            arrivals <= 1 && (arrivals == 0) != tags(&mut game, client).contains(&3),
            "at {edge}"
        );
    }
}

#[test]
fn a_position_that_is_not_a_number_hides_the_entity() {
    let (mut game, peers @ [server, ..], [a, _]) = two_viewers(|_| {});
    for position in [f32::NAN, f32::INFINITY, f32::MIN] {
        game.edit::<Spot>(server, a).0 = position;
        assert_eq!(views(&mut game, peers), [[1], [2]]);
        game.edit::<Spot>(server, a).0 = 0.0;
        assert_eq!(views(&mut game, peers), [[1, 2]; 2]);
    }
}

#[test]
fn children_come_and_go_with_their_root_and_a_passenger_sees_from_it() {
    let (mut game, peers @ [server, _, client], [a, _]) = two_viewers(|_| {});
    let ship = game[server].spawn((Tag(3), Spot(0.0), Replicated)).id();
    let deck = game[server].spawn((Tag(4), Spot(9000.0), Replicated, ChildOf(ship))).id();
    game[server].spawn((Tag(5), Replicated, ChildOf(deck), Audience::only([])));
    game[server].spawn((Tag(6), Spot(500.0), Replicated));
    game[server].entity_mut(a).insert(ChildOf(deck));
    assert_eq!(views(&mut game, peers), [[1, 2, 3, 4]; 2]);

    game.edit::<Spot>(server, ship).0 = 500.0;
    assert_eq!(views(&mut game, peers), [vec![1, 3, 4, 6], vec![2]]);
    game.edit::<Spot>(server, ship).0 = 0.0;
    game.step();
    let [passenger, deck] = [1, 4].map(|tag| game.tagged(client, tag));
    assert_eq!(game.get::<ChildOf>(client, passenger).parent(), deck);
}

#[test]
fn an_owned_child_of_a_hidden_parent_is_linked_when_that_comes_into_view() {
    let (mut game, [server, client, _], _) = two_viewers(|_| {});
    let owner = Owner(game.client_id(server, "a"));
    let cart = game[server].spawn((Tag(3), Spot(500.0), Replicated)).id();
    game[server].spawn((Tag(4), Replicated, ChildOf(cart), owner));
    for position in [500.0, 0.0, 500.0, 0.0] {
        game.edit::<Spot>(server, cart).0 = position;
        game.step();
        let cargo = game.tagged(client, 4);
        let parent =
            game[client].get::<ChildOf>(cargo).map(|of| *game.get::<Tag>(client, of.parent()));
        assert_eq!(parent, (position == 0.0).then_some(Tag(3)));
    }
}

#[test]
fn a_reference_is_absent_or_its_target_as_that_comes_and_goes() {
    let (mut game, [server, client, _], [rider, _]) = two_viewers(|app| {
        app.track::<Mount>().add_observer(
            |on: On<MountChanged>,
             all: Query<(&Tag, &Mount)>,
             mut log: ResMut<crate::fixture::Log>| {
                let (Tag(tag), Mount(target)) = all.get(on.entity).unwrap();
                log.0.push(format!(
                    "{tag} → {:?}",
                    all.get(target.unwrap()).ok().map(|(tag, _)| tag.0)
                ));
            },
        );
    });
    let horse = game[server].spawn((Tag(3), Spot(500.0), Mount(Some(rider)), Replicated)).id();
    game[server].entity_mut(rider).insert(Mount(Some(horse)));
    game.step();
    assert_eq!(game.take_log(client), ["1 → None"]);
    let target = game.only::<Mount>(client).0.unwrap();
    for _ in 0..2 {
        assert!(game[client].entity(target).contains::<Absent>());
        game.edit::<Spot>(server, horse).0 = 0.0;
        game.step();
        let mut lines = game.take_log(client);
        lines.sort();
        assert_eq!(
            (game.tagged(client, 3), lines),
            (target, vec!["1 → Some(3)".into(), "3 → Some(1)".into()])
        );

        game.edit::<Spot>(server, horse).0 = 500.0;
        game[server].spawn((Tag(9), Replicated));
        game.step();
        assert_eq!(game.take_log(client), ["1 → None"]);
    }
}

#[test]
fn changes_around_becoming_visible_arrive_once_in_any_order() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        for start in [0, 50] {
            let (mut game, [server, client, _], _) = two_viewers(|_| {});
            let filled = Chest { items: vec!["nail".into(); start], ..chest(0) };
            let entity = game[server].spawn((filled, Replicated, Audience::only([]))).id();
            game.step();
            for action in order {
                match action {
                    0 => game.edit::<Chest>(server, entity).items.push("pear".into()),
                    1 => _ = game[server].entity_mut(entity).remove::<Audience>(),
                    _ => game.edit::<Chest>(server, entity).items.push("plum".into()),
                }
            }
            game.run(3);
            let items = game.only::<Chest>(client).items;
            assert_eq!((items.len(), &items), (start + 2, &game.only::<Chest>(server).items));
        }
    }
}

#[test]
fn nothing_of_a_hidden_entity_is_in_a_clients_bytes() {
    let hides: [fn(&mut EntityWorldMut<'_>); 4] = [
        |entity| _ = entity.insert(Spot(500.0)),
        |entity| _ = entity.insert(Scope::new("cave")),
        |entity| _ = entity.insert(Rooms::new(["red"])),
        |entity| _ = entity.insert(Audience::only([])),
    ];
    for hide in hides {
        let (mut game, [server, _, other], [_, b]) = two_viewers(|_| {});
        hide(&mut game[server].entity_mut(b));
        game.run(3);
        game.network().record();
        let owner = Owner(game.client_id(server, "b"));
        let ghost = game[server].spawn((chest(1), Replicated)).id();
        hide(&mut game[server].entity_mut(ghost));
        game[server].spawn((Tag(7), Replicated, ChildOf(ghost)));
        game.step();
        game.edit::<Chest>(server, ghost).coins = 2;
        game.step();
        game[server].entity_mut(ghost).insert((Tag(8), owner));
        game.step();
        assert_eq!(game.only::<Chest>(other).coins, 2);
        game[server].despawn(ghost);
        game.run(3);
        let told = sent(&game)
            .into_iter()
            .filter(|packet| packet.direction == Direction::ToClient && packet.link.0 == 0);
        assert_eq!(Vec::from_iter(told), []);
    }
}

#[test]
fn a_returning_player_is_sent_its_own_scope_and_nothing_of_the_public_world() {
    let mut game = game_with(1, |app| {
        accounts(app);
        app.add_observer(|on: On<Loaded>, mut commands: Commands| {
            commands.entity(on.entity).insert(Scope::new("cave"));
        });
        log(app, |_: &StopClient| "left".into());
    });
    let server = game.serve(crate::fixture::Disk::default().server());
    game[server].spawn_batch([
        (Tag(1), Replicated, Scope::default()),
        (Tag(2), Replicated, Scope::new("cave")),
    ]);
    let client = game.join("a");
    assert_eq!((tags(&mut game, client), game.all::<Owned>(client).len()), (vec![2], 1));
    game.run(3);
    assert_eq!(game.take_log(client), [""; 0]);
}

#[test]
fn a_host_has_everything_and_can_ask_what_its_player_sees() {
    let mut game = game_with(1, |app| _ = app.track::<Spot>().locate_by(Spot::position));
    let host = game.serve(WorldSetup::host().view_range(100.0, 20.0));
    game[host].spawn((Spot(0.0), Viewer, Owner(ClientId::LOCAL)));
    let entities = [50.0, 500.0].map(|at| game[host].spawn((Spot(at), Replicated)).id());
    game.step();
    assert_eq!(
        entities.map(|entity| game.everstate(host).sees(ClientId::LOCAL, entity)),
        [true, false]
    );
}

#[cfg(feature = "transform")]
#[test]
fn a_view_range_goes_by_transform_unless_told_otherwise() {
    use bevy_transform::components::Transform;

    let mut game = crate::fixture::game();
    let (server, client) = (game.serve(WorldSetup::server().view_range(10.0, 1.0)), game.join("a"));
    let owner = Owner(game.client_id(server, "a"));
    game[server].spawn((Transform::IDENTITY, Viewer, owner));
    let entity = game[server].spawn((Tag(1), Transform::from_xyz(0.0, 0.0, 12.0), Replicated)).id();
    game.step();
    assert_eq!(tags(&mut game, client), [0; 0]);
    game[server].entity_mut(entity).remove::<Transform>();
    game.step();
    assert_eq!(tags(&mut game, client), [1]);
}

#[test]
fn what_is_out_of_view_costs_no_bytes() {
    let (mut game, [server, ..], _) = two_viewers(|_| {});
    let far = Vec::from_iter(
        (0..500).map(|n| game[server].spawn((Spot(200.0 + n as f32), Replicated)).id()),
    );
    game.run(3);
    game.network().record();
    far.iter().for_each(|&entity| game.edit::<Spot>(server, entity).0 += 30.0);
    game.run(3);
    assert_eq!(bytes_to_clients(&game), 0);
}

#[test]
fn a_new_child_is_not_sent_to_the_scope_that_its_family_leaves() {
    let (mut game, [server, ..], _) = two_viewers(|_| {});
    let middle = game[server].spawn((Tag(3), Replicated, Persistent)).id();
    game.step();
    let root = game[server].spawn((Tag(4), Replicated)).add_child(middle).id();
    game.step();
    game.network().record();
    game[server].entity_mut(middle).remove::<Replicated>();
    game[server].entity_mut(root).insert(Scope::new("cave"));
    let secret = Chest { items: vec!["SECRET".into()], ..chest(0) };
    game[server].spawn((secret, Replicated, ChildOf(middle)));
    game.run(3);
    assert!(
        !sent(&game).iter().any(|packet| packet.bytes.windows(6).any(|bytes| bytes == b"SECRET"))
    );
}

#[test]
fn what_was_hidden_stays_hidden_after_a_restart() {
    let (mut game, disk) = (game_with(1, accounts), crate::fixture::Disk::default());
    let (server, _) = (game.serve(disk.server()), game.join("red"));
    let player = game.everstate(server).player(game.client_id(server, "red")).unwrap();
    game[server].entity_mut(player).insert(Rooms::watching(["red"]));
    game[server].spawn((Tag(1), Persistent, Replicated, Scope::new("cave")));
    game[server].spawn((Tag(2), Persistent, Replicated, Rooms::new(["red"])));
    game[server].spawn((Tag(3), Persistent, Replicated, Audience::only([])));
    game[server].spawn((Tag(4), Persistent, Replicated, Scope::new("cave"), Audience::everyone()));
    let server = game.restart(server, &disk);
    game.commands(server, |commands| commands.load_container(Container::root().in_scope("cave")));
    let [blue, red] = [game.join("blue"), game.join("red")];
    assert_eq!([tags(&mut game, blue), tags(&mut game, red)], [vec![4], vec![2, 4]]);
}

#[test]
fn an_ancestor_that_is_not_replicated_passes_its_rules_down() {
    let (mut game, peers @ [server, ..], [a, _]) = two_viewers(|_| {});
    game[server].entity_mut(a).insert(Scope::new("cave"));
    let root = game[server].spawn(Scope::new("cave")).id();
    let folder = game[server].spawn(ChildOf(root)).id();
    game[server].spawn((Tag(3), Replicated, ChildOf(folder)));
    assert_eq!(views(&mut game, peers), [vec![1, 3], vec![2]]);
    game[server].entity_mut(root).insert(Rooms::new(["red"]));
    assert_eq!(views(&mut game, peers), [[1], [2]]);
    game.edit::<Rooms>(server, root).leave("red");
    assert_eq!(views(&mut game, peers), [vec![1, 3], vec![2]]);
    game[server].entity_mut(folder).remove::<ChildOf>();
    assert_eq!(views(&mut game, peers), [vec![1], vec![2, 3]]);
}
