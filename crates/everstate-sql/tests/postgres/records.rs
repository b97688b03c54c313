//! What is written and read, on a connection that works.

use std::ops::ControlFlow;

use everstate::{
    record::{Epoch, Layout, MAX_KEY_SIZE, Record, Reference},
    store::{Checkpoint, Claim, Select, StoreError, conformance},
};
use everstate_sql::{import, open, open_read_only};
use everstate_test_postgres::{Proxy, Server};

use crate::{
    batches,
    calls::{all, assert_fails, holding, read, save},
    eventually,
};

/// With more layouts than a transaction keeps in memory.
fn numbered(count: usize) -> Vec<Record> {
    let record = |index| {
        let mut record = holding(&format!("{index:05}"), [index as u8; 100]);
        let json = format!(r#"{{"kind": {}}}"#, index / 8);
        record.layout = Some(Layout::from_json(&json).unwrap());
        (record.version, record.parent_key) = (1, format!("parent {}", index % 2));
        record
    };
    (0..count).map(record).collect()
}

#[test]
fn conforms() {
    let Some(server) = Server::start() else { return };
    conformance::run(|name| open(&format!("{}&world={name}", server.url())));
}

#[test]
fn any_text_is_kept_and_plain_text_is_plain_in_sql() {
    let Some(server) = Server::start() else { return };
    let mut store = open(&server.url()).unwrap();
    // It does not compress, so no index could hold it whole.
    let long = String::from_iter((1..9000_u64).map(|number| (number.pow(4) % 99_991).to_string()));
    let texts = ["Ålma", "a\0b", "\0\0", "\u{1}0", "\u{1}1\u{1}", &long, &format!("{long}.")];
    for (index, text) in texts.into_iter().enumerate() {
        let mut record = Record::new(format!("{index}{}", "\u{1}".repeat(MAX_KEY_SIZE - 1)));
        (record.name, record.parent_key, record.saved_by) = (text.into(), text.into(), text.into());
        record.references.push(Reference::new(text, 0, text));
        record.layout = Layout::from_json(&serde_json::json!({ text: 1 }).to_string()).ok();
        (record.version, record.saved_at) = (u64::MAX, i64::MIN);
        store.import(&mut [Ok(record.clone())].into_iter()).unwrap();
        assert_eq!(read(&mut *store, Select::ChildrenOf(&[text.into()])).unwrap(), [record]);
    }
    assert_eq!(server.sql("SELECT name FROM everstate_default.records WHERE key < '1'"), "Ålma");
}

#[test]
fn keys_sort_by_their_bytes_whatever_the_database_collates_by() {
    let Some(server) = Server::start() else { return };
    server.sql("CREATE COLLATION words (provider = icu, locale = 'en')");
    assert_eq!(server.sql("SELECT 'a' < 'B' COLLATE words"), "t");
    // Version 14 has no ICU for a whole database.
    let has_icu = server.sql("SELECT current_setting('server_version_num')::int >= 150000") == "t";
    let locale = if has_icu { "LOCALE_PROVIDER icu ICU_LOCALE 'en'" } else { "" };
    server.sql(&format!("CREATE DATABASE english TEMPLATE template0 {locale}"));
    let mut store = open(&format!("{}&dbname=english", server.url())).unwrap();
    let keys =
        ["\u{1}", "\u{1}\u{1}", "\u{1}0", "\u{2}", "B", "_", "a", "z", "é", "\u{ffff}", "🚀"];
    save(&mut *store, keys.into_iter().rev().map(Record::new)).unwrap();
    for select in [Select::All, Select::Keys(&keys.map(String::from))] {
        assert!(read(&mut *store, select).unwrap().iter().map(|record| &record.key).eq(keys));
    }
}

#[test]
fn large_calls_take_a_few_round_trips_and_one_transaction() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut store = open(&proxy.url()).unwrap();
    let records = numbered(9000);
    let again = records[..10].iter().chain(&records[8990..]);
    let counts = store.import(&mut records.iter().chain(again).cloned().map(Ok)).unwrap();
    assert_eq!((counts.imported, counts.stale), (9020, 0));
    let stored = all(&mut *store);
    assert!(stored[10..8990] == records[10..8990]);
    assert_eq!([stored[0].version, stored[8999].version], [2, 2]);
    assert_eq!(server.sql("SELECT count(*) FROM everstate_default.layouts"), "1125");
    let parents = ["parent 1", "parent 0", "parent 1"].map(String::from);
    assert!(read(&mut *store, Select::ChildrenOf(&parents)).unwrap() == stored);

    let mut claims = Vec::from_iter(stored.iter().map(Claim::record));
    claims.extend([Claim::vacant("twice"); 2]);
    assert_eq!(store.claim(&claims).unwrap()[8999..], [Epoch(2), Epoch(1), Epoch(2)]);
    let claimed = all(&mut *store);
    let mut checkpoint = Checkpoint::default();
    checkpoint.saves = claimed[..4500].to_vec();
    checkpoint.deletes =
        Vec::from_iter(claimed[4500..].iter().map(|record| (record.key.clone(), record.epoch)));
    checkpoint.deletes.push(("twice".into(), Epoch(1)));
    assert!(matches!(store.commit(&checkpoint), Err(StoreError::Stale { .. })));
    assert!(all(&mut *store) == claimed);
    checkpoint.deletes.pop();
    store.commit(&checkpoint).unwrap();
    assert_eq!(all(&mut *store).len(), 4500);
    assert!((1..200).contains(&proxy.round_trips()), "{}", proxy.round_trips());
}

