//! Each `sslmode`, against certificates that are made here.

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
    ["f", "t"].iter().position(|&it| it == server.sql(&query)).unwrap() == 1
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
        (&format!("sslmode=prefer&{wrong}"), false),
        ("sslmode=require&channel_binding=require", true),
        (&format!("sslmode=verify-ca&{right}"), true),
    ] {
        assert_eq!(is_encrypted(&server, options), expected, "{options}");
    }
    for (options, cause) in [
        (&*format!("sslmode=require&{wrong}"), "UnknownIssuer"),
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
