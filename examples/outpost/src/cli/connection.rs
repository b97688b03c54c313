//! What a client says when it loses its server, and how it exits if that is for good.

use std::time::Duration;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::{DisconnectReason, prelude::*};

use super::{output, terminal::Screen};

pub(super) struct ConnectionPlugin {
    /// How long the client tries to reconnect for.
    pub(super) patience: Duration,
}

impl Plugin for ConnectionPlugin {
    fn build(&self, app: &mut App) {
        app.insert_resource(Connection { patience: self.patience, outage: None })
            .add_observer(note_loss)
            .add_observer(|_: On<Reconnected>, mut state: ResMut<Connection>| state.outage = None);
    }
}

#[derive(Resource)]
pub(super) struct Connection {
    patience: Duration,
    /// Why the connection was first lost. A world closes with only the reason of its last attempt to reconnect.
    outage: Option<DisconnectReason>,
}

/// Why a client has stopped.
pub(super) struct ExitReason {
    pub(super) message: String,
    /// True unless the server was stopped on purpose.
    pub(super) is_failure: bool,
}

impl Connection {
    pub(super) fn farewell(&self, last: &DisconnectReason) -> ExitReason {
        use DisconnectKind::{Lost, ServerClosed, Timeout};
        let (cause, message) = match &self.outage {
            Some(first) if matches!(last.kind(), Lost | ServerClosed | Timeout) => {
                let time = self.patience.as_secs_f64();
                (first, format!("{first}; gave up reconnecting after {time} s (see --reconnect)"))
            }
            _ => (last, last.to_string()),
        };
        ExitReason {
            message: format!("no connection to the server: {message}"),
            is_failure: cause.kind() != ServerClosed,
        }
    }
}

fn note_loss(
    lost: On<ConnectionLost>,
    mut connection: ResMut<Connection>,
    screen: Option<Res<Screen>>,
) {
    connection.outage = Some(lost.reason.clone());
    if screen.is_none() {
        let time = connection.patience.as_secs_f64();
        output::warn(format_args!("{}; reconnecting for up to {time} s", lost.reason));
    }
}
