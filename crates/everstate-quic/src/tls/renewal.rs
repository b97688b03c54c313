//! Gives each handshake the certificate that the server's files have now.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::Identity;

/// The files are read at most this often, however many clients connect.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Renewing(Mutex<State>);

#[derive(Debug)]
struct State {
    identity: Identity,
    read_at: Instant,
    /// The last error that was logged, so that it is not logged again.
    problem: Option<String>,
}

impl Renewing {
    pub(crate) fn new(identity: Identity) -> Self {
        Self(Mutex::new(State { identity, read_at: Instant::now(), problem: None }))
    }

    pub(crate) fn current(&self) -> Arc<CertifiedKey> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if state.read_at.elapsed() >= INTERVAL {
            state.read_at = Instant::now();
            match state.identity.read_again() {
                Some(Ok(renewed)) => (state.identity, state.problem) = (renewed, None),
                // A renewal writes one file and then the other.
                Some(Err(error)) if state.problem != Some(error.to_string()) => {
                    tracing::error!("the server keeps the certificate that it has: {error}");
                    state.problem = Some(error.to_string());
                }
                Some(Err(_)) | None => {}
            }
        }
        state.identity.key()
    }
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}
