//! Gardener's rules for one object. The first that it breaks is reported.

use std::time::Duration;

use wildmatch::WildMatch;

use super::finding::{Finding, Trouble};
use super::objects::{Object, ObjectKind};

/// How long a DaemonSet's rollout may take.
const ROLLOUT_DEADLINE: Duration = Duration::from_secs(3600);

const NODE_FAULTS: [&str; 4] = ["DiskPressure", "MemoryPressure", "NetworkUnavailable", "PIDPressure"];

/// How an object came to be judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A check names it, so it must be running.
    Required,
    /// It was only found, so it may be parked at zero replicas.
    Found,
}

type Rule = Result<(), String>;

/// What is amiss with `object`. `nodes_in_flux` nodes are joining or leaving its cluster within their grace, and each
/// explains one pod that a DaemonSet lacks.
pub fn judge(kind: ObjectKind, object: &Object, need: Need, nodes_in_flux: usize) -> Vec<Finding> {
    let name = &object.metadata;
    // A node that comes back under its old name is another node.
    let uid = if kind == ObjectKind::Node { name.uid.as_str() } else { "" };
    let mut findings = Vec::new();
    if let Err(fault) = rule(kind, object, need) {
        let explained =
            kind == ObjectKind::DaemonSet && observed(object).is_ok() && daemon_set(object, nodes_in_flux).is_ok();
        let trouble = if explained { Trouble::Explained } else { Trouble::Failing };
        let mut finding = Finding::new(format!("{kind} {name}{uid}"), trouble, format!("{kind} {name}: {fault}"));
        let refused = || WildMatch::new_case_insensitive("*error during apply of object*is invalid:*").matches(&fault);
        if kind == ObjectKind::ManagedResource && refused() {
            finding.codes.push("ERR_CONFIGURATION_PROBLEM".into());
        }
        findings.push(finding);
    }
    if kind == ObjectKind::DaemonSet && is_rolling(object) {
        let (updated, desired) = (object.status.updated_number_scheduled, object.status.desired_number_scheduled);
        findings.push(Finding::new(
            format!("rollout {} of {name}", name.generation),
            Trouble::Tolerated(ROLLOUT_DEADLINE),
            format!("{kind} {name}: {updated} of {desired} pods are updated after more than an hour"),
        ));
    }
    findings
}

/// The finding for a required object that does not exist.
pub fn missing(kind: ObjectKind, namespace: &str, name: &str) -> Vec<Finding> {
    let subject = format!("{kind} {namespace}/{name}");
    vec![Finding::new(&subject, Trouble::Failing, format!("{subject}: not found"))]
}

/// Whether it is a Deployment or StatefulSet with an explicit `replicas: 0`.
pub fn is_parked(kind: ObjectKind, object: &Object) -> bool {
    matches!(kind, ObjectKind::Deployment | ObjectKind::StatefulSet) && object.spec.replicas == Some(0)
}

/// The first rule that `object` breaks.
pub(super) fn rule(kind: ObjectKind, object: &Object, need: Need) -> Rule {
    if is_parked(kind, object) {
        return holds(need == Need::Found, || "scaled to 0 replicas, and at least 1 is required".into());
    }
    match kind {
        ObjectKind::Node => node(object),
        ObjectKind::Deployment => observed(object).and_then(|()| deployment(object)),
        ObjectKind::MachineDeployment => {
            observed(object).and_then(|()| deployment(object)).and_then(|()| optional(object, "Frozen", "False"))
        }
        ObjectKind::StatefulSet => observed(object).and_then(|()| stateful_set(object)),
        ObjectKind::DaemonSet => observed(object).and_then(|()| daemon_set(object, 0)),
        ObjectKind::ManagedResource => managed_resource(object),
    }
}

fn node(object: &Object) -> Rule {
    mandatory(object, "Ready")?;
    NODE_FAULTS.iter().try_for_each(|fault| optional(object, fault, "False"))
}

fn deployment(object: &Object) -> Rule {
    let (available, wanted) = (object.status.available_replicas, object.spec.replicas.unwrap_or(1));
    mandatory(object, "Available")
        .and_then(|()| optional(object, "Progressing", "True"))
        .and_then(|()| optional(object, "ReplicaFailure", "False"))
        .map_err(|fault| format!("{available} of {wanted} replicas are available, and {fault}"))
}

fn stateful_set(object: &Object) -> Rule {
    let (ready, wanted) = (object.status.ready_replicas, object.spec.replicas.unwrap_or(1));
    holds(ready >= wanted, || format!("{ready} of {wanted} replicas are ready"))
}

