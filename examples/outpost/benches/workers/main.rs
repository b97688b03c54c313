//! Measures workers in real time, on a throwaway PostgreSQL server and QUIC on loopback.
//!
//! ```sh
//! cargo bench -p outpost --bench workers [handover] [fast-frames] [failover] [idle] [checkpoint]
//! ```
//!
//! It needs Linux. It panics if a coin is missing, or if something that it waits for does not happen.

#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
mod cost;
#[cfg(target_os = "linux")]
mod crew;
#[cfg(target_os = "linux")]
mod log;
#[cfg(target_os = "linux")]
mod meter;
#[cfg(target_os = "linux")]
mod players;
#[cfg(target_os = "linux")]
mod times;
#[cfg(target_os = "linux")]
mod worker;

#[cfg(target_os = "linux")]
fn main() {
    use std::time::Duration;

    use everstate_test_postgres::Server;
    use outpost::cli::FRAME;

    let args = Vec::from_iter(std::env::args().skip(1));
    if let [worker::COMMAND, name, store, frame] =
        Vec::from_iter(args.iter().map(String::as_str))[..]
    {
        return worker::run(name, store, Duration::from_nanos(frame.parse().unwrap()));
    }
    // `cargo test --benches` does not pass this.
    if !args.iter().any(|arg| arg == "--bench") {
        return;
    }
    let parts = [
        ("handover", (|server| times::handovers(server, FRAME)) as fn(&Server)),
        ("fast-frames", |server| times::handovers(server, FRAME / 4)),
        ("failover", times::failovers),
        ("idle", cost::idle),
        ("checkpoint", cost::checkpoints),
    ];
    let is_asked_for = |name: &str| args.iter().any(|arg| arg == name);
    let is_filtered = parts.iter().any(|(name, _)| is_asked_for(name));
    for (name, measure) in parts.into_iter().filter(|part| !is_filtered || is_asked_for(part.0)) {
        let database = Server::start().expect("PostgreSQL is installed");
        println!("\n{name}, on PostgreSQL {}\n", database.sql("SHOW server_version"));
        measure(&database);
        let load = std::fs::read_to_string("/proc/loadavg").unwrap();
        println!("\nload average {}", load.split(' ').next().unwrap());
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("these measurements need Linux");
}
