//! Takes over the terminal, reads its keys, draws the view on it, and gives it back.

use std::{collections::HashMap, env, io, thread, time::Duration};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use ratatui::{
    DefaultTerminal,
    buffer::Buffer,
    crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers},
    style::Color,
};

use super::run::{Ready, Run};
use crate::view::{Action, Chat, Scene, among_256};

pub(super) struct TerminalPlugin;

impl Plugin for TerminalPlugin {
    fn build(&self, app: &mut App) {
        app.add_observer(take_over)
            .add_systems(PreUpdate, read_keys.run_if(resource_exists::<Screen>))
            .add_systems(PostUpdate, draw.run_if(resource_exists::<Screen>).run_if(on_tick));
    }
}

/// The terminal, in raw mode and on its alternate screen until this is dropped or a thread panics.
#[derive(Resource)]
pub(super) struct Screen {
    terminal: DefaultTerminal,
    /// For a terminal that has only 256 colours, the substitute for each colour that has been drawn.
    stand_ins: Option<HashMap<Color, Color>>,
}

impl Drop for Screen {
    fn drop(&mut self) {
        // ratatui's panic hook has restored the terminal. Doing so again would move the cursor back over the
        // panic's message.
        if !thread::panicking() {
            let _ = ratatui::try_restore();
        }
    }
}

fn take_over(_: On<Ready>, mut run: ResMut<Run>, mut commands: Commands) {
    let has_all_colours =
        env::var("COLORTERM").is_ok_and(|term| term == "truecolor" || term == "24bit");
    let stand_ins = (!has_all_colours).then(HashMap::new);
    match ratatui::try_init() {
        Ok(terminal) => commands.insert_resource(Screen { terminal, stand_ins }),
        Err(error) => {
            let _ = ratatui::try_restore();
            run.fail(format!("cannot set up the terminal: {error}"));
        }
    }
}

fn read_keys(mut run: ResMut<Run>, mut commands: Commands) {
    let mut read = || -> io::Result<()> {
        while event::poll(Duration::ZERO)? {
            if let Some(key) = event::read()?.as_key_press_event() {
                commands.queue(move |world: &mut World| press(world, key));
            }
        }
        Ok(())
    };
    if let Err(error) = read() {
        run.fail(format!("cannot read from the terminal: {error}"));
    }
}

/// What a key means depends on those before it, so each is carried out before the next is looked at.
fn press(world: &mut World, key: KeyEvent) {
    let is_typing = world.resource::<Chat>().is_typing();
    match key.code {
        // In raw mode Ctrl-C is a key, and no signal.
        KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
            world.resource_mut::<Run>().stop();
        }
        KeyCode::Char(_) if key.modifiers == KeyModifiers::CONTROL => {}
        KeyCode::Char(character) if is_typing => world.trigger(Action::Type(character)),
        KeyCode::Char('q') => world.resource_mut::<Run>().stop(),
        code if let Some(action) = action(code) => world.trigger(action),
        _ => {}
    }
}

fn action(key: KeyCode) -> Option<Action> {
    Some(match key {
        KeyCode::Up | KeyCode::Char('w' | 'k') => Action::Step { east: 0, south: -1 },
        KeyCode::Down | KeyCode::Char('s' | 'j') => Action::Step { east: 0, south: 1 },
        KeyCode::Left | KeyCode::Char('a' | 'h') => Action::Step { east: -1, south: 0 },
        KeyCode::Right | KeyCode::Char('d' | 'l') => Action::Step { east: 1, south: 0 },
        KeyCode::Char('t' | ' ') => Action::Take,
        KeyCode::Char('g') => Action::Give,
        KeyCode::Char('v') => Action::Travel,
        KeyCode::Enter => Action::Enter,
        KeyCode::Backspace => Action::Erase,
        KeyCode::Char('?') => Action::ToggleHelp,
        KeyCode::Esc => Action::Cancel,
        _ => return None,
    })
}

fn draw(scene: Scene, mut screen: ResMut<Screen>, mut run: ResMut<Run>) {
    let Screen { terminal, stand_ins } = &mut *screen;
    let drawn = terminal.draw(|frame| {
        frame.render_widget(&scene, frame.area());
        if let Some(stand_ins) = stand_ins {
            reduce_colours(frame.buffer_mut(), stand_ins);
        }
    });
    if let Err(error) = drawn {
        run.fail(format!("cannot draw on the terminal: {error}"));
    }
}

fn reduce_colours(buffer: &mut Buffer, stand_ins: &mut HashMap<Color, Color>) {
    for colour in buffer.content.iter_mut().flat_map(|cell| [&mut cell.fg, &mut cell.bg]) {
        *colour = *stand_ins.entry(*colour).or_insert_with(|| among_256(*colour));
    }
}
