//! What Gardener makes of a Shoot or a Seed: its status word, its labels, and whether it is ignored, failed or a seed.
//! The keys of 2019 (`garden.sapcloud.io`) are read beside today's (`gardener.cloud`).

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use serde_with::{As, DefaultOnNull};

use super::conditions::{self, abridge};
use super::objects::{Operation, Reported, api_structs};
use super::stored::{Judgement, Note};
use super::table::SeedCheck;
use crate::model::{Condition, ConditionStatus, Health};

/// The API versions of Shoots and Seeds, today's first.
pub const API_VERSIONS: [&str; 2] = ["core.gardener.cloud/v1beta1", "garden.sapcloud.io/v1beta1"];

/// Gardener's own namespace, the only one whose Shoots can be seeds.
pub const GARDEN_NAMESPACE: &str = "garden";

const STATUS_LABEL: &str = "shoot.gardener.cloud/status";
const UNHEALTHY_LABEL: &str = "shoot.garden.sapcloud.io/unhealthy";

/// More conditions than this are judged but not stored.
const MAX_CONDITIONS: usize = 20;

api_structs! {
    /// A Shoot, or a Seed.
    pub struct Shoot {
        pub metadata: ShootMetadata,
        pub spec: ShootSpec,
        pub status: ShootStatus,
    }

    /// Its names and marks.
    pub struct ShootMetadata {
        pub name: String,
        pub namespace: String,
        pub resource_version: String,
        pub generation: i64,
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
        pub owner_references: Vec<Owner>,
    }

    /// What made it.
    pub struct Owner {
        pub api_version: String,
        pub kind: String,
    }

    /// What is asked of it.
    pub struct ShootSpec {
        pub hibernation: Hibernation,
        pub kubernetes: Kubernetes,
        pub networking: Networking,
    }

    /// Whether it should sleep.
    pub struct Hibernation {
        pub enabled: bool,
    }

    /// Any JSON is taken, so that a bad version spoils only the checks that need it.
    pub struct Kubernetes {
        pub version: Value,
    }

    /// Its IP families.
    pub struct Networking {
        pub ip_families: Vec<String>,
    }

    /// What Gardener reports.
    pub struct ShootStatus {
        pub observed_generation: i64,
        pub hibernated: bool,
        pub conditions: Vec<Reported>,
        pub last_operation: Option<Operation>,
        pub last_error: Option<Operation>,
        pub last_errors: Vec<Operation>,
    }
}

