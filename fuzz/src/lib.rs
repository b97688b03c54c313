//! A fuzz target for each of Everstate's parsers, and the small games that they read into.

#![forbid(unsafe_code)]

pub mod blob;
pub mod browser;
pub mod buffers;
mod comparison;
mod engine;
pub mod file;
mod game;
pub mod import;
pub mod journal;
pub mod layout;
pub mod mailbox;
pub mod mutation;
pub mod packets;
mod parts;
mod record_parts;
#[path = "../../crates/everstate-cli/src/text.rs"]
mod text;

use std::{env, fs, path::Path};

use cap::Cap;
use mimalloc::MiMalloc;

/// libFuzzer's `-malloc_limit_mb` sees allocations only under a sanitizer, which stable Rust lacks.
#[global_allocator]
static HEAP: Cap<MiMalloc> = Cap::new(MiMalloc, usize::MAX);

pub struct Target {
    /// Panics if the input brings a fault to light.
    pub run: fn(&[u8]),
    /// Sound inputs from the real writers. It panics unless the target takes them to their end.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// An allocation that takes the heap past this aborts, even if its pages are never touched.
    pub heap_mib: usize,
}

impl Target {
    pub fn prepare(&self) {
        if let Some(folder) = env::var_os("EVERSTATE_FUZZ_SEEDS") {
            fs::create_dir_all(&folder).unwrap();
            for (index, seed) in (self.seeds)().into_iter().enumerate() {
                fs::write(Path::new(&folder).join(format!("seed-{index}")), seed).unwrap();
            }
        }
        HEAP.set_limit(self.heap_mib << 20).unwrap();
    }
}

/// Makes a program of a [`Target`].
#[macro_export]
macro_rules! target {
    ($target:path) => {
        libfuzzer_sys::fuzz_target!(init: $target.prepare(), |input: &[u8]| ($target.run)(input));
        libfuzzer_sys::fuzz_mutator!(|room: &mut [u8], size: usize, most: usize, seed: u32| {
            $crate::mutation::mutate(room, size, most, seed)
        });
    };
}

/// What the command's readers need of the rest of it.
mod transfer {
    pub(crate) type Visit<'a> = &'a mut dyn FnMut(everstate::record::Record) -> anyhow::Result<()>;
}
