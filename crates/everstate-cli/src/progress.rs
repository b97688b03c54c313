//! Progress bars, on standard error and only if that is a terminal.

use std::{
    io::{self, IsTerminal, Read},
    sync::{
        LazyLock,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// How long work runs before its bar appears.
const DELAY: Duration = Duration::from_millis(500);
const FRAME: Duration = Duration::from_millis(100);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Hides all bars for the rest of the process, as a server that reads in the background needs.
pub(crate) fn hide() {
    let _ = BARS.clear();
    BARS.set_draw_target(ProgressDrawTarget::hidden());
}

/// For a command that prints results while it reads: hides the bars if those could land among them.
pub(crate) fn make_way_for_results() {
    if io::stdout().is_terminal() || is_piped() {
        hide();
    }
}

/// Whether standard output is a pipe, whose reader (a pager, say) may write to the same terminal.
#[cfg(unix)]
fn is_piped() -> bool {
    use std::os::{fd::AsFd, unix::fs::FileTypeExt};
    let file = io::stdout().as_fd().try_clone_to_owned().map(std::fs::File::from);
    file.and_then(|file| file.metadata()).is_ok_and(|file| file.file_type().is_fifo())
}

#[cfg(not(unix))]
fn is_piped() -> bool {
    false
}

/// Takes the bars off the terminal while `print` writes whole lines to it.
pub(crate) fn suspend<T>(print: impl FnOnce() -> T) -> T {
    BARS.suspend(print)
}

/// One piece of work. Its bar is cleared when this is dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    /// The thread that draws, which ends when the sender is dropped.
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// For work that cannot be counted.
    pub(crate) fn waiting(label: &'static str) -> Self {
        Self::start(label, None, "{msg} {spinner} {elapsed}")
    }

    /// `total` is called only if a bar could be shown.
    pub(crate) fn records(label: &'static str, total: impl FnOnce() -> Option<u64>) -> Self {
        let total = if BARS.is_hidden() { None } else { total() };
        let template = match total {
            Some(_) => "{msg} {wide_bar} {human_pos} of {human_len} records, {eta} left",
            None => "{msg} {spinner} {human_pos} records",
        };
        Self::start(label, total, template)
    }

    /// Counts what is read, until the reader is dropped.
    pub(crate) fn bytes<R: Read>(label: &'static str, total: Option<u64>, reader: R) -> Counted<R> {
        let template = match total {
            Some(_) => "{msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left",
            None => "{msg} {spinner} {decimal_bytes}",
        };
        Counted { reader, progress: Self::start(label, total, template) }
    }

    pub(crate) fn advance(&self) {
        self.bar.inc(1);
    }

    fn start(label: &'static str, total: Option<u64>, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are sound");
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style).with_message(label);
        let painter = if BARS.is_hidden() { None } else { paint(bar.clone()).ok() };
        Self { bar, painter }
    }
}

/// Draws the bar from its own thread, so that stalled work is shown too.
fn paint(bar: ProgressBar) -> io::Result<(Sender<()>, JoinHandle<()>)> {
    let (stop, stopped) = mpsc::channel();
    let goes_on = move |wait| stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    let thread = thread::Builder::new().spawn(move || {
        if goes_on(DELAY) {
            let bar = BARS.add(bar);
            while goes_on(FRAME) {
                bar.tick();
            }
            bar.finish_and_clear();
            BARS.remove(&bar);
            // The redraws above can be dropped by the rate limit, but `clear` cannot.
            let _ = BARS.clear();
        }
    })?;
    Ok((stop, thread))
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.painter.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

pub(crate) struct Counted<R> {
    reader: R,
    progress: Progress,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.reader.read(bytes).inspect(|&size| self.progress.bar.inc(size as u64))
    }
}
