//! Encodes one field.

use std::{fmt, marker::PhantomData, ops::Range};

use super::{
    Allowance, Encoded, Handle, LONG_LENGTH, Limit, Link, NO_TARGET, Value, write_error::WriteError,
};

/// Scratch space that is reused for one field after another, so that encoding does not allocate.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    links: Vec<Link>,
    error: Option<WriteError>,
    allowance: Allowance,
    /// Whether values that a hook counts as equal must give equal bytes.
    canonical: bool,
    /// Whether a canonical buffer writes every float as 0.
    omits_floats: bool,
    /// Whether a field of a pose has to be finite.
    checks_poses: bool,
    /// The items of the unordered collections being written, outermost first.
    items: Vec<Item>,
    sorted_bytes: Vec<u8>,
    sorted_links: Vec<Link>,
    /// While an input is encoded: the offset of each of its presses.
    presses: Option<Vec<usize>>,
}

#[derive(Debug)]
struct Item {
    bytes: Range<usize>,
    links: Range<usize>,
}

impl Buffer {
    /// A buffer in which every NaN is written alike, and −0.0 as 0.0.
    pub(crate) fn canonical() -> Self {
        Self { canonical: true, ..Self::default() }
    }

    /// A buffer in which values that differ only in their floats are written alike.
    pub(crate) fn without_floats() -> Self {
        Self { omits_floats: true, ..Self::canonical() }
    }

    /// A buffer for live values. Other buffers accept a non-finite pose, so that an old record can be converted.
    pub(crate) fn checking_poses() -> Self {
        Self { checks_poses: true, ..Self::default() }
    }

    #[inline]
    pub(crate) fn encode<E>(
        &mut self,
        write: impl FnOnce(&mut Writer<'_, E>),
    ) -> Result<Encoded<'_>, WriteError> {
        self.bytes.clear();
        self.links.clear();
        self.allowance = Allowance::default();
        // An encoding that panicked can have left items and an error behind.
        self.items.clear();
        self.error = None;
        write(&mut Writer { buffer: self, engine: PhantomData });
        if self.error.is_some()
            && let Some(error) = self.error.take()
        {
            return Err(error);
        }
        Ok(self.encoded())
    }

    /// Like [`encode`](Self::encode), and also returns the offset of each [`Press`](super::Press).
    pub(crate) fn encode_input<E>(
        &mut self,
        write: impl FnOnce(&mut Writer<'_, E>),
    ) -> Result<(Encoded<'_>, Vec<usize>), WriteError> {
        self.presses = Some(Vec::new());
        let result = self.encode(write).map(drop);
        let presses = self.presses.take().unwrap_or_default();
        result.map(|()| (self.encoded(), presses))
    }

    /// The value that was encoded last.
    #[inline]
    pub(crate) fn encoded(&self) -> Encoded<'_> {
        Encoded { bytes: &self.bytes, links: &self.links }
    }

    /// Sorts the items from `first` on, which lie at the end of the buffer.
    fn sort_items(&mut self, first: usize) {
        let (bytes, links) = (&self.bytes, &self.links);
        let items = &mut self.items[first..];
        let Some((start, first_link)) =
            items.first().map(|item| (item.bytes.start, item.links.start))
        else {
            return;
        };
        let targets = |item: &Item| links[item.links.clone()].iter().map(|link| link.target);
        items.sort_unstable_by(|a, b| {
            let by_bytes = bytes[a.bytes.clone()].cmp(&bytes[b.bytes.clone()]);
            by_bytes.then_with(|| targets(a).cmp(targets(b)))
        });
        for item in self.items.drain(first..) {
            let moved_to = start + self.sorted_bytes.len();
            self.sorted_links.extend(links[item.links].iter().map(|link| Link {
                offset: (link.offset as usize - item.bytes.start + moved_to) as u32,
                target: link.target,
            }));
            self.sorted_bytes.extend_from_slice(&bytes[item.bytes]);
        }
        self.bytes.truncate(start);
        self.bytes.append(&mut self.sorted_bytes);
        self.links.truncate(first_link);
        self.links.append(&mut self.sorted_links);
    }
}

/// Writes the bytes of one field or one hand-written `#[state]` entry.
pub struct Writer<'a, E = ()> {
    buffer: &'a mut Buffer,
    engine: PhantomData<fn() -> E>,
}

impl<E> fmt::Debug for Writer<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Writer at byte {}", self.buffer.bytes.len())
    }
}

