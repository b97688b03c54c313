//! The state and the rules. Every process adds the same [`GamePlugin`], whatever its role.
//!
//! Nothing here saves, sends or marks anything as dirty. Systems write plain fields, and the
//! `#[persist]` and `#[sync]` attributes on those fields do the rest.

mod audit;
mod cart;
mod chat;
mod chunks;
mod controls;
mod founding;
mod journal;
mod land;
mod orders;
mod player;
mod position;
mod post;
mod purse;
mod settler;
mod tally;
mod tile;
mod travel;
mod village;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Time, TimePlugin};
use everstate_bevy::prelude::*;

use self::tally::{Lent, Tally};
pub use self::{
    audit::{Audit, AutosaveInterval},
    cart::{Cart, CartParked},
    chat::{CHAT_BURST, MAX_CHAT_LENGTH, Said, Say},
    chunks::chunks_here,
    controls::{Controls, Deal, Order, OrderPlaced, Walk},
    founding::Charter,
    journal::{Journal, Visit, Visited},
    land::{Land, Terrain},
    orders::{HANDFUL, REACH, Stash},
    player::{Gave, MAX_NAME_LENGTH, NameError, Player, Roster, RosterChanged, Took, check_name},
    position::Position,
    post::{Notice, Payment},
    purse::{ALL_COINS, CoinsChanged, Purse},
    settler::{Errand, Settler},
    tile::Tile,
    travel::Travel,
    village::{Chest, Village},
};

/// A client is sent everything within this many tiles of its player. From any tile, that covers the whole of
/// the nearest village.
pub const VIEW_RANGE: f32 = 32.0;
/// A client keeps an entity until it is this many tiles beyond the view range.
pub const VIEW_MARGIN: f32 = 4.0;

/// Adds the game's chunks and its rules for clients to the setup of a server or a host.
pub fn with_rules(setup: WorldSetup) -> WorldSetup {
    // The largest thing that a client sends is a line of chat, at up to four bytes a character.
    let limits = Limits::default().client_value_size(4 * MAX_CHAT_LENGTH + 64);
    setup.places(chunks::places()).view_range(VIEW_RANGE, VIEW_MARGIN).limits(limits)
}

/// The whole game, without a world to play it in or a way to see it.
#[derive(Debug)]
pub struct GamePlugin;

impl Plugin for GamePlugin {
    fn build(&self, app: &mut App) {
        // A chest's or a passenger's position is in map coordinates too, and not relative to its parent.
        app.place_globally_by(
            |at: &Position| Pose::at([at.x, at.y, 0.0]),
            |at, pose| [at.x, at.y, _] = pose.position,
        );

        app.init_resource::<Charter>()
            .init_resource::<AutosaveInterval>()
            .add_observer(founding::found_world)
            .add_observer(chunks::keep_loaded.run_if(has_authority))
            .add_observer(player::check_login)
            .add_observer(player::load)
            .add_observer(player::handle_load_failure)
            .add_observer(player::add_to_roster)
            .add_observer(player::remove_from_roster)
            .add_observer(chat::relay)
            .add_observer(post::send)
            .add_observer(post::receive)
            .add_observer(post::take_back)
            .add_observer(travel::jump)
            .add_observer(orders::carry_out.run_if(has_authority))
            .add_observer(audit::note_checkpoint);

        app.add_plugins(TimePlugin)
            .insert_resource(Time::<Fixed>::from_hz(30.0))
            .track_input::<Walk>()
            .add_systems(Simulate, controls::walk);

        let rules = (
            travel::keep_journals,
            chat::recover,
            cart::drive,
            settler::ride,
            settler::haul,
            village::trade,
            audit::count,
        );
        app.add_systems(Update, rules.chain().run_if(has_authority).run_if(on_tick));
    }
}
