//! The planner: from a record and what was observed to the next thing to do. It makes no call and reads no clock.
//! `fleetward plan`, the drift scan and the functions all use it.

use std::time::Duration;

use jiff::Timestamp;

use super::observe::{Observed, observable};
use crate::cloud::{Class, CloudError};
use crate::kinds::fields::FieldChange;
use crate::kinds::ocean::RollRequest;
use crate::kinds::{CloudSpec, Object};
use crate::model::{Lifecycle, Record, Status, Step, SyncState};

/// After this many accepted writes, an object that still differs never will match.
const MAX_WRITES: u32 = 4;

/// The next thing to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The object matches the spec.
    Keep,
    /// Write to the cloud.
    Write(Step),
    /// The object is missing, but a create may not be sent before this time, because an earlier one may yet show.
    Settle(Timestamp),
    /// The cloud is deleting the object; look again.
    Outwait,
    /// Write nothing, and say this.
    Report(SyncState, String),
    /// Write nothing until the spec changes or the user retries, and say this.
    Park(String),
    /// Leave the status as it is.
    Rest,
    /// Refuse the deletion, and go on managing the resource.
    Refuse(String),
    /// Remove the record.
    Forget,
    /// The object could not be read.
    Unseen(CloudError),
}

/// What to do about one resource, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan<'a> {
    /// What to do.
    pub action: Action,
    /// The object that the spec means.
    pub object: Option<&'a Object>,
    /// Whether it is proved to be ours.
    pub ours: bool,
    /// Where it differs, or what a create sets.
    pub fields: Vec<FieldChange>,
    /// The roll that the update owes.
    pub roll: Option<RollRequest>,
}

impl From<Action> for Plan<'_> {
    fn from(action: Action) -> Self {
        Self { action, object: None, ours: false, fields: Vec::new(), roll: None }
    }
}

/// Plans `record` for the state whose id is `owner`.
pub fn plan<'a>(record: &Record, observed: &'a Observed, owner: &str, settling: Duration) -> Plan<'a> {
    let status = &record.status;
    let Some(spec) = observable(record) else {
        return Plan::from(match (status.deleting, record.is_paused()) {
            (true, paused) if status.orphaning || !paused => Action::Forget,
            (_, true) => Action::Rest,
            _ => Action::Report(SyncState::Ready, "not looked at: its lifecycle is Ignore".to_owned()),
        });
    };
    let lenient = spec.controls().lifecycle == Lifecycle::WarnIfInsufficientAccess && !status.deleting;
    let object = match observed.objects.as_ref().map(|objects| spec.choose(status, objects)) {
        Ok(Ok(object)) => object,
        // None of them is ours, or it would have been chosen.
        Ok(Err(_)) if status.deleting => None,
        Ok(Err(doubt)) => return Action::Report(SyncState::Blocked, doubt).into(),
        Err(error) if lenient && error.class == Class::Denied => {
            return Action::Report(SyncState::Ready, "not checked: reading it is denied".to_owned()).into();
        }
        Err(error) => return Action::Unseen(error.clone()).into(),
    };
    let ours = object.is_some_and(|object| is_ours(spec, status, object, owner));
    let fields = object.map_or_else(|| spec.settings(), |object| spec.diff(object, status));
    // A create whose outcome is unknown may yet show, and so may an object that was made a moment ago.
    let unsure = status.intent.as_ref().filter(|intent| intent.step == Step::Create && !spec.create_is_idempotent());
    let unsettled =
        unsure.map(|intent| intent.at + settling).max(status.settling_until).filter(|until| observed.at < *until);
    let action = match object {
        Some(object) if object.going && (ours || !status.deleting) => Action::Outwait,
        _ if status.deleting => deletion(spec, status, object, ours, owner, unsettled),
        _ if !spec.controls().lifecycle.writes() => observation(spec, object, &fields),
        None if spec.is_shared() => Action::Report(
            SyncState::Blocked,
            format!("{} is shared and does not exist; its owner must create it", spec.address()),
        ),
        None => unsettled.map_or(Action::Write(Step::Create), Action::Settle),
        Some(object) => convergence(spec, status, object, ours, owner, &fields),
    };
    let action = match action {
        Action::Write(_) if status.parked => Action::Rest,
        Action::Write(Step::Create | Step::Adopt | Step::Update)
            if !status.deleting
                && let Some(why) = spec.contradiction(object) =>
        {
            Action::Report(SyncState::Failed, why)
        }
        Action::Write(step) if status.writes >= MAX_WRITES && step != Step::Delete => Action::Park(match step {
            Step::Update => format!("{} did not stick after {MAX_WRITES} accepted writes", FieldChange::list(&fields)),
            _ => format!("the {step} was accepted {MAX_WRITES} times and never showed"),
        }),
        action => action,
    };
    let roll = (action == Action::Write(Step::Update)).then(|| spec.roll_after(&fields, status)).flatten();
    Plan { action, object, ours, fields, roll }
}

