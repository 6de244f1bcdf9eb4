//! Gardener's nodes checker: a shoot's nodes against the machines that should back them.

use std::time::Duration;

use super::conditions::abridge;
use super::finding::{Finding, Trouble};
use super::objects::{Object, ObjectKind};
use super::rules::{self, Need};

const SCALE_UP: Trouble = Trouble::Changing(Duration::from_secs(5 * 60));
const SCALE_DOWN: Trouble = Trouble::Changing(Duration::from_secs(15 * 60));

/// A shoot's managed nodes, and the MachineDeployments that ask for them.
pub struct Pool<'a> {
    deployments: &'a [Object],
    nodes: Vec<&'a Object>,
    desired: usize,
    ready: usize,
}

/// The first step, which needs no access to the shoot: machines that the cloud would not make or remove.
pub fn failed(deployments: &[Object]) -> Option<Finding> {
    let failures = deployments.iter().flat_map(|deployment| &deployment.status.failed_machines);
    let mut failures: Vec<_> = failures
        .map(|machine| format!("Machine {} failed: {}", machine.name, machine.last_operation.description))
        .collect();
    failures.sort();
    (!failures.is_empty()).then(|| found(Trouble::Failing, "MachineDeploymentHasFailedMachines", abridge(&failures)))
}

impl<'a> Pool<'a> {
    /// Counts `nodes`, less those that no machine controller manages.
    pub fn new(deployments: &'a [Object], nodes: &'a [Object]) -> Self {
        let nodes: Vec<_> = nodes.iter().filter(|node| node.metadata.annotations.not_managed != "1").collect();
        let staying = deployments.iter().filter(|deployment| deployment.metadata.deletion_timestamp.is_none());
        let desired = staying.map(|deployment| deployment.spec.replicas.unwrap_or(0).max(0) as usize).sum();
        let ready = nodes.iter().filter(|node| node.is("Ready") && !node.spec.unschedulable).count();
        Self { deployments, nodes, desired, ready }
    }

    /// Whether [`Pool::judge`] will read the Machines.
    pub fn needs_machines(&self) -> bool {
        self.ready != self.desired || self.nodes.len() != self.desired
    }

    /// The steps after [`failed`]; the first that matches decides.
    pub fn judge(&self, machines: &[Object]) -> Vec<Finding> {
        let unavailable =
            |deployment: &Object| deployment.condition("Available").is_some() && !deployment.is("Available");
        if self.ready != self.desired && self.deployments.iter().any(unavailable) {
            return vec![self.scaling_up(machines)];
        }
        for deployment in self.deployments {
            if let Some(fault) = rules::judge(ObjectKind::MachineDeployment, deployment, Need::Found, 0).pop() {
                return vec![found(Trouble::Failing, "MachineDeploymentUnhealthy", fault.message)];
            }
        }
        if self.nodes.len() != self.desired {
            return vec![self.scaling_down(machines)];
        }
        // Gardener passes a node that is not ready as long as the counts agree.
        let not_ready = |node: &Object| {
            let trouble = if machine_of(node, machines).is_some_and(is_pending) { SCALE_UP } else { Trouble::Failing };
            let fault = rules::judge(ObjectKind::Node, node, Need::Found, 0).pop()?;
            Some(Finding::new(fault.subject, trouble, format!("NodeNotReady: {}", fault.message)))
        };
        self.not_ready().filter_map(not_ready).collect()
    }

    fn scaling_up(&self, machines: &[Object]) -> Finding {
        let (count, desired) = (machines.len(), self.desired);
        if count < desired {
            return found(Trouble::Failing, "MissingMachines", format!("{count} of {desired} machines exist"));
        }
        let at_work = |machine: &&Object| is_pending(machine) || matches!(phase(machine), "Running" | "Available");
        if let Some(machine) = machines.iter().find(|machine| !at_work(machine)) {
            let message = format!("Machine {} is {}", machine.metadata.name, phase(machine));
            return found(Trouble::Failing, "ErroneousMachines", message);
        }
        match machines.iter().filter(|machine| is_pending(machine)).count() {
            0 => found(Trouble::Failing, "MissingNodes", self.readiness()),
            pending => found(SCALE_UP, "PendingMachines", format!("{pending} pending, and {}", self.readiness())),
        }
    }

