//! `outpost join`, when its server goes away.

use rustix::process::Signal;
use tempfile::tempdir;

use crate::{
    process::{eventually, join, serve, serve_again},
    save::{MILLION, Save},
};

#[test]
fn a_bot_plays_on_after_its_server_is_killed_and_restarted() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    let server = serve(folder, &[]);
    let endpoint = server.listening();
    let bot = join(folder, &endpoint, &["--bot", "--name", "ada", "--reconnect", "600"]);
    eventually("her to play", || {
        Save::audited(folder).player("ada").filter(|player| player.given > 0)
    });

    server.stop(Signal::KILL);
    let before = Save::audited(folder).player("ada").unwrap();
    let server = serve_again(folder, &endpoint);
    assert!(bot.warning().ends_with("reconnecting for up to 600 s"));
    let after = eventually("her to take and to give again", || {
        let ada = Save::audited(folder).player("ada");
        ada.filter(|player| player.taken > before.taken && player.given > before.given)
    });
    assert_eq!(after.coins, after.taken - after.given);
    bot.stop(Signal::TERM).summary();
    server.stop(Signal::TERM).summary();
    assert_eq!(Save::read(folder).coins(), MILLION);
}

#[test]
fn a_client_gives_up_with_0_if_its_server_was_stopped_and_with_1_if_it_was_lost() {
    for (signal, code, cause) in [(Signal::TERM, 0, "has closed"), (Signal::KILL, 1, "timed out")] {
        let folder = tempdir().unwrap();
        let server = serve(folder.path(), &["--settlers", "0"]);
        let client = join(folder.path(), &server.listening(), &["--reconnect", "0.5"]);
        client.line();
        server.stop(signal);
        let ending = client.finish();
        ending.assert_failed(code, "gave up reconnecting after 0.5 s");
        assert!(ending.errors.lines().all(|line| line.contains(cause)), "{ending:?}");
        assert!(ending.last_line()["entities"].is_u64());
    }
}

#[test]
fn a_client_reports_an_outage_and_can_be_stopped_in_it() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path(), &["--settlers", "0"]);
    let client = join(folder.path(), &server.listening(), &["--reconnect", "600"]);
    assert!(!client.line().contains("reconnecting"));
    server.stop(Signal::TERM).summary();
    assert!(client.warning().contains("the server has closed"));
    client.line_with(", reconnecting");
    assert!(client.stop(Signal::INT).summary()["hooks"].is_u64());
}

#[test]
fn another_server_on_the_same_port_is_a_wrong_fingerprint() {
    let (folder, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let server = serve(folder.path(), &["--settlers", "0"]);
    let endpoint = server.listening();
    let client = join(folder.path(), &endpoint, &["--reconnect", "600"]);
    client.line();
    server.stop(Signal::TERM).summary();
    let _stranger = serve_again(elsewhere.path(), &endpoint);
    client.finish().assert_failed(1, "wrong fingerprint");
}
