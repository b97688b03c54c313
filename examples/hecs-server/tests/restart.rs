//! Runs the server and its clients as processes, over QUIC on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{path::Path, sync::mpsc, thread, time::Duration};

/// It stops at the end of its input, and so when this is dropped.
struct Process(Child, mpsc::Receiver<String>);

fn run(file: &str, arguments: &[&str]) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hecs-server"));
    // The visitors' key is made beside the world, and not among the developer's own.
    let folder = Path::new(file).parent().unwrap();
    command.env("XDG_CONFIG_HOME", folder).env("APPDATA", folder);
    let child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let (mut child, (sender, lines)) = (child.unwrap(), mpsc::channel());
    let output = BufReader::new(child.stdout.take().unwrap());
    thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
    Process(child, lines)
}

/// Serves the world to visitors in turn. The first stays, and is shown these lines of each visit.
fn play(file: &str, visits: [(&str, [&str; 2]); 2]) {
    let line = |of: &Process| of.1.recv_timeout(Duration::from_secs(60));
    let (mut server, mut visitors) = (run(file, &["serve", "127.0.0.1:0", file]), Vec::new());
    let contact = line(&server).unwrap();
    let (address, fingerprint) = contact.split_once(' ').unwrap();
    for (name, expected) in visits {
        visitors.push(run(file, &["visit", address, fingerprint, name]));
        let mut shown = Vec::<String>::new();
        while !expected.iter().all(|wanted| shown.iter().any(|line| line == wanted)) {
            shown.push(line(&visitors[0]).unwrap_or_else(|_| panic!("{expected:?}: {shown:?}")));
        }
    }
    for process in visitors.iter_mut().chain([&mut server]) {
        assert!(process.0.wait().unwrap().success());
    }
}

#[test]
fn clients_see_the_world_change_and_it_survives_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("world.db").display().to_string();
    let ann = ("ann", ["ann has 1", "ann found the chest, which has 99"]);
    play(&file, [ann, ("bob", ["bob has 1", "ann found the chest, which has 98"])]);
    let bob = ("bob", ["bob has 2", "someone found the chest, which has 97"]);
    play(&file, [bob, ("ann", ["ann has 2", "ann found the chest, which has 96"])]);
}
