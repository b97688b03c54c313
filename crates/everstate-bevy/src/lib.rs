//! Game state that is declared once, replicates to players and survives a crash, as a Bevy plugin.
//!
//! ```no_run
//! # use {bevy_app::prelude::*, bevy_ecs::prelude::*};
//! use everstate_bevy::prelude::*;
//!
//! #[derive(Component, Stateful, Default)]
//! struct Chest {
//!     #[persist]
//!     #[sync]
//!     coins: u32,
//! }
//!
//! App::new()
//!     .add_plugins(EverstatePlugin::server().listen("0.0.0.0:7777").store("sqlite:world.db"))
//!     .add_observer(|_: On<NewWorld>, mut commands: Commands| {
//!         commands.spawn((Chest::default(), Persistent, Replicated));
//!     })
//!     .run();
//! ```
//!
//! | To | See |
//! |---|---|
//! | declare state | [`Stateful`](macro@Stateful), [`Value`](macro@Value), [`TrackApp`], [`Proxy`] |
//! | choose what is saved and sent | [`Persistent`], [`Replicated`], [`Owner`] |
//! | choose who sees what | [`Viewer`], [`Scope`], [`Rooms`], [`Audience`], [`WorldSetup::view_range`] |
//! | divide a world, and share it among workers | [`place`], [`WorldSetup::worker`] |
//! | send messages | [`NetMessage`](macro@NetMessage), [`messages`] |
//! | reach and read entities that are not here | [`Letter`](macro@Letter), [`letters`], [`read`], [`OnRequest`] |
//! | predict what a player does | [`prediction`], [`TrackApp::track_input`] |
//! | open, host, join and close | [`WorldSetup`], [`EverstateCommands`], [`events`] |
//! | change what is saved, safely | [`TrackApp::migrate`], [`evolution`] |
//! | undo a disaster | [`history`], [`EverstateCommands::rewind`] |
//! | save to world files | `file`, under the feature `files` |
//! | react to changes | [`Hooks`], [`Cause`], [`ItemChange`] |
//! | ask about the open world | [`Everstate`], [`conditions`] |
//!
//! This release is for Bevy 0.20, whatever its features.

mod apply;
mod commands;
mod component_fns;
pub mod conditions;
#[cfg(feature = "diagnostics")]
mod diagnostics;
mod ecs;
mod engine;
pub mod events;
#[cfg(feature = "files")]
pub mod file;
mod frame;
pub mod history;
mod info;
mod interest;
pub mod letters;
mod markers;
pub mod messages;
#[cfg(all(feature = "metrics", not(target_family = "wasm")))]
mod metrics;
mod notify;
mod open_world;
pub mod place;
mod plugin;
pub mod prediction;
mod prefab;
mod proxy;
pub mod read;
mod report;
mod setup;
#[cfg(feature = "transform")]
mod smooth;
mod status;
#[cfg(feature = "testing")]
pub mod testing;
mod track;

