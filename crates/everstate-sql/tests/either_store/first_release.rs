//! What the first release stored.

use std::{fs, path::Path};

pub(crate) fn pinned(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../pinned").join(name)).unwrap()
}
