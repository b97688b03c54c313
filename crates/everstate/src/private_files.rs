//! Files with a secret in them, which only their user can read.

#[cfg(target_family = "wasm")]
mod browser;
#[cfg(not(target_family = "wasm"))]
mod system;

#[cfg(target_family = "wasm")]
pub use self::browser::{config_folder, create_private, read_private};
#[cfg(not(target_family = "wasm"))]
pub use self::system::{config_folder, create_private, read_private};