    fn scaling_down(&self, machines: &[Object]) -> Finding {
        let cordoned: Vec<_> = self.nodes.iter().filter(|node| node.spec.unschedulable).collect();
        for node in &cordoned {
            let (reason, fault) = match machine_of(node, machines) {
                None => ("MachineNotFound", "has no Machine"),
                Some(machine) if machine.metadata.deletion_timestamp.is_some() => continue,
                Some(_) => ("NodeUnexpectedlyCordoned", "its Machine is not being deleted"),
            };
            return found(Trouble::Failing, reason, format!("Node {} is cordoned, and {fault}", node.metadata.name));
        }
        let (staying, desired) = (self.nodes.len() - cordoned.len(), self.desired);
        if staying < desired {
            // Gardener says `TooManyNodes` here, although this is how a small scale-up looks.
            let remaining: Vec<_> =
                machines.iter().filter(|machine| machine.metadata.deletion_timestamp.is_none()).cloned().collect();
            self.scaling_up(&remaining)
        } else if staying == desired {
            found(SCALE_DOWN, "DrainingMachines", format!("{} draining, and {}", cordoned.len(), self.readiness()))
        } else if self.not_ready().next().is_some() {
            found(Trouble::Failing, "NodeNotReady", self.readiness())
        } else {
            found(Trouble::Failing, "TooManyNodes", format!("{staying} nodes are registered, and {desired} are wanted"))
        }
    }

    fn not_ready(&self) -> impl Iterator<Item = &'a Object> + '_ {
        self.nodes.iter().copied().filter(|node| !node.is("Ready") && !node.spec.unschedulable)
    }

    fn readiness(&self) -> String {
        let counts = format!("{} of {} nodes are ready", self.ready, self.desired);
        let nodes = self.not_ready().map(|node| format!("Node {} is not ready", node.metadata.name));
        abridge(&[counts].into_iter().chain(nodes).collect::<Vec<_>>())
    }
}

/// One subject for every step, so that a scale-up that goes from reason to reason keeps its timer.
fn found(trouble: Trouble, reason: &str, message: String) -> Finding {
    Finding::new("machines", trouble, format!("{reason}: {message}"))
}

fn machine_of<'a>(node: &Object, machines: &'a [Object]) -> Option<&'a Object> {
    machines.iter().find(|machine| machine.metadata.labels.node == node.metadata.name)
}

fn phase(machine: &Object) -> &str {
    &machine.status.current_status.phase
}

