//! Whole games, as servers, hosts and clients on the test kit's network.

mod accounts;
mod allocation;
mod bad_bytes;
mod checkpoints;
mod checks;
mod convergence;
mod declaring;
mod evolution;
mod files;
mod fixture;
mod hierarchy;
mod hook_matrix;
mod hooks;
mod item_hooks;
mod lifecycle;
mod message_types;
mod observers;
mod opening;
mod ownership;
mod players;
mod replication;
mod restoring;
mod simulation;
mod sockets;
mod sqlite;
mod websocket;