impl<E> Writer<'_, E> {
    /// Writes any value. An entity written this way is still the same entity wherever it is read.
    #[inline]
    pub fn write<T: Value<E>>(&mut self, value: &T) {
        value.write(self);
    }

    /// Writes bytes as they are, with no length.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.buffer.bytes.extend_from_slice(bytes);
    }

    /// Notes that the next byte is a press.
    pub(super) fn note_press(&mut self) {
        if let Some(presses) = &mut self.buffer.presses {
            presses.push(self.buffer.bytes.len());
        }
    }

    /// Like [`raw`](Self::raw), and quicker.
    #[inline]
    pub(super) fn array<const N: usize>(&mut self, bytes: [u8; N]) {
        self.buffer.bytes.extend(bytes);
    }

    /// Like [`raw`](Self::raw), and quicker for the sizes of vectors.
    #[inline(always)]
    pub(super) fn short(&mut self, bytes: &[u8]) {
        super::bytes::append(bytes, &mut self.buffer.bytes);
    }

    /// Writes a reference, in four bytes.
    #[inline]
    pub fn reference(&mut self, target: Option<Handle>) {
        let Some(target) = target else {
            return self.write(&NO_TARGET);
        };
        let offset = self.buffer.bytes.len() as u32;
        self.buffer.links.push(Link { offset, target });
        self.write(&0i32);
    }

    /// Fails the encoding of this field. A session then refuses the write, and restores the last good value.
    pub fn fail(&mut self, reason: impl fmt::Display) {
        self.record(WriteError::Failed(reason.to_string()));
    }

    /// Reports that this field is part of a pose, and is not finite.
    #[doc(hidden)]
    #[cold]
    pub fn not_finite(&mut self) {
        if self.buffer.checks_poses {
            self.record(WriteError::NotFinite);
        }
    }

    /// Writes the items of an unordered set, in a stable order.
    pub fn set<'v, T: Value<E>>(&mut self, items: impl ExactSizeIterator<Item = &'v T>) {
        self.length(items.len());
        self.nested::<T>(items.len(), |writer| writer.sorted(items, Self::write));
    }

    /// Writes the items of an unordered map, in a stable order.
    pub fn map<'v, K: Value<E>, V: Value<E>>(
        &mut self,
        items: impl ExactSizeIterator<Item = (&'v K, &'v V)>,
    ) {
        self.map_header(items.len());
        self.nested::<(K, V)>(items.len(), |writer| writer.sorted(items, Self::map_item));
    }

    #[doc(hidden)]
    pub fn for_engine<F>(&mut self) -> Writer<'_, F> {
        Writer { buffer: self.buffer, engine: PhantomData }
    }

    /// Everything that has been written for this field so far.
    pub(crate) fn written(&self) -> Encoded<'_> {
        self.buffer.encoded()
    }

    /// Copies a byte range of another value, with the references in that range.
    pub(crate) fn copy(&mut self, value: Encoded<'_>, range: Range<usize>) {
        let moved = |offset: u32| (offset as usize - range.start + self.buffer.bytes.len()) as u32;
        let links = value.links_in(range.clone()).iter();
        self.buffer.links.extend(links.map(|&link| Link { offset: moved(link.offset), ..link }));
        self.raw(&value.bytes[range]);
    }

    pub(crate) fn map_header(&mut self, count: usize) {
        self.raw(&[1, 1]);
        self.write(&(count as i32));
    }

    pub(super) fn map_item<K: Value<E>, V: Value<E>>(&mut self, (key, value): (&K, &V)) {
        self.raw(&[1]);
        self.prefixed(|writer| writer.write(key));
        self.prefixed(|writer| writer.write(value));
    }

    #[inline]
    pub(super) fn omits_floats(&self) -> bool {
        self.buffer.omits_floats
    }

    #[inline]
    pub(super) fn is_canonical(&self) -> bool {
        self.buffer.canonical
    }

    #[inline]
    pub(crate) fn length(&mut self, length: usize) {
        match u16::try_from(length) {
            Ok(short) if short < LONG_LENGTH => self.write(&short),
            _ => {
                let long = self.long_length(length);
                self.write(&(LONG_LENGTH, long));
            }
        }
    }

    /// Runs `write`, and prefixes its output with its length in bytes.
    pub(crate) fn prefixed<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> R {
        self.write(&0u16);
        let (start, first_link) = (self.buffer.bytes.len(), self.buffer.links.len());
        let result = write(self);
        let length = self.buffer.bytes.len() - start;
        let short = u16::try_from(length).unwrap_or(LONG_LENGTH);
        self.buffer.bytes[start - 2..start].copy_from_slice(&short.to_le_bytes());
        if short == LONG_LENGTH {
            let long = self.long_length(length);
            self.buffer.bytes.splice(start..start, long.to_le_bytes());
            for link in &mut self.buffer.links[first_link..] {
                link.offset += 4;
            }
        }
        result
    }

    /// Runs `write` one level deeper, and counts `count` heap items of type `T` against the limits.
    #[inline]
    pub(super) fn nested<T>(&mut self, count: usize, write: impl FnOnce(&mut Self)) {
        match self.buffer.allowance.enter::<T>(count) {
            Ok(()) => {
                write(self);
                self.buffer.allowance.leave();
            }
            Err(limit) => self.record(limit.into()),
        }
    }

    /// Writes the `None` of an optional box.
    pub(super) fn absent_box<T: Value<E>>(&mut self) {
        match self.buffer.allowance.probe() {
            Ok(()) => {
                T::write_option(None, self);
                self.buffer.allowance.leave();
            }
            Err(limit) => self.record(limit.into()),
        }
    }

    fn sorted<I>(&mut self, items: impl Iterator<Item = I>, write: impl Fn(&mut Self, I)) {
        let first = self.buffer.items.len();
        for item in items {
            let (start, first_link) = (self.buffer.bytes.len(), self.buffer.links.len());
            write(self, item);
            self.buffer.items.push(Item {
                bytes: start..self.buffer.bytes.len(),
                links: first_link..self.buffer.links.len(),
            });
        }
        self.buffer.sort_items(first);
    }

    fn long_length(&mut self, length: usize) -> u32 {
        u32::try_from(length).unwrap_or_else(|_| {
            self.record(Limit::Memory.into());
            0
        })
    }

    pub(super) fn record(&mut self, error: WriteError) {
        self.buffer.error.get_or_insert(error);
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::Buffer;

    #[test]
    fn a_field_that_panicked_does_not_fail_the_next() {
        let mut buffer = Buffer::default();
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            _ = buffer.encode::<()>(|writer| {
                writer.fail("first");
                panic!("then");
            });
        }));
        assert!(panicked.is_err());
        assert_eq!(buffer.encode::<()>(|writer| writer.write(&7u8)).unwrap().bytes, [7]);
    }
}
