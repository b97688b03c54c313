//! What the world looks like. A server has none of this.

use std::f32::consts::FRAC_PI_4;

use bevy::{camera::ScalingMode, ecs::system::SystemParam, prelude::*};
use everstate_bevy::prelude::*;

use crate::rules::*;

pub const ACCENT: Color = Color::srgb(0.35, 0.78, 0.96);
pub const DIM: Color = Color::srgb(0.56, 0.62, 0.74);
pub const LINE: Color = Color::srgb(0.18, 0.22, 0.33);
pub const PANEL: Color = Color::srgb(0.1, 0.125, 0.19);
pub const SHADOW: Color = Color::srgba(0.0, 0.0, 0.02, 0.4);

pub fn plugin(app: &mut App) {
    app.insert_resource(ClearColor(Color::srgb(0.05, 0.06, 0.1)))
        .add_systems(Startup, add_camera)
        .add_systems(OnEnter(Status::Open), draw_floor)
        .add_systems(Update, (hide_carried_gems, fade))
        .add_observer(dress)
        .add_observer(draw_shot);
}

pub fn label<T: Into<String>>(text: T, size: f32, color: Color) -> impl Bundle + use<T> {
    (Text::new(text), TextFont::from_font_size(size), TextColor(color))
}

/// A node with round corners, and this much padding.
pub fn rounded(x: i32, y: i32) -> Node {
    let border_radius = BorderRadius::all(px(8));
    Node { padding: UiRect::axes(px(x), px(y)), border_radius, ..default() }
}

/// A node that takes the room which its row has left.
pub fn gap() -> Node {
    Node { flex_grow: 1.0, ..default() }
}

#[derive(SystemParam)]
struct Painter<'w> {
    meshes: ResMut<'w, Assets<Mesh>>,
    materials: ResMut<'w, Assets<ColorMaterial>>,
}

impl Painter<'_> {
    fn shape(&mut self, mesh: Mesh, color: Color, place: Vec3) -> impl Bundle + use<> {
        let (mesh, material) = (self.meshes.add(mesh), self.materials.add(color));
        (Mesh2d(mesh), MeshMaterial2d(material), Transform::from_translation(place))
    }

    fn disc(&mut self, radius: f32, color: Color, place: Vec3) -> impl Bundle + use<> {
        self.shape(Circle::new(radius).mesh().resolution(64).build(), color, place)
    }
}

fn bar(size: Vec2, color: Color, place: Vec3, angle: f32) -> impl Bundle {
    let turn = Quat::from_rotation_z(angle);
    (Sprite::from_color(color, size), Transform::from_translation(place).with_rotation(turn))
}

fn layer(z: i8) -> Vec3 {
    Vec3::Z * f32::from(z)
}

fn add_camera(mut commands: Commands) {
    let mut projection = OrthographicProjection::default_2d();
    projection.scaling_mode = ScalingMode::AutoMin { min_width: 1280.0, min_height: 720.0 };
    commands.spawn((Camera2d, Projection::from(projection)));
}

fn draw_floor(mut painter: Painter, mut commands: Commands) {
    let root = (Transform::from_translation(layer(-20)), Visibility::default());
    commands.spawn((root, DespawnOnExit(Status::Open))).with_children(|floor| {
        floor.spawn(bar(FLOOR * 2.0 + 20.0, ACCENT.with_alpha(0.04), layer(0), 0.0));
        floor.spawn(bar(FLOOR * 2.0 + 6.0, ACCENT.darker(0.3), layer(1), 0.0));
        floor.spawn(bar(FLOOR * 2.0, PANEL, layer(2), 0.0));
        for (x, y) in (-14..=14).flat_map(|x| (0..14).map(move |y| (x, y))) {
            let place = vec3(x as f32 * 40.0, y as f32 * 40.0 - 260.0, 3.0);
            let color = PANEL.mix(&LINE, if (x + y) % 2 == 0 { 0.14 } else { 0.26 });
            floor.spawn(bar(Vec2::splat(38.0), color, place, 0.0));
        }
        let ring = Annulus::new(88.0, 91.0).mesh().resolution(96).build();
        floor.spawn(painter.shape(ring, ACCENT.with_alpha(0.12), layer(4)));
        for pillar in PILLARS {
            floor.spawn(painter.disc(PILLAR_RADIUS + 6.0, SHADOW, pillar.extend(5.0)));
            floor.spawn(painter.disc(PILLAR_RADIUS, ACCENT.darker(0.3), pillar.extend(6.0)));
            floor.spawn(painter.disc(PILLAR_RADIUS - 3.0, LINE, pillar.extend(7.0)));
            floor.spawn(painter.disc(PILLAR_RADIUS - 14.0, PANEL, pillar.extend(8.0)));
        }
    });
}

