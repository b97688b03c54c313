//! `outpost serve --world-file`.

use std::{
    collections::BTreeSet,
    fs,
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use everstate_bevy::file::WorldFile;
#[cfg(unix)]
use rustix::process::Signal;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::{
    crashes::{BOTS, assert_follows, kill_after, rng},
    process::{Process, eventually, join, serve},
    save::{MILLION, Save},
};

const FILE: [&str; 2] = ["--world-file", "w.world"];
const OFTEN: [&str; 2] = ["--autosave", "0.01"];
const NEVER: [&str; 2] = ["--autosave", "1e9"];
const BRIEFLY: [&str; 2] = ["--seconds", "0"];

/// A folder, and the world file in it.
fn place() -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join(FILE[1]);
    (folder, path)
}

fn serve_file(folder: &Path, args: &[&str]) -> Process {
    serve(folder, &[&FILE, args].concat())
}

fn saved_at(path: &Path) -> i64 {
    WorldFile::open(path).unwrap().header().saved_at
}

fn is_finished(draft: &Path) -> bool {
    WorldFile::open(draft).and_then(|file| file.records(|_| ControlFlow::Continue(()))).is_ok()
}

#[test]
fn a_server_prints_two_lines_and_its_world_is_restored() {
    let (folder, path) = place();
    let ending = serve_file(folder.path(), &["--seconds", "0.2", "--worker", "north"]).finish();
    let save = Save::audited_file(&path);
    let summary = |restored| {
        let entities = save.0.len();
        json!({"entities": entities, "coins": MILLION, "restored": restored, "handovers": 0, "unreadable": 0})
    };
    assert_eq!((ending.lines.len(), ending.summary()), (2, summary(0)));
    assert!(save.0.values().all(|record| record.saved_by == "north"));

    assert_eq!(serve_file(folder.path(), &BRIEFLY).finish().summary(), summary(save.0.len()));
    let names = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    assert!(BTreeSet::from_iter(names).iter().eq(["w.world", "w.world.1"]));
}

#[test]
fn a_world_is_durable_by_the_time_it_is_announced() {
    let (folder, path) = place();
    let server = serve_file(folder.path(), &[&NEVER[..], &["--settlers", "3000"]].concat());
    server.listening();
    kill_after(server, Duration::ZERO);
    assert_eq!(Save::audited_file(&path).with_entry("Settler.home").count(), 3000);
}

#[test]
fn a_new_world_is_created_whole_or_not_at_all() {
    let (mut rng, start) = (rng(), Instant::now());
    serve_file(place().0.path(), &OFTEN).listening();
    let start_up = start.elapsed();
    for _ in 0..8 {
        let (folder, path) = place();
        let delay = start_up.mul_f32(1.2 * rng.f32().sqrt());
        let announced = kill_after(serve_file(folder.path(), &OFTEN), delay);
        // A kill just before the rename leaves a finished draft, and the next start is from that.
        let draft = path.with_added_extension("tmp");
        let records = if announced.is_some() || path.exists() {
            Save::audited_file(&path).0.len()
        } else if is_finished(&draft) {
            Save::audited_file(&draft).0.len()
        } else {
            0
        };
        let summary = serve_file(folder.path(), &BRIEFLY).finish().summary();
        assert_eq!([&summary["restored"], &summary["coins"]], [records as u64, MILLION]);
    }
}

#[test]
fn every_crash_leaves_a_whole_file_with_all_of_the_coins() {
    let (mut rng, (folder, path)) = (rng(), place());
    let folder = folder.path();
    let first = serve_file(folder, &OFTEN).listening();
    let founded = Save::audited_file(&path);
    for round in 0..16 {
        let (before, time) = (Save::audited_file(&path), saved_at(&path));
        let server = serve_file(folder, &OFTEN);
        let mut bots = Vec::new();
        // The other rounds can be killed while they are restoring.
        if round % 4 != 0 {
            let endpoint = server.listening();
            assert_eq!(endpoint.fingerprint, first.fingerprint);
            bots.push(join(folder, &endpoint, &["--bot", "--name", BOTS[round % 2]]));
            eventually("an autosave", || (saved_at(&path) != time).then_some(()));
        }
        kill_after(server, Duration::from_micros(rng.u64(..400_000)));
        assert_follows(&Save::audited_file(&path), &before);
    }
    assert!(Save::audited_file(&path).purses_changed_since(&founded) > 0);
    assert_eq!(serve_file(folder, &BRIEFLY).finish().summary()["restored"], founded.0.len());
}

#[cfg(unix)]
#[test]
fn a_reader_always_finds_a_whole_file_while_generations_rotate() {
    let (folder, path) = place();
    let server = serve_file(folder.path(), &[&OFTEN[..], &["--settlers", "50"]].concat());
    server.listening();
    let mut saves = BTreeSet::new();
    eventually("fifty saves", || {
        // With no pause, and mostly with reads that are short enough to fall between two renames.
        for _ in 0..20 {
            saves.extend((0..200).map(|_| saved_at(&path)));
            Save::audited_file(&path);
        }
        (saves.len() >= 50).then_some(())
    });
    server.stop(Signal::TERM).summary();
    Save::audited_file(&path.with_added_extension("1"));
}

