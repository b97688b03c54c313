//! `outpost serve`, and `outpost` where there is no terminal.

use std::{fs, io, net::UdpSocket, path::Path};

use everstate_bevy::{record::Record, sql};
use rustix::process::Signal;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::{
    process::{Endpoint, Process, SERVE, eventually, outpost, run, serve},
    save::{self, Account, MILLION, Save},
};

fn serve_briefly(folder: &Path, args: &[&str]) -> serde_json::Value {
    serve(folder, &[args, &["--seconds", "0"]].concat()).finish().summary()
}

/// Goes through each record's JSON, as `everstate export` and `everstate import` do.
fn imported(records: impl IntoIterator<Item = Record>) -> TempDir {
    let folder = tempdir().unwrap();
    let lines = records.into_iter().map(|record| serde_json::to_string(&record).unwrap());
    let mut records = lines.map(|line| Ok(serde_json::from_str(&line).unwrap()));
    sql::import(&save::url(folder.path()), &mut records).unwrap();
    folder
}

fn new_world(args: &[&str]) -> Save {
    let folder = tempdir().unwrap();
    serve_briefly(folder.path(), args);
    Save::audited(folder.path())
}

#[test]
fn a_server_prints_two_lines_and_its_world_is_restored() {
    let folder = tempdir().unwrap();
    let ending = serve(folder.path(), &["--seconds", "0.2", "--worker", "north"]).finish();
    let save = Save::audited(folder.path());
    let summary = |restored| {
        let entities = save.0.len();
        json!({"entities": entities, "coins": MILLION, "restored": restored, "handovers": 0, "unreadable": 0})
    };
    assert_eq!((ending.lines.len(), ending.summary()), (2, summary(0)));
    Endpoint::parse(&ending.lines[0]);
    assert!(save.0.values().all(|record| record.saved_by == "north"));
    assert_eq!(save.with_entry("Settler.home").count(), 500);

    assert_eq!(serve_briefly(folder.path(), &["--settlers", "3"]), summary(save.0.len()));
}

#[test]
fn a_new_world_has_a_million_coins_for_any_number_of_settlers() {
    for settlers in [0, 1, 7, 501, 20_000] {
        let save = new_world(&["--settlers", &settlers.to_string()]);
        assert_eq!(save.with_entry("Settler.home").count(), settlers);
    }
}

#[test]
fn the_seed_decides_the_map() {
    let entries = |record: &Record| {
        let entry = |name| everstate_bevy::blob::entry(&record.state, name).unwrap().to_vec();
        ["Village.name", "Position.x", "Position.y", "Tally.chests"].map(entry)
    };
    let villages = |seed| {
        let save = new_world(&["--seed", seed, "--settlers", "0"]);
        let mut states: Vec<_> = save.with_entry("Village.name").map(entries).collect();
        states.sort();
        states
    };
    let first = villages("0");
    assert!(first.len() >= 16);
    assert_eq!(first, villages("0"));
    assert_ne!(first, villages("18446744073709551615"));
}

#[test]
fn a_signal_stops_it_cleanly() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = tempdir().unwrap();
        let server = serve(folder.path(), &[]);
        server.listening();
        let founded = Save::audited(folder.path());
        eventually("coins to move", || {
            (Save::audited(folder.path()).purses_changed_since(&founded) >= 50).then_some(())
        });
        assert_eq!(server.stop(signal).summary()["coins"], MILLION);
        assert_eq!(Save::audited(folder.path()).0.len(), founded.0.len());
    }
}

#[test]
fn a_second_server_on_a_store_is_refused() {
    let folder = tempdir().unwrap();
    let first = serve(folder.path(), &[]);
    first.listening();
    let second = serve(folder.path(), &[]).finish();
    let refusal = sql::open(&save::url(folder.path())).err().unwrap().to_string();
    second.assert_failed(1, refusal.rsplit_once("outpost.db").unwrap().1);
    second.assert_failed(1, "outpost.db");
    assert_eq!(second.lines, [""; 0]);
    assert_eq!(first.stop(Signal::TERM).summary()["coins"], MILLION);
}

#[test]
fn an_imported_export_runs_as_it_is() {
    let original = new_world(&["--settlers", "40"]);
    let folder = imported(original.0.values().cloned());
    let server = serve(folder.path(), &[]);
    server.listening();
    // A settler finds a chest only through their reference to a village, and that village's children.
    eventually("the settlers to haul", || {
        let save = Save::audited(folder.path());
        let has_hauled =
            |record: &&Record| save::coins(record) != save::coins(&original.0[&record.key]);
        (save.with_entry("Settler.home").filter(has_hauled).count() >= 10).then_some(())
    });
    assert_eq!(server.stop(Signal::TERM).summary()["restored"], original.0.len());
    assert!(Save::audited(folder.path()).0.keys().eq(original.0.keys()));
}

