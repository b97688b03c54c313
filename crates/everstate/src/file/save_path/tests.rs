//! Saves on a disk that fails, or loses power, at each of its steps in turn.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io::Read,
};

use super::*;
use crate::file::section::{Contents, SectionWriter};

type Changes = Vec<(PathBuf, Option<usize>)>;
type Names = BTreeMap<PathBuf, usize>;

/// A simulated disk. Nothing is durable until it is synced, and changes to names can land in any order.
#[derive(Default, Clone)]
struct Model {
    /// The bytes of each file, and how many of them are on disk.
    files: RefCell<Vec<(Vec<u8>, usize)>>,
    names: RefCell<Names>,
    durable: RefCell<Names>,
    /// The changes that are not synced yet. Each sets or removes some names atomically.
    pending: RefCell<Vec<Changes>>,
    steps: Cell<usize>,
    /// The steps that fail.
    faults: std::ops::Range<usize>,
    has_no_links: bool,
    /// Whether every rename is refused, as while a scanner has the files open.
    is_scanned: Cell<bool>,
}

impl Model {
    fn step(&self) -> io::Result<()> {
        match self.faults.contains(&self.steps.replace(self.steps.get() + 1)) {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => Ok(()),
        }
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.borrow().get(path).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn change(&self, changes: &[(&Path, Option<usize>)]) {
        let changes: Vec<_> = changes.iter().map(|&(path, file)| (path.to_owned(), file)).collect();
        apply(&mut self.names.borrow_mut(), &changes);
        self.pending.borrow_mut().push(changes);
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        Some(self.files.borrow()[self.find(name.as_ref()).ok()?].0.clone())
    }

    fn put(&self, name: &str, bytes: &[u8]) {
        let mut out = self.create(name.as_ref(), name.as_ref()).unwrap();
        out.write_all(bytes).and_then(|()| out.flush()).unwrap();
    }

    /// Every disk that a loss of power could leave.
    fn aftermaths(&self) -> Vec<Self> {
        let pending = self.pending.borrow();
        let outcomes = (0..1 << pending.len()).map(|chosen: u32| {
            let mut names = self.durable.borrow().clone();
            let landed = pending.iter().enumerate().filter(|(index, _)| chosen >> index & 1 == 1);
            landed.for_each(|(_, changes)| apply(&mut names, changes));
            let files = self
                .files
                .borrow()
                .iter()
                .map(|(bytes, synced)| (bytes[..*synced].to_vec(), *synced))
                .collect();
            Self {
                files: RefCell::new(files),
                durable: names.clone().into(),
                names: names.into(),
                ..Self::default()
            }
        });
        outcomes.collect()
    }

    fn save_path(&self) -> SavePath<'_> {
        SavePath { disk: self, path: "/w".into() }
    }

    fn save(&self, world: u8, generations: u8) -> Result<(), FileErrorKind> {
        self.save_path().replace(generations, |out| Ok(write(world, out)?))
    }
}

fn apply(names: &mut Names, changes: &[(PathBuf, Option<usize>)]) {
    for (path, file) in changes {
        match file {
            Some(file) => _ = names.insert(path.clone(), *file),
            None => _ = names.remove(path),
        }
    }
}

struct Handle<'m>(&'m Model, usize);

impl Write for Handle<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.step()?;
        self.0.files.borrow_mut()[self.1].0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.step()?;
        let (bytes, synced) = &mut self.0.files.borrow_mut()[self.1];
        *synced = bytes.len();
        Ok(())
    }
}

impl Disk for Model {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        self.step()?;
        Ok(Box::new(io::Cursor::new(self.files.borrow()[self.find(path)?].0.clone())))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        self.step().map(|()| self.find(path).is_ok())
    }

    fn create(&self, path: &Path, _: &Path) -> io::Result<Box<dyn Write + '_>> {
        self.step()?;
        assert!(self.find(path).is_err(), "{path:?} is there already");
        let file = self.files.borrow().len();
        self.files.borrow_mut().push(Default::default());
        self.change(&[(path, Some(file))]);
        Ok(Box::new(Handle(self, file)))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step()?;
        let file = self.find(from).ok().filter(|_| !self.has_no_links);
        self.change(&[(to, Some(file.ok_or(io::ErrorKind::Unsupported)?))]);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step()?;
        if self.is_scanned.get() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.change(&[(to, Some(self.find(from)?)), (from, None)]);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step()?;
        if self.find(path).is_ok() {
            self.change(&[(path, None)]);
        }
        Ok(())
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        Handle(self, self.find(path)?).flush()
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        self.step()?;
        self.durable.borrow_mut().clone_from(&self.names.borrow());
        self.pending.borrow_mut().clear();
        Ok(())
    }
}

