use everstate::{Stateful, Value, session::Registry};

#[derive(Stateful, Default)]
#[stateful(version = 0)]
struct VersionZero(#[persist] u8);

#[derive(Stateful, Default)]
#[stateful(dropped = "gold")]
struct DroppedAndRead(#[persist(was = "gold")] u8);

#[derive(Value)]
#[value(dropped = "count")]
struct DroppedAndDeclared {
    count: u8,
}

#[derive(Value)]
#[value(dropped = "Old")]
enum DroppedVariant {
    New,
}

#[derive(Value)]
#[value(version = 2)]
struct VersionOfDerived(u8);

#[derive(Value)]
#[value(write = write)]
struct OnlyWritten(u8);

#[derive(Stateful, Default)]
struct Health(#[persist] u8);

fn main() {
    let _ = Registry::<()>::default().migrate(|old: Health| old);
}
