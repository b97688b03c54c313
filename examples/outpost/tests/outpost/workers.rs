//! `outpost serve --worker`: real processes that share a map, and the faults that they outlast.

use std::{collections::BTreeSet, mem};

use rustix::process::Signal;
use tempfile::tempdir;

use crate::{
    cluster::Cluster,
    crashes::BOTS,
    process::{Process, eventually, serve},
    save::{MILLION, audit_past},
};

const NAMES: [&str; 3] = ["east", "north", "west"];

/// Stops a process that has been through faults, and so has had things to warn of.
#[track_caller]
fn stop(process: Process) -> serde_json::Value {
    let ending = process.stop(Signal::TERM);
    assert!(ending.code == Some(0) && !ending.errors.contains("secret"), "{ending:?}");
    ending.last_line()
}

/// Waits for a status line, from now on, of a bot that has a connection and whose audit adds up.
#[track_caller]
fn assert_connected(bot: &Process) {
    bot.unread();
    eventually("a bot to be connected", || {
        let line = bot.line();
        (line.contains("coins 1000000,") && !line.contains("reconnecting")).then_some(())
    });
}

#[test]
fn three_workers_and_their_bots_outlast_a_kill_a_freeze_and_a_restart_of_the_database() {
    let Some(cluster) = Cluster::start("3") else { return };
    let [east, north, west] = NAMES.map(|name| cluster.worker(name, &[]));
    let endpoints = [&east, &north, &west].map(Process::listening);
    let auditor = cluster.auditor();
    let bots = [0, 1, 2].map(|index| cluster.bot(&endpoints[index], BOTS[index]));
    let recover = |names: &[&str]| {
        cluster.wait_until_shared_by(names);
        cluster.wait_until_playing(&BOTS);
    };
    recover(&NAMES);

    // While no chunk changes hands, only a handover takes a cart to another worker.
    let mut start = (cluster.holders(), cluster.audited());
    eventually("a cart to be handed over", || {
        let now = (cluster.holders(), cluster.audited());
        let has_crossed = now.1.with_entry("Cart.goal").any(|cart| {
            let earlier = &start.1.0[&cart.key];
            let [from, to] = [earlier, cart].map(|record| now.0.get(&record.container_id));
            from != to && to == Some(&cart.saved_by) && cart.epoch > earlier.epoch
        });
        if now.0 != start.0 {
            start = now;
            return None;
        }
        has_crossed.then_some(())
    });

    // Each fault strikes the worker that has a bot's player.
    let mut workers = Vec::from_iter(NAMES.into_iter().zip([east, north, west]).zip(endpoints));
    let holder_of = |player: &str| {
        let container = &cluster.audited().0[player].container_id;
        eventually("a holder", || cluster.holders().remove(container))
    };
    let victim = holder_of("player:ada");
    let ((name, killed), _) =
        workers.remove(workers.iter().position(|worker| worker.0.0 == victim).unwrap());
    killed.stop(Signal::KILL);
    recover(&Vec::from_iter(workers.iter().map(|worker| worker.0.0)));
    let restarted = cluster.worker(name, &[]);
    let endpoint = restarted.listening();
    workers.push(((name, restarted), endpoint));
    cluster.wait_until_shared_by(&NAMES);

    let victim = holder_of("player:grace");
    let ((_, frozen), endpoint) = workers.iter().find(|worker| worker.0.0 == victim).unwrap();
    frozen.child.signal(Signal::STOP);
    recover(&Vec::from_iter(NAMES.into_iter().filter(|&name| name != victim)));
    frozen.child.signal(Signal::CONT);
    frozen.warning_with("has lost its lease");
    let rejoined = format!("on {} fingerprint {}", endpoint.address, endpoint.fingerprint);
    assert!(frozen.warning_with("has rejoined").ends_with(&rejoined));
    cluster.wait_until_shared_by(&NAMES);

    // It stays down until a worker has given up, and the others may or may not have by then.
    cluster.database.crash();
    frozen.warning_with("has lost its lease");
    cluster.database.recover();
    recover(&NAMES);

    for bot in bots {
        assert_connected(&bot);
        stop(bot);
    }
    let summaries = Vec::from_iter(workers.into_iter().map(|((_, worker), _)| stop(worker)));
    assert!(summaries.iter().all(|summary| summary["unreadable"] == 0), "{summaries:?}");
    assert!(
        summaries.iter().any(|summary| summary["handovers"].as_u64() > Some(0)),
        "{summaries:?}"
    );
    assert!(cluster.holders().is_empty());
    assert!(auditor.finish() > 10);
    audit_past(&cluster.database.url());
    cluster.audited();
}

