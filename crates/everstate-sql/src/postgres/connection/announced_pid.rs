//! Finds the process id that the other end gave at login.
//!
//! PostgreSQL sends the id of the process which serves the connection, and a pooler makes one up. The driver
//! exposes the id only in a cancel request, so one is written to memory here, and never sent. See
//! `BackendKeyData` and `CancelRequest` in
//! <https://www.postgresql.org/docs/current/protocol-message-formats.html>.

use std::{
    convert::Infallible,
    future::{Ready, ready},
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::{
    Client,
    tls::{ChannelBinding, TlsConnect, TlsStream},
};

const CANCEL_REQUEST: [u8; 4] = 80_877_102_u32.to_be_bytes();

pub(super) async fn of(client: &Client) -> Option<i32> {
    let mut written = Vec::new();
    client.cancel_token().cancel_query_raw(Recorder(&mut written), Unencrypted).await.ok()?;
    // The id follows the request's code. A request for TLS may have come first.
    let mut words = written.as_chunks().0.iter().skip_while(|&&word| word != CANCEL_REQUEST);
    words.nth(1).copied().map(i32::from_be_bytes)
}

/// A stream that keeps what is written to it, and agrees to TLS if it is asked.
struct Recorder<'a>(&'a mut Vec<u8>);

impl AsyncRead for Recorder<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // The answer to a request for TLS is one byte. Any other read finds the end of the stream.
        if buffer.remaining() == 1 {
            buffer.put_slice(b"S");
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Recorder<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Recorder<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

/// Stands in for TLS, so that the request can be read in any `sslmode`.
struct Unencrypted;

impl<'a> TlsConnect<Recorder<'a>> for Unencrypted {
    type Stream = Recorder<'a>;
    type Error = Infallible;
    type Future = Ready<Result<Recorder<'a>, Infallible>>;

    fn connect(self, stream: Recorder<'a>) -> Self::Future {
        ready(Ok(stream))
    }
}