fn is_pending(machine: &Object) -> bool {
    matches!(phase(machine), "Pending" | "")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(value: Value) -> Object {
        serde_json::from_value(value).unwrap()
    }

    fn deployment(replicas: i32, available: &str) -> Object {
        read(
            json!({"spec": {"replicas": replicas}, "status": {"conditions": [{"type": "Available", "status": available}]}}),
        )
    }

    /// One letter a node: ready, not ready, cordoned, unmanaged.
    fn nodes(letters: &str) -> Vec<Object> {
        let node = |(place, letter)| {
            read(json!({
                "metadata": {
                    "name": format!("n{place}"),
                    "annotations": {"node.machine.sapcloud.io/not-managed-by-mcm": if letter == 'u' { "1" } else { "0" }},
                },
                "spec": {"unschedulable": letter == 'c'},
                "status": {"conditions": [{"type": "Ready", "status": if "rc".contains(letter) { "True" } else { "False" }}]},
            }))
        };
        letters.chars().enumerate().map(node).collect()
    }

    /// One letter a machine, each behind the node in its place.
    fn machines(letters: &str) -> Vec<Object> {
        let machine = |(place, letter)| {
            let phases =
                [('R', "Running"), ('A', "Available"), ('P', "Pending"), ('F', "Failed"), ('T', "Terminating")];
            read(json!({
                "metadata": {
                    "name": format!("m{place}"),
                    "labels": {"node": format!("n{place}")},
                    "deletionTimestamp": (letter == 'T').then_some("2026-01-01T00:00:00Z"),
                },
                "status": {"currentStatus": {"phase": phases.iter().find(|phase| phase.0 == letter).map(|phase| phase.1)}},
            }))
        };
        letters.chars().enumerate().map(machine).collect()
    }

    #[test]
    fn a_pool_of_two_follows_the_scaling_table() {
        let failing = Trouble::Failing;
        let (up, down) = (Trouble::Changing(Duration::from_secs(300)), Trouble::Changing(Duration::from_secs(900)));
        for (available, have, backing, expected) in [
            ("False", "r", "R", Some((failing, "MissingMachines: 1 of 2 machines exist"))),
            ("False", "r", "RF", Some((failing, "ErroneousMachines: Machine m1 is Failed"))),
            ("False", "rn", "RA", Some((failing, "MissingNodes: 1 of 2 nodes are ready; Node n1 is not ready"))),
            ("False", "r", "RP", Some((up, "PendingMachines: 1 pending, and 1 of 2 nodes are ready"))),
            ("Unknown", "r", "R_", Some((up, "PendingMachines"))),
            ("False", "rr", "", Some((failing, "MachineDeploymentUnhealthy"))),
            ("True", "rrc", "RR", Some((failing, "MachineNotFound: Node n2 is cordoned"))),
            ("True", "rrc", "RRR", Some((failing, "NodeUnexpectedlyCordoned: Node n2"))),
            ("True", "rrr", "RRR", Some((failing, "TooManyNodes: 3 nodes are registered, and 2 are wanted"))),
            ("True", "rrc", "RRT", Some((down, "DrainingMachines: 1 draining"))),
            ("True", "rr", "", None),
            ("True", "rc", "RR", None),
            // Where Gardener says `TooManyNodes`, or nothing.
            ("True", "r", "RP", Some((up, "PendingMachines"))),
            ("True", "rrn", "RRR", Some((failing, "NodeNotReady: 2 of 2 nodes are ready; Node n2 is not ready"))),
            ("True", "rn", "RR", Some((failing, "NodeNotReady: Node n1: Ready is False"))),
            ("True", "rn", "RP", Some((up, "NodeNotReady: Node n1"))),
            ("True", "rru", "", None),
        ] {
            let (deployments, nodes) = ([deployment(2, available)], nodes(have));
            let pool = Pool::new(&deployments, &nodes);
            assert_eq!(pool.needs_machines(), !backing.is_empty(), "{have}");
            match (&pool.judge(&machines(backing))[..], expected) {
                ([], None) => {}
                ([finding], Some((trouble, text)))
                    if finding.trouble == trouble && finding.message.starts_with(text) => {}
                (findings, _) => panic!("{available} {have} {backing}: {findings:?}"),
            }
        }
    }

    #[test]
    fn a_machine_deployment_that_is_being_deleted_asks_for_nothing() {
        let mut leaving = deployment(5, "True");
        leaving.metadata.deletion_timestamp = Some("2026-01-01T00:00:00Z".into());
        assert_eq!(Pool::new(&[deployment(1, "True"), leaving], &nodes("r")).judge(&[]), []);
    }

    #[test]
    fn failed_machines_are_reported_in_the_clouds_words() {
        let machine = json!({"name": "m0", "lastOperation": {"description": "SkuNotAvailable"}});
        let finding = failed(&[read(json!({"status": {"failedMachines": [machine]}}))]).unwrap();
        assert_eq!(finding.message, "MachineDeploymentHasFailedMachines: Machine m0 failed: SkuNotAvailable");
        assert_eq!(failed(&[deployment(1, "False")]), None);
    }
}
