//! Hooks and chunk functions that are missing, or have the wrong signature.

use everstate::{
    Stateful,
    value::{Reader, Writer},
};

#[derive(Stateful, Default)]
struct Chest {
    #[sync(hook = wrong_type)]
    coins: u32,
    #[sync(hook = no_receiver)]
    label: String,
    #[sync(hook = gives_a_result)]
    open: bool,
    #[sync(hook = missing)]
    glow: f32,
}

impl Chest {
    fn wrong_type(&mut self, _old: u64, _new: u64) {}

    fn no_receiver(_new: String) {}

    fn gives_a_result(&mut self) -> bool {
        true
    }
}

#[derive(Stateful, Default)]
#[state(persist, write = save, read = load)]
struct Creature;

impl Creature {
    fn save(&mut self, _: &mut Writer) {}

    fn load(&mut self, _: &mut Reader) {}
}

#[derive(Stateful, Default)]
#[state(persist, write = save, read = load)]
struct Unwritten;

fn main() {}
