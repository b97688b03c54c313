//! Whether a layout is one that this build can read.

use std::collections::{BTreeMap, HashMap};

use everstate::{record::Layout, value::Type};
use serde::Deserialize;

const VERSION: u64 = 1;

/// A world has few layouts, but nothing stops each record from having its own.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct Layouts(HashMap<Layout, Result<(), String>>);

impl Layouts {
    pub(super) fn check(&mut self, layout: &Layout) -> Result<(), String> {
        if self.0.len() == REMEMBERED {
            self.0.clear();
        }
        self.0.entry(layout.clone()).or_insert_with(|| check(layout.as_json())).clone()
    }
}

#[derive(Deserialize)]
struct Head {
    version: u64,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "it is read only to learn whether it can be")]
struct Contents {
    components: BTreeMap<String, BTreeMap<String, Type>>,
    #[serde(default)]
    removed: Vec<String>,
    #[serde(default)]
    versions: BTreeMap<String, u16>,
}

fn check(json: &str) -> Result<(), String> {
    match parse::<Head>(json)?.version {
        VERSION => parse::<Contents>(json).map(drop),
        other => Err(format!("it has version {other}, and this build reads version {VERSION}")),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            // An unknown type is followed by the name of every known one.
            let cause = error.to_string();
            let cause = cause.split(", expected one of").next().unwrap_or_default();
            cause.split(" at line ").next().unwrap_or_default().to_owned()
        },
    )
}
