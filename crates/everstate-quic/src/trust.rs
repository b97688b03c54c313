//! Which servers a client trusts.

use std::fmt;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::Fingerprint;

/// How a client knows that it has reached the right server.
///
/// A [`Fingerprint`] converts into the trust of that one certificate, whatever its names and dates.
/// With roots, the certificate must come from one of them, be in date, and name the host of the
/// address that the client was given. Revocation is not checked.
#[derive(Clone)]
pub struct Trust(pub(crate) Anchor);

#[derive(Clone)]
pub(crate) enum Anchor {
    Pin(Fingerprint),
    Roots(Arc<RootCertStore>),
}

/// Why some bytes are not root certificates.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RootsError {
    /// The bytes contain no certificate.
    #[error("the roots hold no PEM certificate, which starts with -----BEGIN CERTIFICATE-----")]
    Empty,
    /// The certificate with this number, from 1, cannot be read.
    #[error("root certificate {0} is damaged")]
    Damaged(usize),
}

impl Trust {
    /// Trusts the public authorities of Mozilla's list, such as Let's Encrypt.
    ///
    /// The list is compiled in, so it is the same on every player's machine, and as new as the
    /// build's `webpki-roots`. A browser uses its own list.
    pub fn public_roots() -> Self {
        let roots = webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect();
        Self(Anchor::Roots(Arc::new(roots)))
    }

    /// Trusts only the root certificates in this PEM text, such as a studio's own.
    pub fn roots_pem(pem: impl AsRef<[u8]>) -> Result<Self, RootsError> {
        let mut roots = RootCertStore::empty();
        for (number, root) in (1..).zip(CertificateDer::pem_slice_iter(pem.as_ref())) {
            root.ok().and_then(|root| roots.add(root).ok()).ok_or(RootsError::Damaged(number))?;
        }
        if roots.is_empty() {
            return Err(RootsError::Empty);
        }
        Ok(Self(Anchor::Roots(Arc::new(roots))))
    }

    pub(crate) fn is_pin(&self) -> bool {
        matches!(self.0, Anchor::Pin(_))
    }
}

impl From<Fingerprint> for Trust {
    fn from(fingerprint: Fingerprint) -> Self {
        Self(Anchor::Pin(fingerprint.native()))
    }
}

impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Anchor::Pin(fingerprint) => write!(f, "Trust({fingerprint})"),
            Anchor::Roots(roots) => write!(f, "Trust({} roots)", roots.len()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No test can have a certificate from a public authority.
    #[test]
    fn the_public_roots_have_lets_encrypt() {
        let Anchor::Roots(store) = Trust::public_roots().0 else { panic!("they are roots") };
        let mut subjects = store.roots.iter().map(|root| String::from_utf8_lossy(&root.subject));
        assert!(subjects.any(|subject| subject.contains("ISRG Root")));
    }
}
