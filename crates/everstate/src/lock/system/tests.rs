use super::*;

fn no_locks(_: &File, _: Operation) -> Result<(), TryLockError> {
    Err(TryLockError::Error(io::ErrorKind::Unsupported.into()))
}

#[test]
fn a_second_writer_is_kept_out_whether_or_not_the_file_system_has_locks() {
    for locker in [system_lock as Locker, no_locks] {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("below")).unwrap();
        let [path, alias, other] =
            ["a.lock", "below/../a.lock", "b.lock"].map(|name| folder.path().join(name));
        let take = |path| Lock::take_with(path, locker, true);

        let first = take(&path).unwrap();
        assert!(matches!(take(&alias), Err(TryLockError::WouldBlock)));
        assert!(Lock::is_taken_with(&alias, locker).unwrap() && first.is_at(&path).unwrap());
        take(&other).unwrap();

        drop(first);
        assert!(!path.exists() && !stand_in_path(&path).unwrap().exists());
        // As after a crash.
        fs::write(&path, "").unwrap();
        assert!(!Lock::is_taken_with(&path, locker).unwrap());
        take(&alias).unwrap();
    }
}

#[test]
fn the_lock_is_the_one_that_the_standard_library_takes_for_an_earlier_release() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.lock");
    let earlier = File::create(&path).unwrap();
    earlier.try_lock().unwrap();
    assert!(matches!(Lock::take(&path), Err(TryLockError::WouldBlock)));

    system_lock(&earlier, Operation::Unlock).unwrap();
    let _lock = Lock::take(&path).unwrap();
    assert!(matches!(earlier.try_lock(), Err(TryLockError::WouldBlock)));
}
