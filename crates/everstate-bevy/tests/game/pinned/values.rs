//! Every type that a field can have, and the value that each has in the pinned files.
//!
//! The files cannot change, so neither can these. A type that is new goes in a new component.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    marker::PhantomData,
    num::NonZero,
    time::Duration,
};

use bevy_app::App;
use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_transform::components::Transform;
use everstate_bevy::prelude::*;
use glam::*;
use serde::{Deserialize, Serialize};

/// A component whose `Default` has the first value of each field, and whose `pinned` has the second.
macro_rules! specimen {
    ($type:ident($($target:ident),*) { $($(#[$with:meta])* $field:ident: $ty:ty = $blank:expr, $pinned:expr;)* }) => {
        #[derive(Component, Stateful, Debug, Clone, PartialEq)]
        #[persist]
        pub(super) struct $type { $($(#[$with])* $field: $ty),* }

        impl Default for $type {
            fn default() -> Self {
                Self { $($field: $blank),* }
            }
        }

        impl $type {
            pub(super) fn pinned($($target: Entity),*) -> Self {
                Self { $($field: $pinned),* }
            }
        }
    };
}

fn empty<T: Default>() -> T {
    T::default()
}

fn positive<T: TryFrom<NonZero<u64>, Error: std::fmt::Debug>>(number: u64) -> T {
    NonZero::new(number).unwrap().try_into().unwrap()
}

/// `first`, and each next whole number.
fn from<T: From<u8>, const N: usize>(first: u8) -> [T; N] {
    std::array::from_fn(|index| T::from(first + index as u8))
}

specimen!(Scalars() {
    bool: bool = false, true;
    u8: u8 = 0, 201;
    u16: u16 = 0, 60_001;
    u32: u32 = 0, 4_000_000_001;
    u64: u64 = 0, 18_000_000_000_000_000_001;
    u128: u128 = 0, 340_000_000_000_000_000_000_000_000_000_000_000_001;
    usize: usize = 0, 3_000_000_001;
    i8: i8 = 0, -101;
    i16: i16 = 0, -30_001;
    i32: i32 = 0, -2_000_000_001;
    i64: i64 = 0, -9_000_000_000_000_000_001;
    i128: i128 = 0, -170_000_000_000_000_000_000_000_000_000_000_000_001;
    isize: isize = 0, -1_000_000_001;
    nonzero8: NonZero<u8> = positive(1), positive(8);
    nonzero16: NonZero<u16> = positive(1), positive(1_616);
    nonzero32: NonZero<u32> = positive(1), positive(32_323_232);
    nonzero64: NonZero<u64> = positive(1), positive(6_464_646_464_646_464);
    f32: f32 = 0.0, 0.1;
    f64: f64 = 0.0, -1.000_000_000_000_000_2e-300;
    char: char = 'a', '🦀';
    duration: Duration = Duration::ZERO, Duration::new(5_000_000_000, 999_999_999);
    string: String = empty(), "Grüße, 世界\0\"\n".into();
    name: Name = Name::new(""), Name::new("Ada");
});

specimen!(Geometry() {
    vec2: Vec2 = empty(), Vec2::new(1.5, -2.5);
    vec3: Vec3 = empty(), Vec3::new(3.5, -4.5, 5.5);
    vec3a: Vec3A = empty(), Vec3A::new(6.5, -7.5, 8.5);
    vec4: Vec4 = empty(), Vec4::new(9.5, -10.5, 11.5, -12.5);
    dvec2: DVec2 = empty(), DVec2::new(1.1, -2.1);
    dvec3: DVec3 = empty(), DVec3::new(3.1, -4.1, 5.1);
    dvec4: DVec4 = empty(), DVec4::new(6.1, -7.1, 8.1, -9.1);
    ivec2: IVec2 = empty(), IVec2::new(-1, 2);
    ivec3: IVec3 = empty(), IVec3::new(-3, 4, -5);
    ivec4: IVec4 = empty(), IVec4::new(-6, 7, -8, 9);
    uvec2: UVec2 = empty(), UVec2::new(1, 4_000_000_002);
    uvec3: UVec3 = empty(), UVec3::new(3, 4, 4_000_000_005);
    uvec4: UVec4 = empty(), UVec4::new(6, 7, 8, 4_000_000_009);
    quat: Quat = empty(), Quat::from_xyzw(0.1, -0.3, 0.3, 0.9);
    dquat: DQuat = empty(), DQuat::from_xyzw(0.2, -0.4, 0.4, 0.8);
    mat2: Mat2 = empty(), Mat2::from_cols_array(&from(10));
    mat3: Mat3 = empty(), Mat3::from_cols_array(&from(20));
    mat3a: Mat3A = empty(), Mat3A::from_cols_array(&from(30));
    mat4: Mat4 = empty(), Mat4::from_cols_array(&from(40));
    dmat2: DMat2 = empty(), DMat2::from_cols_array(&from(60));
    dmat3: DMat3 = empty(), DMat3::from_cols_array(&from(70));
    dmat4: DMat4 = empty(), DMat4::from_cols_array(&from(80));
    affine2: Affine2 = empty(), Affine2::from_cols_array(&from(100));
    affine3a: Affine3A = empty(), Affine3A::from_cols_array(&from(110));
    transform: Transform = empty(), transform(7.0);
});

pub(super) fn transform(x: f32) -> Transform {
    Transform {
        translation: Vec3::new(x, 2.0, 3.0),
        rotation: Quat::from_xyzw(0.0, 0.6, 0.0, 0.8),
        scale: Vec3::new(4.0, 5.0, 6.0),
    }
}

#[derive(Value, Default, Debug, Clone, PartialEq)]
struct Item {
    name: String,
    #[value(name = "count", was = "amount", default = 1)]
    number: u16,
    #[value(skip)]
    glow: u8,
}

fn item(name: &str, number: u16) -> Item {
    Item { name: name.into(), number, glow: 0 }
}

#[derive(Value, Default, Debug, Clone, PartialEq)]
struct Metres(f32);

#[derive(Value, Default, Debug, Clone, Copy, PartialEq)]
enum Tide {
    #[default]
    Slack,
    Ebb = -7,
    #[value(was = "Rise")]
    Flood = 70_000,
}

#[derive(Value, Debug, Clone, PartialEq)]
enum Order {
    Rest,
    Walk(u8, i8),
    Say { text: String, tide: Tide },
}

#[derive(Value, Default, Debug, Clone, PartialEq)]
struct Tree {
    leaf: u8,
    branches: Vec<Tree>,
}

#[derive(Serialize, Deserialize, Default, Debug, Clone, PartialEq)]
struct Settings {
    volume: f32,
    keys: BTreeMap<String, Option<i64>>,
}

/// A version of its own is in its bytes.
#[derive(Value, Default, Debug, Clone, PartialEq)]
#[value(write = write, read = read, version = 3)]
struct Seal(u8, Option<Entity>);

impl Seal {
    fn write(&self, writer: &mut Writer) {
        writer.write(&(!self.0, self.1));
    }

    fn read(reader: &mut Reader) -> Result<Self, ReadError> {
        assert_eq!(reader.version(), 3);
        reader.read().map(|(bits, target): (u8, _)| Self(!bits, target))
    }
}

type Twelve = (u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8, u8);

specimen!(Compounds() {
    some: Option<u16> = None, Some(513);
    none: Option<u16> = Some(1), None;
    some_none: Option<Option<u8>> = None, Some(None);
    some_text: Option<String> = None, Some(String::new());
    no_text: Option<String> = Some("a".into()), None;
    some_name: Option<Name> = None, Some(Name::new("Bo"));
    boxed: Box<i16> = empty(), Box::new(-2);
    boxed_text: Option<Box<String>> = None, Some(Box::new("box".into()));
    unit: () = (), ();
    phantom: PhantomData<u8> = PhantomData, PhantomData;
    tuple: (u8, String, bool) = empty(), (1, "two".into(), true);
    twelve: Twelve = empty(), (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    array: [i16; 3] = empty(), [-1, 0, 1];
    bytes: Vec<u8> = empty(), vec![0, 255, 10, 13];
    list: Vec<Item> = empty(), vec![item("axe", 1), item("nail", 300)];
    deque: VecDeque<i8> = empty(), [3, -2, 1].into();
    slice: Box<[u16]> = empty(), [258, 1].into();
    btree_set: BTreeSet<u16> = empty(), [256, 1].into();
    hash_set: HashSet<u16> = empty(), [256, 1].into();
    bevy_set: bevy_platform::collections::HashSet<char> = empty(), ['y', 'x'].into();
    btree_map: BTreeMap<String, Vec<u8>> = empty(), [("b".into(), vec![]), ("a".into(), vec![1])].into();
    hash_map: HashMap<u16, bool> = empty(), [(256, true), (1, false)].into();
    bevy_map: bevy_platform::collections::HashMap<i8, String> = empty(), [(-1, "m".into()), (1, "p".into())].into();
    item: Item = empty(), item("rope", 12);
    wrapper: Metres = empty(), Metres(2.25);
    tides: [Tide; 3] = empty(), [Tide::Flood, Tide::Ebb, Tide::Slack];
    orders: Vec<Order> = empty(), vec![Order::Rest, Order::Walk(3, -4), Order::Say { text: "ho".into(), tide: Tide::Ebb }];
    tree: Tree = empty(), Tree { leaf: 1, branches: vec![Tree { leaf: 2, branches: vec![empty()] }] };
    #[value(serde)]
    serde: Settings = empty(), Settings { volume: 0.5, keys: [("jump".into(), Some(-32)), ("run".into(), None)].into() };
});

specimen!(Links(near, far) {
    plain: Entity = Entity::PLACEHOLDER, near;
    some: Option<Entity> = None, Some(far);
    list: Vec<Option<Entity>> = empty(), vec![Some(far), None, Some(near)];
    set: EntityHashSet = empty(), [near].into_iter().collect();
    map: EntityHashMap<u8> = empty(), [(near, 1), (far, 2)].into_iter().collect();
    custom: Seal = empty(), Seal(5, Some(far));
    // It takes the long form of a length and two entries, and its reference is in the second.
    long: (String, Option<Entity>) = empty(), ("everstate ".repeat(6_560), Some(near));
});

/// Floats that `==` does not tell apart.
#[derive(Component, Stateful, Default, Debug, Clone)]
#[persist]
pub(super) struct Oddities(pub(super) [f32; 4], pub(super) f64);

impl Oddities {
    /// Minus zero, a NaN with a payload, minus infinity, the least above zero, and a NaN again.
    pub(super) const BITS: ([u32; 4], u64) =
        ([0x8000_0000, 0xffc0_0123, 0xff80_0000, 1], 0x7ff8_0000_0000_0456);
}

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[persist]
pub(super) struct Marker;

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[persist]
pub(super) enum Task {
    #[default]
    Idle,
    Follow(Entity),
}

/// This component's saved name includes its type argument, as the compiler spells that.
#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
pub(super) struct Slot<T: Send + Sync + 'static>(#[persist] pub(super) T);

pub(super) type Generic = Slot<(Option<String>, [u8; 2])>;

#[derive(Component, Stateful, Default, Debug, Clone, PartialEq)]
#[state(persist, write = write, read = read)]
pub(super) struct Nest(pub(super) Option<(f32, Entity)>);

impl Nest {
    fn write(&self, writer: &mut Writer) {
        if let Some(value) = &self.0 {
            writer.write(value);
        }
    }

    fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
        self.0 = Some(reader.read()?);
        Ok(())
    }
}

/// One component of each type. Their defaults are as unlike the pinned values as can be.
pub(super) type All =
    (Scalars, Geometry, Compounds, Links, Oddities, Marker, Task, Generic, Nest, Transform);

pub(super) fn pinned(near: Entity, far: Entity) -> All {
    (
        Scalars::pinned(),
        Geometry::pinned(),
        Compounds::pinned(),
        Links::pinned(near, far),
        Oddities(Oddities::BITS.0.map(f32::from_bits), f64::from_bits(Oddities::BITS.1)),
        Marker,
        Task::Follow(far),
        Slot((Some("slot".into()), [1, 2])),
        Nest(Some((2.5, near))),
        transform(1.0),
    )
}

pub(super) fn track(app: &mut App) -> &mut App {
    app.track::<Scalars>().track::<Geometry>().track::<Compounds>().track::<Links>();
    app.track::<Oddities>().track::<Marker>().track::<Task>().track::<Generic>();
    app.track::<Nest>().track::<Transform>()
}

#[track_caller]
pub(super) fn assert_has(entity: EntityRef<'_>, all: All) {
    let (scalars, geometry, compounds, links, odd, marker, task, slot, nest, transform) = all;
    assert_eq!(entity.get(), Some(&scalars));
    assert_eq!(entity.get(), Some(&geometry));
    assert_eq!(entity.get(), Some(&compounds));
    assert_eq!(entity.get(), Some(&links));
    let bits = |odd: &Oddities| (odd.0.map(f32::to_bits), odd.1.to_bits());
    assert_eq!(entity.get().map(bits), Some(bits(&odd)));
    assert_eq!(entity.get(), Some(&marker));
    assert_eq!(entity.get(), Some(&task));
    assert_eq!(entity.get(), Some(&slot));
    assert_eq!(entity.get(), Some(&nest));
    assert_eq!(entity.get(), Some(&transform));
}
