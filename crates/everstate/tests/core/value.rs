//! How the value of one field is encoded.

mod arbitrary;
mod built_in;
mod derived;
mod layouts;
mod limits;
mod references;
mod serde_fields;
