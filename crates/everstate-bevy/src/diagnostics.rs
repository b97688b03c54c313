//! Publishes the numbers about connections and traffic as Bevy diagnostics.

use std::{collections::BTreeMap, mem, time::Duration};

use bevy_app::prelude::*;
use bevy_diagnostic::{Diagnostic, DiagnosticMeasurement, DiagnosticPath, DiagnosticsStore};
use bevy_ecs::prelude::*;
use bevy_platform::{collections::HashSet, time::Instant};
use everstate::{ClientId, Role, session::Status};

use crate::{Everstate, EverstatePlugin, EverstateSystems, prediction::PredictionStats};

const INTERVAL: Duration = Duration::from_secs(1);

/// Publishes [`Everstate::link_stats`], [`Everstate::traffic`] and [`Everstate::prediction_stats`] as diagnostics,
/// once a second of the world's [clock](crate::WorldSetup::clock).
///
/// | Path | Unit |
/// |---|---|
/// | `everstate/round_trip` and `everstate/loss`: the mean of all connections | ms and % |
/// | `everstate/sent` and `everstate/received`: their sum | B/s |
/// | `everstate/late_inputs`: the steps that have not had a client's own input, summed | /s |
/// | The same five under `everstate/client/NUMBER`, on a server or a host | |
/// | On a client that predicts: `everstate/rollbacks` and `everstate/replayed_steps` | /s |
/// | `everstate/rollbacks/FIELD`: those that each field has had a part in | /s |
/// | `sent` and `received` under `everstate/component/NAME` and `everstate/message/NAME` | B/s |
///
/// A client's paths are removed when it has left, and all are when the world closes.
#[derive(Debug, Clone, Copy, Default)]
pub struct EverstateDiagnosticsPlugin;

impl EverstateDiagnosticsPlugin {
    /// In milliseconds.
    pub const ROUND_TRIP: DiagnosticPath = DiagnosticPath::const_new("everstate/round_trip");
    /// In percent.
    pub const LOSS: DiagnosticPath = DiagnosticPath::const_new("everstate/loss");
    /// In bytes a second.
    pub const SENT: DiagnosticPath = DiagnosticPath::const_new("everstate/sent");
    /// In bytes a second.
    pub const RECEIVED: DiagnosticPath = DiagnosticPath::const_new("everstate/received");
    /// For each second, in a game that predicts.
    pub const LATE_INPUTS: DiagnosticPath = DiagnosticPath::const_new("everstate/late_inputs");
    /// For each second, on a client that predicts.
    pub const ROLLBACKS: DiagnosticPath = DiagnosticPath::const_new("everstate/rollbacks");
}

impl Plugin for EverstateDiagnosticsPlugin {
    fn build(&self, app: &mut App) {
        app.add_plugins(EverstatePlugin)
            .init_resource::<DiagnosticsStore>()
            .add_systems(Last, publish.after(EverstateSystems::Tick));
    }
}

/// Bytes sent, and bytes received.
type Counts = [u64; 2];

/// What the last measurement of one world found.
struct Meter {
    world: usize,
    /// The time of the measurement on the world's clock, and the matching `Instant`.
    at: (Duration, Instant),
    links: BTreeMap<ClientId, Counts>,
    late_inputs: BTreeMap<ClientId, u64>,
    traffic: Vec<Counts>,
    prediction: PredictionStats,
    paths: HashSet<DiagnosticPath>,
}