fn write(world: u8, out: &mut dyn Write) -> io::Result<()> {
    let header = crate::file::Header { saved_at: world.into(), ..Default::default() };
    let header = serde_json::to_vec(&header)?;
    let mut writer = SectionWriter::new(out, [&header, &[world]])?;
    writer.write(
        &Contents::from(Vec::from(br#"{"groups":[],"prefabs":[],"containers":[]}"#)).compress()?,
    )?;
    writer.finish().map(drop)
}

fn world(number: u8) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    write(number, &mut bytes).unwrap();
    Some(bytes)
}

fn with_saves(count: u8) -> Model {
    let disk = Model::default();
    (1..=count).for_each(|world| disk.save(world, 2).unwrap());
    disk.steps.set(0);
    disk
}

#[test]
fn whichever_step_fails_or_loses_power_the_old_world_or_the_new_is_whole() {
    for (earlier, has_no_links, is_lasting) in [0, 1, 3]
        .into_iter()
        .flat_map(|n| [(n, false, false), (n, false, true), (n, true, false), (n, true, true)])
    {
        let before = Model { has_no_links, ..with_saves(earlier) };
        let (old, faultless) = (before.read("/w"), before.clone());
        faultless.save(9, 2).unwrap();
        let mut failures = 0;
        for step in 0..=faultless.steps.get() {
            let disk = Model {
                faults: step..if is_lasting { usize::MAX } else { step + 1 },
                ..before.clone()
            };
            let result = disk.save(9, 2);
            failures += usize::from(result.is_err());
            let running = Model { faults: 0..0, ..disk.clone() };
            for after in disk.aftermaths().into_iter().chain([running]) {
                let found = after.read("/w");
                assert!(
                    found == world(9) || (found == old && result.is_err()),
                    "step {step} of {earlier}"
                );
                after.save(10, 2).unwrap();
                assert_eq!(
                    (after.read("/w"), after.read("/w.1").filter(|_| found.is_some())),
                    (world(10), found)
                );
            }
        }
        assert!(failures > 10, "only {failures} steps mattered");
    }
}

#[test]
fn the_chosen_number_of_generations_is_kept() {
    let disk = with_saves(5);
    assert_eq!(["/w", "/w.1", "/w.2"].map(|name| disk.read(name)), [5, 4, 3].map(world));
    assert_eq!(disk.names.borrow().len(), 3);
    disk.save(6, 0).unwrap();
    assert_eq!(["/w", "/w.1", "/w.2"].map(|name| disk.read(name)), [6, 4, 3].map(world));
}

#[test]
fn a_damaged_file_is_neither_replaced_nor_rotated_away() {
    let disk = with_saves(3);
    for name in ["/w", "/w.1"] {
        disk.remove(name.as_ref()).unwrap();
        disk.put(name, name.as_bytes());
    }
    let names = disk.names.borrow().clone();
    assert!(matches!(disk.save(4, 2), Err(FileErrorKind::InTheWay(_))));
    disk.remove("/w.tmp".as_ref()).unwrap();
    assert_eq!((&*disk.names.borrow(), disk.save_path().previous()), (&names, Some("/w.2".into())));

    assert_eq!(disk.save_path().recover().unwrap(), Some("/w.damaged".into()));
    assert_eq!((disk.read("/w"), disk.save_path().recover().unwrap()), (world(1), None));
    (4..8).for_each(|world| disk.save(world, 2).unwrap());
    assert_eq!(
        ["/w.damaged", "/w.damaged-2"].map(|name| disk.read(name).unwrap()),
        [&b"/w"[..], b"/w.1"]
    );
}

#[test]
fn a_recovery_that_loses_power_loses_neither_file() {
    let before = with_saves(2);
    before.remove("/w".as_ref()).unwrap();
    before.put("/w", b"bad");
    before.sync_folder("/".as_ref()).unwrap();
    for step in 0..40 {
        let disk = Model { steps: 0.into(), faults: step..usize::MAX, ..before.clone() };
        let is_done = disk.save_path().recover().is_ok();
        assert!(is_done || step < 39);
        for after in disk.aftermaths() {
            let kept = if after.read("/w") == world(1) { "/w.damaged" } else { "/w" };
            assert_eq!(
                (after.read(kept).unwrap(), after.read("/w.1")),
                (b"bad".to_vec(), world(1))
            );
        }
    }
}

#[test]
fn a_save_whose_rename_is_refused_stays_as_a_draft_that_the_next_world_starts_from() {
    for earlier in [0, 2] {
        let disk = with_saves(earlier);
        let old = disk.read("/w");
        disk.is_scanned.set(true);
        let error = disk.save(9, 2).unwrap_err();
        assert!(
            matches!(&error, FileErrorKind::Draft { draft, .. } if draft == "/w.tmp"),
            "{error}"
        );
        assert_eq!(disk.save_path().adopt_draft(2).unwrap(), Some("/w.tmp".into()));
        assert_eq!((disk.read("/w"), disk.read("/w.tmp")), (old.clone(), world(9)));

        for after in disk.aftermaths() {
            assert_eq!(after.save_path().adopt_draft(2).unwrap(), None);
            let found = ["/w", "/w.1", "/w.tmp"].map(|name| after.read(name));
            assert_eq!(found, [world(9), old.clone(), None]);
        }
    }
}

#[test]
fn whichever_step_of_a_later_save_fails_a_finished_draft_is_lost_only_to_a_newer_one() {
    for (refused, is_scanned) in [(1, false), (1, true), (2, false), (2, true), (3, true)] {
        let before = with_saves(2);
        before.is_scanned.set(true);
        for count in (0..refused).rev() {
            before.save(8 - count, 2).unwrap_err();
        }
        before.is_scanned.set(is_scanned);
        before.steps.set(0);
        let faultless = before.clone();
        assert_eq!(faultless.save(9, 2).is_err(), is_scanned);
        for step in 0..=faultless.steps.get() {
            let disk = Model { faults: step..usize::MAX, ..before.clone() };
            let is_saved = disk.save(9, 2).is_ok();
            for after in disk.aftermaths() {
                assert_eq!(after.save_path().adopt_draft(2).unwrap(), None);
                let found = after.read("/w");
                assert!(found == world(9) || (found == world(8) && !is_saved), "step {step}");
            }
        }
    }
}

#[test]
fn a_save_that_succeeds_leaves_no_draft() {
    let disk = with_saves(1);
    disk.is_scanned.set(true);
    for world in 2..5 {
        disk.save(world, 1).unwrap_err();
    }
    disk.is_scanned.set(false);
    disk.save(5, 1).unwrap();
    assert!(disk.names.borrow().keys().eq(["/w", "/w.1"].map(Path::new)));
}

#[test]
fn a_draft_that_is_cut_short_or_older_than_the_file_never_takes_its_place() {
    let disk = with_saves(3);
    disk.put("/w.tmp", world(9).unwrap().split_last().unwrap().1);
    disk.put("/w.tmp2", &world(2).unwrap());
    assert_eq!(disk.save_path().adopt_draft(2).unwrap(), None);
    assert_eq!(disk.read("/w"), world(3));
    disk.save(4, 2).unwrap();
    assert_eq!((disk.read("/w.draft"), disk.read("/w.tmp")), (world(2), None));
}

#[test]
fn a_save_that_a_damaged_file_kept_out_is_what_a_recovery_restores() {
    let disk = with_saves(2);
    disk.remove("/w".as_ref()).unwrap();
    disk.put("/w", b"bad");
    assert!(matches!(disk.save(3, 2), Err(FileErrorKind::InTheWay(_))));
    assert_eq!(
        (disk.save_path().adopt_draft(2).unwrap(), disk.save_path().previous()),
        (None, Some("/w.tmp".into()))
    );
    disk.save_path().recover().unwrap();
    assert_eq!(["/w", "/w.1"].map(|name| disk.read(name)), [3, 1].map(world));
    assert!(disk.names.borrow().keys().eq(["/w", "/w.1", "/w.damaged"].map(Path::new)));
}
