//! Decodes one field.

use std::{fmt, marker::PhantomData, ops::Range};

use super::{Allowance, Encoded, Handle, LONG_LENGTH, Limit, Link, NO_TARGET, Strictness, Value};

/// Why bytes are not a value of the type that was asked for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The entry has fewer bytes than the value needs.
    #[error("it needs {wanted} bytes at offset {offset}, and only {left} are left")]
    #[non_exhaustive]
    End {
        /// Where in the entry the read began.
        offset: usize,
        /// The bytes that were asked for.
        wanted: usize,
        /// The bytes that were there.
        left: usize,
    },
    /// The enum has no variant with this tag.
    #[error("it holds variant {0}, which this build does not know")]
    UnknownVariant(i32),
    /// The value exceeds a limit.
    #[error(transparent)]
    Limit(#[from] Limit),
    /// A client has sent a NaN or an infinity, in a field that does not allow them.
    #[error("it holds a float that is not finite, in a field with no `#[value(non_finite)]`")]
    NotFinite,
    /// The bytes are invalid, for this reason.
    #[error("{0}")]
    Invalid(String),
}

impl ReadError {
    /// Makes an error that says that the bytes are invalid, for this reason.
    pub fn invalid(reason: impl fmt::Display) -> Self {
        Self::Invalid(reason.to_string())
    }

    pub(crate) fn unwritable(error: super::WriteError) -> Self {
        Self::invalid(format_args!("it cannot be written again: {error}"))
    }
}

/// Reads the bytes of one field or one hand-written `#[state]` entry, and cannot read past them.
pub struct Reader<'a, E = ()> {
    /// Ends at the current read limit, which `prefixed` narrows.
    bytes: &'a [u8],
    offset: usize,
    links: &'a [Link],
    allowance: Allowance,
    /// The version that wrote the bytes. `None` means this build's version.
    version: Option<u16>,
    /// Whether floats have to be finite.
    pub(super) is_finite: bool,
    is_from_client: bool,
    engine: PhantomData<fn() -> E>,
}

impl<E> fmt::Debug for Reader<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reader at byte {} of {}", self.offset, self.bytes.len())
    }
}

impl<'a, E> Reader<'a, E> {
    #[inline]
    pub(crate) fn new(value: Encoded<'a>) -> Self {
        Self {
            bytes: value.bytes,
            offset: 0,
            links: value.links,
            allowance: Allowance::default(),
            version: None,
            is_finite: false,
            is_from_client: false,
            engine: PhantomData,
        }
    }

    pub(crate) fn strict(value: Encoded<'a>, strictness: Option<Strictness>) -> Self {
        let allowance =
            strictness.map(|limits| limits.allowance(value.bytes.len())).unwrap_or_default();
        let is_from_client = strictness.is_some();
        Self { allowance, is_finite: is_from_client, is_from_client, ..Self::new(value) }
    }

    pub(crate) fn within(value: Encoded<'a>, range: Range<usize>) -> Self {
        Self {
            offset: range.start,
            ..Self::new(Encoded { bytes: &value.bytes[..range.end], ..value })
        }
    }

    /// Reads any value.
    ///
    /// # Errors
    ///
    /// Fails if the bytes end early or are not a value of this type.
    #[inline]
    pub fn read<T: Value<E>>(&mut self) -> Result<T, ReadError> {
        T::read(self)
    }

