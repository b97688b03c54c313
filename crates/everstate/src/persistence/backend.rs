//! Where a world keeps the records that are not in play.

use super::memory::Memory;
use crate::checkpoint::Checkpointer;

#[expect(clippy::large_enum_variant, reason = "there is one for each world")]
pub(super) enum Backend {
    Store(Checkpointer),
    /// With or without a world file.
    Memory(Memory),
}

impl Backend {
    pub(super) fn store(&self) -> Option<&Checkpointer> {
        if let Self::Store(store) = self { Some(store) } else { None }
    }

    pub(super) fn store_mut(&mut self) -> Option<&mut Checkpointer> {
        if let Self::Store(store) = self { Some(store) } else { None }
    }

    pub(super) fn memory(&mut self) -> Option<&mut Memory> {
        if let Self::Memory(memory) = self { Some(memory) } else { None }
    }

    /// The file that the world runs on.
    #[cfg(feature = "files")]
    pub(super) fn autosave(&mut self) -> Option<&mut super::autosave::AutosaveFile> {
        self.memory()?.file()
    }

    pub(super) fn set_undoable(&mut self, is_undoable: bool) {
        if let Some(memory) = self.memory() {
            memory.set_undoable(is_undoable);
        }
    }
}
