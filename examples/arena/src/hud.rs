//! A player's keys, pockets and score.

#![allow(clippy::type_complexity, reason = "as in most of Bevy's queries")]

use bevy::{clipboard::Clipboard, prelude::*};
use everstate_bevy::prelude::*;

use crate::{rules::*, view::*};

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(Status::Open), add_hud)
        .add_systems(ReadInput, read_controls)
        .add_systems(Update, (show_pockets, show_scores, use_keys).run_if(has_player));
}

fn read_controls(
    (keys, mouse): (Res<ButtonInput<KeyCode>>, Res<ButtonInput<MouseButton>>),
    window: Single<&Window>,
    camera: Single<(&Camera, &GlobalTransform)>,
    mut controls: ResMut<LocalInput<Controls>>,
) {
    let axis = |more, less| f32::from(keys.pressed(more)) - f32::from(keys.pressed(less));
    controls.walk = vec2(axis(KeyCode::KeyD, KeyCode::KeyA), axis(KeyCode::KeyW, KeyCode::KeyS));
    let (camera, place) = *camera;
    let pointed = |cursor| camera.viewport_to_world_2d(place, cursor).ok();
    controls.aim = window.cursor_position().and_then(pointed).unwrap_or(controls.aim);
    // A click can begin and end between two frames.
    controls.fire.set(mouse.pressed(MouseButton::Left) || mouse.just_pressed(MouseButton::Left));
    controls.drop.set(keys.just_pressed(KeyCode::KeyQ));
    controls.cycle.set(keys.just_pressed(KeyCode::KeyE));
}

fn use_keys(
    keys: Res<ButtonInput<KeyCode>>,
    everstate: Res<Everstate>,
    mut clipboard: ResMut<Clipboard>,
    mut commands: Commands,
) {
    if keys.just_pressed(KeyCode::Escape) {
        commands.close_world();
    }
    if let Some((address, fingerprint)) = everstate.address().zip(everstate.fingerprint())
        && keys.just_pressed(KeyCode::KeyC)
        && let Err(error) = clipboard.set_text(format!("{address}#{fingerprint}"))
    {
        warn!("the invitation cannot be copied: {error}");
    }
}

/// A square of the HUD, which shows the gem with this number.
#[derive(Component)]
struct Pocket(usize);

#[derive(Component)]
struct Scores;

fn add_hud(everstate: Res<Everstate>, mut commands: Commands) {
    let strip = |top, bottom| {
        let (position_type, align_items) = (PositionType::Absolute, AlignItems::Center);
        let node = Node { position_type, align_items, top, bottom, ..rounded(56, 18) };
        (Node { width: percent(100), column_gap: px(8), ..node }, DespawnOnExit(Status::Open))
    };
    let top = children![label("ARENA", 28.0, ACCENT), gap(), (Scores, label("", 18.0, DIM))];
    commands.spawn((strip(px(0), auto()), top));
    let sharing = everstate.address().map_or("", |_| "C copy the invitation   ");
    let help = format!("WASD walk   Click shoot   Q drop   E next gem   {sharing}Esc leave");
    commands.spawn(strip(auto(), px(0))).with_children(|strip| {
        for index in 0..POCKETS {
            let edge = BorderColor::all(if index == 0 { Color::WHITE } else { LINE });
            strip.spawn((Pocket(index), Node { border: px(3).all(), ..rounded(16, 16) }, edge));
        }
        strip.spawn(gap());
        strip.spawn(label(help, 14.0, DIM));
    });
}

fn show_pockets(
    hero: Single<Option<&Pockets>, (With<Hero>, With<Owned>)>,
    gems: Query<&Gem>,
    squares: Query<(&Pocket, &mut BackgroundColor)>,
    mut commands: Commands,
) {
    let carried = hero.iter().flat_map(|pockets| gems.iter_many(pockets.iter()).flatten());
    let colors = Vec::from_iter(carried.map(|gem| gem.0));
    for (Pocket(index), mut background) in squares {
        background.set_if_neq(BackgroundColor(colors.get(*index).copied().unwrap_or(PANEL)));
    }
    commands.insert_resource(SaveLabel::new(format!("{} of {POCKETS} gems", colors.len())));
}

fn show_scores(
    heroes: Query<(&Hero, Has<Owned>)>,
    everstate: Res<Everstate>,
    mut text: Single<&mut Text, With<Scores>>,
) {
    let hits: u32 = heroes.iter().filter(|(_, is_own)| *is_own).map(|(hero, _)| hero.hits).sum();
    let link = match (everstate.role(), everstate.link_stats(ClientId::LOCAL)) {
        (Some(Role::Client), _) if !everstate.is_connected() => "   reconnecting".into(),
        (Some(Role::Client), Some(stats)) => format!("   {} ms", stats.round_trip.as_millis()),
        _ => String::new(),
    };
    text.set_if_neq(Text(format!("{} playing   your hits: {hits}{link}", heroes.count())));
}
