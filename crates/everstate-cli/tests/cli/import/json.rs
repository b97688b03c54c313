use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{NEBULA, assert_imports_as, lines, nebula_records, refusal};
use crate::shell::Shell;

/// Nebula's three, and one with all that could mislead a reader which only counts brackets.
fn records() -> Vec<Value> {
    let odd = json!({
        "key": "é\u{1f600}", "name": "\\\"}]{\"records\":[\\", "x\"records": [{"key": "b"}],
        "layout": {"records": [{"record": {}}]}, "records": 5,
    });
    [nebula_records(), vec![odd]].concat()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_arrangement_gives_the_same_records() {
    assert_imports_as(NEBULA.as_bytes(), &nebula_records());
    let records = records();
    let (all, clean) = (json!(records), lines(&records));
    let each = |form: fn(&Value) -> String| String::from_iter(records.iter().map(form));
    for text in [
        clean.trim_end().to_owned(),
        clean.replace('\n', "\r"),
        format!("\n{}", clean.replace('\n', " \n\t\r\n\u{feff}")),
        each(|record| format!("{record}")),
        each(|record| format!("{record:#}\n")),
        each(|record| format!("{:#}", json!({"ok": true, "record": record, "took": [1]}))),
        each(|record| format!("[{record}]\n")),
        format!("{all}"),
        format!("{all:#}"),
        format!(
            r#"{{"a":{{"records":[1]}},"b":"records", "records" : {all:#},"next":{{"key":1}}}}"#
        ),
    ] {
        assert_imports_as(text.as_bytes(), &records);
    }
}

#[test]
fn every_encoding_gives_the_same_records() {
    let mut records = records();
    // Of these two runs of surrogate pairs, one lies across any even place at which input is split.
    let faces = "\u{1f600}".repeat(20_000);
    records.push(json!({"key": "faces", "name": format!("{faces}x{faces}")}));
    let text = format!("\r\n{:#}", json!({"records": records})).replace(",\n", ",\r\n");
    let marked = format!("\u{feff}{text}");
    assert_imports_as(marked.as_bytes(), &records);
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        refusal(utf16(&text, bytes), "probably UTF-16 with no byte-order mark");
        assert_imports_as(&utf16(&marked, bytes), &records);
    }
}

