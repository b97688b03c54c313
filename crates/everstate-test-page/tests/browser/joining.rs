//! A page as a client.

use std::{
    fs, io,
    net::{Shutdown, TcpListener, TcpStream, UdpSocket},
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use everstate_bevy::{
    everstate::session::wall_clock,
    prelude::*,
    quic::{Identity, QuicServer},
    store::MemoryStore,
};
use everstate_test_browser::eventually;
use everstate_test_page::{Hops, Notice, Order, Report};
use rcgen::PublicKeyData;
use ring::digest::{SHA256, digest};

use crate::{page::Page, peer::Peer};

const WEB_TRANSPORT: &str = "WebTransport";
const WEB_SOCKET: &str = "WebSocket";

/// Passes TCP on to a server. Its UDP port answers nothing, or is closed.
struct Firewall {
    port: u16,
    _udp: Option<UdpSocket>,
}

impl Firewall {
    fn before(server: u16, hangs: bool) -> Self {
        let both = |_| {
            let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
            Some((UdpSocket::bind(tcp.local_addr().unwrap()).ok()?, tcp))
        };
        let (udp, tcp) = (0..20).find_map(both).unwrap();
        let port = udp.local_addr().unwrap().port();
        thread::spawn(move || {
            for outer in tcp.incoming().flatten() {
                let inner = TcpStream::connect(("127.0.0.1", server)).unwrap();
                for (mut from, mut to) in
                    [(outer.try_clone().unwrap(), inner.try_clone().unwrap()), (inner, outer)]
                {
                    to.set_nodelay(true).unwrap();
                    thread::spawn(move || {
                        (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write))
                    });
                }
            }
        });
        Self { port, _udp: hangs.then_some(udp) }
    }
}

/// Joins by one transport. The other is taken from the page, since a busy machine could make either win.
fn join(page: &mut Page, transport: &str, order: Order) -> Report {
    let other = if transport == WEB_SOCKET { WEB_TRANSPORT } else { WEB_SOCKET };
    page.browser.evaluate(&format!("window.{other} = undefined"));
    page.order(order);
    page.until(|own| own.account.is_some() || own.has_logged("closed"))
}

fn reconnecting(mut order: Order) -> Order {
    if let Order::Join { reconnects, .. } = &mut order {
        *reconnects = true;
    }
    order
}

fn hops_on(server: &Peer) -> u32 {
    server.with(|app| app.world_mut().query::<&Hops>().iter(app.world()).map(|hops| hops.0).sum())
}

#[test]
fn a_browser_and_a_native_player_trade_on_one_server_and_one_port() {
    let Some(mut page) = Page::open() else { return };
    for transport in [WEB_TRANSPORT, WEB_SOCKET] {
        let (server, native) = (Peer::serve(|setup| setup), Peer::new());
        // The world takes several messages, and a change to it several datagrams.
        server.order(Order::Scatter(5000));
        native.order(server.invite("bo"));
        join(&mut page, transport, server.invite("ada"));
        assert_eq!(page.transports(), [transport]);
        page.until(|own| own.coins.len() == 2 && own.rocks == [(1, 5000)].into());
        native.until(|own| own.coins.len() == 2);

        page.order(Order::Give { to: "bo".into(), coins: 30 });
        native.order(Order::Give { to: "ada".into(), coins: 5 });
        server.order(Order::Weigh);
        let is_traded = |own: &Report| {
            own.coins == [("ada".into(), 75), ("bo".into(), 125)].into()
                && own.rocks == [(2, 5000)].into()
        };
        page.until(is_traded);
        native.until(is_traded);
        page.order(Order::Hop);
        eventually(|| hops_on(&server), |&hops| hops == 1);
        page.until(|own| own.hops == 1);

        page.order(Order::Close);
        server.until(|own| own.log.iter().any(|line| line.starts_with("Left")));
        page.load();
    }
}

