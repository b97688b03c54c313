//! Types that cannot be tracked, and attributes in the wrong place.

use everstate::{Stateful, Value};

#[derive(Stateful)]
struct NoFieldTracked(u8);

#[derive(Stateful, Default)]
struct MarkerNotTracked;

#[derive(Stateful)]
enum EnumNotTracked {
    Open,
}

#[derive(Stateful, Default)]
#[sync(to = owner)]
struct SecretMarker;

#[derive(Stateful, Default)]
struct SameName {
    #[persist]
    coins: u8,
    #[persist(name = "coins")]
    gold: u8,
}

#[derive(Stateful, Default)]
struct OldNameInUse {
    #[persist]
    coins: u8,
    #[persist(was = "coins")]
    gold: u8,
}

#[derive(Stateful, Default)]
#[stateful(was = "OwnOldName")]
struct OwnOldName(#[persist] u8);

#[derive(Value)]
enum SameVariant {
    Open,
    #[value(name = "Open")]
    Ajar,
}

#[derive(Value)]
#[repr(u32)]
enum WideDiscriminant {
    All = u32::MAX,
}

#[derive(Stateful, Default)]
struct BorrowingComponent<'a>(#[persist] &'a str);

#[derive(Value)]
struct BorrowingValue<'a>(&'a str);

#[derive(Stateful)]
union UnionComponent {
    bits: u32,
}

#[derive(Value)]
union UnionValue {
    bits: u32,
}

#[derive(Stateful)]
enum OnAVariant {
    #[persist]
    Open,
}

#[derive(Stateful, Default)]
#[persist(name = "Chest")]
struct FieldOptionOnType(u8);

#[derive(Stateful, Default)]
struct TypeOptionOnField(#[stateful(name = "coins")] u8);

#[derive(Stateful, Default)]
#[persist]
#[value(serde)]
struct SerdeOnType(u8);

#[derive(Stateful, Default)]
struct SerdeOnUntrackedField(#[persist] u8, #[value(serde)] u8);

#[derive(Stateful, Default)]
struct TrackedAndSkipped(#[persist] #[value(skip)] u8);

#[derive(Stateful, Default)]
#[persist]
struct ValueNameOnComponent(#[value(name = "coins")] u8);

#[derive(Value)]
enum SerdeOnVariant {
    #[value(serde)]
    Open(u8),
}

fn main() {}
