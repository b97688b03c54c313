//! Which store a URL names.

use everstate::store::StoreError;

pub(crate) enum Url {
    #[cfg(feature = "postgres")]
    Postgres,
    #[cfg(feature = "sqlite")]
    Sqlite(std::path::PathBuf),
}

/// No message repeats the URL, which may contain a password.
#[derive(Debug, thiserror::Error)]
enum UrlError {
    #[cfg(not(feature = "postgres"))]
    #[error("PostgreSQL is not supported by this build; turn on the postgres feature")]
    Postgres,
    #[error("a PostgreSQL URL has the form postgres://USER:PASSWORD@HOST/DATABASE")]
    PostgresForm,
    #[error("this kind of store URL is not supported; use sqlite:PATH or postgres://HOST/DATABASE")]
    Unknown,
    #[cfg(not(feature = "sqlite"))]
    #[error("SQLite is not supported by this build; turn on the sqlite feature of everstate-sql")]
    Sqlite,
    #[error("the store's path is empty; name a file, as in sqlite:world.db")]
    Empty,
    #[error("a store in :memory: would save nothing; name a file, as in sqlite:world.db")]
    Memory,
    #[error(
        "sqlite:// is ambiguous; write sqlite:world.db for a relative path, or sqlite:/srv/world.db \
         for an absolute one"
    )]
    Slashes,
    #[error("a SQLite store takes no file: URI and no options; name a file, as in sqlite:world.db")]
    Options,
}

impl Url {
    pub(crate) fn parse(url: &str) -> Result<Self, StoreError> {
        if after_postgres_scheme(url).is_some() {
            #[cfg(feature = "postgres")]
            return Ok(Self::Postgres);
            #[cfg(not(feature = "postgres"))]
            return Err(StoreError::backend(UrlError::Postgres));
        }
        let path = sqlite_path(url).map_err(StoreError::backend)?;
        #[cfg(feature = "sqlite")]
        return Ok(Self::Sqlite(path.into()));
        #[cfg(not(feature = "sqlite"))]
        Err(StoreError::backend(UrlError::Sqlite))
    }
}

/// What follows `postgres://` or `postgresql://`.
pub(crate) fn after_postgres_scheme(url: &str) -> Option<&str> {
    after_scheme(url, "postgres").or_else(|| after_scheme(url, "postgresql"))?.strip_prefix("//")
}

/// Extracts the file's path. Refuses forms that are special to other programs, such as `:memory:`.
fn sqlite_path(url: &str) -> Result<&str, UrlError> {
    let path = match after_scheme(url, "sqlite") {
        Some(path) if path.starts_with("//") => return Err(UrlError::Slashes),
        Some(path) => path,
        // One letter is a Windows drive.
        None if scheme(url)
            .is_some_and(|name| name.len() > 1 && !KNOWN_SCHEMES.contains(&name.as_str())) =>
        {
            return Err(UrlError::Unknown);
        }
        None => url,
    };
    let has_scheme = |scheme| after_scheme(path, scheme).is_some();
    let has_options =
        path.rsplit_once('?').is_some_and(|(before, after)| after.contains('=') && before != r"\\");
    let is_keyword =
        |word: &str| ["host=", "dbname=", "user="].iter().any(|key| word.starts_with(key));
    if has_scheme("postgres") || has_scheme("postgresql") || url.split(' ').any(is_keyword) {
        Err(UrlError::PostgresForm)
    } else if has_scheme("file") {
        Err(UrlError::Options)
    } else if path.contains("://") || path.contains("password=") {
        Err(UrlError::Unknown)
    } else if path.trim().is_empty() {
        Err(UrlError::Empty)
    } else if path.starts_with(":memory:") {
        Err(UrlError::Memory)
    } else if has_options {
        Err(UrlError::Options)
    } else {
        Ok(path)
    }
}

/// Schemes that are refused with a more specific error than `UrlError::Unknown`.
const KNOWN_SCHEMES: [&str; 3] = ["postgres", "postgresql", "file"];

fn scheme(url: &str) -> Option<String> {
    let (scheme, _) = url.trim_start().split_once(':')?;
    scheme.chars().all(|c| c.is_ascii_alphanumeric()).then(|| scheme.to_ascii_lowercase())
}

fn after_scheme<'a>(url: &'a str, scheme: &str) -> Option<&'a str> {
    let (found, rest) = url.trim_start().split_once(':')?;
    found.eq_ignore_ascii_case(scheme).then_some(rest)
}
