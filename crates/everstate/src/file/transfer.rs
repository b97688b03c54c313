//! Moves a world file between a browser's storage and the player's own disk.

use std::path::Path;

use super::{FileError, Header};

/// Has a browser download the world file at `path`, as it was last saved.
///
/// # Errors
///
/// Fails if there is no such file, or this is not a browser.
pub fn download(path: impl AsRef<Path>) -> Result<(), FileError> {
    platform::download(path.as_ref()).map_err(|error| FileError::new(path.as_ref(), error))
}

/// Has a browser ask the player for a world file, and stores that as `path`. A file that was there is [kept](super::kept).
/// A browser only asks just after a click or a key.
///
/// `done` is called unless the player cancels. It gets an error if the file is damaged, a world is using `path`, or this
/// is not a browser.
pub fn upload(path: impl AsRef<Path>, done: impl FnOnce(Result<Header, FileError>) + 'static) {
    platform::upload(path.as_ref().to_owned(), done);
}

#[cfg(target_family = "wasm")]
mod platform {
    use std::{
        io::{self, Cursor},
        ops::ControlFlow,
        path::{Path, PathBuf},
        sync::Arc,
    };

    use js_sys::Uint8Array;
    use wasm_bindgen::JsCast;
    use wasm_bindgen_futures::{JsFuture, spawn_local};

    use crate::{
        file::{
            FileError, FileErrorKind, Header, WorldFile,
            disk::{Disk, RealDisk},
            save_path::locked,
        },
        runtime::browser,
    };

    /// A page has 4 GiB of memory at most.
    const MAX_SIZE: u32 = 512 << 20;

    pub(super) fn download(path: &Path) -> io::Result<()> {
        browser::download(&browser::name(path)).map_err(browser::io_error)
    }

    pub(super) fn upload(path: PathBuf, done: impl FnOnce(Result<Header, FileError>) + 'static) {
        let chosen = JsFuture::from(browser::choose());
        spawn_local(async move {
            match chosen.await.map(JsCast::dyn_into) {
                Ok(Ok(bytes)) => browser::queue(async move { done(store(&path, bytes).await) }),
                Ok(Err(_)) => {}
                Err(thrown) => done(Err(FileError::new(&path, FileErrorKind::thrown(thrown)))),
            }
        });
    }

    async fn store(path: &Path, bytes: Uint8Array) -> Result<Header, FileError> {
        let thrown = |thrown| FileError::new(path, FileErrorKind::thrown(thrown));
        if bytes.length() > MAX_SIZE {
            return Err(FileError::new(path, FileErrorKind::TooLarge(MAX_SIZE.into())));
        }
        let bytes = Arc::<[u8]>::from(bytes.to_vec());
        let file = WorldFile::from_reader("the chosen file", Cursor::new(bytes.clone()))?;
        let header = file.header().clone();
        file.records(|_| ControlFlow::Continue(()))?;
        browser::refresh().await.map_err(thrown)?;
        locked(path, |slot| {
            slot.keep_last_save()?;
            // The old file may be damaged, and then no save would replace it.
            RealDisk.remove(path)?;
            slot.replace(0, |out| Ok(out.write_all(&bytes).and_then(|()| out.flush())?))
        })?;
        browser::commit().await.map_err(thrown)?;
        Ok(header)
    }
}

#[cfg(not(target_family = "wasm"))]
mod platform {
    use std::{
        io::{self, ErrorKind},
        path::{Path, PathBuf},
    };

    use crate::file::{FileError, Header};

    fn no_browser() -> io::Error {
        io::Error::new(
            ErrorKind::Unsupported,
            "only a browser downloads and uploads: here it is an ordinary file",
        )
    }

    pub(super) fn download(_: &Path) -> io::Result<()> {
        Err(no_browser())
    }

    pub(super) fn upload(path: PathBuf, done: impl FnOnce(Result<Header, FileError>)) {
        done(Err(FileError::new(&path, no_browser())));
    }
}
