//! Finds and deletes the handovers that no worker is going to receive.

use everstate::store::Handover;

/// SQL for the live worker that has the lease on a handover's container, or NULL.
pub(super) const HOLDER: &str = "(SELECT worker FROM heartbeats WHERE expires_at > clock_timestamp() AND worker = (
    SELECT leases.worker FROM leases
    WHERE leases.scope_key = handovers.scope_key AND leases.container_id = handovers.container_id))";

/// The SQL condition for a lapsed handover: past its lifetime, with no live worker to receive it.
pub(super) fn lapsed() -> String {
    let lifetime = Handover::LIFETIME.as_millis();
    format!("added_at <= statement_timestamp() - interval '{lifetime} ms' AND {HOLDER} IS NULL")
}

/// A statement that deletes the lapsed handovers.
pub(super) fn sweep() -> String {
    format!(
        "DELETE FROM handovers WHERE key = ANY(ARRAY(
            SELECT key FROM handovers WHERE {} FOR UPDATE SKIP LOCKED))",
        lapsed()
    )
}
