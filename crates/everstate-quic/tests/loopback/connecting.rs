use std::net::UdpSocket;
use std::sync::Arc;

use everstate_quic::{Identity, ListenError, QuicClient, QuicServer};
use quinn::crypto::rustls::QuicServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::pair::{Side, connected, dial, drain, listen, reason};
use crate::raw_peer::{
    ALPN, RawClients, any_port, endpoint, identity_and_pem, meanwhile, provider, run,
};

#[test]
fn localhost_reaches_the_server() {
    let (server, identity) = listen();
    let address = format!("localhost:{}", server.local_addr().port());
    let mut client = Side::connected(QuicClient::connect(&address, identity.fingerprint()));
    client.send("hello");
    Side::connected(server).expect("hello");
}

#[test]
fn an_id_is_never_used_again() {
    let (mut server, identity) = listen();
    let ids = [(); 2].map(|()| {
        let client = Side::connected(dial(&server, &identity));
        let id = connected(&mut server);
        drop(client);
        assert_eq!(reason(&mut server), "the client left");
        id
    });
    assert_ne!(ids[0], ids[1]);
}

#[test]
fn a_wrong_fingerprint_gives_both() {
    let (mut server, actual) = listen();
    let expected = Identity::generate().unwrap();
    let mut client = dial(&server, &expected);
    assert_eq!(
        reason(&mut client),
        format!(
            "untrusted: cannot connect to {}: wrong fingerprint: expected {}, but the server has {}",
            server.local_addr(),
            expected.fingerprint(),
            actual.fingerprint()
        )
    );
    assert_eq!(drain(&mut client), []);
    assert_eq!(drain(&mut server), []);
}

/// Why a client that pins `identity` fails with a server made of these parts.
async fn failure(identity: &Identity, certificate: &[u8], key: &[u8], alpn: &[u8]) -> String {
    let builder = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let key = PrivateKeyDer::from_pem_slice(key).unwrap();
    let key = builder.crypto_provider().key_provider.load_private_key(key).unwrap();
    let key = CertifiedKey::new(vec![CertificateDer::from_pem_slice(certificate).unwrap()], key);
    let mut tls =
        builder.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
    tls.alpn_protocols = vec![alpn.into()];
    let config =
        quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).unwrap()));
    let server = endpoint(Some(config));

    let address = server.local_addr().unwrap().to_string();
    let mut client = QuicClient::connect(&address, identity.fingerprint());
    assert!(server.accept().await.unwrap().await.is_err());
    meanwhile(move || reason(&mut client)).await
}

#[test]
fn a_copied_certificate_is_refused() {
    run(async {
        let ((identity, pem), (_, other)) = (identity_and_pem(), identity_and_pem());
        let reason = failure(&identity, &pem, &other, ALPN).await;
        assert!(reason.ends_with("the expected certificate, but not its key"), "{reason}");
    });
}

#[test]
fn a_server_of_another_protocol_is_explained() {
    run(async {
        let (identity, pem) = identity_and_pem();
        let reason = failure(&identity, &pem, &pem, b"h3").await;
        assert!(reason.contains("does not speak this version"), "{reason}");
    });
}

#[test]
fn a_client_of_another_protocol_is_refused() {
    run(async {
        let mut raw = RawClients::new(b"h3");
        assert!(raw.connect().await.is_err());
        assert_eq!(drain(&mut raw.server), []);
    });
}

#[test]
fn a_silent_address_times_out() {
    let silent = UdpSocket::bind(any_port()).unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let mut client = QuicClient::connect(&address, Identity::generate().unwrap().fingerprint());
    assert_eq!(reason(&mut client), format!("cannot connect to {address}: no answer within 5s"));
}

#[test]
fn a_malformed_address_is_explained() {
    let identity = Identity::generate().unwrap();
    for address in ["", "127.0.0.1", "127.0.0.1:70000"] {
        let reason = reason(&mut QuicClient::connect(address, identity.fingerprint()));
        let error = QuicServer::listen(address, &identity, 1024).unwrap_err().to_string();
        for text in [reason, error] {
            assert!(text.contains(address) && text.contains("HOST:PORT"), "{text}");
        }
    }
}

#[test]
fn a_port_in_use_is_named() {
    let (server, identity) = listen();
    let taken = server.local_addr().to_string();
    let Err(ListenError::Bind { address, error, .. }) = QuicServer::listen(&taken, &identity, 1024)
    else {
        panic!("the port is in use");
    };
    assert_eq!((address, error.kind()), (taken, std::io::ErrorKind::AddrInUse));
}
