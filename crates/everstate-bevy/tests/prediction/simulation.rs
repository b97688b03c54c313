//! Seeded matches under loss, jitter, stalls and cuts, which all end with each client equal to the server.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, testing::Peer};
use fastrand::Rng;
use glam::Vec2;

use crate::fixture::*;

/// A bullet that hits one takes it along, and a player's hop leaves one that names the player.
#[derive(Component, Stateful, Default, Debug)]
struct Mine {
    #[sync(predict)]
    layer: Option<Entity>,
    #[sync]
    serial: u32,
}

fn mines(app: &mut App) {
    let lay = |players: Query<(Entity, &Player, &Body, &Input<Keys>), Without<Jammed>>,
               mut commands: Commands| {
        for (layer, player, body, _) in players.iter().filter(|player| player.3.hop.just_pressed())
        {
            let ahead = Body { position: body.position + Vec2::Y * 2.0 };
            commands.spawn((Mine { layer: Some(layer), serial: player.hops }, ahead, Replicated));
        }
    };
    let explode = |bullets: Query<(Entity, &Body), With<Bullet>>,
                   mines: Query<(Entity, &Body), With<Mine>>,
                   mut commands: Commands| {
        for (bullet, at) in bullets {
            for (mine, _) in mines.iter().filter(|mine| mine.1.position.distance(at.position) < 0.6)
            {
                commands.send(To::Observers(bullet), Bang);
                [bullet, mine].into_iter().for_each(|entity| commands.entity(entity).try_despawn());
            }
        }
    };
    app.add_systems(Simulate, (lay, explode).chain().after(Rules));
    app.add_observer(|joined: On<ClientConnected>, mut commands: Commands| {
        let player = Player { range: 20, ..Player::armed() };
        commands.load_player(
            joined.client,
            format!("player:{}", joined.account),
            (player, Replicated),
        );
    });
    log(app, |lost: &ConnectionLost| format!("lost: {:?}", lost.reason.kind()));
}

/// Each entity's position, and a description of the rest of it.
fn contents(play: &mut Match, peer: Peer) -> Vec<(String, Vec2)> {
    let world = &mut play.game[peer];
    let mut query = world.query_filtered::<(Option<&Body>, Option<&Player>, Option<&Bullet>, Option<&Mine>), With<Replicated>>();
    let describe = |(body, player, bullet, mine): (
        Option<&Body>,
        Option<&Player>,
        Option<&Bullet>,
        Option<&Mine>,
    )| {
        let mine =
            mine.map(|mine| (mine.serial, mine.layer.and_then(|layer| world.get::<Player>(layer))));
        (format!("{player:?} {bullet:?} {mine:?}"), body.unwrap().position)
    };
    query.iter(world).map(describe).collect()
}

fn link(rng: &mut Rng) -> everstate_bevy::testing::Conditions {
    let conditions = round_trip(rng.u64(..300))
        .jitter(millis(rng.u64(..60)))
        .message_delay(millis(rng.u64(..3) * 60));
    conditions.loss([0.0, 0.05, 0.3, 0.8][rng.usize(..4)]).duplication(0.05)
}

