//! Game state that is declared once, replicates to players and survives a crash.
//!
//! This is the core, which knows no engine, socket or database. A game on Bevy depends on
//! `everstate-bevy` alone, which re-exports what it needs from here.
//!
//! | To | See |
//! |---|---|
//! | run a world on another engine, or on none | [below](#without-bevy), and then [`session`] |
//! | declare state and messages | [`Stateful`](macro@Stateful), [`Value`](macro@Value), [`NetMessage`](macro@NetMessage), [`value`] |
//! | write or read one entity's bytes | [`blob`], [`record`] |
//! | divide a world into containers | [`place`] |
//! | change what is saved, safely | [`evolution`] |
//! | save a world to a file, or read one | `file`, under the feature `files` |
//! | write or read a stream of compressed buffers | `buffer`, under the feature `files` |
//! | show or edit a record's values as JSON | `inspect`, under the feature of that name |
//! | choose where a player's key is kept, or list and reset accounts | [`account`] |
//! | keep records somewhere else | [`store`] |
//! | carry packets some other way | [`transport`] |
//! | test on virtual time | `testing`, under the feature of that name |
//!
//! # Without Bevy
//!
//! Your engine owns the components. A [`Session`](session::Session) keeps a copy of what you
//! publish to it, saves and sends what has changed, and puts what it loads or receives into your
//! world through a [`Sink`](session::Sink). Here the engine is a map, and a chest outlives its process:
//!
//! ```
//! use std::{any::Any, collections::BTreeMap, thread, time::{Duration, Instant}};
//!
//! use everstate::{Handle, Stateful, store::MemoryStore};
//! use everstate::session::{ComponentId, Event, Marks, Patch, Registry, Session, Settings, Sink};
//!
//! #[derive(Stateful, Default)]
//! struct Chest {
//!     #[persist]
//!     #[sync]
//!     coins: u32,
//! }
//!
//! #[derive(Default)]
//! struct World {
//!     entities: BTreeMap<Handle, Option<Chest>>,
//!     spawned: u32,
//! }
//!
//! impl Sink for World {
//!     fn reserve(&mut self) -> Handle {
//!         self.spawned += 1;
//!         let entity = Handle { index: self.spawned, generation: 0 };
//!         self.entities.insert(entity, None);
//!         entity
//!     }
//!
//!     fn exists(&self, entity: Handle) -> bool {
//!         self.entities.contains_key(&entity)
//!     }
//!
//!     // With several types of component, `patch.component()` says which this is.
//!     fn patch(&mut self, entity: Handle, patch: Patch<'_>) {
//!         match self.entities.get_mut(&entity) {
//!             Some(Some(chest)) => patch.apply::<Chest, ()>(chest),
//!             Some(none) if patch.is_insert() => patch.apply::<Chest, ()>(none.insert(Chest::default())),
//!             _ => {}
//!         }
//!     }
//!
//!     fn remove(&mut self, entity: Handle, _: ComponentId) {
//!         self.vacate(entity);
//!     }
//!
//!     fn create(&mut self, entity: Handle, contents: Box<dyn Any + Send>) {
//!         self.entities.entry(entity).and_modify(|value| *value = contents.downcast().ok().map(|boxed| *boxed));
//!     }
//!
//!     fn vacate(&mut self, entity: Handle) {
//!         self.entities.entry(entity).and_modify(|value| *value = None);
//!     }
//!
//!     fn despawn(&mut self, entity: Handle) {
//!         self.entities.remove(&entity);
//!     }
//! }
//!
//! /// Opens the world, plays it for one tick and closes it.
//! fn play(store: MemoryStore) -> Result<World, Box<dyn std::error::Error>> {
//!     let mut registry = Registry::<()>::default();
//!     let chests = registry.register::<Chest>()?;
//!     let mut session = Session::open(&registry, Settings::server().store(|| Ok(Box::new(store))));
//!     let (mut world, start, mut is_open) = (World::default(), Instant::now(), false);
//!     loop {
//!         // 1. Take in what has come from the store and the network.
//!         let has_more = session.receive(start.elapsed(), &mut world);
//!         while let Some(event) = session.poll_event() {
//!             match event {
//!                 Event::Opened(report) => {
//!                     is_open = true;
//!                     if report.is_new {
//!                         let entity = world.reserve();
//!                         world.entities.insert(entity, Some(Chest::default()));
//!                         session.track(entity, Marks::BOTH);
//!                     }
//!                 }
//!                 Event::Closed(result) => return Ok(result.map(|()| world)?),
//!                 _ => {}
//!             }
//!         }
//!         if has_more {
//!             continue;
//!         }
//!         if std::mem::take(&mut is_open) {
//!             // 2. Let the game run.
//!             world.entities.values_mut().flatten().for_each(|chest| chest.coins += 1);
//!
//!             // 3. Publish, and end the tick.
//!             session.retain(|entity| world.exists(entity));
//!             for (&entity, chest) in &world.entities {
//!                 match chest {
//!                     Some(chest) => session.publish(entity, chests, chest),
//!                     None => session.remove(entity, chests),
//!                 }
//!             }
//!             session.tick(start.elapsed(), &mut world);
//!             session.close(start.elapsed());
//!         }
//!         thread::sleep(Duration::from_millis(1));
//!     }
//! }
//!
//! let store = MemoryStore::new();
//! play(store.clone())?;
//! let world = play(store)?;
//! assert_eq!(Vec::from_iter(world.entities.values().flatten().map(|chest| chest.coins)), [2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Next | With |
//! |---|---|
//! | Keep the world in SQLite or PostgreSQL | `.store(move \|\| everstate_sql::open(&url))`, from the crate `everstate-sql` |
//! | Let clients in | [`Session::listen`](session::Session::listen), and a `QuicServer` from the crate `everstate-quic` |
//! | Be a client | The same loop, with [`Settings::client`](session::Settings::client) and a `QuicClient` |
//! | Give each player an entity | [`Session::load`](session::Session::load) and [`Load::for_client`](session::Load::for_client) |
//! | Refer to entities in fields | [`Handle`], or your engine's own type through [`entity_value!`] |
//! | Run change hooks | [`Session::next_hook`](session::Session::next_hook) |
//!
//! `examples/hecs-server` in the repository does all of these on hecs. The [`session`] module lists the calls
//! for the rest of what the Bevy plugin does, such as resources, prefabs and scene entities.
//!
//! # Features
//!
//! | Feature | Gives | Default |
//! |---|---|---|
//! | `files` | World files and save buffers. It needs a C compiler | Yes |
//! | `serde` | Fields of any serde type, through `#[value(serde)]` | Yes |
//! | `glam` | Fields of the vector, quaternion and matrix types of glam 0.33 | Yes |
//! | `inspect` | Values as JSON, for tools that show and edit records | No |
//! | `testing` | The test kit, and the conformance suite for stores | No |
//!
//! # Stability
//!
//! What these pages show follows semantic versioning. What they hide is for the derives and for
//! Everstate's other crates, and can change in any release. The API has types of three other crates:
//! bytes 1, serde 1, and glam under the feature that names its version.

