//! The built `everstate` command, from outside.

mod blob;
mod export;
mod import;
mod schema;
mod shell;
mod usage;
