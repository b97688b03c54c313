//! Saves a world whose engine has gone, as it was at its last tick.
//!
//! Between two ticks the ledger may have a despawn and lack the coins that were paid for it, and the engine
//! can no longer be asked. So each tick ends with a cut, which shares its pages until the next tick begins.

use std::{thread, time::Duration};

use super::{CloseError, Session, Status, no_engine::NoEngine};
use crate::Tick;

impl<E> Session<E> {
    /// Lets go of the [last tick](super::Settings::keep_last_tick), so that publishing the next one copies nothing.
    #[doc(hidden)]
    pub fn release_last_tick(&mut self) {
        self.last_tick = None;
        self.unloaded.set_undoable(false);
    }

    /// Whether [`rescue`](Self::rescue) has a world to save, or a save to finish.
    #[doc(hidden)]
    pub fn can_be_rescued(&self) -> bool {
        self.status == Status::Closing || (self.status == Status::Open && self.last_tick.is_some())
    }

    /// Closes the world as it was at the [last tick](super::Settings::keep_last_tick), with no help from the
    /// engine, and **blocks** until that is saved or has been given up.
    #[doc(hidden)]
    pub fn rescue(&mut self, now: Duration) -> Result<(), CloseError> {
        if !self.can_be_rescued() {
            return Ok(());
        }
        if let Some(tables) = self.last_tick.take().filter(|_| self.status == Status::Open) {
            self.now = now;
            self.ledger.rewind(tables);
            self.unloaded.undo();
            if let Some(checkpointer) = &mut self.checkpointer {
                checkpointer.rewind(Tick(self.ledger.tick.0 - 1));
            }
            self.save_and_leave(&[]);
        }
        let start = std::time::Instant::now();
        loop {
            self.wait_for_store();
            let _ = self.receive(now + start.elapsed(), &mut NoEngine);
            if self.status == Status::Closed {
                return match self.events.pop_back() {
                    Some(super::Event::Closed(result)) => result,
                    _ => Ok(()),
                };
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// The checkpointer and the world's file have taken in all of the tick, and nothing else has happened since.
    pub(super) fn keep_last_tick(&mut self) {
        // An entity in a container that is not this worker's would have to be handed over first.
        let has_strays = self.workers.is_some() && !self.placing.strays.is_empty();
        self.release_last_tick();
        if self.keeps_last_tick && self.saved_tick().is_some() && !has_strays {
            self.last_tick = Some(self.ledger.tables.cut());
            self.unloaded.set_undoable(true);
        }
    }
}
