//! A TCP proxy between a client and the server that injects network failures.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use crate::{Pooler, Server};

/// A client's `COMMIT`, the server's reply to one, and the end of any reply. Each is short, and is
/// sent in one piece.
const COMMIT: &[u8] = b"Q\0\0\0\x0bCOMMIT\0";
const COMMITTED: &[u8] = b"C\0\0\0\x0bCOMMIT\0";
const READY: &[u8] = b"Z\0\0\0\x05";

/// What the network does. A change to any of these makes every open connection unusable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The open connections are closed, and new ones work.
    Up,
    /// The open connections are closed, and so is each new one.
    Down,
    /// Nothing passes on any connection, and neither end is told. The server sees a frozen client.
    Silent,
    /// The open connections go silent, and new ones work.
    Rerouted,
}

/// When the network changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// The next `COMMIT` does not reach the server.
    BeforeCommit,
    /// The next `COMMIT` is carried out, and its reply does not reach the client.
    AfterCommit,
}

/// A loopback proxy in front of a [`Server`], for connections without TLS.
#[derive(Debug)]
pub struct Proxy {
    port: u16,
    url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    link: Link,
    cue: Option<(Moment, Link)>,
    /// Counts the changes of `link`. Only connections made since the last change forward data.
    changes: u64,
    sockets: Vec<Arc<TcpStream>>,
    replies: usize,
    is_dropped: bool,
}

impl State {
    fn change(&mut self, link: Link) {
        self.link = link;
        self.changes += 1;
        if matches!(link, Link::Up | Link::Down) {
            self.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        }
    }
}

impl Proxy {
    /// Listens on a free port.
    pub fn start(server: &Server) -> Self {
        Self::listen(server, server.port())
    }

    /// As [`start`](Self::start), between clients and a pooler. The `COMMIT` that a client sends along with a
    /// single statement does not count as a [`Moment`].
    pub fn start_before(pooler: &Pooler<'_>) -> Self {
        let (server, port) = pooler.target();
        Self::listen(server, port)
    }

    fn listen(server: &Server, target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(Mutex::new(State {
            link: Link::Up,
            cue: None,
            changes: 0,
            sockets: Vec::new(),
            replies: 0,
            is_dropped: false,
        }));
        let shared = state.clone();
        thread::spawn(move || accept(&listener, target, &shared));
        Self { port, url: server.url_at(port), state }
    }

    /// As [`Server::url`], but through the proxy.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Changes the network now.
    pub fn set(&self, link: Link) {
        self.state().change(link);
    }

    /// Changes the network once, when the moment comes.
    pub fn set_at(&self, moment: Moment, link: Link) {
        self.state().cue = Some((moment, link));
    }

    /// Whether the moment given to `set_at` has yet to come.
    pub fn is_waiting(&self) -> bool {
        self.state().cue.is_some()
    }

    /// The round trips so far that ended inside a transaction.
    pub fn round_trips(&self) -> usize {
        self.state().replies
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Link::Down);
        self.state().is_dropped = true;
        // This connection wakes the accepting thread, so that it exits.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn accept(listener: &TcpListener, target: u16, shared: &Arc<Mutex<State>>) {
    for client in listener.incoming().flatten().map(Arc::new) {
        let mut state = shared.lock().unwrap();
        match state.link {
            _ if state.is_dropped => return,
            Link::Down => {}
            Link::Silent => state.sockets.push(client),
            Link::Up | Link::Rerouted => {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)).map(Arc::new) else {
                    continue;
                };
                for (from, to) in [(client.clone(), server.clone()), (server, client)] {
                    let _ = to.set_nodelay(true);
                    state.sockets.push(from.clone());
                    let (shared, changes) = (shared.clone(), state.changes);
                    thread::spawn(move || pass(&from, &to, &shared, changes));
                }
            }
        }
    }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, shared: &Mutex<State>, changes: u64) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let size = from.read(&mut buffer).unwrap_or(0);
        let bytes = &buffer[..size];
        let mut state = shared.lock().unwrap();
        if state.changes != changes {
            return;
        }
        let is_due = |(moment, _): &mut _| match moment {
            Moment::BeforeCommit => bytes.starts_with(COMMIT),
            Moment::AfterCommit => bytes.starts_with(COMMITTED),
        };
        if let Some((_, link)) = state.cue.take_if(is_due) {
            return state.change(link);
        }
        state.replies +=
            usize::from(bytes.strip_suffix(b"T").is_some_and(|rest| rest.ends_with(READY)));
        drop(state);
        if size == 0 || to.write_all(bytes).is_err() {
            let _ = to.shutdown(Shutdown::Write);
            return;
        }
    }
}
