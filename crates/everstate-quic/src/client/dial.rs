//! Finding the address at which a server answers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use quinn::{Connecting, Connection};
use tokio::net::lookup_host;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::limits::HANDSHAKE_TIMEOUT;
use crate::tls::{self, Verifier};
use crate::{Trust, reason, socket};

/// How long an address is tried alone before the next is tried too, as RFC 8305 advises.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) async fn dial(address: &str, trust: Trust) -> Result<Connection, String> {
    let ask = || {
        let address = address.to_owned();
        async move { Ok(lookup_host(address).await?.collect()) }
    };
    let candidates = super::lookup::first_answer(ask).await?;
    timeout(HANDSHAKE_TIMEOUT, race(candidates, Verifier::new(trust, address)))
        .await
        .unwrap_or_else(|_| Err(format!("no answer within {HANDSHAKE_TIMEOUT:?}")))
}

/// Tries the addresses. The first answer is final, even a refusal. Only a silent or unusable one is skipped.
async fn race(candidates: Vec<SocketAddr>, verifier: Verifier) -> Result<Connection, String> {
    let verifier = Arc::new(verifier);
    let mut attempts = JoinSet::new();
    let mut problem = "the name has no address".to_owned();
    let mut answer = None;
    for candidate in candidates {
        match start(candidate, &verifier) {
            Ok(attempt) => {
                attempts.spawn(attempt);
                if let Ok(early) = timeout(HEAD_START, attempts.join_next()).await {
                    answer = early;
                    break;
                }
            }
            Err(error) => problem = error.to_string(),
        }
    }
    let answer = match answer {
        Some(answer) => answer,
        None => attempts.join_next().await.ok_or(problem)?,
    };
    answer.map_err(|panic| panic.to_string())?.map_err(|error| match verifier.refusal() {
        Some(refusal) => format!("{}{refusal}", reason::UNTRUSTED),
        None => reason::describe(&error),
    })
}

fn start(server: SocketAddr, verifier: &Arc<Verifier>) -> io::Result<Connecting> {
    let (loopback, any): (IpAddr, IpAddr) = match server {
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST.into(), Ipv4Addr::UNSPECIFIED.into()),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST.into(), Ipv6Addr::UNSPECIFIED.into()),
    };
    // A server that listens on every address prints the unspecified address, which here means this machine.
    let server = if server.ip() == any { (loopback, server.port()).into() } else { server };
    // A game on one machine opens no port to the network.
    let local = if server.ip().is_loopback() { loopback } else { any };
    socket::bind((local, 0).into(), None)?
        .connect_with(tls::client_config(verifier.clone())?, server, verifier.name())
        .map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use super::*;
    use crate::{Identity, QuicServer};

    /// What `localhost` resolves to differs between machines, so the addresses are given here.
    #[tokio::test]
    async fn a_silent_address_is_passed_for_one_of_the_other_family() {
        let identity = Identity::generate().unwrap();
        let has_ipv6 = UdpSocket::bind("[::1]:0").is_ok();
        let (v4, v6) = ("127.0.0.1:0", if has_ipv6 { "[::1]:0" } else { "127.0.0.1:0" });
        for (silent, listening) in [(v6, v4), (v4, v6)] {
            let silent = UdpSocket::bind(silent).unwrap();
            let server = QuicServer::listen(listening, &identity, 8).unwrap();
            let candidates = vec![silent.local_addr().unwrap(), server.local_addr()];
            let verifier = Verifier::new(identity.fingerprint().into(), "localhost:0");
            let connection = race(candidates, verifier).await.unwrap();
            assert_eq!(connection.remote_address(), server.local_addr());
        }
    }
}
