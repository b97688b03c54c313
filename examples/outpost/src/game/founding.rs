//! Makes a new world, when the store has none.

use std::f32::consts::TAU;

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use fastrand::Rng;

use super::{ALL_COINS, Audit, Cart, Chest, Land, Position, Purse, Settler, Tile, Village};

const CHESTS_PER_VILLAGE: usize = 5;
const PREFIXES: [&str; 8] = ["Ash", "Bram", "Crow", "Elder", "Fern", "Mill", "Oak", "Thorn"];
const SUFFIXES: [&str; 6] = ["bury", "dale", "ford", "stead", "wick", "worth"];

/// What a new world is made from. A world that is restored takes no notice of it.
#[derive(Resource, Debug, Clone, Copy)]
pub struct Charter {
    /// How many settlers the world has.
    pub settlers: u32,
    /// Decides the map, and where the coins start.
    pub seed: u64,
}

impl Default for Charter {
    fn default() -> Self {
        Self { settlers: 500, seed: 1 }
    }
}

/// All that an observer of [`NewWorld`] spawns is saved in one commit, so there is never half a world.
/// Of several workers that start together, one has this event.
pub(super) fn found_world(
    _: On<NewWorld>,
    charter: Res<Charter>,
    mut land: ResMut<Land>,
    mut audit: ResMut<Audit>,
    mut commands: Commands,
) {
    *land = Land::new(charter.seed);
    let mut rng = Rng::with_seed(charter.seed);
    let mut mint = Purse::mint();
    let mut names: Vec<_> =
        PREFIXES.iter().flat_map(|first| SUFFIXES.map(|last| format!("{first}{last}"))).collect();
    rng.shuffle(&mut names);

    let mut villages = Vec::new();
    for (&square, name) in land.squares().iter().zip(names) {
        let village = commands.spawn((Village { name }, Position::from(square))).id();
        let rest = rng.u16(..150);
        let cart = Cart { goal: Some(square), village: Some(village), is_parked: true, rest };
        let purse = mint.split_off(rng.u32(2000..6000));
        let cart = commands.spawn((cart, Position::from(square), purse)).id();
        audit.keepers.extend([village, cart]);
        villages.push((village, square));
    }

    // About half of the settlers start with a load, which gets smaller as the crowd grows.
    let load = ALL_COINS / 5 / charter.settlers.max(500);
    for &(village, square) in villages.iter().cycle().take(charter.settlers as usize) {
        let settler = Settler { home: Some(village), rest: rng.u8(..10), ..Settler::default() };
        let at = around(square, rng.f32(), rng.f32() * Land::CLEARING);
        let purse = mint.split_off(if rng.bool() { load } else { 0 });
        commands.spawn((settler, Position::from(at), purse));
    }

    // The chests share the rest, and the last one takes all that is left.
    let mut chests_left = (villages.len() * CHESTS_PER_VILLAGE) as u32;
    for (village, square) in villages {
        let twist = rng.f32();
        let outlying = (1..CHESTS_PER_VILLAGE).map(|index| {
            let turns = twist + index as f32 / (CHESTS_PER_VILLAGE - 1) as f32;
            let at = around(square, turns, Land::CLEARING);
            if land.terrain(at).is_road() { at.offset(-1, -1) } else { at }
        });
        for at in outlying.chain([square.offset(2, 1)]) {
            let purse = mint.split_off(mint.coins() / chests_left);
            commands.spawn((Chest::default(), Position::from(at), purse, ChildOf(village)));
            chests_left -= 1;
        }
    }
}

fn around(middle: Tile, turns: f32, radius: f32) -> Tile {
    let (sine, cosine) = (turns * TAU).sin_cos();
    middle.offset((cosine * radius) as i16, (sine * radius) as i16)
}
