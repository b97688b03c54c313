//! How a server proves its identity and how a client checks it.

use std::io;
use std::sync::{Arc, OnceLock};

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::TLS13;
use rustls::{CertificateError, DigitallySignedStruct, PeerIncompatible, SignatureScheme};

use crate::{Fingerprint, limits};

/// The name in every certificate. Trust rests on the fingerprint alone.
pub(crate) const SERVER_NAME: &str = "everstate";
const ALPN: &[u8] = b"everstate/1";

/// Named explicitly, so that it does not matter which default the rest of the process installs.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn server_config(key: Arc<CertifiedKey>) -> io::Result<quinn::ServerConfig> {
    let mut tls = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
    tls.alpn_protocols = vec![ALPN.into()];
    // A client makes one connection, so it would never resume a session.
    tls.send_tls13_tickets = 0;

    let tls = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(tls));
    config
        .transport_config(limits::transport_config())
        .max_incoming(limits::MAX_CONNECTIONS)
        .incoming_buffer_size(16 << 10);
    Ok(config)
}

pub(crate) fn client_config(pin: Arc<Pin>) -> io::Result<quinn::ClientConfig> {
    let mut tls = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(pin)
        .with_no_client_auth();
    tls.alpn_protocols = vec![ALPN.into()];

    let tls = QuicClientConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = quinn::ClientConfig::new(Arc::new(tls));
    config.transport_config(limits::transport_config());
    Ok(config)
}

/// Trusts a server that shows one certificate and signs the handshake with its key.
#[derive(Debug)]
pub(crate) struct Pin {
    expected: Fingerprint,
    algorithms: WebPkiSupportedAlgorithms,
    refusal: OnceLock<String>,
}

impl Pin {
    pub(crate) fn new(expected: Fingerprint) -> Self {
        Self {
            expected,
            algorithms: provider().signature_verification_algorithms,
            refusal: OnceLock::new(),
        }
    }

    /// Why the server was not trusted, if it was not.
    pub(crate) fn refusal(&self) -> Option<String> {
        self.refusal.get().cloned()
    }
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (expected, actual) = (self.expected, Fingerprint::of(certificate));
        if actual == expected {
            return Ok(ServerCertVerified::assertion());
        }
        self.refusal.get_or_init(|| {
            format!("wrong fingerprint: expected {expected}, but the server has {actual}")
        });
        Err(CertificateError::ApplicationVerificationFailure.into())
    }

    fn verify_tls12_signature(
        &self,
        _message: &[u8],
        _certificate: &CertificateDer<'_>,
        _signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(PeerIncompatible::Tls13RequiredForQuic.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms).inspect_err(
            |_| {
                self.refusal.get_or_init(|| {
                    "the server has the expected certificate, but not its key".into()
                });
            },
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
