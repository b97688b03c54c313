use std::io;

use crate::shell::Shell;

#[test]
fn help_has_examples_and_version_names_the_command() {
    let shell = Shell::new();
    let help = shell.succeeds("--help");
    let listed = help.split("Commands:\n").nth(1).unwrap().lines();
    let listed =
        listed.map_while(|line| line.split_whitespace().next().filter(|&word| word != "help"));
    let commands =
        Vec::from_iter(listed.map(|name| format!("{name} ").replace("schema", "schema check")));
    assert!(commands.len() > 10 && help.contains("Examples:"));
    for command in commands {
        let help = shell.succeeds(&format!("{command}--help"));
        assert!(help.contains(&format!("Examples:\n  everstate {command}")), "{help}");
    }
    let version = format!("everstate {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(shell.succeeds("--version"), version);
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let shell = Shell::new();
    for name in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = shell.succeeds(&format!("completions {name}"));
        assert!(script.contains("verify") && script.contains("max-warnings"), "{name}");
    }
    shell.fails("completions dos", 2, "possible values");
}

#[test]
fn wrong_usage_exits_with_two() {
    for arguments in [
        "",
        "explode\u{1b}[2J\u{9b}",
        "export",
        "verify",
        "import world.db",
        "blob",
        "blob a --hex 00",
    ] {
        Shell::new().fails(arguments, 2, "Usage:");
    }
}

#[test]
fn a_password_is_never_printed() {
    let shell = Shell::with_world(r#"{"key":"a"}"#);
    shell.write("in", r#"{"key":"b"}"#);
    for (arguments, code, cause) in [
        ("export URL", 1, "has no host"),
        ("verify URL", 1, "has no host"),
        ("workers URL", 1, "has no host"),
        ("import URL in", 1, "has no host"),
        ("import world.db URL", 1, "cannot open postgres://"),
        ("export world.db --output=URL", 1, "cannot export to"),
        ("export world.db URL", 2, "unexpected argument"),
        ("URL", 2, "unrecognized subcommand"),
    ] {
        let arguments = arguments.replace("URL", "postgres://me:secret@/db");
        let message = shell.fails(&arguments, code, cause);
        assert!(!message.contains("secret"), "{message}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let shell = Shell::with_world(&format!(r#"{{"key":"a","name":"{:65000}"}}"#, ""));
    shell.write("in", r#"{"key":"b"}"#);
    for arguments in [
        "export world.db",
        "verify world.db",
        "import world.db in",
        "blob --hex 010000",
        "--help",
        "list world.db",
        "show world.db a",
        "stats world.db",
        "completions bash",
    ] {
        let (_, closed) = io::pipe().unwrap();
        let output = shell.command(arguments).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty());
    }
}

#[test]
fn a_slip_in_json_is_named_in_each_kind_of_file() {
    let shell = Shell::with_world(&crate::hamlet::lines());
    for (text, cause) in [
        ("// Monday\n{}", "JSON has no comments"),
        ("{\n  \"key\": \"a\" # mine\n}", "JSON has no comments"),
        ("```json\n{}\n```", "Markdown code block"),
        ("{'key': 'a'}", "straight double quotes"),
        ("{“key”: “a”}", "straight double quotes"),
        ("{\"key\": NaN}", "quotes around \"NaN\""),
        ("{\"key\": \"a\",\n}", "comma"),
        ("{\0\"\0", "UTF-16 with no byte-order mark"),
    ] {
        shell.write("in.json", text);
        shell.fails("import world.db in.json", 1, cause);
        shell.fails("schema check world.db in.json", 1, cause);
        let mut set = shell.command("set world.db player:ada Bag.items -");
        let output =
            set.stdin(std::fs::File::open(shell.path("in.json")).unwrap()).output().unwrap();
        assert!(str::from_utf8(&output.stderr).unwrap().contains(cause), "{output:?}");
    }
}
