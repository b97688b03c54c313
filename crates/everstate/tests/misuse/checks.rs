//! Checks that have nothing to check, or have the wrong signature.

use everstate::Stateful;

#[derive(Stateful, Default)]
struct NotFromTheOwner(#[sync(check = limit)] u8);

#[derive(Stateful, Default)]
struct OfASave(#[persist(check = limit)] u8);

#[derive(Stateful, Default)]
#[sync(from = owner, check = limit)]
struct OnTheType(u8);

#[derive(Stateful, Default)]
#[sync(from = owner)]
struct Ship {
    #[sync(check = gives_a_bool)]
    throttle: f32,
    #[sync(check = changes_the_ship)]
    gear: u8,
}

impl Ship {
    fn gives_a_bool(&self, new: f32) -> bool {
        new.is_finite()
    }

    fn changes_the_ship(&mut self, new: u8) -> Option<u8> {
        Some(new)
    }
}

fn main() {}
