//! The least of an engine that a session can run on.

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use everstate::{
    Handle, Stateful,
    session::{
        ComponentId, DueHook, Event, Executor, Marks, Patch, Registry, Session, Settings, Sink,
    },
};

pub(crate) const FRAME: Duration = Duration::from_millis(40);

type Components = BTreeMap<usize, Box<dyn Any>>;

/// What is done with one type of component.
struct Kind {
    id: ComponentId,
    type_id: TypeId,
    new: fn() -> Box<dyn Any>,
    patch: fn(&mut dyn Any, Patch<'_>),
    publish: fn(&mut Session, Handle, ComponentId, &dyn Any),
    hook: fn(&mut Session, DueHook, &mut dyn Any),
}

/// The types of one build of a game.
#[derive(Default)]
pub(crate) struct Build {
    pub(crate) registry: Registry,
    kinds: Vec<Kind>,
}

impl Build {
    pub(crate) fn component<T: Stateful>(&mut self) -> ComponentId {
        let id = self.registry.register::<T>().unwrap();
        self.add::<T>(id)
    }

    pub(crate) fn resource<T: Stateful>(&mut self) -> ComponentId {
        let id = self.registry.register_singleton::<T>().unwrap();
        self.add::<T>(id)
    }

    fn add<T: Stateful>(&mut self, id: ComponentId) -> ComponentId {
        self.kinds.push(Kind {
            id,
            type_id: TypeId::of::<T>(),
            new: || Box::new(T::default()),
            patch: |value, patch| patch.apply::<T, ()>(value.downcast_mut().unwrap()),
            publish: |session, entity, id, value| {
                session.publish::<T>(entity, id, value.downcast_ref().unwrap());
            },
            hook: |session, hook, value| {
                _ = session.run_hook::<T>(hook, value.downcast_mut().unwrap())
            },
        });
        id
    }

    pub(crate) fn id<T: 'static>(&self) -> ComponentId {
        self.kind::<T>().id
    }

    fn kind<T: 'static>(&self) -> &Kind {
        self.kinds.iter().find(|kind| kind.type_id == TypeId::of::<T>()).expect("it is registered")
    }
}

pub(crate) struct World {
    build: &'static Build,
    entities: BTreeMap<Handle, Components>,
    resources: BTreeMap<usize, Handle>,
    dead: Vec<Handle>,
    touched: BTreeSet<Handle>,
}

impl World {
    pub(crate) fn with<T: 'static>(&self) -> Vec<Handle> {
        let index = self.build.kind::<T>().id.index();
        self.entities
            .iter()
            .filter(|(_, components)| components.contains_key(&index))
            .map(|(entity, _)| *entity)
            .collect()
    }

    pub(crate) fn get_mut<T: 'static>(&mut self, entity: Handle) -> Option<&mut T> {
        self.touched.insert(entity);
        self.entities.get_mut(&entity)?.get_mut(&self.build.kind::<T>().id.index())?.downcast_mut()
    }

    pub(crate) fn insert<T: 'static>(&mut self, entity: Handle, component: T) {
        let index = self.build.kind::<T>().id.index();
        self.touched.insert(entity);
        self.entities
            .entry(entity)
            .and_modify(|components| _ = components.insert(index, Box::new(component)));
    }

    fn holds_resource(&self, entity: Handle) -> bool {
        self.resources.values().any(|&resource| resource == entity)
    }
}

impl Sink for World {
    fn reserve(&mut self) -> Handle {
        let entity = match self.dead.pop() {
            Some(dead) => Handle { generation: dead.generation + 1, ..dead },
            None => Handle { index: self.entities.len() as u32, generation: 1 },
        };
        self.entities.insert(entity, Components::new());
        entity
    }

    fn singleton(&mut self, component: ComponentId) -> Handle {
        let index = component.index();
        let entity = self.resources.get(&index).copied().unwrap_or_else(|| self.reserve());
        self.resources.insert(index, entity);
        let components = self.entities.get_mut(&entity).expect("a resource is never despawned");
        components.entry(index).or_insert_with(self.build.kinds[index].new);
        entity
    }

