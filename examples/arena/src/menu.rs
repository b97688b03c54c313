//! The menu: save slots, hosting and joining.

#![allow(clippy::unit_arg, reason = "each button's action is one expression")]

use std::time::Duration;

use bevy::{
    input_focus::tab_navigation::{TabGroup, TabIndex, TabNavigationPlugin},
    picking::hover::Hovered,
    prelude::*,
    text::{EditableText, TextCursorStyle},
    ui_widgets::{Activate, Button, TextInput},
};
use everstate_bevy::{file, prelude::*};

use crate::{address, view::*};

const IS_BROWSER: bool = cfg!(target_family = "wasm");

pub fn plugin(app: &mut App) {
    let is_stale = in_state(Status::Closed).and_then(resource_changed::<Notice>);
    app.add_plugins(TabNavigationPlugin)
        .init_resource::<Notice>()
        .add_systems(Startup, join)
        .add_systems(Update, (show.run_if(is_stale), highlight))
        .add_systems(OnEnter(Status::Opening), show_waiting)
        .add_observer(|on: On<WorldClosed>, mut notice: ResMut<Notice>| notice.tell(&on.error))
        .add_observer(|on: On<FileFailed>, mut notice: ResMut<Notice>| {
            notice.tell(&Some(&on.error))
        })
        .add_observer(|_: On<FileUploaded>, mut notice: ResMut<Notice>| notice.0.clear());
}

/// The last game that the player has asked to join, as `HOST:PORT#FINGERPRINT`.
#[derive(Resource)]
pub struct Invitation(pub Option<String>);

/// What has gone wrong. The menu is drawn anew whenever this is written.
#[derive(Resource, Default)]
struct Notice(String);

impl Notice {
    fn tell(&mut self, error: &Option<impl ToString>) {
        self.0 = error.as_ref().map(ToString::to_string).unwrap_or_default();
    }
}

#[derive(Component)]
#[require(TabGroup)]
struct Menu;

fn join(invitation: Res<Invitation>, mut notice: ResMut<Notice>, mut commands: Commands) {
    let Some(invitation) = invitation.0.as_deref().map(str::trim) else { return };
    // A server with a certificate from an authority needs no fingerprint.
    let (address, trust) = match invitation.split_once('#') {
        Some((address, pin)) => (address, pin.parse::<Fingerprint>().map(Trust::from)),
        None => (invitation, Ok(Trust::public_roots())),
    };
    let setup = |trust| WorldSetup::client(address, trust).reconnect_for(Duration::from_secs(30));
    notice.tell(&trust.map(|trust| commands.open_world(setup(trust))).err());
}

fn show(
    old: Query<Entity, With<Menu>>,
    (notice, invitation): (Res<Notice>, Res<Invitation>),
    mut commands: Commands,
) {
    old.iter().for_each(|menu| commands.entity(menu).despawn());
    let (flex_direction, margin) = (FlexDirection::Column, auto().all());
    let column = Node { flex_direction, margin, row_gap: px(12), width: px(720), ..default() };
    commands.spawn((Menu, column, DespawnOnExit(Status::Closed))).with_children(|menu| {
        let tall = |height| Node { height: px(height), ..default() };
        menu.spawn(label("ARENA", 64.0, ACCENT));
        menu.spawn((label("Everything stays where you left it.", 18.0, DIM), tall(42)));
        for number in 1..=3 {
            menu.spawn(row()).with_children(|row| slot(row, number));
        }
        let text = EditableText::new(invitation.0.as_deref().unwrap_or_default());
        menu.spawn(row()).with_children(|row| invitation_field(row, text));
        menu.spawn((label(&notice.0, 15.0, Color::srgb(1.0, 0.5, 0.45)), tall(60)));
    });
}

fn invitation_field(row: &mut ChildSpawnerCommands, text: EditableText) {
    let field = Node { flex_grow: 1.0, min_width: px(0), ..rounded(9, 9) };
    let cursor = TextCursorStyle { color: ACCENT, ..default() };
    let looks = (TextLayout::no_wrap(), TextFont::from_font_size(16.0), BackgroundColor(SHADOW));
    row.spawn(label("Invitation", 18.0, DIM));
    row.spawn((TextInput, text, field, cursor, looks, TabIndex(0)));
    let accept = |_: On<Activate>, text: Single<&EditableText>, mut commands: Commands| {
        commands.insert_resource(Invitation(Some(text.value().to_string())));
        commands.run_system_cached(join);
    };
    row.spawn(button("Join")).observe(accept);
}

fn slot(row: &mut ChildSpawnerCommands, number: u8) {
    // All of a site's games share one storage, so the folder has the game's name.
    let path = format!("arena/slot-{number}.world");
    let saved = WorldFile::open(&path).map(|file| file.header().metadata.clone());
    row.spawn(label(format!("Slot {number}"), 22.0, Color::WHITE));
    row.spawn((label(saved.as_deref().unwrap_or("New world"), 16.0, DIM), gap()));
    let mut add = |name: &str, act: fn(&str, &mut Commands) -> Result<(), file::FileError>| {
        let path = path.clone();
        let run = move |_: On<Activate>, mut notice: ResMut<Notice>, mut commands: Commands| {
            notice.tell(&act(&path, &mut commands).err());
        };
        row.spawn(button(name)).observe(run);
    };
    if saved.is_ok() {
        add("Erase", |path, _| file::remove(path));
    }
    if IS_BROWSER && saved.is_ok() {
        add("Download", |path, _| file::download(path));
    }
    match IS_BROWSER {
        true => add("Upload", |path, commands| Ok(commands.upload_world(path))),
        false => add("Host", |path, commands| {
            Ok(commands.open_world(WorldSetup::host().file(path).listen(address()).browsers()))
        }),
    }
    add("Play", |path, commands| Ok(commands.open_world(WorldSetup::host().file(path))));
}

fn show_waiting(mut commands: Commands) {
    let middle = Node { margin: auto().all(), ..default() };
    commands.spawn((label("Opening the world", 24.0, DIM), middle, DespawnOnExit(Status::Opening)));
}

fn row() -> impl Bundle {
    let node = Node { align_items: AlignItems::Center, column_gap: px(12), ..rounded(18, 12) };
    (node, BackgroundColor(PANEL))
}

fn button(name: &str) -> impl Bundle + use<> {
    let text = label(name.to_owned(), 18.0, Color::WHITE);
    (Button, Hovered::default(), TabIndex(0), rounded(16, 8), children![text])
}

fn highlight(buttons: Query<(&Hovered, &mut BackgroundColor), With<Button>>) {
    for (hovered, mut color) in buttons {
        color.set_if_neq(BackgroundColor(if hovered.get() { ACCENT.darker(0.25) } else { LINE }));
    }
}
