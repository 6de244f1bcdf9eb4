//! One resource's plan, as a person is shown it.

use serde::Serialize;
use serde_json::{Value, json};

use super::Policies;
use crate::engine::{Action, Plan};
use crate::kinds::fields::{FieldChange, differences};
use crate::model::{Kind, Record, ResourceId, Step, SyncState};

/// The parts of a manifest that no cloud has, and that go on mattering after the apply.
const OWN_FIELDS: [&str; 7] = ["metadata", "lifecycle", "paused", "protected", "shared", "healthRef", "updatePolicy"];

/// What would happen to one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Which.
    pub id: ResourceId,
    /// What.
    pub action: ChangeAction,
    /// Field by field.
    pub fields: Vec<FieldChange>,
    /// Whether the cluster would roll.
    pub rolls: bool,
    /// Why it rolls, waits, is blocked or has failed.
    pub note: Option<String>,
}

/// The sorts of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChangeAction {
    /// It would be made.
    Create,
    /// An existing object would come under management.
    Adopt,
    /// It would be changed.
    Update,
    /// Something else must change first.
    Blocked,
    /// It differs, and its lifecycle says only to warn.
    Drifted,
    /// It could not be read, fails validation, or is parked.
    Failed,
}

/// What the user should know of a resource, though it changes nothing.
pub(super) fn warning(
    before: Option<&Record>,
    record: &Record,
    plan: Option<&Plan>,
    policies: &Policies,
) -> Option<String> {
    let policy_of = |record: &Record| Some(policies.selecting(&record.labels).next()?.0.clone());
    let left =
        before.filter(|_| record.id.kind == Kind::OceanCluster && policy_of(record).is_none()).and_then(policy_of);
    if let Some(policy) = left {
        return Some(format!(
            "its labels take it out of RolloutPolicy/{policy}, so its changes no longer wait their turn"
        ));
    }
    match &plan?.action {
        _ if record.is_paused() => Some("it is paused, so the cloud is neither read nor changed".to_owned()),
        Action::Report(SyncState::Ready, message) => Some(message.clone()),
        _ => None,
    }
}

/// What to show for a resource that is `after` once applied. `edited` says that its manifest changes the record.
pub(super) fn change(before: Option<&Record>, after: &Record, edited: bool, plan: Option<Plan>) -> Option<Change> {
    let Plan { action, mut fields, roll, object, .. } = plan.unwrap_or_else(|| Action::Keep.into());
    let (action, note) = match action {
        Action::Write(Step::Create) | Action::Settle(_) => (ChangeAction::Create, None),
        Action::Write(Step::Adopt) => (ChangeAction::Adopt, object.map(|object| format!("takes over {}", object.id))),
        Action::Write(_) => (ChangeAction::Update, roll.as_ref().map(|roll| roll.reason.clone())),
        Action::Outwait => (ChangeAction::Create, Some("once the cloud has finished deleting it".to_owned())),
        Action::Report(SyncState::Blocked, why) => (ChangeAction::Blocked, Some(why)),
        Action::Report(SyncState::Drifted, why) => (ChangeAction::Drifted, Some(why)),
        Action::Report(SyncState::Failed, why) | Action::Park(why) => (ChangeAction::Failed, Some(why)),
        Action::Unseen(error) => (ChangeAction::Failed, Some(error.message)),
        Action::Rest if !after.is_paused() => (ChangeAction::Failed, Some(after.status.message.clone())),
        _ if !edited => return None,
        // Only the record changes.
        _ => {
            let action = if before.is_some() { ChangeAction::Update } else { ChangeAction::Create };
            let fields = differences(&before.map(declaration).unwrap_or_default(), &declaration(after));
            let note = after.spec.cloud().map(|_| "only in Fleetward's state; nothing changes in the cloud".to_owned());
            return (!fields.is_empty()).then(|| Change { id: after.id.clone(), action, fields, rolls: false, note });
        }
    };
    if let Some(before) = before.filter(|_| edited) {
        let declared = differences(&declaration(before), &declaration(after));
        fields.extend(declared.into_iter().filter(|field| OWN_FIELDS.contains(&field.root())));
    }
    Some(Change { id: after.id.clone(), action, fields, rolls: roll.is_some(), note })
}

/// A record's spec, with its labels beside the fields.
fn declaration(record: &Record) -> Value {
    let mut declared = record.spec.to_value();
    if !record.labels.is_empty() {
        declared["metadata"] = json!({"labels": record.labels});
    }
    declared
}
