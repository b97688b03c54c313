//! The sample game arena: a window hosts, and a browser joins. `scripts/test-arena` builds both, and runs this.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    ops::ControlFlow,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use everstate_bevy::prelude::*;
use everstate_test_browser::{Chromium, eventually};
use serde_json::json;

use crate::page::{Running, serve_folder};

fn hold(browser: &mut Chromium, code: &str, time: Duration) {
    let key = |kind| json!({"type": kind, "code": code, "key": code[3..].to_lowercase()});
    browser.call("Input.dispatchKeyEvent", key("keyDown"));
    thread::sleep(time);
    browser.call("Input.dispatchKeyEvent", key("keyUp"));
}

fn screenshot(browser: &mut Chromium, path: &Path) {
    let png = browser.call("Page.captureScreenshot", json!({}))["data"].take();
    fs::write(path, STANDARD.decode(png.as_str().unwrap()).unwrap()).unwrap();
}

#[test]
#[ignore = "it needs a window, and builds of all of Bevy"]
fn a_window_and_a_browser_each_gather_gems_and_the_hosts_save_has_them() {
    let built = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/arena/target"));
    let (folder, second) = (tempfile::tempdir().unwrap(), Duration::from_secs(1));
    let mut xvfb = Command::new("Xvfb");
    xvfb.args(["-displayfd", "1", "-screen", "0", "1280x720x24", "-nolisten", "tcp"]);
    let mut xvfb = Running(xvfb.stdout(Stdio::piped()).spawn().unwrap());
    let display = format!(
        ":{}",
        BufReader::new(xvfb.0.stdout.take().unwrap()).lines().next().unwrap().unwrap()
    );
    let xdotool = |words: &str| {
        Command::new("xdotool").env("DISPLAY", &display).args(words.split(' ')).status().unwrap()
    };

    let (log, mut window) = (folder.path().join("log"), Command::new(built.join("debug/arena")));
    window.current_dir(&folder).env("DISPLAY", &display).env("XDG_CONFIG_HOME", folder.path());
    window
        .env("ARENA_ADDRESS", "127.0.0.1:0")
        .env("NO_COLOR", "1")
        .stderr(File::create(&log).unwrap());
    let _window = Running(window.spawn().unwrap());
    let host = || {
        // That is the button Host of the first slot.
        xdotool("mousemove 855 284 sleep 1 mousedown 1 sleep 0.5 mouseup 1 sleep 1");
        let log = fs::read_to_string(&log).unwrap();
        Some(log.split_once("listening on ")?.1.lines().next()?.replace(" fingerprint ", "#"))
    };
    let invitation = eventually(host, Option::is_some).unwrap();
    xdotool("search --name Arena windowfocus sleep 2 keydown d sleep 5 keyup d");

    let flags = ["--no-proxy-server", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"];
    let mut browser = Chromium::start_with(&flags).unwrap();
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": false}),
    );
    browser.open(&format!("http://{}/index.html?{invitation}", serve_folder(built.join("site"))));
    browser.awaits("document.querySelector('canvas')?.width == 1280");
    thread::sleep(20 * second);
    browser.drag([640.0, 100.0], [640.0, 100.0]);
    hold(&mut browser, "KeyA", 10 * second);
    screenshot(&mut browser, &built.join("browser.png"));
    assert!(
        !browser.complaints.iter().any(|own| own.contains("exceptionDetails")),
        "{:#?}",
        browser.complaints
    );

    let carriers = || {
        xdotool("key Escape sleep 1");
        let (file, mut keys) =
            (WorldFile::open(folder.path().join("arena/slot-1.world")).unwrap(), Vec::new());
        file.records(|record| {
            keys.push(record.parent_key);
            ControlFlow::Continue(())
        })
        .unwrap();
        keys.retain(|key| !key.is_empty());
        keys
    };
    let has_both = |keys: &Vec<String>| {
        keys.contains(&"hero:".into()) && keys.iter().any(|key| key.starts_with("hero:guest-"))
    };
    eventually(carriers, has_both);
}
