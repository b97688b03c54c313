use everstate_test_postgres::Server;

use crate::shell::Shell;

#[test]
fn a_world_goes_from_sqlite_to_postgresql_and_back_unchanged() {
    let Some(server) = Server::start() else { return };
    let url = server.url();
    let shell = Shell::with_world(
        r#"{"key":"b","name":"a\u0000b","position":["NaN",-0.0,1],"version":18446744073709551615}
           {"key":"a","state":"AQAA","epoch":7,"savedAt":5,"parentKey":"b"}"#,
    );
    let lines = shell.succeeds("export world.db");
    shell.write("world.jsonl", &lines);
    let counts = shell.succeeds(&format!("import {url} world.jsonl"));
    assert_eq!(counts, "{\"imported\":2,\"stale\":0}\n");

    let _running = everstate_sql::open(&url).unwrap();
    assert_eq!(shell.succeeds(&format!("export {url}")), lines);
    assert_eq!(shell.run(&format!("verify {url}"), 0), shell.run("verify world.db", 0));
    shell.fails(&format!("import {url} world.jsonl"), 1, "another writer");

    server.sql("UPDATE everstate_default.records SET state = 'junk' WHERE key = 'a'");
    assert!(shell.run(&format!("verify {url}"), 1)[1].contains("\"a\""));
}

#[test]
fn a_failure_creates_nothing_and_prints_no_password() {
    let Some(server) = Server::start() else { return };
    let url = server.url();
    let shell = Shell::new();
    shell.write("bad.jsonl", "{\"key\":\"a\"}\n{\"key\":\"b\",\"epoch\":-1}");
    for (arguments, cause) in [
        (format!("import {url} bad.jsonl"), "line 2"),
        (format!("export {url}"), "does not exist"),
        (format!("verify {url}"), "does not exist"),
        (format!("export {url}&password=secret"), "authentication failed"),
    ] {
        let message = shell.fails(&arguments, 1, cause);
        assert!(!message.contains("secret"), "{message}");
    }
    assert_eq!(shell.names(), ["bad.jsonl"]);
}
