//! Who is answered, and what a browser may do with the answer.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use axum::{
    extract::{Request, State},
    http::{
        HeaderValue, StatusCode,
        header::{HOST, ORIGIN},
        uri::Authority,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

/// The longest path and query, in bytes.
const MAX_URL_SIZE: usize = 16 << 10;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

/// Checks each request's host, origin and token. The page is `/?token=TOKEN`, and all else is under `/TOKEN/`.
/// The token is not a cookie, since a cookie would also be sent to every other port of the host.
pub(super) struct Guard {
    address: SocketAddr,
    token: String,
}

impl Guard {
    pub(super) fn new(address: SocketAddr) -> Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(Self { address, token: hex::encode(token) })
    }

    pub(super) fn token(&self) -> &str {
        &self.token
    }

    pub(super) fn url(&self) -> String {
        let mut address = self.address;
        match address.ip() {
            ip if !ip.is_unspecified() => {}
            IpAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        format!("http://{address}/?token={}", self.token)
    }

    fn admit(&self, request: &Request) -> Result<(), (StatusCode, &'static str)> {
        let refuse = |reason| Err((StatusCode::FORBIDDEN, reason));
        let (headers, uri) = (request.headers(), request.uri());
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        if !self.is_own(host) {
            return refuse("The dashboard answers only to its IP address and to localhost.");
        }
        let origin = format!("http://{host}");
        if headers.get_all(ORIGIN).iter().any(|given| *given != origin) {
            return refuse("The dashboard does not answer pages from other origins.");
        }
        let token = match uri.path() {
            "/" => uri
                .query()
                .and_then(|all| all.split('&').find_map(|pair| pair.strip_prefix("token="))),
            path => path.split('/').nth(1),
        };
        if !bool::from(token.unwrap_or_default().as_bytes().ct_eq(self.token.as_bytes())) {
            return refuse(
                "The token is missing or wrong. Open the URL that `everstate ui` printed; each run \
                 has a new one.",
            );
        }
        if uri.path_and_query().is_some_and(|url| url.as_str().len() > MAX_URL_SIZE) {
            return Err((StatusCode::URI_TOO_LONG, "A URL has at most 16 KiB."));
        }
        Ok(())
    }

    /// Accepts only this server's IP addresses and `localhost`, since the owner of any other name could point
    /// it here (DNS rebinding). Any port is accepted, for tunnels.
    fn is_own(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
            return false;
        };
        let own = self.address.ip();
        match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => ip.is_loopback() || ip == own || own.is_unspecified(),
            Err(_) => authority.host().eq_ignore_ascii_case("localhost"),
        }
    }
}

pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
