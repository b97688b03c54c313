//! What becomes of a row whose bytes have changed. Each check takes an empty store, and a way to run SQL on it.

use everstate::{
    record::{Layout, Record, Reference},
    store::{Claim, Select, Store},
};
use everstate_sql::{open, open_read_only, open_to_mend};

use crate::{
    calls::{all, holding, read, save},
    operator::get,
};

pub(crate) const LAYOUT: &str = r#"{"components":{"Chest":{"Chest.coins":"u32"}},"version":1}"#;

/// A record with something in every column.
pub(crate) fn chest(key: &str) -> Record {
    let mut record = holding(key, *b"\x01\x01\0\x0c\0Chest.coins\x04\0\x29\0\0\0");
    (record.prefab_name, record.name, record.saved_by) =
        ("box".into(), "Old".into(), "north".into());
    (record.scope_key, record.container_id, record.part_id) =
        ("s".into(), "inn".into(), "p".into());
    (record.position, record.rotation, record.velocity) = ([1.0; 3], [0.5; 4], [2.0; 3]);
    record.layout = Some(Layout::from_json(LAYOUT).unwrap());
    record.references.push(Reference::new("Chest.coins", 0, "ada"));
    record
}

pub(crate) fn damaged_keys(store: &mut dyn Store) -> Vec<String> {
    all(store)
        .into_iter()
        .filter(|record| record.damage().is_some())
        .map(|record| record.key)
        .collect()
}

/// Each change leaves a value that its field can hold.
pub(crate) fn assert_every_column_is_covered(url: &str, sql: &dyn Fn(&str)) {
    let changes = [
        "key = 'renamed'",
        "epoch = 2",
        "version = 3",
        "scene_id = 1",
        "owned = TRUE",
        "server_driven = TRUE",
        "replicated = FALSE",
        "prefab_id = 7",
        "prefab_name = 'bax'",
        "scope_key = 't'",
        "container_id = 'ink'",
        "part_id = 'q'",
        "carrier_key = 'cart'",
        "parent_key = 'cart'",
        "position = velocity",
        "rotation = substr(rotation, 1, 0)",
        "velocity = position",
        "name = 'Ola'",
        "name = 'Oldn', saved_by = 'orth'",
        "saved_at = saved_at + 1",
        "saved_by = ''",
        "layout_id = NULL",
        "refs = replace(refs, 'ada', 'adb')",
        "state = substr(state, 1, 21)",
        "checksum = 0",
    ];
    let mut writer = open(url).unwrap();
    save(&mut *writer, changes.into_iter().chain(["sound"]).map(chest)).unwrap();
    assert_eq!(damaged_keys(&mut *writer), [""; 0]);
    for change in changes {
        sql(&format!("UPDATE records SET {change} WHERE key = '{}'", change.replace('\'', "''")));
    }
    drop(writer);
    for open in [open_read_only, open_to_mend, open] {
        let records = all(&mut *open(url).unwrap());
        assert_eq!(records.len(), changes.len() + 1);
        for record in records {
            let is_damaged = record.damage().is_some_and(|cause| cause.contains("checksum"));
            assert_eq!(is_damaged, record.key != "sound", "{}", record.key);
        }
    }
}

pub(crate) fn assert_a_layout_is_covered_and_new_saves_are_sound(url: &str, sql: &dyn Fn(&str)) {
    let mut writer = open(url).unwrap();
    save(&mut *writer, [chest("a"), Record::new("b")]).unwrap();
    sql("UPDATE layouts SET json = replace(json, 'coins', 'coinr')");
    assert_eq!(damaged_keys(&mut *writer), ["a"]);
    save(&mut *writer, [chest("c")]).unwrap();
    assert_eq!(get(&mut *writer, "c").layout, chest("c").layout);
}

pub(crate) fn assert_damage_outlasts_claims_and_copies(urls: [&str; 2], sql: &dyn Fn(&str)) {
    let mut writer = open(urls[0]).unwrap();
    save(&mut *writer, [chest("a"), chest("b")]).unwrap();
    sql("UPDATE records SET name = 'Ola' WHERE key = 'a'");
    let records = all(&mut *writer);
    writer.claim(&Vec::from_iter(records.iter().map(Claim::record))).unwrap();
    writer.release(&["a".into(), "b".into()]).unwrap();
    assert_eq!(damaged_keys(&mut *writer), ["a"]);

    let records = all(&mut *writer);
    let exported = records.iter().map(|record| serde_json::to_string(record).unwrap());
    let mut imported = exported.map(|line| Ok(serde_json::from_str(&line).unwrap()));
    everstate_sql::import(urls[1], &mut imported).unwrap();
    assert_eq!(all(&mut *open_read_only(urls[1]).unwrap()), records);
}

pub(crate) fn assert_an_operator_can_replace_or_delete_it(url: &str, sql: &dyn Fn(&str)) {
    save(&mut *open(url).unwrap(), ["a", "b", "c"].map(chest)).unwrap();
    sql("UPDATE records SET version = 9 WHERE key = 'a'");
    sql("UPDATE records SET epoch = -1 WHERE key IN ('b', 'c')");
    let mut operator = open_to_mend(url).unwrap();
    let [mut a, mut b, c] = all(&mut *operator).try_into().unwrap();
    a.accept_damage().unwrap();
    b.accept_damage().unwrap();
    operator.mend(&[a, b], &[c]).unwrap();
    drop(operator);

    let found = read(&mut *open(url).unwrap(), Select::InScope("s")).unwrap();
    let found = Vec::from_iter(found.into_iter().map(|record| (record.key, record.layout)));
    assert_eq!(found, ["a", "b"].map(|key| (key.to_owned(), chest(key).layout)));
}
