//! The page in a headless Firefox, driven by WebDriver BiDi.

use std::{
    fs::{self, File},
    net::TcpStream,
    process::{Command, Stdio},
};

use everstate_test_browser::eventually;
use everstate_test_page::{Order, Report};
use serde_json::{Value, json};
use tempfile::TempDir;
use tungstenite::{WebSocket, stream::MaybeTlsStream};

use crate::{
    page::{Running, SITE},
    peer::Peer,
};

/// With no names and no proxy, the browser reaches nothing but this machine.
const PREFERENCES: &str = r#"
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.connectivity-service.enabled", false);
"#;

struct Firefox {
    socket: WebSocket<MaybeTlsStream<TcpStream>>,
    tab: Value,
    _process: Running,
    _profile: TempDir,
}

impl Firefox {
    fn start() -> Self {
        let (profile, mut command) = (tempfile::tempdir().unwrap(), Command::new("firefox-esr"));
        let log = profile.path().join("log");
        fs::write(profile.path().join("user.js"), PREFERENCES).unwrap();
        command.args(["--headless", "--remote-debugging-port=0", "--profile"]).arg(profile.path());
        command.stdout(Stdio::null()).stderr(File::create(&log).unwrap());
        let process = Running(command.spawn().unwrap());
        let address = || {
            let log = fs::read_to_string(&log).unwrap();
            Some(format!("{}/session", log.split_once("listening on ")?.1.split_once('\n')?.0))
        };
        let socket = tungstenite::connect(eventually(address, Option::is_some).unwrap()).unwrap().0;
        let mut firefox = Self { socket, tab: Value::Null, _process: process, _profile: profile };
        firefox.call("session.new", json!({"capabilities": {}}));
        firefox.tab =
            firefox.call("browsingContext.create", json!({"type": "tab"}))["context"].take();
        firefox
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let call = json!({"id": 1, "method": method, "params": params});
        self.socket.send(call.to_string().into()).unwrap();
        let mut answer: Value =
            serde_json::from_slice(&self.socket.read().unwrap().into_data()).unwrap();
        assert_eq!(answer["type"], "success", "{call}: {answer}");
        answer["result"].take()
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        let target = json!({"context": self.tab});
        let params = json!({"expression": expression, "target": target, "awaitPromise": false});
        let mut outcome = self.call("script.evaluate", params);
        assert_eq!(outcome["type"], "success", "{outcome}");
        outcome["result"]["value"].take()
    }

    fn load(&mut self) {
        let url = format!("http://{}/index.html", SITE.unwrap());
        let params = json!({"context": self.tab, "url": url, "wait": "complete"});
        self.call("browsingContext.navigate", params);
        eventually(|| self.evaluate("!!window.game"), |is_loaded| *is_loaded == true);
    }

    fn order(&mut self, order: Order) {
        self.evaluate(&format!("game.obey({})", json!(json!(order).to_string())));
    }

    #[track_caller]
    fn until(&mut self, is_right: impl Fn(&Report) -> bool) {
        let report = || serde_json::from_str(self.evaluate("game.report()").as_str().unwrap());
        eventually(report, |report| is_right(report.as_ref().unwrap())).unwrap();
    }
}

#[test]
#[ignore = "it needs firefox-esr"]
fn firefox_and_a_native_player_trade_on_one_server_and_one_port() {
    let mut page = Firefox::start();
    for (transport, other) in [("WebTransport", "WebSocket"), ("WebSocket", "WebTransport")] {
        let (server, native) = (Peer::serve(|setup| setup), Peer::new());
        server.order(Order::Scatter(5000));
        native.order(server.invite("bo"));
        page.load();
        page.evaluate(&format!("window.{other} = undefined"));
        page.order(server.invite("ada"));
        page.until(|own| own.coins.len() == 2 && own.rocks == [(1, 5000)].into());
        native.until(|own| own.coins.len() == 2);
        assert_eq!(page.evaluate("opened.join()"), transport);

        page.order(Order::Give { to: "bo".into(), coins: 30 });
        native.order(Order::Give { to: "ada".into(), coins: 5 });
        server.order(Order::Weigh);
        let is_traded = |own: &Report| {
            own.coins == [("ada".into(), 75), ("bo".into(), 125)].into()
                && own.rocks == [(2, 5000)].into()
        };
        page.until(is_traded);
        native.until(is_traded);

        page.order(Order::Close);
        server.until(|own| own.has_logged("Left"));
    }
}

#[test]
#[ignore = "it needs firefox-esr"]
fn firefox_keeps_a_save_over_a_reload() {
    let mut page = Firefox::start();
    page.load();
    page.order(Order::Play("saves/slot-1.world".into()));
    page.until(|own| own.is_open);
    page.order(Order::Scatter(5000));
    page.order(Order::Close);
    page.until(|own| own.has_logged("closed"));

    page.load();
    page.order(Order::Play("saves/slot-1.world".into()));
    page.until(|own| own.rocks == [(1, 5000)].into());
}
