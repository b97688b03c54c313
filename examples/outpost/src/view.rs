//! What a player sees and does. It reads the same components on a host and on a client.

mod actions;
mod chat;
mod effects;
mod feed;
mod help;
mod map;
mod minimap;
mod outage;
mod palette;
mod panel;

use bevy_app::prelude::*;
use bevy_ecs::{prelude::*, system::SystemParam};
use everstate_bevy::prelude::*;
use ratatui::prelude::{Buffer, Constraint, Layout, Rect, Style, Widget};

pub use self::{actions::Action, chat::Chat, palette::among_256};
use self::{effects::Effects, feed::Feed, help::Help, outage::Outage};
use crate::game::{
    Audit, Cart, Chest, Journal, Land, Player, Position, Purse, Roster, Settler, Stash, Tile,
    VIEW_RANGE, Village,
};

const PANEL_WIDTH: u16 = 32;
/// Below this size the map has the screen to itself, above two lines of figures and keys.
const ROOM_FOR_PANEL: (u16, u16) = (64, 16);

/// Keeps what a [`Scene`] shows besides the game's state, and carries out each [`Action`].
#[derive(Debug)]
pub struct ViewPlugin;

impl Plugin for ViewPlugin {
    fn build(&self, app: &mut App) {
        app.add_plugins((chat::plugin, effects::plugin, feed::plugin, outage::plugin))
            .init_resource::<Help>()
            .add_observer(actions::act)
            .add_observer(help::toggle);
    }
}

type Placed<'w, 's, T> = Query<'w, 's, (Entity, &'static T, &'static Position, &'static Purse)>;

/// Everything on the screen. `&Scene` is a widget, which fits an area of any size.
#[derive(SystemParam)]
pub struct Scene<'w, 's> {
    everstate: Res<'w, Everstate>,
    land: Res<'w, Land>,
    audit: Res<'w, Audit>,
    roster: Res<'w, Roster>,
    chat: Res<'w, Chat>,
    outage: Option<Res<'w, Outage>>,
    effects: Res<'w, Effects>,
    feed: Res<'w, Feed>,
    help: Res<'w, Help>,
    me: Query<'w, 's, Entity, (With<Player>, With<Owned>)>,
    journal: Query<'w, 's, &'static Journal, With<Owned>>,
    players: Placed<'w, 's, Player>,
    settlers: Placed<'w, 's, Settler>,
    chests: Placed<'w, 's, Chest>,
    carts: Placed<'w, 's, Cart>,
    stashes: Query<'w, 's, (Entity, &'static Position), Stash>,
    villages: Query<'w, 's, (&'static Village, &'static Position)>,
    parents: Query<'w, 's, &'static ChildOf>,
    purses: Query<'w, 's, &'static Purse>,
}

impl Scene<'_, '_> {
    /// This process's player, once the server has loaded them.
    fn me(&self) -> Option<(Entity, &Player, &Position, &Purse)> {
        self.players.get(self.me.single().ok()?).ok()
    }

    fn focus(&self) -> Tile {
        self.me().map_or(self.land.arrivals(), |(_, _, at, _)| at.tile())
    }

    /// Returns a test of whether this process knows what is on a tile. A host has the whole world, and a client
    /// its surroundings.
    fn sight(&self) -> impl Fn(Tile) -> bool + use<> {
        let (has_all, focus) = (self.everstate.role() != Some(Role::Client), self.focus());
        move |tile| has_all || focus.distance(tile) <= VIEW_RANGE
    }

    fn stash_in_reach(&self) -> Option<Entity> {
        actions::nearest_in_reach(*self.me()?.2, self.stashes)
    }
}

impl Widget for &Scene<'_, '_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        buffer.set_style(area, Style::new().fg(palette::TEXT).bg(palette::PANEL));
        let [main, keys] = area.layout(&Layout::vertical([Constraint::Fill(1), 1.into()]));
        let map_area = if area.width >= ROOM_FOR_PANEL.0 && area.height >= ROOM_FOR_PANEL.1 {
            let [left, right] =
                main.layout(&Layout::horizontal([Constraint::Fill(1), PANEL_WIDTH.into()]));
            panel::draw(self, right, buffer);
            left
        } else {
            let [above, below] = main.layout(&Layout::vertical([Constraint::Fill(1), 1.into()]));
            panel::one_line(self).render(below, buffer);
            above
        };
        map::draw(self, map_area, buffer);
        self.chat.draw(map_area, buffer);
        if let Some(outage) = &self.outage {
            outage.draw(map_area, buffer);
        }
        help::keys(self.chat.is_typing()).render(keys, buffer);
        if self.help.is_open {
            help::draw(self, main, buffer);
        }
    }
}
