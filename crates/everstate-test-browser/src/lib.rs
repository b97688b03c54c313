//! A headless Chromium, driven over its DevTools pipe.

use std::{
    env,
    fmt::Debug,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use everstate_test_postgres::{Package, is_root};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Names the program. With it, nothing is searched for.
const PROGRAM: &str = "EVERSTATE_CHROMIUM";

const PACKAGE: Package = Package { required: "EVERSTATE_CHROMIUM_REQUIRED" };

static FOUND: LazyLock<Option<PathBuf>> = LazyLock::new(|| match env::var_os(PROGRAM) {
    _ if cfg!(not(unix)) => None,
    Some(program) => Some(PathBuf::from(program)).filter(|path| path.is_file()),
    None => search(),
});

fn search() -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join("chromium"))
        .find(|path| path.is_file())
}

/// It reads commands from descriptor 3, answers on 4, and ends when 3 does.
const LAUNCH: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    --disable-dev-shm-usage --window-size=1280,900";

/// A browser with a profile of its own. Its methods act on the current tab.
#[derive(Debug)]
pub struct Chromium {
    process: Child,
    output: BufReader<ChildStdout>,
    calls: u64,
    tab: Option<Tab>,
    /// Each exception, and whatever the browser refused or failed to load.
    pub complaints: Vec<String>,
    /// The URL of each request.
    pub requests: Vec<String>,
    _profile: TempDir,
}

/// One of a browser's tabs.
#[derive(Debug, Clone)]
pub struct Tab {
    target: Value,
    session: Value,
}

impl Chromium {
    /// If it is missing, it says that the calling test is left out.
    pub fn start() -> Option<Self> {
        Self::start_with(&["--disable-quic"])
    }

    /// Like [`start`](Self::start), with these flags.
    pub fn start_with(flags: &[&str]) -> Option<Self> {
        let Some(program) = &*FOUND else {
            PACKAGE.leave_out(&format!(
                "it needs Chromium, on Unix. Run `scripts/test`, or set {PROGRAM} to the program"
            ));
            return None;
        };
        let (profile, mut command) = (tempfile::tempdir().unwrap(), Command::new("/bin/sh"));
        command.args(["-c", LAUNCH]).arg(program).args(FLAGS.split_whitespace()).args(flags);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        // It refuses to run as root otherwise.
        command.args(is_root().then_some("--no-sandbox"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (complaints, requests) = Default::default();
        let mut chromium =
            Self { process, output, calls: 0, tab: None, complaints, requests, _profile: profile };

        chromium.new_tab();
        Some(chromium)
    }

    /// Opens a tab in front of the others, which become hidden.
    pub fn new_tab(&mut self) -> Tab {
        self.tab = None;
        let target =
            self.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let session = self.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        self.tab = Some(Tab { target, session });
        for domain in ["Runtime", "Log", "Network"] {
            self.call(&format!("{domain}.enable"), json!({}));
        }
        self.tab()
    }

    /// The current tab.
    pub fn tab(&self) -> Tab {
        self.tab.clone().expect("a tab is open")
    }

    /// Brings a tab to the front, and makes it the current one.
    pub fn show(&mut self, tab: &Tab) {
        self.tab = Some(tab.clone());
        self.call("Page.bringToFront", json!({}));
    }

    /// Closes the current tab as a player would, and opens a new one.
    pub fn close_tab(&mut self) {
        let Tab { target, .. } = self.tab.take().expect("a tab is open");
        let next = self.new_tab();
        self.tab = None;
        self.call("Target.closeTarget", json!({"targetId": target}));
        self.tab = Some(next);
    }

    /// Calls a method of the DevTools protocol, and returns its result.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(tab) = &self.tab {
            call["sessionId"] = tab.session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.output.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            let params = &message["params"];
            match message["method"].as_str() {
                None => {
                    assert!(message["error"].is_null(), "{call}: {message}");
                    return message["result"].take();
                }
                Some("Runtime.exceptionThrown" | "Log.entryAdded") => {
                    self.complaints.push(params.to_string());
                }
                Some("Network.requestWillBeSent") => {
                    self.requests.extend(params["request"]["url"].as_str().map(str::to_owned));
                }
                Some(_) => {}
            }
        }
    }

    /// Starts to load a page.
    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    /// Gives null for an expression that throws.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "userGesture": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// Waits until an expression is true.
    #[track_caller]
    pub fn awaits(&mut self, expression: &str) {
        eventually(|| (self.evaluate(expression), expression), |seen| seen.0 == true);
    }

    /// Waits until the first element that a selector picks shows this text.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        let expression = format!("document.querySelector({selector:?}).innerText");
        let is_there =
            |seen: &(Value, _)| seen.0.as_str().is_some_and(|shown| shown.contains(text));
        eventually(|| (self.evaluate(&expression), self.complaints.clone()), is_there);
    }

    /// Waits for the first element that a selector picks and that has this text, and gives its middle.
    #[track_caller]
    pub fn find(&mut self, selector: &str, text: &str) -> [f64; 2] {
        let expression = format!(
            "{{ const it = [...document.querySelectorAll({selector:?})].find((it) => it.innerText.includes({text:?}));
            it.scrollIntoView({{ block: 'nearest' }});
            const box = it.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2] }}"
        );
        let (middle, _) =
            eventually(|| (self.evaluate(&expression), text), |seen| seen.0.is_array());
        serde_json::from_value(middle).unwrap()
    }

    /// Clicks what [`find`](Self::find) finds.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let middle = self.find(selector, text);
        self.drag(middle, middle);
    }

    /// Presses the mouse at one point, and lets go at another.
    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2]) {
        for (kind, [x, y]) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Moves the mouse.
    pub fn hover(&mut self, [x, y]: [f64; 2]) {
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
    }

    /// Presses a key and lets it go.
    pub fn press(&mut self, key: &str) {
        let text = if key == "Enter" { "\r" } else { "" };
        let code = if key == "Enter" { 13 } else { 0 };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Types text.
    pub fn write(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.process.wait();
    }
}

/// Looks until what it sees is right. The deadline only keeps a broken build from hanging.
#[track_caller]
pub fn eventually<T: Debug>(mut look: impl FnMut() -> T, is_right: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        match look() {
            seen if is_right(&seen) => return seen,
            seen => assert!(start.elapsed() < Duration::from_secs(60), "it stays at {seen:?}"),
        }
        thread::sleep(Duration::from_millis(50));
    }
}
