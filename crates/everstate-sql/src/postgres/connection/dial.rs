//! Logs in to the first suitable server of a URL, and queries its properties.

use std::{
    error::Error as _,
    future::poll_fn,
    io,
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::{net::lookup_host, task::JoinHandle, time::timeout};
use tokio_postgres::{AsyncMessage, Client, Config, Error, config::SslMode, error::Severity};

use super::{announced_pid, no_answer};
use crate::postgres::{Failure, Settings, failure::describe, tls};

/// A callback that gets the payload of each notification.
type Hear = Arc<dyn Fn(&str) + Send + Sync>;

/// A connection that has logged in.
pub(super) struct Link {
    client: Client,
    /// The driver's I/O task, which runs only while the runtime is in `block_on`.
    task: JoinHandle<Result<(), Error>>,
    warning: Arc<Mutex<Option<String>>>,
}

impl Link {
    async fn open(config: &Config, settings: &Settings, hear: Hear) -> Result<Self, Error> {
        let (client, mut socket) = config.connect(settings.tls.connector.clone()).await?;
        let warning = Arc::new(Mutex::new(None));
        let latest = warning.clone();
        let task = tokio::spawn(async move {
            while let Some(message) = poll_fn(|context| socket.poll_message(context)).await {
                match message? {
                    AsyncMessage::Notification(notification) => hear(notification.payload()),
                    AsyncMessage::Notice(notice)
                        if notice.parsed_severity() == Some(Severity::Warning) =>
                    {
                        *latest.lock().unwrap_or_else(PoisonError::into_inner) =
                            Some(notice.message().to_owned());
                    }
                    _ => {}
                }
            }
            Ok(())
        });
        Ok(Self { client, task, warning })
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    /// Returns the server's latest warning since the last call.
    pub(super) fn take_warning(&self) -> Option<String> {
        self.warning.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Closes gracefully, since the server logs an error otherwise.
    pub(super) async fn close(self) {
        drop(self.client);
        let _ = self.task.await;
    }
}

/// The properties of a server, queried at login.
pub(super) struct ServerInfo {
    pub(super) is_pooled: bool,
    is_standby: bool,
    has_synchronous_standby: bool,
    version: String,
    version_number: i32,
    encoding: String,
}

impl ServerInfo {
    /// The query needs no setting and leaves none, since a pooler may be in between.
    async fn ask(client: &Client) -> Result<Self, Error> {
        let query = "SELECT pg_backend_pid(), pg_is_in_recovery(),
            coalesce(current_setting('synchronous_standby_names', true), '') <> '',
            current_setting('server_version'), current_setting('server_version_num')::integer,
            current_setting('server_encoding')";
        let row = client.query_typed_one(query, &[]).await?;
        Ok(Self {
            is_pooled: announced_pid::of(client).await != Some(row.try_get(0)?),
            is_standby: row.try_get(1)?,
            has_synchronous_standby: row.try_get(2)?,
            version: row.try_get(3)?,
            version_number: row.try_get(4)?,
            encoding: row.try_get(5)?,
        })
    }

    /// Refuses a server that is too old, or whose encoding is not UTF-8.
    pub(super) fn check(&self) -> Result<(), Failure> {
        if self.version_number < 140_000 {
            return Err(Failure::OldServer(self.version.clone()));
        }
        if self.encoding != "UTF8" {
            return Err(Failure::Encoding(self.encoding.clone()));
        }
        Ok(())
    }

    pub(super) fn has_transaction_timeout(&self) -> bool {
        self.version_number >= 170_000
    }

    /// A suffix for a timeout's message, which names the likely causes on this server.
    pub(super) fn likely_delay(&self) -> &'static str {
        match (self.is_pooled, self.has_synchronous_standby) {
            (true, true) => {
                ", as when the pooler has no free connection or a synchronous standby is away"
            }
            (true, false) => ", as when the pooler has no free connection",
            (false, true) => ", as when a synchronous standby is away",
            (false, false) => "",
        }
    }
}

/// Tries each address of each host, in order.
pub(super) async fn connect(
    settings: &Settings,
    hear: Hear,
) -> Result<(Link, ServerInfo), Failure> {
    let mut causes = Vec::new();
    for (host, port) in &settings.servers {
        let addresses = resolve(settings, host).await.unwrap_or_else(|cause| {
            causes.push(cause);
            Vec::new()
        });
        for address in addresses {
            let mut config = settings.config.clone();
            config.host(host).port(*port);
            // As in libpq, a Unix socket has no TLS in any mode.
            let mut modes = &[SslMode::Disable][..];
            if let Some(address) = address {
                config.hostaddr(address);
                modes = settings.tls.attempts;
            }
            let Some(link) = log_in(settings, config, modes, &hear, &mut causes).await else {
                continue;
            };
            match examine(settings, &link).await {
                Ok(server) if server.is_standby && settings.needs_primary => {
                    causes.push(format!(
                        "{}:{port} is a standby, which cannot be written to",
                        host.escape_debug()
                    ));
                    let _ = timeout(super::CLOSE_TIMEOUT, link.close()).await;
                }
                Ok(server) => return Ok((link, server)),
                Err(cause) => {
                    causes.push(cause);
                    link.task.abort();
                }
            }
        }
    }
    causes.dedup();
    Err(Failure::Unreachable(causes.join("; ")))
}

/// The addresses of a host. The folder of a Unix socket has the one address `None`.
///
/// The driver would stop at the first address that lets it in, which may be that of a standby.
async fn resolve(settings: &Settings, host: &str) -> Result<Vec<Option<IpAddr>>, String> {
    if host.starts_with('/') {
        return Ok(vec![None]);
    }
    match timeout(settings.connect_timeout, lookup_host((host, 0))).await {
        Ok(Ok(addresses)) => Ok(addresses.map(|address| Some(address.ip())).collect()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err(no_answer(settings.connect_timeout) + " to the look-up of its name"),
    }
}

/// Tries the next TLS mode only if the server refuses the last, and adds each failure to `causes`.
async fn log_in(
    settings: &Settings,
    mut config: Config,
    modes: &[SslMode],
    hear: &Hear,
    causes: &mut Vec<String>,
) -> Option<Link> {
    for &mode in modes {
        let attempt = Link::open(config.ssl_mode(mode), settings, hear.clone());
        let error = match timeout(settings.connect_timeout, attempt).await {
            Ok(Ok(link)) => return Some(link),
            Ok(Err(error)) => error,
            Err(_) => {
                causes.push(no_answer(settings.connect_timeout));
                break;
            }
        };
        let network = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        let handshake = network.and_then(|cause| cause.get_ref()?.downcast_ref());
        causes.push(describe(&error) + handshake.map_or("", tls::advice));
        if network.is_some() {
            break;
        }
    }
    None
}

async fn examine(settings: &Settings, link: &Link) -> Result<ServerInfo, String> {
    match timeout(settings.connect_timeout, ServerInfo::ask(&link.client)).await {
        Ok(answer) => answer.map_err(|error| describe(&error)),
        Err(_) => Err(no_answer(settings.connect_timeout)
            + " after the login, as when a pooler has no free connection"),
    }
}
