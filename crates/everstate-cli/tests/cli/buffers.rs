use std::{fs::File, io};

use serde_json::Value;

use crate::shell::Shell;

const FIRST: &str = "a7937b64b8caa58f03721bb6bacf5c78cb235febe0e70b1b84cd99541461a08e";
const EMPTY: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
const THIRD: &str = "8783e2d95f73c9550fae43f3b5e4c316d08b27525581d7857809668ca47386c7";

/// One with each vector in a file that is named for its format.
fn shell() -> Shell {
    let shell = Shell::new();
    shell.write("raw", include_bytes!("../vectors/buffers.raw"));
    shell.write("lz4", include_bytes!("../vectors/buffers.lz4"));
    shell.write("zstd", include_bytes!("../vectors/buffers.zstd"));
    shell
}

#[test]
fn every_vector_lists_as_json_from_a_file_or_standard_input() {
    let shell = shell();
    let buffers = [(5, FIRST), (0, EMPTY), (10_000, THIRD)]
        .map(|(size, sha256)| format!(r#"{{"size":{size},"sha256":"{sha256}"}}"#))
        .join(",");
    for (format, total) in [("raw", 10_017), ("lz4", 10_029), ("zstd", 10_029)] {
        let expected = format!("{{\"buffers\":[{buffers}],\"totalSize\":{total}}}\n");
        assert_eq!(shell.succeeds(&format!("buffers {format} --format {format} --json")), expected);
        let mut piped = shell.command(&format!("buffers - --format {format} --json"));
        let output = piped.stdin(File::open(shell.path(format)).unwrap()).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
    }
}

#[test]
fn prints_a_table() {
    let expected = [
        "    OFFSET      STORED       BYTES  SHA-256\n".into(),
        format!("         0          14           5  {FIRST}\n"),
        format!("        14           8           0  {EMPTY}\n"),
        format!("        22          67       10000  {THIRD}\n"),
        "Total size: 10029 bytes, with headers\n".into(),
    ];
    assert_eq!(shell().succeeds("buffers lz4 --format lz4"), expected.concat());
}

#[test]
fn an_empty_file_has_no_buffers() {
    let shell = Shell::new();
    shell.write("in", "");
    let listing = shell.succeeds("buffers in --format zstd --json");
    assert_eq!(listing, "{\"buffers\":[],\"totalSize\":0}\n");
}

#[test]
fn a_listing_too_long_for_memory_is_whole() {
    let shell = Shell::new();
    shell.write("in", vec![0; 4 * 100_000]);
    let listing: Value = shell.succeeds("buffers in --format raw --json").parse().unwrap();
    assert_eq!(listing["buffers"].as_array().unwrap().len(), 100_000);
    assert_eq!(listing["totalSize"], 400_000);
}

#[test]
fn a_cut_stream_gives_the_rows_before_the_cut_and_no_json() {
    let shell = shell();
    shell.write("in", &shell.read("zstd")[..50]);
    let cause = "cannot read in as zstd: the buffer at byte 34: it is cut short after 16 of 39";
    shell.fails("buffers in --format zstd --json", 1, cause);
    let [table, message] = shell.run("buffers in --format zstd", 1);
    assert!(table.ends_with(&format!("{EMPTY}\n")) && message.contains(cause), "{table}{message}");
}

#[test]
fn a_wrong_format_or_file_says_what_to_do() {
    let shell = shell();
    shell.fails("buffers lz4 --format zstd", 1, "check --format");
    shell.fails("buffers missing --format raw", 1, "cannot open missing");
    shell.fails("buffers raw --format gzip", 2, "raw, lz4, zstd");
    shell.fails("buffers raw", 2, "--format");
}

#[test]
fn a_flag_moves_the_limit_of_256_mib() {
    let shell = Shell::new();
    shell.write("in", ((256 << 20) + 1i32).to_le_bytes());
    shell.fails("buffers in --format raw", 1, "268435456; check --format, or raise --max-buffer");
    shell.fails("buffers in --format raw --max-buffer 257", 1, "cut short");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let shell = shell();
    for arguments in ["buffers raw --format raw", "buffers raw --format raw --json"] {
        let (_, closed) = io::pipe().unwrap();
        let output = shell.command(arguments).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty());
    }
}
