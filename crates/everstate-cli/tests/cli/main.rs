//! The built `everstate` command, from outside.

mod blob;
mod export;
mod import;
mod shell;
mod usage;
