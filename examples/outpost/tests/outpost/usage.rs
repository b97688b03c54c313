//! Help, the version, and wrong usage.

use tempfile::tempdir;

use crate::process::run;

#[test]
fn each_help_has_examples() {
    let folder = tempdir().unwrap();
    for args in [&["--help"][..], &["serve", "--help"], &["join", "--help"]] {
        let ending = run(folder.path(), args);
        assert_eq!((ending.code, &*ending.errors), (Some(0), ""));
        assert!(ending.lines.contains(&"Examples:".to_owned()), "{ending:?}");
    }
    let version = concat!("outpost ", env!("CARGO_PKG_VERSION"));
    assert_eq!(run(folder.path(), &["--version"]).lines, [version]);
}

#[test]
fn wrong_usage_exits_2_names_the_cause_and_creates_nothing() {
    let (folder, long) = (tempdir().unwrap(), "n".repeat(65));
    let cases: [(&[&str], &str); 20] = [
        (&["serve", "--settlers", "100001"], "0..=100000"),
        (&["serve", "--settlers", "-1"], "--settlers"),
        (&["serve", "--seconds", "-1"], "a number of seconds"),
        (&["serve", "--seconds", "NaN"], "a number of seconds"),
        (&["serve", "--world-file", "w", "--store", "outpost.db"], "cannot be used with"),
        (&["serve", "--autosave", "1"], "--world-file"),
        (&["serve", "--autosave", "1", "--store", "s.db"], "cannot be used with"),
        (&["serve", "--world-file", "w", "--autosave", "-1"], "a number of seconds"),
        (&["serve", "--world-file", ""], "--world-file"),
        (&["serve", "--worker", ""], "1 to 256 bytes"),
        (&["serve", "--lease", "0.05"], "0.1 to 3600 seconds"),
        (&["serve", "--lease", "3601"], "0.1 to 3600 seconds"),
        (&["serve", "--bot"], "--bot"),
        (&["--store", "ignored.db", "serve"], "serve"),
        (&["join", "127.0.0.1:1"], "--fingerprint"),
        (&["join", "127.0.0.1:1", "--fingerprint", "abc"], "64 hex digits"),
        (&["join", "127.0.0.1:1", "--reconnect", "-1"], "a number of seconds"),
        (&["--name", " "], "blank"),
        (&["--name", &long], "at most 64"),
        (&["--name", "a\x1b[2Jb"], r"control character \u{1b}"),
    ];
    for (args, cause) in cases {
        let ending = run(folder.path(), args);
        ending.assert_failed(2, cause);
        assert!(ending.lines.is_empty() && !ending.errors.contains('\x1b'), "{ending:?}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