#[test]
fn workers_that_start_together_make_one_world() {
    let Some(cluster) = Cluster::start("60") else { return };
    let workers = ["a", "b", "c", "d"].map(|name| cluster.worker(name, &[]));
    let fingerprints =
        BTreeSet::from_iter(workers.iter().map(|worker| worker.listening().fingerprint));
    assert_eq!(fingerprints.len(), 1);
    let save = cluster.audited();
    assert_eq!(
        ["Village.name", "Settler.home"].map(|entry| save.with_entry(entry).count()),
        [24, 72]
    );

    // Each has only others who are leaving too to hand over to.
    workers.iter().for_each(|worker| worker.child.signal(Signal::INT));
    workers.into_iter().for_each(|worker| _ = worker.finish().summary());
    assert!(cluster.holders().is_empty());
    let summary = cluster.worker("e", &["--seconds", "0"]).finish().summary();
    assert_eq!([&summary["restored"], &summary["coins"]], [save.0.len() as u64, MILLION]);
}

/// The lease is so long that nothing can be put down to its running out.
#[test]
fn a_worker_that_stops_hands_its_chunks_and_its_players_over() {
    let Some(cluster) = Cluster::start("3600") else { return };
    let first = cluster.worker("first", &[]);
    let bot = cluster.bot(&first.listening(), "ada");
    cluster.wait_until_playing(&["ada"]);
    let mut holder = cluster.worker("second", &[]);
    holder.listening();
    cluster.wait_until_shared_by(&["first", "second"]);

    let summary = first.stop(Signal::TERM).summary();
    let [entities, coins, handovers] =
        ["entities", "coins", "handovers"].map(|field| summary[field].as_u64().unwrap());
    assert!(entities > 24 && (1..MILLION).contains(&coins) && handovers > 24, "{summary}");
    assert!(cluster.holders().values().all(|name| name == "second"));
    cluster.wait_until_shared_by(&["second"]);

    // A worker that a busy machine holds up is given nothing, and the bot has to look for it. So the
    // one worker is replaced until the bot has been moved with no outage.
    let mut names = (1..).map(|number| format!("heir-{number}"));
    eventually("a stop that the bot does not notice", || {
        cluster.wait_until_playing(&["ada"]);
        let (name, _) = (names.next().unwrap(), bot.unread_warnings());
        let heir = cluster.worker(&name, &[]);
        heir.listening();
        mem::replace(&mut holder, heir).stop(Signal::INT).summary();
        cluster.wait_until_shared_by(&[&name]);
        cluster.wait_until_playing(&["ada"]);
        bot.unread_warnings().is_empty().then_some(())
    });
    assert_connected(&bot);
    stop(bot);
    holder.stop(Signal::TERM).summary();
    assert!(cluster.holders().is_empty());
}

#[test]
fn a_worker_that_is_stopped_without_its_database_exits_1() {
    let Some(cluster) = Cluster::start("3") else { return };
    let worker = cluster.worker("north", &[]);
    worker.listening();
    cluster.database.crash();
    worker.warning_with("has lost its lease");
    let ending = worker.stop(Signal::TERM);
    ending.assert_failed(1, "was stopped before it had rejoined");
    assert_eq!(ending.last_line()["coins"], 0);
}

#[test]
fn a_server_with_no_name_is_kept_out_by_a_worker() {
    let Some(cluster) = Cluster::start("60") else { return };
    let (worker, folder) = (cluster.worker("north", &[]), tempdir().unwrap());
    worker.listening();
    let sole = serve(folder.path(), &["--store", &cluster.database.url()]);
    sole.finish().assert_failed(1, "worker");
    assert_eq!(worker.stop(Signal::TERM).summary()["coins"], MILLION);
}