#[test]
fn a_page_has_its_last_messages_and_the_reason_when_the_server_ends_its_connection() {
    let Some(mut page) = Page::open() else { return };
    for transport in [WEB_TRANSPORT, WEB_SOCKET] {
        let server = Peer::serve(|setup| setup);
        join(&mut page, transport, server.invite("ada"));
        let client = server.ask(|own| own.clients()[0]);
        server.with(move |app| {
            let mut commands = app.world_mut().commands();
            (0..20).for_each(|_| commands.send(To::Client(client), Notice("x".repeat(10_000))));
            commands.disconnect(client, "no bots");
        });
        let report = page.until(|own| own.has_logged("closed"));
        assert!(report.has_logged("no bots") && report.notices == 20, "{transport}: {report:?}");

        page.load();
        join(&mut page, transport, server.invite("ada"));
        drop(server);
        assert!(
            page.until(|own| own.has_logged("closed")).has_logged("the server closed"),
            "{transport}"
        );
        page.load();
    }
}

#[test]
fn a_page_whose_udp_is_blocked_or_hangs_is_in_by_websocket() {
    let Some(mut page) = Page::open() else { return };
    for hangs in [false, true] {
        let server = Peer::serve(|setup| setup);
        let firewall = Firewall::before(server.port(), hangs);
        // The page's own timers decide, however slow this machine is: none of 5 seconds or more ever fires.
        page.browser.evaluate("{ const set = setTimeout; window.setTimeout = (f, time, ...rest) => time >= 5000 || set(f, time, ...rest) }");
        page.browser.evaluate("window.WebTransport = class extends WebTransport { get ready() { return super.ready.catch(() => new Promise(() => {})) } }");
        let start = Instant::now();
        page.order(server.invite_to(format!("127.0.0.1:{}", firewall.port), "ada"));
        page.until(|own| own.account.is_some());
        println!("in after {:?}", start.elapsed());
        assert_eq!(page.transports(), [WEB_SOCKET]);
        page.load();
    }
}

#[test]
fn a_name_stays_with_its_browser_and_a_second_tab_is_a_second_guest() {
    let Some(mut page) = Page::open() else { return };
    let (server, thief) = (Peer::serve(|setup| setup), Peer::new());
    page.order(server.invite("ada"));
    page.until(|own| own.account.is_some());
    page.load();
    server.until(|own| own.coins.is_empty());
    thief.order(server.invite("ada"));
    assert!(thief.until(|own| own.has_logged("closed")).account.is_none());
    page.order(server.invite("ada"));
    page.until(|own| own.account.as_deref() == Some("ada"));

    let guest = |page: &mut Page| {
        page.load();
        page.order(server.invite(""));
        page.until(|own| own.account.is_some()).account
    };
    let first = guest(&mut page);
    assert_eq!(guest(&mut page), first);
    page.browser.new_tab();
    assert_ne!(guest(&mut page), first);
    server.until(|own| own.coins.len() == 2);
}

#[test]
fn a_page_says_why_it_cannot_join() {
    let Some(mut page) = Page::open() else { return };
    let (server, other) = (Peer::serve(|setup| setup), Peer::serve(|setup| setup));
    let Order::Join { address, fingerprint: Some(fingerprint), .. } = server.invite("") else {
        unreachable!()
    };
    let others = other.ask(|own| own.fingerprint().unwrap().to_string());
    let named = format!("game.test:{}", server.port());
    for (address, fingerprint, cause) in [
        (&*address, &fingerprint[..64], "lacks the part after the dot"),
        ("127.0.0.1", &fingerprint, "write HOST:PORT"),
        // The page must not fall back to a WebSocket, which cannot tell who answers.
        (&named, &others, "by WebSocket, the server needs a certificate from an authority"),
        (&address, &others, "is not the one that this game trusts"),
    ] {
        page.order(Order::Join {
            address: address.into(),
            fingerprint: Some(fingerprint.into()),
            login: "ada".into(),
            reconnects: false,
        });
        let report = page.until(|own| own.has_logged("closed") || own.account.is_some());
        assert!(report.has_logged(cause), "{cause}: {report:?}");
        page.load();
    }
}

