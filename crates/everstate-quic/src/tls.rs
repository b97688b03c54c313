//! How a server proves its identity and how a client checks it.

mod renewal;
mod verifier;

use std::{io, sync::Arc};

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::version::TLS13;

pub(crate) use self::verifier::Verifier;
use crate::{Identity, crypto::provider, limits};

const ALPN: &[u8] = b"everstate/1";

pub(crate) fn server_config(identity: &Identity) -> io::Result<quinn::ServerConfig> {
    let mut tls = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(renewal::Renewing::new(identity.clone())));
    tls.alpn_protocols = vec![ALPN.into()];
    // A client makes one connection, so it would never resume a session.
    tls.send_tls13_tickets = 0;

    let tls = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(tls));
    config
        .transport_config(limits::transport_config())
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
    config.transport_config(limits::transport_config());
    Ok(config)
}
