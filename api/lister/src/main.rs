//! Writes the listing of each library's public API, for `api/list`.
//!
//! It reads `cargo metadata` from standard input, and rustdoc's JSON from the target folder.

use std::{collections::HashSet, env, error::Error, fs, io, path::Path};

use public_api::{Builder, PublicItem, tokens::Token};
use serde_json::Value;

/// Every type has these or lacks them, and no caller relies on that as on `Send` and `Sync`.
const UNLISTED_TRAITS: [&str; 6] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::args_os().nth(1).ok_or("name a folder to write to")?;
    let metadata: Value = serde_json::from_reader(io::stdin().lock())?;
    let target = Path::new(metadata["target_directory"].as_str().ok_or("no target folder")?);
    for package in metadata["packages"].as_array().ok_or("no packages")? {
        let Some((name, library)) = package["name"].as_str().zip(published_library(package)) else {
            continue;
        };
        let json = target.join("doc").join(library).with_extension("json");
        let items =
            items(&json, library).map_err(|error| format!("{}: {error}", json.display()))?;
        let lines = features(package).into_iter().chain(items);
        let text: String = lines.map(|line| line + "\n").collect();
        fs::write(Path::new(&folder).join(name).with_extension("txt"), text)?;
    }
    Ok(())
}

fn published_library(package: &Value) -> Option<&str> {
    let is_library = |it: &&Value| it["kind"][0] == "lib" || it["kind"][0] == "proc-macro";
    let library = package["targets"].as_array()?.iter().find(is_library)?;
    library["name"].as_str().filter(|_| package["publish"].is_null())
}

fn features(package: &Value) -> Vec<String> {
    let all = &package["features"];
    let is_default =
        |name: &str| all["default"].as_array().into_iter().flatten().any(|feature| feature == name);
    let names =
        all.as_object().into_iter().flat_map(|all| all.keys()).filter(|name| *name != "default");
    names
        .map(|name| format!("feature {name}{}", if is_default(name) { " (default)" } else { "" }))
        .collect()
}

/// An impl of a trait is listed without its methods, which the trait settles. An item of the prelude is
/// listed without its members, which are under its other path.
fn items(json: &Path, library: &str) -> public_api::Result<Vec<String>> {
    let api = Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let ids = |is_wanted: &dyn Fn(&PublicItem) -> bool| -> HashSet<_> {
        api.items().filter(|item| is_wanted(item)).map(PublicItem::id).collect()
    };
    let impls = ids(&|item| trait_of(item).is_some());
    let modules = ids(&|item| item.to_string().starts_with("pub mod "));
    let prelude = ids(&|item| item.to_string() == format!("pub mod {library}::prelude"));

    // Each item of a module is followed by its members.
    let mut is_in_prelude = false;
    let is_listed = |item: &&PublicItem| {
        let has_parent_in = |ids: &HashSet<_>| item.parent_id().is_some_and(|id| ids.contains(&id));
        if has_parent_in(&modules) {
            is_in_prelude = has_parent_in(&prelude);
            return true;
        }
        !is_in_prelude
            && trait_of(item).is_none_or(|name| !UNLISTED_TRAITS.contains(&name.as_str()))
            && (!has_parent_in(&impls) || item.to_string().starts_with("pub type "))
    };
    Ok(api.items().filter(is_listed).map(|item| line(item, library)).collect())
}

/// rustdoc names another crate's type by the private module that defines it. Those of Everstate's own
/// crates are left out, so that moving a file changes no line.
fn line(item: &PublicItem, library: &str) -> String {
    let (mut tokens, mut line, mut is_in_sibling) =
        (item.tokens().peekable(), String::new(), false);
    while let Some(token) = tokens.next() {
        match token {
            Token::Identifier(_)
                if is_in_sibling && tokens.next_if(|token| token.text() == "::").is_some() =>
            {
                continue;
            }
            Token::Identifier(name) => {
                is_in_sibling = name.starts_with("everstate") && name != library
            }
            _ => is_in_sibling &= token.text() == "::",
        }
        line += token.text();
    }
    line
}

/// The last word of the trait, if the item is an impl of one.
fn trait_of(item: &PublicItem) -> Option<String> {
    let line = item.to_string();
    let head = line.trim_start_matches("unsafe ").strip_prefix("impl")?.split_once(" for ")?.0;
    head.rsplit("::").next().map(str::to_owned)
}
