//! The lock that keeps a second writer away from a file.

#[cfg(target_family = "wasm")]
mod browser;
#[cfg(not(target_family = "wasm"))]
mod system;

#[cfg(target_family = "wasm")]
pub use self::browser::Lock;
#[cfg(not(target_family = "wasm"))]
pub use self::system::Lock;