#[test]
fn a_page_over_plain_http_joins_the_host_that_served_it() {
    let Some(mut page) = Page::open() else { return };
    let server = Peer::serve(|setup| setup);
    page.origin = page.origin.replace("127.0.0.1", "lan.test");
    page.load();
    page.order(server.invite_to(format!("lan.test:{}", server.port()), ""));
    page.until(|own| own.account.is_some());
    assert_eq!(page.transports(), [WEB_SOCKET]);
}

#[test]
fn a_certificate_from_an_authority_needs_nothing_more() {
    let issued = rcgen::generate_simple_self_signed(["game.test".into()]).unwrap();
    // These flags stand in for an authority that the browser knows, and have it take the certificate for any name.
    let key_hash = STANDARD.encode(digest(&SHA256, &issued.signing_key.subject_public_key_info()));
    let flags = [
        &format!("--ignore-certificate-errors-spki-list={key_hash}"),
        "--webtransport-developer-mode",
    ];
    let Some(mut page) = Page::open_with(&flags) else { return };
    let server = Peer::new();
    let pem = server.folder.path().join("both.pem");
    fs::write(&pem, issued.cert.pem() + &issued.signing_key.serialize_pem()).unwrap();
    server.open(WorldSetup::server().listen("127.0.0.1:0").browsers().certificate(&pem, &pem));
    for transport in [WEB_TRANSPORT, WEB_SOCKET] {
        // A server that passed a login on would ask for its own name.
        for (host, is_let_in) in [("Game.test", true), ("relay.test", false)] {
            let address = format!("{host}:{}", server.port());
            let report = join(
                &mut page,
                transport,
                Order::Join { address, fingerprint: None, login: "ada".into(), reconnects: false },
            );
            assert_eq!(report.account.is_some(), is_let_in, "{transport} to {host}: {report:?}");
            page.load();
        }
    }
}

#[test]
fn after_a_month_a_new_page_connects_and_an_old_one_reconnects() {
    /// How far the server's clock is ahead of the browser's, which cannot be set.
    static DAYS: AtomicI64 = AtomicI64::new(-30);
    let clock = || {
        Duration::from_secs(
            wall_clock().as_secs().saturating_add_signed(DAYS.load(SeqCst) * 86_400),
        )
    };

    let Some(mut page) = Page::open() else { return };
    let listener = QuicServer::listen_for_browsers(
        "127.0.0.1:0",
        &Identity::generate().unwrap().with_clock(clock),
        8,
    )
    .unwrap();
    let (address, fingerprint) =
        (listener.local_addr().to_string(), listener.fingerprint().to_string());
    let invite = |login: &str| Order::Join {
        address: address.clone(),
        fingerprint: Some(fingerprint.clone()),
        login: login.into(),
        reconnects: false,
    };
    let (server, listener) = (Peer::new(), std::sync::Mutex::new(Some(listener)));
    let limits = Limits::default().stall_time(Duration::from_secs(5));
    server.open(
        WorldSetup::server()
            .limits(limits)
            .listen_with(move || Ok(listener.lock().unwrap().take().unwrap())),
    );
    // The certificate that the server started with is long out of date.
    assert!(join(&mut page, WEB_TRANSPORT, invite("ada")).has_logged("cannot connect"));

    DAYS.store(-4, SeqCst);
    page.load();
    assert!(join(&mut page, WEB_TRANSPORT, reconnecting(invite("ada"))).account.is_some());
    // Eight days bring two new certificates. The page's thread then stands still until the server has dropped it.
    DAYS.store(4, SeqCst);
    page.browser.call("Debugger.enable", serde_json::json!({}));
    page.browser.call("Debugger.pause", serde_json::json!({}));
    server.until(|own| own.has_logged("Timeout"));
    page.browser.call("Debugger.disable", serde_json::json!({}));
    page.until(|own| own.has_logged("reconnected"));

    page.browser.new_tab();
    page.load();
    assert!(join(&mut page, WEB_TRANSPORT, invite("bo")).account.is_some());
}