#[cfg(unix)]
#[test]
fn a_player_comes_back_with_their_purse() {
    let (folder, path) = place();
    let folder = folder.path();
    let server = serve_file(folder, &OFTEN);
    let bot = join(folder, &server.listening(), &["--bot", "--name", "ada"]);
    eventually("her to take and to give", || {
        Save::audited_file(&path).player("ada").filter(|ada| ada.given > 0)
    });
    bot.stop(Signal::TERM).summary();
    server.stop(Signal::TERM).summary();
    let ada = Save::audited_file(&path).player("ada").unwrap();
    assert!(ada.coins > 0);

    // A whole run goes by without her.
    let summary = serve_file(folder, &["--seconds", "0.2"]).finish().summary();
    assert_eq!(summary["coins"], MILLION - ada.coins);
    assert_eq!(Save::audited_file(&path).player("ada"), Some(ada));

    let server = serve_file(folder, &NEVER);
    let returned = join(folder, &server.listening(), &["--name", "ada"]);
    let expected = format!("players 1, coins {MILLION}, purse {},", ada.coins);
    eventually("her purse and the audit", || returned.line().contains(&expected).then_some(()));
    assert_eq!(server.stop(Signal::TERM).summary()["coins"], MILLION);
    assert_eq!(Save::audited_file(&path).player("ada"), Some(ada));
}

/// A folder in the place of the draft makes every save fail.
fn block_saves(path: &Path) -> PathBuf {
    let draft = path.with_added_extension("tmp");
    eventually("a gap between saves", || fs::create_dir(&draft).ok());
    draft
}

#[cfg(unix)]
#[test]
fn a_failed_autosave_is_reported_and_play_goes_on() {
    let (folder, path) = place();
    let server = serve_file(folder.path(), &OFTEN);
    let endpoint = server.listening();
    let obstacle = block_saves(&path);
    let warning = server.warning();
    assert!(warning.starts_with("warning: an autosave has failed") && warning.contains(FILE[1]));

    let ada = join(folder.path(), &endpoint, &["--name", "ada"]);
    eventually("her to be in play", || ada.line().contains("players 1").then_some(()));
    assert_eq!(Save::audited_file(&path).player("ada"), None);
    fs::remove_dir(obstacle).unwrap();
    eventually("a save to succeed", || Save::audited_file(&path).player("ada"));
    // `summary` also checks that there was no second warning.
    assert_eq!(server.stop(Signal::TERM).summary()["coins"], MILLION);
}

#[cfg(unix)]
#[test]
fn a_failed_final_save_exits_1_and_leaves_the_file() {
    let (folder, path) = place();
    let server = serve_file(folder.path(), &NEVER);
    // A player is a change that has to be saved.
    let ada = join(folder.path(), &server.listening(), &["--name", "ada"]);
    ada.line();
    let before = fs::read(&path).unwrap();
    block_saves(&path);
    let ending = server.stop(Signal::TERM);
    ending.assert_failed(1, "error: the latest changes were not saved: w.world");
    assert_eq!(ending.errors.lines().count(), 1, "{ending:?}");
    assert_eq!(ending.last_line()["coins"], MILLION);
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
fn a_new_world_that_cannot_be_saved_is_never_announced() {
    let (folder, path) = place();
    block_saves(&path);
    let ending = serve_file(folder.path(), &[]).finish();
    ending.assert_failed(1, "the new world cannot be saved: w.world");
    assert!(ending.lines.is_empty() && !path.exists(), "{ending:?}");
}

#[test]
fn a_damaged_file_is_named_with_the_whole_generation_and_is_untouched() {
    let (folder, path) = place();
    serve_file(folder.path(), &["--seconds", "0.2"]).finish().summary();
    let previous = path.with_added_extension("1");
    let [whole, older] = [&path, &previous].map(|path| fs::read(path).unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 4;
    for damaged in [&flipped, &whole[..whole.len() - 1], &whole[..3], &[], b"other bytes"] {
        fs::write(&path, damaged).unwrap();
        let ending = serve_file(folder.path(), &OFTEN).finish();
        ending.assert_failed(1, "w.world: it is damaged at byte ");
        ending.assert_failed(1, "w.world.1 is whole");
        assert_eq!(ending.lines, [""; 0]);
        assert!(fs::read(&path).unwrap() == damaged && fs::read(&previous).unwrap() == older);
    }

    fs::copy(&previous, &path).unwrap();
    assert_eq!(serve_file(folder.path(), &BRIEFLY).finish().summary()["coins"], MILLION);
}

#[cfg(unix)]
#[test]
fn a_second_server_on_a_file_is_refused() {
    let (folder, _) = place();
    let first = serve_file(folder.path(), &OFTEN);
    first.listening();
    let second = serve_file(folder.path(), &[]).finish();
    second.assert_failed(1, "w.world: another world is using it");
    assert_eq!(second.lines, [""; 0]);
    assert_eq!(first.stop(Signal::TERM).summary()["coins"], MILLION);
}
