//! What the game does. It is the same in each run, so packets that were recorded in one fit the next.

use std::time::Duration;

use everstate::{
    Handle, Role,
    place::{Container, Placement, Pose},
    session::{Event, Load, Received, Sink, To},
};
use glam::{Quat, Vec3};

use super::{
    Ask, Bag, Blip, Body, Coins, Controls, Diary, Give, Health, Item, Kind, Leg, Locked, Note,
    Scalars, Seal, Task, Title, Weather,
};
use crate::engine::{Node, World};

/// Each of its references is to `other`.
pub(crate) fn components(other: Handle) -> (Scalars, Bag, Body, Diary, Health, Task) {
    let scalars = Scalars {
        flag: true,
        small: -2,
        large: 1 << 70,
        ratio: 0.5,
        letter: 'é',
        time: Duration::from_millis(1500),
        level: 3.try_into().ok(),
        coins: Coins(41),
        pair: (1, "x".into()),
    };
    let bag = Bag {
        items: items(other, 6),
        pockets: [("left".into(), item(other, 2))].into(),
        hands: [Some(item(other, 1)), None],
        titles: [Title { name: "Earl".into(), ranks: [1, 2].into() }].into(),
        friends: [(other, 1)].into(),
        seal: Seal(Some(other)),
        map: vec![1, 2, 3],
    };
    let table = Note::Table([("a".into(), (0.5, -1))].into());
    let note = Note::Pages(vec![Note::Blank, Note::Text("hi".into()), table]);
    (
        scalars,
        bag,
        Body { position: Vec3::X, facing: Quat::IDENTITY, target: Some(other) },
        Diary { days: [1, 2].into(), note },
        Health { fraction: 0.75, gear: items(other, 1), healers: vec![other] },
        Task::Fetch(item(other, 3)),
    )
}

fn item(other: Handle, number: u16) -> Item {
    let kind = match number % 4 {
        0 => Kind::Torch,
        1 => Kind::Letter { text: Some("hi".into()), from: Some(other) },
        2 => Kind::Sack(items(other, 2)),
        _ => Kind::Charm(-1, Some(Kind::Torch.into())),
    };
    Item { kind, durability: 9, count: number, maker: (number % 2 == 1).then_some(other) }
}

fn items(other: Handle, count: u16) -> Vec<Item> {
    (0..count).map(|number| item(other, number)).collect()
}

/// A cart with a child and cargo, and some entities that are alike.
pub(crate) fn populate(node: &mut Node, alike: usize) {
    let [cart, child, cargo] = [(); 3].map(|()| node.spawn());
    let (scalars, bag, body, diary, health, task) = components(child);
    node.world.insert(cart, body);
    node.world.insert(cart, bag);
    node.world.insert(cart, Controls::default());
    node.session.set_prefab(cart, Some("cart"));
    node.world.insert(child, scalars);
    node.world.insert(child, health);
    node.session.set_parent(child, Some(cart));
    node.world.insert(cargo, diary);
    node.world.insert(cargo, task);
    node.session.set_parent(cargo, Some(cart));
    let mut placement = Placement::default();
    placement.is_cargo = true;
    node.session.set_place(cargo, &placement);
    let mut last = cart;
    for index in 0..alike {
        let entity = node.spawn();
        let target = Some(std::mem::replace(&mut last, entity)).filter(|_| index != 1);
        node.world
            .insert(entity, Body { position: Vec3::Y * index as f32, target, ..Body::default() });
        node.world.insert(entity, Locked);
    }
    let weather = node.session.singleton::<Weather>().expect("an open world has its resources");
    node.world.insert(weather, Weather(3, Some(cart)));
}

/// Has the level place a door.
pub(crate) fn place_scene(node: &mut Node) {
    let door = node.world.reserve();
    node.world.insert(door, Body::default());
    assert!(node.session.place_scene(door, 1, &Container::root(), None));
}

/// An entity with a chosen key, one in a cellar, one of the level's, and two with most components.
pub(crate) fn populate_more(node: &mut Node) {
    place_scene(node);
    node.session.load(Load::new("ada").or_create(Box::new(equip as fn(&mut World, Handle))));
    let (barrel, cellar) = (node.spawn(), Container::named("cellar"));
    node.world.insert(barrel, Locked);
    node.session.load_container(&cellar);
    let mut placement = Placement::default();
    placement.container = cellar;
    node.session.set_place(barrel, &placement);
    node.session.set_pose(barrel, Some(Pose::at([1.0, 2.0, 3.0])));
    node.session.set_velocity(barrel, Some([0.5; 3]));
    for _ in 0..2 {
        let (entity, (scalars, bag, _, diary, health, task)) = (node.spawn(), components(barrel));
        node.world.insert(entity, scalars);
        node.world.insert(entity, bag);
        node.world.insert(entity, diary);
        node.world.insert(entity, health);
        node.world.insert(entity, task);
    }
}