#[test]
fn an_unreadable_record_is_counted_and_left_alone() {
    let mut world = new_world(&["--settlers", "5"]);
    let key = world.with_entry("Chest.opened_by").next().unwrap().key.clone();
    let chest = world.0.get_mut(&key).unwrap();
    let lost = save::coins(chest).unwrap();
    chest.state[0] = 200;

    let folder = imported(world.0.values().cloned());
    let ending = serve(folder.path(), &["--seconds", "0.3"]).finish();
    assert!(ending.code == Some(0) && ending.errors.contains(&key), "{ending:?}");
    let summary = ending.last_line();
    assert_eq!([&summary["unreadable"], &summary["coins"]], [1, MILLION - lost]);
    assert_eq!(Save::read(folder.path()).0[&key].state, world.0[&key].state);
}

#[test]
fn a_store_with_any_record_gets_no_new_world() {
    let folder = imported([Record::new("from another game")]);
    let summary = run(folder.path(), &["--bot", "--seconds", "0.3"]).summary();
    assert_eq!([&summary["restored"], &summary["coins"]], [1, 0]);
}

#[test]
fn a_store_or_an_address_that_cannot_be_used_is_an_error() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("notes.txt"), "not a database, and not to be overwritten")
        .unwrap();
    serve(folder.path(), &["--store", "notes.txt"]).finish().assert_failed(1, "notes.txt");

    let postgres = serve(folder.path(), &["--store", "postgres://me:secret@/x"]).finish();
    postgres.assert_failed(1, "PostgreSQL");
    assert!(!postgres.errors.contains("secret"));

    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let taken = socket.local_addr().unwrap().to_string();
    run(folder.path(), &["serve", "--listen", &taken]).assert_failed(1, &taken);
    assert_eq!(serve_briefly(folder.path(), &[])["coins"], MILLION);
}

/// A limit of zero on the size of its files stands in for a full disk.
#[cfg(target_os = "linux")]
#[test]
fn a_failed_final_save_exits_1_and_leaves_a_whole_world() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use crate::process::{OUTPOST, piped};

    let folder = tempdir().unwrap();
    let script = ["-c", r#"trap '' XFSZ; exec "$0" "$@""#, OUTPOST];
    let server = Process::start(piped("sh", folder.path(), &script).args(SERVE));
    server.listening();
    let nothing = Rlimit { current: Some(0), maximum: Some(0) };
    prlimit(Some(Pid::from_child(&server.child.0)), Resource::Fsize, nothing).unwrap();
    assert!(server.warning().starts_with("warning: a checkpoint has failed"));

    let ending = server.stop(Signal::TERM);
    ending.assert_failed(1, "were not saved");
    assert_eq!(ending.last_line()["coins"], MILLION);
    assert_eq!(Save::read(folder.path()).coins(), MILLION);
}

#[test]
fn a_host_with_no_terminal_prints_a_status_line_each_second() {
    let folder = tempdir().unwrap();
    let host = Process::start(&mut outpost(folder.path(), &[]));
    host.listening();
    let lines = [host.line(), host.line()];
    assert_ne!(lines[0], lines[1]);
    for line in lines {
        assert!(line.contains("coins 1000000") && !line.contains('\x1b'), "{line:?}");
    }
    assert_eq!(host.stop(Signal::INT).summary()["coins"], MILLION);
    assert_eq!(Save::audited(folder.path()).player("host"), Some(Account::default()));
}

#[test]
fn a_closed_pipe_stops_it_quietly() {
    for args in [&SERVE[..], &[], &["--help"]] {
        let folder = tempdir().unwrap();
        let (_, writer) = io::pipe().unwrap();
        // Another test's child could share the reading end for a moment, between its fork and exec.
        eventually("the pipe to close", || io::Write::write(&mut &writer, b"?").err());
        let ending = Process::start(outpost(folder.path(), args).stdout(writer)).finish();
        assert_eq!((ending.code, &*ending.errors), (Some(0), ""));
    }
}

#[test]
fn a_server_serves_its_metrics_on_loopback() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &["--metrics", "0"]);
    let line = server.line_with("metrics on http://127.0.0.1:");
    let mut stream = std::net::TcpStream::connect(line.split('/').nth(2).unwrap()).unwrap();
    io::Write::write_all(&mut stream, b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let text = io::read_to_string(stream).unwrap();
    assert!(text.contains("\neverstate_ready 1\n"), "{text}");
}
