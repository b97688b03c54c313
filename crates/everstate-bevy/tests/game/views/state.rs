//! A field of every kind, and each of them read as a number and a list of references.

use std::collections::BTreeMap;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

/// Every entity has it. A sender raises its marks ahead of each message about the entity.
#[derive(Component, Stateful, Default, Debug, Clone, Copy)]
#[persist]
#[sync]
pub(crate) struct Label {
    pub(crate) tag: u32,
    pub(crate) mark: u32,
    #[sync(every = "300ms")]
    pub(crate) slow_mark: u32,
    #[sync(from = owner)]
    pub(crate) owners_mark: u32,
}

#[derive(Component, Stateful, Default)]
#[persist]
#[sync]
pub(crate) struct Stats {
    pub(crate) level: u32,
    #[sync(to = owner)]
    pub(crate) secret: u32,
    #[sync(to = others)]
    pub(crate) disguise: u32,
    /// It is always the tag.
    #[sync(once)]
    pub(crate) origin: u32,
    #[sync(once)]
    pub(crate) first: u32,
    #[sync(every = "200ms")]
    pub(crate) score: u32,
    #[sync(range = 0..=1000)]
    pub(crate) health: u32,
    #[sync(range = 0.0..=1000.0, precision = 0.25, interpolate, every = "100ms")]
    pub(crate) height: f32,
    pub(crate) target: Option<Entity>,
    #[sync(every = "200ms")]
    pub(crate) rival: Option<Entity>,
}

#[derive(Component, Stateful, Default)]
#[persist]
#[sync(interpolate)]
pub(crate) struct Place(pub(crate) [f32; 3]);

pub(crate) type Items = Vec<(u32, Option<Entity>)>;

#[derive(Component, Stateful, Default)]
#[persist]
#[sync]
pub(crate) struct Bag {
    pub(crate) items: Items,
    #[sync(to = owner)]
    pub(crate) pocket: Items,
    pub(crate) shelves: BTreeMap<u32, Option<Entity>>,
}

#[derive(Component, Stateful, Default)]
#[persist]
#[sync(from = owner)]
pub(crate) struct Input {
    pub(crate) aim: u32,
    #[sync(check = check_speed)]
    pub(crate) speed: u32,
    #[sync(range = 0..=1000)]
    pub(crate) throttle: u32,
    #[sync(every = "200ms")]
    pub(crate) mood: u32,
    #[sync(interpolate)]
    pub(crate) lean: f32,
    #[sync(to = owner)]
    pub(crate) plan: u32,
    pub(crate) focus: Option<Entity>,
    pub(crate) orders: Items,
}

impl Input {
    /// Takes a third as they are, corrects a third and rejects the rest.
    fn check_speed(&self, new: u32) -> Option<u32> {
        (new % 3 < 2).then_some(new - new % 3)
    }
}

#[derive(Resource, Stateful, Default)]
#[persist]
#[sync]
pub(crate) struct Weather {
    pub(crate) wind: u32,
    pub(crate) storms: Items,
}

pub(crate) fn track(app: &mut App) {
    app.track::<Label>().track::<Stats>().track::<Place>().track::<Bag>().track::<Input>();
    app.track::<Weather>().locate_by(|place: &Place| place.0);
}

/// How a field's declaration bears on what a client has of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    ToOwner,
    ToOthers,
    /// A client keeps whichever value it was sent first.
    Once,
    Packed,
    /// A client has values in between.
    Gliding,
    PackedGliding,
}

