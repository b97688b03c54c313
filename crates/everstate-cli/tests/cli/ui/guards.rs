use std::net::TcpListener;

use super::{dashboard::Dashboard, town::town};
use crate::shell::Shell;

#[test]
fn everything_needs_the_token_which_is_new_each_time() {
    let shell = Shell::with_world(&town());
    let [ui, other] = [(); 2].map(|()| Dashboard::start(&shell, "world.db --allow-edits"));
    assert!(ui.address.starts_with("127.0.0.1:") && ui.token.len() == 32, "{}", ui.url);
    for target in ["/?token=TOKEN", "/TOKEN/app.js", "/TOKEN/api/status"] {
        let get = |target: &str| ui.send(&format!("GET {target}\nHost: ADDRESS"), "");
        get(target).is(200, "");
        for wrong in ["", &other.token, &ui.token[..31], "TOKEN0"] {
            let reply = get(&target.replace("TOKEN", wrong));
            reply.is(403, "token");
            assert!(!reply.text().contains(&ui.token));
        }
    }
    for first in ["GET /", "GET /api/status?token=TOKEN", "GET /app.js", "POST /api/set"] {
        ui.send(&format!("{first}\nHost: ADDRESS"), "").is(403, "token");
    }
}

#[test]
fn other_origins_and_host_names_are_refused() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    let get = |headers: &str| ui.send(&format!("GET /TOKEN/api/status\n{headers}"), "");
    for host in ["ADDRESS", "localhost:9000", "[::1]:9000"] {
        get(&format!("Host: {host}\nOrigin: http://{host}")).is(200, "");
    }
    for host in [
        "game.example",
        "localhost.game.example",
        "127.0.0.1.example",
        "a@ADDRESS",
        "192.0.2.1",
        "",
    ] {
        get(&format!("Host: {host}")).is(403, "IP address");
    }
    for origin in ["http://game.example", "null", "http://127.0.0.1:1", "https://ADDRESS"] {
        get(&format!("Host: ADDRESS\nOrigin: {origin}")).is(403, "other origins");
    }
}

#[test]
fn a_browser_is_told_to_load_nothing_else_and_to_send_no_referer() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db");
    for target in ["/?token=TOKEN", "/TOKEN/api/entity?key=nobody", "/"] {
        let head = ui.send(&format!("GET {target}\nHost: ADDRESS"), "").head;
        for line in ["default-src 'none'", "referrer-policy: no-referrer", "nosniff", "no-store"] {
            assert!(head.contains(line) && !head.contains("unsafe"), "{head}");
        }
    }
}

#[test]
fn an_edit_needs_the_flag_and_a_post_of_json() {
    let shell = Shell::with_world(&town());
    let before = shell.export();
    Dashboard::start(&shell, "world.db").set("ship", "Purse.coins", "1").is(403, "--allow-edits");

    let ui = Dashboard::start(&shell, "world.db --allow-edits");
    let edit = r#"{"key":"ship","entry":"Purse.coins","json":"1"}"#;
    for (method, headers, status) in [
        ("GET", "Content-Type: application/json", 405),
        ("PUT", "Content-Type: application/json", 405),
        ("POST", "Content-Type: text/plain", 415),
        ("POST", "Content-Type: application/json\nOrigin: http://game.example", 403),
    ] {
        ui.send(&format!("{method} /TOKEN/api/set\nHost: ADDRESS\n{headers}"), edit).is(status, "");
    }
    assert_eq!(shell.export(), before);
}

#[test]
fn requests_are_limited() {
    let shell = Shell::with_world(&town());
    let ui = Dashboard::start(&shell, "world.db --allow-edits");
    ui.set("ship", "Purse.coins", &format!("{}1", " ".repeat(1 << 20))).is(413, "limit");
    ui.ask(&format!("entities?search={}", "a".repeat(16 << 10))).is(414, "16 KiB");
    for size in
        ["cell=1&columns=2049&rows=1", "cell=0&columns=1&rows=1", "cell=NaN&columns=1&rows=1"]
    {
        ui.ask(&format!("map?plane=xz&colour=prefab&left=0&top=0&{size}")).is(400, "a view has");
    }
}

#[test]
fn it_does_not_start_without_a_source_or_an_address() {
    let shell = Shell::with_world(&town());
    shell.fails("ui missing.db", 1, "missing.db");
    shell.fails("ui world.db --listen nowhere", 2, "--listen");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    shell.fails(
        &format!("ui world.db --listen {}", taken.local_addr().unwrap()),
        1,
        "cannot listen",
    );
    assert!(!shell.fails("ui postgres://me:secret@/db", 1, "has no host").contains("secret"));
}

#[cfg(unix)]
#[test]
fn a_signal_stops_it_and_leaves_the_store_as_it_was() {
    let shell = Shell::with_world(&town());
    let before = shell.read("world.db");
    let mut ui = Dashboard::start(&shell, "world.db");
    ui.get("entity?key=ship");
    std::process::Command::new("sh")
        .args(["-c", &format!("kill {}", ui.process.id())])
        .status()
        .unwrap();
    let mut complaints = String::new();
    std::io::Read::read_to_string(&mut ui.process.stderr.take().unwrap(), &mut complaints).unwrap();
    assert_eq!((ui.process.wait().unwrap().code(), &*complaints), (Some(0), ""));
    assert_eq!(shell.names(), ["world.db"]);
    assert!(shell.read("world.db") == before);
}
