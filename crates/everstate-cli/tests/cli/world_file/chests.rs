//! The smallest game that can save a world file.

use std::{any::Any, path::Path, time::Duration};

use everstate::{
    ClientId, Handle, Stateful,
    evolution::SchemaFile,
    session::{ComponentId, Marks, Patch, Registry, Session, Settings, Sink, Status},
};

#[derive(Stateful, Default)]
struct Chest {
    #[persist]
    coins: u32,
    #[persist]
    next: Option<Handle>,
}

fn registry() -> (Registry, ComponentId) {
    let mut registry = Registry::default();
    let chest = registry.register::<Chest>().unwrap();
    (registry, chest)
}

pub(super) fn schema() -> String {
    SchemaFile::of(&registry().0).to_string()
}

/// A game that runs on a file, and has read it but spawned nothing.
pub(crate) fn open(path: &Path) -> Session {
    let mut session = Session::open(&registry().0, Settings::server().file(path));
    session.wait_for_store();
    session
}

/// Saves chests that are children of the first. Each refers to the next, and the last to nothing saved.
pub(crate) fn save(path: &Path, count: u32) {
    let (registry, chest) = registry();
    let mut session = Session::open(&registry, Settings::server().file(path).worker("w1"));
    settle(&mut session, Status::Open);
    let handle = |index| Handle { index, generation: 0 };
    (0..count).for_each(|index| session.track(handle(index), Marks::new(true, false)));
    for index in 0..count {
        let value = Chest { coins: index, next: Some(handle(index + 1)) };
        session.publish(handle(index), chest, &value);
        session.set_parent(handle(index), (index > 0).then(|| handle(0)));
    }
    session.close(Duration::ZERO);
    settle(&mut session, Status::Closed);
}

fn settle(session: &mut Session, status: Status) {
    session.wait_for_store();
    assert!(!session.receive(Duration::ZERO, &mut NoEngine));
    assert_eq!(session.status(), status);
}

/// A new world has nothing to put into an engine.
pub(crate) struct NoEngine;

impl Sink for NoEngine {
    fn reserve(&mut self) -> Handle {
        unreachable!()
    }

    fn singleton(&mut self, _: ComponentId) -> Handle {
        unreachable!()
    }

    fn exists(&self, _: Handle) -> bool {
        true
    }

    fn patch(&mut self, _: Handle, _: Patch<'_>) {}
    fn remove(&mut self, _: Handle, _: ComponentId) {}
    fn create(&mut self, _: Handle, _: Box<dyn Any + Send>) {}
    fn arrive(&mut self, _: Handle, _: Marks) {}
    fn set_owner(&mut self, _: Handle, _: Option<ClientId>) {}
    fn set_parent(&mut self, _: Handle, _: Option<Handle>) {}
    fn vacate(&mut self, _: Handle) {}
    fn despawn(&mut self, _: Handle) {}
}
