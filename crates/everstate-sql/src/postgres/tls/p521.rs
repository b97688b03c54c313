//! Adds the curve P-521 to rustls. OpenSSL, and so PostgreSQL, has it, and ring does not.

use std::sync::LazyLock;

use p521::{
    PublicKey,
    ecdh::EphemeralSecret,
    ecdsa::{Signature, VerifyingKey, signature::hazmat::PrehashVerifier},
    elliptic_curve::{Generate, sec1::ToSec1Point},
};
use rustls::{
    Error, NamedGroup, PeerMisbehaved, SignatureScheme,
    crypto::{
        self, ActiveKeyExchange, CryptoProvider, SharedSecret, SupportedKxGroup,
        WebPkiSupportedAlgorithms,
    },
    pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id},
};
use sha2::{Digest, Sha256, Sha384, Sha512};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// ring's algorithms, followed by those of P-521.
pub(super) fn provider() -> CryptoProvider {
    static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
        let ring = ring_provider().signature_verification_algorithms;
        let mut mapping = ring.mapping.to_vec();
        // In TLS 1.2 a scheme names only the hash, and the key may be on any curve.
        for (scheme, algorithms) in &mut mapping {
            let added: Algorithm = match scheme {
                SignatureScheme::ECDSA_NISTP256_SHA256 => &Ecdsa::Sha256,
                SignatureScheme::ECDSA_NISTP384_SHA384 => &Ecdsa::Sha384,
                _ => continue,
            };
            *algorithms = [algorithms, &[added][..]].concat().leak();
        }
        mapping.push((SignatureScheme::ECDSA_NISTP521_SHA512, &[&Ecdsa::Sha512]));
        let added: [Algorithm; 3] = [&Ecdsa::Sha256, &Ecdsa::Sha384, &Ecdsa::Sha512];
        WebPkiSupportedAlgorithms {
            all: [ring.all, &added].concat().leak(),
            mapping: mapping.leak(),
        }
    });
    let mut provider = ring_provider();
    provider.signature_verification_algorithms = *ALGORITHMS;
    // In TLS 1.2 a server uses no certificate whose curve is not also offered for the key exchange.
    provider.kx_groups.push(&Group);
    provider
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but QUIC uses it too")]
fn ring_provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// Verifies signatures by a P-521 key, over this hash.
#[derive(Debug)]
enum Ecdsa {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let hash = match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        key.verify_prehash(&hash, &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

/// Ephemeral Diffie-Hellman on P-521.
#[derive(Debug)]
struct Group;

impl SupportedKxGroup for Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let secret = EphemeralSecret::try_generate().map_err(|_| Error::FailedToGetRandomBytes)?;
        let public_key = secret.public_key().to_sec1_point(false).as_bytes().to_vec();
        Ok(Box::new(Exchange { secret, public_key }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

struct Exchange {
    secret: EphemeralSecret,
    public_key: Vec<u8>,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        // This checks that the point is on the curve.
        let peer = PublicKey::from_sec1_bytes(peer).map_err(|_| PeerMisbehaved::InvalidKeyShare)?;
        Ok(self.secret.diffie_hellman(&peer).raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public_key
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
