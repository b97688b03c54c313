//! `/metrics`, `/healthz` and `/readyz`, over real sockets.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    time::Duration,
};

use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Look, chest, game, game_with,
    land::{Roam, chunk},
    log,
    site::{Site, game_on_land},
};

/// The status and the body of the answer to a request line.
fn ask(address: SocketAddr, line: &str) -> (u16, String) {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "{line} HTTP/1.1\r\nHost: game\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

/// Steps until a metric's value passes a test.
#[track_caller]
fn reach(game: &mut TestGame, server: Peer, name: &str, is_reached: impl Fn(f64) -> bool) {
    let address = game.everstate(server).metrics_address().unwrap();
    game.until(|_| {
        std::thread::sleep(Duration::from_millis(5));
        let text = ask(address, "GET /metrics").1;
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("everstate_{name} ")));
        is_reached(value.unwrap().parse().unwrap())
    });
}

#[test]
fn a_worker_reports_what_it_does_on_loopback() {
    let mut game = game_on_land(1, |_| {});
    let site = Site::in_memory(&game);
    let server = game.serve(site.worker("a").metrics("0"));
    let (address, client) = (game.everstate(server).metrics_address().unwrap(), game.join("alice"));
    assert!(address.ip().is_loopback());
    game.pin(server, chunk(0));
    game[server].spawn((chest(1), Persistent, Replicated));
    for (name, value) in [
        ("clients", 1.0),
        ("leases", 2.0),
        ("workers", 1.0),
        ("ready", 1.0),
        ("rollbacks_total", 0.0),
    ] {
        reach(&mut game, server, name, |found| found == value);
    }
    for name in ["commits_total", "sent_bytes_total", "received_bytes_total", "tick_seconds_count"]
    {
        reach(&mut game, server, name, |found| found > 0.0);
    }

    site.faults("a").set_failing(true);
    game[server].spawn(Persistent);
    reach(&mut game, server, "failed_commits_total", |found| found > 0.0);
    reach(&mut game, server, "unsaved_age_seconds", |found| found > 1.0);
    site.faults("a").set_failing(false);
    game.close(client);
    reach(&mut game, server, "clients", |found| found == 0.0);
    reach(&mut game, server, "sent_bytes_total", |found| found > 0.0);
}

#[test]
fn a_server_is_ready_only_while_its_world_is_open_and_healthy_throughout() {
    let mut game = game();
    let server = game.serve(WorldSetup::server().metrics("0"));
    let address = game.everstate(server).metrics_address().unwrap();
    let both = || ["GET /healthz", "GET /readyz"].map(|line| ask(address, line).0);
    game.step();
    assert_eq!(both(), [200, 200]);
    game.close(server);
    game.step();
    assert_eq!((both(), ask(address, "GET /readyz").1), ([200, 503], "no world is open\n".into()));
    game.crash(server);
    TcpListener::bind(address).unwrap();
}

#[test]
fn bad_and_idle_connections_do_not_keep_a_probe_out() {
    let mut game = game();
    let server = game.serve(WorldSetup::server().metrics("0"));
    let address = game.everstate(server).metrics_address().unwrap();
    let _idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(address).unwrap()));
    let lines = ["GET /", "POST /metrics", "\u{1}", "GET /healthz?verbose", "HEAD /metrics"];
    assert_eq!(lines.map(|line| ask(address, line).0), [404, 405, 400, 200, 200]);
}

#[test]
fn an_address_that_cannot_be_served_fails_the_opening() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [taken.local_addr().unwrap().to_string(), "ninety".into()] {
        let mut game =
            game_with(1, |app| log(app, |on: &WorldClosed| on.error.as_ref().unwrap().to_string()));
        let server = game.serve(WorldSetup::server().metrics(&address));
        let log = game.take_log(server).concat();
        assert!(log.contains(&format!("metrics cannot be served at {address:?}")), "{log}");
    }
}
