//! What a server has measured of itself, and Prometheus's text form of that.

use std::{
    fmt, mem,
    time::{Duration, Instant},
};

use bevy_platform::collections::HashMap;
use everstate::{
    ClientId,
    session::{CloseError, Event, Session, Status},
};

use crate::Bevy;

/// The upper ends of the buckets of tick times, in seconds.
const BUCKETS: [f64; 10] = [0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.25, 1.0, 4.0];

/// A game that has ended no frame for this long hangs.
const HANG: Duration = Duration::from_secs(30);

/// A server whose save is this late takes no more players.
const UNSAVED: Duration = Duration::from_secs(30);

/// The session is asked this often, since some of its numbers take a walk over all clients.
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct Readings {
    /// When the last frame ended, and when the session was last asked.
    frame_at: Option<Instant>,
    read_at: Option<Instant>,
    world: WorldReadings,
    pub(super) save_interval: Duration,
    ticks: [u64; BUCKETS.len() + 1],
    tick_time: Duration,
    commits: u64,
    failed_commits: u64,
    lost_leases: u64,
    /// The bytes sent and received, the late inputs and the rollbacks: in all, and of each client as last read.
    totals: [u64; 4],
    links: HashMap<ClientId, [u64; 4]>,
}

#[derive(Debug, Default)]
struct WorldReadings {
    status: Status,
    is_draining: bool,
    /// The age of the oldest unsaved change, as of the last reading.
    unsaved_age: Option<Duration>,
    clients: usize,
    containers: usize,
    workers: usize,
    letters: u64,
}

impl Readings {
    pub(crate) fn note_tick(&mut self, time: Duration) {
        self.ticks[BUCKETS.partition_point(|&end| end < time.as_secs_f64())] += 1;
        self.tick_time += time;
    }

    pub(crate) fn note_event(&mut self, event: &Event) {
        match event {
            Event::Saved(_) => self.commits += 1,
            Event::SaveFailed(_) => self.failed_commits += 1,
            Event::Closed(Err(CloseError::LeaseLost)) => self.lost_leases += 1,
            _ => {}
        }
    }

    /// Ends a frame, of an open session at this time or of none.
    pub(crate) fn note_frame(&mut self, session: Option<(&mut Session<Bevy>, Duration)>) {
        let at = *self.frame_at.insert(Instant::now());
        let Some((session, now)) = session else {
            return self.world = WorldReadings::default();
        };
        if session.status() == self.world.status
            && self.read_at.is_some_and(|last| at - last < INTERVAL)
        {
            return;
        }
        self.read_at = Some(at);
        let before = mem::take(&mut self.links);
        for (client, link) in
            session.clients().filter_map(|client| Some((client, session.link_stats(client)?)))
        {
            let (new, old) = (
                [link.bytes_sent, link.bytes_received, link.late_inputs, link.rollbacks],
                before.get(&client).copied().unwrap_or_default(),
            );
            (0..4).for_each(|index| self.totals[index] += new[index].saturating_sub(old[index]));
            self.links.insert(client, new);
        }
        self.world = WorldReadings {
            status: session.status(),
            is_draining: session.is_draining(),
            unsaved_age: session.unsaved_age(now),
            clients: session.clients().count(),
            containers: session.containers().len(),
            workers: session.workers().len(),
            letters: session.letters().map_or(0, |letters| letters.waiting()),
        };
    }

    fn unsaved_age(&self) -> Duration {
        self.world
            .unsaved_age
            .zip(self.read_at)
            .map_or(Duration::ZERO, |(age, at)| age + at.elapsed())
    }

    pub(super) fn why_unhealthy(&self) -> Option<String> {
        let silence = self.frame_at?.elapsed();
        (silence > HANG)
            .then(|| format!("the game has ended no frame for {} seconds", silence.as_secs()))
    }

    pub(super) fn why_unready(&self) -> Option<String> {
        match self.world.status {
            Status::Open if self.world.is_draining => Some("the worker is draining".to_owned()),
            Status::Open if self.unsaved_age().saturating_sub(self.save_interval) > UNSAVED => {
                Some(format!(
                    "changes have been unsaved for {} seconds",
                    self.unsaved_age().as_secs()
                ))
            }
            Status::Open => self.why_unhealthy(),
            Status::Opening => Some("the world is opening".to_owned()),
            _ => Some("no world is open".to_owned()),
        }
    }
}

impl fmt::Display for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = |f: &mut fmt::Formatter<'_>, name: &str, kind: &str, help: &str| {
            writeln!(f, "# HELP everstate_{name} {help}\n# TYPE everstate_{name} {kind}")
        };
        head(f, "tick_seconds", "histogram", "The time that the game has worked for each tick.")?;
        let (ends, mut count) = (BUCKETS.iter().map(f64::to_string).chain(["+Inf".to_owned()]), 0);
        for (end, ticks) in ends.zip(self.ticks) {
            count += ticks;
            writeln!(f, "everstate_tick_seconds_bucket{{le=\"{end}\"}} {count}")?;
        }
        writeln!(
            f,
            "everstate_tick_seconds_sum {}\neverstate_tick_seconds_count {count}",
            self.tick_time.as_secs_f64()
        )?;

        let (world, [sent, received, late_inputs, rollbacks]) = (&self.world, self.totals);
        let counters = [
            ("commits_total", self.commits, "Checkpoints and autosaves that have become durable."),
            ("failed_commits_total", self.failed_commits, "Attempts at those that have failed."),
            ("sent_bytes_total", sent, "Bytes sent to clients."),
            ("received_bytes_total", received, "Bytes received from clients."),
            ("late_inputs_total", late_inputs, "Steps that lacked a client's input."),
            ("rollbacks_total", rollbacks, "Rollbacks that clients have reported."),
            ("lost_leases_total", self.lost_leases, "Times that this worker has lost its leases."),
        ];
        for (name, value, help) in counters {
            head(f, name, "counter", help)?;
            writeln!(f, "everstate_{name} {value}")?;
        }
        let gauges = [
            ("ready", f64::from(self.why_unready().is_none()), "1 if /readyz answers ok."),
            (
                "unsaved_age_seconds",
                self.unsaved_age().as_secs_f64(),
                "How long the oldest change that is not durable has waited.",
            ),
            ("clients", world.clients as f64, "Clients that are connected."),
            ("containers", world.containers as f64, "Containers that are loaded here."),
            (
                "leases",
                if world.workers > 0 { world.containers as f64 } else { 0.0 },
                "Containers that this worker has leased and loaded.",
            ),
            ("workers", world.workers as f64, "Live workers of this world."),
            ("waiting_letters", world.letters as f64, "Letters that wait in this world."),
        ];
        gauges.into_iter().try_for_each(|(name, value, help)| {
            head(f, name, "gauge", help)?;
            writeln!(f, "everstate_{name} {value}")
        })
    }
}
