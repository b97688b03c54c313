use serde_json::{Value, json};

use crate::{
    hamlet::{lines, on_each_store},
    shell::Shell,
};

/// One whose `new.db` has the records of its `world.db`, as `edit` leaves them.
fn edited(edit: impl FnOnce(&mut Vec<Value>)) -> Shell {
    let shell = Shell::with_world(&lines());
    let mut records = shell.export();
    edit(&mut records);
    shell.write("in.jsonl", String::from_iter(records.iter().map(|record| format!("{record}\n"))));
    shell.succeeds("import new.db in.jsonl");
    shell
}

#[test]
fn a_world_that_was_only_saved_again_is_the_same() {
    on_each_store(|shell, store| {
        shell.succeeds(&format!("set {store} chest Purse.coins 100"));
        assert_eq!(shell.succeeds(&format!("diff world.db {store}")), "");
    });
}

#[test]
fn entities_fields_and_markers_are_named() {
    let shell = edited(|all| {
        all[0]["layout"]["components"].as_object_mut().unwrap().remove("Locked");
        all[2]["state"] = json!("AQEA");
        all[3]["layout"] = Value::Null;
        all[4]["position"][1] = json!("NaN");
        all.remove(1);
        all.extend([json!({ "key": "a" }), json!({ "key": "z\u{1b}" })]);
    });
    let [out, summary] = shell.run("diff world.db new.db", 1);
    assert_eq!(
        out,
        r#"+ a
~ chest  Locked: {} -> nothing
- hat
~ old  references: nothing -> []
~ old  state: nothing -> "AQEA"
~ old  Chest.Coins: {"hex":"29000000"} -> nothing
~ player:ada  position: [1.0,2.0,3.0] -> [1.0,"NaN",3.0]
+ z\u{1b}
"#
    );
    assert!(summary.contains("2 added, 1 removed, 3 changed"), "{summary}");
    let [back, _] = shell.run("diff new.db world.db --json", 1);
    let back = Vec::from_iter(back.lines().map(|line| line.parse::<Value>().unwrap()));
    assert_eq!(
        back[1],
        json!({ "key": "chest", "change": "changed", "component": "Locked", "new": {} })
    );
    assert_eq!(back[7], json!({ "key": "z\u{1b}", "change": "removed" }));
}

#[test]
fn many_records_are_matched_up() {
    let numbered = |step| {
        String::from_iter((0..3000).step_by(step).map(|key| format!("{{\"key\":\"{key}\"}}\n")))
    };
    let shell = Shell::with_world(&numbered(2));
    shell.write("in.jsonl", numbered(3));
    shell.succeeds("import new.db in.jsonl");
    assert!(shell.run("diff world.db new.db", 1)[1].contains("500 added, 1000 removed, 0 changed"));
    shell.fails("diff world.db gone.db", 1, "does not exist");
}
