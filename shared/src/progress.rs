//! Whether there is anything left to wait for.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::kinds::ocean::{Obstacle, Waiting};
use crate::model::{Health, Kind, Name, Phase, Record, ResourceId};
use crate::{Context, Result, records};

/// A soak or a closed window that ends within this is simply waited out.
const SHORT_WAIT: Duration = Duration::from_secs(60);

/// What will become of a resource if nobody does anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// Workers are at it.
    Busy,
    /// It is as it should be, or gone.
    Settled,
    /// It failed, or something that a person must mend is in the way.
    NeedsPerson,
    /// It waits for a soak or a window, until about this time.
    Later(Timestamp),
}

/// Where one resource stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    /// Which.
    pub id: ResourceId,
    /// Its phase; none once it is gone.
    pub phase: Option<Phase>,
    /// Why.
    pub message: String,
    /// Why its last deletion was refused.
    pub refusal: Option<String>,
    /// What is to come.
    pub outlook: Outlook,
}

/// Where each of `ids` stands, in order.
pub async fn standings(context: &Context, ids: &[ResourceId]) -> Result<Vec<Standing>> {
    let stored = records::get_each(context, ids).await?.into_iter().collect::<Result<Vec<_>>>()?;
    let found = || stored.iter().flatten().map(|stored| &stored.value);
    let mut policies = BTreeMap::<Name, Record>::new();
    if found().any(|record| record.rollout.is_some()) {
        let listed = records::list(context, &[Kind::RolloutPolicy]).await?;
        policies.extend(listed.into_iter().map(|policy| (policy.value.id.name.clone(), policy.value)));
    }
    let judged: Vec<_> = found().filter(|record| Kind::HEALTH.contains(&record.id.kind)).collect();
    let mut verdicts =
        if judged.is_empty() { Vec::new() } else { crate::health::verdicts(context, &judged).await? }.into_iter();
    let now = context.clock.now();
    let standing = |(id, stored): (&ResourceId, &Option<crate::store::Versioned<Record>>)| {
        let Some(record) = stored.as_ref().map(|stored| &stored.value) else {
            return Standing {
                id: id.clone(),
                phase: None,
                message: String::new(),
                refusal: None,
                outlook: Outlook::Settled,
            };
        };
        let (mut phase, mut message) = record.phase();
        let mut outlook = own_outlook(record, phase, now);
        if let Some(verdict) = Kind::HEALTH.contains(&id.kind).then(|| verdicts.next()).flatten() {
            (phase, outlook, message) = match verdict.checked {
                Some(_) if verdict.health == Health::Healthy => {
                    (Phase::Ready, Outlook::Settled, verdict.health.to_string())
                }
                Some(_) => (Phase::Ready, Outlook::Settled, format!("{}: {}", verdict.health, verdict.message)),
                None => (Phase::Pending, Outlook::Busy, "waiting for its first verdict".to_owned()),
            };
        }
        // A cluster in a rollout is not done, or free to go, until its policy says so.
        let policy = record.rollout.as_ref().and_then(|name| policies.get(name));
        if let Some(policy) = policy.filter(|_| outlook == Outlook::Settled && phase != Phase::Paused) {
            let (policy_phase, why) = policy.phase();
            outlook = match own_outlook(policy, policy_phase, now) {
                _ if record.is_waiting_to_roll_back() && policy_phase != Phase::Paused => Outlook::Busy,
                Outlook::Settled if policy_phase == Phase::Paused => Outlook::NeedsPerson,
                Outlook::Settled => Outlook::Busy,
                outlook => outlook,
            };
            if outlook != Outlook::Busy {
                message = format!("{}: {why}", policy.id);
            }
        }
        // A failed roll has not had its whole effect until the policy has seen it, and halted.
        let unseen = |policy: &Record| own_outlook(policy, policy.phase().0, now) == Outlook::Busy;
        if record.released.is_none() && record.status.roll.failure().is_some() && policy.is_some_and(unseen) {
            outlook = Outlook::Busy;
        }
        let refusal = record.status.refusal.clone().filter(|_| !record.is_deleting());
        Standing { id: id.clone(), phase: Some(phase), message, refusal, outlook }
    };
    Ok(ids.iter().zip(&stored).map(standing).collect())
}

/// The outlook of `record`, leaving aside the rollout that it is in.
fn own_outlook(record: &Record, phase: Phase, now: Timestamp) -> Outlook {
    let status = &record.status;
    let until = match status.roll.waiting {
        Some(Waiting { on: Obstacle::Window(opens), .. }) => Some(opens),
        _ => status.rollout.waiting_until,
    };
    match (phase, until) {
        _ if record.next_turn().is_some_and(|(due, _)| due <= now) => Outlook::Busy,
        (Phase::Blocked | Phase::Failed, _) => Outlook::NeedsPerson,
        (Phase::Ready | Phase::Drifted | Phase::Paused, _) => Outlook::Settled,
        (_, Some(until)) if until > now + SHORT_WAIT => Outlook::Later(until),
        _ if record.next_turn().is_none() && record.released.is_some() => Outlook::Settled,
        _ => Outlook::Busy,
    }
}
