//! `outpost join`.

use rustix::process::Signal;
use tempfile::tempdir;

use crate::{
    process::{Endpoint, Process, configuration, eventually, join, outpost, serve},
    save::{MILLION, Save},
};

#[test]
fn bots_play_and_keep_their_coins_after_they_leave() {
    let (folder, names) = (tempdir().unwrap(), ["ada", "grace", "linus", "Ünal 世界"]);
    let folder = folder.path();
    let server = serve(folder, &[]);
    let endpoint = server.listening();
    let bots = names.map(|name| join(folder, &endpoint, &["--bot", "--name", name]));
    eventually("each bot to take and to give", || {
        let save = Save::audited(folder);
        names
            .iter()
            .all(|name| save.player(name).is_some_and(|player| player.given > 0))
            .then_some(())
    });

    let world = Save::audited(folder);
    for bot in bots {
        let summary = bot.stop(Signal::TERM).summary();
        let entities = summary["entities"].as_u64().unwrap() as usize;
        assert!((20..world.unowned() / 2).contains(&entities), "{summary}");
        // Receiving the world runs a purse's hook once at most, so the rest came from updates.
        assert!(summary["hooks"].as_u64().unwrap() as usize > entities, "{summary}");
    }
    server.stop(Signal::TERM).summary();
    let left = Save::audited(folder);
    let ada = left.player("ada").unwrap();
    assert!(ada.coins > 0);

    let server = serve(folder, &[]);
    let returned = join(folder, &server.listening(), &["--name", "ada", "--reconnect", "0"]);
    let expected = format!("players 1, coins {MILLION}, purse {},", ada.coins);
    eventually("her purse and the audit", || returned.line().contains(&expected).then_some(()));
    let away: u64 = names[1..].iter().map(|name| left.player(name).unwrap().coins).sum();
    assert_eq!(server.stop(Signal::TERM).summary()["coins"], MILLION - away);
    returned.finish().assert_failed(0, "the server has closed");
}

#[test]
fn a_client_stops_by_itself_and_writes_no_file() {
    let (folder, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let server = serve(folder.path(), &["--settlers", "10"]);
    let bot = join(elsewhere.path(), &server.listening(), &["--bot", "--seconds", "0.2"]);
    let summary = bot.finish().summary();
    assert!(summary.as_object().unwrap().keys().eq(["entities", "hooks"]), "{summary}");
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_wrong_fingerprint_exits_1() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &["--settlers", "0"]);
    let wrong = Endpoint { fingerprint: "0".repeat(64), ..server.listening() };
    let ending = join(folder.path(), &wrong, &["--bot", "--name", "ada"]).finish();
    ending.assert_failed(1, "fingerprint");
    assert_eq!((ending.lines.len(), ending.errors.lines().count()), (0, 1));
    server.stop(Signal::TERM).summary();
    assert_eq!(Save::audited(folder.path()).player("ada"), None);
}

#[test]
fn a_name_is_refused_to_another_machine_even_after_a_crash() {
    let (folder, other_machine) = (tempdir().unwrap(), tempdir().unwrap());
    let server = serve(folder.path(), &["--settlers", "0"]);
    join(folder.path(), &server.listening(), &["--name", "ada"]).line();
    server.stop(Signal::KILL);

    let server = serve(folder.path(), &[]);
    let endpoint = server.listening();
    let mut impostor = outpost(folder.path(), &["join", &endpoint.address, "--name", "ada"]);
    impostor.args(["--fingerprint", &endpoint.fingerprint]);
    impostor.envs(configuration().map(|(name, _)| (name, other_machine.path())));
    Process::start(&mut impostor).finish().assert_failed(1, "belongs to another player's key");
    join(folder.path(), &endpoint, &["--name", "ada"]).line_with("players 1");
}

#[test]
fn a_second_login_replaces_the_first() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &["--settlers", "0"]);
    let endpoint = server.listening();
    let first = join(folder.path(), &endpoint, &["--name", "ada"]);
    first.line();
    let second = join(folder.path(), &endpoint, &["--bot", "--name", "ada"]);
    first.finish().assert_failed(1, "logged in");
    eventually("the second to play", || {
        Save::audited(folder.path()).player("ada").filter(|ada| ada.taken > 0)
    });
    second.stop(Signal::INT).summary();
}
