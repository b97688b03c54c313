//! A WebTransport session, after a sound QUIC handshake. The first part of the input is the stream of the request.
//!
//! Each other part is `u` and a unidirectional stream, `b` and a bidirectional one, or `d` and a datagram.

use std::{
    mem,
    sync::{Arc, LazyLock},
    thread,
};

use quinn::{ClientConfig, Connection, Endpoint, RecvStream, crypto::rustls::QuicClientConfig};
use tokio::runtime::{Builder, Runtime};
use web_transport_proto::{Capsule, ConnectRequest, ConnectResponse};

use super::{KEY, PATH, Server, Stage, Visit, any_certificate};
use crate::{Target, parts};

pub const TARGET: Target = Target { run: |input| _ = run(input), seeds, heap_mib: 256 };

/// How many streams a server lets a browser open beside its request. Opening another would wait.
const UNIDIRECTIONAL: usize = 8;
const BIDIRECTIONAL: usize = 1;

static CLIENT: LazyLock<(Runtime, Endpoint)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let mut tls = any_certificate::client_config();
    tls.alpn_protocols = vec![b"h3".into()];
    let config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
    let bind = async { Endpoint::client(([127, 0, 0, 1], 0).into()) };
    let mut endpoint = runtime.block_on(bind).unwrap();
    endpoint.set_default_client_config(config);
    (runtime, endpoint)
});

fn run(input: &[u8]) -> Visit {
    let ((runtime, endpoint), mut server) = (&*CLIENT, Server::lock());
    let mut parts = parts::split(input);
    let request = server.with_key(parts.next().unwrap_or_default());
    runtime.block_on(async {
        let connection = endpoint.connect(server.address(), "everstate").unwrap().await.unwrap();
        let mut response = send(&connection, &request, &Vec::from_iter(parts)).await;
        // A session that ends at once can be closed before its response has been sent.
        let is_accepted =
            ConnectResponse::read(&mut response).await.is_ok() || server.poll() != Stage::Unheard;
        connection.close(0_u8.into(), b"");
        if is_accepted {
            let url = ConnectRequest::read(&mut &request[..]).await.unwrap().url;
            assert_eq!((url.path(), url.query()), (PATH, Some(&*server.query)));
            while server.poll() != Stage::Ended {
                tokio::task::yield_now().await;
                thread::yield_now();
            }
        }
    });
    mem::take(&mut server.visit)
}

/// Queues everything before the connection sends any of it, and returns the stream of the response.
async fn send(connection: &Connection, request: &[u8], parts: &[&[u8]]) -> RecvStream {
    let of_kind = |kind: u8| parts.iter().filter_map(move |part| part.strip_prefix(&[kind]));
    let (stream, response) = connection.open_bi().await.unwrap();
    let mut streams = Vec::new();
    for bytes in of_kind(b'u').take(UNIDIRECTIONAL) {
        streams.push((connection.open_uni().await.unwrap(), bytes));
    }
    for bytes in of_kind(b'b').take(BIDIRECTIONAL) {
        streams.push((connection.open_bi().await.unwrap().0, bytes));
    }
    streams.push((stream, request));
    for bytes in of_kind(b'd') {
        _ = connection.send_datagram(bytes.to_vec().into());
    }
    // Dropping a stream finishes it.
    for (mut stream, bytes) in streams {
        _ = stream.write_all(bytes).await;
    }
    response
}

fn seeds() -> Vec<Vec<u8>> {
    let (mut request, mut capsule) = (Vec::new(), Vec::new());
    let url = url::Url::parse(&format!("https://localhost:7777{PATH}?{KEY}")).unwrap();
    ConnectRequest::new(url).with_protocol("any").encode(&mut request).unwrap();
    Capsule::Grease { num: 1 }.encode(&mut capsule);
    Capsule::CloseWebTransportSession { code: 0, reason: "bye".into() }.encode(&mut capsule);
    let closing = [&request[..], &[0, capsule.len() as u8], &capsule].concat();

    let control = b"u\x00\x04\x00".to_vec();
    let messages = b"u\x40\x54\x00\x02\0\0\0hi\xff\xff\xff\xff\xfe\xff\xff\xff\0\0\0\0".to_vec();
    let (datagram, reason) = (b"d\x00hello".to_vec(), b"b\x40\x41\x00left: bye".to_vec());
    let seeds = [
        parts::join(&[request, control.clone(), messages.clone(), datagram.clone(), reason]),
        parts::join(&[closing, control, messages, datagram]),
    ];
    for seed in &seeds {
        assert_eq!(run(seed), Visit { stage: Stage::Ended, messages: 2, datagrams: 1 });
    }
    seeds.into()
}
