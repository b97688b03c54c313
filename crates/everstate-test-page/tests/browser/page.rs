//! Builds the page, serves it on loopback, and plays it in Chromium.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
};

use everstate_test_browser::{Chromium, eventually};
use everstate_test_page::{Order, Report};
use everstate_test_postgres::Package;
use serde_json::json;

const TOOLS: Package = Package { required: "EVERSTATE_WEB_REQUIRED" };

/// Where the page is served, unless the tools to build it are missing.
pub(crate) static SITE: LazyLock<Option<SocketAddr>> = LazyLock::new(|| {
    let (own, folder) = (
        Path::new(env!("CARGO_MANIFEST_DIR")),
        PathBuf::from(concat!(env!("CARGO_TARGET_TMPDIR"), "/page")),
    );
    let script = || Command::new(own.join("../../scripts/web"));
    if !script().arg("check").status().is_ok_and(|status| status.success()) {
        return None;
    }
    let profile = std::env::var("EVERSTATE_PAGE_PROFILE").unwrap_or("dev".into());
    let built =
        script().args(["build", "page", &profile]).arg(&folder).current_dir(own).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    fs::copy(own.join("index.html"), folder.join("index.html")).unwrap();
    Some(serve_folder(folder))
});

pub(crate) fn serve_folder(folder: PathBuf) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let folder = folder.clone();
            thread::spawn(move || serve(stream, &folder));
        }
    });
    address
}

fn serve(mut stream: TcpStream, folder: &Path) -> Option<()> {
    let lines = Vec::from_iter(
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
    );
    let name = lines
        .first()?
        .split([' ', '?'])
        .nth(1)?
        .strip_prefix('/')
        .filter(|name| !name.contains(".."))?;
    let kind = match name.rsplit_once('.')?.1 {
        "html" => "text/html",
        "js" => "text/javascript",
        _ => "application/wasm",
    };
    let body = fs::read(folder.join(name)).ok()?;
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all(&[head.as_bytes(), &body].concat()).ok()
}

/// A process that ends with the test.
pub(crate) struct Running(pub(crate) Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) struct Page {
    pub(crate) browser: Chromium,
    pub(crate) origin: String,
    /// Browsers run one at a time, since one that is starved of a core misses its protocols' timeouts.
    _turn: MutexGuard<'static, ()>,
}

impl Page {
    pub(crate) fn open() -> Option<Self> {
        Self::open_with(&[])
    }

    /// Every name under `test` is this machine, and no other name resolves.
    pub(crate) fn open_with(flags: &[&str]) -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let Some(site) = *SITE else {
            TOOLS.leave_out("it needs the tools to build for a browser. Run `scripts/test`");
            return None;
        };
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let own = [
            "--no-proxy-server",
            "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let browser = Chromium::start_with(&[&own, flags].concat())?;
        let mut page = Self { browser, origin: format!("http://{site}"), _turn };
        page.load();
        Some(page)
    }

    /// Loads the game anew in the current tab.
    pub(crate) fn load(&mut self) {
        self.browser.evaluate("window.game = undefined");
        self.browser.open(&format!("{}/index.html", self.origin));
        eventually(
            || (self.browser.evaluate("!!window.game"), self.browser.complaints.clone()),
            |seen| seen.0 == true,
        );
    }

    #[track_caller]
    pub(crate) fn order(&mut self, order: Order) {
        let done =
            self.browser.evaluate(&format!("game.obey({}), true", json!(json!(order).to_string())));
        assert_eq!(done, true, "{:#?}", self.browser.complaints);
    }

    #[track_caller]
    pub(crate) fn report(&mut self) -> Report {
        let report = self.browser.evaluate("game.report()");
        serde_json::from_str(
            report.as_str().unwrap_or_else(|| panic!("{:#?}", self.browser.complaints)),
        )
        .unwrap()
    }

    #[track_caller]
    pub(crate) fn until(&mut self, is_right: impl Fn(&Report) -> bool) -> Report {
        eventually(|| (self.report(), self.browser.complaints.clone()), |seen| is_right(&seen.0)).0
    }

    /// The transport of each connection that has opened.
    pub(crate) fn transports(&mut self) -> Vec<String> {
        serde_json::from_value(self.browser.evaluate("opened")).unwrap()
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let exception =
            self.browser.complaints.iter().find(|complaint| complaint.contains("exceptionDetails"));
        assert!(thread::panicking() || exception.is_none(), "{exception:?}");
    }
}
