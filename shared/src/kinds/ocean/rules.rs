//! When an Ocean cluster differs from its spec, and what document mends it.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{OceanClusterSpec, OceanSettings, RollRequest, RollStatus};
use crate::kinds::fields::{FieldChange, Fields};
use crate::kinds::{CloudSpec, Moment, Object};
use crate::model::{Address, Controls, Scope, Spec, Status};

pub(super) static FIELDS: LazyLock<Fields> = LazyLock::new(Fields::of::<OceanSettings>);

const CONTROLLER_ID: &str = "controllerClusterId";
const DESIRED: &str = "desiredCapacity";
pub(super) const TEMPLATE_ONLY: &str = "useAsTemplateOnly";

/// Spot's cluster document as an object; none if it has no id.
pub(super) fn object_from(cluster: &Value) -> Option<Object> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut fields = FIELDS.read(cluster);
    fields[CONTROLLER_ID] = cluster[CONTROLLER_ID].clone();
    Some(Object {
        name: format!("{}/{}", text(&cluster["gke"]["masterLocation"]), text(&cluster["gke"]["clusterName"])),
        id: cluster["id"].as_str()?.to_owned(),
        fields,
        outputs: vec![(CONTROLLER_ID, text(&cluster[CONTROLLER_ID]))],
        ..Object::default()
    })
}

/// Sets the field at a dotted `path` of `spec`.
pub(super) fn set(spec: &mut Value, path: &str, value: Value) {
    *path.split('.').fold(spec, |at, step| &mut at[step]) = value;
}

/// Spot's SDK does not send back the nulls of a draft, and few fields are documented to take one.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl OceanClusterSpec {
    /// The spec, with the ways of choosing instance types that it excludes cleared.
    pub(super) fn wanted(&self) -> Value {
        let mut wanted = json!(self.settings);
        if let [chosen] = self.settings.instance_type_fields()[..] {
            for other in ["whitelist", "blacklist", "filters"].into_iter().filter(|other| *other != chosen) {
                wanted[other] = Value::Null;
            }
        }
        wanted
    }

    /// The cluster to create: the `imported` draft, whole, with the spec laid over it.
    pub(super) fn overlay(&self, mut imported: Value, controller_id: &str) -> Value {
        let mut wanted = self.wanted();
        if let Some(fields) = wanted.as_object_mut() {
            // It needs a virtual node group, which a new cluster cannot have yet.
            fields.retain(|name, value| {
                (name != TEMPLATE_ONLY || *value != true) && (name != DESIRED || !value.is_null())
            });
        }
        drop_nulls(&mut imported);
        json_patch::merge(&mut imported, &FIELDS.write(&wanted));
        let gke = json!({"clusterName": self.cluster_name, "masterLocation": self.location});
        let name = self.name.as_ref().unwrap_or(&self.cluster_name);
        json_patch::merge(&mut imported, &json!({"name": name, CONTROLLER_ID: controller_id, "gke": gke}));
        // The draft's sizes are those of the node pool. Where the spec leaves one out, it yields to the others.
        let size = |field: &crate::model::Field<u32>| field.get().map(|size| u64::from(*size));
        let (min, max, desired) =
            (size(&self.settings.min_size), size(&self.settings.max_size), size(&self.settings.desired_capacity));
        for (name, least, most) in
            [("minimum", None, desired.or(max)), ("maximum", desired.or(min), None), ("target", min, max)]
        {
            if let Some(drafted) = imported["capacity"][name].as_u64() {
                imported["capacity"][name] = drafted.max(least.unwrap_or(0)).min(most.unwrap_or(u64::MAX)).into();
            }
        }
        imported
    }

    /// The partial cluster that makes `changes`.
    pub(super) fn patch(changes: &[FieldChange], mut wanted: Value) -> Value {
        for change in changes {
            set(&mut wanted, &change.path, change.to.clone());
        }
        FIELDS.patch(&wanted, changes)
    }
}

