//! What a failure does to a resource: when it is tried again, and when a person is told.

use std::time::Duration;

use super::Turn;
use crate::Error;
use crate::cloud::{Class, CloudError};
use crate::events::Reason;
use crate::model::SyncState;

/// A failure that should pass is shown once it has happened this often in a row. It is tried again all the same.
pub const FAILURES_BEFORE_REPORTING: u32 = 7;

/// A failure that the cloud does not explain is given up after this many.
pub const MAX_UNEXPLAINED: u32 = 3;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(300);

/// Why a turn did not get to its end.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    /// A call failed. That goes into the status.
    #[error(transparent)]
    Cloud(#[from] CloudError),
    /// Our own machinery failed. The message comes again.
    #[error(transparent)]
    Own(#[from] Error),
    /// Something new was asked before the call was made, so the plan is stale.
    #[error("the resource changed in mid-turn")]
    Superseded,
}

/// The longest wait after `failures` in a row, before jitter.
pub fn backoff(failures: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(MAX_BACKOFF)
}

impl Turn<'_> {
    /// Records a failed call, and decides when convergence is tried again.
    pub(super) fn fail(&mut self, error: CloudError) {
        let context = &self.invocation.context;
        tracing::warn!(%error, class = ?error.class, "a call failed");
        let status = &mut self.record.status;
        if let Class::Throttled(until) = error.class {
            status.due = Some(until.max(context.clock.now()) + context.entropy.jitter(Duration::from_millis(500)));
            if !status.parked {
                status.set(SyncState::Working, error.message);
            }
            return;
        }
        status.failures += 1;
        let again =
            error.class == Class::Retry || (error.class == Class::Unexplained && status.failures < MAX_UNEXPLAINED);
        if again {
            status.due = Some(context.clock.now() + context.entropy.jitter(backoff(status.failures)));
            if !status.parked {
                let state =
                    if status.failures < FAILURES_BEFORE_REPORTING { SyncState::Working } else { SyncState::Failed };
                status.set(state, format!("{error}; trying again"));
            }
            return;
        }
        (status.due, status.failures) = (None, 0);
        let state = if error.class == Class::Blocked { SyncState::Blocked } else { SyncState::Failed };
        if status.deleting {
            self.refuse_deletion(error.message.clone());
            self.record.status.set(state, error.message);
        } else if matches!(error.class, Class::Permanent | Class::Unexplained) {
            status.set(state, format!("{error}; change the spec, or run `fleetward retry`"));
            status.parked = true;
        } else {
            // A lock, a quota or a permission is mended in the cloud, so each drift scan tries again.
            status.set(state, error.message);
        }
    }

    /// Gives up a deletion, so that it cannot happen later, when nobody expects it.
    pub fn refuse_deletion(&mut self, why: String) {
        let why = crate::model::clip(why);
        self.tell(Reason::Requested, format!("deletion refused: {why}"));
        let status = &mut self.record.status;
        (status.deleting, status.orphaning, status.refusal) = (false, false, Some(why));
    }
}
