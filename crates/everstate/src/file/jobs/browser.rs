//! Runs a session's file jobs between a page's frames. Each ends in one commit, so it takes effect whole or not at all.

use std::{
    fmt,
    io::Write,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    time::Duration,
};

use web_time::Instant;

use super::{Done, FileActor, Job, Written, snapshot};
use crate::{
    file::{
        FileError, FileErrorKind, Header, Part, Progress, snapshot::Snapshot, write::FileWriter,
    },
    runtime::{Crashed, Executor, browser},
};

/// How long a save works before it lets the page draw.
const SLICE: Duration = Duration::from_millis(4);

type Reply = Result<Done, FileError>;

/// Has the methods of a [`Mailbox`](crate::runtime::Mailbox). The jobs that were sent outlive it.
pub(crate) struct FileQueue {
    actor: Arc<Mutex<FileActor>>,
    replies: (Sender<Reply>, Receiver<Reply>),
}

impl FileQueue {
    pub(crate) fn start(_: &Executor, actor: FileActor) -> Self {
        Self { actor: Arc::new(Mutex::new(actor)), replies: mpsc::channel() }
    }

    pub(crate) fn send(&mut self, (job, progress): (Job, Arc<Progress>)) {
        let (actor, replies) = (self.actor.clone(), self.replies.0.clone());
        browser::queue(async move { _ = replies.send(run(&actor, job, &progress).await) });
    }

    pub(crate) fn poll(&mut self) -> Option<Result<Reply, Crashed>> {
        self.replies.1.try_recv().ok().map(Ok)
    }

    /// A page cannot wait.
    pub(crate) fn wait(&mut self) {}
}

impl fmt::Debug for FileQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FileQueue")
    }
}

async fn run(actor: &Mutex<FileActor>, job: Job, progress: &Progress) -> Reply {
    let (path, was_unkept) = (job.path().to_owned(), locked(actor).is_autosave_unkept);
    let (at_path, is_keep) = (|kind| FileError::new(&path, kind), matches!(job, Job::Keep(..)));
    let done = match job {
        Job::Save(request, cut, stored) => {
            let stored = match stored {
                Some(stored) => Some(receive(&stored).await),
                None => None,
            };
            let snapshot = snapshot(*cut, &request.part, stored);
            let encoded = encode(snapshot, progress).await;
            locked(actor).save(request, |out| write_out(encoded, out)).map_err(at_path)
        }
        Job::Keep(autosave, cut) => {
            let encoded = encode(snapshot(*cut, &Part::All, None), &Progress::default()).await;
            locked(actor).keep(&autosave, |out| write_out(encoded, out)).map_err(at_path)
        }
        // These use no storage, which a browser may have switched off.
        Job::Discard(_) => return locked(actor).run(job, progress),
        Job::Load(ref request) if request.reader.is_some() => {
            return locked(actor).run(job, progress);
        }
        Job::Open { .. } | Job::Load(_) => {
            browser::refresh().await.map_err(|thrown| at_path(FileErrorKind::thrown(thrown)))?;
            locked(actor).run(job, progress)
        }
    };
    let committed = browser::commit().await;
    if committed.is_err() {
        locked(actor).is_autosave_unkept |= was_unkept || is_keep;
    }
    let done = done?;
    committed.map(|()| done).map_err(|thrown| at_path(FileErrorKind::thrown(thrown)))
}

async fn encode(
    snapshot: Result<Snapshot, FileErrorKind>,
    progress: &Progress,
) -> Result<(Header, Vec<u8>), FileErrorKind> {
    let mut bytes = Vec::new();
    let mut writer = FileWriter::new(snapshot?, &mut bytes)?;
    let mut has_more = true;
    while has_more {
        browser::pause().await;
        let start = Instant::now();
        while has_more && start.elapsed() < SLICE {
            has_more = writer.write_part(progress)?.is_some();
        }
    }
    Ok((writer.finish()?.0, bytes))
}

fn write_out(encoded: Result<(Header, Vec<u8>), FileErrorKind>, out: &mut dyn Write) -> Written {
    let (header, bytes) = encoded?;
    out.write_all(&bytes)?;
    out.flush()?;
    Ok((header, bytes.len() as u64))
}

/// Waits for a store, which works at the start of the next frame.
async fn receive<T>(receiver: &Receiver<T>) -> Option<T> {
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => browser::sleep().await,
            result => return result.ok(),
        }
    }
}

fn locked(actor: &Mutex<FileActor>) -> MutexGuard<'_, FileActor> {
    actor.lock().unwrap_or_else(PoisonError::into_inner)
}
