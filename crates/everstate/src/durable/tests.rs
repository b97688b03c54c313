use super::*;

/// Retries a call that fails `count` times, and returns its outcome and the total time slept.
fn outlast(
    count: usize,
    kind: ErrorKind,
    is_transient: fn(&io::Error) -> bool,
) -> (io::Result<()>, Duration) {
    let (mut failures, mut waited) = (0..count, Duration::ZERO);
    let call = || failures.next().map_or(Ok(()), |_| Err(kind.into()));
    (retry(call, is_transient, |pause| waited += pause), waited)
}

#[test]
fn a_refused_rename_is_tried_again_for_some_seconds() {
    for kind in [ErrorKind::PermissionDenied, ErrorKind::ResourceBusy, ErrorKind::Other] {
        let (outcome, waited) = outlast(1, kind, may_pass);
        assert!(outcome.is_ok() && waited == FIRST_PAUSE);
        assert!(outlast(25, kind, may_pass).0.is_ok());

        let (outcome, waited) = outlast(usize::MAX, kind, may_pass);
        assert_eq!(outcome.unwrap_err().kind(), kind);
        assert!((PATIENCE..PATIENCE + LONGEST_PAUSE).contains(&waited));
    }
}

#[test]
fn what_waiting_cannot_change_fails_at_once() {
    let renamed = outlast(1, ErrorKind::NotFound, may_pass);
    for (outcome, waited) in [renamed, outlast(1, ErrorKind::StorageFull, is_in_use)] {
        assert!(outcome.is_err() && waited.is_zero());
    }
}

#[test]
fn a_file_system_with_no_full_sync_gets_a_plain_one_and_a_failed_sync_is_an_error() {
    let fail = |kind: ErrorKind| move || Err(io::Error::from(kind));
    let mut is_synced = false;
    let plain = || {
        is_synced = true;
        Ok(())
    };
    sync_with_fallback(fail(ErrorKind::Unsupported), plain).unwrap();
    assert!(is_synced);
    sync_with_fallback(fail(ErrorKind::InvalidInput), fail(ErrorKind::InvalidInput)).unwrap();
    sync_with_fallback(fail(ErrorKind::Unsupported), fail(ErrorKind::StorageFull)).unwrap_err();
    sync_with_fallback(fail(ErrorKind::StorageFull), || Ok(())).unwrap_err();
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_whose_file_system_refuses_a_sync_counts_as_synced() {
    let folder = Path::new("/proc/self");
    assert!(File::open(folder).unwrap().sync_all().is_err());
    sync_folder(folder).unwrap();
    assert_eq!(sync_folder(&folder.join("missing")).unwrap_err().kind(), ErrorKind::NotFound);
}

#[cfg(windows)]
#[test]
fn a_rename_waits_for_a_program_that_has_the_file_open() {
    use std::os::windows::fs::OpenOptionsExt;

    let folder = tempfile::tempdir().unwrap();
    let [draft, save] = ["draft", "save"].map(|name| folder.path().join(name));
    fs::write(&draft, "new").unwrap();
    fs::write(&save, "old").unwrap();
    let mut scanner = Some(File::options().read(true).share_mode(0).open(&draft).unwrap());
    retry(|| fs::rename(&draft, &save), may_pass, |_| scanner = None).unwrap();
    assert!(scanner.is_none(), "the first attempt was refused");
    assert_eq!(fs::read(&save).unwrap(), b"new");
    sync_folder(folder.path()).unwrap();
}
