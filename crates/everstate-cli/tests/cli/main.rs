//! The built `everstate` command, from outside.

mod blob;
mod buffers;
mod export;
mod import;
mod postgres;
mod schema;
mod shell;
mod usage;
mod verify;
mod world_file;
