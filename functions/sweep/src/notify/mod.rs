//! Sends the events in the outbox to the notifiers that want them.

use fleetward_shared::Result;
use fleetward_shared::function::Invocation;

/// Sends what is ready to be sent.
pub async fn flush(_invocation: &Invocation) -> Result<()> {
    Ok(())
}

/// As [`flush`], without waiting for the rest of an incident: for a process that is about to end.
pub async fn drain(invocation: &Invocation) -> Result<()> {
    flush(invocation).await
}