    /// Runs `read` with NaNs and infinities allowed even if the bytes are from a client, as
    /// `#[value(non_finite)]` does for a field.
    #[inline]
    pub fn non_finite<R>(&mut self, read: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.is_finite, false);
        let value = read(self);
        self.is_finite = outer;
        value
    }

    /// Inside a hand-written value or `#[state]` entry, returns the `version` that its type had in the build
    /// that wrote these bytes, which is never newer than in this build. Returns 1 anywhere else.
    pub fn version(&self) -> u16 {
        self.version.unwrap_or(1)
    }

    /// Whether the bytes are a client's, as opposed to a server's or a save's.
    pub fn is_from_client(&self) -> bool {
        self.is_from_client
    }

    /// The number of bytes that have not been read.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.bytes.len() - self.offset
    }

    /// Reads `count` bytes as they are.
    ///
    /// # Errors
    ///
    /// Fails if fewer than `count` bytes are left.
    #[inline]
    pub fn raw(&mut self, count: usize) -> Result<&'a [u8], ReadError> {
        let bytes = self.bytes[self.offset..].get(..count).ok_or_else(|| ReadError::End {
            offset: self.offset,
            wanted: count,
            left: self.remaining(),
        })?;
        self.offset += count;
        Ok(bytes)
    }

    /// Reads a reference. Returns `None` if its target was dead, or was not saved or sent.
    ///
    /// # Errors
    ///
    /// Fails if fewer than four bytes are left.
    pub fn reference(&mut self) -> Result<Option<Handle>, ReadError> {
        let offset = self.offset;
        if self.read::<i32>()? == NO_TARGET {
            return Ok(None);
        }
        Ok(self.target_at(offset))
    }

    /// The target of the reference whose four bytes start at this offset.
    pub(super) fn target_at(&self, offset: usize) -> Option<Handle> {
        let found = self.links.binary_search_by_key(&offset, |link| link.offset as usize);
        found.ok().map(|index| self.links[index].target)
    }

    /// Reads the items of a list or a set.
    ///
    /// # Errors
    ///
    /// Fails if an item cannot be read, or the collection is over a limit.
    pub fn list<T: Value<E>>(&mut self) -> Result<Vec<T>, ReadError> {
        let count = self.length()?;
        self.nested::<T, _>(count, |reader| T::read_items(count, reader))
    }

    /// Reads the items of a map, in order. An item with no value removes its key.
    ///
    /// # Errors
    ///
    /// Fails if a key or a value cannot be read, or the map is over a limit.
    pub fn map<K: Value<E>, V: Value<E>>(
        &mut self,
        mut item: impl FnMut(K, Option<V>),
    ) -> Result<(), ReadError> {
        let count = self.map_header()?;
        self.nested::<(K, V), _>(count, |reader| {
            for _ in 0..count {
                let is_set = reader.read::<u8>()? == 1;
                let key = reader.prefixed(Self::read)?;
                let value = reader.prefixed(|reader| is_set.then(|| reader.read()).transpose())?;
                item(key, value);
            }
            Ok(())
        })
    }

    /// Runs `read` on bytes that were written at `version`.
    pub(crate) fn at_version<R>(&mut self, version: u16, read: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.version.replace(version);
        let value = read(self);
        self.version = outer;
        value
    }

    /// Runs `read` at version `newest`, unless the reader already knows which version wrote its bytes.
    pub(crate) fn at_most_version<R>(
        &mut self,
        newest: u16,
        read: impl FnOnce(&mut Self) -> R,
    ) -> R {
        self.at_version(self.version.unwrap_or(newest), read)
    }

    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    /// Consumes `bytes` if they come next, and returns whether they did.
    pub(crate) fn skip_if(&mut self, bytes: &[u8]) -> bool {
        self.bytes[self.offset..].starts_with(bytes) && self.raw(bytes.len()).is_ok()
    }

    /// Reads a map's header, and returns the number of items.
    pub(crate) fn map_header(&mut self) -> Result<usize, ReadError> {
        let (version, _flags, count) = self.read::<(u8, u8, i32)>()?;
        if version != 1 {
            return Err(ReadError::invalid(format!("it holds a map of version {version}, not 1")));
        }
        usize::try_from(count)
            .map_err(|_| ReadError::invalid(format!("it holds a map of {count} items")))
    }

    #[inline]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], ReadError> {
        let mut array = [0; N];
        array.copy_from_slice(self.raw(N)?);
        Ok(array)
    }

    #[inline]
    pub(crate) fn length(&mut self) -> Result<usize, ReadError> {
        match self.read()? {
            LONG_LENGTH => Ok(self.read::<u32>()? as usize),
            short => Ok(short.into()),
        }
    }

    /// Reads a length in bytes, runs `read` on that many bytes, and skips any that it leaves unread.
    pub(crate) fn prefixed<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        let length = self.length()?;
        let (start, outer) = (self.offset, self.bytes);
        self.raw(length)?;
        let end = self.offset;
        (self.offset, self.bytes) = (start, &outer[..end]);
        let value = read(self);
        (self.offset, self.bytes) = (end, outer);
        value
    }

    /// Reads an optional box, which counts towards the limits only if it is there.
    pub(super) fn optional_box<T: Value<E>>(&mut self) -> Result<Option<Box<T>>, ReadError> {
        self.allowance.probe()?;
        let value = T::read_option(self);
        self.allowance.leave();
        value?.map(|value| self.nested::<T, _>(1, |_| Ok(Box::new(value)))).transpose()
    }

    /// Runs `read` one level deeper, and counts `count` heap items of type `T` against the limits.
    #[inline]
    pub(super) fn nested<T, R>(
        &mut self,
        count: usize,
        read: impl FnOnce(&mut Self) -> Result<R, ReadError>,
    ) -> Result<R, ReadError> {
        self.allowance.enter::<T>(count)?;
        let value = read(self);
        self.allowance.leave();
        value
    }
}
