//! Games with inputs and prediction, on the test kit's network.

mod compensation;
mod corrections;
mod effects;
mod fixture;
mod inputs;
mod moving;
mod simulation;
mod smoothness;
mod spawns;
mod tools;
