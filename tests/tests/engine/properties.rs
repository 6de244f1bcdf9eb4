//! Specs are drawn from the JSON Schema, so a new field is covered without a change here.

use fastrand::Rng;
use fleetward_shared::model::{Kind, Spec};
use serde_json::json;

use super::*;

const SEEDS: u64 = 60;

/// The fields that name the object, or that make Fleetward hold back.
const NOT_DRAWN: [&str; 17] = [
    "name",
    "project",
    "region",
    "subscription",
    "location",
    "clusterName",
    "account",
    "id",
    "controllerClusterId",
    "healthRef",
    "lifecycle",
    "adopt",
    "adoptFrom",
    "paused",
    "protected",
    "shared",
    "allowDisruptiveChanges",
];

fn draw(rng: &mut Rng, name: &str, schema: &Value) -> Value {
    let pick = |rng: &mut Rng, choices: &Value| rng.choice(choices.as_array().unwrap()).unwrap().clone();
    if let Some(choices) = schema.get("anyOf").or(schema.get("oneOf")) {
        let chosen = pick(rng, choices);
        return draw(rng, name, &chosen);
    } else if let Some(choices) = schema.get("enum") {
        return pick(rng, choices);
    } else if let Some(only) = schema.get("const") {
        return only.clone();
    }
    let (least, most) = (schema["minimum"].as_u64().unwrap_or(0), schema["maximum"].as_u64().unwrap_or(400));
    let kind = if schema["type"].is_array() { &schema["type"][usize::from(rng.u8(..6) == 0)] } else { &schema["type"] };
    match (kind.as_str().unwrap(), name) {
        ("null", _) => Value::Null,
        ("boolean", _) => rng.bool().into(),
        ("integer", _) => if rng.bool() { least } else { rng.u64(least..=most) }.into(),
        ("number", _) => (rng.u64(least..most) as f64 + 0.5).into(),
        ("string", "cronExpression") => format!("{} 1 * * *", rng.u8(..60)).into(),
        ("string", "timeWindows") => format!("Fri:1{}:00-Sat:18:30", rng.u8(..10)).into(),
        ("string", "launchSpecIds") => "ols-1".into(),
        ("string", "requestPath") => format!("/{}", rng.lowercase()).into(),
        ("string", _) => format!("n2-{}", rng.u8(..4)).into(),
        ("array", _) => (0..rng.u64(schema["minItems"].as_u64().unwrap_or(0)..3))
            .map(|_| draw(rng, name, &schema["items"]))
            .collect(),
        (_, "tags") => (0..rng.u8(..4))
            .map(|_| (format!("k{}", rng.u8(..4)), draw(rng, "", &schema["additionalProperties"])))
            .collect(),
        _ => {
            let required =
                |field: &str| schema["required"].as_array().is_some_and(|names| names.contains(&field.into()));
            let mut object = json!({});
            for (field, inner) in schema["properties"].as_object().unwrap() {
                if !(name.is_empty() && NOT_DRAWN.contains(&&**field)) && (required(field) || rng.u8(..5) < 2) {
                    object[field] = draw(rng, field, inner);
                }
            }
            object
        }
    }
}

/// Applies three valid specs of `kind` in a row, for each seed.
async fn any_valid_spec_once_applied_plans_empty(kind: Kind, wrap: fn(&str) -> String) {
    let (schema, mut applied) = (Spec::schema(kind), 0);
    for seed in 0..SEEDS {
        let (world, mut rng) = (World::default(), Rng::with_seed(seed));
        let specs = std::iter::repeat_with(|| draw(&mut rng, "", schema.as_value()).to_string());
        let manifests = specs.map(|spec| wrap(&spec[1..spec.len() - 1]));
        for yaml in manifests.filter(|yaml| fleetward::manifests::read_text("drawn", yaml).is_ok()).take(3) {
            let standing = world.apply(&yaml).await.remove(0);
            // A value can clash with one that this spec leaves alone. The plan or the cloud then says so.
            let clashes = ["would be above", "answered 400"].iter().any(|words| standing.message.contains(words));
            if standing.phase == Some(Phase::Failed) && clashes {
                continue;
            }
            assert_eq!(standing.phase, Some(Phase::Ready), "seed {seed}: {yaml}{standing:?}");
            assert_eq!(world.plan(&yaml).await.changes, [], "seed {seed}: {yaml}");
            applied += 1;
        }
    }
    assert!(applied > SEEDS * 3 * 3 / 4, "only {applied} were accepted");
}

#[tokio::test(start_paused = true)]
async fn any_valid_ocean_cluster_once_applied_plans_empty() {
    any_valid_spec_once_applied_plans_empty(Kind::OceanCluster, web).await;
}

#[tokio::test(start_paused = true)]
async fn any_valid_health_check_once_applied_plans_empty() {
    any_valid_spec_once_applied_plans_empty(Kind::GceHealthCheck, |spec| {
        check(&format!("allowDisruptiveChanges: true, {spec}"))
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn any_valid_resource_group_once_applied_plans_empty() {
    any_valid_spec_once_applied_plans_empty(Kind::AzureResourceGroup, group).await;
}