fn equip(world: &mut World, player: Handle) {
    world.insert(player, Controls::default());
    world.insert(player, Diary::default());
    world.insert(player, Bag::default());
}

/// Lets players in, and passes their messages on to everyone.
pub(crate) fn handle(node: &mut Node, event: Event) {
    let to = if node.session.role() == Role::Client { To::Server } else { To::Everyone };
    match event {
        Event::ClientConnected { client, account, .. } if !account.is_empty() => {
            let contents = Box::new(equip as fn(&mut World, Handle));
            node.session.load(Load::new(account).for_client(client).or_create(contents));
        }
        Event::Received(Received { request: Some(request), .. }) => {
            _ = node.session.reply::<Ask>(request, &Some(Item::default()));
        }
        Event::Received(Received { value, from: Some(_), .. }) => {
            value.downcast_ref::<Give>().inspect(|give| node.session.send(to, *give).unwrap());
            value.downcast_ref::<Blip>().inspect(|blip| node.session.send(to, *blip).unwrap());
        }
        _ => {}
    }
}

/// Changes some of what an authority has.
pub(crate) fn run_world(node: &mut Node, frame: u16) {
    let bodies = node.world.with::<Body>();
    let (Some(&first), Some(&last)) = (bodies.first(), bodies.last()) else {
        return;
    };
    if let Some(body) = node.world.get_mut::<Body>(first) {
        (body.position.x, body.facing) = (frame.into(), Quat::from_rotation_y(frame.into()));
    }
    for entity in node.world.with::<Bag>().into_iter().filter(|_| frame % 4 == 1) {
        let bag = node.world.get_mut::<Bag>(entity).unwrap();
        bag.items.insert(0, item(last, frame));
        bag.pockets.insert("right".into(), item(first, frame));
        bag.friends.insert(last, frame as u8);
        bag.titles.pop_first();
    }
    let newest = node.session.clients().max();
    match frame % 12 {
        2 => _ = node.session.send(To::Observers(first), &Blip(frame, Some(last))),
        3 => node.session.set_parent(last, Some(first)),
        4 => node.session.set_owner(first, newest),
        5 => _ = node.session.send(To::Everyone, &Ask("who".into())),
        6 => node.remove::<Locked>(last),
        7 => node.session.teleport(first),
        8 => _ = node.session.send(To::Everyone, &Give(items(last, 2))),
        9 if first != last => node.despawn(last),
        10 => node.session.set_owner(first, None),
        11 => {
            let entity = node.spawn();
            node.world.insert(entity, Body::default());
        }
        _ => {}
    }
}

/// Changes some of what a client owns.
pub(crate) fn run_player(node: &mut Node, frame: u16) {
    for entity in node.world.with::<Controls>() {
        if !node.session.is_owned(entity) {
            continue;
        }
        let controls = node.world.get_mut::<Controls>(entity).unwrap();
        controls.throttle = f32::from(frame) / 8.0;
        controls.aim = Quat::from_rotation_x(frame.into());
        match frame % 6 {
            0 => controls
                .orders
                .extend(items(entity, if controls.orders.is_empty() { 7 } else { 1 })),
            1 => _ = controls.gears.insert("low".into(), [frame.into(), 2]),
            2 => {
                controls.route =
                    [Leg::Rest, Leg::Walk(Vec3::ONE), Leg::Follow(Some(entity), 2.0)].into()
            }
            3 => _ = node.session.send(To::Server, &Blip(frame, Some(entity))),
            4 => _ = node.session.send(To::Server, &Give(items(entity, 3))),
            _ => {
                node.session.teleport(entity);
                _ = node.session.send(To::Server, &Ask("why".into()));
            }
        }
        if let Some(diary) = node.world.get_mut::<Diary>(entity).filter(|_| frame % 3 == 1) {
            diary.days.extend(0..20 + u32::from(frame));
            diary.note = Note::Pages(vec![Note::Text(frame.to_string())]);
        }
    }
}
