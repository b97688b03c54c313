use std::fs;

use super::chests;
use crate::shell::Shell;

/// Its `a.world` and its `world.db` have the same chests.
fn twins() -> Shell {
    let shell = Shell::new();
    chests::save(&shell.path("a.world"), 30);
    shell.import(&shell.succeeds("export a.world"));
    shell
}

#[test]
fn a_world_file_reads_as_a_store_of_its_records_does() {
    let shell = twins();
    let key = shell.export()[0]["key"].as_str().unwrap().to_owned();
    for command in
        ["list @ --where Chest.coins>20", "list @ --json", "stats @", &format!("show @ {key}")]
    {
        let [file, store] =
            ["a.world", "world.db"].map(|path| shell.succeeds(&command.replace('@', path)));
        assert!(file == store && file.lines().count() >= 9, "{file}\n{store}");
    }
    assert_eq!(shell.succeeds("diff a.world world.db"), "");
    shell.succeeds(&format!("set world.db {key} Chest.coins 99"));
    assert!(
        shell.run("diff world.db a.world", 1)[0]
            .starts_with(&format!("~ {key}  Chest.coins: 99 -> "))
    );
    shell.fails(&format!("set a.world {key} Chest.coins 1"), 1, "is a world file");
}

#[test]
fn a_damaged_one_gives_no_results() {
    let shell = twins();
    let whole = shell.read("a.world");
    fs::write(shell.path("a.world"), &whole[..whole.len() - 4]).unwrap();
    for command in [
        "list a.world",
        "show a.world x",
        "stats a.world",
        "diff a.world world.db",
        "diff world.db a.world",
    ] {
        shell.fails(command, 1, "damaged");
    }
}
