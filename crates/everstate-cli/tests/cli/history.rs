//! The commands that read a store's past, rewind it and erase it.

use std::{fs, path::Path};

use everstate_test_postgres::Server;
use serde_json::{Value, json};

use crate::{game::Game, hamlet, shell::Shell, world_file::chests};

/// Gives the test a store with four points: the import, two edits, and the deletion of the pet.
fn on_each_store(test: impl Fn(&Shell, &str)) {
    hamlet::on_each_store(|shell, store| {
        shell.succeeds(&format!("set {store} chest Purse.coins 70"));
        shell.succeeds(&format!("set {store} player:ada Purse.coins 150"));
        shell.succeeds(&format!("delete {store} pet"));
        test(shell, store);
    });
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// Runs a command whose last argument has spaces, and gives its exit code and all that it printed.
fn with(shell: &Shell, arguments: &str, last: &str) -> (i32, String) {
    let output = shell.command(arguments).arg(last).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn history_lists_the_points_and_those_of_an_entity() {
    on_each_store(|shell, store| {
        let points = json_lines(&shell.succeeds(&format!("history {store} --json")));
        let summary = points.iter().map(|line| json!([line["point"], line["origin"]]));
        assert_eq!(
            Value::from_iter(summary),
            json!([[1, "import"], [2, "edit"], [3, "edit"], [4, "edit"]])
        );
        let table = shell.succeeds(&format!("history {store}"));
        assert!(
            table.lines().nth(2).unwrap().contains(points[1]["at"].as_str().unwrap()),
            "{table}"
        );

        let steps = json_lines(&shell.succeeds(&format!("history {store} chest --json")));
        let summary =
            steps.iter().map(|line| json!([line["point"], line["values"]["Purse.coins"]]));
        assert_eq!(Value::from_iter(summary), json!([[1, 100], [2, 70]]));
        assert!(
            shell
                .succeeds(&format!("history {store} player:ada"))
                .ends_with("    Purse.coins: 120 -> 150\n")
        );
        assert!(shell.succeeds(&format!("history {store} pet")).ends_with("  edit  removed\n"));
        shell.fails(&format!("history {store} cat"), 1, r#"no record has had the key "cat""#);
    });
}

#[test]
fn the_past_is_read_by_point_name_time_or_age() {
    on_each_store(|shell, store| {
        let points = json_lines(&shell.succeeds(&format!("history {store} --json")));
        assert_eq!(with(shell, &format!("history {store} --at 2 --name"), "before the raid").0, 0);
        let time = points[1]["at"].as_str().unwrap();
        for (when, coins) in
            [("2", 120), (" 2 ", 120), ("before the raid", 120), (time, 120), ("0s ago", 150)]
        {
            let (_, shown) = with(shell, &format!("show {store} player:ada --json --at"), when);
            assert_eq!(shown.parse::<Value>().unwrap()["values"]["Purse.coins"], coins, "{when}");
        }
        assert!(
            shell.succeeds(&format!("show {store} player:ada --at 3")).contains("cargo       pet")
        );
        assert!(
            shell.succeeds(&format!("list {store} --prefab dog --at 3")).contains("on player:ada")
        );

        let first = shell.succeeds(&format!("export {store} --at 1"));
        assert_eq!(first, shell.succeeds("export world.db"));
        shell.succeeds(&format!("backup {store} then.db --at 1"));
        assert_eq!(shell.succeeds("export then.db"), first);
        assert_eq!(
            shell.run(&format!("diff {store} --from 2 --to 3"), 1)[0],
            "~ player:ada  Purse.coins: 120 -> 150\n"
        );
        assert_eq!(shell.run(&format!("diff {store} --from 3"), 1)[0], "- pet\n");
        shell.succeeds(&format!("diff then.db {store} --to 1"));

        assert_eq!(with(shell, &format!("history {store} --name"), "before the raid").0, 1);
        assert_eq!(with(shell, &format!("history {store} --unname"), "before the raid").0, 0);
        shell.fails(&format!("history {store} --name 7"), 1, "reads as a point");
    });
}

#[test]
fn a_time_that_is_outside_or_ambiguous_says_what_there_is() {
    on_each_store(|shell, store| {
        let url = if store.starts_with("sqlite") {
            shell.path("copy.db").display().to_string()
        } else {
            store.into()
        };
        let mut operator = everstate_sql::open_to_mend(&url).unwrap();
        everstate::history::tools::name_point(operator.journal().unwrap(), "2", None).unwrap();
        let before = shell.succeeds(&format!("export {store}"));
        for (when, cause) in [
            ("99", "there is no point 99; the history runs from point 1 at"),
            ("3 days ago", "is outside the history; the history runs from point 1 at"),
            ("2001-01-01T00:00+01:00", "2000-12-31T23:00:00.000Z is outside the history"),
            ("2999-01-01T00:00Z", "is outside the history"),
            ("12:00", "another time in each time zone"),
            ("2027-01-02 12:00", "the history runs from"),
            ("yesterday", r#"no point is named "yesterday", and the latest names are "2""#),
            ("2", "can be read two ways: as the name of point 4"),
        ] {
            let (code, text) = with(shell, &format!("rewind {store} --apply --to"), when);
            assert!(code == 1 && text.contains(cause), "{when}: {text}");
        }
        shell.fails(
            &format!("rewind {store} --to 1 --container c/9/0/9 --container c/9/0/8"),
            1,
            "any of those",
        );
        shell.fails(&format!("backup {store} then.db --at 99"), 1, "no point 99");
        shell.fails(
            &format!("rewind {store} --to 1 --key chets --key chest --apply"),
            1,
            r#"the key "chets""#,
        );
        shell.fails(
            &format!("rewind {store} --to 1 --where Purse.cions>1 --apply"),
            1,
            "Purse.coins",
        );
        assert_eq!(shell.succeeds(&format!("export {store}")), before);
        assert!(!shell.path("then.db").exists());
    });
    let shell = Shell::new();
    chests::save(&shell.path("slot.world"), 1);
    for command in ["history slot.world", "list slot.world --at 1", "rewind slot.world --to 1"] {
        shell.fails(command, 1, "a world file has no history");
    }
}

#[test]
fn a_rewind_is_previewed_applied_and_undone() {
    on_each_store(|shell, store| {
        let preview = shell.succeeds(&format!("rewind {store} --to 1"));
        assert!(preview.starts_with(
            "~ chest  Purse.coins: 70 -> 100\n+ pet\n~ player:ada  Purse.coins: 150 -> 120\n"
        ));
        assert!(preview.contains("would bring back 1, change 2 and delete 0"), "{preview}");
        shell.succeeds(&format!("diff {store} --from 4"));

        for (part, keys) in [
            ("--deleted", "pet"),
            ("--key player:ada", "pet player:ada"),
            ("--scope keep", "chest"),
            ("--container cellar --container c/0/0/1", "chest"),
            ("--where Purse.coins==100 --key pet", "chest pet"),
        ] {
            let lines =
                json_lines(&shell.run(&format!("rewind {store} --to 1 --json {part}"), 0)[0]);
            assert_eq!(
                Vec::from_iter(lines.iter().map(|line| line["key"].as_str().unwrap())).join(" "),
                keys
            );
        }

        assert!(
            shell
                .succeeds(&format!("rewind {store} --to 1 --apply"))
                .ends_with("rewind the same part to 4\n")
        );
        shell.succeeds(&format!("diff {store} world.db"));
        assert!(
            shell
                .succeeds(&format!("rewind {store} --to 1 --apply"))
                .starts_with("nothing that is chosen differs")
        );
        shell.succeeds(&format!("rewind {store} --to 4 --apply"));
        shell.succeeds(&format!("diff {store} --from 4"));
        shell.succeeds(&format!("verify {store}"));
    });
}

#[test]
fn t9_forget_leaves_nothing_of_a_player_in_the_store_or_its_files() {
    if Game::has_run_here() {
        return;
    }
    let account =
        r#"{"key":"everstate:account:ada","name":"PUBLIC","scopeKey":"everstate:accounts"}"#;
    crate::game::on_each_store(&format!("{}\n{account}", hamlet::lines()), |shell, store| {
        shell.succeeds(&format!(
            r#"set {store} player:ada Bag.items [{{"name":"Diary","count":1}}]"#
        ));
        let game = Game::start(store, "player:ada");
        shell.fails(&format!("forget {store} player:ada"), 1, "try again once it has left play");
        drop(game);

        let said = everstate_test_browser::eventually(
            || with(shell, &format!("forget {store}"), "player:ada"),
            |(code, _)| *code == 0,
        );
        assert!(
            said.1
                .contains(r#"and the account "ada", and emptied the references to it in 1 entity"#),
            "{said:?}"
        );
        let mut traces = fs::read(store)
            .map(|file| String::from_utf8_lossy(&file).into_owned())
            .unwrap_or_default();
        for point in json_lines(&shell.succeeds(&format!("history {store} --json"))) {
            traces += &shell.succeeds(&format!("list {store} --json --at {}", point["point"]));
        }
        traces += &shell.succeeds(&format!("export {store}"));
        for word in [":ada", "Ada", "Sword", "Diary", "PUBLIC", "\"hat\""] {
            assert!(!traces.contains(word), "{word}");
        }
        shell.fails(&format!("history {store} hat"), 1, "no record has had the key");
        shell.fails(&format!("forget {store} player:ada"), 1, "no trace");
        shell.succeeds(&format!("rewind {store} --to 1 --apply"));
        assert_eq!(json_lines(&shell.succeeds(&format!("list {store} --json"))).len(), 3);
    });
}

#[test]
fn forget_erases_a_part_that_is_a_scene_entity() {
    let lines = r#"{"key":"home"}
        {"key":"scene:7","sceneId":7,"parentKey":"home","name":"Private"}
        {"key":"rock"}"#;
    crate::game::on_each_store(lines, |shell, store| {
        shell.succeeds(&format!("forget {store} home"));
        shell.fails(&format!("history {store} scene:7"), 1, "no record has had the key");
    });
}

#[test]
fn a_store_of_the_first_release_gets_a_history_in_place() {
    let (shell, server) = (Shell::new(), Server::start());
    let pinned = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../pinned");
    shell.write("old.db", fs::read(pinned.join("sqlite/v1/0.1.0.db")).unwrap());
    let dump = fs::read_to_string(pinned.join("postgres/v1/0.1.0.sql")).unwrap();
    let url = server.as_ref().inspect(|server| server.restore(&dump)).map(Server::url);
    for store in [shell.path("old.db").display().to_string()].into_iter().chain(url) {
        let before = shell.succeeds(&format!("export {store}"));
        assert!(shell.run(&format!("history {store}"), 0)[1].contains("no points yet"));
        drop(everstate_sql::open(&store).unwrap());
        assert!(shell.succeeds(&format!("history {store}")).ends_with("  upgrade\n"));
        shell.succeeds(&format!("delete {store} specimen"));
        assert_eq!(shell.succeeds(&format!("export {store} --at 1")), before);
        shell.succeeds(&format!("rewind {store} --to 1 --apply"));
        shell.succeeds(&format!("diff {store} --from 1"));
    }
}
