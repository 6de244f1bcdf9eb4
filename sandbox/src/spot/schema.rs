//! The shapes that Spot accepts for a cluster and for a roll. A key that is not listed is refused.

use serde_json::Value;

use self::Shape::{Any, Bool, Fields, Integer, List, Number, OneOf, Required, Text};
use super::invalid;
use crate::exchange::Refusal;

pub(super) enum Shape {
    Any,
    Bool,
    Text,
    Integer(i64, i64),
    Number(f64, f64),
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    Fields(&'static [(&'static str, Shape)]),
    Required(&'static Shape),
}

const MOST: i64 = i32::MAX as i64;
const COUNT: Shape = Integer(0, MOST);
const AMOUNT: Shape = Number(0.0, MOST as f64);
const TEXTS: Shape = List(&Text);
const SWITCH: Shape = Fields(&[("isEnabled", Bool)]);

pub(super) const CLUSTER: Shape = Required(&Fields(&[
    ("name", Required(&Text)),
    ("controllerClusterId", Required(&Text)),
    ("gke", Fields(&[("clusterName", Text), ("masterLocation", Text)])),
    ("capacity", Fields(&[("minimum", COUNT), ("maximum", COUNT), ("target", COUNT)])),
    ("autoUpdate", SWITCH),
    ("autoScaler", AUTO_SCALER),
    ("strategy", STRATEGY),
    ("scheduling", SCHEDULING),
    ("security", Any),
    ("compute", Required(&COMPUTE)),
]));

const AUTO_SCALER: Shape = Fields(&[
    ("isEnabled", Bool),
    ("isAutoConfig", Bool),
    ("cooldown", Integer(180, MOST)),
    ("autoHeadroomPercentage", Integer(0, 200)),
    ("enableAutomaticAndManualHeadroom", Bool),
    (
        "headroom",
        Fields(&[("cpuPerUnit", COUNT), ("memoryPerUnit", COUNT), ("gpuPerUnit", COUNT), ("numOfUnits", COUNT)]),
    ),
    (
        "down",
        Fields(&[
            ("evaluationPeriods", Integer(3, MOST)),
            ("maxScaleDownPercentage", Number(1.0, 100.0)),
            ("aggressiveScaleDown", SWITCH),
        ]),
    ),
    ("resourceLimits", Fields(&[("maxVCpu", COUNT), ("maxMemoryGib", COUNT)])),
]);

const STRATEGY: Shape = Fields(&[
    ("drainingTimeout", COUNT),
    ("provisioningModel", OneOf(&["SPOT", "PREEMPTIBLE"])),
    ("preemptiblePercentage", Integer(0, 100)),
    ("shouldUtilizeCommitments", Bool),
    // The API's reference has these in capitals, and the Terraform provider's in lower case.
    ("scalingOrientation", OneOf(&["COST", "AVAILABILITY", "BALANCED", "cost", "availability", "balanced"])),
    ("revertToPreferred", Any),
]);

const SCHEDULING: Shape = Fields(&[
    ("shutdownHours", Fields(&[("isEnabled", Bool), ("timeWindows", TEXTS)])),
    (
        "tasks",
        List(&Fields(&[
            ("isEnabled", Required(&Bool)),
            ("taskType", Required(&OneOf(&["clusterRoll"]))),
            ("cronExpression", Required(&Text)),
            ("parameters", Fields(&[("clusterRoll", ROLL)])),
        ])),
    ),
]);

const COMPUTE: Shape = Fields(&[
    ("subnetName", Required(&Text)),
    ("availabilityZones", Required(&TEXTS)),
    ("networkInterfaces", Required(&List(&Any))),
    (
        "instanceTypes",
        Fields(&[("whitelist", TEXTS), ("blacklist", TEXTS), ("preferredTypes", TEXTS), ("filters", FILTERS)]),
    ),
    ("backendServices", List(&BACKEND_SERVICE)),
    ("launchSpecification", Required(&LAUNCH_SPECIFICATION)),
]);

