//! What certificates and TLS have in common: the cryptography, and the name of a self-signed server.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// The name in every self-signed certificate. Trust in one rests on its fingerprint alone.
pub(crate) const SERVER_NAME: &str = "everstate";

/// The provider is explicit, so that it does not matter which default the rest of the process installs.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
