//! Errors: what reaches standard error, and the exit code.

use std::{
    env,
    io::{self, ErrorKind, Write},
    process::ExitCode,
};

use crate::{output::printable, progress};

pub(crate) fn failure(error: &anyhow::Error) -> ExitCode {
    // Whoever closed the pipe has all that they wanted.
    let cause = error.downcast_ref::<io::Error>();
    if cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    tell(&without_passwords(format!("error: {error:#}")));
    ExitCode::FAILURE
}

pub(crate) fn wrong_usage(error: &clap::Error) -> ExitCode {
    without_passwords(error.to_string()).lines().for_each(tell);
    ExitCode::from(2)
}

/// Prints an error after which the command continues, and fails only at its end.
pub(crate) fn finding(message: &str) {
    tell(&format!("error: {message}"));
}

pub(crate) fn warning(message: &str) {
    tell(&format!("warning: {message}"));
}

pub(crate) fn tell(line: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = progress::suspend(|| io::stderr().write_all((printable(line) + "\n").as_bytes()));
}

/// Hides credentials. A misplaced URL would be echoed as an unexpected argument or as a missing file.
fn without_passwords(mut message: String) -> String {
    for argument in env::args_os().skip(1) {
        let argument = argument.to_string_lossy();
        let marks = ["://", "password="].into_iter();
        let starts = marks.filter_map(|mark| Some((argument.find(mark)?, mark)));
        if let Some((start, mark)) = starts.min()
            && argument.len() > start + mark.len()
        {
            message = message.replace(&argument[start..], &format!("{mark}…"));
        }
    }
    message
}