const FILTERS: Shape = Fields(&[
    ("includeFamilies", TEXTS),
    ("excludeFamilies", TEXTS),
    ("minVcpu", COUNT),
    ("maxVcpu", Integer(1, MOST)),
    ("minMemoryGiB", AMOUNT),
    ("maxMemoryGiB", AMOUNT),
]);

const BACKEND_SERVICE: Shape = Fields(&[
    ("backendServiceName", Required(&Text)),
    ("locationType", OneOf(&["regional", "global"])),
    ("scheme", OneOf(&["INTERNAL", "EXTERNAL"])),
    ("namedPorts", Fields(&[("name", Required(&Text)), ("ports", Required(&List(&Integer(1, 65535))))])),
]);

const LAUNCH_SPECIFICATION: Shape = Fields(&[
    ("sourceImage", Required(&Text)),
    ("serviceAccount", Required(&Text)),
    ("tags", Required(&TEXTS)),
    ("metadata", Required(&List(&Any))),
    ("labels", Any),
    ("ipForwarding", Bool),
    ("minCpuPlatform", Text),
    ("rootVolumeSizeInGb", COUNT),
    (
        "rootVolumeType",
        OneOf(&[
            "pd-standard",
            "pd-ssd",
            "pd-balanced",
            "pd-extreme",
            "hyperdisk-balanced",
            "hyperdisk-balanced-high-availability",
        ]),
    ),
    ("shieldedInstanceConfig", Fields(&[("enableSecureBoot", Bool), ("enableIntegrityMonitoring", Bool)])),
    ("useAsTemplateOnly", Bool),
]);

pub(super) const ROLL: Shape = Fields(&[
    ("batchSizePercentage", Integer(0, 100)),
    ("batchMinHealthyPercentage", Integer(1, 100)),
    ("respectPdb", Bool),
    ("comment", Text),
    ("launchSpecIds", TEXTS),
    ("instanceNames", TEXTS),
    ("disableLaunchSpecAutoScaling", Bool),
]);

impl Shape {
    /// Checks the value at `path`. Null counts as left out.
    pub fn check(&self, path: &str, value: &Value) -> Result<(), Refusal> {
        let must = |holds: bool, what: &dyn Fn() -> String| if holds { Ok(()) } else { Err(invalid(path, &what())) };
        match (self, value) {
            (Required(_), Value::Null) => Err(invalid(path, "is required")),
            (Required(shape), _) => shape.check(path, value),
            (Any, _) | (_, Value::Null) | (Bool, Value::Bool(_)) | (Text, Value::String(_)) => Ok(()),
            (Integer(least, most), _) => {
                must(value.as_i64().is_some_and(|number| (*least..=*most).contains(&number)), &|| {
                    format!("must be an integer between {least} and {most}")
                })
            }
            (Number(least, most), _) => {
                must(value.as_f64().is_some_and(|number| (*least..=*most).contains(&number)), &|| {
                    format!("must be a number between {least} and {most}")
                })
            }
            (OneOf(words), _) => {
                must(words.iter().any(|word| value == word), &|| format!("must be one of [{}]", words.join(", ")))
            }
            (List(shape), Value::Array(items)) => {
                items.iter().enumerate().try_for_each(|(index, item)| shape.check(&format!("{path}.{index}"), item))
            }
            (Fields(fields), Value::Object(object)) => {
                if let Some(key) = object.keys().find(|key| fields.iter().all(|(known, _)| known != key)) {
                    return Err(invalid(&format!("{path}.{key}"), "is not allowed"));
                }
                fields.iter().try_for_each(|(key, shape)| shape.check(&format!("{path}.{key}"), &value[key]))
            }
            (Bool, _) => Err(invalid(path, "must be a boolean")),
            (Text, _) => Err(invalid(path, "must be a string")),
            (List(_), _) => Err(invalid(path, "must be an array")),
            (Fields(_), _) => Err(invalid(path, "must be an object")),
        }
    }
}
