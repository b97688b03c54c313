//! File system calls that retry while a scanner has a file open, and fall back where a feature is missing.

#[cfg(test)]
mod tests;

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::Path,
    thread,
    time::Duration,
};

/// How long a refused call is retried. A virus scanner, an indexer or a sync client opens each new file, and on
/// Windows nobody can rename or delete it meanwhile.
const PATIENCE: Duration = Duration::from_secs(5);

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Runs `call`, and retries it for some seconds while another program has its file open.
///
/// # Errors
///
/// Returns the last error of `call`.
pub fn retry_while_in_use<T>(call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    retry(call, is_in_use, thread::sleep)
}

/// Renames a file over any that has the new name, and retries for some seconds if that is refused. The new name
/// is durable after [`sync_folder`].
///
/// # Errors
///
/// Fails as [`fs::rename`] does.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    retry(|| fs::rename(from, to), may_pass, thread::sleep)?;
    // Windows documents a flush of a file as covering its metadata, and says nothing of folders. An error is
    // ignored: the rename has happened anyway, and the folder's flush reports a failing disk.
    if cfg!(windows) {
        let _ = sync_path(to);
    }
    Ok(())
}

/// Deletes a file, if it is there.
///
/// # Errors
///
/// Fails as [`fs::remove_file`] does.
pub fn remove(path: &Path) -> io::Result<()> {
    // Windows returns the same error for a folder as for a file that is in use.
    let explain = |error| if path.is_dir() { ErrorKind::IsADirectory.into() } else { error };
    match retry_while_in_use(|| fs::remove_file(path).map_err(explain)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Makes a file's bytes as durable as its file system can.
///
/// # Errors
///
/// Fails if the bytes may not have reached the disk, but not because the file system has no such call.
pub fn sync_file(file: &File) -> io::Result<()> {
    sync_with_fallback(|| file.sync_all(), || plain_sync(file))
}

/// Like [`sync_file`], for a file that is not open.
pub(crate) fn sync_path(path: &Path) -> io::Result<()> {
    // Windows flushes only through a handle that can write.
    sync_file(&retry_while_in_use(|| File::options().read(true).write(cfg!(windows)).open(path))?)
}

/// Makes the names in a folder as durable as its file system can.
///
/// # Errors
///
/// Fails if the names may not have reached the disk, but not because the folder cannot be synced at all.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    match open_folder(folder).and_then(|folder| sync_file(&folder)) {
        Err(error) if is_refusal_of_folder(&error) => Ok(()),
        result => result,
    }
}

fn retry<T>(
    mut call: impl FnMut() -> io::Result<T>,
    is_transient: fn(&io::Error) -> bool,
    mut sleep: impl FnMut(Duration),
) -> io::Result<T> {
    let (mut waited, mut pause) = (Duration::ZERO, FIRST_PAUSE);
    loop {
        match call() {
            Err(error) if is_transient(&error) && waited < PATIENCE => sleep(pause),
            result => return result,
        }
        waited += pause;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Whether an error can mean that another program has the file open.
fn is_in_use(error: &io::Error) -> bool {
    // ERROR_ACCESS_DENIED, which is also returned for a file whose deletion waits for its last handle,
    // ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION, ERROR_DELETE_PENDING and ERROR_USER_MAPPED_FILE.
    has_windows_code(error, &[5, 32, 33, 303, 1224])
        || matches!(
            error.kind(),
            ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy | ErrorKind::WouldBlock
        )
}

/// Whether a rename may yet succeed. Network and FUSE file systems report a busy file in many ways, so
/// this lists the errors that waiting cannot change.
fn may_pass(error: &io::Error) -> bool {
    !matches!(
        error.kind(),
        ErrorKind::NotFound
            | ErrorKind::IsADirectory
            | ErrorKind::NotADirectory
            | ErrorKind::DirectoryNotEmpty
            | ErrorKind::InvalidFilename
            | ErrorKind::CrossesDevices
            | ErrorKind::ReadOnlyFilesystem
    )
}

/// Whether the file system has no such call, as opposed to having failed at it.
pub(crate) fn is_unsupported(error: &io::Error) -> bool {
    #[cfg(unix)]
    {
        use rustix::io::Errno;
        // `NOTSUP` and `OPNOTSUPP` differ on Apple's systems.
        let codes = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::NOLCK];
        if Errno::from_io_error(error).is_some_and(|code| codes.contains(&code)) {
            return true;
        }
    }
    // ERROR_INVALID_FUNCTION and ERROR_NOT_SUPPORTED.
    has_windows_code(error, &[1, 50])
        || matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput)
}

/// Whether an error means that a folder cannot be opened or synced here, by anyone or by this process.
fn is_refusal_of_folder(error: &io::Error) -> bool {
    #[cfg(unix)]
    if rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::BADF) {
        return true;
    }
    // ERROR_INVALID_HANDLE and ERROR_SHARING_VIOLATION.
    has_windows_code(error, &[6, 32])
        || is_unsupported(error)
        || matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::IsADirectory)
}

fn has_windows_code(error: &io::Error, codes: &[i32]) -> bool {
    cfg!(windows) && error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// On Apple's systems the full sync is `F_FULLFSYNC`, which network shares and others refuse. A sync
/// that has failed is never repeated: the system may have dropped the bytes, and would report success.
fn sync_with_fallback(
    full: impl FnOnce() -> io::Result<()>,
    plain: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    match full() {
        Err(error) if is_unsupported(&error) => match plain() {
            Err(error) if is_unsupported(&error) => Ok(()),
            result => result,
        },
        result => result,
    }
}

#[cfg(unix)]
fn plain_sync(file: &File) -> io::Result<()> {
    Ok(rustix::io::retry_on_intr(|| rustix::fs::fsync(file))?)
}

#[cfg(not(unix))]
fn plain_sync(_: &File) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

#[cfg(windows)]
fn open_folder(folder: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    /// Without this flag, `CreateFileW` opens no folder.
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder)
}

#[cfg(not(windows))]
fn open_folder(folder: &Path) -> io::Result<File> {
    File::open(folder)
}
