//! A server's certificate and key, and the files that keep them.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use everstate::__private::{create_private, read_private as read};
use everstate::session::wall_clock;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SigningKey};
use rustls::{CertificateError, RootCertStore};
use sha2::{Digest, Sha256};

use crate::{Fingerprint, crypto};

/// An identity file's first line is this and its version. PEM parsers skip it.
const HEADING: &str = "Everstate identity, format version ";

/// The newest version of that file that this build reads, and the one that it writes.
const VERSION: u32 = 1;

/// A certificate and its private key, by which a server proves who it is.
///
/// The certificate is self-signed, or [from a certificate authority](Self::from_pem_files).
#[derive(Clone)]
pub struct Identity {
    key: Arc<CertifiedKey>,
    fingerprint: Fingerprint,
    /// The files of the chain and of the key, if it is from an authority.
    files: Option<(PathBuf, PathBuf)>,
    /// A hash of the private key, if it is self-signed, from which the key for browsers is made.
    #[cfg_attr(not(feature = "web"), expect(dead_code))]
    pub(crate) seed: Option<[u8; 32]>,
    #[cfg_attr(not(feature = "web"), expect(dead_code))]
    pub(crate) clock: fn() -> Duration,
}

/// Why an [`Identity`] could not be made or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IdentityError {
    /// No key could be made, as when the system gives no random numbers.
    #[error("cannot generate an identity: {0}")]
    Generate(String),
    /// The file could not be read.
    #[error("cannot read the identity file {}: {error}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        error: io::Error,
    },
    /// The file could not be created.
    #[error("cannot create the identity file {}: {error}", path.display())]
    Create {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        error: io::Error,
    },
    /// The file does not contain an identity. It was left as it is.
    #[error(
        "the identity file {} is damaged: {problem}; restore it from a backup, or delete it and \
         give clients the new fingerprint",
        path.display()
    )]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A newer build wrote the file. It was left as it is.
    #[error(
        "the identity file {} has format version {version}, and this build reads up to version \
         {VERSION}; use a newer build",
        path.display()
    )]
    #[non_exhaustive]
    Newer {
        /// The file.
        path: PathBuf,
        /// The version of its format.
        version: u32,
    },
    /// The file does not contain a chain of certificates.
    #[error("cannot use the certificate file {}: {problem}", path.display())]
    Chain {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The file does not contain a private key that can be used.
    #[error("cannot use the key file {}: {problem}", path.display())]
    Key {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The key belongs to another certificate.
    #[error(
        "the key in {} is not the key of the first certificate in {}, which must be the server's own",
        key.display(),
        chain.display()
    )]
    Mismatch {
        /// The file of certificates.
        chain: PathBuf,
        /// The file of the key.
        key: PathBuf,
    },
}

impl Identity {
    /// Generates a new self-signed identity, in memory only.
    pub fn generate() -> Result<Self, IdentityError> {
        Self::from_pem(generate_pem()?.as_bytes())
            .map_err(|problem| IdentityError::Generate(problem.into()))
    }