/// The spec that last reached the cloud.
pub(super) fn applied(status: &Status) -> Option<&OceanClusterSpec> {
    status.applied.as_ref()?.ocean()
}

impl CloudSpec for OceanClusterSpec {
    fn controls(&self) -> &Controls {
        &self.settings.controls
    }

    fn address(&self) -> Address {
        let account = self.settings.account.clone().unwrap_or_default();
        Address { scope: Scope::Spot { account }, name: format!("{}/{}", self.location, self.cluster_name) }
    }

    fn fixed(&self) -> Vec<(&'static str, Option<&str>)> {
        vec![
            ("clusterName", Some(&self.cluster_name)),
            ("location", Some(&self.location)),
            ("name", self.name.as_deref()),
            ("account", self.settings.account.as_deref()),
            ("id", self.id.as_deref()),
            (CONTROLLER_ID, self.controller_cluster_id.as_deref()),
        ]
    }

    fn is_marked(&self) -> bool {
        false
    }

    fn choose<'a>(&self, status: &Status, objects: &'a [Object]) -> Result<Option<&'a Object>, String> {
        let with_id = |id: &Option<String>| objects.iter().find(|object| Some(&object.id) == id.as_ref());
        let made = status
            .intent
            .as_ref()
            .and_then(|intent| objects.iter().find(|object| self.was_made_by(&intent.token, object)));
        match (with_id(&status.id).or(made).or(with_id(&self.id)), &self.id, objects) {
            (Some(known), ..) => Ok(Some(known)),
            (None, Some(id), _) => Err(format!(
                "the account has no Ocean cluster {id} for the GKE cluster {} in {}; correct spec.id, or remove it to import afresh",
                self.cluster_name, self.location
            )),
            (None, None, [] | [_]) => Ok(objects.first()),
            (None, None, several) => {
                let ids: Vec<_> = several.iter().map(|object| &*object.id).collect();
                Err(format!("several Ocean clusters match ({}); name one in spec.id", ids.join(", ")))
            }
        }
    }

    fn was_made_by(&self, token: &str, object: &Object) -> bool {
        object.fields[CONTROLLER_ID] == token
    }

    fn create_token(&self, uuid: uuid::Uuid) -> String {
        self.controller_cluster_id
            .clone()
            .unwrap_or_else(|| format!("{}-{:08x}", self.cluster_name, uuid.as_fields().0))
    }

    fn settings(&self) -> Vec<FieldChange> {
        FIELDS.settings(&json!(self.settings))
    }

    fn diff(&self, object: &Object, status: &Status) -> Vec<FieldChange> {
        let earlier = applied(status).map(Self::wanted).unwrap_or_default();
        let mut changes = FIELDS.diff(&self.wanted_with_rollback(status), &object.fields, &earlier);
        // The autoscaler moves the target, so it is sent only when the manifest does.
        let resized =
            applied(status).is_some_and(|applied| applied.settings.desired_capacity != self.settings.desired_capacity);
        changes.retain(|change| change.path != DESIRED || (resized && !change.to.is_null()));
        let identity = [
            ("id", &self.id, &json!(object.id)),
            (CONTROLLER_ID, &self.controller_cluster_id, &object.fields[CONTROLLER_ID]),
        ];
        for (path, wanted, actual) in identity {
            changes.extend(
                wanted
                    .as_deref()
                    .filter(|wanted| actual != wanted)
                    .map(|wanted| FieldChange::new(path, actual.clone(), wanted)),
            );
        }
        changes
    }

    fn roll_after(&self, changes: &[FieldChange], status: &Status) -> Option<RollRequest> {
        self.roll_owed_by(changes, status)
    }

    fn remember(&self, moment: Moment, status: &mut Status) {
        match moment {
            Moment::Updating(_) => return,
            Moment::Creating(_) => (status.roll, status.conditions) = (RollStatus::default(), Vec::new()),
            Moment::Accepted | Moment::Matched => {}
        }
        status.applied = Some(Spec::OceanCluster(Box::new(self.clone())));
    }
}