fn play(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let setup = if rng.bool() { WorldSetup::server() } else { WorldSetup::host().login("host") };
    let mut play = Match::with(seed, setup, round_trip(40), mines);
    play.set_step_rate([20.0, 64.0, 100.0][rng.usize(..3)]);
    let clients = ["ada", "bob"].map(|name| {
        let (peer, delay) = (play.game.add(), millis(rng.u64(..2) * 50));
        play.game.open(
            peer,
            play.game.joining().login(name).reconnect_for(millis(60_000)).input_delay(delay),
        );
        play.game.set_frame_rate(peer, [24.0, 30.0, 61.0][rng.usize(..3)]);
        peer
    });
    let server = play.server;
    for _ in 0..240 {
        let (client, anyone) =
            (clients[rng.usize(..2)], [server, clients[0], clients[1]][rng.usize(..3)]);
        let real = rng.choice(play.game.all::<Player>(server));
        let (any_real, any_copy) =
            (rng.choice(play.game.all::<Mine>(server)), rng.choice(play.game.all::<Body>(client)));
        match (rng.u8(..60), real) {
            (0..8, _) => play.keys(client).walk = Vec2::new(rng.f32() - 0.5, rng.f32() - 0.5),
            (8..20, _) => play.keys(client).fire.tap(),
            (20..30, _) => play.keys(client).hop.tap(),
            (30..33, _) => play.game.network().set_conditions(link(&mut rng)),
            (33, _) => play.game.set_paused(anyone, true),
            (34..41, _) => play.game.set_paused(anyone, false),
            (41..46, Some(real)) => play.edit(real, |body: &mut Body| body.position.x += rng.f32()),
            (46, Some(real)) => _ = play.game[server].entity_mut(real).insert(Jammed),
            (47..50, Some(real)) => _ = play.game[server].entity_mut(real).remove::<Jammed>(),
            (50, Some(real)) => play.edit(real, |player: &mut Player| {
                (player.barrels, player.range) = (rng.u8(..3), rng.u32(1..30))
            }),
            (51, _) => {
                any_real.into_iter().for_each(|mine| play.game[server].entity_mut(mine).despawn())
            }
            (52..55, _) => any_copy
                .into_iter()
                .for_each(|copy| _ = play.game[client].entity_mut(copy).insert(Predicted)),
            (55..57, _) => any_copy
                .into_iter()
                .for_each(|copy| _ = play.game[client].entity_mut(copy).remove::<Predicted>()),
            (57, _) if rng.u8(..3) == 0 => rng
                .choice(play.game.network().links())
                .into_iter()
                .for_each(|link| play.game.network().cut(link)),
            _ => {}
        }
        play.game.step();
    }
    play.game.network().set_conditions(bad_link());
    for peer in clients.into_iter().chain([server]) {
        play.game.set_paused(peer, false);
        play.keys(peer).walk = Vec2::ZERO;
    }
    play.game.run(240);

    let real = contents(&mut play, server);
    for client in clients {
        let mut own = contents(&mut play, client);
        for (text, position) in &real {
            let found =
                own.iter().position(|own| own.0 == *text && own.1.distance(*position) < 0.001);
            own.swap_remove(found.unwrap_or_else(|| {
                panic!("seed {seed}: {text} at {position} is not among {own:#?}")
            }));
        }
        assert_eq!((own, play.game.all::<Absent>(client)), (vec![], vec![]), "seed {seed}");
        assert!(
            !play
                .take_log(client)
                .iter()
                .any(|line| line == "lost: Protocol" || line == "lost: Limit"),
            "seed {seed}"
        );
    }
}

/// `EVERSTATE_SEEDS` sets how many matches are played, and `EVERSTATE_FIRST_SEED` the first.
#[test]
fn each_client_ends_equal_to_the_server() {
    let number =
        |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let first = number("EVERSTATE_FIRST_SEED", 0);
    (first..first + number("EVERSTATE_SEEDS", 6)).for_each(play);
}

#[test]
fn damaged_packets_panic_neither_side() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let mut play = Match::with(seed, WorldSetup::server(), round_trip(60), |app| {
            mines(app);
            app.add_systems(
                Simulate,
                |keys: Query<(Entity, &Input<Keys>)>, seen: LagCompensated<Body>| {
                    keys.iter().for_each(|(player, keys)| _ = seen.get(keys, player));
                },
            );
        });
        let client = play.game.add();
        let mut injected = 0;
        for _ in 0..200 {
            if play.everstate(client).status() == Status::Closed {
                play.game.open(client, play.game.joining().login("ada"));
                play.game.network().record();
                play.game.run(5);
            }
            [Keys::default().fire, Press::from(true)].into_iter().filter(|_| rng.bool()).for_each(
                |press| {
                    (play.keys(client).fire, play.keys(client).hop) = (press, press);
                },
            );
            play.game.step();
            // A copy overtakes the packet itself. Its tag and its token stay, or it would be ignored.
            for mut packet in play
                .game
                .network()
                .record()
                .into_iter()
                .filter(|packet| matches!(packet.bytes[0], 14 | 15))
            {
                let mut bytes = packet.bytes.to_vec();
                let at = rng.usize(5..bytes.len());
                match rng.u8(..12) {
                    0 => bytes[at] = rng.u8(..),
                    1 if at < 24 => _ = bytes.splice(at..at, vec![0xff; rng.usize(1..9)]),
                    _ => continue,
                }
                packet.bytes = bytes.into();
                play.game.network().inject(packet);
                injected += 1;
            }
        }
        assert!(injected > 20 && play.everstate(play.server).status() == Status::Open);
    }
}