    /// Loads the identity in a PEM file, which is first created if it is missing.
    ///
    /// The folder must exist. A new file appears whole or not at all, is on disk when this returns,
    /// and has mode 0600 on Unix. Processes that race to create it all get the same identity. An
    /// existing file is never written to, even if it is damaged.
    pub fn load_or_create(path: impl AsRef<Path>) -> Result<Self, IdentityError> {
        let path = path.as_ref();
        let pem = match read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                create_private(path, &generate_pem()?)
                    .map_err(|error| IdentityError::Create { path: path.into(), error })?;
                read(path)
            }
            existing => existing,
        };
        let pem = pem.map_err(|error| IdentityError::Read { path: path.into(), error })?;
        if let Some(version) = version_of(&pem).filter(|&version| version > VERSION) {
            return Err(IdentityError::Newer { path: path.into(), version });
        }
        Self::from_pem(&pem).map_err(|problem| IdentityError::Damaged {
            path: path.into(),
            problem: problem.into(),
        })
    }

    /// Loads a certificate from an authority and its key, such as `fullchain.pem` and `privkey.pem`.
    ///
    /// `chain` has the server's certificate first, and then any intermediates. `key` is RSA, ECDSA or
    /// Ed25519, with no passphrase. They can be the same file. A certificate that has expired is refused.
    ///
    /// A server reads both files again as clients connect, so a renewed certificate needs no restart.
    pub fn from_pem_files(
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self, IdentityError> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        let load = |path: &Path| {
            read(path).map_err(|error| IdentityError::Read { path: path.into(), error })
        };
        let certificates = parse_chain(&load(chain)?)
            .map_err(|problem| IdentityError::Chain { path: chain.into(), problem })?;
        if has_expired(&certificates[0]) {
            let problem =
                "its certificate has expired; renew it, or check this computer's date".into();
            return Err(IdentityError::Chain { path: chain.into(), problem });
        }
        let signer = parse_key(&load(key)?)
            .map_err(|problem| IdentityError::Key { path: key.into(), problem: problem.into() })?;
        let fingerprint = Fingerprint::of(&certificates[0]);
        let both = CertifiedKey::new(certificates, signer);
        both.keys_match()
            .map_err(|_| IdentityError::Mismatch { chain: chain.into(), key: key.into() })?;
        let files = Some((chain.into(), key.into()));
        Ok(Self { key: Arc::new(both), fingerprint, files, seed: None, clock: wall_clock })
    }

    /// What a client pins in order to trust a server with this identity. Browsers pin its
    /// [server's](crate::QuicServer::fingerprint), which is longer.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// Takes the time since the Unix epoch from `clock`, for testing the certificates of a server that has run for long.
    #[doc(hidden)]
    #[must_use]
    pub fn with_clock(self, clock: fn() -> Duration) -> Self {
        Self { clock, ..self }
    }

    pub(crate) fn key(&self) -> Arc<CertifiedKey> {
        self.key.clone()
    }

    /// Reloads the identity from its files. Returns `None` unless it is from an authority.
    pub(crate) fn read_again(&self) -> Option<Result<Self, IdentityError>> {
        self.files.as_ref().map(|(chain, key)| Self::from_pem_files(chain, key))
    }

    /// The parsers' own errors are left out because they can quote a line of the key.
    fn from_pem(pem: &[u8]) -> Result<Self, &'static str> {
        let certificate =
            CertificateDer::from_pem_slice(pem).map_err(|_| "it holds no whole PEM certificate")?;
        let key =
            PrivateKeyDer::from_pem_slice(pem).map_err(|_| "it holds no whole PEM private key")?;
        verify_self_signed(&certificate)
            .map_err(|_| "its certificate is not a valid self-signed one")?;
        let fingerprint = Fingerprint::of(&certificate);
        let seed = Some(Sha256::digest(key.secret_der()).into());
        let key = CertifiedKey::from_der(vec![certificate], key, &crypto::provider())
            .map_err(|_| "its private key is not the key of its certificate")?;
        Ok(Self { key: Arc::new(key), fingerprint, files: None, seed, clock: wall_clock })
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("fingerprint", &self.fingerprint).finish_non_exhaustive()
    }
}

fn generate_pem() -> Result<String, IdentityError> {
    let new = rcgen::generate_simple_self_signed([crypto::SERVER_NAME.to_owned()])
        .map_err(|error| IdentityError::Generate(error.to_string()))?;
    Ok(format!("{HEADING}{VERSION}\n{}{}", new.cert.pem(), new.signing_key.serialize_pem()))
}

/// Reads the format version from the heading. A file that another program made has none.
fn version_of(pem: &[u8]) -> Option<u32> {
    let text = String::from_utf8_lossy(pem);
    text.trim_start_matches('\u{feff}').strip_prefix(HEADING)?.lines().next()?.trim().parse().ok()
}

/// Fails unless there is at least one certificate.
fn parse_chain(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let mut chain = Vec::new();
    for (number, certificate) in (1..).zip(CertificateDer::pem_slice_iter(pem)) {
        let whole = certificate.ok().filter(|der| ParsedCertificate::try_from(der).is_ok());
        chain.push(
            whole.ok_or_else(|| format!("certificate {number} is damaged, or not X.509 v3"))?,
        );
    }
    if chain.is_empty() {
        return Err("it holds no PEM certificate".into());
    }
    Ok(chain)
}

fn parse_key(pem: &[u8]) -> Result<Arc<dyn SigningKey>, &'static str> {
    let key = PrivateKeyDer::from_pem_slice(pem)
        .map_err(|_| "it holds no whole PEM private key without a passphrase")?;
    crypto::provider().key_provider.load_private_key(key).map_err(
        |_| "its key is damaged, or is not RSA of 2,048 to 4,096 bits, P-256, P-384 or Ed25519",
    )
}

/// Without this check a flipped bit would load as another fingerprint and lock every client out.
fn verify_self_signed(certificate: &CertificateDer<'_>) -> Result<(), rustls::Error> {
    // A generated certificate is valid from 1975 to 4096, and a wrong clock is not damage.
    let in_2030 = UnixTime::since_unix_epoch(Duration::from_secs(1_900_000_000));
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone())?;
    verify(certificate, &roots, in_2030)
}

/// Needs no roots, since rustls checks a certificate's dates before it looks for the issuer.
fn has_expired(certificate: &CertificateDer<'_>) -> bool {
    use CertificateError::{Expired, ExpiredContext};
    let verdict = verify(certificate, &RootCertStore::empty(), UnixTime::now());
    matches!(verdict, Err(rustls::Error::InvalidCertificate(Expired | ExpiredContext { .. })))
}

fn verify(
    certificate: &CertificateDer<'_>,
    roots: &RootCertStore,
    now: UnixTime,
) -> Result<(), rustls::Error> {
    let algorithms = crypto::provider().signature_verification_algorithms.all;
    let certificate = ParsedCertificate::try_from(certificate)?;
    verify_server_cert_signed_by_trust_anchor(&certificate, roots, &[], now, algorithms)
}