#[test]
fn large_reads_select_what_the_selection_includes() {
    let Some(server) = Server::start() else { return };
    batches::assert_reads_select_what_the_selection_includes(&server.url());
}

#[test]
fn many_groups_are_read_in_order_across_pages() {
    let Some(server) = Server::start() else { return };
    batches::assert_many_groups_are_read_in_order_across_pages(&server.url());
}

#[test]
fn large_claims_are_those_of_a_store_in_memory() {
    let Some(server) = Server::start() else { return };
    batches::assert_claims_are_those_of_a_store_in_memory(&server.url());
}

#[test]
fn a_few_keys_cost_a_few_rows_whatever_the_statistics_say() {
    let Some(server) = Server::start() else { return };
    let records = Vec::from_iter((0..2000).map(|index| holding(&format!("{index:05}"), "")));
    for (world, statistics) in [
        ("unknown", "DELETE FROM TABLE_NAME"),
        ("empty", "DELETE FROM TABLE_NAME; ANALYZE TABLE_NAME"),
        ("tiny", "DELETE FROM TABLE_NAME WHERE key > '00000'; ANALYZE TABLE_NAME"),
        ("full", "ANALYZE TABLE_NAME"),
    ] {
        let url = format!("{}&world={world}", server.url());
        let table = format!("everstate_{world}.records");
        let fill = || import(&url, &mut records.iter().cloned().map(Ok)).unwrap();
        drop(open(&url).unwrap());
        server.sql(&format!("ALTER TABLE {table} SET (autovacuum_enabled = off)"));
        fill();
        server.sql(&statistics.replace("TABLE_NAME", &table));
        fill();
        // A connection hands in its counts as it ends.
        let rows_read = || -> u64 {
            let others = "SELECT count(*) FROM pg_stat_activity
                WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
            eventually(|| server.sql(others) == "0");
            let sum = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables";
            server.sql(&format!("{sum} WHERE relid = '{table}'::regclass")).parse().unwrap()
        };
        let before = rows_read();

        let mut store = open(&url).unwrap();
        let keys = Vec::from_iter(records[..10].iter().map(|record| record.key.clone()));
        let mut few = read(&mut *store, Select::Keys(&keys)).unwrap();
        let epochs = store.claim(&Vec::from_iter(few.iter().map(Claim::record))).unwrap();
        few.iter_mut().zip(epochs).for_each(|(record, epoch)| record.epoch = epoch);
        save(&mut *store, few).unwrap();
        drop(store);
        let count = rows_read() - before;
        assert!((30..200).contains(&count), "{count} rows were read under {world} statistics");
    }
}

#[test]
fn a_read_is_one_cut_and_can_stop_early() {
    let Some(server) = Server::start() else { return };
    let records = numbered(2500);
    import(&server.url(), &mut records.iter().cloned().map(Ok)).unwrap();
    let mut writer = open(&server.url()).unwrap();
    let mut reader = open_read_only(&server.url()).unwrap();
    let mut seen = Vec::new();
    let mut visit = |record| {
        if seen.is_empty() {
            save(&mut *writer, [holding("02499", "later"), holding("new", "")]).unwrap();
        }
        seen.push(record);
        ControlFlow::Continue(())
    };
    reader.read(Select::All, &mut visit).unwrap();
    assert!(seen == records);

    let mut count = 0;
    let mut stop = |_| {
        count += 1;
        ControlFlow::Break(())
    };
    reader.read(Select::All, &mut stop).unwrap();
    assert_eq!(count, 1);
    assert_eq!(all(&mut *reader)[2499].state, b"later");
    assert_fails(save(&mut *reader, []), &["only for reading"]);
}

#[test]
fn a_commit_is_synchronous_whatever_the_database_says() {
    let Some(server) = Server::start() else { return };
    server.sql("ALTER DATABASE postgres SET synchronous_commit = off");
    let mut store = open(&server.url()).unwrap();
    server.sql(
        "ALTER TABLE everstate_default.records
         ADD COLUMN durability text DEFAULT current_setting('synchronous_commit')",
    );
    save(&mut *store, [Record::new("a")]).unwrap();
    assert_eq!(server.sql("SELECT durability FROM everstate_default.records"), "on");
}

#[test]
fn a_refusal_by_the_server_changes_nothing_and_the_retry_writes_everything() {
    let Some(server) = Server::start() else { return };
    let mut store = open(&server.url()).unwrap();
    server.sql("ALTER TABLE everstate_default.records ADD CONSTRAINT luck CHECK (key <> '00001')");
    assert_fails(save(&mut *store, numbered(2)), &["\"00000\" or one of", "luck"]);
    assert_eq!(all(&mut *store), []);
    server.sql("ALTER TABLE everstate_default.records DROP CONSTRAINT luck");
    save(&mut *store, numbered(2)).unwrap();
    assert_eq!(all(&mut *store)[1].layout, numbered(2)[1].layout);
}
