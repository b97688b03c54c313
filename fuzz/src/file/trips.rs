//! Takes a world file through a session and back, and checks what must hold on the way.

use std::{
    io::{self, Cursor, Write},
    ops::ControlFlow,
    sync::mpsc::{self, Sender},
};

use everstate::{
    file::{FileError, LoadFile, SaveFile, WorldFile},
    place::Places,
    record::{Epoch, Record},
    session::{Event, FileEvent, Load, Report, Settings},
};

use crate::{
    comparison::{assert_same, is_same, json},
    engine::Node,
    game::{BUILD, play},
};

/// The size limit for the records of a file that comes from the fuzzer.
const LIMIT: u64 = 8 << 20;

pub(crate) fn records(file: &[u8]) -> Result<Vec<Record>, FileError> {
    let (file, mut all) =
        (WorldFile::from_reader("input", Cursor::new(file.to_vec()))?, Vec::new());
    file.limit(LIMIT).records(|record| {
        all.push(record);
        ControlFlow::Continue(())
    })?;
    Ok(all)
}

fn request(file: &[u8]) -> LoadFile {
    LoadFile::from_reader("input", Cursor::new(file.to_vec()))
}

/// Runs frames until a save or a load has ended.
fn finish(node: &mut Node) -> Result<Report, FileError> {
    for _ in 0..4 {
        node.tick();
        node.session.wait_for_store();
        for event in node.receive() {
            match event {
                Event::File(FileEvent::Loaded { report, .. }) => return Ok(report),
                Event::File(FileEvent::Saved { .. }) => return Ok(Report::default()),
                Event::File(FileEvent::Failed { error, .. }) => return Err(error),
                _ => {}
            }
        }
    }
    panic!("a save or a load has not ended");
}

struct Outlet(Sender<Vec<u8>>);

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.to_vec()).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn save(node: &mut Node) -> Vec<u8> {
    let (sender, written) = mpsc::channel();
    node.session.save_file(SaveFile::to_writer("output", Outlet(sender)));
    finish(node).expect("what was loaded can be saved");
    Vec::from_iter(written.try_iter()).concat()
}

/// What a load and a save have made of a file.
pub(crate) struct Trip {
    pub(crate) report: Report,
    pub(crate) file: Vec<u8>,
    saved: Vec<Record>,
}

impl Trip {
    pub(crate) fn of(file: &[u8]) -> Result<Self, FileError> {
        Self::with(request(file).limit(LIMIT))
    }

    /// Loads and saves a file whose world has been loaded before, so the load must succeed.
    pub(crate) fn again(file: &[u8]) -> Self {
        Self::with(request(file)).expect("the same world has been loaded before")
    }

    fn with(request: LoadFile) -> Result<Self, FileError> {
        let mut node = Node::open(&BUILD, Settings::server());
        node.session.load_file(request);
        let report = finish(&mut node)?;
        let file = save(&mut node);
        Ok(Self { report, saved: read_saved(&file), file })
    }

    /// Each record that was held back has been saved as it was.
    pub(crate) fn assert_keeps(&self, before: &[Record]) {
        for (key, cause) in &self.report.unreadable {
            let held = unstamped(before.iter().find(|record| record.key == *key).unwrap().clone());
            let is_kept = self.saved.iter().any(|saved| saved.key == *key && is_same(saved, &held));
            assert!(
                is_kept,
                "{} is held back, as {cause}, and gives {:#?}",
                json(&held),
                self.saved
            );
        }
    }

    pub(crate) fn assert_same(&self, other: &Self) {
        assert_same(&self.saved, &other.saved);
    }
}

/// Reads the records of a file that a session has saved, in the order of their keys.
fn read_saved(file: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    let file = WorldFile::from_reader("output", Cursor::new(file.to_vec())).unwrap();
    let read = file.records(|record| {
        records.push(unstamped(record));
        ControlFlow::Continue(())
    });
    read.expect("what was saved can be read");
    records.sort_by(|one, other| one.key.cmp(&other.key));
    records
}

/// Clears what differs from one save to the next.
fn unstamped(mut record: Record) -> Record {
    (record.epoch, record.version, record.saved_at) = (Epoch::FIRST, 0, 0);
    record.saved_by.clear();
    record
}

/// Loads a file into a world that is being played, asks for all that it has, plays on and saves.
pub(crate) fn play_on(file: &[u8], records: &[Record], is_copy: bool) {
    let places = Places::default().chunks([16.0, f32::INFINITY, 16.0]);
    let mut node = Node::open(&BUILD, Settings::server().places(places));
    play::populate(&mut node, 20);
    play::place_scene(&mut node);
    let request = request(file).limit(LIMIT);
    node.session.load_file(if is_copy { request.as_copy_with_resources() } else { request });
    if finish(&mut node).is_err() {
        return;
    }
    for record in records.iter().take(16) {
        node.session.load(Load::new(&record.key));
        record.container().inspect(|container| node.session.load_container(container));
    }
    for frame in [0, 0, 1, 9] {
        play::run_world(&mut node, frame);
        node.run_frame();
    }
    read_saved(&save(&mut node));
}
