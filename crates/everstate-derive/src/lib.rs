//! The derives of Everstate.
