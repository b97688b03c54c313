//! The thread that answers `/metrics`, `/healthz` and `/readyz`, and goes on doing so while the game hangs.

use std::{
    convert::Infallible,
    io,
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::Duration,
};

use hyper::{
    Method, Request, Response, StatusCode, body::Incoming, header::CONTENT_TYPE,
    server::conn::http1, service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    sync::oneshot,
    task::{AbortHandle, spawn},
    time::{sleep, timeout},
};

use super::{Readings, lock};

/// One more connection ends the oldest, so that idle ones cannot keep a probe out.
const MOST_CONNECTIONS: usize = 64;

const REQUEST_TIME: Duration = Duration::from_secs(5);

pub(super) struct Server {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub(super) fn start(listener: TcpListener, readings: Arc<Mutex<Readings>>) -> io::Result<Self> {
        let (address, runtime) = (
            listener.local_addr()?,
            tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        );
        listener.set_nonblocking(true)?;
        let listener = {
            let _entered = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let (stop, stopped) = oneshot::channel();
        runtime.spawn(accept(listener, readings));
        let thread = thread::Builder::new()
            .name("everstate-metrics".into())
            .spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Self { address, running: Some((stop, thread)) })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Waits until the port is free.
impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn accept(listener: tokio::net::TcpListener, readings: Arc<Mutex<Readings>>) {
    let mut connections = Vec::<AbortHandle>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MOST_CONNECTIONS {
            connections.remove(0).abort();
        }
        let readings = readings.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(&request, &lock(&readings))))
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(16 << 10)
            .serve_connection(TokioIo::new(stream), service);
        connections.push(spawn(timeout(REQUEST_TIME, connection)).abort_handle());
    }
}

fn answer(request: &Request<Incoming>, readings: &Readings) -> Response<String> {
    let verdict = |problem: Option<String>| match problem {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
    };
    let (status, text) = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".to_owned())
        }
        "/metrics" => (StatusCode::OK, readings.to_string()),
        "/healthz" => verdict(readings.why_unhealthy()),
        "/readyz" => verdict(readings.why_unready()),
        _ => (StatusCode::NOT_FOUND, "there are /metrics, /healthz and /readyz\n".to_owned()),
    };
    let response = Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    response.body(text).expect("the status and the header are valid")
}