    fn exists(&self, entity: Handle) -> bool {
        self.entities.contains_key(&entity)
    }

    fn patch(&mut self, entity: Handle, patch: Patch<'_>) {
        let index = patch.component().index();
        if let Some(components) = self.entities.get_mut(&entity)
            && (patch.is_insert() || components.contains_key(&index))
        {
            let kind = &self.build.kinds[index];
            (kind.patch)(&mut **components.entry(index).or_insert_with(kind.new), patch);
        }
    }

    fn remove(&mut self, entity: Handle, component: ComponentId) {
        self.entities
            .entry(entity)
            .and_modify(|components| _ = components.remove(&component.index()));
    }

    fn create(&mut self, entity: Handle, contents: Box<dyn Any + Send>) {
        contents.downcast::<fn(&mut Self, Handle)>().unwrap()(self, entity);
    }

    fn arrive(&mut self, entity: Handle, _: Marks) {
        self.touched.insert(entity);
    }

    fn vacate(&mut self, entity: Handle) {
        if !self.holds_resource(entity) {
            self.entities.entry(entity).and_modify(Components::clear);
        }
    }

    fn despawn(&mut self, entity: Handle) {
        if !self.holds_resource(entity) && self.entities.remove(&entity).is_some() {
            self.dead.push(entity);
        }
    }
}

/// One process of a game, on virtual time and with no thread of its own.
pub(crate) struct Node {
    pub(crate) session: Session,
    pub(crate) world: World,
    pub(crate) now: Duration,
}

impl Node {
    pub(crate) fn open(build: &'static Build, settings: Settings) -> Self {
        let (entities, resources, dead, touched) = Default::default();
        let world = World { build, entities, resources, dead, touched };
        let session = Session::open(&build.registry, settings.executor(Executor::Inline));
        let mut node = Self { session, world, now: Duration::ZERO };
        node.receive();
        node
    }

    /// The first half of a frame.
    pub(crate) fn receive(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        self.now += FRAME;
        loop {
            let has_more = self.session.receive(self.now, &mut self.world);
            self.run_hooks();
            events.extend(std::iter::from_fn(|| self.session.poll_event()));
            if !has_more {
                return events;
            }
        }
    }

    /// The second half of a frame.
    pub(crate) fn tick(&mut self) {
        self.publish();
        self.session.tick(self.now, &mut self.world);
        self.run_hooks();
    }

    /// Ends this frame, and begins the next.
    pub(crate) fn run_frame(&mut self) -> Vec<Event> {
        self.tick();
        self.receive()
    }

    pub(crate) fn publish(&mut self) {
        for entity in mem::take(&mut self.world.touched) {
            for (&index, component) in self.world.entities.get(&entity).into_iter().flatten() {
                let kind = &self.world.build.kinds[index];
                (kind.publish)(&mut self.session, entity, kind.id, &**component);
            }
        }
    }

    pub(crate) fn spawn(&mut self) -> Handle {
        let entity = self.world.reserve();
        self.session.track(entity, Marks::BOTH);
        entity
    }

    pub(crate) fn despawn(&mut self, entity: Handle) {
        self.world.despawn(entity);
        self.session.untrack(entity);
    }

    pub(crate) fn remove<T: 'static>(&mut self, entity: Handle) {
        let id = self.world.build.kind::<T>().id;
        self.world.remove(entity, id);
        self.session.remove(entity, id);
    }

    fn run_hooks(&mut self) {
        while let Some(hook) = self.session.next_hook() {
            let (entity, index) = (hook.site().entity(), hook.site().component().index());
            if let Some(value) = self
                .world
                .entities
                .get_mut(&entity)
                .and_then(|components| components.get_mut(&index))
            {
                (self.world.build.kinds[index].hook)(&mut self.session, hook, &mut **value);
            }
        }
    }
}
