//! The three formats, and their names and numbers.

use std::{convert::Infallible, fmt, str::FromStr};

/// How a buffer is stored. It converts from its number and from its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `raw`: the size, then the bytes.
    Raw = 0,
    /// `lz4`: the size, the compressed size, then one LZ4 block.
    Lz4 = 1,
    /// `zstd`: the size, the compressed size, then one zstd frame.
    Zstd = 2,
}

/// A number or a name that no [`Format`] has.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the format {0} is unknown; the formats are raw (0), lz4 (1) and zstd (2)")]
pub struct UnknownFormat(String);

impl Format {
    const ALL: [Self; 3] = [Self::Raw, Self::Lz4, Self::Zstd];

    /// The number of bytes before a buffer's payload.
    pub(crate) fn header_size(self) -> usize {
        match self {
            Self::Raw => 4,
            Self::Lz4 | Self::Zstd => 8,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl TryFrom<i32> for Format {
    type Error = UnknownFormat;

    fn try_from(number: i32) -> Result<Self, UnknownFormat> {
        let found = Self::ALL.into_iter().find(|&format| format as i32 == number);
        found.ok_or_else(|| UnknownFormat(number.to_string()))
    }
}

/// Case does not matter.
impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        let found = Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| UnknownFormat(format!("{name:?}")))
    }
}

impl TryFrom<&str> for Format {
    type Error = UnknownFormat;

    fn try_from(name: &str) -> Result<Self, UnknownFormat> {
        name.parse()
    }
}

/// Lets a reader take a [`Format`] itself where it takes a number or a name.
impl From<Infallible> for UnknownFormat {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}
