//! A native server or client, which runs on a thread of its own.

use std::{
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use bevy_app::App;
use everstate_bevy::prelude::*;
use everstate_test_browser::eventually;
use everstate_test_page::{Order, Report};
use tempfile::TempDir;

type Work = Box<dyn FnOnce(&mut App) + Send>;

pub(crate) struct Peer {
    work: Option<Sender<Work>>,
    thread: Option<JoinHandle<()>>,
    pub(crate) folder: TempDir,
}

impl Peer {
    pub(crate) fn new() -> Self {
        let (work, queue) = mpsc::channel::<Work>();
        let thread = thread::spawn(move || {
            let mut app = everstate_test_page::app();
            loop {
                match queue.recv_timeout(Duration::from_millis(10)) {
                    Ok(work) => work(&mut app),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                app.update();
            }
        });
        Self { work: Some(work), thread: Some(thread), folder: tempfile::tempdir().unwrap() }
    }

    /// A self-signed server that lets browsers in.
    pub(crate) fn serve(adjust: impl FnOnce(WorldSetup) -> WorldSetup) -> Self {
        let server = Self::new();
        let identity = server.folder.path().join("server.identity");
        server
            .open(adjust(WorldSetup::server().listen("127.0.0.1:0").browsers().identity(identity)));
        server
    }

    pub(crate) fn open(&self, setup: WorldSetup) {
        self.with(|app| {
            app.world_mut().commands().open_world(setup);
            app.world_mut().flush();
        });
        self.until(|report| report.is_open);
    }

    pub(crate) fn with<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut App) -> R + Send + 'static,
    ) -> R {
        let (sender, result) = mpsc::channel();
        self.work.as_ref().unwrap().send(Box::new(move |app| _ = sender.send(work(app)))).unwrap();
        result.recv().unwrap()
    }

    pub(crate) fn ask<R: Send + 'static>(
        &self,
        question: impl FnOnce(&Everstate) -> R + Send + 'static,
    ) -> R {
        self.with(|app| question(app.world().resource()))
    }

    pub(crate) fn order(&self, order: Order) {
        self.with(|app| everstate_test_page::obey(app.world_mut(), order));
    }

    #[track_caller]
    pub(crate) fn until(&self, is_right: impl Fn(&Report) -> bool) -> Report {
        eventually(|| self.with(|app| everstate_test_page::report(app.world_mut())), is_right)
    }

    pub(crate) fn port(&self) -> u16 {
        self.ask(|own| own.address().unwrap().port())
    }

    /// The order to join this server.
    pub(crate) fn invite(&self, login: &str) -> Order {
        self.invite_to(format!("127.0.0.1:{}", self.port()), login)
    }

    pub(crate) fn invite_to(&self, address: String, login: &str) -> Order {
        let fingerprint = self.ask(|own| own.fingerprint()).map(|own| own.to_string());
        Order::Join { address, fingerprint, login: login.into(), reconnects: false }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.work = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
