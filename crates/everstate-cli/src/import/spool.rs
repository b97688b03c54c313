//! A list of items to read again later, which moves from memory to a temporary file once it is large.

use std::{
    io::{BufReader, BufWriter, Seek, Write},
    marker::PhantomData,
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::SpooledTempFile;

const IN_MEMORY: usize = 1 << 20;
const CANNOT_SPOOL: &str = "cannot keep the records in the temporary folder";

pub(super) struct Spool<T> {
    json: BufWriter<SpooledTempFile>,
    items: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub(super) fn new() -> Self {
        let json = BufWriter::with_capacity(1 << 16, tempfile::spooled_tempfile(IN_MEMORY));
        Self { json, items: PhantomData }
    }

    pub(super) fn push(&mut self, item: &T) -> Result<()> {
        serde_json::to_writer(&mut self.json, item).context(CANNOT_SPOOL)
    }

    /// Every item, in order. Nothing can be pushed after the first call.
    pub(super) fn items(&mut self) -> Result<impl Iterator<Item = Result<T>>> {
        self.json.flush().and_then(|()| self.json.get_mut().rewind()).context(CANNOT_SPOOL)?;
        let json = serde_json::Deserializer::from_reader(BufReader::new(self.json.get_mut()));
        Ok(json.into_iter().map(|item| item.context(CANNOT_SPOOL)))
    }
}
