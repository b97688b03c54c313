//! Records from Nebula's file store.

use std::{
    fmt::Display,
    io::{BufRead, BufReader, ErrorKind, Read},
};

use anyhow::{Result, anyhow, ensure};
use everstate::record::{Epoch, Record, check_key};

use crate::transfer::Visit;

pub(super) const MAGIC: &[u8] = b"EBNP";
const NEWEST_VERSION: u8 = 3;

/// The mask for a time's count of 100 ns ticks since year 1. The top two bits give the kind of clock.
const TICKS: i64 = (1 << 62) - 1;
const UNIX_EPOCH_TICKS: i64 = 621_355_968_000_000_000;
const TICKS_PER_MILLISECOND: i64 = 10_000;

pub(super) fn read(name: &str, bytes: impl Read, visit: Visit<'_>) -> Result<()> {
    let bytes = BufReader::with_capacity(1 << 16, bytes);
    let mut file = Fields { name, bytes, offset: 0, record: 0, field: ("", 0) };
    file.array::<4>("magic")?;
    let [version] = file.array("version")?;
    if !(1..=NEWEST_VERSION).contains(&version) {
        Err(file.fault(format!("it is {version}, and this build reads 1 to {NEWEST_VERSION}")))?;
    }
    let count = i32::from_le_bytes(file.array("count")?);
    if count < 0 {
        Err(file.fault(format!("{count} is out of range")))?;
    }
    for number in 1..=count {
        file.record = number;
        visit(file.record(version)?)?;
    }
    let rest = file.bytes.fill_buf().map_err(|error| anyhow!("cannot read {name}: {error}"))?;
    ensure!(
        rest.is_empty(),
        "{name}, byte {}: the file goes on, though its count of records is {count}; get a sound copy",
        file.offset
    );
    Ok(())
}

struct Fields<'a, R> {
    name: &'a str,
    bytes: BufReader<R>,
    offset: u64,
    /// The number of the record that is being read, from 1, or 0 in the header.
    record: i32,
    /// The name and the offset of the field that is being read.
    field: (&'static str, u64),
}

impl<R: Read> Fields<'_, R> {
    fn record(&mut self, version: u8) -> Result<Record> {
        let mut record = Record::new(self.text("key")?);
        check_key(&record.key).map_err(|error| self.fault(error))?;
        record.prefab_id = u16::from_le_bytes(self.array("prefabId")?);
        record.prefab_name = self.text("prefabName")?;
        record.scene_id = u32::from_le_bytes(self.array("sceneId")?);
        record.container_id = self.text("containerId")?;
        record.carrier_key = self.text("carrierKey")?;
        record.position = self.floats("position")?;
        record.rotation = self.floats("rotation")?;
        record.velocity = self.floats("velocity")?;
        record.epoch = Epoch(u32::from_le_bytes(self.array("epoch")?));
        record.server_driven = self.array("serverDriven")? != [0];
        record.owned = self.array("owned")? != [0];
        record.name = self.text("name")?;
        record.state = self.sized("state", 0)?;
        record.version = u64::from_le_bytes(self.array("version")?);
        let ticks = i64::from_le_bytes(self.array("savedAt")?) & TICKS;
        record.saved_at = (ticks - UNIX_EPOCH_TICKS).div_euclid(TICKS_PER_MILLISECOND);
        record.saved_by = self.text("savedBy")?;
        if version >= 2 {
            record.scope_key = self.text("scopeKey")?;
        }
        if version >= 3 {
            record.part_id = self.text("partId")?;
        }
        Ok(record)
    }

    /// Reads a string. Its length prefix is the byte count plus one, and 0 means a null string.
    fn text(&mut self, field: &'static str) -> Result<String> {
        String::from_utf8(self.sized(field, 1)?).map_err(|_| self.fault("it is not UTF-8"))
    }

    fn sized(&mut self, field: &'static str, excess: u16) -> Result<Vec<u8>> {
        let size = u16::from_le_bytes(self.array(field)?).saturating_sub(excess);
        let mut bytes = vec![0; size.into()];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn floats<const N: usize>(&mut self, field: &'static str) -> Result<[f32; N]> {
        self.field = (field, self.offset);
        let mut words = [[0; 4]; N];
        self.fill(words.as_flattened_mut())?;
        Ok(words.map(f32::from_le_bytes))
    }

    fn array<const N: usize>(&mut self, field: &'static str) -> Result<[u8; N]> {
        self.field = (field, self.offset);
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.offset += bytes.len() as u64;
        self.bytes.read_exact(bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.fault("the file is cut short; get a whole copy"),
            _ => self.fault(format!("cannot be read: {error}")),
        })
    }

    fn fault(&self, cause: impl Display) -> anyhow::Error {
        let (name, (field, offset)) = (self.name, self.field);
        match self.record {
            0 => anyhow!("{name}, header, byte {offset}: field {field}: {cause}"),
            record => anyhow!("{name}, record {record}, byte {offset}: field {field}: {cause}"),
        }
    }
}
