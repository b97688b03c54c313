//! Serves a server's metrics to Prometheus, and its health to whatever supervises it.

mod http;
mod readings;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bevy_ecs::prelude::*;

pub(crate) use self::readings::Readings;

/// The metrics of an app. They outlive its worlds, so that a worker is still watched while it rejoins.
#[derive(Resource)]
pub(crate) struct Metrics {
    /// The address as the game has given it.
    given: String,
    readings: Arc<Mutex<Readings>>,
    server: http::Server,
}

impl Metrics {
    /// Starts to serve at `ADDRESS:PORT`, or at a bare port of the loopback address, unless the app does already.
    pub(crate) fn serve(
        world: &mut World,
        address: &str,
        save_interval: std::time::Duration,
    ) -> Result<SocketAddr, String> {
        let bound = Self::listen(world, address)?;
        world.resource::<Self>().readings().save_interval = save_interval;
        Ok(bound)
    }

    fn listen(world: &mut World, address: &str) -> Result<SocketAddr, String> {
        if let Some(metrics) =
            world.get_resource::<Self>().filter(|metrics| metrics.given == address)
        {
            return Ok(metrics.server.address());
        }
        let readings = world.remove_resource::<Self>().map(|old| old.readings).unwrap_or_default();
        let listener = match address.trim().trim_start_matches(':').parse::<u16>() {
            Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            Err(_) => TcpListener::bind(address.trim()),
        };
        let server = listener.and_then(|listener| http::Server::start(listener, readings.clone()));
        let server =
            server.map_err(|error| format!("metrics cannot be served at {address:?}: {error}"))?;
        let bound = server.address();
        world.insert_resource(Self { given: address.to_owned(), readings, server });
        Ok(bound)
    }

    pub(crate) fn readings(&self) -> MutexGuard<'_, Readings> {
        lock(&self.readings)
    }
}

fn lock(readings: &Mutex<Readings>) -> MutexGuard<'_, Readings> {
    readings.lock().unwrap_or_else(PoisonError::into_inner)
}