impl Shoot {
    /// The status word and its cause, given the word of its conditions.
    pub fn word(&self, conditions: (Health, String)) -> (Health, String) {
        let Some(Operation { r#type, state, description }) = &self.status.last_operation else {
            return (Health::Healthy, "no operation yet".into());
        };
        let operation = format!("{type} is {state}");
        let errors = self.status.last_errors.iter().chain(&self.status.last_error);
        let errors: Vec<_> = errors.map(|error| &error.description).collect();
        let by_errors = match errors.is_empty() {
            true => (Health::Healthy, operation.clone()),
            false => (Health::Unhealthy, format!("{operation}, after errors: {}", abridge(&errors))),
        };
        match state.as_str() {
            _ if self.is_coming_or_going() => by_errors,
            "Processing" if by_errors.0 > conditions.0 => by_errors,
            "Processing" | "Succeeded" => conditions,
            _ if description.is_empty() => (Health::Unhealthy, operation),
            _ => (Health::Unhealthy, format!("{operation}: {}", abridge(&[description]))),
        }
    }

    /// A Shoot in a garden, judged by its own status.
    pub fn judge(&self, now: Timestamp) -> Judgement {
        let mut conditions = self.conditions(now);
        let by_conditions = match conditions.is_empty() {
            true => (Health::Healthy, "no conditions yet".into()),
            false => conditions::word(&conditions),
        };
        let (health, message) = self.word(by_conditions);
        let hibernated = self.spec.hibernation.enabled || self.status.hibernated;
        let unexamined = self.status.last_operation.is_none() || self.is_coming_or_going() || conditions.is_empty();
        let failed = self.status.last_operation.as_ref().is_some_and(|operation| operation.state == "Failed")
            && self.metadata.generation == self.status.observed_generation;
        let notes = [(Note::Hibernated, hibernated), (Note::Failed, failed)];
        conditions.truncate(MAX_CONDITIONS);
        Judgement {
            presumed: health == Health::Healthy && (hibernated || unexamined),
            notes: notes.into_iter().filter_map(|(note, holds)| holds.then_some(note)).collect(),
            ..Judgement::new((health, message), conditions)
        }
    }

    /// A Seed, which like any cluster but a shoot is judged by its conditions alone.
    pub fn judge_as_seed(&self, now: Timestamp) -> Judgement {
        let mut judgement = Judgement::of(self.conditions(now));
        judgement.conditions.truncate(MAX_CONDITIONS);
        judgement
    }

    /// Whether Gardener leaves it unreconciled for its annotation.
    pub fn is_ignored(&self, respect_sync_period_overwrite: bool) -> bool {
        let today =
            matches!(self.annotation("shoot.gardener.cloud/ignore"), Some("1" | "t" | "T" | "true" | "True" | "TRUE"));
        let in_2019 = self.annotation("shoot.garden.sapcloud.io/ignore").is_some();
        (respect_sync_period_overwrite && (today || in_2019)) || (today && self.metadata.namespace == GARDEN_NAMESPACE)
    }

    /// Whether an annotation makes it a seed. Today a ManagedSeed does that.
    pub fn is_annotated_as_seed(&self) -> bool {
        let valid = |token: &str| match token.split_once('=') {
            Some((
                "apiServer.replicas" | "apiServer.autoscaler.minReplicas" | "apiServer.autoscaler.maxReplicas",
                count,
            )) => count.parse::<i32>().is_ok_and(|count| count > 0),
            _ => true,
        };
        let keys = ["shoot.gardener.cloud/use-as-seed", "shoot.garden.sapcloud.io/use-as-seed"];
        let settings = keys.iter().find_map(|key| self.annotation(key)).unwrap_or_default();
        self.metadata.namespace == GARDEN_NAMESPACE
            && settings.split(',').any(|token| token == "true")
            && settings.split(',').all(valid)
    }

    /// Whether this Seed is owned by a Shoot.
    pub fn is_owned_by_shoot(&self) -> bool {
        let is_shoot = |owner: &Owner| owner.kind == "Shoot" && API_VERSIONS.contains(&owner.api_version.as_str());
        self.metadata.owner_references.iter().any(is_shoot)
    }

    /// The changes that bring its labels to `health`, as a merge patch writes them; empty if there are none.
    pub fn label_changes(&self, health: Health) -> Map<String, Value> {
        let wanted = [
            (STATUS_LABEL, Some(health.to_string())),
            (UNHEALTHY_LABEL, (health != Health::Healthy).then(|| "true".into())),
        ];
        let differing = wanted.into_iter().filter(|(key, value)| self.metadata.labels.get(*key) != value.as_ref());
        differing.map(|(key, value)| (key.to_owned(), json!(value))).collect()
    }

    /// The pre-checks: whether `row` is checked for this shoot. An error if that cannot be told.
    pub fn needs(&self, row: &SeedCheck) -> Result<bool, String> {
        let opted_out = row.unless_annotation.as_ref().is_some_and(|key| self.annotation(key) == Some("true"));
        if opted_out || (row.dual_stack_only && self.spec.networking.ip_families.len() < 2) {
            return Ok(false);
        }
        row.check.applies_to(self.spec.kubernetes.version.as_str().unwrap_or_default())
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    fn is_coming_or_going(&self) -> bool {
        self.status.last_operation.as_ref().is_some_and(|operation| {
            operation.r#type == "Delete" || (operation.r#type == "Create" && operation.state != "Succeeded")
        })
    }

    fn conditions(&self, now: Timestamp) -> Vec<Condition> {
        let read = |reported: &Reported| {
            let status = match reported.status.as_str() {
                "True" => ConditionStatus::True,
                "Progressing" => ConditionStatus::Progressing,
                "Unknown" => ConditionStatus::Unknown,
                _ => ConditionStatus::False,
            };
            // Gardener's message of success can hold a response time, which would be stored anew every round.
            let message =
                if status == ConditionStatus::True { conditions::SUCCESS.into() } else { reported.to_string() };
            Condition {
                last_transition_time: reported.last_transition_time.parse().unwrap_or(now),
                codes: reported.codes.clone(),
                ..Condition::new(&reported.r#type, status, &reported.reason, message, now)
            }
        };
        self.status.conditions.iter().map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use Health::*;

    use super::*;

    fn shoot(value: Value) -> Shoot {
        serde_json::from_value(value).unwrap()
    }

    fn judge(operation: &str, statuses: &[&str], mut status: Value) -> Judgement {
        let operation = operation.split_once(' ').map(|(r#type, state)| json!({"type": r#type, "state": state}));
        status["lastOperation"] = json!(operation);
        status["conditions"] = statuses.iter().map(|status| json!({"type": "A", "status": status})).collect();
        shoot(json!({"metadata": {"generation": 2}, "status": status})).judge(Timestamp::UNIX_EPOCH)
    }

    fn annotated(namespace: &str, key: &str, value: &str) -> Shoot {
        shoot(json!({"metadata": {"namespace": namespace, "annotations": {key: value}}}))
    }

    #[test]
    fn the_status_word_follows_todays_table() {
        for (operation, statuses, without_errors, with_errors) in [
            ("", &["False"][..], Healthy, Healthy),
            ("Delete Processing", &["False"], Healthy, Unhealthy),
            ("Delete Failed", &["False"], Healthy, Unhealthy),
            ("Create Processing", &["False"], Healthy, Unhealthy),
            ("Create Error", &["True"], Healthy, Unhealthy),
            ("Create Succeeded", &["False"], Unhealthy, Unhealthy),
            ("Reconcile Processing", &["True"], Healthy, Unhealthy),
            ("Migrate Processing", &["True", "Progressing"], Progressing, Unhealthy),
            ("Reconcile Succeeded", &[], Healthy, Healthy),
            ("Reconcile Succeeded", &["True"], Healthy, Healthy),
            ("Restore Succeeded", &["Unknown", "Progressing"], Unknown, Unknown),
            ("Reconcile Succeeded", &["Unknown", "Odd"], Unhealthy, Unhealthy),
            ("Reconcile Error", &["True"], Unhealthy, Unhealthy),
            ("Reconcile Failed", &["True"], Unhealthy, Unhealthy),
            ("Reconcile Pending", &["True"], Unhealthy, Unhealthy),
            ("Reconcile Aborted", &["True"], Unhealthy, Unhealthy),
        ] {
            assert_eq!(judge(operation, statuses, json!({"lastErrors": []})).health, without_errors, "{operation}");
            for errors in [json!({"lastErrors": [{"description": "no"}]}), json!({"lastError": {"description": "no"}})]
            {
                assert_eq!(judge(operation, statuses, errors).health, with_errors, "{operation} with errors");
            }
        }
    }

    #[test]
    fn healthy_by_convention_is_marked_as_presumed() {
        assert!(!judge("Reconcile Succeeded", &["True"], json!({})).presumed);
        assert!(judge("Reconcile Succeeded", &["True"], json!({"hibernated": true})).presumed);
        assert!(judge("Reconcile Succeeded", &[], json!({})).presumed);
        assert!(judge("Create Processing", &["False"], json!({})).presumed);
        assert!(judge("", &["True"], json!({})).presumed);
    }

    #[test]
    fn a_shoot_is_failed_only_at_its_current_generation() {
        let notes = |operation, observed: i64| judge(operation, &[], json!({"observedGeneration": observed})).notes;
        assert_eq!(notes("Reconcile Failed", 2), [Note::Failed]);
        assert_eq!(notes("Reconcile Failed", 1), []);
        assert_eq!(notes("Reconcile Error", 2), []);
    }

    #[test]
    fn the_ignore_annotation_counts_with_the_setting_or_today_in_the_garden_namespace() {
        let (old, new) = ("shoot.garden.sapcloud.io/ignore", "shoot.gardener.cloud/ignore");
        for (namespace, key, value, expected) in [
            ("dev", old, "false", [false, true]),
            ("garden", old, "true", [false, true]),
            ("dev", new, "T", [false, true]),
            ("dev", new, "yes", [false, false]),
            ("garden", new, "1", [true, true]),
            ("garden", "other", "true", [false, false]),
        ] {
            assert_eq!(
                [false, true].map(|setting| annotated(namespace, key, value).is_ignored(setting)),
                expected,
                "{key}"
            );
        }
    }

    #[test]
    fn use_as_seed_needs_the_garden_namespace_the_exact_token_and_valid_settings() {
        for key in ["shoot.garden.sapcloud.io/use-as-seed", "shoot.gardener.cloud/use-as-seed"] {
            for (namespace, value, expected) in [
                ("garden", "true", true),
                ("garden", "protected,true,invisible,apiServer.replicas=3", true),
                ("garden", "protected, true", false),
                ("garden", "true,apiServer.replicas=many", false),
                ("garden", "false", false),
                ("dev", "true", false),
            ] {
                assert_eq!(annotated(namespace, key, value).is_annotated_as_seed(), expected, "{value}");
            }
        }
    }

    #[test]
    fn a_seed_is_a_shoot_if_a_gardener_shoot_owns_it() {
        let owned = |version: &str, kind: &str| {
            shoot(json!({"metadata": {"ownerReferences": [{"apiVersion": version, "kind": kind}]}})).is_owned_by_shoot()
        };
        assert!(owned("garden.sapcloud.io/v1beta1", "Shoot"));
        assert!(!owned("garden.sapcloud.io/v1beta1", "Project") && !owned("example.com/v1", "Shoot"));
    }

    #[test]
    fn the_legacy_label_is_set_unless_healthy_and_nothing_is_changed_twice() {
        let labelled = shoot(json!({"metadata": {"labels": {STATUS_LABEL: "progressing", UNHEALTHY_LABEL: "true"}}}));
        assert_eq!(json!(Shoot::default().label_changes(Progressing)), json!(labelled.metadata.labels));
        assert_eq!(json!(labelled.label_changes(Progressing)), json!({}));
        assert_eq!(json!(labelled.label_changes(Healthy)), json!({STATUS_LABEL: "healthy", UNHEALTHY_LABEL: null}));
    }
}
