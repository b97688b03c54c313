use everstate_quic::Fingerprint;
use ring::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::raw_peer::identity_and_pem;

#[test]
fn is_the_sha256_of_the_certificate_in_lowercase_hex() {
    let (identity, pem) = identity_and_pem();
    let hash = digest(&SHA256, &CertificateDer::from_pem_slice(&pem).unwrap());
    assert_eq!(identity.fingerprint().to_string(), hex::encode(hash));
    assert_eq!(hex::encode(hash).parse(), Ok(identity.fingerprint()));
}

#[test]
fn parses_upper_case_and_colons() {
    let fingerprint: Fingerprint = ["A0"; 32].join(":").parse().unwrap();
    assert_eq!(fingerprint.to_string(), "a0".repeat(32));
}

#[test]
fn bad_text_is_explained() {
    let error = |text: &str| text.parse::<Fingerprint>().unwrap_err().to_string();
    for digits in [0, 63, 66] {
        let expected = format!("a fingerprint has 64 hex digits, but this one has {digits}");
        assert_eq!(error(&"a".repeat(digits)), expected);
    }
    assert_eq!(error("abé"), "a fingerprint is made of hex digits, but this one holds 'é'");
}