#![forbid(unsafe_code)]

// The derives name this crate.
#[cfg(test)]
extern crate self as everstate;

pub mod account;
pub mod blob;
#[cfg(feature = "files")]
pub mod buffer;
mod checkpoint;
mod clock;
mod cluster;
mod durable;
mod event;
pub mod evolution;
#[cfg(feature = "files")]
pub mod file;
pub mod history;
mod hook;
#[cfg(feature = "inspect")]
pub mod inspect;
mod json_slip;
mod ledger;
mod letter;
mod lock;
mod mail;
mod message;
mod net;
mod peer;
mod persistence;
pub mod place;
#[cfg(feature = "files")]
mod pool;
mod prediction;
mod private_files;
pub mod read;
pub mod record;
mod records;
mod residency;
mod runtime;
mod save_error;
mod schema;
pub mod session;
mod stateful;
pub mod store;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
pub mod transport;
pub mod value;
mod varint;
mod world_state;

pub use everstate_derive::{Letter, NetMessage, Stateful, Value};
pub use hook::{Cause, ItemChange, Notify};
pub use letter::Letter;
pub use message::NetMessage;
pub use peer::{ClientId, Role, Tick};
pub use stateful::Stateful;
pub use value::{Handle, Press, Value};

/// What the derives' output and Everstate's other crates need. It can change in any release, as can
/// every other hidden item, so those crates depend on this one's exact version.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "inspect")]
    pub use crate::inspect::outline::{Outline, outline};
    pub use crate::{
        __collections as collections, Cause, Handle as Entity, ItemChange, Notify,
        durable::{remove, rename, retry_while_in_use, sync_file, sync_folder},
        hook::{Collection, Comparison, HookCall, HookFlags, ItemMethod, Method},
        json_slip::{HAS_NUL, json_slip},
        letter::Letter,
        lock::Lock,
        mail::edit::{EditOutcome, LiveEdit},
        message::{Delivery, NetMessage},
        private_files::{config_folder, create_private, read_private},
        records::{Despawned, despawn, is_centred, is_destroyed, mark_centred},
        runtime::IS_BROWSER,
        stateful::{
            Amount, Check, Declaration, FieldDeclaration, Flow, Indexed, Numeric, OwnerWrite, Rank,
            ReadHandwritten, Recipients, Stateful, WriteHandwritten, generic_name,
            read_handwritten,
        },
        text::{is_unsafe, printable},
        transport::crowd::{Crowd, Origin},
        value::{
            Field, ReadError, Reader, Type, Types, Value, Variant, Writer,
            codec::Codec,
            custom::{describe_bits, describe_custom, read_custom, write_custom},
            packing::{Number, PackingOptions},
            types::field::{NoDefault, Probe},
        },
    };
    #[cfg(feature = "serde")]
    pub use {
        crate::value::serde::{
            Serde,
            entity::{NoSerde, SerdeEntity, SerdeProbe},
        },
        inventory,
    };

    pub fn entity(handle: Entity) -> Entity {
        handle
    }

    pub fn hook_event(event: impl Send + 'static) -> Box<dyn std::any::Any + Send> {
        Box::new(event)
    }
}
