//! Packs the numbers in a value into fewer bits, for the wire.

/// What a field's attributes say about its packing.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PackingOptions {
    /// The least and the most that each number can be.
    pub range: Option<(Number, Number)>,
    /// The step between the values that each float can take.
    pub precision: Option<f64>,
    /// The bits for each of the three smallest parts of a rotation.
    pub rotation_bits: Option<u8>,
}

/// One end of a range.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl PackingOptions {
    pub const NONE: Self = Self { range: None, precision: None, rotation_bits: None };
}
