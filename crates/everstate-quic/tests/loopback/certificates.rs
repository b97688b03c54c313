//! Certificates from an authority that the test makes.

use std::time::{Duration, SystemTime};
use std::{fs, thread};

use everstate_quic::{Identity, IdentityError, QuicClient, QuicServer, RootsError, Trust};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};

use crate::pair::{Side, connected, drain, listen, reason};

const DAMAGED: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

/// A root, and the intermediate that issues for it.
pub(crate) struct Authority {
    pub(crate) root: CertifiedIssuer<'static, KeyPair>,
    intermediate: CertifiedIssuer<'static, KeyPair>,
}

impl Authority {
    pub(crate) fn new() -> Self {
        let params = |name: &str| {
            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, name);
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params
        };
        let key = || KeyPair::generate().unwrap();
        let root = CertifiedIssuer::self_signed(params("root"), key()).unwrap();
        let intermediate = CertifiedIssuer::signed_by(params("issuer"), key(), &root).unwrap();
        Self { root, intermediate }
    }

    fn trust(&self) -> Trust {
        Trust::roots_pem(self.root.pem()).unwrap()
    }

    /// A chain and a key, valid from the start of one year to the start of another.
    pub(crate) fn issue(&self, name: &str, [from, until]: [i32; 2]) -> (String, String) {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.not_before = date_time_ymd(from, 1, 1);
        params.not_after = date_time_ymd(until, 1, 1);
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.intermediate).unwrap();
        (certificate.pem() + &self.intermediate.pem(), key.serialize_pem())
    }

    fn serve(&self, name: &str, years: [i32; 2]) -> (QuicServer, Identity) {
        let (chain, key) = self.issue(name, years);
        let identity = load(&chain, &key).unwrap();
        (QuicServer::listen("127.0.0.1:0", &identity, 8).unwrap(), identity)
    }
}

pub(crate) const IN_DATE: [i32; 2] = [2000, 4000];

pub(crate) fn load(chain: &str, key: &str) -> Result<Identity, IdentityError> {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["chain.pem", "key.pem"].map(|name| folder.path().join(name));
    fs::write(&paths[0], chain).unwrap();
    fs::write(&paths[1], key).unwrap();
    Identity::from_pem_files(&paths[0], &paths[1])
}

fn dial(host: &str, server: &QuicServer, trust: impl Into<Trust>) -> QuicClient {
    QuicClient::connect(&format!("{host}:{}", server.local_addr().port()), trust)
}

#[track_caller]
fn assert_refused(mut server: QuicServer, trust: Trust, expected: &str) {
    let reason = reason(&mut dial("127.0.0.1", &server, trust));
    assert!(reason.contains(&format!("the server's certificate {expected}")), "{reason}");
    assert_eq!(drain(&mut server), []);
}

#[test]
fn a_chain_is_trusted_by_name_or_by_address() {
    let authority = Authority::new();
    let trust = Trust::roots_pem(Authority::new().root.pem() + &authority.root.pem()).unwrap();
    for host in ["localhost", "127.0.0.1"] {
        let (server, _) = authority.serve(host, IN_DATE);
        let mut client = Side::connected(dial(host, &server, trust.clone()));
        client.send("hello");
        Side::connected(server).expect("hello");
    }
}

#[test]
fn a_pin_ignores_the_name_and_the_dates() {
    let (server, identity) = Authority::new().serve("localhost", [3999, 4000]);
    connected(&mut dial("127.0.0.1", &server, identity.fingerprint()));
}

#[test]
fn a_wrong_name_or_date_is_explained() {
    let authority = Authority::new();
    for (name, years, expected) in [
        ("localhost", IN_DATE, "is not for 127.0.0.1; check the address"),
        ("127.0.0.1", [3999, 4000], "is not valid yet; check this computer's date"),
    ] {
        assert_refused(authority.serve(name, years).0, authority.trust(), expected);
    }
}

#[test]
fn a_certificate_that_has_expired_is_refused_by_its_server_and_by_a_client() {
    let authority = Authority::new();
    let (chain, key) = authority.issue("127.0.0.1", [2000, 2001]);
    let error = load(&chain, &key).unwrap_err().to_string();
    assert!(error.contains("chain.pem: its certificate has expired"), "{error}");

    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    params.not_after = date_time_ymd(1970, 1, 1) + now + Duration::from_secs(5);
    let key = KeyPair::generate().unwrap();
    let chain = params.signed_by(&key, &authority.intermediate).unwrap().pem()
        + &authority.intermediate.pem();
    let server = QuicServer::listen("127.0.0.1:0", &load(&chain, &key.serialize_pem()).unwrap(), 8);
    thread::sleep(Duration::from_secs(6));
    assert_refused(server.unwrap(), authority.trust(), "has expired; check this computer's date");
}

#[test]
fn a_renewed_certificate_is_picked_up_once_both_files_are_there() {
    let (old, new, folder) = (Authority::new(), Authority::new(), tempfile::tempdir().unwrap());
    let [chain_path, key_path] = ["chain.pem", "key.pem"].map(|name| folder.path().join(name));
    let (chain, key) = old.issue("127.0.0.1", IN_DATE);
    fs::write(&chain_path, chain).and_then(|()| fs::write(&key_path, key)).unwrap();
    let identity = Identity::from_pem_files(&chain_path, &key_path).unwrap();
    let server = QuicServer::listen("127.0.0.1:0", &identity, 8).unwrap();
    let (chain, key) = new.issue("127.0.0.1", IN_DATE);
    for (path, text, issuer) in [(chain_path, chain, &old), (key_path, key, &new)] {
        fs::write(path, text).unwrap();
        // The files are read once a second at most.
        thread::sleep(Duration::from_millis(1100));
        connected(&mut dial("127.0.0.1", &server, issuer.trust()));
    }
}

#[test]
fn an_unknown_issuer_is_explained() {
    let (authority, expected) = (Authority::new(), "is not from an issuer that this game trusts");
    let namesake = Authority::new();
    for trust in [Trust::public_roots(), namesake.trust()] {
        assert_refused(authority.serve("127.0.0.1", IN_DATE).0, trust, expected);
    }
    assert_refused(listen().0, authority.trust(), expected);
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let authority = Authority::new();
    let [(chain, key), (_, other_key)] = [(); 2].map(|()| authority.issue("localhost", IN_DATE));
    let (damaged_chain, damaged_key) =
        (chain.clone() + DAMAGED, DAMAGED.replace("CERTIFICATE", "PRIVATE KEY"));
    for (chain, key, expected) in [
        (&key, &key, "chain.pem: it holds no PEM certificate"),
        (&damaged_chain, &key, "chain.pem: certificate 3 is damaged"),
        (&chain, &chain, "key.pem: it holds no whole PEM private key"),
        (&chain, &damaged_key, "key.pem: its key is damaged"),
        (&chain, &other_key, "key.pem is not the key of the first certificate in"),
    ] {
        let error = load(chain, key).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let both = chain + &key;
    assert!(load(&both, &both).is_ok());

    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing.pem");
    let error = Identity::from_pem_files(&missing, &missing).unwrap_err();
    assert!(matches!(error, IdentityError::Read { path, .. } if path == missing));
}

#[test]
fn bad_roots_are_refused() {
    assert_eq!(Trust::roots_pem("no certificate").unwrap_err(), RootsError::Empty);
    let second_is_damaged = Authority::new().root.pem() + DAMAGED;
    assert_eq!(Trust::roots_pem(second_is_damaged).unwrap_err(), RootsError::Damaged(2));
}
