//! When a change rolls the cluster, and when it is a rollback.
//!
//! | `shouldRoll` | `conditionedRoll` | The manifest changes | Rolls |
//! |---|---|---|---|
//! | false | any | anything | no |
//! | true | false | any field that Spot has | yes |
//! | true | true | `backendServices`, `rootVolumeType` or `whitelist` | yes |
//! | true | true | another field | no |
//! | true | any | nothing, the order of a list, or the policy alone | no |
//!
//! Creating, adopting and repairing drift change no manifest, so they never roll. Nor does a change that the cloud
//! has already.

use serde_json::{Value, json};

use super::rules::{FIELDS, applied, set};
use super::{LastGood, OceanClusterSpec, RollRequest};
use crate::kinds::fields::FieldChange;
use crate::model::{Spec, Status};

impl OceanClusterSpec {
    /// The top-level fields whose change rolls the cluster under this spec's policy.
    fn rolling_fields(&self) -> Vec<&'static str> {
        let Some(policy) = self.settings.update_policy.as_ref().filter(|policy| policy.should_roll) else {
            return Vec::new();
        };
        FIELDS.roots().filter(|(_, marked)| *marked || !policy.conditioned_roll).map(|(name, _)| name).collect()
    }

    /// What going from `earlier` to `wanted` changes that rolls.
    fn rolling_changes(&self, wanted: &Value, earlier: &Self) -> Vec<FieldChange> {
        let (rolling, earlier) = (self.rolling_fields(), earlier.wanted());
        let mut changes = FIELDS.diff(wanted, &earlier, &earlier);
        // What the earlier spec left alone may have had any value, so even a default or a null can change it.
        changes.extend(FIELDS.newly_stated(wanted, &earlier));
        changes.retain(|change| rolling.contains(&change.root()));
        changes
    }

    /// Whether going from `earlier` to this spec can roll the cluster, by the manifests alone.
    pub fn can_roll_from(&self, earlier: &Self, status: &Status) -> bool {
        !self.rolling_changes(&self.wanted_with_rollback(status), earlier).is_empty()
    }

    /// Whether this spec and `other` say the same of every field that rolls.
    pub fn rolls_alike(&self, other: &Self) -> bool {
        let (one, other) = (json!(self.settings), json!(other.settings));
        self.rolling_fields().iter().all(|name| FIELDS.agree_on(name, &one, &other))
    }

    /// The way back that this spec takes, if it is the last good one and the cloud has another.
    pub fn rollback<'a>(&self, status: &'a Status) -> Option<&'a LastGood> {
        let good = status.roll.good.as_ref()?;
        (self.rolls_alike(good.spec.ocean()?) && !self.rolls_alike(applied(status)?)).then_some(good)
    }

    /// What the spec wants. A rollback also restores what the bad spec set and the good one leaves out.
    pub(super) fn wanted_with_rollback(&self, status: &Status) -> Value {
        let mut wanted = self.wanted();
        let rolling = self.rolling_fields();
        for (path, value) in self.rollback(status).into_iter().flat_map(|good| &good.values) {
            let stated =
                path.split('.').try_fold(&wanted, |at, step| if at.is_object() { at.get(step) } else { Some(at) });
            let alternative =
                ["blacklist", "filters"].iter().any(|name| path.starts_with(name)) && wanted["whitelist"].is_null();
            if stated.is_none() && (alternative || rolling.iter().any(|name| path.split('.').next() == Some(name))) {
                set(&mut wanted, path, value.clone());
            }
        }
        wanted
    }

    /// The roll that making `changes` in the cloud owes.
    pub(super) fn roll_owed_by(&self, changes: &[FieldChange], status: &Status) -> Option<RollRequest> {
        let asked = self.rolling_changes(&self.wanted_with_rollback(status), applied(status)?);
        let causes: Vec<_> =
            changes.iter().filter(|change| asked.iter().any(|asked| asked.path == change.path)).cloned().collect();
        let rollback = self.rollback(status).is_some();
        (!causes.is_empty()).then(|| RollRequest {
            reason: format!("{} {}", FieldChange::list(&causes), if rollback { "rolled back" } else { "changed" }),
            launch_spec_ids: self.roll_config().map(|config| config.launch_spec_ids.clone()).unwrap_or_default(),
            force: rollback,
            token: String::new(),
        })
    }

    /// How its rolls are to go.
    pub fn roll_config(&self) -> Option<&super::RollConfig> {
        self.settings.update_policy.as_ref()?.roll_config.as_ref()
    }

    /// The spec to keep in force while this one waits for its turn: `in_force`, with what this spec changes of
    /// `earlier` unless that change rolls. A change that rolls waits whole.
    pub fn while_waiting(&self, earlier: &Self, in_force: &Self) -> Self {
        let (new, old) = (json!(self), json!(earlier));
        let merged = |passes: &dyn Fn(&str) -> bool| {
            let mut merged = json!(in_force);
            let fields = merged.as_object_mut()?;
            for name in [&new, &old].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys()) {
                match new.get(name) {
                    value if value == old.get(name) || !passes(name) => None,
                    Some(value) => fields.insert(name.clone(), value.clone()),
                    None => fields.remove(name),
                };
            }
            serde_json::from_value::<Self>(merged).ok().filter(|spec| crate::kinds::Declared::problems(spec).is_empty())
        };
        let everything = self.rolls_alike(earlier).then(|| merged(&|_| true)).flatten();
        everything
            .or_else(|| merged(&|name| FIELDS.roots().all(|(sent, _)| sent != name)))
            .unwrap_or_else(|| in_force.clone())
    }
}

impl super::RollStatus {
    /// Keeps the way back from `changes`, which are about to be made to a cluster that has the spec `applied`.
    pub fn keep_way_back(&mut self, applied: &Spec, changes: &[FieldChange]) {
        let good = self.good.get_or_insert_with(|| LastGood { spec: applied.clone(), values: Default::default() });
        for change in changes {
            good.values.entry(change.path.clone()).or_insert_with(|| change.from.clone());
        }
    }
}