/// Gives each of the world's entities its looks, as children that are neither saved nor sent.
fn dress(
    on: On<StartClient>,
    kinds: Query<AnyOf<(&Hero, &Gem, &Crate)>>,
    mut painter: Painter,
    mut commands: Commands,
) {
    let Ok((hero, gem, _)) = kinds.get(on.entity) else { return };
    let root = (Visibility::default(), DespawnOnExit(Status::Open));
    commands.entity(on.entity).insert(root).with_children(|looks| {
        if let Some(&Hero { color, .. }) = hero {
            looks.spawn(painter.disc(HERO_RADIUS + 9.0, color.with_alpha(0.1), layer(10)));
            looks.spawn(bar(vec2(24.0, 9.0), Color::WHITE, vec3(HERO_RADIUS, 0.0, 11.0), 0.0));
            looks.spawn(painter.disc(HERO_RADIUS, color, layer(12)));
            looks.spawn(painter.disc(HERO_RADIUS - 8.0, color.darker(0.22), layer(13)));
        } else if let Some(&Gem(color)) = gem {
            let facet = Triangle2d::new(vec2(0.0, 13.0), vec2(-9.5, 0.0), Vec2::ZERO);
            looks.spawn(painter.disc(19.0, color.with_alpha(0.06), layer(1)));
            looks.spawn(painter.shape(Rhombus::new(19.0, 26.0).into(), color, layer(2)));
            looks.spawn(painter.shape(facet.into(), color.lighter(0.13), layer(3)));
        } else {
            let (wood, side) = (Color::srgb(0.8, 0.57, 0.32), Vec2::splat(CRATE_SIDE));
            looks.spawn(bar(side + 8.0, SHADOW, layer(4), 0.0));
            looks.spawn(bar(side, wood, layer(5), 0.0));
            looks.spawn(bar(side - 10.0, wood.darker(0.2), layer(6), 0.0));
            for angle in [FRAC_PI_4, -FRAC_PI_4] {
                looks.spawn(bar(vec2(CRATE_SIDE + 6.0, 5.0), wood, layer(7), angle));
            }
        }
    });
}

fn hide_carried_gems(gems: Query<(&mut Visibility, Has<CarriedBy>), With<Gem>>) {
    for (mut visibility, is_carried) in gems {
        visibility.set_if_neq(if is_carried { Visibility::Hidden } else { Visibility::Inherited });
    }
}

#[derive(Component)]
struct Fading(Timer);

fn draw_shot(on: On<FromServer<Shot>>, mut commands: Commands) {
    let Shot { from, to, color } = on.message;
    let (line, middle) = (to - from, from.midpoint(to).extend(9.0));
    for piece in [
        bar(vec2(line.length(), 5.0), color, middle, line.to_angle()),
        bar(vec2(line.length(), 1.5), Color::WHITE, middle + Vec3::Z, line.to_angle()),
        bar(Vec2::splat(13.0), Color::WHITE, to.extend(15.0), line.to_angle() + FRAC_PI_4),
    ] {
        commands.spawn((piece, Fading(Timer::from_seconds(0.4, TimerMode::Once))));
    }
}

fn fade(all: Query<(Entity, &mut Fading, &mut Sprite)>, time: Res<Time>, mut commands: Commands) {
    for (entity, mut fading, mut sprite) in all {
        sprite.color.set_alpha(fading.0.fraction_remaining());
        if fading.0.tick(time.delta()).is_finished() {
            commands.entity(entity).despawn();
        }
    }
}
