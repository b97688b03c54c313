use serde_json::{Value, json};

use crate::{
    hamlet::{lines, on_each_store},
    shell::Shell,
    ui::town::blob,
};

#[track_caller]
fn keys(shell: &Shell, flags: &[&str]) -> String {
    let output = shell.command("list world.db --json").args(flags).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let key = |line: &str| line.parse::<Value>().unwrap()["key"].as_str().unwrap().to_owned();
    Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines().map(key)).join(" ")
}

#[test]
fn the_table_has_a_column_for_each_value_asked_about() {
    on_each_store(|shell, store| {
        assert_eq!(
            shell.succeeds(&format!("list {store} --where Purse.coins>=100")),
            "\
KEY         KIND            NAME          SCOPE  PLACE    BYTES  SAVED                 Purse.coins
chest       chest           -             keep   cellar      40  1970-01-01T00:00:00Z  100
player:ada  Bag,Purse,Seed  Ada\\u{1b}[2J  -      c/0/0/1     67  1970-01-02T00:00:00Z  120
"
        );
    });
}

#[test]
fn a_value_has_one_column_however_far_apart_its_conditions_are() {
    let shell = Shell::with_world(&lines());
    let table = shell
        .succeeds("list world.db --where Purse.coins>1 --where Seed.0>1 --where Purse.coins<999");
    let headings = table.lines().next().unwrap().split_whitespace();
    assert_eq!(Vec::from_iter(headings.skip(7)), ["Purse.coins", "Seed.0"]);
}

#[test]
fn filters_choose_by_place_and_kind() {
    let shell = Shell::with_world(&lines());
    for (flags, expected) in [
        (&[][..], "chest hat old pet player:ada"),
        (&["--scope", ""], "hat old pet player:ada"),
        (&["--scope", "keep"], "chest"),
        (&["--container", "cellar"], "chest"),
        (&["--container", "c/0/0/1"], "player:ada"),
        (&["--container", "rt_1"], "player:ada"),
        (&["--container", ""], "hat old"),
        (&["--carrier", "player:ada"], "pet"),
        (&["--prefab", "dog"], "pet"),
        (&["--owned"], "hat player:ada"),
        (&["--owned", "--search", "ADA"], "player:ada"),
        (&["--search", " ada "], "player:ada"),
        (&["--prefab", "dog", "--scope", "keep"], ""),
        (&["--carrier", "chest"], ""),
    ] {
        assert_eq!(keys(&shell, flags), expected, "{flags:?}");
    }
}

#[test]
fn conditions_compare_decoded_values_exactly() {
    let shell = Shell::with_world(&lines());
    for (condition, expected) in [
        ("Purse.coins > 100", "player:ada"),
        ("Purse.coins<=100.5", "chest"),
        ("Purse.coins != 100", "player:ada"),
        ("Purse.coins > -1", "chest player:ada"),
        ("Seed.0 == 18446744073709551614", "chest"),
        ("Stat<Luck>.0 = 0.1", "pet"),
        ("Stat<Luck>", "pet"),
        ("Bag.items ~ sword", "player:ada"),
        ("Bag.items[0].count < 2", "player:ada"),
        (r#"Bag.items.0.name == "Sword""#, ""),
        ("Pet.owner == player:ada", "pet"),
        ("Pet.owner == null", ""),
        ("Locked", "chest"),
        ("Chest", "old"),
        ("Purse.coins > 5000", ""),
        (r#"Chest.Coins == {"hex":"29000000"}"#, "old"),
    ] {
        assert_eq!(keys(&shell, &["--where", condition]), expected, "{condition}");
    }
    assert_eq!(keys(&shell, &["--where", "Purse.coins > 1", "--where", "Bag"]), "player:ada");
}

#[test]
fn a_condition_that_cannot_be_meant_is_pointed_out() {
    let shell = Shell::with_world(&lines());
    for condition in
        ["coins>1", "coins>1.5", "Purse.coins=>1", "Purse.coins>", "Purse.", ".a", "A.b>1&&A.b<3"]
    {
        shell.fails(&format!("list world.db --where {condition}"), 2, "condition");
    }
    let [out, warning] = shell.run("list world.db --json --where Purse.Coins>1", 0);
    assert!(out.is_empty() && warning.contains("no record has Purse.Coins"), "{warning}");
}

#[test]
fn a_long_list_has_every_row() {
    let shell = Shell::with_world(&String::from_iter(
        (0..2500).map(|key| format!("{{\"key\":\"{key:04}\"}}\n")),
    ));
    let table = shell.succeeds("list world.db");
    assert!(table.lines().skip(1).map(|line| line[..4].parse::<u32>().unwrap()).eq(0..2500));
}

/// Gives standard error, for flags that list nothing, not even the heading of a table.
#[track_caller]
fn complaint(shell: &Shell, flags: &[&str], code: i32) -> String {
    let output = shell.command("list world.db").args(flags).output().unwrap();
    assert!(output.status.code() == Some(code) && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_value_that_is_compared_with_another_kind_is_an_error_that_names_the_cause() {
    let shell = Shell::with_world(&lines());
    for (condition, cause) in [
        (
            "Purse.coins > 5,000",
            r#"is a number, such as 100, and "5,000" is not; write it with no separators, as 5000"#,
        ),
        ("Purse.coins != 5 000", "as 5000"),
        ("Purse.coins < -1_000_000", "as -1000000"),
        ("Stat<Luck>.0 < 0,5", "digits and at most a point"),
        ("Purse.coins > 5k", "digits and at most a point"),
        (r#"Purse.coins == "100""#, "is a number"),
        ("Purse.coins > 5000 and Chest", "a condition has no `and`"),
        ("Bag.items == sword", "look inside with ~"),
        ("Bag.items[0] == 1", "name a field"),
        ("Bag.items[0].name == 7", "put double quotes around it"),
    ] {
        let error = complaint(&shell, &["--where", condition], 1);
        assert!(error.starts_with("error: ") && error.contains(cause), "{condition}: {error}");
    }
    assert!(complaint(&shell, &["--where", "Purse.coins > true"], 2).contains("have an order"));
}

#[test]
fn a_filter_that_no_record_could_meet_is_explained_in_place_of_an_empty_list() {
    let shell = Shell::with_world(&lines());
    for (flag, value, cause) in [
        (
            "--where",
            "Wallet.coins > 1",
            "no record has Wallet.coins; did you mean Chest.Coins or Purse.coins?",
        ),
        ("--where", "purse.Coins > 1", "did you mean Purse.coins?"),
        ("--where", "Loked", "did you mean Locked?"),
        ("--where", "Locked and Purse.coins > 1", "a condition has no `and`"),
        ("--where", "Bag.items[0].amount > 1", r#"one Bag.items is [{"name""#),
        ("--where", "Bag.items ~ sword or axe", "a condition has no `and` or `or`"),
        ("--where", "Pet.owner == Player:Ada", r#"case counts, and one is "player:ada""#),
        ("--where", "Pet.owner == “player:ada”", "straight double quotes"),
        ("--where", "Chest.Coins > 0", "bytes that only the game can read"),
        ("--prefab", "Dog", "did you mean dog?"),
        ("--scope", "kep", "did you mean keep?"),
        ("--container", "0,0,1", "a chunk as c/X/Y/Z"),
        ("--carrier", "ada", r#"no record has the key "ada""#),
        ("--search", "sword", "write a condition"),
    ] {
        let warning = complaint(&shell, &[flag, value], 0);
        assert!(warning.starts_with("warning: ") && warning.contains(cause), "{value}: {warning}");
    }
}

#[test]
fn a_search_finds_the_name_in_a_component() {
    let record = |key, entry, payload: &[u8]| {
        json!({"key": key, "state": blob(&[(entry, payload)])}).to_string()
    };
    let shell = Shell::with_world(&String::from_iter([
        record("1", "Village.name", b"\x08\0Oakdale"),
        record("2", "Name.0", b"\x04\0Oak"),
        record("3", "Sign.text", b"\x04\0Oak"),
        record("4", "Code.name", b"\x09\0Oak"),
    ]));
    assert_eq!(keys(&shell, &["--search", "oak"]), "1 2");
    assert!(shell.succeeds("list world.db --search dale").contains("Oakdale"));
}