/// The rule, with `excused` pods overlooked.
fn daemon_set(object: &Object, excused: usize) -> Rule {
    let (status, excused) = (&object.status, excused as i64);
    let [desired, current, misscheduled, unavailable] = [
        status.desired_number_scheduled,
        status.current_number_scheduled,
        status.number_misscheduled,
        status.number_unavailable,
    ]
    .map(i64::from);
    holds(current + excused >= desired, || format!("{current} of {desired} pods are scheduled"))?;
    holds(misscheduled <= excused, || format!("{misscheduled} pods run where they should not, and 0 may"))?;
    let budget = if is_rolling(object) { budget(object) } else { 0 };
    holds(unavailable - excused <= budget, || {
        format!("{unavailable} of {desired} pods are unavailable, and {budget} may be")
    })
}

fn is_rolling(daemon_set: &Object) -> bool {
    daemon_set.spec.update_strategy.r#type == "RollingUpdate"
        && daemon_set.status.updated_number_scheduled < daemon_set.status.desired_number_scheduled
}

fn budget(daemon_set: &Object) -> i64 {
    let written = &daemon_set.spec.update_strategy.rolling_update.max_unavailable;
    let percent = written.as_str().and_then(|text| text.strip_suffix('%')?.parse::<u16>().ok());
    let share = percent.map(|percent| i64::from(daemon_set.status.desired_number_scheduled) * i64::from(percent) / 100);
    written.as_i64().or(share).unwrap_or(0).max(0)
}

fn managed_resource(object: &Object) -> Rule {
    holds(object.status.observed_generation == object.metadata.generation, || generations(object))?;
    mandatory(object, "ResourcesApplied")?;
    mandatory(object, "ResourcesHealthy")
}

fn observed(object: &Object) -> Rule {
    holds(object.status.observed_generation >= object.metadata.generation, || generations(object))
}

fn generations(object: &Object) -> String {
    let (observed, generation) = (object.status.observed_generation, object.metadata.generation);
    format!("its controller has observed generation {observed}, not {generation}")
}

