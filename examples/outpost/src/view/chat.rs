//! What players have said lately, over the foot of the map, and the line that is being typed.

use std::collections::VecDeque;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use ratatui::prelude::{Buffer, Line, Rect, Span, Style, Stylize, Widget};

use super::{
    Action,
    palette::{self, BAD, GOLD, PANEL, TEXT},
};
use crate::{
    game::{MAX_CHAT_LENGTH, Notice, Said, Say},
    text,
};

const CAPACITY: usize = 6;
/// How many ticks a line is shown for.
const LIFETIME: u32 = 900;

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Chat>()
        .add_observer(edit)
        .add_observer(hear)
        .add_observer(show_notice)
        .add_observer(note_refusal)
        .add_systems(Update, age.run_if(on_tick));
}

/// The chat, as this player has it.
#[derive(Resource, Default, Debug)]
pub struct Chat {
    /// The lines, oldest first, each with the ticks that it has left.
    lines: VecDeque<(Line<'static>, u32)>,
    draft: Option<String>,
}

impl Chat {
    /// Whether keys are text for now, and not commands.
    pub fn is_typing(&self) -> bool {
        self.draft.is_some()
    }

    fn push(&mut self, line: Line<'static>) {
        if self.lines.len() == CAPACITY {
            self.lines.pop_front();
        }
        self.lines.push_back((line, LIFETIME));
    }

    /// Draws the latest rows, in half of the area at most.
    pub(super) fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let draft =
            self.draft.as_deref().map(|text| "Say: ".fg(GOLD) + text.fg(TEXT) + "▏".fg(GOLD));
        let lines = self.lines.iter().map(|(line, _)| line).chain(&draft);
        let rows: Vec<_> = lines.flat_map(|line| wrapped(line, area.width.into())).collect();
        let row_areas = area.rows().rev().take(area.height.div_ceil(2).into());
        for (row, row_area) in rows.iter().rev().zip(row_areas) {
            row.render(row_area, buffer);
        }
    }
}

/// Wraps a line. Continuation rows are indented, so that they cannot pass for another player's line.
fn wrapped<'a>(line: &'a Line, width: usize) -> Vec<Line<'a>> {
    let (mut rows, mut row, mut used) = (Vec::new(), Line::default(), 0);
    for grapheme in line.styled_graphemes(Style::new().not_bold().bg(PANEL)) {
        let span = Span::styled(grapheme.symbol, grapheme.style);
        if used + span.width() > width {
            rows.push(row);
            (row, used) = ("  ".bg(PANEL).into(), 2);
        }
        used += span.width();
        row.push_span(span);
    }
    rows.push(row);
    rows
}

fn edit(action: On<Action>, mut chat: ResMut<Chat>, mut commands: Commands) {
    match (*action, &mut chat.draft) {
        (Action::Enter, draft @ None) => *draft = Some(String::new()),
        (Action::Enter, draft) => {
            if let Some(text) = draft.take().filter(|text| !text.trim().is_empty()) {
                commands.send(To::Server, Say { text });
            }
        }
        (Action::Type(character), Some(draft))
            if !text::is_unsafe(character) && draft.chars().count() < MAX_CHAT_LENGTH =>
        {
            draft.push(character);
        }
        (Action::Erase, Some(draft)) => _ = draft.pop(),
        (Action::Cancel, draft) => *draft = None,
        _ => {}
    }
}

fn hear(said: On<FromServer<Said>>, mut chat: ResMut<Chat>) {
    let said = &said.message;
    chat.push(palette::name(&said.name) + format!(": {}", said.shown()).fg(TEXT));
}

fn show_notice(notice: On<FromServer<Notice>>, mut chat: ResMut<Chat>) {
    chat.push(text::shortened(&notice.message.text, MAX_CHAT_LENGTH).fg(GOLD).into());
}

fn note_refusal(replied: On<Replied<Say>>, mut chat: ResMut<Chat>) {
    match replied.result {
        Ok(true) => {}
        Ok(false) => chat.push("Not sent: wait a second between lines".fg(BAD).into()),
        Err(_) => chat.push("Not sent: the server has not answered".fg(BAD).into()),
    }
}

fn age(mut chat: ResMut<Chat>) {
    chat.lines.retain_mut(|(_, ticks_left)| {
        *ticks_left -= 1;
        *ticks_left > 0
    });
}
