//! Each module of the core uses only those that come before it.

use std::{collections::BTreeSet, fs, path::Path};

/// From the bottom up, as in docs/architecture.md. Modules in one string do not use each other.
const LAYERS: &[&str] = &[
    "durable json_slip peer pool runtime text varint",
    "buffer lock private_files transport value",
    "hook message",
    "stateful",
    "blob letter",
    "record",
    "clock place",
    "schema",
    "evolution",
    "store",
    "account inspect ledger",
    "prediction",
    "records sync",
    "file history mail read",
    "save_error",
    "checkpoint",
    "event",
    "world_state",
    "net persistence",
    "residency",
    "cluster",
    "session testing",
];

fn layer(module: &str) -> usize {
    let layer = LAYERS.iter().position(|layer| layer.split(' ').any(|name| name == module));
    layer.unwrap_or_else(|| panic!("`{module}` is in no layer"))
}

/// The modules that a file names after `crate::`, outside its comments and its tests.
fn used_modules(source: &str) -> BTreeSet<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = code.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let mut names = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        // Of a list, only what is directly in it stays.
        let mut depth = 0;
        let outer = path.chars().map_while(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            (depth > 0).then_some(if depth == 1 && c != '{' { c } else { ' ' })
        });
        let list = if path.starts_with('{') { outer.collect() } else { path.replace(',', " ") };
        let is_name = |c: &char| c.is_alphanumeric() || *c == '_';
        names.extend(list.split(',').map(|item| item.trim().chars().take_while(is_name).collect()));
    }
    // The root's own exports start with a capital.
    names.retain(|name: &String| name.starts_with(char::is_lowercase));
    names
}

fn find_upward_uses(module: &str, path: &Path, found: &mut Vec<String>) {
    if path.file_stem().unwrap().to_str().unwrap().ends_with("tests") {
        return;
    }
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            find_upward_uses(module, &entry.unwrap().path(), found);
        }
        return;
    }
    for used in used_modules(&fs::read_to_string(path).unwrap()) {
        if used != module && layer(&used) >= layer(module) {
            found.push(format!("{} uses `{used}`", path.display()));
        }
    }
}

#[test]
fn a_module_uses_only_the_layers_below_it() {
    let mut found = Vec::new();
    for entry in fs::read_dir("src").unwrap() {
        let path = entry.unwrap().path();
        match path.file_stem().unwrap().to_str().unwrap() {
            "lib" => {}
            module => find_upward_uses(module, &path, &mut found),
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn uses_are_found_in_lists_and_in_paths() {
    let source =
        "use crate::{Tick, file::{Cut, read}, sync};\n// crate::net\nlet _ = crate::pool::f(a, b);";
    assert_eq!(Vec::from_iter(used_modules(source)), ["file", "pool", "sync"]);
}
