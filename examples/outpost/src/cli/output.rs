//! Lines for standard output and standard error. Neither panics when its reader has gone.

use std::{
    fmt::Display,
    io::{self, Write},
};

use bevy_app::AppExit;

use crate::text::printable;

/// Prints and flushes a line. On an error it returns the exit code, which is success for a closed pipe.
pub(super) fn print(line: impl Display) -> Result<(), AppExit> {
    let mut out = io::stdout().lock();
    writeln!(out, "{line}").and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => AppExit::Success,
        _ => fail(format_args!("cannot write to standard output: {error}")),
    })
}

pub(super) fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "note: {}", printable(&message.to_string()));
}

pub(super) fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {}", printable(&message.to_string()));
}

pub(super) fn fail(message: impl Display) -> AppExit {
    let _ = writeln!(io::stderr(), "error: {}", printable(&message.to_string()));
    AppExit::error()
}
