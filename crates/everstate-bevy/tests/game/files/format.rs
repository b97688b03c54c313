//! The bytes of a file, read and written as the manual gives them.

use everstate_bevy::{
    buffer::{BufferReader, BufferWriter, Format},
    file,
    prelude::*,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Files, Saves, game};
use crate::fixture::{Creature, Look};

const MAGIC: &[u8] = b"\x89EVS\r\n\x1a\n";

fn format(index: usize) -> Format {
    if index < 2 { Format::Raw } else { Format::Zstd }
}

/// The contents of each section but the last, which is empty.
pub(crate) fn sections(bytes: &[u8]) -> Vec<Vec<u8>> {
    let (mut rest, mut all) = (&bytes.strip_prefix(MAGIC).unwrap()[4..], Vec::new());
    while !rest.is_empty() {
        let mut reader = BufferReader::new(rest);
        all.push(reader.read(format(all.len())).unwrap().unwrap());
        rest = &rest[reader.offset() as usize + 8..];
    }
    assert_eq!(all.pop(), Some(vec![]));
    all
}

pub(crate) fn assemble(sections: &[Vec<u8>]) -> Vec<u8> {
    assemble_version(2, sections)
}

pub(crate) fn assemble_version(version: u32, sections: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = [MAGIC, &version.to_le_bytes()].concat();
    let mut checksum = xxh3_64_with_seed(&bytes, 0);
    for (index, section) in sections.iter().cloned().chain([vec![]]).enumerate() {
        let mut writer = BufferWriter::new(Vec::new());
        writer.write(format(index), section).unwrap();
        let buffer = writer.finish().unwrap();
        checksum = xxh3_64_with_seed(&buffer, checksum);
        bytes.extend(buffer.into_iter().chain(checksum.to_le_bytes()));
    }
    bytes
}

#[test]
fn a_creature_is_four_bytes_or_twenty_with_the_index_of_its_queue() {
    let (saves, mut game) = (Saves::new(), game(|app| _ = app.track::<Creature>()));
    let server = game.serve(WorldSetup::server());
    let all = [(); 4].map(|()| game[server].spawn(Persistent).id());
    let queues = [(1.0, Some(all[3])), (-2.0, Some(all[0])), (f32::NAN, Some(all[0])), (2.0, None)];
    for (entity, (radius, queue)) in all.into_iter().zip(queues) {
        game[server].entity_mut(entity).insert(Creature { queue, centre: [1.0, 0.0, 2.0], radius });
    }
    game.save_file(server, SaveFile::to(saves.path("a"))).unwrap();
    let bytes = std::fs::read(saves.path("a")).unwrap();
    let [_, thumbnail, groups, keys, block] = sections(&bytes).try_into().unwrap();
    assert_eq!(assemble(&sections(&bytes)), bytes);
    assert!(bytes.starts_with(&file::MAGIC) && thumbnail.is_empty());
    assert_eq!(
        String::from_utf8(groups).unwrap(),
        r#"{"groups":[{"layout":{"components":{"Creature":{"Creature#state":"opaque"}},"version":1},"replicated":false,"serverDriven":false,"entries":["Creature#state"]}],"prefabs":[],"containers":[["","",""]]}"#
    );
    assert_eq!((keys[0], &keys[13..]), (1, &[0; 3][..]));
    let expected = [
        "00000000 00000000 04000000",
        // Parents, carriers and prefabs.
        "ffffffff ffffffff ffffffff ffffffff",
        "ffffffff ffffffff ffffffff ffffffff",
        "ffff ffff ffff ffff",
        // One container, with its origin.
        "01000000 00000000 04000000",
        "00000000 00000000 00000000 00000000 00000000 00000000 0000803f",
        // No position, rotation or velocity, and no outside keys or births.
        "ffffffff ffffffff ffffffff 00000000 00000000",
        "ffffffff 14040414 00000000 00000000 00000000",
        "0000803f 03000000 0000803f 00000000 00000040",
        "000000c0",
        "0000c07f",
        "00000040 ffffffff 0000803f 00000000 00000040",
        "01000000 04000000",
    ];
    assert_eq!(
        block.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        expected.concat().replace(' ', "")
    );

    let loaded = game.load_file(server, LoadFile::at(saves.path("a"))).unwrap().entities;
    let creature = |index: usize| game.get::<Creature>(server, loaded[index]).clone();
    assert_eq!(
        creature(0),
        Creature { queue: Some(loaded[3]), centre: [1.0, 0.0, 2.0], radius: 1.0 }
    );
    assert_eq!(creature(1), Creature { radius: -2.0, ..Creature::default() });
    assert!(creature(2).radius.is_nan() && creature(2).queue.is_none());
}
