//! Game state that is declared once, replicates to players and survives a crash.
//!
//! This is the core, which knows no engine, socket or database. A game on Bevy depends on
//! `everstate-bevy` alone, which re-exports what it needs from here.
//!
//! | To | See |
//! |---|---|
//! | declare state | [`Stateful`](macro@Stateful), [`Value`](macro@Value), [`value`] |
//! | write or read one entity's bytes | [`blob`], [`record`] |
//! | divide a world into containers | [`place`] |
//! | change what is saved, safely | [`evolution`] |
//! | save a world to a file, or read one | `file`, under the feature `files` |
//! | write or read a stream of compressed buffers | `buffer`, under the feature `files` |
//! | show or edit a record's values as JSON | `inspect`, under the feature of that name |
//! | adapt another engine | [`session`] |
//! | keep records somewhere else | [`store`] |
//! | carry packets some other way | [`transport`] |
//! | test on virtual time | `testing`, under the feature of that name |

#![forbid(unsafe_code)]

// The derives name this crate.
#[cfg(test)]
extern crate self as everstate;

mod archive;
pub mod blob;
#[cfg(feature = "files")]
pub mod buffer;
mod checkpoint;
pub mod evolution;
#[cfg(feature = "files")]
pub mod file;
mod hook;
#[cfg(feature = "inspect")]
pub mod inspect;
mod ledger;
mod lock;
mod message;
mod peer;
pub mod place;
#[cfg(feature = "files")]
mod pool;
pub mod record;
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
mod worker;

pub use everstate_derive::{NetMessage, Stateful, Value};
pub use hook::{Cause, ItemChange, Notify};
pub use message::NetMessage;
pub use peer::{ClientId, Role, Tick};
pub use stateful::Stateful;
pub use value::{Handle, Value};

/// What the derives' output and Everstate's other crates need. It can change in any release.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "serde")]
    pub use crate::value::serde::Serde;
    pub use crate::{
        __collections as collections, Cause, Handle as Entity, ItemChange, Notify,
        archive::{Despawned, despawn},
        hook::{Collection, Comparison, HookCall, HookFlags, ItemMethod, Method},
        lock::Lock,
        message::{Delivery, NetMessage},
        stateful::{
            Check, Declaration, FieldDeclaration, Flow, Numeric, OwnerWrite, ReadChunk, Recipients,
            Stateful, WriteChunk, generic_name, read_chunk,
        },
        value::{
            Codec, Field, Number, PackingOptions, ReadError, Reader, Type, Types, Value, Variant,
            Writer,
            custom::{describe_custom, read_custom, write_custom},
            field::{NoDefault, Probe},
        },
    };

    pub fn entity(handle: Entity) -> Entity {
        handle
    }

    pub fn hook_event(event: impl Send + 'static) -> Box<dyn std::any::Any + Send> {
        Box::new(event)
    }
}
