//! Packed fields that keep changing, between a server and its clients.

mod rig;

use std::{collections::BTreeMap, time::Duration};

use glam::Vec3;

use self::rig::{Body, Ping, Rig};
use super::{Settings, Status, To};
use crate::{
    Handle,
    sync::{Reach, Sight},
    testing::Conditions,
};

fn lossy() -> Conditions {
    Conditions::default().loss(0.05).delay(Duration::from_millis(33))
}

/// Spawns bodies that move near the origin, where each client has a viewer.
fn crowd(settings: Settings, clients: usize, bodies: usize) -> (Rig, Vec<Handle>) {
    let mut rig = Rig::new(1, settings, clients);
    for client in 0..clients {
        let viewer = rig.spawn(Vec3::ZERO);
        rig.look_from(viewer, client);
    }
    let entities = Vec::from_iter((0..bodies).map(|_| rig.spawn(Vec3::ZERO)));
    rig.run(3);
    entities.iter().for_each(|&entity| rig.push(entity));
    (rig, entities)
}

#[test]
fn smooth_motion_takes_under_half_of_its_packed_bytes_under_loss() {
    // Whole, an update is a slot, two field numbers, and 8 and 4 bytes.
    for (settings, most) in
        [(Settings::server(), 4.0), (Settings::server().view_range(900.0, 9.0), 7.0)]
    {
        let (mut rig, _) = crowd(settings, 3, 150);
        rig.network.set_conditions(lossy());
        rig.run(20);
        let each = rig.run(30) as f64 / f64::from(3 * 150 * 30);
        println!("{each:.2} bytes");
        assert!(each < most, "{each} bytes");
    }
}

#[test]
fn a_budget_that_only_differences_fit_gets_every_tick() {
    let (mut rig, entities) = crowd(Settings::server(), 1, 150);
    rig.server.session.set_bandwidth(rig.id(0).unwrap(), Some(30 * 150 * 9), rig.network.now());
    rig.run(40);
    for _ in 0..20 {
        rig.step();
        let copies =
            Vec::from_iter(entities.iter().map(|&entity| (entity, rig.clients[0].copy(entity))));
        assert!(copies.iter().all(|(entity, copy)| rig.body(*entity).has_pose_of(copy)));
    }
}

#[test]
fn traffic_counts_differences_at_their_size_on_the_wire() {
    let (mut rig, _) = crowd(Settings::server(), 1, 100);
    let counted = |rig: &Rig| {
        [
            rig.server.session.traffic()[0].bytes_sent,
            rig.clients[0].session.traffic()[0].bytes_received,
        ]
    };
    let (before, on_wire) = (counted(&rig), rig.run(30) as u64);
    let [sent, received] = [0, 1].map(|side| counted(&rig)[side] - before[side]);
    assert!(
        sent == received && (on_wire * 3 / 4..on_wire).contains(&sent),
        "{sent} and {received} of {on_wire}"
    );
}

/// A server that has a view range of 100, and a body that moves at this distance from its client's viewer.
fn distant(distance: f32) -> (Rig, Handle) {
    let (mut rig, entities) = crowd(Settings::server().view_range(100.0, 10.0), 1, 1);
    rig.body(entities[0]).position.x = distance;
    rig.step();
    (rig, entities[0])
}

fn is_current(rig: &mut Rig, entity: Handle) -> bool {
    let copy = rig.clients[0].copy(entity);
    rig.body(entity).has_pose_of(&copy)
}

#[test]
fn only_the_packed_motion_of_a_far_and_ordinary_entity_skips_ticks() {
    type Edit = fn(&mut Rig, Handle);
    let cases: [(f32, Edit, usize); 6] = [
        (30.0, |_, _| {}, 20),
        (70.0, |_, _| {}, 10),
        (70.0, |rig, entity| rig.body(entity).score += 1, 20),
        (70.0, |rig, entity| rig.server.session.set_owner(entity, rig.id(0)), 20),
        (
            70.0,
            |rig, entity| {
                rig.server.session.set_sight(entity, &Sight { priority: 2.0, ..Sight::default() })
            },
            20,
        ),
        (
            70.0,
            |rig, entity| {
                rig.server
                    .session
                    .set_sight(entity, &Sight { reach: Reach::AnyDistance, ..Sight::default() })
            },
            20,
        ),
    ];
    for (index, (distance, edit, expected)) in cases.into_iter().enumerate() {
        let (mut rig, entity) = distant(distance);
        let current = (0..20).filter(|_| {
            edit(&mut rig, entity);
            rig.step();
            is_current(&mut rig, entity)
        });
        assert_eq!(current.count(), expected, "case {index}");
    }
}

#[test]
fn a_far_entity_starts_at_once_and_is_exact_a_tick_after_it_stops() {
    for ticks in 1..6 {
        let (mut rig, entity) = distant(70.0);
        rig.run(ticks);
        rig.stop(entity);
        rig.step();
        assert!(is_current(&mut rig, entity));
        rig.push(entity);
        rig.step();
        assert!(is_current(&mut rig, entity));
    }
}

#[test]
fn a_message_comes_after_the_skipped_update_of_its_entity() {
    for ticks in 1..5 {
        let (mut rig, entity) = distant(70.0);
        rig.run(ticks);
        rig.stop(entity);
        rig.server.session.send(To::Everyone, &Ping(entity)).unwrap();
        rig.step();
        let seen = rig.clients[0].at_messages.remove(0);
        assert!(
            seen.iter().any(|copy| copy.tag == entity.index && rig.body(entity).has_pose_of(copy))
        );
    }
}

