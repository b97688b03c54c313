//! A client's check of its server's certificate, and what it tells the player if that fails.

use std::sync::OnceLock;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, PeerIncompatible, SignatureScheme};

use crate::crypto::{SERVER_NAME, provider};
use crate::trust::Anchor;
use crate::{Fingerprint, Trust, reason};

/// Accepts a server that shows a trusted certificate and signs the handshake with its key.
#[derive(Debug)]
pub(crate) struct Verifier {
    trust: Trust,
    name: String,
    algorithms: WebPkiSupportedAlgorithms,
    refusal: OnceLock<String>,
}

impl Verifier {
    /// Makes a verifier for the server at `address`, which is `HOST:PORT`.
    pub(crate) fn new(trust: Trust, address: &str) -> Self {
        let host = address.rsplit_once(':').map_or(address, |(host, _port)| host);
        let name = match trust.0 {
            Anchor::Pin(_) => SERVER_NAME,
            Anchor::Roots(_) => host.trim_matches(['[', ']']),
        };
        Self {
            trust,
            name: name.into(),
            algorithms: provider().signature_verification_algorithms,
            refusal: OnceLock::new(),
        }
    }

    /// The name to ask the server for.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Why the server was not trusted, if it was not.
    pub(crate) fn refusal(&self) -> Option<String> {
        self.refusal.get().cloned()
    }

    fn refuse(&self, reason: String) {
        let _ = self.refusal.set(reason);
    }

    fn explain(&self, error: &rustls::Error) -> String {
        use CertificateError::*;
        use rustls::Error::InvalidCertificate;

        let problem = match error {
            InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
                &format!("is not for {}; check the address, and use the server's name", self.name)
            }
            InvalidCertificate(Expired | ExpiredContext { .. }) => {
                "has expired; check this computer's date, or ask the server's owner to renew it"
            }
            InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
                "is not valid yet; check this computer's date"
            }
            // An issuer with a trusted name and another key shows as a bad signature.
            InvalidCertificate(UnknownIssuer | BadSignature) => {
                "is not from an issuer that this game trusts; check the address, update the game, \
                 or ask the server's owner whether it sends its whole chain"
            }
            other => &format!("is refused: {}", reason::escape(other.to_string().as_bytes())),
        };
        format!("the server's certificate {problem}")
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.trust.0 {
            Anchor::Pin(expected) => {
                let actual = Fingerprint::of(certificate);
                if actual != *expected {
                    self.refuse(format!(
                        "wrong fingerprint: expected {expected}, but the server has {actual}"
                    ));
                    return Err(CertificateError::ApplicationVerificationFailure.into());
                }
            }
            Anchor::Roots(roots) => ParsedCertificate::try_from(certificate)
                .and_then(|parsed| {
                    let all = self.algorithms.all;
                    verify_server_cert_signed_by_trust_anchor(
                        &parsed,
                        roots,
                        intermediates,
                        now,
                        all,
                    )?;
                    verify_server_name(&parsed, name)
                })
                .inspect_err(|error| self.refuse(self.explain(error)))?,
        }
        Ok(ServerCertVerified::assertion())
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
                self.refuse("the server has the expected certificate, but not its key".into());
            },
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
