use crate::shell::Shell;

#[test]
fn prints_the_container_id() {
    for (arguments, id) in [
        ("--part c/0/0/-1", "rt_2097151\n"),
        ("--scope= --part c/-1/0/0", "rt_9223367638808264704\n"),
        ("--scope world/alpha --part c/+1/00/-2", "rt_7764605123837071696\n"),
        ("--scope wörld/α --part c/0/-1/0", "rt_11292750381818195221\n"),
    ] {
        assert_eq!(Shell::new().succeeds(&format!("chunk {arguments}")), id);
    }
}

#[test]
fn a_bad_part_or_scope_is_wrong_usage() {
    let shell = Shell::new();
    for part in ["c/1/2", "c/1048576/0/0", "c/0/0/\u{1b}[2J"] {
        shell.fails(&format!("chunk --part {part}"), 2, "a part id is c/X/Y/Z");
    }
    shell.fails("chunk", 2, "--part");
    shell.fails(&format!("chunk --part c/0/0/0 --scope {}", "a".repeat(513)), 2, "at most 512");
}