#[derive(Default)]
struct Readings(Vec<(DiagnosticPath, &'static str, f64)>);

fn publish(
    everstate: Res<'_, Everstate>,
    mut store: ResMut<'_, DiagnosticsStore>,
    mut meter: Local<'_, Option<Meter>>,
) {
    let now = everstate.shared.with(|open| open.now()).filter(|_| everstate.status == Status::Open);
    let world = everstate.saved.len();
    if let Some(old) = meter.take_if(|meter| now.is_none() || meter.world != world) {
        remove(&mut store, &old.paths);
    }
    let Some(now) = now else {
        return;
    };
    let Some(meter) = &mut *meter else {
        let (links, late_inputs, traffic, prediction, paths) = Default::default();
        let first = meter.insert(Meter {
            world,
            at: (now, Instant::now()),
            links,
            late_inputs,
            traffic,
            prediction,
            paths,
        });
        first.read(&everstate, INTERVAL);
        return;
    };
    // A client's next connection counts from zero.
    if !everstate.is_connected() {
        meter.links.remove(&ClientId::LOCAL);
    }
    let elapsed = now.saturating_sub(meter.at.0);
    if elapsed < INTERVAL {
        return;
    }
    meter.at = (now, meter.at.1 + elapsed);
    let mut gone = mem::take(&mut meter.paths);
    for (path, unit, value) in meter.read(&everstate, elapsed).0 {
        if store.get(&path).is_none() {
            store.add(Diagnostic::new(path.clone()).with_suffix(unit));
        }
        if let Some(diagnostic) = store.get_mut(&path).filter(|found| found.is_enabled) {
            diagnostic.add_measurement(DiagnosticMeasurement { time: meter.at.1, value });
        }
        gone.remove(&path);
        meter.paths.insert(path);
    }
    remove(&mut store, &gone);
}

impl Meter {
    fn read(&mut self, everstate: &Everstate, elapsed: Duration) -> Readings {
        let rates = |now: Counts, before: Counts| {
            [0, 1].map(|way| now[way].saturating_sub(before[way]) as f64 / elapsed.as_secs_f64())
        };
        let clients = match everstate.role {
            Some(Role::Client) if everstate.is_connected() => vec![ClientId::LOCAL],
            Some(Role::Client) => Vec::new(),
            _ => everstate.clients(),
        };
        let (mut readings, before) = (Readings::default(), mem::take(&mut self.links));
        let mut sums = [0.0; 4];
        let links = clients.iter().filter_map(|&id| Some((id, everstate.link_stats(id)?)));
        for (client, stats) in links {
            let counts = [stats.bytes_sent, stats.bytes_received];
            let [sent, received] = rates(counts, before.get(&client).copied().unwrap_or_default());
            let round_trip = stats.round_trip.as_secs_f64() * 1000.0;
            let values = [round_trip, f64::from(stats.loss) * 100.0, sent, received];
            if client != ClientId::LOCAL {
                readings.add_link(&format!("everstate/client/{}", client.number()), values);
            }
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
            self.links.insert(client, counts);
        }
        let count = self.links.len().max(1) as f64;
        readings.add_link("everstate", [sums[0] / count, sums[1] / count, sums[2], sums[3]]);

        if everstate.predicts {
            self.read_prediction(everstate, &clients, elapsed, &mut readings);
        }

        let traffic = everstate.traffic();
        self.traffic.resize(traffic.len(), Counts::default());
        for (entry, before) in traffic.iter().zip(&mut self.traffic) {
            let counts = [entry.bytes_sent, entry.bytes_received];
            let kind = if entry.is_message { "message" } else { "component" };
            let prefix = format!("everstate/{kind}/{}", entry.name.replace('/', "_"));
            readings.add_rates(&prefix, rates(counts, mem::replace(before, counts)));
        }
        readings
    }

    fn read_prediction(
        &mut self,
        everstate: &Everstate,
        clients: &[ClientId],
        elapsed: Duration,
        readings: &mut Readings,
    ) {
        let rate = |now: u64, before: Option<&u64>| {
            now.saturating_sub(*before.unwrap_or(&0)) as f64 / elapsed.as_secs_f64()
        };
        let (before, mut sum) = (mem::take(&mut self.late_inputs), 0.0);
        for (client, stats) in
            clients.iter().filter_map(|&id| Some((id, everstate.link_stats(id)?)))
        {
            let late = rate(stats.late_inputs, before.get(&client));
            if client != ClientId::LOCAL {
                readings.add(
                    &format!("everstate/client/{}", client.number()),
                    "late_inputs",
                    "/s",
                    late,
                );
            }
            self.late_inputs.insert(client, stats.late_inputs);
            sum += late;
        }
        readings.add("everstate", "late_inputs", "/s", sum);
        let Some(stats) = everstate.prediction_stats() else {
            return;
        };
        let before = &self.prediction;
        readings.add(
            "everstate",
            "rollbacks",
            "/s",
            rate(stats.rollbacks, Some(&before.rollbacks)),
        );
        readings.add(
            "everstate",
            "replayed_steps",
            "/s",
            rate(stats.replayed_steps, Some(&before.replayed_steps)),
        );
        for (cause, &count) in &stats.causes {
            readings.add(
                "everstate/rollbacks",
                &cause.replace('/', "_"),
                "/s",
                rate(count, before.causes.get(cause)),
            );
        }
        self.prediction = stats;
    }
}

impl Readings {
    fn add_link(&mut self, prefix: &str, [round_trip, loss, sent, received]: [f64; 4]) {
        self.add(prefix, "round_trip", "ms", round_trip);
        self.add(prefix, "loss", "%", loss);
        self.add_rates(prefix, [sent, received]);
    }

    fn add_rates(&mut self, prefix: &str, [sent, received]: [f64; 2]) {
        self.add(prefix, "sent", "B/s", sent);
        self.add(prefix, "received", "B/s", received);
    }

    fn add(&mut self, prefix: &str, name: &str, unit: &'static str, value: f64) {
        self.0.push((DiagnosticPath::from_components([prefix, name]), unit, value));
    }
}

/// Removes diagnostics. Bevy's store cannot remove one, so the others are moved to a new store.
fn remove(store: &mut DiagnosticsStore, paths: &HashSet<DiagnosticPath>) {
    if paths.is_empty() {
        return;
    }
    for kept in mem::take(store).iter_mut().filter(|old| !paths.contains(old.path())) {
        store.add(mem::replace(kept, Diagnostic::new(EverstateDiagnosticsPlugin::LOSS)));
    }
}
