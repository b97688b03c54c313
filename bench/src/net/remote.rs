//! The handle by which the clients' process runs a server.

use std::{
    env,
    io::{self, BufRead, BufReader, PipeReader, PipeWriter},
    process::{Child, Command},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use serde::de::DeserializeOwned;

use super::{
    LIBRARY_VARIABLE, Outcome,
    protocol::{Request, send},
};

/// Only a hang keeps a server from answering for this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// How long a server has to close before it is killed.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub(super) struct Remote {
    /// `None` once the server has been told to end.
    requests: Option<PipeWriter>,
    answers: Receiver<io::Result<String>>,
    /// `None` for a test's server, which is a thread.
    child: Option<Child>,
}

impl Remote {
    /// Starts a server on the library of this name.
    pub(super) fn process(library: &str) -> io::Result<Self> {
        let (mut remote, input, output) = Self::with_pipes()?;
        let mut command = Command::new(env::current_exe()?);
        remote.child =
            Some(command.env(LIBRARY_VARIABLE, library).stdin(input).stdout(output).spawn()?);
        Ok(remote)
    }

    /// Starts a server in this process, since a test's executable cannot be one.
    #[cfg(test)]
    pub(super) fn thread<L: super::Library>() -> Self {
        let (remote, input, output) = Self::with_pipes().unwrap();
        thread::spawn(move || super::server::serve::<L>(input, output).unwrap());
        remote
    }

    /// Gives a handle, and the input and the output for its server.
    fn with_pipes() -> io::Result<(Self, PipeReader, PipeWriter)> {
        let ((input, requests), (lines, output)) = (io::pipe()?, io::pipe()?);
        let (sender, answers) = mpsc::channel();
        thread::spawn(move || BufReader::new(lines).lines().try_for_each(|line| sender.send(line)));
        Ok((Self { requests: Some(requests), answers, child: None }, input, output))
    }

    pub(super) fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Outcome<T> {
        let requests = self.requests.as_mut().expect("only a drop takes the pipe");
        let answer = send(requests, &request).and_then(|()| self.receive());
        answer.map_err(|error| format!("asking the server for {request:?}: {error}").into())
    }

    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> Outcome<T> {
        match self.answers.recv_timeout(PATIENCE) {
            Ok(line) => Ok(serde_json::from_str(&line?)?),
            Err(RecvTimeoutError::Timeout) => {
                Err(format!("the server has not answered in {PATIENCE:?}").into())
            }
            Err(RecvTimeoutError::Disconnected) => {
                Err("the server has stopped, and its own error is above".into())
            }
        }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.requests = None;
        // The server's output ends when the server has closed.
        let _ = self.answers.recv_timeout(CLOSING_TIME);
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
