//! Peers that connect as a browser does, and then send what no browser would.

use std::sync::Arc;

use everstate_quic::QuicServer;
use futures_util::SinkExt;
use quinn::crypto::rustls::QuicClientConfig;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::Message;
use url::Url;
use web_transport_proto::{ConnectRequest, ConnectResponse};

use crate::certificates::{Authority, IN_DATE, load};
use crate::pair::Side;
use crate::raw_peer::{endpoint, meanwhile, provider, run};

/// A server for browsers, and the settings of a client that trusts it.
fn serve(alpn: &[u8]) -> (QuicServer, Arc<ClientConfig>) {
    let (authority, mut roots) = (Authority::new(), RootCertStore::empty());
    let (chain, key) = authority.issue("localhost", IN_DATE);
    roots.add(authority.root.der().clone()).unwrap();
    let tls = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let mut tls = tls.unwrap().with_root_certificates(roots).with_no_client_auth();
    tls.alpn_protocols = vec![alpn.into()];
    let server = QuicServer::listen_for_browsers("127.0.0.1:0", &load(&chain, &key).unwrap(), 8);
    (server.unwrap(), Arc::new(tls))
}

#[test]
fn a_capsule_that_never_ends_closes_its_session() {
    run(async {
        let (server, tls) = serve(b"h3");
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let connecting = endpoint(None).connect_with(config, server.local_addr(), "localhost");
        let connection = connecting.unwrap().await.unwrap();
        let (mut request, mut response) = connection.open_bi().await.unwrap();
        let url = Url::parse("https://localhost/everstate/1").unwrap();
        ConnectRequest::new(url).write(&mut request).await.unwrap();
        ConnectResponse::read(&mut response).await.unwrap();
        let mut server = meanwhile(|| Side::connected(server)).await;

        // A DATA frame with a closing capsule that is too short, and then frames of 1,000 bytes.
        request.write_all(&[0, 3, 0x68, 0x43, 0]).await.unwrap();
        let frames = [[0, 0x43, 0xe8].as_slice(), &[0; 1000]].concat().repeat(100);
        let _ = request.write_all(&frames).await;
        let reason = meanwhile(move || server.reason()).await;
        assert!(reason.contains("page"), "{reason}");
    });
}

#[test]
fn a_flood_of_pings_closes_its_socket() {
    run(async {
        let (server, tls) = serve(b"http/1.1");
        let stream = TcpStream::connect(server.local_addr()).await.unwrap();
        let stream = TlsConnector::from(tls).connect("localhost".try_into().unwrap(), stream);
        let upgrade =
            tokio_tungstenite::client_async("wss://localhost/everstate/1", stream.await.unwrap());
        let mut socket = upgrade.await.unwrap().0;
        let mut server = meanwhile(|| Side::connected(server)).await;

        for _ in 0..1000 {
            let _ = socket.send(Message::Ping(vec![0; 125].into())).await;
        }
        assert_eq!(meanwhile(move || server.reason()).await, "protocol: too many pings");
    });
}
