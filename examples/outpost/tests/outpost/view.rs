//! What a player sees, drawn into a buffer.

use bevy_ecs::{prelude::*, system::RunSystemOnce};
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};
use outpost::{
    game::{GamePlugin, Land, Player, Position, Roster, Said, Tile, with_rules},
    view::{Action, Scene, ViewPlugin},
};
use ratatui::prelude::{Buffer, Rect, Widget};

fn hosted() -> (TestGame, Peer) {
    let mut game = TestGame::new(1, |app| _ = app.add_plugins((GamePlugin, ViewPlugin)));
    let host = game.serve(with_rules(WorldSetup::host().login("ada")));
    game.run(3);
    (game, host)
}

fn screen(world: &mut World, width: u16, height: u16) -> String {
    let draw = move |scene: Scene| {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        scene.render(buffer.area, &mut buffer);
        buffer.content.iter().map(|cell| cell.symbol()).collect::<String>()
    };
    world.run_system_once(draw).unwrap()
}

#[test]
fn it_fits_a_screen_of_any_size() {
    let (mut game, host) = hosted();
    for is_help_open in [false, true] {
        for width in [0, 1, 2, 3, 11, 44, 63, 64, 65, 120, 401] {
            for height in [0, 1, 2, 3, 8, 15, 16, 23, 34, 130] {
                let screen = screen(&mut game[host], width, height);
                if width >= 44 && height >= 8 && is_help_open {
                    assert!(screen.contains("Help"), "{width}x{height}");
                } else if width >= 44 && height >= 8 {
                    let wanted = ["@", "ada", "✓ 1,000,000", "quit"];
                    assert!(wanted.iter().all(|text| screen.contains(text)), "{width}x{height}");
                }
            }
        }
        game[host].trigger(Action::ToggleHelp);
    }
}

#[test]
fn settlers_are_in_view_from_the_corners_of_every_chunk() {
    let (mut game, host) = hosted();
    let client = game.join("grace");
    game.run(4);
    for x in (0..=Land::WIDTH).step_by(24) {
        for y in (0..=Land::HEIGHT).step_by(24) {
            for player in game.all::<Player>(host) {
                game[host].entity_mut(player).insert(Position::from(Tile { x, y }));
            }
            game.run(8);
            for peer in [host, client] {
                assert!(screen(&mut game[peer], 80, 24).contains('☻'), "at {x}, {y}");
            }
        }
    }
}

#[test]
fn a_step_moves_a_clients_player_on_every_screen() {
    let (mut game, host) = hosted();
    let client = game.join("grace");
    game.run(4);
    let start = game[host].resource::<Land>().arrivals();
    game[client].trigger(Action::Step { east: 1, south: 0 });
    game.run(10);
    for peer in [host, client] {
        let world = &mut game[peer];
        let mut players = world.query::<(&Player, &Position)>();
        let (_, &at) = players.iter(world).find(|(player, _)| player.name == "grace").unwrap();
        assert_eq!(at.tile(), start.offset(1, 0));
        assert!(screen(world, 100, 30).contains("grace is here"));
    }
}

#[test]
fn a_name_from_a_careless_server_is_escaped() {
    let (mut game, host) = hosted();
    let ada = game.single::<Owned>(host);
    let name = "\x07\x1b[2J\u{202e}\u{9b}".repeat(100);
    game[host].get_mut::<Player>(ada).unwrap().name = name.clone();
    let client = game.join("grace");
    game[host].resource_mut::<Roster>().names[0] = name;
    game.run(4);
    for peer in [host, client] {
        let screen = screen(&mut game[peer], 120, 40);
        assert!(screen.contains(r"\u{7}\u{1b}[2J"));
        assert!(!screen.contains(|c: char| c.is_control() || c == '\u{202e}'));
    }
}

#[test]
fn chat_from_a_careless_server_is_escaped_cut_short_and_kept_to_its_rows() {
    let (mut game, host) = hosted();
    let client = game.join("grace");
    let text = format!("\x1b[2J\n\u{202e}{}END", "世界 x".repeat(5000));
    game.commands(host, |commands| {
        commands.send(To::Everyone, Said { name: "eve\x07".into(), text })
    });
    game.run(4);
    for peer in [host, client] {
        let shown = screen(&mut game[peer], 120, 40);
        assert!(shown.contains(r"eve\u{7}: \u{1b}[2J\n\u{202e}") && !shown.contains("END"));
        for (width, height) in [(120, 40), (44, 16), (3, 3), (1, 9), (0, 0)] {
            let shown = screen(&mut game[peer], width, height);
            assert!(!shown.contains(|c: char| c.is_control() || c == '\u{202e}'));
            assert!(width < 44 || shown.contains("✓ 1,000,000"));
        }
    }
}

#[test]
fn a_client_shows_the_whole_worlds_figures_and_its_own_visits() {
    let (mut game, host) = hosted();
    let client = game.join("grace");
    for _ in 0..2 {
        game.run(20);
        game[client].trigger(Action::Travel);
    }
    game.run(20);
    assert_eq!(game.all::<Player>(client).len(), 1);
    for (peer, visited) in [(host, "1 of 24 visited"), (client, "3 of 24 visited")] {
        let screen = screen(&mut game[peer], 120, 60);
        for wanted in ["2 online", "500 settlers", "✓ 1,000,000", "First visit to", visited] {
            assert!(screen.contains(wanted), "{wanted}");
        }
        assert!(!screen.contains("has left"));
    }
    game.commands(client, |commands| commands.close_world());
    game.run(6);
    assert!(screen(&mut game[host], 120, 60).contains("grace has left"));
}
