use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::shell::Shell;

const CHEST: &str =
    "0102000c0043686573742e436f696e730400290000000c0043686573742373746174650200d204";

#[test]
fn every_vector_lists_alike_from_each_source() {
    let shell = Shell::new();
    let vectors: Vec<Value> = serde_json::from_str(include_str!("../vectors/blobs.json")).unwrap();
    let names = |of: &Value| {
        let entries = of["entries"].as_array().unwrap().iter();
        Vec::from_iter(entries.map(|entry| entry["name"].clone()))
    };
    for vector in vectors {
        let hex = vector["hex"].as_str().unwrap();
        let bytes = hex::decode(hex).unwrap();
        shell.write("state.bin", &bytes);
        let listing = shell.succeeds("blob --json state.bin");
        assert_eq!(names(&listing.parse().unwrap()), names(&vector));
        for source in [
            format!("--hex {hex}"),
            format!("--hex 0x{}\n", hex.to_uppercase()),
            format!("--base64 {}", BASE64_STANDARD.encode(&bytes)),
        ] {
            assert_eq!(shell.succeeds(&format!("blob --json {source}")), listing);
        }
    }
}

#[test]
fn prints_a_table_or_json_or_one_entry() {
    let blob = |flags| Shell::new().succeeds(&format!("blob --hex {CHEST} {flags}"));
    assert_eq!(
        blob(""),
        "ENTRY           BYTES  HEX\n\
         Chest.Coins         4  29000000\n\
         Chest#state         2  d204\n"
    );
    assert_eq!(
        blob("--json").trim_end(),
        r#"{"version":1,"entries":[{"name":"Chest.Coins","hex":"29000000"},{"name":"Chest#state","hex":"d204"}]}"#
    );
    assert_eq!(blob("--entry Chest#state"), "d204\n");
}

#[test]
fn the_version_is_the_blobs_own() {
    for (hex, version) in [("000000", "0"), ("", "null")] {
        let listing = Shell::new().succeeds(&format!("blob --json --hex={hex}"));
        let expected = format!("{{\"version\":{version},\"entries\":[]}}\n");
        assert_eq!(listing, expected);
    }
}

#[test]
fn a_cut_blob_still_gives_what_lies_before_the_cut() {
    let shell = Shell::new();
    let cut = format!("blob --hex {}", &CHEST[..CHEST.len() - 2]);
    let coins = shell.succeeds(&format!("{cut} --entry Chest.Coins"));
    assert_eq!(coins, "29000000\n");
    shell.fails(&format!("{cut} --entry Chest#state"), 1, "cut short");
    shell.fails(&cut, 1, "byte 22");
}

#[test]
fn what_cannot_be_listed_exits_with_one() {
    let shell = Shell::new();
    shell.write("text", CHEST);
    shell.write("huge", vec![1; (16 << 20) + 1]);
    for (arguments, cause) in [
        ("--hex 010000 --entry Chest.Coins", "no entry"),
        ("--hex 020000 --json", "version 2"),
        ("--hex 01000", "pairs of hex digits"),
        ("--base64 AQA", "padded base64"),
        ("absent", "cannot open absent"),
        ("text", "--hex or --base64"),
        ("huge", "over 16 MiB"),
    ] {
        shell.fails(&format!("blob {arguments}"), 1, cause);
    }
}

#[test]
fn control_characters_in_a_name_are_escaped() {
    let blob = |flags| Shell::new().succeeds(&format!("blob --hex 01010005001b0ac29b0000 {flags}"));
    assert!(blob("").contains(r"\u{1b}\n\u{9b}"));
    assert!(blob("--json").contains(r"\u001b\n\u009b"));
}
