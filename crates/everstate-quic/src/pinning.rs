//! What a browser and its server both work out: the certificates to pin, and what a login is bound to.
//!
//! A browser that pins a hash checks that the certificate is in date, and that the server has its key. It checks no
//! signature. So the certificates have none that means anything, and follow from the public key alone.

use std::time::Duration;

use sha2::{Digest, Sha256};
use time::UtcDateTime;

use crate::fingerprint::BrowserKey;

/// The path that a browser asks for.
pub(crate) const PATH: &str = "/everstate/1";

/// The query of a page that pins this key. Where nothing is encrypted, that lets another server refuse the page.
pub(crate) fn query(key: &BrowserKey) -> String {
    hex::encode(&key[..8])
}

const DAY: i64 = 24 * 60 * 60;

/// How long a server shows one certificate, in seconds.
const PERIOD: i64 = 4 * DAY;

/// How long a certificate is valid before and after its period. Browsers allow 14 days in all.
const MARGIN: i64 = 9 * DAY / 2;

/// The number of the period that a time since the Unix epoch is in.
pub(crate) fn period(now: Duration) -> u32 {
    (now.as_secs() / PERIOD as u64) as u32
}

/// The X.509 certificate for a period, in DER. Pages that are already shipped pin these bytes, so they cannot change.
pub(crate) fn certificate(key: &BrowserKey, period: u32) -> Vec<u8> {
    let oid = |id: &[u8]| der(0x06, &[id]);
    let sequence = |parts: &[&[u8]]| der(0x30, parts);
    let ecdsa_with_sha256 = sequence(&[&oid(b"\x2a\x86\x48\xce\x3d\x04\x03\x02")]);
    let common_name = sequence(&[&oid(b"\x55\x04\x03"), &der(0x0c, &[b"everstate"])]);
    let name = sequence(&[&der(0x31, &[&common_name])]);
    let p256 = sequence(&[
        &oid(b"\x2a\x86\x48\xce\x3d\x02\x01"),
        &oid(b"\x2a\x86\x48\xce\x3d\x03\x01\x07"),
    ]);
    // Chromium refuses a certificate with no extension.
    let dns_names = der(0x04, &[&sequence(&[&der(0x82, &[b"everstate"])])]);
    let extensions = sequence(&[&sequence(&[&oid(b"\x55\x1d\x11"), &dns_names])]);
    let (start, integer) = (i64::from(period) * PERIOD, |bytes: &[u8]| der(0x02, &[bytes]));
    // Firefox refuses a serial number that it has seen on another certificate of the same issuer.
    let serial = Sha256::new().chain_update(key).chain_update(period.to_be_bytes()).finalize();
    let body = sequence(&[
        &der(0xa0, &[&integer(&[2])]),
        &integer(&[&[1], &serial[..15]].concat()),
        &ecdsa_with_sha256,
        &name,
        &sequence(&[&date(start - MARGIN), &date(start + PERIOD + MARGIN)]),
        &name,
        &sequence(&[&p256, &der(0x03, &[&[0, 4], key])]),
        &der(0xa3, &[&extensions]),
    ]);
    let signature = sequence(&[&integer(&[1]), &integer(&[1])]);
    sequence(&[&body, &ecdsa_with_sha256, &der(0x03, &[&[0], &signature])])
}

/// The SHA-256 of each certificate that can be in date now, one after the other.
#[cfg(any(test, target_family = "wasm"))]
pub(crate) fn hashes(key: &BrowserKey, now: Duration) -> Vec<u8> {
    let periods = period(now).saturating_sub(2)..=period(now).saturating_add(2);
    periods.flat_map(|period| Sha256::digest(certificate(key, period))).collect()
}

/// The [binding](everstate::transport::Transport::binding) of a browser's connection. A page cannot export keying material,
/// so it signs what it has checked the server by: its key, or its host name.
pub(crate) fn binding(checked: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(b"everstate browser").chain_update(checked).finalize().into()
}

fn date(seconds: i64) -> Vec<u8> {
    let at = UtcDateTime::from_unix_timestamp(seconds).unwrap_or(UtcDateTime::MAX);
    let ((year, month, day), hour) = (at.to_calendar_date(), at.hour());
    let text = format!("{year:04}{:02}{day:02}{hour:02}0000Z", month as u8);
    // RFC 5280 has two digits for the years before 2050.
    if year < 2050 { der(0x17, &[&text.as_bytes()[2..]]) } else { der(0x18, &[text.as_bytes()]) }
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let header: &[u8] = match (contents.len() as u16).to_be_bytes() {
        [0, short @ ..0x80] => &[tag, short],
        [0, low] => &[tag, 0x81, low],
        [high, low] => &[tag, 0x82, high, low],
    };
    [header, &contents].concat()
}

#[cfg(test)]
mod tests {
    use rustls::client::verify_server_cert_signed_by_trust_anchor;
    use rustls::pki_types::{CertificateDer, UnixTime};
    use rustls::server::ParsedCertificate;
    use rustls::{CertificateError, Error, RootCertStore};

    use super::*;

    const KEY: BrowserKey = [7; 64];

    /// Needs no roots, since rustls checks a certificate's dates before it looks for the issuer.
    fn is_in_date(certificate: &[u8], now: Duration) -> bool {
        let certificate = CertificateDer::from(certificate);
        let (parsed, roots) =
            (ParsedCertificate::try_from(&certificate).unwrap(), RootCertStore::empty());
        let verdict = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots,
            &[],
            UnixTime::since_unix_epoch(now),
            &[],
        );
        verdict == Err(Error::InvalidCertificate(CertificateError::UnknownIssuer))
    }

    #[test]
    fn a_page_pins_what_its_server_shows_while_their_clocks_differ_by_four_days() {
        let days = |count: u64| Duration::from_hours(24 * count);
        // From 2027 until past 2050.
        for server in (0..400).map(|step| days(20_800) + Duration::from_hours(601 * step)) {
            let shown = certificate(&KEY, period(server));
            for page in [server - days(4), server, server + days(4)] {
                assert!(is_in_date(&shown, page), "{page:?}");
                assert!(
                    hashes(&KEY, page).chunks(32).any(|hash| *hash == Sha256::digest(&shown)[..])
                );
            }
            assert!(!is_in_date(&shown, server + days(9)) && !is_in_date(&shown, server - days(9)));
        }
    }

    #[test]
    fn the_bytes_that_shipped_pages_pin_stay_as_they_are() {
        assert_eq!(
            hex::encode(Sha256::digest(certificate(&KEY, 5200))),
            "7885d99f1eb36d727c1adde401d76181ecd351033d36d372fc28241fbeece84a"
        );
    }
}