/// In the order of [`numbers`].
pub(super) const FIELDS: [(&str, Kind); 22] = [
    ("mark", Kind::Plain),
    ("slow_mark", Kind::Plain),
    ("owners_mark", Kind::Plain),
    ("level", Kind::Plain),
    ("secret", Kind::ToOwner),
    ("disguise", Kind::ToOthers),
    ("origin", Kind::Plain),
    ("first", Kind::Once),
    ("score", Kind::Plain),
    ("health", Kind::Packed),
    ("height", Kind::PackedGliding),
    ("place", Kind::Gliding),
    ("items", Kind::Plain),
    ("pocket", Kind::ToOwner),
    ("shelves", Kind::Plain),
    ("aim", Kind::Plain),
    ("speed", Kind::Plain),
    ("throttle", Kind::Packed),
    ("mood", Kind::Plain),
    ("lean", Kind::Gliding),
    ("plan", Kind::ToOwner),
    ("orders", Kind::Plain),
];

/// A field's default is 0, and one whose component is missing is [`MISSING`].
pub(super) type Numbers = [u32; FIELDS.len()];

pub(super) const MISSING: u32 = u32::MAX;

pub(super) fn digest(items: &Items) -> u32 {
    items.iter().fold(0, |sum, item| mix(sum, item.0))
}

fn mix(sum: u32, number: u32) -> u32 {
    sum.wrapping_mul(31).wrapping_add(number) % (1 << 31)
}

pub(super) fn numbers(entity: EntityRef) -> Numbers {
    // The game sets only whole numbers, so any other is a glide that has not ended.
    let whole = |number: f32| if number.fract() == 0.0 { number as u32 } else { number.to_bits() };
    let mut all = [MISSING; FIELDS.len()];
    if let Some(label) = entity.get::<Label>() {
        all[..3].copy_from_slice(&[label.mark, label.slow_mark, label.owners_mark]);
    }
    if let Some(stats) = entity.get::<Stats>() {
        all[3..8].copy_from_slice(&[
            stats.level,
            stats.secret,
            stats.disguise,
            stats.origin,
            stats.first,
        ]);
        all[8..11].copy_from_slice(&[stats.score, stats.health, whole(stats.height)]);
    }
    if let Some(&Place([x, y, _])) = entity.get() {
        all[11] = whole(x).wrapping_mul(1000).wrapping_add(whole(y));
    }
    if let Some(bag) = entity.get::<Bag>() {
        let shelves = bag.shelves.keys().copied().fold(0, mix);
        all[12..15].copy_from_slice(&[digest(&bag.items), digest(&bag.pocket), shelves]);
    }
    if let Some(input) = entity.get::<Input>() {
        all[15..19].copy_from_slice(&[input.aim, input.speed, input.throttle, input.mood]);
        all[19..].copy_from_slice(&[whole(input.lean), input.plan, digest(&input.orders)]);
    }
    all
}

/// What a client is to have of an entity that has these on the server.
pub(super) fn as_sent(mut numbers: Numbers, is_owner: bool) -> Numbers {
    for (index, number) in numbers.iter_mut().enumerate() {
        match FIELDS[index].1 {
            _ if *number == MISSING => {}
            Kind::ToOwner if !is_owner => *number = 0,
            Kind::ToOthers if is_owner => *number = 0,
            Kind::Packed | Kind::PackedGliding => *number = (*number).min(1000),
            _ => {}
        }
    }
    numbers
}

/// Each reference, with the name of its field.
pub(super) fn references(entity: EntityRef, is_owner: bool) -> Vec<(&'static str, Option<Entity>)> {
    let mut all = Vec::new();
    if let Some(stats) = entity.get::<Stats>() {
        all.extend([("target", stats.target), ("rival", stats.rival)]);
    }
    if let Some(bag) = entity.get::<Bag>() {
        all.extend(bag.items.iter().map(|item| ("items", item.1)));
        all.extend(bag.pocket.iter().filter(|_| is_owner).map(|item| ("pocket", item.1)));
        all.extend(bag.shelves.values().map(|&target| ("shelves", target)));
    }
    if let Some(input) = entity.get::<Input>() {
        all.push(("focus", input.focus));
        all.extend(input.orders.iter().map(|item| ("orders", item.1)));
    }
    all
}
