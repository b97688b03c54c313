use serde_json::Value;

use crate::{
    hamlet::{lines, on_each_store},
    shell::Shell,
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
        (&["--prefab", "cat"], ""),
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
        ("Chest.Coins > 0", ""),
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
        (0..2500).map(|it| format!("{{\"key\":\"{it:04}\"}}\n")),
    ));
    let table = shell.succeeds("list world.db");
    assert!(table.lines().skip(1).map(|line| line[..4].parse::<u32>().unwrap()).eq(0..2500));
}
