//! `everstate accounts`, on worlds that players have joined.

use std::time::Duration;

use everstate::{
    account::PlayerKey,
    session::{Event, Registry, Session, Settings},
    testing::Network,
};
use serde_json::Value;

use crate::{shell::Shell, world_file::chests::NoEngine};

/// Runs a server until each of these has been let in or refused, and gives the names of the first kind.
fn join(shell: &Shell, source: &str, visitors: &[(&str, u8)]) -> Vec<String> {
    let (path, registry, network) =
        (shell.path(source), Registry::<()>::default(), Network::new(1));
    let settings = match source.ends_with(".world") {
        true => Settings::server().file(path),
        false => Settings::server().store(move || everstate_sql::open(path.to_str().unwrap())),
    };
    let mut server = Session::open(&registry, settings);
    server.listen(Box::new(network.listen()));
    let mut clients = Vec::from_iter(visitors.iter().map(|&(name, key)| {
        let network = network.clone();
        let settings = Settings::client(move || Box::new(network.connect())).login(name);
        Session::open(&registry, settings.player_key(PlayerKey::from_bytes([key; 32])))
    }));
    let mut admitted = Vec::new();
    for step in 0..20 {
        network.advance(Duration::from_millis(30));
        if step == 15 {
            server.close(network.now());
        }
        for session in clients.iter_mut().chain([&mut server]) {
            session.wait_for_store();
            while session.receive(network.now(), &mut NoEngine) {}
            session.tick(network.now(), &mut NoEngine);
        }
        while let Some(event) = server.poll_event() {
            if let Event::ClientConnected { account, .. } = event {
                admitted.push(account);
            }
        }
    }
    admitted
}

#[test]
fn names_are_listed_and_one_that_is_reset_goes_to_the_next_key() {
    let shell = Shell::new();
    for source in ["world.db", "slot.world"] {
        assert_eq!(join(&shell, source, &[("bo\x1b[2J", 1), ("ada", 1)]).len(), 2);
        let table = shell.succeeds(&format!("accounts {source}"));
        let names = Vec::from_iter(table.lines().filter_map(|line| line.split(' ').next()));
        assert_eq!(names, ["NAME", "ada", "bo\\u{1b}[2J"]);
        let lines = shell.succeeds(&format!("accounts {source} --json"));
        let ada: Value = lines.lines().next().unwrap().parse().unwrap();
        assert!(ada["name"] == "ada" && table.contains(ada["publicKey"].as_str().unwrap()));
        assert!(ada["since"].as_i64() > Some(0));

        assert_eq!(join(&shell, source, &[("ada", 2)]), [""; 0]);
        shell.fails(
            &format!("accounts {source} --reset Ada"),
            1,
            "no account has the name \"Ada\"",
        );
        shell.run(&format!("accounts {source} --reset ada"), 0);
        assert_eq!(join(&shell, source, &[("bo\x1b[2J", 2), ("ada", 2)]), ["ada"]);
    }
}

#[test]
fn accounts_go_with_every_copy_and_are_no_entities() {
    let shell = Shell::with_world(r#"{"key":"player:ada","owned":true}"#);
    join(&shell, "world.db", &[("ada", 1)]);
    shell.succeeds("backup world.db backup.db");
    shell.succeeds("export world.db -o lines");
    shell.succeeds("import imported.db lines");
    for copy in ["backup.db", "imported.db"] {
        assert_eq!(join(&shell, copy, &[("ada", 2)]), [""; 0]);
        assert!(shell.succeeds(&format!("verify {copy}")).starts_with("ok"));
        assert_eq!(shell.succeeds(&format!("list {copy} --json")).lines().count(), 1);
        let stats: Value = shell.succeeds(&format!("stats {copy} --json")).parse().unwrap();
        assert_eq!(stats["records"], 1);
    }
}
