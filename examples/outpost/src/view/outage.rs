//! The banner that says that the world on the screen is standing still, and why.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::{DisconnectReason, prelude::*};
use ratatui::{
    prelude::{Buffer, Line, Rect, Stylize, Widget},
    widgets::{Clear, Paragraph},
};

use super::palette::{BAD, PANEL};

pub(super) fn plugin(app: &mut App) {
    app.add_observer(|lost: On<ConnectionLost>, mut commands: Commands| {
        commands.insert_resource(Outage(lost.reason.clone()));
    })
    .add_observer(|_: On<Reconnected>, mut commands: Commands| {
        commands.remove_resource::<Outage>();
    });
}

/// A resource that exists only while this client is trying to reconnect.
#[derive(Resource)]
pub(super) struct Outage(DisconnectReason);

impl Outage {
    pub(super) fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let area = Rect { height: area.height.min(2), ..area };
        Clear.render(area, buffer);
        let lines = vec![Line::from("Reconnecting…".bold()), Line::raw(self.0.text())];
        Paragraph::new(lines).centered().fg(PANEL).bg(BAD).render(area, buffer);
    }
}
