//! Verifies a handshake by the key of an X.509 version 1 certificate, which rustls does not read.
//!
//! Before 3.2, `openssl x509 -req` makes such a certificate unless it is given extensions.

use rustls::{
    CertificateError, DigitallySignedStruct, Error,
    client::danger::HandshakeSignatureValid,
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, SubjectPublicKeyInfoDer},
};
use webpki::RawPublicKeyEntity;
use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode},
};

/// The public key of a version 1 certificate.
pub(super) struct Key(SubjectPublicKeyInfoDer<'static>);

impl Key {
    /// Returns `None` unless the certificate is of version 1.
    pub(super) fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let contents = Certificate::from_der(certificate).ok()?.tbs_certificate;
        let key = contents.subject_public_key_info.to_der().ok()?;
        (contents.version == Version::V1).then(|| Self(key.into()))
    }

    pub(super) fn verify_tls12(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
        supported: &WebPkiSupportedAlgorithms,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key =
            RawPublicKeyEntity::try_from(&self.0).map_err(|_| CertificateError::BadEncoding)?;
        let of_scheme = supported.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        of_scheme
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|&algorithm| key.verify_signature(algorithm, message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    pub(super) fn verify_tls13(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
        supported: &WebPkiSupportedAlgorithms,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature_with_raw_key(message, &self.0, signed, supported)
    }
}
