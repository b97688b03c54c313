//! A test kit: a network on virtual time, and a store that fails or stalls when it is told to.

mod faults;
mod network;

pub use faults::{Faults, FaultyStore};
pub use network::{Direction, Endpoint, Network, Packet};

pub use crate::{
    runtime::{Turns, stall},
    transport::Conditions,
};
