//! `everstate ui`: the dashboard.
//!
//! A [`World`] keeps an index of the source, and brings it up to date as the game saves. The `api` answers
//! from that index, and reads whole records only for the page that shows them.

mod api;
mod assets;
mod guard;
mod index;
mod palette;
mod reader;
mod world;

use std::{
    io::{self, Write},
    net::{SocketAddr, TcpListener},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result};
use axum::{Router, middleware};

use self::{guard::Guard, world::World};
use crate::report;

/// How many requests are worked on at once. Each may have a connection to the store.
const THREADS: usize = 8;

/// Serves a dashboard of a store or a world file, and prints its URL
#[derive(clap::Args)]
#[command(after_help = "\
Whoever has the URL can read the whole world, so treat it as a password.

Examples:
  everstate ui world.db
  everstate ui postgres://game@db.example/games --listen 127.0.0.1:8080 --allow-edits")]
pub(crate) struct Ui {
    /// The store or the world file
    source: String,
    /// The IP address and the port. Port 0 picks one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Lets the dashboard edit values, as `everstate set` does
    #[arg(long)]
    allow_edits: bool,
}

impl Ui {
    pub(crate) fn run(self) -> Result<()> {
        let listener = TcpListener::bind(self.listen).with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", self.listen)
        })?;
        listener.set_nonblocking(true)?;
        let guard = Arc::new(Guard::new(listener.local_addr()?)?);
        let world = Arc::new(World::open(&self.source, self.allow_edits)?);
        if let Some(reason) = world.why_read_only().filter(|_| self.allow_edits) {
            report::warning(reason);
        }
        if !self.listen.ip().is_loopback() {
            report::warning(
                "the dashboard is not encrypted, so its token and the world can be read on the \
                 network; prefer loopback and an SSH tunnel",
            );
        }

        let inside = assets::routes().nest("/api", api::routes(world.clone()));
        let app = Router::new()
            .route("/", assets::page(guard.token()))
            .nest(&format!("/{}", guard.token()), inside)
            .layer(middleware::from_fn_with_state(guard.clone(), guard::check));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(THREADS)
            .build()?;

        let follower = world.clone();
        thread::Builder::new().name("follower".into()).spawn(move || follower.follow())?;
        let served = runtime.block_on(serve(listener, app, &guard.url()));
        world.close();
        runtime.shutdown_background();
        served
    }
}

async fn serve(listener: TcpListener, app: Router, url: &str) -> Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let stop = stop_signal()?;
    let mut out = io::stdout();
    writeln!(out, "{url}").and_then(|()| out.flush())?;
    tokio::spawn(axum::serve(listener, app).into_future());
    stop.await;
    Ok(())
}

/// Resolves on Ctrl-C or SIGTERM. Being killed by either would leave SQLite's log beside a closed store.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use std::{future::poll_fn, task::Poll};

    use tokio::signal::unix::{SignalKind, signal};

    let mut signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    Ok(poll_fn(move |context| {
        match signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }))
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
