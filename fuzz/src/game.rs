//! A game with every kind of field, option and message.

pub(crate) mod earlier;
pub(crate) mod play;
pub(crate) mod racing;
pub(crate) mod trading;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    num::NonZero,
    sync::LazyLock,
    time::Duration,
};

use everstate::{
    Handle, ItemChange, NetMessage, Stateful, Value,
    evolution::MigrationError,
    value::{ReadError, Reader, Writer},
};
use glam::{Quat, Vec3};
use serde::{Deserialize, Serialize};

use crate::engine::Build;

pub(crate) static BUILD: LazyLock<Build> = LazyLock::new(|| {
    let mut build = Build::default();
    let parts = [build.component::<Body>(), build.component::<Locked>()];
    build.component::<Scalars>();
    build.component::<Bag>();
    build.component::<Controls>();
    build.component::<Diary>();
    build.component::<Health>();
    build.component::<Task>();
    build.resource::<Weather>();
    let registry = &mut build.registry;
    registry.prefab("cart", &parts, true).unwrap();
    registry.migrate(to_fraction).unwrap();
    registry.drop_component("Pet").unwrap();
    registry.register_message::<Give>().unwrap();
    registry.register_message::<Ask>().unwrap();
    registry.register_message::<Blip>().unwrap();
    build
});

#[derive(Value, Default, Clone)]
#[value(engine = (), dropped = "icon")]
pub(crate) struct Item {
    #[value(was = "type")]
    kind: Kind,
    #[value(default = 100)]
    durability: u8,
    count: u16,
    maker: Option<Handle>,
}

#[derive(Value, Default, Clone)]
#[value(engine = ())]
enum Kind {
    #[default]
    #[value(was = "Lamp")]
    Torch,
    Letter {
        text: Option<String>,
        from: Option<Handle>,
    },
    Sack(Vec<Item>),
    Charm(i8, Option<Box<Kind>>),
}

#[derive(Value, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Title {
    name: String,
    ranks: BTreeSet<u8>,
}

#[derive(Value, Default)]
struct Coins(u32);

#[derive(Value, Default)]
#[value(write = write, read = read, version = 2)]
struct Seal(Option<Handle>);

impl Seal {
    fn write(&self, writer: &mut Writer<'_>) {
        writer.write(&self.0);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, ReadError> {
        if reader.version() < 2 { Ok(Self(None)) } else { reader.read().map(Self) }
    }
}

#[derive(Serialize, Deserialize, Default)]
enum Note {
    #[default]
    Blank,
    Text(String),
    Pages(Vec<Note>),
    Table(BTreeMap<String, (f64, i64)>),
}

#[derive(Stateful, Default)]
#[persist]
#[sync]
pub(crate) struct Scalars {
    flag: bool,
    small: i16,
    large: u128,
    ratio: f64,
    letter: char,
    time: Duration,
    level: Option<NonZero<u16>>,
    coins: Coins,
    pair: (u8, String),
}

#[derive(Stateful, Default)]
#[stateful(was = "Crate", dropped = "weight")]
pub(crate) struct Bag {
    #[persist(was = "contents")]
    #[sync(item_hook = on_item)]
    items: Vec<Item>,
    #[persist]
    #[sync(to = owner)]
    pockets: HashMap<String, Item>,
    #[persist]
    #[sync(once)]
    hands: [Option<Item>; 2],
    #[persist]
    #[sync(to = others)]
    titles: BTreeSet<Title>,
    #[persist]
    #[sync(every = "100ms")]
    friends: BTreeMap<Handle, u8>,
    #[persist]
    #[sync(hook = on_seal)]
    seal: Seal,
    #[persist]
    pub(crate) map: Vec<u8>,
}

impl Bag {
    fn on_item(&mut self, _: ItemChange<usize, Item>) {}

    fn on_seal(&mut self, _old: &Seal, _new: &Seal) {}
}

#[derive(Stateful, Default)]
pub(crate) struct Body {
    #[persist]
    #[sync(range = -512.0..=512.0, precision = 0.01, interpolate)]
    position: Vec3,
    #[persist]
    #[sync(rotation_bits = 10, interpolate)]
    facing: Quat,
    #[persist]
    #[sync]
    target: Option<Handle>,
}

#[derive(Value)]
enum Leg {
    Rest,
    Walk(Vec3),
    Follow(Option<Handle>, f32),
}

#[derive(Stateful, Default)]
pub(crate) struct Controls {
    #[sync(from = owner, check = check_throttle, interpolate)]
    throttle: f32,
    #[sync(from = owner, rotation_bits = 8)]
    aim: Quat,
    #[sync(from = owner, range = -3..=900)]
    gears: BTreeMap<String, [i32; 2]>,
    #[sync(from = owner, precision = 0.5)]
    route: VecDeque<Leg>,
    #[sync(from = owner)]
    orders: Vec<Item>,
}

impl Controls {
    fn check_throttle(&self, new: f32) -> Option<f32> {
        new.is_finite().then(|| new.clamp(0.0, 1.0))
    }
}

/// It has no reference and is not packed, so it has the same bytes wherever it is.
#[derive(Stateful, Default)]
pub(crate) struct Diary {
    #[persist]
    #[sync(from = owner, item_hook = on_day, on_server)]
    pub(crate) days: HashSet<u32>,
    #[persist]
    #[sync(from = owner, hook = on_note, on_server)]
    #[value(serde)]
    note: Note,
}

impl Diary {
    fn on_day(&mut self, _: ItemChange<u32, ()>) {}

    fn on_note(&mut self) {}
}

#[derive(Stateful, Default)]
#[stateful(version = 2)]
#[state(persist, sync, write = write, read = read)]
pub(crate) struct Health {
    #[persist]
    fraction: f32,
    #[persist]
    gear: Vec<Item>,
    healers: Vec<Handle>,
}

impl Health {
    fn write(&self, writer: &mut Writer<'_>) {
        if !self.healers.is_empty() {
            writer.write(&self.healers);
        }
    }

    fn read(&mut self, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        self.healers = if reader.remaining() > 0 { reader.read()? } else { Vec::new() };
        Ok(())
    }
}

#[derive(Stateful, Default)]
#[stateful(name = "Health", version = 1)]
#[persist]
struct HealthV1 {
    points: u32,
    most: u32,
}

fn to_fraction(old: HealthV1, new: &mut Health, _: &mut Option<Bag>) -> Result<(), MigrationError> {
    if old.most == 0 {
        return Err(MigrationError::new("most", "it is zero"));
    }
    new.fraction = old.points as f32 / old.most as f32;
    Ok(())
}

#[derive(Stateful, Default)]
#[persist]
#[sync]
pub(crate) struct Locked;

#[derive(Stateful, Default)]
#[persist]
#[sync]
pub(crate) enum Task {
    #[default]
    Idle,
    Fetch(Item),
}

#[derive(Stateful, Default)]
#[persist]
#[sync]
struct Weather(u8, Option<Handle>);

#[derive(Value, NetMessage)]
struct Give(Vec<Item>);

#[derive(Value, NetMessage)]
#[net(reply = Option<Item>)]
struct Ask(String);

#[derive(Value, NetMessage)]
#[net(unreliable)]
struct Blip(u16, Option<Handle>);
