//! What a URL says about the server and the world.

use std::{collections::HashMap, env, fmt, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{ChannelBinding, TargetSessionAttrs},
};

use super::tls::{Tls, TlsError};
use crate::url::after_postgres_scheme;

const SCHEMA_PREFIX: &str = "everstate_";

/// PostgreSQL truncates a longer name, so two worlds could share a schema.
const MAX_WORLD_SIZE: usize = 63 - SCHEMA_PREFIX.len();

const OPTIONS: [&str; 22] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "hold_timeout",
    "host",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "options",
    "password",
    "port",
    "request_timeout",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
    "world",
];

/// A parsed URL. To keep the password out of logs, it has no `Debug`, and `Display` omits the password.
#[derive(Clone)]
pub(super) struct Settings {
    /// Hosts and ports, tried in order. A host that starts with `/` is the folder of a Unix socket.
    pub(super) servers: Vec<(String, u16)>,
    /// Everything for the driver but the server and TLS.
    pub(super) config: Config,
    pub(super) tls: Tls,
    pub(super) world: String,
    /// Whether standbys are skipped. Only a store that never writes can use one.
    pub(super) needs_primary: bool,
    pub(super) connect_timeout: Duration,
    pub(super) request_timeout: Duration,
    pub(super) hold_timeout: Duration,
}

/// No message repeats any of the URL: in a malformed URL, any part may be the password.
#[derive(Debug, thiserror::Error)]
pub(super) enum SettingsError {
    #[error(
        "a PostgreSQL URL has the form postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, \
         with any other @, /, ?, & or % percent-encoded"
    )]
    Form,
    #[error(
        "the PostgreSQL URL has no host; name one, or a socket's folder as in \
         postgres:///game?host=/var/run/postgresql"
    )]
    NoHost,
    #[error("the PostgreSQL URL has an unknown option; the options are {}", OPTIONS.join(", "))]
    Unknown,
    #[error("{0} in the PostgreSQL URL must be {1}")]
    Value(&'static str, &'static str),
    #[error("world in the PostgreSQL URL must have 1 to {MAX_WORLD_SIZE} bytes")]
    World,
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl Settings {
    pub(super) fn parse(url: &str) -> Result<Self, SettingsError> {
        let options = Options::parse(url)?;
        let world = options.0.get("world").map_or("default", |world| world);
        if !(1..=MAX_WORLD_SIZE).contains(&world.len()) {
            return Err(SettingsError::World);
        }
        let identity = [options.get("sslcert"), options.get("sslkey")];
        Ok(Self {
            servers: options.servers()?,
            config: options.config()?,
            tls: Tls::new(options.get("sslmode"), options.get("sslrootcert"), identity)?,
            world: world.to_owned(),
            needs_primary: true,
            connect_timeout: options.seconds("connect_timeout", 10)?,
            request_timeout: options.seconds("request_timeout", 30)?,
            hold_timeout: options.seconds("hold_timeout", 10)?,
        })
    }

    /// Returns a copy whose connect and request timeouts are at most `limit`.
    pub(super) fn within(&self, limit: Duration) -> Self {
        Self {
            connect_timeout: self.connect_timeout.min(limit),
            request_timeout: self.request_timeout.min(limit),
            ..self.clone()
        }
    }

    /// The name of the world's schema, unquoted.
    pub(super) fn schema(&self) -> String {
        format!("{SCHEMA_PREFIX}{}", self.world)
    }

    /// Formats the servers and the database as `HOST:PORT,HOST:PORT/DATABASE`.
    pub(super) fn place(&self) -> String {
        let servers = self.servers.iter().map(|(host, port)| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        });
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        format!("{}/{database}", Vec::from_iter(servers).join(","))
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the world {:?} in PostgreSQL at {}", self.world, self.place().escape_debug())
    }
}