#[test]
fn a_hidden_tab_stays_in_the_game_at_no_growing_cost_and_catches_up() {
    let Some(mut page) = Page::open() else { return };
    for transport in [WEB_TRANSPORT, WEB_SOCKET] {
        let (start, skipped) = (Instant::now(), Arc::new(AtomicU64::new(0)));
        let own = skipped.clone();
        let server = Peer::serve(|setup| {
            setup.clock(move || start.elapsed() + Duration::from_millis(own.load(SeqCst)))
        });
        server.order(Order::Scatter(100));
        join(&mut page, transport, server.invite("ada"));
        let (client, tab) = (server.ask(|own| own.clients()[0]), page.browser.tab());
        let stats = || server.ask(move |own| own.link_stats(client).unwrap());
        page.until(|own| own.rocks == [(1, 100)].into());
        page.browser.new_tab();
        eventually(stats, |stats| stats.is_away);
        let sent = stats().bytes_sent;

        // Each minute of the server's has 120 ticks, in each of which every rock changes and the client gets a message.
        let minute = || {
            let skipped = skipped.clone();
            // The ten minutes also take longer than the transports' own timeout.
            thread::sleep(Duration::from_millis(900));
            server.with(move |app| {
                let play = || {
                    for _ in 0..120 {
                        skipped.fetch_add(500, SeqCst);
                        app.world_mut().commands().send(To::Client(client), Notice("news".into()));
                        everstate_test_page::obey(app.world_mut(), Order::Weigh);
                        app.update();
                    }
                };
                allocation_counter::measure(play).bytes_current
            })
        };
        let growth = Vec::from_iter((0..10).map(|_| minute()));
        // The network thread frees the messages that this one has allocated.
        assert!(growth[2..].iter().all(|&bytes| bytes < 32 << 10), "{transport}: {growth:?}");
        let away = stats();
        assert!(away.is_away && away.backlog == 0 && away.waiting <= 101, "{away:?}");
        assert!(away.bytes_sent - sent < 1200 * 32, "{transport}: {away:?}");

        page.browser.show(&tab);
        let report = page.until(|own| own.rocks == [(1201, 100)].into() && own.notices == 1200);
        assert_eq!((report.log, page.transports()), (vec![], vec![transport.to_owned()]));
        page.order(Order::Hop);
        eventually(|| hops_on(&server), |&hops| hops == 1);
        page.load();
    }
}

#[test]
fn a_page_follows_its_player_to_another_worker() {
    let Some(mut page) = Page::open() else { return };
    for transport in [WEB_TRANSPORT, WEB_SOCKET] {
        let store = MemoryStore::shared(wall_clock);
        let worker = |name: &str| {
            let store = store.clone();
            Peer::serve(|setup| {
                setup
                    .worker(name)
                    .lease(Duration::from_secs(20))
                    .store_with(move || Ok(store.clone()))
            })
        };
        let east = worker("east");
        join(&mut page, transport, east.invite("ada"));
        let west = worker("west");
        eventually(|| east.ask(|own| own.workers().len()), |&count| count == 2);
        east.with(|app| app.world_mut().commands().drain());
        west.until(|own| own.coins.contains_key("ada"));
        eventually(|| page.transports(), |all| all.len() > 1);
        west.order(Order::Scatter(3));
        let report = page.until(|own| own.rocks == [(1, 3)].into());
        assert!(report.is_open && !report.has_logged("closed"), "{transport}: {report:?}");
        page.order(Order::Hop);
        eventually(|| hops_on(&west), |&hops| hops == 1);
        page.load();
    }
}