#[test]
fn a_bad_record_is_found_by_line_and_field() {
    let long = format!(r#"{{"key":"c","epoch":"{}"}}"#, "é".repeat(9999));
    for (line, cause) in [
        (r#"{"key":"c","prefabId":65536}"#, "field prefabId: invalid"),
        (r#"{"key":"c","version":18446744073709551616}"#, "field version: invalid"),
        (r#"{"key":"c","position":[0,1e39,0]}"#, "field position[1]"),
        (r#"{"key":"c","position":[0,1e999,0]}"#, "field position[1]: number out of range"),
        (r#"{"key":"c","state":"A"}"#, "field state: not padded"),
        (r#"{"key":"c","references":[{}]}"#, "field references[0]"),
        (r#"{"key":"c","layout":{"a":1e999}}"#, "field layout: bad"),
        (r#"{"key":"c","layout":{"a":1,"a":2}}"#, "field layout: bad layout (duplicate"),
        (r#"{"key":"c","epoch":1,"epoch":2}"#, "duplicate field `epoch`"),
        (r#"{"key":"c","name":"\ud800"}"#, "field name: "),
        (r#"{"key":""}"#, "field key: a key cannot be empty"),
        (r#"{"name":"c"}"#, "missing field `key`"),
        (r#"{"key":"c","name":"cu"#, "field name: the record is cut"),
        (r#"{"\u001b[2J":?}"#, r"field \u{1b}[2J: expected value at column 14"),
        (r#"{"velocity":[NaN]}"#, "field velocity[0]: JSON needs"),
        (r#"{"velocity":[-Infinity]}"#, "field velocity[0]: JSON"),
        (&long, "field epoch: invalid type"),
    ] {
        let around =
            |end| format!("{{\"key\":\"a\"}}{end}\r\n\r\n{line}{end}\r\n{{\"key\":\"z\"}}");
        refusal(around(""), &format!("in, line 3: {cause}"));
        let marked = format!("\u{feff}{}", around(""));
        refusal(utf16(&marked, u16::to_be_bytes), &format!("in, line 3: {cause}"));
        refusal(format!("[{}]", around(",")), &format!("in, line 3, record 2: {cause}"));
    }
}

#[test]
fn in_indented_json_the_line_is_that_of_the_field() {
    for (field, value) in [("epoch", json!(-1)), ("owned", json!(1)), ("state", json!("A"))] {
        let mut record = json!({"epoch": 1, "key": "b", "state": ""});
        record[field] = value;
        let text = format!("{:#}", json!({"a": 1, "records": [{"key": "a"}, record]}));
        let line = 1 + text.lines().position(|line| line.contains(field)).unwrap();
        let message = refusal(text, &format!("line {line}, record 2: field {field}"));
        assert!(message.contains("starts on line 7"), "{message}");
    }
}

#[test]
fn what_lies_around_the_records_is_checked() {
    for (text, cause) in [
        ("{A} x", "line 1: expected a JSON record or an array of records, found `x` at column 13"),
        ("{A},\n{A}", "found `,`"),
        ("[{A}]\n]", "line 2: expected a JSON record"),
        ("{A}\n\0", "line 2: there is a NUL byte"),
        ("[{A},\n]", "line 2, record 2: expected a record"),
        ("[{A} {A}]", "record 1: expected `,` or `]`"),
        ("[null]", "record 1: expected a record"),
        ("[{A},\n\n", "line 1, record 2: the file is cut short"),
        ("{\"key\":\"a\"\n{A}\n", "line 2: expected `,` or `}` at column 1 (in the object that"),
        (r#"{"record":null}"#, "missing field `key`"),
        (r#"{"records":{A}}"#, "missing field `key`"),
        (r#"{"a":tru,"records":[{A}]}"#, "field a: expected ident"),
        ("{\"records\":[{A}],\n\"a\":tru}", "line 2: field a: expected ident at column 8"),
        (r#"{"records":[{A}],"records":[]}"#, "duplicate field `records`"),
        (r#"{"records":1,"records":[{A}]}"#, "duplicate field `records`"),
        (r#"{"records":[{A}],"record":{A}}"#, "field records: the object also has `record`"),
        (r#"{"key":"b","records":[{A}]}"#, "the object also has `key`"),
        (r#"{"record":{A},"key":"b"}"#, "the object also has `key`"),
    ] {
        refusal(text.replace("{A}", r#"{"key":"a"}"#), cause);
    }
    refusal(format!(r#"{{"key":"a","layout":{{"a":{}"#, "[".repeat(100_000)), "field layout");
}

#[test]
fn a_file_that_is_cut_anywhere_imports_nothing() {
    let text = "{\"n\":1,\"records\":[\n{\"key\":\"é\",\"epoch\":10},{\"key\":\"b\"}],\"m\":true}";
    for size in 1..text.len() {
        refusal(&text.as_bytes()[..size], "in, line ");
    }
}

#[test]
fn text_that_breaks_its_encoding_is_found_by_line_and_field() {
    refusal(b"\n{\"key\":\"caf\xe9\"}", "line 2: field key: at column 12, the text is not UTF-8");
    refusal(b"{\"key\":\"a\",\"unknown\":\"\xe9\"}", "field unknown: at column 23");
    refusal(b"\xef\xbb\xbf{\"key\":\"caf\xe9\"}", "field key: at column 12, the text is not UTF-8");
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        for text in [r#"{"key":"é"}"#, r#"[{"key":"a"}]"#] {
            refusal(utf16(text, bytes), "probably UTF-16 with no byte-order mark");
        }
    }
    let whole = utf16("\u{feff}{\"key\":\"a\"}\n", u16::to_le_bytes);
    refusal(&whole[..whole.len() - 1], "in, line 1");
}

#[test]
fn the_limit_is_on_a_record_and_not_on_a_line() {
    let shell = Shell::new();
    let state = BASE64_STANDARD.encode(vec![0xff; 1 << 19]);
    let record = |key| json!({"key": key, "state": state});
    shell.write("in", json!({"records": [record("a"), record("b"), record("c")]}).to_string());
    shell.succeeds("import world.db in --max-record 1");
    assert!(shell.export()[2]["state"] == state);

    shell.write("in", json!({"key": "d", "name": state, "state": state}).to_string());
    shell.fails("import world.db in --max-record 1", 1, "over 1 MiB; raise --max-record");
    shell.succeeds("import world.db in");
}

#[test]
#[ignore = "takes a minute, and 2 GB of memory"]
fn the_largest_record_of_a_world_file_is_exported_and_imported() {
    let (shell, key) = (Shell::new(), "k".repeat(1024));
    let reference = json!({"entry": "A.a", "offset": 0, "key": key}).to_string();
    let record = |size: usize| {
        let references = vec![&*reference; size / (reference.len() + 1)].join(",");
        format!(r#"{{"key":"a","references":[{references}]}}"#)
    };
    shell.write("in", record(257 << 20));
    shell.fails("import world.db in", 1, "over 256 MiB; raise --max-record");
    shell.write("in", record(240 << 20));
    shell.succeeds("import world.db in");
    shell.succeeds("export world.db -o out");
    shell.succeeds("import copy.db out");
}
