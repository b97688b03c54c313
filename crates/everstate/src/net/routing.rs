//! Finds the recipients of a server's messages.

use foldhash::HashMap;

use super::{
    connections::Connections,
    messages::{MessageQueue, To},
};
use crate::{
    ClientId, Handle,
    ledger::{Slot, Tables},
    sync::{Interest, MessageAudience},
    world_state::WorldState,
};

/// Brings who sees what up to date, and hands each of the tick's messages to its recipients.
pub(super) fn route(
    world: &mut WorldState,
    queue: &mut MessageQueue,
    interest: &mut Interest,
    connections: &mut Connections,
) {
    let (messages, tables) = (queue.take_outgoing(queue.outgoing().len()), &world.ledger.tables);
    if messages.is_empty() {
        return interest.update(&world.ledger);
    }
    let ended = world.ledger.touches.iter().filter(|touch| {
        touch.before().row.marks.replicated && !tables.row(touch.slot).marks.replicated
    });
    let gone: HashMap<Handle, Slot> =
        ended.map(|touch| (touch.before().row.handle, touch.slot)).collect();
    let witnesses = messages.iter().enumerate().map(|(index, (to, _))| match to {
        To::Observers(entity) => {
            let slot = gone.get(entity).copied().or(tables.present(*entity));
            slot.map_or(MessageAudience::Later, |slot| interest.witnesses(slot, index, tables))
        }
        _ => MessageAudience::Later,
    });
    let witnesses = Vec::from_iter(witnesses);
    interest.update(&world.ledger);

    for (index, ((to, message), witnesses)) in messages.into_iter().zip(witnesses).enumerate() {
        if to == To::Server {
            queue.await_reply(&message, None, world.now);
            queue.deliver_here(world, &message, Some(ClientId::LOCAL));
            continue;
        }
        let mut clients = recipients(to, &world.ledger.tables, interest, connections);
        match witnesses {
            MessageAudience::Later => {}
            MessageAudience::Earlier(earlier) => clients = earlier,
            MessageAudience::Both(mut earlier) => {
                earlier.sort_unstable();
                clients.retain(|client| earlier.binary_search(client).is_ok());
            }
        }
        for &client in &clients {
            queue.await_reply(&message, Some(client), world.now);
            if !connections.is_connected(client) {
                queue.give_up(world, |party| party == Some(client));
            } else if client == ClientId::LOCAL {
                queue.deliver_here(world, &message, None);
            }
        }
        clients.retain(|&client| !connections.is_kicked_before(client, index));
        if let Some(server) = connections.server_mut() {
            server.queue_message(&message, &clients, &world.ledger, &gone);
        }
    }
}

/// The clients that a message would go to now.
pub(super) fn recipients(
    to: To,
    tables: &Tables,
    interest: &Interest,
    connections: &Connections,
) -> Vec<ClientId> {
    match to {
        To::Server => Vec::new(),
        To::Client(client) => vec![client],
        To::Owner(entity) => {
            Vec::from_iter(tables.present(entity).and_then(|slot| tables.relations(slot).owner))
        }
        To::Observers(entity) => {
            tables.present(entity).into_iter().flat_map(|slot| interest.observers(slot)).collect()
        }
        To::Everyone => connections.clients().collect(),
    }
}
