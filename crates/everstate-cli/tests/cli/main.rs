//! The built `everstate` command, from outside.

mod accounts;
mod backup;
mod blob;
mod buffers;
mod chunk;
mod delete;
mod diff;
mod export;
mod game;
mod hamlet;
mod history;
mod import;
mod list;
mod live;
#[cfg(target_os = "linux")]
mod memory;
mod pinned;
mod postgres;
#[cfg(unix)]
mod progress;
mod schema;
mod set;
mod shell;
mod show;
mod stats;
mod ui;
mod usage;
mod verify;
mod workers;
mod world_file;
mod world_record;
