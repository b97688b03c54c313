//! How far this process has come, and how any part of it prints a line or asks to stop.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use bevy_app::AppExit;
use bevy_ecs::prelude::*;
use everstate_bevy::Ticket;

use super::output;

/// Start-up has finished: the world is here, and it is durable.
#[derive(Event)]
pub(super) struct Ready;

/// How far this process has come.
#[derive(Resource, Default)]
pub(super) struct Run {
    pub(super) stop_signal: Arc<AtomicBool>,
    pub(super) time_limit: Option<Duration>,
    /// The checkpoint that a new world is waiting for.
    pub(super) first_checkpoint: Option<Ticket>,
    pub(super) ready_at: Option<Instant>,
    pub(super) is_save_failing: bool,
    pub(super) is_stopping: bool,
    /// What has gone wrong, kept until the terminal is free to show it.
    pub(super) failure: Option<String>,
    /// How to exit, once standard output has proved unusable.
    pub(super) cut_off: Option<AppExit>,
}

impl Run {
    /// The time since start-up finished.
    pub(super) fn uptime(&self) -> Option<Duration> {
        self.ready_at.map(|at| at.elapsed())
    }

    /// Saves, and exits.
    pub(super) fn stop(&mut self) {
        self.is_stopping = true;
    }

    /// Saves, and exits with an error.
    pub(super) fn fail(&mut self, message: String) {
        self.failure.get_or_insert(message);
        self.stop();
    }

    /// Prints a line, and stops if nothing reads it.
    pub(super) fn print(&mut self, line: impl std::fmt::Display) {
        if self.cut_off.is_none() {
            self.cut_off = output::print(line).err();
            self.is_stopping |= self.cut_off.is_some();
        }
    }
}
