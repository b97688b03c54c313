//! Which certificate a server shows, and what a browser has checked it by.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use p256::SecretKey;
use p256::elliptic_curve::sec1::ToSec1Point;
use p256::pkcs8::EncodePrivateKey;
use rustls::client::verify_server_name;
use rustls::crypto::ring::sign::any_ecdsa_type;
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SigningKey};
use sha2::{Digest, Sha256};

use crate::fingerprint::BrowserKey;
use crate::tls::{ALPN, Renewing};
use crate::{Fingerprint, Identity, pinning};

/// The ALPN of WebTransport.
pub(super) const HTTP_3: &[u8] = b"h3";

pub(crate) struct Certificates {
    own: Renewing,
    fingerprint: Fingerprint,
    /// The key of the certificates that browsers pin, if the server is self-signed.
    pinned: Option<(BrowserKey, Arc<dyn SigningKey>)>,
    clock: fn() -> Duration,
}

impl Certificates {
    pub(crate) fn new(identity: &Identity) -> Self {
        let (pinned, mut fingerprint) =
            (identity.seed.as_ref().map(derive_key), identity.fingerprint());
        fingerprint.browser_key = pinned.as_ref().map(|(key, _)| *key);
        Self { own: Renewing::new(identity.clone()), fingerprint, pinned, clock: identity.clock }
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    pub(super) fn is_self_signed(&self) -> bool {
        self.pinned.is_some()
    }

    /// The binding of a browser that has asked for this URL. Returns `None` if the browser cannot have checked that
    /// this server is the one that it wants, as when another server passes its player's login on.
    pub(super) fn binding(&self, host: &str, path: &str, query: Option<&str>) -> Option<[u8; 32]> {
        let expected = self.pinned.as_ref().map(|(key, _)| pinning::query(key));
        (path == pinning::PATH && query == expected.as_deref()).then_some(())?;
        if let Some((key, _)) = &self.pinned {
            return Some(pinning::binding(key));
        }
        let (own, name) =
            (self.own.current(), ServerName::try_from(host.trim_matches(['[', ']'])).ok()?);
        verify_server_name(&ParsedCertificate::try_from(own.cert.first()?).ok()?, &name).ok()?;
        Some(pinning::binding(host.as_bytes()))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let is_native = hello.alpn().is_some_and(|mut protocols| protocols.any(|own| own == ALPN));
        let Some((key, signer)) = self.pinned.as_ref().filter(|_| !is_native) else {
            return Some(self.own.current());
        };
        let certificate = pinning::certificate(key, pinning::period((self.clock)()));
        Some(Arc::new(CertifiedKey::new(vec![certificate.into()], signer.clone())))
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificates")
            .field("fingerprint", &self.fingerprint)
            .finish_non_exhaustive()
    }
}

/// Fingerprints that are already given out have the public half of this key, so how it is derived cannot change.
fn derive_key(seed: &[u8; 32]) -> (BrowserKey, Arc<dyn SigningKey>) {
    // One hash in four billion is no key.
    let candidate = |attempt: u32| {
        let hash = Sha256::new().chain_update(b"everstate browser key").chain_update(seed);
        let secret =
            SecretKey::from_slice(&hash.chain_update(attempt.to_be_bytes()).finalize()).ok()?;
        let public = secret.public_key().to_sec1_point(false).as_bytes()[1..].try_into().ok()?;
        let der = secret.to_pkcs8_der().ok()?;
        Some((public, any_ecdsa_type(&PrivatePkcs8KeyDer::from(der.as_bytes()).into()).ok()?))
    };
    (0..8).find_map(candidate).expect("nearly every hash is a key")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_identity_always_has_the_same_key_for_browsers() {
        assert_eq!(
            hex::encode(&super::derive_key(&[1; 32]).0[..16]),
            "3956af3c52b4975f8d92ee2948cee438"
        );
    }
}
