//! Where an entity is: its container, and its pose there.

mod chunk;
mod container;

pub use self::{
    chunk::{Chunk, PartError},
    container::{Container, MAX_NAME_SIZE, NameError},
};
