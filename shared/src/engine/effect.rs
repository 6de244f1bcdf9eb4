//! Intent before effect: what is stored around a write to a cloud, so that a crash at any point can be looked up.

use super::{Setback, Turn};
use crate::cloud::CloudError;
use crate::events::Reason;
use crate::kinds::{Moment, Progress};
use crate::model::{Intent, Status, Step, SyncState};

impl Turn<'_> {
    /// The token for a call of `step`: that of an earlier one whose outcome is unknown, or else a new one.
    pub fn token_for(&self, step: Step) -> String {
        let earlier = self.record.status.intent.as_ref().filter(|intent| intent.step == step);
        earlier.map(|intent| intent.token.clone()).unwrap_or_else(|| {
            let uuid = self.invocation.context.entropy.uuid();
            self.record
                .in_force()
                .cloud()
                .filter(|_| step == Step::Create)
                .map_or(uuid.to_string(), |spec| spec.create_token(uuid))
        })
    }

    /// Stores the intent, with what `prepare` adds to the status; then makes `call`, and notes how it went. If the call
    /// surely had no effect, the status is as before.
    pub async fn perform(
        &mut self,
        step: Step,
        token: &str,
        prepare: impl FnOnce(&mut Status),
        call: impl Future<Output = Result<Progress, CloudError>>,
    ) -> Result<(), Setback> {
        let intent = Intent { step, token: token.to_owned(), at: self.now(), operation: None };
        let before = Box::new(self.record.status.clone());
        self.record.status.intent = Some(intent);
        prepare(&mut self.record.status);
        let outcome = match self.save_before_call().await {
            Ok(()) => call.await.map_err(Setback::Cloud),
            Err(setback) => Err(setback),
        };
        let now = self.now();
        match outcome {
            Ok(progress) => return self.note(progress).map_err(Setback::Cloud),
            Err(Setback::Cloud(CloudError { uncertain: true, .. })) => {
                self.record.status.intent.iter_mut().for_each(|intent| intent.at = now)
            }
            Err(_) => self.record.status = *before,
        }
        outcome.map(drop)
    }

    /// Notes how the write of the stored intent stands.
    pub(super) fn note(&mut self, progress: Progress) -> Result<(), CloudError> {
        let (now, context) = (self.now(), &self.invocation.context);
        let Some(mut intent) = self.record.status.intent.take() else { return Ok(()) };
        let step = intent.step;
        let id = match progress {
            Progress::Failed(error) => return Err(error),
            Progress::Done(id) => id,
            Progress::Running { operation, wait } => {
                // An operation that has run long is polled less often.
                let wait =
                    wait.max((crate::clock::between(intent.at, now) / 4).min(std::time::Duration::from_secs(30)));
                self.record.status.set(SyncState::Working, format!("waiting for the cloud to {step} it"));
                (self.record.status.intent, self.record.status.due) =
                    (Some(Intent { operation: Some(operation), ..intent }), Some(now + wait));
                return Ok(());
            }
        };
        let mut status = std::mem::take(&mut self.record.status);
        status.writes += 1;
        if step == Step::Create {
            status.settling_until = Some(now + context.settings.settling);
            status.id = id.clone();
        }
        match step {
            // Until the object is read and its id recorded, the intent is the proof that it is ours.
            Step::Create | Step::Adopt if id.is_none() || step == Step::Adopt => {
                (intent.token, intent.operation, intent.at) = (context.entropy.uuid().to_string(), None, now);
                status.intent = Some(intent);
            }
            Step::Update => {
                self.record.in_force().cloud().into_iter().for_each(|spec| spec.remember(Moment::Accepted, &mut status))
            }
            Step::Delete => status.settling_until = None,
            _ => {}
        }
        self.record.status = status;
        match step {
            Step::Create => self.tell(Reason::Created, format!("created {}", id.unwrap_or_default())),
            Step::Adopt => self.tell(Reason::Adopted, "adopted, and marked as ours"),
            Step::Update | Step::Delete => {}
        }
        Ok(())
    }
}
