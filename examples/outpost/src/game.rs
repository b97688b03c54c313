//! The state and the rules. Every process adds the same [`GamePlugin`], whatever its role.
//!
//! Nothing here saves, sends or marks anything as dirty. Systems write plain fields, and the
//! `#[persist]` and `#[sync]` attributes on those fields do the rest.

mod audit;
mod cart;
mod controls;
mod founding;
mod land;
mod player;
mod position;
mod purse;
mod settler;
mod village;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

pub use self::{
    audit::{Audit, AutosaveInterval},
    cart::{Cart, CartParked},
    controls::{Controls, Deal, HANDFUL, Order, OrderPlaced, REACH, Stash},
    founding::Charter,
    land::{Land, Terrain},
    player::{Gave, NameError, Player, Took, check_name},
    position::Position,
    purse::{ALL_COINS, CoinsChanged, Purse},
    settler::{Errand, Settler},
    village::{Chest, Village},
};

/// The whole game, without a world to play it in or a way to see it.
#[derive(Debug)]
pub struct GamePlugin;

impl Plugin for GamePlugin {
    fn build(&self, app: &mut App) {
        app.track::<Land>()
            .track::<Audit>()
            .track::<Position>()
            .track::<Purse>()
            .track::<Village>()
            .track::<Chest>()
            .track::<Cart>()
            .track::<Settler>()
            .track::<Player>()
            .track::<Controls>();

        app.init_resource::<Charter>()
            .init_resource::<AutosaveInterval>()
            .init_resource::<player::Roster>()
            .add_observer(founding::found_world)
            .add_observer(player::admit)
            .add_observer(player::turn_away)
            .add_observer(player::forget)
            .add_observer(controls::deal.run_if(has_authority))
            .add_observer(audit::note_checkpoint);

        let rules = (controls::walk, cart::drive, settler::haul, village::trade, audit::count);
        app.add_systems(Update, rules.chain().run_if(has_authority).run_if(on_tick));
    }
}
