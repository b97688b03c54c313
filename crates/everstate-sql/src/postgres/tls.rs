//! libpq's `sslmode`, on rustls.
//!
//! Unlike libpq's, `prefer` never goes on in plain text with a server that has offered TLS.

mod p521;
mod version_1;

use std::{fmt::Display, sync::Arc};

use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone)]
pub(super) struct Tls {
    /// How to connect over TCP, and how to try again if the server refuses that.
    pub(super) attempts: &'static [SslMode],
    pub(super) connector: MakeRustlsConnect,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum TlsError {
    #[error(
        "sslmode in the PostgreSQL URL must be disable, allow, prefer, require, verify-ca or \
         verify-full"
    )]
    Mode,
    #[error(
        "the sslmode in the PostgreSQL URL needs an authority to check the server by; add \
         sslrootcert=FILE, or sslrootcert=system for the public ones"
    )]
    NoRoots,
    #[error(
        "sslrootcert=system needs sslmode=verify-full, since anyone can get such a certificate"
    )]
    WeakSystem,
    #[error("sslcert and sslkey in the PostgreSQL URL must be given together")]
    HalfIdentity,
    #[error("the file of {0} in the PostgreSQL URL cannot be read: {1}")]
    File(&'static str, String),
}

impl Tls {
    /// `identity` is the files of the client's certificate and key.
    pub(super) fn new(
        mode: Option<&str>,
        roots: Option<&str>,
        identity: [Option<&str>; 2],
    ) -> Result<Self, TlsError> {
        let mode = mode.unwrap_or(if roots == Some("system") { "verify-full" } else { "prefer" });
        let attempts: &[_] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Prefer],
            "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
            _ => return Err(TlsError::Mode),
        };
        let roots = match (mode, roots) {
            ("verify-ca" | "verify-full", None) => return Err(TlsError::NoRoots),
            ("verify-full", Some("system")) => Some(Roots::public()),
            (_, Some("system")) => return Err(TlsError::WeakSystem),
            ("disable", _) | (_, None) => None,
            (_, Some(path)) => Some(Roots::from_file(path)?),
        };
        let provider = Arc::new(p521::provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, checks_name: mode == "verify-full", algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match identity {
            [None, None] => builder.with_no_client_auth(),
            [Some(chain), Some(key)] => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(unreadable("sslkey"))?;
                let chain = certificates("sslcert", chain)?;
                builder.with_client_auth_cert(chain, key).map_err(unreadable("sslkey"))?
            }
            _ => return Err(TlsError::HalfIdentity),
        };
        Ok(Self { attempts, connector: MakeRustlsConnect::new(config) })
    }
}

/// Advice to append to the error of a handshake that failed for lack of a common algorithm.
pub(super) fn advice(error: &Error) -> &'static str {
    match error {
        Error::AlertReceived(AlertDescription::HandshakeFailure)
        | Error::PeerIncompatible(_)
        | Error::InvalidCertificate(CertificateError::BadSignature) => {
            " (the server needs TLS 1.2 or later, and a certificate whose key is RSA of at least \
             2,048 bits, P-256, P-384, P-521 or Ed25519)"
        }
        _ => "",
    }
}

fn unreadable<E: Display>(option: &'static str) -> impl Fn(E) -> TlsError {
    move |error| TlsError::File(option, error.to_string())
}

fn certificates(
    option: &'static str,
    path: &str,
) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(unreadable(option))?;
    match found.is_empty() {
        true => Err(unreadable(option)("it has no certificate in PEM")),
        false => Ok(found),
    }
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    /// The certificates from the `sslrootcert` file, any of which may be the server's own.
    listed: Vec<CertificateDer<'static>>,
}

impl Roots {
    fn public() -> Self {
        let store = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        Self { store, listed: Vec::new() }
    }

    fn from_file(path: &str) -> Result<Self, TlsError> {
        let listed = certificates("sslrootcert", path)?;
        let mut store = RootCertStore::empty();
        for certificate in &listed {
            store.add(certificate.clone()).map_err(unreadable("sslrootcert"))?;
        }
        Ok(Self { store, listed })
    }
}

/// Checks as much of the server's certificate as the mode asks for. With no roots, that is nothing.
#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(Roots { store, listed }) = &self.roots {
            if version_1::Key::of(certificate).is_some() {
                let cause = "the server's certificate is of X.509 version 1, which cannot be checked \
                     against sslrootcert; issue it again with a subjectAltName";
                return Err(Error::General(cause.into()));
            }
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            match verify_server_cert_signed_by_trust_anchor(&parsed, store, chain, now, algorithms)
            {
                // OpenSSL marks a self-signed certificate as an authority, which rustls refuses from a
                // server. rustls has checked the dates by then.
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if listed.contains(certificate) => {}
                verdict => verdict?,
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match version_1::Key::of(signer) {
            Some(key) => key.verify_tls12(message, signature, &self.algorithms),
            None => crypto::verify_tls12_signature(message, signer, signature, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match version_1::Key::of(signer) {
            Some(key) => key.verify_tls13(message, signature, &self.algorithms),
            None => crypto::verify_tls13_signature(message, signer, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
