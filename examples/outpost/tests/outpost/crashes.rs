//! Kills at random moments. `OUTPOST_SEED` chooses other moments.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use tempfile::tempdir;

use crate::{
    process::{Endpoint, Process, eventually, join, serve},
    save::{MILLION, Save, audit_past, url},
};

pub(crate) const BOTS: [&str; 3] = ["ada", "grace", "linus"];

pub(crate) fn rng() -> Rng {
    let seed = std::env::var("OUTPOST_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("OUTPOST_SEED={seed}");
    Rng::with_seed(seed)
}

/// Kills a server after this long, and gives its listening line if it had printed one unread.
pub(crate) fn kill_after(server: Process, delay: Duration) -> Option<Endpoint> {
    thread::sleep(delay);
    let ending = server.kill();
    assert_eq!(ending.errors, "");
    ending.lines.first().map(|line| Endpoint::parse(line))
}

/// Starts a server, and says how long that took, so that kills can be spread over a start-up.
fn timed_start(folder: &Path) -> (Process, Endpoint, Duration) {
    let (start, server) = (Instant::now(), serve(folder, &[]));
    let endpoint = server.listening();
    (server, endpoint, start.elapsed())
}

#[test]
fn a_new_world_is_created_whole_or_not_at_all() {
    const ROUNDS: u32 = 16;
    let mut rng = rng();
    let (.., start_up) = timed_start(tempdir().unwrap().path());
    for round in 0..ROUNDS {
        let folder = tempdir().unwrap();
        // The commit comes late in a start-up, so most of the kills do.
        let share = 1.2 * ((round as f32 + rng.f32()) / ROUNDS as f32).sqrt();
        let announced = kill_after(serve(folder.path(), &[]), start_up.mul_f32(share));

        let save = Save::read(folder.path());
        println!("round {round}: {} records, announced: {}", save.0.len(), announced.is_some());
        if announced.is_some() || !save.0.is_empty() {
            assert_eq!(save.coins(), MILLION);
        }

        let restart = serve(folder.path(), &["--seconds", "0"]);
        let fingerprint = restart.listening().fingerprint;
        assert!(announced.is_none_or(|endpoint| endpoint.fingerprint == fingerprint));
        assert_eq!(restart.finish().summary()["restored"], save.0.len());
        assert_eq!(Save::audited(folder.path()).with_entry("Settler.home").count(), 500);
    }
}

#[test]
fn a_world_is_durable_by_the_time_it_is_announced() {
    for _ in 0..4 {
        let folder = tempdir().unwrap();
        let server = serve(folder.path(), &["--settlers", "3000"]);
        server.listening();
        kill_after(server, Duration::ZERO);
        assert_eq!(Save::read(folder.path()).coins(), MILLION);
    }
}

#[test]
fn a_busy_world_carries_on_from_every_crash_with_all_of_its_coins() {
    let (mut rng, folder) = (rng(), tempdir().unwrap());
    let folder = folder.path();
    let (server, first, start_up) = timed_start(folder);
    kill_after(server, Duration::ZERO);
    let founded = Save::audited(folder);

    for round in 0..9 {
        // Once while it is restoring.
        let before = Save::audited(folder);
        let announced = kill_after(serve(folder, &[]), start_up.mul_f32(rng.f32()));
        assert!(announced.is_none_or(|endpoint| endpoint.fingerprint == first.fingerprint));
        assert_follows(&Save::audited(folder), &before);

        // And once while bots are joining, playing and leaving.
        let before = Save::audited(folder);
        let server = serve(folder, &[]);
        let endpoint = server.listening();
        assert_eq!(endpoint.fingerprint, first.fingerprint);
        let visit = format!("{:.2}", rng.f32());
        let _bots = [
            join(folder, &endpoint, &["--bot", "--name", BOTS[0]]),
            join(folder, &endpoint, &["--bot", "--name", BOTS[1]]),
            join(folder, &endpoint, &["--bot", "--name", BOTS[2], "--seconds", &visit]),
        ];
        let mut seen = None;
        if round % 3 == 2 {
            seen = Some(eventually("the bots that stay to take and to give", || {
                let now = Save::audited(folder);
                let has_dealt = |name| {
                    let (old, new) = (before.player(name).unwrap_or_default(), now.player(name));
                    new.is_some_and(|new| new.taken > old.taken && new.given > old.given)
                };
                (has_dealt(BOTS[0]) && has_dealt(BOTS[1])).then_some(now)
            }));
        }
        kill_after(server, Duration::from_millis(rng.u64(..1200)));

        let after = Save::audited(folder);
        assert_follows(&after, seen.as_ref().unwrap_or(&before));
    }

    audit_past(&url(folder));
    let last = Save::audited(folder);
    assert!(last.purses_changed_since(&founded) > 100);
    let held: u64 =
        BOTS.iter().filter_map(|name| last.player(name)).map(|player| player.coins).sum();
    assert!(held > 0);
    let summary = serve(folder, &["--seconds", "0"]).finish().summary();
    assert_eq!(summary["restored"], founded.0.len());
    assert_eq!(summary["coins"], MILLION - held);
    let restarted = Save::audited(folder);
    assert_eq!(BOTS.map(|name| restarted.player(name)), BOTS.map(|name| last.player(name)));
}

/// It is the same world, nothing that was durable has been undone, and each player has exactly what
/// they have taken and not given back.
#[track_caller]
pub(crate) fn assert_follows(later: &Save, earlier: &Save) {
    assert_eq!(later.unowned(), earlier.unowned());
    for (key, record) in earlier.0.iter().filter(|(key, _)| !key.starts_with("everstate:letter:")) {
        assert!(later.0[key].version >= record.version, "{key} has gone back");
    }
    for name in later.players() {
        let [old, new] = [earlier, later].map(|save| save.player(name).unwrap_or_default());
        assert!(new.taken >= old.taken && new.given >= old.given, "{old:?} became {new:?}");
        assert_eq!(new.coins, new.taken - new.given, "{name}");
    }
}