/// Random play, and for each client the states of each body that it may have been sent.
struct Storm {
    rig: Rig,
    owners: BTreeMap<Handle, usize>,
    permitted: Vec<BTreeMap<u32, Vec<Body>>>,
}

impl Storm {
    fn act(&mut self) {
        let rig = &mut self.rig;
        let (client, x) = (rig.random.usize(..rig.clients.len()), rig.random.f32() * 130.0);
        let chosen = rig.random.choice(rig.server.world.bodies.keys()).copied();
        let entity = chosen.unwrap_or_else(|| rig.spawn(Vec3::ZERO));
        match rig.random.u8(..100) {
            0..12 => {
                let entity = rig.spawn(Vec3::X * x);
                rig.push(entity);
            }
            12..20 => rig.despawn(entity),
            20..40 => rig.push(entity),
            40..48 => rig.stop(entity),
            48..54 => rig.body(entity).position.x = x,
            54..62 => rig.body(entity).score += 1,
            62..70 => rig.body(entity).secret += 1,
            70..84 => rig.body(entity).fuel += 1,
            84..92 => {
                let reach = [Reach::Usual, Reach::Everyone, Reach::Nobody][rig.random.usize(..3)];
                rig.server.session.set_sight(entity, &Sight { reach, ..Sight::default() });
            }
            92..96 if rig.id(client).is_some() => {
                rig.look_from(entity, client);
                self.owners.insert(entity, client);
            }
            // A client does not try its first connection again.
            96 if rig.random.u8(..4) == 0
                && rig.clients.iter().all(|client| client.session.status() == Status::Open) =>
            {
                if let Some(link) = rig.random.choice(rig.network.links()) {
                    rig.network.cut(link);
                }
            }
            97 if rig.clients.len() < self.permitted.len() => rig.join(),
            _ => {}
        }
    }

    /// Takes a step, and checks that each copy has a pose that its body had while the client saw it.
    fn step(&mut self) {
        self.rig.step();
        for (index, (client, permitted)) in
            self.rig.clients.iter().zip(&mut self.permitted).enumerate()
        {
            for (_, body) in visible(&self.rig, index) {
                permitted.entry(body.tag).or_default().push(body);
            }
            for copy in client.copies() {
                // After a loss, the position and the rotation can be from different ticks.
                let had = |is_source: fn(&Body, &Body) -> bool| {
                    permitted[&copy.tag].iter().rev().any(|body| is_source(body, copy))
                };
                assert!(
                    had(Body::has_position_of) && had(Body::has_rotation_of),
                    "client {index} has {copy:?}"
                );
            }
        }
    }

    fn has_converged(&self) -> bool {
        self.rig.clients.iter().enumerate().all(|(index, client)| {
            let is_equal = |(entity, body): (Handle, Body)| {
                let is_owner = self.owners.get(&entity) == Some(&index);
                client.copies().any(|copy| {
                    (copy.tag, copy.fuel, copy.score) == (body.tag, body.fuel, body.score)
                        && (copy.secret == 0 || is_owner && copy.secret == body.secret)
                        && body.has_pose_of(copy)
                })
            };
            client.session.is_caught_up()
                && client.copies().count() == visible(&self.rig, index).count()
                && visible(&self.rig, index).all(is_equal)
        })
    }
}

fn visible(rig: &Rig, client: usize) -> impl Iterator<Item = (Handle, Body)> {
    let bodies = rig.server.world.bodies.iter().map(|(&entity, &body)| (entity, body));
    bodies.filter(move |&(entity, _)| {
        rig.id(client).is_some_and(|id| rig.server.session.sees(id, entity))
    })
}

/// `EVERSTATE_SEEDS` asks for more seeds.
#[test]
fn clients_have_only_poses_that_they_saw_and_converge_on_any_network() {
    for seed in 0..std::env::var("EVERSTATE_SEEDS").map_or(6, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let settings = if seed % 2 == 0 {
            Settings::server()
        } else {
            Settings::server().view_range(100.0, 10.0)
        };
        let mut storm = Storm {
            rig: Rig::new(seed, settings, 2),
            owners: BTreeMap::new(),
            permitted: vec![BTreeMap::new(); 4],
        };
        for _ in 0..3 {
            let random = &mut storm.rig.random;
            let [delay, jitter, message_delay] = [150, 1500, 400]
                .map(|most| Duration::from_millis(random.u64(..most) >> (4 * random.u8(..2))));
            let network =
                Conditions::default().delay(delay).jitter(jitter).message_delay(message_delay);
            let network = network.duplication(0.1).loss(random.choice([0.0, 0.05, 0.35]).unwrap());
            let network = if random.u8(..4) == 0 {
                network.bandwidth(random.u64(2500..8000))
            } else {
                network
            };
            storm.rig.network.set_conditions(network);
            for _ in 0..70 {
                (0..storm.rig.random.u8(..8)).for_each(|_| storm.act());
                storm.step();
            }
            let entities = Vec::from_iter(storm.rig.server.world.bodies.keys().copied());
            entities.iter().for_each(|&entity| storm.rig.stop(entity));
            let converges = (0..200).any(|_| {
                (0..10).for_each(|_| storm.step());
                storm.has_converged()
            });
            assert!(converges);
            entities.iter().for_each(|&entity| storm.rig.push(entity));
        }
    }
}
