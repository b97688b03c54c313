//! Whole games, as servers, hosts and clients on the test kit's network.

mod fixture;
mod players;
mod replication;
