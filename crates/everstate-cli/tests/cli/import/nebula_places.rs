//! Where the game finds an entity that Nebula saved from the centre of its chunk.

use std::{any::Any, time::Duration};

use everstate::{
    Handle, Stateful,
    place::{Chunk, Container, Places, Pose},
    session::{ComponentId, Patch, Registry, Session, Settings, Sink, Status},
};
use serde_json::{Value, json};

use crate::{game::on_each_store, shell::Shell};

#[derive(Stateful, Default)]
struct Chest {
    #[persist]
    coins: u32,
}

/// Notes where entities appear.
#[derive(Default)]
struct Engine {
    count: u32,
    positions: Vec<[f32; 3]>,
}

impl Sink for Engine {
    fn reserve(&mut self) -> Handle {
        self.count += 1;
        Handle { index: self.count, generation: 0 }
    }

    fn exists(&self, _: Handle) -> bool {
        true
    }

    fn set_motion(&mut self, _: Handle, pose: Option<Pose>, _: Option<[f32; 3]>) {
        self.positions.extend(pose.map(|pose| pose.position));
    }

    fn patch(&mut self, _: Handle, _: Patch<'_>) {}
    fn remove(&mut self, _: Handle, _: ComponentId) {}
    fn create(&mut self, _: Handle, _: Box<dyn Any + Send>) {}
    fn vacate(&mut self, _: Handle) {}
    fn despawn(&mut self, _: Handle) {}
}

fn chunk() -> Container {
    Container::chunk(Chunk::new(1, 0, -2))
}

fn grid() -> Places {
    Places::default().chunks([64.0, f32::INFINITY, 64.0])
}

/// Runs a game that loads the chunk, and gives the position of each entity in it.
fn play(store: &str, places: Places) -> Vec<[f32; 3]> {
    let (mut registry, store) = (Registry::default(), store.to_owned());
    registry.register::<Chest>().unwrap();
    let settings = Settings::server().places(places).store(move || everstate_sql::open(&store));
    let (mut session, mut engine) = (Session::open(&registry, settings), Engine::default());
    let mut tick = |session: &mut Session| {
        session.wait_for_store();
        while session.receive(Duration::ZERO, &mut engine) {}
        session.tick(Duration::ZERO, &mut engine);
    };
    tick(&mut session);
    assert_eq!(session.status(), Status::Open);
    session.load_container(&chunk());
    assert!((0..100).any(|_| {
        tick(&mut session);
        session.has_container(&chunk())
    }));
    session.close(Duration::ZERO);
    assert!((0..100).any(|_| {
        tick(&mut session);
        session.status() == Status::Closed
    }));
    engine.positions
}

fn chest(key: &str, position: [f32; 3]) -> Value {
    json!({
        "key": key, "containerId": chunk().id(), "partId": chunk().part(), "position": position,
        "state": "AQEADABDaGVzdC5jb2lucwQAKQAAAA==",
    })
}

fn file_store(shell: &Shell) -> String {
    shell.path("world.db").display().to_string()
}

#[test]
fn an_entity_is_where_it_was_at_the_first_start_and_at_the_next() {
    let nebula = json!({"records": [chest("a", [0.0; 3]), chest("b", [-31.0, 2.0, 3.0])]});
    on_each_store(&nebula.to_string(), |shell, store| {
        shell.succeeds(&format!("verify {store}"));
        shell.succeeds(&format!(r#"set {store} b Chest.coins {{"hex":"07000000"}}"#));
        for _ in 0..2 {
            assert_eq!(play(store, grid()), [[96.0, 0.0, -96.0], [65.0, 2.0, -93.0]]);
        }
        let shown = shell.succeeds(&format!("show {store} b --json")).parse::<Value>().unwrap();
        assert_eq!(shown["state"], "AQEADABDaGVzdC5jb2lucwQABwAAAA==");
    });
}

#[test]
fn it_stays_so_through_an_export_and_a_backup_before_that_start() {
    let shell = Shell::with_world(&json!({"record": chest("a", [1.0, 2.0, 3.0])}).to_string());
    shell.succeeds("backup world.db backup.db");
    let copy = Shell::with_world(&shell.succeeds("export backup.db"));
    assert_eq!(play(&file_store(&copy), grid()), [[97.0, 2.0, -93.0]]);
}

#[test]
fn a_record_that_is_not_nebulas_is_from_the_corner() {
    let shell = Shell::with_world(&chest("a", [1.0, 2.0, 3.0]).to_string());
    let wrapped = Shell::with_world(&json!({"records": shell.export()}).to_string());
    for shell in [shell, wrapped] {
        assert_eq!(play(&file_store(&shell), grid()), [[65.0, 2.0, -125.0]]);
    }
}

#[test]
fn cargo_that_is_set_down_before_that_start_is_where_it_was() {
    let sack = json!({"key": "sack", "carrierKey": "cart", "position": [1, 0, 0]});
    let shell =
        Shell::with_world(&json!({"records": [chest("cart", [1.0, 2.0, 3.0]), sack]}).to_string());
    shell.succeeds("delete world.db cart");
    assert_eq!(play(&file_store(&shell), grid()), [[98.0, 2.0, -93.0]]);
}
