//! How a server proves its identity and how a client checks it.

mod renewal;
mod verifier;

use std::{io, sync::Arc};

use quinn::TransportConfig;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::server::ResolvesServerCert;
use rustls::version::TLS13;

pub(crate) use self::{renewal::Renewing, verifier::Verifier};
use crate::{crypto::provider, limits};

pub(crate) const ALPN: &[u8] = b"everstate/1";

/// A server's TLS, for these protocols.
pub(crate) fn server_tls(
    certificates: Arc<dyn ResolvesServerCert>,
    protocols: &[&[u8]],
) -> io::Result<rustls::ServerConfig> {
    let mut tls = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .with_no_client_auth()
        .with_cert_resolver(certificates);
    tls.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
    // A client makes one connection, so it would never resume a session.
    tls.send_tls13_tickets = 0;
    Ok(tls)
}

pub(crate) fn server_config(
    tls: rustls::ServerConfig,
    limits: TransportConfig,
) -> io::Result<quinn::ServerConfig> {
    let tls = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(tls));
    config
        .transport_config(Arc::new(limits))
        .max_incoming(limits::MAX_INCOMING)
        .incoming_buffer_size(16 << 10);
    Ok(config)
}

pub(crate) fn client_config(verifier: Arc<Verifier>) -> io::Result<quinn::ClientConfig> {
    let mut tls = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    tls.alpn_protocols = vec![ALPN.into()];

    let tls = QuicClientConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = quinn::ClientConfig::new(Arc::new(tls));
    config.transport_config(Arc::new(limits::transport_config()));
    Ok(config)
}
