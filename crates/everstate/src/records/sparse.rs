//! A column that most rows have no value in.

/// Takes no memory for the rows after the last that has a value.
#[derive(Debug)]
pub(crate) struct Sparse<T>(Vec<Option<T>>);

impl<T> Default for Sparse<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Sparse<T> {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<&T> {
        self.0.get(row)?.as_ref()
    }

    /// Gives a value to a row, which must come after every row that has one.
    #[inline]
    pub(crate) fn set(&mut self, row: usize, value: Option<T>) {
        if value.is_some() {
            self.0.resize_with(row, || None);
            self.0.push(value);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> FromIterator<Option<T>> for Sparse<T> {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(values: I) -> Self {
        let mut column = Self::default();
        values.into_iter().enumerate().for_each(|(row, value)| column.set(row, value));
        column
    }
}
