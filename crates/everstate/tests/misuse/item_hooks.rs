//! Item hooks on fields that have no items, or with the wrong signature.

use everstate::{ItemChange, Stateful};

#[derive(Stateful, Default)]
struct BothKinds(#[sync(hook = on_change, item_hook = on_item)] Vec<u8>);

#[derive(Stateful, Default)]
struct EventArguments(#[sync(item_event = Filled(new))] Vec<u8>);

#[derive(Stateful, Default)]
struct Gliding(#[sync(interpolate, item_event = Moved)] Vec<f32>);

#[derive(Stateful, Default)]
struct ThroughSerde(#[persist(item_hook = on_item)] #[value(serde)] Vec<u8>);

#[derive(Stateful, Default)]
#[stateful(engine = ())]
struct NoItems(#[sync(item_hook = on_item)] String);

impl NoItems {
    fn on_item(&mut self, _: ItemChange<usize, char>) {}
}

#[derive(Stateful, Default)]
struct WrongKey(#[sync(item_hook = on_item)] Vec<u8>);

impl WrongKey {
    fn on_item(&mut self, _: ItemChange<u8>) {}
}

fn main() {}
