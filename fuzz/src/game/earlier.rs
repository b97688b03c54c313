//! An earlier build of the game, whose saves need every kind of conversion.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use everstate::{Handle, Stateful, Value};

use crate::engine::{Build, Node};

pub(crate) static BUILD: LazyLock<Build> = LazyLock::new(|| {
    let mut build = Build::default();
    build.component::<Scalars>();
    build.component::<Crate>();
    build.component::<Health>();
    build.component::<Pet>();
    build.component::<Curse>();
    build.resource::<Weather>();
    build
});

#[derive(Value, Clone)]
#[value(engine = ())]
struct Item {
    count: u8,
    r#type: Kind,
    icon: String,
    maker: Handle,
    runes: Vec<(u8, Option<Handle>)>,
}

#[derive(Value, Clone)]
#[value(engine = ())]
enum Kind {
    Sack(Vec<Item>),
    Letter { text: String, wax: bool },
    Lamp,
}

#[derive(Value, PartialEq, Eq, PartialOrd, Ord)]
struct Title {
    name: String,
    ranks: Vec<u8>,
    since: u16,
}

#[derive(Stateful, Default)]
#[persist]
struct Scalars {
    small: i64,
    large: u8,
    ratio: f32,
    level: u16,
    coins: u16,
    pair: (u8, Option<String>),
    luck: char,
}

#[derive(Stateful, Default)]
#[persist]
struct Crate {
    contents: Vec<Item>,
    pockets: BTreeMap<String, Item>,
    hands: Vec<Option<Item>>,
    titles: BTreeSet<Title>,
    friends: Vec<(Handle, u8)>,
    weight: f32,
}

#[derive(Stateful, Default)]
#[persist]
struct Health {
    points: u16,
    most: u16,
    gear: Option<Item>,
}

#[derive(Stateful, Default)]
#[persist]
struct Pet;

#[derive(Stateful, Default)]
#[persist]
struct Curse(Option<Handle>);

#[derive(Stateful, Default)]
#[persist]
struct Weather(u16);

pub(crate) fn populate(node: &mut Node) {
    let [first, second, third] = [(); 3].map(|()| node.spawn());
    let item = |r#type| {
        let runes = vec![(1, Some(second))];
        Item { count: 2, r#type, icon: "i".into(), maker: first, runes }
    };
    let letter = item(Kind::Letter { text: "hi".into(), wax: true });
    let sack = item(Kind::Sack(vec![item(Kind::Lamp), letter.clone()]));
    let pair = (1, Some("x".into()));
    let scalars =
        Scalars { small: -2, large: 9, ratio: 0.5, level: 3, coins: 41, pair, luck: 'é' };
    let full = Crate {
        contents: vec![sack.clone(), letter.clone()],
        pockets: [("left".into(), sack.clone())].into(),
        hands: vec![Some(sack), None],
        titles: [Title { name: "Earl".into(), ranks: vec![2, 1], since: 7 }].into(),
        friends: vec![(first, 1), (third, 2)],
        weight: 2.0,
    };
    node.world.insert(first, scalars);
    node.world.insert(first, Pet);
    node.world.insert(second, full);
    node.world.insert(third, Health { points: 3, most: 4, gear: Some(letter) });
    node.world.insert(third, Curse(Some(first)));
}
