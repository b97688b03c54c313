use std::sync::Barrier;
use std::{fs, thread};

use everstate_quic::{Identity, IdentityError};

use crate::raw_peer::identity_and_pem;

#[test]
fn lasts_in_a_private_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("server.identity");
    let fingerprint = Identity::load_or_create(&path).unwrap().fingerprint();
    assert_eq!(Identity::load_or_create(&path).unwrap().fingerprint(), fingerprint);
    assert_ne!(Identity::generate().unwrap().fingerprint(), fingerprint);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn racing_creators_agree_and_leave_one_file() {
    let folder = tempfile::tempdir().unwrap();
    let start = Barrier::new(8);
    let create = || {
        start.wait();
        Identity::load_or_create(folder.path().join("raced")).unwrap().fingerprint()
    };
    let fingerprints = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(create)).map(|racer| racer.join().unwrap())
    });
    assert_eq!(fingerprints, [fingerprints[0]; 8]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_damaged_file_is_named_and_kept() {
    let [ours, theirs] = [(); 2].map(|()| String::from_utf8(identity_and_pem().1).unwrap());
    let key_start = |pem: &str| pem.find("-----BEGIN PRIVATE").unwrap();
    let mixed = format!("{}{}", &ours[..key_start(&ours)], &theirs[key_start(&theirs)..]);
    let file = tempfile::NamedTempFile::new().unwrap();
    for (content, problem) in [
        ("", "no whole PEM certificate"),
        (&ours[..ours.len() - 40], "no whole PEM private key"),
        (&mixed, "not the key of its certificate"),
    ] {
        fs::write(&file, content).unwrap();
        let error = Identity::load_or_create(&file).unwrap_err().to_string();
        assert!(error.contains(file.path().to_str().unwrap()), "{error}");
        assert!(error.contains(problem), "{error}");
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
    }
}

#[test]
fn a_flipped_bit_never_loads_as_another_fingerprint() {
    let (identity, pem) = identity_and_pem();
    let file = tempfile::NamedTempFile::new().unwrap();
    for position in 0..pem.len() {
        let mut flipped = pem.clone();
        flipped[position] ^= 1;
        fs::write(&file, flipped).unwrap();
        match Identity::load_or_create(&file) {
            Ok(loaded) => assert_eq!(loaded.fingerprint(), identity.fingerprint(), "{position}"),
            Err(error) => assert!(matches!(error, IdentityError::Damaged { .. }), "{error}"),
        }
    }
}

#[test]
fn an_unusable_path_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for (path, verb) in [(folder.path().join("no/such"), "create"), (folder.path().into(), "read")]
    {
        let error = Identity::load_or_create(&path).unwrap_err().to_string();
        let expected = format!("cannot {verb} the identity file {}: ", path.display());
        assert!(error.starts_with(&expected), "{error}");
    }
}

#[test]
fn debug_shows_only_the_fingerprint() {
    let identity = Identity::generate().unwrap();
    let expected = format!("Identity {{ fingerprint: {:?}, .. }}", identity.fingerprint());
    assert_eq!(format!("{identity:?}"), expected);
}