pub use commands::{EverstateCommands, EverstateEntityCommands};
#[cfg(feature = "diagnostics")]
pub use diagnostics::EverstateDiagnosticsPlugin;
pub use ecs::inputs::InputValue;
pub use engine::{Bevy, Reader, Writer};
#[cfg(feature = "files")]
pub use everstate::buffer;
pub use everstate::{
    self,
    __private::{Letter, NetMessage, Stateful},
    Cause, ClientId, ItemChange, Role, Tick, account,
    account::PlayerKey,
    evolution,
    evolution::{MigrationError, Unreadable},
    record,
    session::{
        CloseError, DisconnectKind, DisconnectReason, EncodeError, Executor, Limits, LinkStats,
        LoadError, ReplyError, SaveError, SendError, Traffic,
    },
    store, transport,
    transport::Conditions,
    value::{ReadError, Value},
};
pub use everstate_derive::{
    BevyLetter as Letter, BevyNetMessage as NetMessage, BevyStateful as Stateful,
    BevyValue as Value,
};
#[cfg(feature = "quic")]
pub use everstate_quic::{self as quic, Fingerprint, Trust};
#[cfg(all(any(feature = "postgres", feature = "sqlite"), not(target_family = "wasm")))]
pub use everstate_sql as sql;
pub use info::{Everstate, Ticket};
pub use interest::{Audience, Priority, Rooms, Scope, Viewer};
pub use markers::{Absent, Detached, OnRequest, Owned, Owner, Persistent, Replicated};
pub use notify::hooks::{EntityHooks, Hooks};
pub use plugin::{EverstatePlugin, EverstateSystems};
pub use prefab::Prefab;
pub use proxy::{Proxy, Writable};
pub use setup::WorldSetup;
#[cfg(feature = "transform")]
pub use smooth::{PredictedTransform, SmoothTransform};
pub use status::Status;
pub use track::TrackApp;

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/connecting.md")]
#[doc = include_str!("../../../docs/declaring.md")]
#[doc = include_str!("../../../docs/evolution.md")]
#[doc = include_str!("../../../docs/files.md")]
#[doc = include_str!("../../../docs/hierarchies.md")]
#[doc = include_str!("../../../docs/history.md")]
#[doc = include_str!("../../../docs/hooks.md")]
#[doc = include_str!("../../../docs/interest.md")]
#[doc = include_str!("../../../docs/letters.md")]
#[doc = include_str!("../../../docs/limits.md")]
#[doc = include_str!("../../../docs/messages.md")]
#[doc = include_str!("../../../docs/replication.md")]
#[doc = include_str!("../../../docs/persistence.md")]
#[doc = include_str!("../../../docs/places.md")]
#[doc = include_str!("../../../docs/prediction.md")]
#[doc = include_str!("../../../docs/production.md")]
#[doc = include_str!("../../../docs/reading.md")]
#[doc = include_str!("../../../docs/stores.md")]
#[doc = include_str!("../../../docs/tutorial.md")]
#[doc = include_str!("../../../docs/web.md")]
#[doc = include_str!("../../../docs/workers.md")]
#[doc = include_str!("../../../docs/worlds.md")]
struct Manual;

/// The state blob: one entity's persisted fields, as named entries.
pub mod blob {
    pub use everstate::blob::*;

    /// Turns one entity's components into a blob and back. Make one with `default()`, or with
    /// `of(Bevy::handle(entity))`.
    pub type EntityState = everstate::blob::EntityState<crate::Bevy>;
}

/// What a game needs.
pub mod prelude {
    #[cfg(feature = "files")]
    pub use crate::file::{
        FileFailed, FileKept, FileLoaded, FileProgress, FileSaved, FileUploaded, LoadFile,
        SaveFile, SaveLabel, WorldFile,
    };
    pub use crate::{
        Absent, Audience, Cause, ClientId, CloseError, Detached, DisconnectKind, Everstate,
        EverstateCommands, EverstateEntityCommands, EverstatePlugin, EverstateSystems, Hooks,
        ItemChange, Letter, Limits, LoadError, MigrationError, NetMessage, OnRequest, Owned, Owner,
        Persistent, PlayerKey, Prefab, Priority, Proxy, ReadError, Reader, Replicated, ReplyError,
        Role, Rooms, Scope, SendError, Stateful, Status, Ticket, TrackApp, Value, Viewer,
        WorldSetup, Writer,
        conditions::*,
        events::*,
        history::{History, Rewind, RewindFailed, Rewound},
        letters::{Delivered, ReturnCause, Returned},
        messages::*,
        place::{
            Cargo, Chunk, Container, ContainerFailed, ContainerLoaded, ContainerUnloaded,
            Displaced, Drained, HandedOver, InContainer, Places, Pose, ReadFailed, RecordsCounted,
            RecordsRead, Retired, SceneId, Selection, ServerDriven,
        },
        prediction::{
            EffectCancelled, Input, LagCompensated, LocalInput, Predicted, Press, ReadInput,
            Simulate, SpawnCancelled, Timing,
        },
        read::{ReadQuery, Rows},
    };
    #[cfg(feature = "quic")]
    pub use crate::{Fingerprint, Trust};
    #[cfg(feature = "transform")]
    pub use crate::{PredictedTransform, SmoothTransform};
}

/// What the derives' output needs. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use bevy_ecs::{
        entity::Entity,
        event::{EntityEvent, EntityTrigger, Event},
    };
    pub use everstate::__private::*;

    pub use crate::{
        engine::{Bevy, entity},
        notify::hooks::hook_event,
        track::derived::{Derived, TypeProbe, letter, message, probes},
    };
    pub use inventory::submit;
}
