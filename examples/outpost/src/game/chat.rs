//! Chat: a player asks the server to say something, and the server tells everyone who said it.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Player, player::Voice, post::Pay};
use crate::text;

/// The most characters in a line of chat. The server cuts off the rest.
pub const MAX_CHAT_LENGTH: usize = 200;
/// A player can say this many lines at once.
pub const CHAT_BURST: u32 = 5;
/// After that burst, a player can say one line in this many ticks.
const TICKS_PER_LINE: u32 = 30;

/// From a player to the server. The reply is whether it was passed on.
#[derive(Value, NetMessage, Debug, Clone, PartialEq, Eq)]
#[net(reply = bool)]
pub struct Say {
    /// Any text at all.
    pub text: String,
}

/// From the server to every player, however far away.
#[derive(Value, NetMessage, Debug, Clone, PartialEq, Eq)]
pub struct Said {
    /// The speaker, by name, since a client may not have their entity.
    pub name: String,
    /// Their words, which are not safe to show as they are.
    pub text: String,
}

impl Said {
    /// Returns the text, safe to show and of a bounded length whatever the server has sent.
    pub fn shown(&self) -> String {
        text::shortened(&self.text, MAX_CHAT_LENGTH)
    }
}

/// The name comes from the connection, so nobody can speak as someone else.
pub(super) fn relay(
    say: On<FromClient<Say>>,
    mut speakers: Query<(Entity, &Owner, &Player, &mut Voice)>,
    mut commands: Commands,
) {
    let text: String = say.message.text.trim().chars().take(MAX_CHAT_LENGTH).collect();
    if let Some((entity, _, player, mut voice)) =
        speakers.iter_mut().find(|(_, owner, ..)| owner.0 == say.client)
        && voice.debt + TICKS_PER_LINE <= CHAT_BURST * TICKS_PER_LINE
        && !text.is_empty()
    {
        voice.debt += TICKS_PER_LINE;
        match text.split_once(char::is_whitespace).unwrap_or((&text, "")) {
            (word, words) if word.eq_ignore_ascii_case("/pay") => {
                commands.trigger(Pay { entity, words: words.to_owned() })
            }
            _ => commands.send(To::Everyone, Said { name: player.name.clone(), text }),
        }
        commands.reply(say.reply_to, true);
    } else {
        commands.reply(say.reply_to, false);
    }
}

pub(super) fn recover(voices: Query<&mut Voice>) {
    for mut voice in voices {
        voice.debt = voice.debt.saturating_sub(1);
    }
}
