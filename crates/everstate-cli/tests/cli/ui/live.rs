use std::{fs, time::Duration};

use everstate::{
    place::{Chunk, Container},
    record::Record,
    store::{Checkpoint, Joining},
};
use everstate_test_postgres::Server;
use serde_json::json;

use super::{
    dashboard::{Dashboard, column, item},
    eventually,
    town::town,
};
use crate::{shell::Shell, world_file::chests};

fn saving(key: &str) -> Checkpoint {
    let mut checkpoint = Checkpoint::default();
    checkpoint.saves.push(Record::new(key));
    checkpoint
}

#[test]
fn it_follows_a_sqlite_store() {
    let shell = Shell::with_world(&town());
    let mut server = everstate_sql::open(shell.path("world.db").to_str().unwrap()).unwrap();
    let ui = Dashboard::start(&shell, "world.db");
    let age = || ui.get("status")["saveAgeMs"].as_u64().unwrap();
    let decade = 10 * 365 * 86_400_000;
    assert!(age() > decade);
    server.commit(&saving("newcomer")).unwrap();
    ui.get("entity?key=newcomer");
    eventually(|| ui.keys("search=newcomer"), |keys| keys == &["newcomer"]);
    assert!(age() < decade);
    assert_eq!(ui.get("workers")["workers"], json!([]));
}

#[test]
fn it_follows_a_world_file_and_keeps_the_last_whole_one() {
    let (shell, save) = (Shell::new(), "slot.world");
    chests::save(&shell.path(save), 3);
    chests::save(&shell.path("next.world"), 5);
    let (ui, whole) = (Dashboard::start(&shell, save), shell.read(save));

    shell.write(save, &whole[..whole.len() - 1]);
    let status = eventually(|| ui.get("status"), |status| status["failure"].is_string());
    assert_eq!((&status["records"], ui.keys("").len()), (&json!(3), 3));
    shell.fails("ui slot.world", 1, "damaged");

    fs::rename(shell.path("next.world"), shell.path(save)).unwrap();
    eventually(|| ui.get("status"), |status| status["records"] == 5 && status["failure"].is_null());
}

#[test]
fn it_follows_workers_and_outlasts_the_database() {
    let Some(server) = Server::start() else { return };
    let (shell, url) = (Shell::new(), server.url());
    shell.write("town.jsonl", town());
    shell.succeeds(&format!("import {url} town.jsonl"));
    let ui = Dashboard::start(&shell, &format!("{url} --allow-edits"));
    let status = ui.get("status");
    assert_eq!(status["source"], format!("default at 127.0.0.1:{}/postgres", server.port()));
    assert_eq!(status["workers"], 0);
    ui.set("ship", "Purse.coins", "51").is(200, "");

    let mut worker = everstate_sql::open_as_worker(&url).unwrap();
    let _heartbeat = worker.join(&Joining::new("east", Duration::from_secs(3600))).unwrap();
    worker.lease(&[[1, -1], [2, 2]].map(|[x, z]| Container::chunk(Chunk::new(x, 0, z)))).unwrap();
    worker.commit(&saving("newcomer")).unwrap();
    let east = ui.get("workers")["workers"][0].take();
    assert_eq!(column(&east["leases"], "partId"), ["c/1/0/-1", "c/2/0/2"]);
    assert!(east["name"] == "east" && east["records"] == 3 && east["checkpointAgeMs"].is_u64());
    eventually(|| ui.keys("search=newcomer"), |keys| keys == &["newcomer"]);

    let (view, _) =
        ui.view("plane=xz&colour=worker&left=-200&top=-200&cell=4&columns=100&rows=100");
    assert_eq!(item(&view["legend"], "id", "east")["count"], 3);
    assert_eq!(item(&view["dots"], "key", "parrot")["colour"], east["colour"]);
    assert_ne!(item(&view["dots"], "key", "player:ada")["colour"], east["colour"]);
    assert_eq!(item(&view["chunks"], "part", "c/2/0/2")["holder"], "east");

    server.crash();
    let status = ui.get("status");
    assert!(status["failure"].is_string() && status["records"] == 8, "{status}");
    let replies = [ui.ask("entity?key=ship"), ui.set("ship", "Purse.coins", "53")];
    replies[0].is(503, "");
    let texts = [status.to_string(), replies[0].text(), replies[1].text()];
    assert!(!texts.concat().contains(server.password()), "{texts:?}");
    server.recover();
    eventually(|| ui.get("status"), |status| status["failure"].is_null());
    assert_eq!(ui.value("ship", "Purse.coins"), "51");
}
