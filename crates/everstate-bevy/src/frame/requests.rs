//! Carries out the game's commands in order, once the session is free.

use std::collections::VecDeque;

use bevy_ecs::prelude::*;
#[cfg(feature = "files")]
use bevy_platform::cell::SyncCell;
use everstate::{
    ClientId,
    session::{Load, LoadError},
};

use super::{
    closing,
    opening::{self, Waiting},
};
use crate::{
    Everstate, WorldSetup, apply::Contents, ecs::touched::Touched, events::LoadFailed,
    info::with_open_world,
};

pub(crate) enum Request {
    Open(Box<WorldSetup>),
    Close,
    Load(String, Option<ClientId>, Option<Contents>),
    /// Something that needs the session, and nothing else of the frame.
    Other(Box<dyn FnOnce(&mut World) + Send + Sync>),
    #[cfg(feature = "files")]
    File(SyncCell<crate::file::FileRequest>),
}

#[cfg(feature = "files")]
impl Request {
    pub(crate) fn file(request: crate::file::FileRequest) -> Self {
        Self::File(SyncCell::new(request))
    }
}

/// The requests that were made while the session was in use.
#[derive(Resource, Default)]
pub(super) struct Requests(VecDeque<Request>);

pub(crate) fn request(world: &mut World, request: Request) {
    let Some(mut requests) = world.get_resource_mut::<Requests>() else {
        panic!("add `EverstatePlugin` to the app before using its commands");
    };
    let is_closing = matches!(request, Request::Open(_) | Request::Close);
    requests.0.push_back(request);
    if is_closing && world.resource::<Everstate>().shared.is_in_use() {
        world.resource_mut::<Touched>().set_fence();
    }
    serve_requests(world);
}

pub(super) fn serve_requests(world: &mut World) {
    while !world.resource::<Everstate>().shared.is_in_use()
        && let Some(request) = world.resource_mut::<Requests>().0.pop_front()
    {
        match request {
            Request::Open(_) if world.resource::<Waiting>().is_exiting => {}
            Request::Open(setup) => {
                closing::close(world);
                closing::detach_late_marked(world);
                world.resource_mut::<Waiting>().setup = Some(setup);
                opening::open_next(world);
            }
            Request::Close => {
                let mut waiting = world.resource_mut::<Waiting>();
                (waiting.setup, waiting.is_closed_by_game) = (None, true);
                closing::close(world);
            }
            Request::Load(key, client, contents) => load(world, key, client, contents),
            Request::Other(work) => work(world),
            #[cfg(feature = "files")]
            Request::File(request) => super::files::ask(world, SyncCell::to_inner(request)),
        }
    }
}

fn load(world: &mut World, key: String, client: Option<ClientId>, contents: Option<Contents>) {
    let mut load = Load::new(&key);
    if let Some(client) = client {
        load = load.for_client(client);
    }
    if let Some(contents) = contents {
        load = load.or_create(Box::new(contents));
    }
    if with_open_world(world, |_, open| open.session.load(load)).is_none() {
        world.trigger(LoadFailed { key, client, error: LoadError::NotOpen });
    }
}
