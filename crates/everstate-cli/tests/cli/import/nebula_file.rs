use serde_json::json;

use super::{assert_imports_as, nebula_records, refusal};

const STORE: &[u8] = include_bytes!("../../vectors/nebula-store.bin");

/// Byte offsets in the first record of `STORE`.
const KEY: usize = 9;
const PREFAB_NAME: usize = 0x14;
const TIME: usize = 0x9f;
const SCOPE_KEY: usize = 0xab;
const PART_ID: usize = 0xb8;
const END: usize = 0xc2;

/// A file of the first record, as far as `end`.
fn first(version: u8, end: usize) -> Vec<u8> {
    [b"EBNP", &[version, 1, 0, 0, 0][..], &STORE[KEY..end]].concat()
}

#[test]
fn each_version_gives_the_records_of_the_json() {
    assert_imports_as(STORE, &nebula_records());
    let mut record = nebula_records().remove(0);
    record["partId"] = json!("");
    assert_imports_as(&first(2, PART_ID), &[record.clone()]);
    record["scopeKey"] = json!("");
    assert_imports_as(&first(1, SCOPE_KEY), &[record]);
}

#[test]
fn a_null_string_is_empty_and_a_time_can_be_before_1970() {
    let mut bytes = first(3, END);
    let ticks: u64 = (621_355_968_000_000_000 - 1) | 1 << 63;
    bytes[TIME..TIME + 8].copy_from_slice(&ticks.to_le_bytes());
    bytes.splice(PREFAB_NAME..PREFAB_NAME + 7, [0, 0]);
    let mut record = nebula_records().remove(0);
    (record["prefabName"], record["savedAt"]) = (json!(""), json!(-1));
    assert_imports_as(&bytes, &[record]);
}

#[test]
fn damage_is_found_by_record_offset_and_field() {
    for (place, new, cause) in [
        (4, &[0][..], "header, byte 4: field version: it is 0"),
        (4, &[4], "field version: it is 4, and this build reads 1 to 3"),
        (5, &[0xff; 4], "header, byte 5: field count: -1 is out of range"),
        (5, &[0xff, 0xff, 0xff, 0x7f], "record 4, byte 459: field key: the file is cut short"),
        (5, &[1], "byte 194: the file goes on"),
        (KEY, &[1], "record 1, byte 9: field key: a key cannot be empty"),
        (END + 2, &[0xff], "record 2, byte 194: field key: it is not UTF-8"),
    ] {
        let mut bytes = STORE.to_vec();
        bytes[place..place + new.len()].copy_from_slice(new);
        refusal(bytes, cause);
    }
    for size in (4..STORE.len()).rev().step_by(7) {
        refusal(&STORE[..size], "the file is cut short");
    }
}
