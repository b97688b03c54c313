//! Chat without the view: `--say`, and a line of output for each message that is received.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::run::Run;
use crate::{
    game::{MAX_CHAT_LENGTH, MAX_NAME_LENGTH, Notice, Said, Say},
    text::shortened,
};

/// What the player says once they are in the world.
#[derive(Resource)]
pub(super) struct Greeting(pub(super) String);

pub(super) fn greet(
    greeting: If<Res<Greeting>>,
    _player: Single<(), With<Owned>>,
    run: Res<Run>,
    mut commands: Commands,
) {
    if run.uptime().is_some() {
        let text = greeting.0.0.chars().take(MAX_CHAT_LENGTH).collect();
        commands.send(To::Server, Say { text });
        commands.remove_resource::<Greeting>();
    }
}

/// The first word keeps a script from taking a player's text for a line of another kind.
pub(super) fn print(said: On<FromServer<Said>>, mut run: ResMut<Run>) {
    if run.uptime().is_some() {
        let name = shortened(&said.message.name, MAX_NAME_LENGTH);
        run.print(format_args!("chat {name}: {}", said.message.shown()));
    }
}

pub(super) fn print_notice(notice: On<FromServer<Notice>>, mut run: ResMut<Run>) {
    if run.uptime().is_some() {
        run.print(format_args!("notice {}", shortened(&notice.message.text, MAX_CHAT_LENGTH)));
    }
}