/// Every part of a URL, decoded, by the name of its option.
struct Options(HashMap<&'static str, String>);

impl Options {
    fn parse(url: &str) -> Result<Self, SettingsError> {
        let rest = after_postgres_scheme(url).ok_or(SettingsError::Form)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        // A password with a bare / or ? would be taken for a host, and shown and looked up as one.
        if database.contains('@') || query.contains('@') {
            return Err(SettingsError::Form);
        }
        let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();

        let mut options = Self(HashMap::new());
        options.set("user", user)?;
        options.set("password", password)?;
        options.set("host", &hosts.join(","))?;
        options.set("port", &ports.join(","))?;
        options.set("dbname", database)?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or(SettingsError::Form)?;
            let known = OPTIONS.into_iter().find(|&known| known == name);
            options.set(known.ok_or(SettingsError::Unknown)?, value)?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &'static str, encoded: &str) -> Result<(), SettingsError> {
        let value =
            percent_decode_str(encoded).decode_utf8().ok().filter(|text| !text.contains('\0'));
        self.0.insert(name, value.ok_or(SettingsError::Form)?.into_owned());
        Ok(())
    }

    /// As in libpq, an empty value counts as absent.
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Parses a numeric option. Zero also means the default, so that no timeout can be turned off.
    fn number(&self, name: &'static str, default: u32) -> Result<u32, SettingsError> {
        // PostgreSQL takes times as milliseconds in an i32.
        match self.get(name).map_or(Ok(0), str::parse) {
            Ok(0) => Ok(default),
            Ok(number @ ..=1_000_000) => Ok(number),
            _ => Err(SettingsError::Value(name, "a whole number up to 1000000")),
        }
    }

    fn seconds(&self, name: &'static str, default: u32) -> Result<Duration, SettingsError> {
        Ok(Duration::from_secs(self.number(name, default)?.into()))
    }

    fn servers(&self) -> Result<Vec<(String, u16)>, SettingsError> {
        let hosts = Vec::from_iter(self.get("host").unwrap_or_default().split(','));
        let ports = Vec::from_iter(self.get("port").unwrap_or_default().split(','));
        let wrong_port = || SettingsError::Value("port", "1 to 65535, once or for each host");
        if ports.len() != 1 && ports.len() != hosts.len() {
            return Err(wrong_port());
        }
        let server = |(host, port): (&str, &&str)| match (host, *port) {
            ("", _) => Err(SettingsError::NoHost),
            (_, "") => Ok((host.to_owned(), 5432)),
            (_, port) => match port.parse() {
                Ok(port @ 1..) => Ok((host.to_owned(), port)),
                _ => Err(wrong_port()),
            },
        };
        hosts.into_iter().zip(ports.iter().cycle()).map(server).collect()
    }

    fn config(&self) -> Result<Config, SettingsError> {
        let mut config = Config::new();
        if let Some(user) = self.get("user") {
            config.user(user);
        }
        let password = self.get("password").map(str::to_owned);
        if let Some(password) = password.or_else(|| env::var("PGPASSWORD").ok()) {
            config.password(password);
        }
        if let Some(database) = self.get("dbname") {
            config.dbname(database);
        }
        if let Some(options) = self.get("options") {
            config.options(options);
        }
        config.application_name(self.get("application_name").unwrap_or("everstate"));
        config.keepalives(match self.get("keepalives") {
            None | Some("1") => true,
            Some("0") => false,
            _ => return Err(SettingsError::Value("keepalives", "0 or 1")),
        });
        config.keepalives_idle(self.seconds("keepalives_idle", 10)?);
        config.keepalives_interval(self.seconds("keepalives_interval", 5)?);
        config.keepalives_retries(self.number("keepalives_count", 3)?);
        config.tcp_user_timeout(Duration::from_millis(self.number("tcp_user_timeout", 0)?.into()));
        config.channel_binding(match self.get("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            None | Some("prefer") => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            _ => return Err(SettingsError::Value("channel_binding", "disable, prefer or require")),
        });
        config.target_session_attrs(match self.get("target_session_attrs") {
            None | Some("any") => TargetSessionAttrs::Any,
            Some("read-write") => TargetSessionAttrs::ReadWrite,
            Some("read-only") => TargetSessionAttrs::ReadOnly,
            _ => {
                let values = "any, read-write or read-only";
                return Err(SettingsError::Value("target_session_attrs", values));
            }
        });
        Ok(config)
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// The key of one of a world's advisory locks. The hash is FNV-1a, since every build must agree on it.
pub(super) fn lock_key(purpose: &str, settings: &Settings) -> i64 {
    let name = format!("{purpose} {}", settings.schema());
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    name.bytes().fold(0xcbf2_9ce4_8422_2325, mix).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::Settings;

    #[test]
    fn every_part_of_a_url_is_read() {
        let url = "postgresql://m%40e:p@ss%2F@[::1]:7,db.example,%2Ftmp:9/a%20b?world=x%26y";
        let settings = Settings::parse(url).unwrap();
        let servers = [("::1".into(), 7), ("db.example".into(), 5432), ("/tmp".into(), 9)];
        assert_eq!(settings.servers, servers);
        assert_eq!(settings.config.get_user(), Some("m@e"));
        assert_eq!(settings.config.get_password(), Some(&b"p@ss/"[..]));
        let name = r#"the world "x&y" in PostgreSQL at [::1]:7,db.example:5432,/tmp:9/a b"#;
        assert_eq!(settings.to_string(), name);
    }

    #[test]
    fn a_wrong_url_is_refused_without_its_password() {
        for (rest, cause) in [
            ("me:1/secret@host/db", "percent-encoded"),
            ("me:1?secret@host/db", "percent-encoded"),
            ("me:secret%00@host/db", "percent-encoded"),
            ("me:secret/db", "port"),
            ("me:secret@/db", "no host"),
            ("host/db?password=a&secret=b", "unknown option"),
            ("host/db?password=a&secret", "percent-encoded"),
            ("a,b,c/db?port=1,2", "port"),
            ("host/db?world=", "1 to 53 bytes"),
            (&format!("host/db?world={}", "é".repeat(27)), "1 to 53 bytes"),
            ("host/db?connect_timeout=secret", "whole number"),
            ("host/db?sslmode=secret", "verify-full"),
            ("host/db?sslmode=verify-ca", "sslrootcert"),
            ("host/db?sslmode=require&sslrootcert=system", "verify-full"),
            ("host/db?sslrootcert=secret", "cannot be read"),
            ("host/db?sslcert=secret", "sslkey"),
        ] {
            let error = Settings::parse(&format!("postgres://{rest}")).err().unwrap();
            assert!(error.to_string().contains(cause), "{rest}: {error}");
            assert!(!format!("{error} {error:?}").contains("secret"), "{rest}: {error}");
        }
    }
}
