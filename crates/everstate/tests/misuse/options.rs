//! Options that are unknown, badly written or at odds with each other.

use everstate::{Stateful, Value};

#[derive(Stateful, Default)]
struct UnknownInPersist(#[persist(always)] u8);

#[derive(Stateful, Default)]
struct UnknownInSync(#[sync(reliable)] u8);

#[derive(Stateful, Default)]
#[stateful(rename = "Chest")]
struct UnknownOnType(#[persist] u8);

#[derive(Value)]
struct UnknownInValue(#[value(fallback)] u8);

#[derive(Stateful, Default)]
struct Assigned(#[persist = "coins"] u8);

#[derive(Stateful, Default)]
struct UnquotedName(#[persist(name = coins)] u8);

#[derive(Stateful, Default)]
struct DottedName(#[persist(was = "Chest.coins")] u8);

#[derive(Stateful, Default)]
struct NamedTwice(#[persist(name = "a", name = "b")] u8);

#[derive(Stateful, Default)]
struct UnknownAudience(#[sync(to = friends)] u8);

#[derive(Stateful, Default)]
struct AudienceOfASave(#[persist(to = owner)] u8);

#[derive(Stateful, Default)]
struct OldNameOnTheWire(#[sync(was = "gold")] u8);

#[derive(Stateful, Default)]
struct SerdeInPersist(#[persist(serde)] u8);

#[derive(Stateful, Default)]
struct FlagWithoutHook(#[sync(on_owner)] u8);

#[derive(Stateful, Default)]
struct QuotedHook(#[sync(hook = "on_change")] u8);

#[derive(Stateful, Default)]
struct TwoHooks(#[sync(hook = on_change, event = Changed)] u8);

#[derive(Stateful, Default)]
struct EventArguments(#[sync(event = Changed(new, old))] u8);

#[derive(Stateful, Default)]
struct SharedEvent(#[sync(event = Changed)] u8, #[sync(event = Changed)] u8);

#[derive(Stateful, Default)]
#[state(write = save, read = load)]
struct ChunkNotTracked;

#[derive(Stateful, Default)]
#[state(persist, write = save)]
struct ChunkNotRead;

#[derive(Value)]
struct SkippedAndEncoded(#[value(skip, serde)] u8);

// A type that was refused causes no further error where it is used.
#[derive(Stateful, Default)]
struct ConservedInSync(#[sync(conserved)] u8);

#[derive(Stateful, Default)]
struct IndexedInSync(#[sync(indexed)] u8);

fn main() {
    let _ = everstate::blob::EntityState::new().write(&[&UnknownInPersist(0)]);
    let _ = <UnknownInValue as Value>::describe(&mut Default::default());
}
