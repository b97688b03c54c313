//! The one WebTransport session of an HTTP/3 connection.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use quinn::crypto::rustls::HandshakeData;
use quinn::{Connection, ConnectionError, RecvStream, SendStream};
use tokio::io::{AsyncReadExt, Take};
use tokio::select;
use tokio::sync::Mutex;
use web_transport_proto::http::StatusCode;
use web_transport_proto::{
    Capsule, ConnectRequest, ConnectResponse, Frame, Http3CapsuleReader, Settings, StreamUni,
    VarInt,
};

use super::certificates::{Certificates, HTTP_3};
use crate::accepting::{Failure, Greeter};
use crate::connection::{Envelope, Wire};

/// How many of a browser's unidirectional streams are looked at.
const MAX_STREAMS: usize = 16;

/// How many bytes can follow a session's request. The reader of capsules would buffer any number for a damaged one.
const MAX_CAPSULE_BYTES: u64 = 64 << 10;

/// A unidirectional stream, until it turns out to be that of the messages.
type Incoming = Arc<Mutex<Option<RecvStream>>>;

struct Session {
    connection: Connection,
    id: VarInt,
    headers: [Vec<u8>; 3],
    /// The session lasts as long as the stream of its request.
    request: Mutex<Http3CapsuleReader<Take<RecvStream>>>,
    /// A browser closes the connection if any of HTTP/3's own streams is dropped.
    _sending: [SendStream; 2],
    receiving: Mutex<Vec<Incoming>>,
}

impl Greeter for Arc<Certificates> {
    async fn greet(&self, connection: Connection) -> Result<Wire, Failure> {
        let data =
            connection.handshake_data().and_then(|data| data.downcast::<HandshakeData>().ok());
        if data.and_then(|data| data.protocol).as_deref() != Some(HTTP_3) {
            return Ok(Wire::native(connection));
        }
        let (mut control, mut settings) = (connection.open_uni().await?, Settings::default());
        settings.enable_webtransport(1);
        settings.write(&mut control).await?;

        let (mut response, mut request) = connection.accept_bi().await?;
        let url = ConnectRequest::read(&mut request).await?.url;
        let Some(binding) =
            url.host_str().and_then(|host| self.binding(host, url.path(), url.query()))
        else {
            ConnectResponse::new(StatusCode::NOT_FOUND).write(&mut response).await?;
            response.finish()?;
            response.stopped().await?;
            return Err("the request is for another host or path".into());
        };
        ConnectResponse::OK.write(&mut response).await?;

        let id = VarInt::from_u64(response.id().into())?;
        let header = |numbers: &[VarInt]| {
            let mut bytes = Vec::new();
            numbers.iter().for_each(|number| number.encode(&mut bytes));
            bytes
        };
        let session = Session {
            connection: connection.clone(),
            id,
            headers: [
                header(&[StreamUni::WEBTRANSPORT.0, id]),
                header(&[Frame::WEBTRANSPORT.0, id]),
                // RFC 9297 names a datagram's session by a quarter of its id.
                header(&[VarInt::from_u64(id.into_inner() / 4)?]),
            ],
            request: Mutex::new(Http3CapsuleReader::new(request.take(MAX_CAPSULE_BYTES))),
            _sending: [control, response],
            receiving: Mutex::default(),
        };
        Ok(Wire::enveloped(connection, Box::new(session), binding))
    }
}

impl Session {
    /// Reads a stream's header, and returns whether the stream has this kind and is of this session.
    async fn is_ours(&self, stream: &mut RecvStream, kind: VarInt) -> bool {
        VarInt::read(stream).await.is_ok_and(|found| found == kind)
            && VarInt::read(stream).await.is_ok_and(|found| found == self.id)
    }

    async fn take_if_messages(&self, stream: Incoming) -> Option<RecvStream> {
        let mut stream = stream.lock().await;
        self.is_ours(stream.as_mut()?, StreamUni::WEBTRANSPORT.0).await.then(|| stream.take())?
    }

    async fn ended(&self) {
        let mut request = self.request.lock().await;
        while let Ok(Some(Capsule::Grease { .. } | Capsule::Unknown { .. })) = request.read().await
        {
        }
    }
}

impl Envelope for Session {
    fn headers(&self) -> &[Vec<u8>; 3] {
        &self.headers
    }

    fn accept_messages(&self) -> BoxFuture<'_, Result<RecvStream, ConnectionError>> {
        Box::pin(async {
            // One of HTTP/3's streams may stay empty, so the headers are read side by side.
            let (mut unsorted, mut all) = (FuturesUnordered::new(), self.receiving.lock().await);
            loop {
                select! {
                    stream = self.connection.accept_uni(), if all.len() < MAX_STREAMS => {
                        let stream = Arc::new(Mutex::new(Some(stream?)));
                        all.push(stream.clone());
                        unsorted.push(self.take_if_messages(stream));
                    }
                    Some(sorted) = unsorted.next() => if let Some(messages) = sorted {
                        return Ok(messages);
                    },
                    else => return Err(self.connection.closed().await),
                }
            }
        })
    }

    fn accept_reason(&self) -> BoxFuture<'_, Result<Option<RecvStream>, ConnectionError>> {
        let accept = async {
            let (_, mut stream) = self.connection.accept_bi().await?;
            Ok(self.is_ours(&mut stream, Frame::WEBTRANSPORT.0).await.then_some(stream))
        };
        Box::pin(async {
            select! {
                biased;
                accepted = accept => accepted,
                () = self.ended() => self.connection.close_reason().map_or(Ok(None), Err),
            }
        })
    }
}
