//! The state blob, with no session or engine.

mod chunks;
mod components;
mod look_ups;
mod parts;
mod reading;
mod vectors;
mod writing;
