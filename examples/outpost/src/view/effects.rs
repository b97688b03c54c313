//! Marks the purses that have just changed, from their hook.

use bevy_app::prelude::*;
use bevy_ecs::{entity::EntityHashMap, prelude::*};
use everstate_bevy::prelude::*;

use crate::game::CoinsChanged;

/// How many ticks a change is remembered for.
const LIFETIME: u8 = 30;
/// The smallest change in coins that is highlighted. Payments between chests are below it.
const NOTICEABLE: u32 = 10;

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Effects>().add_observer(note).add_systems(Update, age.run_if(on_tick));
}

#[derive(Resource, Default)]
pub(super) struct Effects {
    /// Ticks since the view began, which move the water.
    pub(super) clock: u32,
    pub(super) changes: EntityHashMap<Change>,
}

pub(super) struct Change {
    pub(super) coins: i64,
    /// Ticks since the change.
    pub(super) age: u8,
}

/// The hook also runs when a purse is restored or first received, and then no coin has moved.
fn note(changed: On<CoinsChanged>, mut effects: ResMut<Effects>) {
    let has_moved = matches!(changed.cause, Cause::Set | Cause::Update);
    if has_moved && changed.new.abs_diff(changed.old) >= NOTICEABLE {
        let coins = i64::from(changed.new) - i64::from(changed.old);
        effects.changes.insert(changed.entity, Change { coins, age: 0 });
    }
}

fn age(mut effects: ResMut<Effects>) {
    effects.clock = effects.clock.wrapping_add(1);
    effects.changes.retain(|_, change| {
        change.age += 1;
        change.age < LIFETIME
    });
}
