//! What a browser has in place of a disk: files in IndexedDB, Web Locks, and secrets in local storage.
//!
//! A page can only wait for its storage between frames. So `browser.js` keeps a copy of the files in memory, which is
//! read and changed at once, and [`commit`] makes the changes durable, all together or not at all.

use std::{
    io::{self, ErrorKind},
    path::{Component, Path},
};

use js_sys::Error;
#[cfg(feature = "files")]
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(module = "/src/runtime/browser.js")]
extern "C" {
    /// Returns false if this page has the lock, or another is known to. Otherwise the next commit finds out.
    pub(crate) fn lock(name: &str) -> bool;
    pub(crate) fn unlock(name: &str);
    #[wasm_bindgen(js_name = isLocked)]
    pub(crate) fn is_locked(name: &str) -> bool;

    #[wasm_bindgen(catch, js_name = readSecret)]
    pub(crate) fn read_secret(name: &str) -> Result<Option<String>, Error>;
    /// Leaves a secret that is there already.
    #[wasm_bindgen(catch, js_name = createSecret)]
    pub(crate) fn create_secret(name: &str, text: &str) -> Result<(), Error>;
}

#[cfg(feature = "files")]
#[wasm_bindgen(module = "/src/runtime/browser.js")]
extern "C" {
    #[wasm_bindgen(catch)]
    pub(crate) fn names() -> Result<Vec<String>, Error>;
    #[wasm_bindgen(catch)]
    pub(crate) fn read(name: &str) -> Result<Uint8Array, Error>;
    pub(crate) fn write(name: &str, bytes: &[u8]);
    #[wasm_bindgen(catch)]
    pub(crate) fn link(from: &str, to: &str) -> Result<(), Error>;
    pub(crate) fn remove(name: &str);

    /// Reads what other pages have committed and locked.
    #[wasm_bindgen(catch)]
    pub(crate) async fn refresh() -> Result<(), JsValue>;
    /// Undoes the changes if it fails.
    #[wasm_bindgen(catch)]
    pub(crate) async fn commit() -> Result<(), JsValue>;
    /// Lets the page handle its events.
    pub(crate) async fn sleep();
    /// Like [`sleep`], unless the page is hidden: then it has no frames to protect, and may be about to close.
    pub(crate) async fn pause();
    #[wasm_bindgen(js_name = takeTurn)]
    fn take_turn() -> Promise;
    #[wasm_bindgen(js_name = endTurn)]
    fn end_turn();

    #[wasm_bindgen(catch)]
    pub(crate) fn download(name: &str) -> Result<(), Error>;
    /// Asks the player for a file. Resolves to its bytes, or to nothing if they cancel.
    pub(crate) fn choose() -> Promise;
}

/// Runs `work` between frames, after all the work that was queued before it.
#[cfg(feature = "files")]
pub(crate) fn queue(work: impl Future<Output = ()> + 'static) {
    let turn = wasm_bindgen_futures::JsFuture::from(take_turn());
    wasm_bindgen_futures::spawn_local(async move {
        let _ = turn.await;
        work.await;
        end_turn();
    });
}

/// The name under which a path is stored, which is the same for all of its spellings.
pub(crate) fn name(path: &Path) -> String {
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => parts.push(part.to_string_lossy()),
            Component::ParentDir => _ = parts.pop(),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
    }
    parts.join("/")
}

pub(crate) fn io_error(thrown: impl Into<JsValue>) -> io::Error {
    let error: Error = thrown.into().unchecked_into();
    let (name, message) = (String::from(error.name()), String::from(error.message()));
    match name.as_str() {
        "NotFoundError" => io::Error::new(ErrorKind::NotFound, message),
        "LockedError" => ErrorKind::WouldBlock.into(),
        "QuotaExceededError" => {
            io::Error::new(ErrorKind::StorageFull, "the browser's storage for this site is full")
        }
        _ => io::Error::other(format!("the browser's storage has failed: {message} ({name})")),
    }
}
