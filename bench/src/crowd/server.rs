//! The dedicated server, which measures itself, and the handle by which the bots' process runs it.
//!
//! It prints its address and its fingerprint. A line on its input starts the measuring. The end of its
//! input has it print a [`Report`], save and exit, so it cannot outlive the benchmark.

use std::{
    collections::HashMap,
    env,
    error::Error,
    fs,
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    sync::mpsc::{self, TryRecvError},
    thread,
    time::{Duration, Instant},
};

use bevy::prelude::{App, AppExit, On, Res};
use everstate_bevy::prelude::*;
use outpost::{
    cli::FRAME,
    game::{GamePlugin, with_rules},
};
use serde::{Deserialize, Serialize};

use crate::{
    app::timed_update,
    row::{median, milliseconds},
};

/// In the environment, it makes this executable the server of that store.
pub(crate) const STORE_VARIABLE: &str = "EVERSTATE_BENCH_SERVE";

/// The unit of the times in `/proc/self/stat`.
const JIFFY: Duration = Duration::from_millis(10);

/// Times are in milliseconds.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) tick: f64,
    pub(super) tick_p99: f64,
    pub(super) tick_rate: f64,
    pub(super) cpu_per_tick: f64,
    pub(super) peak_megabytes: f64,
    pub(super) bytes_per_client_second: f64,
    /// How many clients were connected from the start of the measuring to its end.
    pub(super) clients: usize,
}

pub(super) struct Endpoint {
    pub(super) address: String,
    pub(super) fingerprint: Fingerprint,
}

pub(super) struct Server {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Server {
    pub(super) fn start(store: &str) -> Result<(Self, Endpoint), Box<dyn Error>> {
        let mut command = Command::new(env::current_exe()?);
        command.env(STORE_VARIABLE, store).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it was piped"));
        let mut server = Self { child, output };
        let endpoint = Endpoint { address: server.line()?, fingerprint: server.line()?.parse()? };
        Ok((server, endpoint))
    }

    pub(super) fn begin_measuring(&mut self) -> io::Result<()> {
        writeln!(self.child.stdin.as_ref().expect("it was piped"))
    }

    /// Waits until its last checkpoint is durable.
    pub(super) fn finish(mut self) -> Result<Report, Box<dyn Error>> {
        self.child.stdin = None;
        let report = serde_json::from_str(&self.line()?)?;
        match self.child.wait()? {
            status if status.success() => Ok(report),
            status => Err(format!("the server has ended with {status}").into()),
        }
    }

    fn line(&mut self) -> Result<String, Box<dyn Error>> {
        Ok((&mut self.output).lines().next().ok_or("the server has stopped")??)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs the game as `outpost serve` does, with a clock around each frame.
pub(crate) fn serve(store: &str) -> Result<(), Box<dyn Error>> {
    let (sender, input) = mpsc::channel();
    thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });

    let mut app = App::new();
    app.add_plugins((
        with_rules(WorldSetup::server().store(store).listen("127.0.0.1:0")),
        GamePlugin,
    ))
    .add_observer(|_: On<WorldOpened>, everstate: Res<Everstate>| {
        if let Some((address, fingerprint)) = everstate.address().zip(everstate.fingerprint()) {
            println!("{address}\n{fingerprint}");
        }
    })
    .add_observer(|closed: On<WorldClosed>| {
        if let Some(error) = &closed.error {
            eprintln!("error: {error}");
        }
    });
    app.finish();
    app.cleanup();

    let mut meter: Option<Meter> = None;
    while app.should_exit().is_none() {
        let tick = everstate(&app).server_tick();
        let time = timed_update(&mut app);
        if let Some(meter) = &mut meter {
            meter.add_frame(time, everstate(&app).server_tick() != tick);
        }
        match input.try_recv() {
            Ok(_) => meter = Some(Meter::start(everstate(&app))?),
            Err(TryRecvError::Empty) => thread::sleep(FRAME.saturating_sub(time)),
            Err(TryRecvError::Disconnected) => {
                let report = meter.ok_or("the benchmark has stopped")?.report(everstate(&app))?;
                println!("{}", serde_json::to_string(&report)?);
                app.world_mut().write_message(AppExit::Success);
                app.update();
                break;
            }
        }
    }
    match app.should_exit() {
        Some(AppExit::Success) => Ok(()),
        _ => Err("the server's world has failed".into()),
    }
}

fn everstate(app: &App) -> &Everstate {
    app.world().resource()
}

struct Meter {
    start: Instant,
    cpu: Duration,
    bytes: HashMap<ClientId, u64>,
    /// The time of the frames since the last tick.
    unfinished: Duration,
    ticks: Vec<Duration>,
}

impl Meter {
    fn start(everstate: &Everstate) -> Result<Self, Box<dyn Error>> {
        Ok(Self {
            start: Instant::now(),
            cpu: cpu_time()?,
            bytes: bytes_sent(everstate),
            unfinished: Duration::ZERO,
            ticks: Vec::new(),
        })
    }

    /// A frame between two ticks reads packets, and its time counts toward the later tick.
    fn add_frame(&mut self, time: Duration, has_ticked: bool) {
        self.unfinished += time;
        if has_ticked {
            self.ticks.push(std::mem::take(&mut self.unfinished));
        }
    }

    fn report(mut self, everstate: &Everstate) -> Result<Report, Box<dyn Error>> {
        let (seconds, count) = (self.start.elapsed().as_secs_f64(), self.ticks.len());
        self.ticks.sort();
        let tick_p99 = self.ticks.get(count * 99 / 100).ok_or("the server has not ticked")?;
        let now = bytes_sent(everstate);
        let bytes: Vec<_> =
            self.bytes.iter().filter_map(|(client, then)| Some(now.get(client)? - then)).collect();
        Ok(Report {
            tick: median(self.ticks.iter().copied().map(milliseconds)),
            tick_p99: milliseconds(*tick_p99),
            tick_rate: count as f64 / seconds,
            cpu_per_tick: milliseconds(cpu_time()? - self.cpu) / count as f64,
            peak_megabytes: peak_memory()? as f64 / 1e6,
            bytes_per_client_second: bytes.iter().sum::<u64>() as f64
                / bytes.len().max(1) as f64
                / seconds,
            clients: bytes.len(),
        })
    }
}

fn bytes_sent(everstate: &Everstate) -> HashMap<ClientId, u64> {
    let sent = |client| Some((client, everstate.link_stats(client)?.bytes_sent));
    everstate.clients().into_iter().filter_map(sent).collect()
}

/// Of all its threads, in the kernel too.
fn cpu_time() -> Result<Duration, Box<dyn Error>> {
    let stat = read_own("stat")?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(JIFFY * fields.skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// The most bytes that it has had resident.
fn peak_memory() -> Result<u64, Box<dyn Error>> {
    let status = read_own("status")?;
    let size = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
    Ok(size.ok_or("the process's status has no VmHWM")?.parse::<u64>()? * 1024)
}

fn read_own(name: &str) -> Result<String, String> {
    let path = format!("/proc/self/{name}");
    fs::read_to_string(&path).map_err(|error| format!("{path}: {error}; these rows need Linux"))
}
