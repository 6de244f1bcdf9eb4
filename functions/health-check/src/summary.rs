//! The judgement of a seed or garden as a whole: that of its worst shoot.

use fleetward_shared::health::conditions::{abridge, condition};
use fleetward_shared::health::stored::Judgement;
use fleetward_shared::model::{Condition, ConditionStatus, Health};
use jiff::Timestamp;

use crate::kubernetes::Fault;

const SHOOTS_HEALTHY: &str = "ShootsHealthy";

/// The judgement of a seed or garden whose shoots could not be listed.
pub fn blind(fault: &Fault, now: Timestamp) -> Judgement {
    Judgement { blind: true, ..Judgement::of(vec![condition(SHOOTS_HEALTHY, Health::Unknown, fault.to_string(), now)]) }
}

/// Sums up `shoots`, or says `if_none`. `refusals` are the writes to the cluster that failed, which are no fault of
/// the shoots and leave the word alone.
pub fn of(mut shoots: Vec<(&str, &Judgement)>, if_none: &str, mut refusals: Vec<String>, now: Timestamp) -> Judgement {
    shoots.sort_by_key(|(name, shoot)| (std::cmp::Reverse(shoot.health), *name));
    let amiss = shoots.iter().filter(|(_, shoot)| shoot.health != Health::Healthy);
    let amiss: Vec<_> = amiss.map(|(name, shoot)| format!("{name} is {}", shoot.health)).collect();
    let counts = format!("{} of {} shoots are healthy", shoots.len() - amiss.len(), shoots.len());
    let (health, message) = match shoots.first() {
        None => (Health::Unknown, if_none.to_owned()),
        Some(_) if amiss.is_empty() => (Health::Healthy, counts),
        Some((_, worst)) => (worst.health, format!("{counts}: {}", abridge(&amiss))),
    };
    let mut judgement = Judgement::of(vec![condition(SHOOTS_HEALTHY, health, message, now)]);
    judgement.presumed = health == Health::Healthy && shoots.iter().all(|(_, shoot)| shoot.presumed);
    refusals.sort();
    if let Some(first) = refusals.first() {
        judgement.message += "; writing back failed";
        judgement.conditions.push(Condition::new("WrittenBack", ConditionStatus::False, "WriteFailed", first, now));
    }
    judgement
}
