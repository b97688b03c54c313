//! Types that lack a trait. With one engine named, as under Bevy, the error is at the field. For
//! every engine, it comes where the type is first used with one.

use everstate::{Stateful, Value, session::Registry};

#[derive(Default)]
struct Sword;

#[derive(Stateful, Default)]
#[stateful(engine = ())]
struct Hands {
    #[persist]
    left: Sword,
    #[sync(event = Drawn(new))]
    right: Option<Sword>,
    #[persist]
    #[value(serde)]
    sheathed: Sword,
}

#[derive(Value)]
#[value(engine = ())]
enum Item {
    Swords(Vec<Sword>),
}

#[derive(Stateful, Default)]
struct ForEveryEngine {
    #[persist]
    weapon: Sword,
}

#[derive(Stateful)]
struct NoDefault(#[persist] u8);

#[derive(Value)]
struct SkippedWithNoDefault(#[value(skip)] NoDefault);

#[derive(Stateful, Default)]
struct IndexedList(#[persist(indexed)] Vec<u8>);

fn main() {
    let mut registry = <Registry>::default();
    let _ = registry.register::<Hands>();
    let _ = registry.register::<ForEveryEngine>();
}