/// Proof of ownership: the marker, where the cloud has room for one, and the recorded id or the intent that made it.
fn is_ours(spec: &dyn CloudSpec, status: &Status, object: &Object, owner: &str) -> bool {
    let intended = status.intent.as_ref().is_some_and(|intent| match intent.step {
        Step::Create => spec.was_made_by(&intent.token, object),
        Step::Adopt => true,
        Step::Update | Step::Delete => false,
    });
    let marked = !spec.is_marked() || object.owner.as_deref() == Some(owner);
    marked && (intended || status.id.as_ref() == Some(&object.id))
}

fn convergence(
    spec: &dyn CloudSpec,
    status: &Status,
    object: &Object,
    ours: bool,
    owner: &str,
    fields: &[FieldChange],
) -> Action {
    let adopting = !ours && !spec.is_shared();
    let obstacle = adopting.then(|| bar_to_adoption(spec, status, object, owner)).flatten();
    match obstacle.or_else(|| spec.objection(fields)) {
        Some(obstacle) => Action::Report(SyncState::Blocked, obstacle),
        None if adopting => Action::Write(Step::Adopt),
        None if fields.is_empty() => Action::Keep,
        None => Action::Write(Step::Update),
    }
}

fn bar_to_adoption(spec: &dyn CloudSpec, status: &Status, object: &Object, owner: &str) -> Option<String> {
    let (controls, address) = (spec.controls(), spec.address());
    match object.owner.as_deref().filter(|other| *other != owner) {
        Some(other) if controls.adopt && controls.adopt_from.as_deref() == Some(other) => None,
        Some(other) => Some(format!(
            "{address} already exists and belongs to another Fleetward state; to take it from that one, \
             set adopt: true and adoptFrom: \"{other}\""
        )),
        None if controls.adopt => None,
        None if status.id.is_some() => Some(format!(
            "{address} was replaced or has lost its marker, so it may not be ours; set adopt: true to manage it"
        )),
        None => Some(format!("{address} already exists and is not ours; set adopt: true to manage it")),
    }
}

/// The two lifecycles that only look.
fn observation(spec: &dyn CloudSpec, object: Option<&Object>, fields: &[FieldChange]) -> Action {
    let finding = match object {
        None => format!("{} does not exist", spec.address()),
        Some(_) if fields.is_empty() => return Action::Keep,
        Some(_) => FieldChange::findings(fields),
    };
    let strict = spec.controls().lifecycle == Lifecycle::ExistsAndValidates;
    Action::Report(if strict { SyncState::Failed } else { SyncState::Drifted }, finding)
}

fn deletion(
    spec: &dyn CloudSpec,
    status: &Status,
    object: Option<&Object>,
    ours: bool,
    owner: &str,
    unsettled: Option<Timestamp>,
) -> Action {
    let intends = |step| status.intent.as_ref().is_some_and(|intent| intent.step == step);
    match (object, unsettled) {
        (Some(_), _) if ours => Action::Write(Step::Delete),
        // The marker may yet land, on an object that nothing would manage, so the adoption is seen through first.
        (Some(object), _) if intends(Step::Adopt) && bar_to_adoption(spec, status, object, owner).is_none() => {
            Action::Write(Step::Adopt)
        }
        (Some(object), _) if status.id.as_ref() == Some(&object.id) => Action::Refuse(format!(
            "{} no longer has our marker, so it may not be ours; `fleetward delete --orphan` forgets it",
            spec.address()
        )),
        (_, Some(until)) => Action::Settle(until),
        // Repeating the create is the one way to learn whether it is still running, and would leave an orphan.
        (None, None) if intends(Step::Create) && spec.create_is_idempotent() => Action::Write(Step::Create),
        _ => Action::Forget,
    }
}

impl Plan<'_> {
    /// Notes in `status` what the plan found out, and concludes if there is nothing to write. Returns the status that
    /// a turn would store, which is how a scan knows that no turn is needed.
    pub fn record(&self, spec: &dyn CloudSpec, status: &mut Status) {
        if let Some(object) =
            self.object.filter(|_| self.ours || spec.is_shared() || !spec.controls().lifecycle.writes())
        {
            status.outputs = object.outputs.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect();
            if self.ours {
                status.id = Some(object.id.clone());
                status.intent.take_if(|intent| matches!(intent.step, Step::Create | Step::Adopt));
                status.settling_until.take_if(|_| !spec.reads_are_late());
            } else {
                status.outputs.insert("id".to_owned(), object.id.clone());
            }
        }
        match &self.action {
            Action::Keep => {
                status.set(SyncState::Ready, "");
                (status.changed, status.parked, status.writes) = (false, false, 0);
                status.intent.take_if(|intent| intent.step != Step::Create);
                spec.remember(crate::kinds::Moment::Matched, status);
            }
            Action::Report(state, message) => status.set(*state, message),
            Action::Park(message) => {
                status.set(SyncState::Failed, format!("{message}; change the spec, or run `fleetward retry`"));
                status.parked = true;
            }
            _ => return,
        }
        status.failures = 0;
    }
}
