//! What `everstate import` reads: JSON, JSON Lines and Nebula's file store. The input is such a file.

use std::io::{self, Read};

use everstate::record::Record;

use crate::{
    Target,
    file::{self, trips},
};

pub const TARGET: Target = Target { run, seeds, heap_mib: 32 };

/// The backup of Nebula's restore drill.
const DRILL: &str = r#"{"document":"{}","records":[{"Key":"a","PrefabId":0,"PrefabName":"Crate","SceneId":0,
    "ScopeKey":"","ContainerId":"rt_1","CarrierKey":"","px":1,"py":null,"pz":3,"rx":0,"ry":0,"rz":0,"rw":1,
    "vx":0,"vy":0,"vz":0,"Epoch":4,"ServerDriven":true,"Owned":false,"Name":"","SavedBy":"w1","state":"AQAA"}]}"#;

/// The command is a program and no library, so its readers are compiled in here.
#[path = "../../crates/everstate-cli/src/import"]
mod readers {
    mod json;
    mod nebula_file;

    pub(super) fn read(
        start: &[u8],
        bytes: impl std::io::Read,
        visit: crate::transfer::Visit<'_>,
    ) -> anyhow::Result<()> {
        match start.starts_with(nebula_file::MAGIC) {
            true => nebula_file::read("input", bytes, visit),
            false => json::read("input", bytes, 1, &mut |record, _| visit(record)),
        }
    }
}

/// Gives a few bytes at a time, as a pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let size = out.len().min(1 + self.0.len() % 23);
        self.0.read(&mut out[..size])
    }
}

/// The records as lines of JSON, or the error.
fn import(input: &[u8], bytes: impl Read) -> Result<String, String> {
    let mut lines = String::new();
    let read = readers::read(input, bytes, &mut |record| {
        lines += &line(&record);
        Ok(())
    });
    read.map(|()| lines).map_err(|error| format!("{error:#}"))
}

fn line(record: &Record) -> String {
    serde_json::to_string(record).unwrap() + "\n"
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(unit).collect()
}

fn run(input: &[u8]) {
    let imported = import(input, input);
    assert_eq!(import(input, Trickle(input)), imported);
    let Ok(lines) = imported else {
        return;
    };
    let exported = utf16(&lines, u16::to_le_bytes);
    assert_eq!(import(&exported, &exported[..]).as_ref(), Ok(&lines));
    let plain =
        serde_json::Deserializer::from_slice(input).into_iter().map(|record| Ok(line(&record?)));
    if let Ok(plain) = plain.collect::<serde_json::Result<String>>() {
        assert_eq!(plain, lines);
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let mut records = trips::records(&file::samples()[0]).unwrap();
    records.retain(|record| record.size() < 400);
    records[0].position = [f32::NAN, f32::NEG_INFINITY, -f32::NAN];
    records[0].name = "é \"🍐\"".into();
    let (lines, one) = (String::from_iter(records.iter().map(line)), line(&records[0]));
    let seeds = vec![
        utf16(&one, u16::to_le_bytes),
        utf16(&one, u16::to_be_bytes),
        format!("\u{feff}{{\"ok\": true, \"record\": {one}, \"more\": []}}").into(),
        serde_json::to_vec_pretty(&records).unwrap(),
        lines.into(),
        DRILL.into(),
        br#"{"record":{"key":"a","position":[null,0,1]}}"#.into(),
        include_bytes!("../../crates/everstate-cli/tests/vectors/nebula-records.json").into(),
        include_bytes!("../../crates/everstate-cli/tests/vectors/nebula-store.bin").into(),
    ];
    seeds.iter().for_each(|seed| assert_ne!(import(seed, &seed[..]).unwrap(), ""));
    seeds
}
