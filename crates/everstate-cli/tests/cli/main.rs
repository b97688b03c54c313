//! The built `everstate` command, from outside.

mod blob;
mod buffers;
mod chunk;
mod export;
mod import;
mod postgres;
mod schema;
mod shell;
mod usage;
mod verify;
mod workers;
mod world_file;