fn mandatory(object: &Object, r#type: &str) -> Rule {
    holds(object.condition(r#type).is_some(), || format!("the condition {type} is missing"))?;
    optional(object, r#type, "True")
}

fn optional(object: &Object, r#type: &str, wanted: &str) -> Rule {
    object.condition(r#type).map_or(Ok(()), |condition| holds(condition.status == wanted, || condition.to_string()))
}

fn holds(condition: bool, otherwise: impl FnOnce() -> String) -> Rule {
    if condition { Ok(()) } else { Err(otherwise()) }
}

#[cfg(test)]
mod tests {
    use ObjectKind::*;
    use serde_json::{Value, json};

    use super::*;

    fn object(spec: Value, mut status: Value) -> Object {
        status.as_object_mut().unwrap().entry("observedGeneration").or_insert(json!(2));
        let metadata = json!({"name": "x", "namespace": "ns", "generation": 2});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    fn with_conditions(pairs: &str) -> Value {
        let pairs = pairs.split(' ').filter_map(|pair| pair.split_once('='));
        json!({"conditions": pairs.map(|(name, status)| json!({"type": name, "status": status})).collect::<Vec<_>>()})
    }

    /// An empty `fault` means that it passes.
    #[track_caller]
    fn expect(kind: ObjectKind, object: &Object, fault: &str) {
        let found = rule(kind, object, Need::Required).err().unwrap_or_default();
        assert!(found.ends_with(fault) && found.is_empty() == fault.is_empty(), "{kind}: {found:?}, not {fault:?}");
    }

    fn daemons(max_unavailable: Value, [current, updated, misscheduled, unavailable]: [i32; 4]) -> Object {
        object(
            json!({"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": max_unavailable}}}),
            json!({
                "desiredNumberScheduled": 10, "currentNumberScheduled": current, "updatedNumberScheduled": updated,
                "numberMisscheduled": misscheduled, "numberUnavailable": unavailable,
            }),
        )
    }

    #[test]
    fn mandatory_conditions_must_be_true_and_optional_ones_must_match_exactly() {
        for (kind, conditions, fault) in [
            (Deployment, "Available=True", ""),
            (Deployment, "Available=True Progressing=True ReplicaFailure=False Frozen=True", ""),
            (Deployment, "", "0 of 1 replicas are available, and the condition Available is missing"),
            (Deployment, "Progressing=False Available=False", "Available is False"),
            (Deployment, "Available=True Progressing=False", "Progressing is False"),
            (Deployment, "Available=True Progressing=Unknown", "Progressing is Unknown"),
            (Deployment, "Available=True ReplicaFailure=True", "ReplicaFailure is True"),
            (MachineDeployment, "Available=True Frozen=False", ""),
            (MachineDeployment, "Available=False", "Available is False"),
            (MachineDeployment, "Available=True Frozen=True", "Frozen is True"),
            (ManagedResource, "ResourcesApplied=True ResourcesHealthy=True", ""),
            (ManagedResource, "ResourcesHealthy=False ResourcesApplied=False", "ResourcesApplied is False"),
            (ManagedResource, "ResourcesApplied=True", "the condition ResourcesHealthy is missing"),
            (Node, "Ready=True DiskPressure=False OutOfDisk=True", ""),
            (Node, "", "the condition Ready is missing"),
            (Node, "Ready=Unknown", "Ready is Unknown"),
            (Node, "Ready=True DiskPressure=True", "DiskPressure is True"),
            (Node, "Ready=True MemoryPressure=Unknown", "MemoryPressure is Unknown"),
            (Node, "Ready=True NetworkUnavailable=True", "NetworkUnavailable is True"),
            (Node, "Ready=True PIDPressure=True", "PIDPressure is True"),
        ] {
            expect(kind, &object(Value::Null, with_conditions(conditions)), fault);
        }
    }

    #[test]
    fn a_status_of_an_earlier_generation_fails_everything_but_a_node() {
        let mut status = with_conditions("Available=True Ready=True ResourcesApplied=True ResourcesHealthy=True");
        status["observedGeneration"] = json!(1);
        for kind in [Deployment, StatefulSet, DaemonSet, ManagedResource, MachineDeployment] {
            expect(kind, &object(Value::Null, status.clone()), "has observed generation 1, not 2");
        }
        expect(Node, &object(Value::Null, status.clone()), "");
        status["observedGeneration"] = json!(3);
        expect(Deployment, &object(Value::Null, status.clone()), "");
        expect(ManagedResource, &object(Value::Null, status), "has observed generation 3, not 2");
    }

    #[test]
    fn a_stateful_set_needs_its_replicas_ready() {
        for (replicas, ready, fault) in [
            (Some(3), 3, ""),
            (Some(3), 2, "2 of 3 replicas are ready"),
            (None, 1, ""),
            (None, 0, "0 of 1 replicas are ready"),
        ] {
            expect(StatefulSet, &object(json!({"replicas": replicas}), json!({"readyReplicas": ready})), fault);
        }
    }

    #[test]
    fn zero_replicas_fail_only_where_the_workload_is_required() {
        let parked = object(json!({"replicas": 0}), with_conditions("Available=True"));
        for kind in [Deployment, StatefulSet] {
            expect(kind, &parked, "scaled to 0 replicas, and at least 1 is required");
            assert_eq!(judge(kind, &parked, Need::Found, 0), []);
        }
        expect(MachineDeployment, &parked, "");
    }

    #[test]
    fn a_daemon_set_may_spend_its_budget_only_while_it_rolls() {
        for (budget, counts, fault) in [
            (json!(2), [10, 10, 0, 0], ""),
            (json!(2), [9, 10, 0, 0], "9 of 10 pods are scheduled"),
            (json!(2), [10, 10, 1, 0], "1 pods run where they should not, and 0 may"),
            (json!(2), [10, 10, 0, 1], "1 of 10 pods are unavailable, and 0 may be"),
            (json!(2), [10, 5, 0, 2], ""),
            (json!(2), [10, 5, 0, 3], "3 of 10 pods are unavailable, and 2 may be"),
            (json!("29%"), [10, 5, 0, 2], ""),
            (json!("29%"), [10, 5, 0, 3], "and 2 may be"),
            (json!("two"), [10, 5, 0, 1], "and 0 may be"),
            (Value::Null, [10, 5, 0, 1], "and 0 may be"),
        ] {
            expect(DaemonSet, &daemons(budget, counts), fault);
        }
        expect(DaemonSet, &object(Value::Null, json!({})), "");
    }

    #[test]
    fn a_rollout_is_tolerated_for_an_hour_but_on_delete_is_no_rollout() {
        let troubles = |object: &Object| -> Vec<_> {
            judge(DaemonSet, object, Need::Found, 0).iter().map(|finding| finding.trouble).collect()
        };
        let mut rolling = daemons(json!(2), [10, 5, 0, 1]);
        assert_eq!(troubles(&rolling), [Trouble::Tolerated(Duration::from_secs(3600))]);
        rolling.spec.update_strategy.r#type = "OnDelete".into();
        assert_eq!(troubles(&rolling), [Trouble::Failing]);
        rolling.status.number_unavailable = 0;
        assert_eq!(troubles(&rolling), []);
    }

    #[test]
    fn each_node_in_flux_explains_one_missing_daemon() {
        let trouble = |nodes| judge(DaemonSet, &daemons(json!(1), [9, 10, 0, 2]), Need::Found, nodes)[0].trouble;
        assert_eq!([0, 1, 2].map(trouble), [Trouble::Failing, Trouble::Failing, Trouble::Explained]);
    }

    #[test]
    fn an_invalid_object_in_a_managed_resource_is_a_configuration_problem() {
        let message = "error during apply of object \"v1/Service\": Service \"a\" is invalid: port";
        let status = json!({"conditions": [{"type": "ResourcesApplied", "status": "False", "message": message}]});
        let findings = judge(ManagedResource, &object(Value::Null, status), Need::Required, 0);
        assert_eq!(findings[0].codes, ["ERR_CONFIGURATION_PROBLEM"]);
        assert_eq!(findings[0].message, format!("ManagedResource ns/x: ResourcesApplied is False ({message})"));
    }
}
