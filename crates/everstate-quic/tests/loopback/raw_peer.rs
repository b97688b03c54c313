//! Peers written straight on quinn, which can break rules that the crate's own keep.

use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use everstate_quic::{Identity, QuicServer};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connecting, Endpoint, ServerConfig, TokioRuntime};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::pair::HANG;
use crate::plain::PlainSocket;

pub(crate) const ALPN: &[u8] = b"everstate/1";

#[allow(deprecated, reason = "ring is the provider that the crate builds")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn any_port() -> SocketAddr {
    "127.0.0.1:0".parse().unwrap()
}

/// On the crate's plain socket, which this tests too, since quinn's own does not open under Wine.
pub(crate) fn endpoint(server: Option<ServerConfig>) -> Endpoint {
    let socket = Arc::new(PlainSocket::new(UdpSocket::bind(any_port()).unwrap()).unwrap());
    Endpoint::new_with_abstract_socket(Default::default(), server, socket, Arc::new(TokioRuntime))
        .unwrap()
}

/// A new identity and the content of its file.
pub(crate) fn identity_and_pem() -> (Identity, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("server.identity");
    (Identity::load_or_create(&path).unwrap(), fs::read(&path).unwrap())
}

/// Runs a test on a runtime that makes progress only while the test awaits.
pub(crate) fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(HANG, test).await.expect("the test hangs") });
}

/// A real server, and a raw endpoint that trusts it.
pub(crate) struct RawClients {
    pub(crate) server: QuicServer,
    endpoint: Endpoint,
}

impl RawClients {
    pub(crate) fn new(alpn: &[u8]) -> Self {
        let (identity, pem) = identity_and_pem();
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&pem).unwrap()).unwrap();
        let mut tls = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        tls.alpn_protocols = vec![alpn.into()];
        let mut endpoint = endpoint(None);
        let tls = QuicClientConfig::try_from(tls).unwrap();
        endpoint.set_default_client_config(ClientConfig::new(Arc::new(tls)));
        let server = QuicServer::listen("127.0.0.1:0", &identity, 1024).unwrap();
        Self { server, endpoint }
    }

    pub(crate) fn connect(&self) -> Connecting {
        self.endpoint.connect(self.server.local_addr(), "everstate").unwrap()
    }
}

/// Runs a blocking wait while the raw peers go on answering.
pub(crate) async fn meanwhile<T: Send + 'static>(wait: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(wait).await.unwrap()
}
