//! Each `sslmode`, against certificates that are made here or by `certificates/make`.

use std::{fs, path::Path};

use everstate_sql::open;
use everstate_test_postgres::Server;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::calls::assert_fails;

fn subject(name: &str) -> CertificateParams {
    let mut subject = CertificateParams::new([name.to_owned()]).unwrap();
    subject.distinguished_name.push(DnType::CommonName, name);
    subject
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut subject = subject(name);
    subject.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(subject, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate and its key, as PEM.
fn issue(name: &str, authority: &CertifiedIssuer<'_, KeyPair>) -> [String; 2] {
    let key = KeyPair::generate().unwrap();
    [subject(name).signed_by(&key, authority).unwrap().pem(), key.serialize_pem()]
}

/// A certificate and its key from the folder `certificates`.
fn made_by_openssl(name: &str) -> [String; 2] {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/postgres/certificates");
    ["crt", "key"].map(|kind| fs::read_to_string(folder.join(name).with_extension(kind)).unwrap())
}

/// Restarts the server with this identity, and these rules for who may connect.
fn serve(server: &Server, [certificate, key]: &[String; 2], settings: &str, rules: &str) {
    server.crash();
    server.write("data/server.crt", certificate);
    server.write("data/server.key", key);
    server.write("data/postgresql.auto.conf", &format!("ssl = on\n{settings}"));
    server.write("data/pg_hba.conf", rules);
    server.recover();
}

const ANYONE: &str = "host all all 127.0.0.1/32 scram-sha-256";

fn url(server: &Server, options: &str) -> String {
    server.url().replace("sslmode=disable", options)
}

/// Whether a store that is opened with these options is encrypted, as the server sees it.
#[track_caller]
fn is_encrypted(server: &Server, options: &str) -> bool {
    let name = format!("client{}", fastrand::u64(..));
    let _store = open(&url(server, &format!("{options}&application_name={name}"))).unwrap();
    let query = format!(
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
         WHERE application_name = '{name}'"
    );
    ["f", "t"].iter().position(|&flag| flag == server.sql(&query)).unwrap() == 1
}

#[test]
fn each_mode_checks_what_libpq_does() {
    let Some(server) = Server::start() else { return };
    let ours = authority("ours");
    let right = format!("sslrootcert={}", server.write("ours.crt", &ours.pem()).display());
    let wrong = server.write("theirs.crt", &authority("theirs").pem());
    let wrong = format!("sslrootcert={}", wrong.display());

    assert!(!is_encrypted(&server, "sslmode=prefer"));
    for mode in ["require", "verify-ca", "verify-full"] {
        let options = format!("sslmode={mode}&{right}");
        assert_fails(open(&url(&server, &options)), &["does not support TLS"]);
    }

    serve(&server, &issue("elsewhere.example", &ours), "", ANYONE);
    for (options, expected) in [
        ("sslmode=disable", false),
        ("sslmode=allow", false),
        ("", true),
        ("sslmode=require&channel_binding=require", true),
        (&format!("sslmode=verify-ca&{right}"), true),
    ] {
        assert_eq!(is_encrypted(&server, options), expected, "{options}");
    }
    for (options, cause) in [
        (&*format!("sslmode=require&{wrong}"), "UnknownIssuer"),
        (&format!("sslmode=prefer&{wrong}"), "UnknownIssuer"),
        (&format!("sslmode=verify-ca&{wrong}"), "UnknownIssuer"),
        (&format!("sslmode=verify-full&{right}"), "not valid for name"),
        ("sslrootcert=system", "UnknownIssuer"),
    ] {
        assert_fails(open(&url(&server, options)), &[cause]);
    }

    serve(&server, &issue("127.0.0.1", &ours), "ssl_max_protocol_version = 'TLSv1.2'", ANYONE);
    assert!(is_encrypted(&server, &format!("sslmode=verify-full&{right}")));
    assert_fails(open(&url(&server, &format!("sslmode=verify-full&{wrong}"))), &["UnknownIssuer"]);
}

#[test]
fn a_self_signed_certificate_can_be_its_own_root_while_it_lasts() {
    let Some(server) = Server::start() else { return };
    let [own, twin] = ["127.0.0.1"; 2].map(authority);
    let trusting = |certificate: &str| {
        let path = server.write("root.crt", certificate);
        format!("sslmode=verify-full&sslrootcert={}", path.display())
    };
    serve(&server, &[own.pem(), own.key().serialize_pem()], "", ANYONE);
    assert!(is_encrypted(&server, &trusting(&own.pem())));
    assert_fails(open(&url(&server, &trusting(&twin.pem()))), &["invalid peer certificate"]);

    let mut old = subject("127.0.0.1");
    old.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    old.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let expired = old.self_signed(own.key()).unwrap().pem();
    serve(&server, &[expired.clone(), own.key().serialize_pem()], "", ANYONE);
    assert_fails(open(&url(&server, &trusting(&expired))), &["expired"]);
}

#[test]
fn a_server_can_insist_on_tls_and_on_a_certificate() {
    let Some(server) = Server::start() else { return };
    let ours = authority("ours");
    server.write("data/root.crt", &ours.pem());
    let rules = "hostssl all all 127.0.0.1/32 cert";
    serve(&server, &issue("127.0.0.1", &ours), "ssl_ca_file = 'root.crt'", rules);
    assert_fails(open(&server.url()), &["no encryption"]);
    assert_fails(open(&url(&server, "sslmode=require")), &["client certificate"]);

    let [certificate, key] = issue("game", &ours);
    let [certificate, key] = [server.write("me.crt", &certificate), server.write("me.key", &key)];
    let identity = format!("sslcert={}&sslkey={}", certificate.display(), key.display());
    open(&url(&server, &format!("sslmode=allow&{identity}"))).unwrap();
}

#[test]
fn the_default_mode_encrypts_with_a_version_1_or_a_p521_certificate() {
    let Some(server) = Server::start() else { return };
    for name in ["version-1", "p521"] {
        for protocol in ["TLSv1.2", "TLSv1.3"] {
            let settings = format!("ssl_max_protocol_version = '{protocol}'");
            serve(&server, &made_by_openssl(name), &settings, ANYONE);
            assert!(is_encrypted(&server, ""), "{name} {protocol}");
            assert!(is_encrypted(&server, "channel_binding=require"), "{name} {protocol}");
        }
    }
    serve(&server, &made_by_openssl("p521"), "ssl_ecdh_curve = 'secp521r1'", ANYONE);
    assert!(is_encrypted(&server, ""));
}

#[test]
fn a_p521_authority_is_checked_and_a_version_1_certificate_is_refused_by_name() {
    let Some(server) = Server::start() else { return };
    let trusting = |name| {
        let path = server.write("root.crt", &made_by_openssl(name)[0]);
        format!("sslmode=verify-full&sslrootcert={}", path.display())
    };
    serve(&server, &made_by_openssl("issued-by-p521"), "", ANYONE);
    assert!(is_encrypted(&server, &trusting("p521")));

    // This one names the same issuer, which has not signed it.
    let [genuine, key] = made_by_openssl("issued-by-p521");
    let in_signature = genuine.find("-----END").unwrap() - 20;
    let index = in_signature - usize::from(genuine.as_bytes()[in_signature] == b'\n');
    let mut forged = genuine.clone();
    forged.replace_range(index..=index, if &genuine[index..=index] == "A" { "B" } else { "A" });
    serve(&server, &[forged, key], "", ANYONE);
    assert_fails(open(&url(&server, &trusting("p521"))), &["BadSignature"]);

    serve(&server, &made_by_openssl("version-1"), "", ANYONE);
    assert_fails(open(&url(&server, &trusting("version-1"))), &["X.509 version 1"]);
}

#[test]
fn the_default_mode_never_goes_without_tls_where_it_is_offered() {
    let Some(server) = Server::start() else { return };
    // Each server would let the client in without TLS.
    serve(&server, &made_by_openssl("ed448"), "", ANYONE);
    assert_fails(open(&url(&server, "")), &["handshake", "Ed25519"]);

    let rules = "hostnossl all all 127.0.0.1/32 trust";
    serve(&server, &issue("127.0.0.1", &authority("ours")), "", rules);
    assert_fails(open(&url(&server, "")), &["pg_hba.conf", "SSL encryption"]);
    assert!(!is_encrypted(&server, "sslmode=disable"));
}

#[test]
fn an_encrypted_connection_is_not_taken_for_a_pooled_one() {
    let Some(server) = Server::start() else { return };
    serve(&server, &issue("127.0.0.1", &authority("ours")), "", ANYONE);
    for mode in ["disable", "prefer", "require"] {
        let _writer = open(&url(&server, &format!("sslmode={mode}"))).unwrap();
        let open_transactions = "SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in%'";
        assert_eq!(server.sql(open_transactions), "0", "{mode}");
    }
}
