//! A resource as people see it: its record joined with its verdict. `get`, `describe` and the page all show this.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use fleetward_shared::clock::between;
use fleetward_shared::health::{ShootVerdict, Verdict, shoots, verdicts};
use fleetward_shared::kinds::ocean::RollProgress;
use fleetward_shared::model::{Condition, ConditionStatus, Health, Kind, Name, Origin, Phase, Record, ResourceId};
use fleetward_shared::{Context, Result, records};
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::manifests::API_VERSION;
use crate::output::{local_time, roughly};

/// One resource.
#[derive(Clone, Debug)]
pub struct View {
    /// What is stored.
    pub record: Record,
    /// Where it stands.
    pub phase: Phase,
    /// Why it stands there, or else why its health is as it is.
    pub message: String,
    /// Its own verdict, or that of the `ClusterHealth` that its `healthRef` names.
    pub verdict: Option<Verdict>,
    /// The clusters of a seed or garden, worst first.
    pub shoots: Vec<ShootVerdict>,
}

/// Every resource of `kinds`, worst first.
pub async fn load(context: &Context, kinds: &[Kind]) -> Result<Vec<View>> {
    of(context, records::list(context, kinds).await?.into_iter().map(|stored| stored.value).collect()).await
}

/// The views of `found`, worst first.
pub async fn of(context: &Context, found: Vec<Record>) -> Result<Vec<View>> {
    let mut missing: BTreeSet<_> = found.iter().filter_map(guard_of).collect();
    let mut judged: Vec<&Record> = found.iter().filter(|record| Kind::HEALTH.contains(&record.id.kind)).collect();
    judged.iter().for_each(|record| _ = missing.remove(&record.id));
    let guards = records::get_each(context, &Vec::from_iter(missing)).await?;
    judged.extend(guards.iter().flatten().flatten().map(|stored| &stored.value));
    let ids = judged.iter().map(|record| record.id.clone());
    let verdicts: HashMap<_, _> = ids.zip(verdicts(context, &judged).await?).collect();

    let view = |record: Record| {
        let verdict = verdicts.get(guard_of(&record).as_ref().unwrap_or(&record.id)).cloned();
        View::new(record, verdict)
    };
    let mut views: Vec<_> = found.into_iter().map(view).collect();
    for view in &mut views {
        view.shoots = shoots(context, &view.record).await?;
    }
    views.sort_by_cached_key(|view| Reverse(view.severity()));
    Ok(views)
}

fn guard_of(record: &Record) -> Option<ResourceId> {
    let name = record.spec.ocean()?.settings.health_ref.clone()?;
    Some(ResourceId { kind: Kind::ClusterHealth, name })
}

impl View {
    fn new(record: Record, verdict: Option<Verdict>) -> Self {
        let (mut phase, mut message) = record.phase();
        if let Some(verdict) = &verdict {
            let is_own = Kind::HEALTH.contains(&record.id.kind);
            if is_own && verdict.checked.is_none() {
                phase = Phase::Pending;
            }
            if is_own || (phase == Phase::Ready && verdict.health != Health::Healthy) {
                message.clone_from(&verdict.message);
            }
        }
        let failing = record.status.conditions.iter().find(|condition| condition.status == ConditionStatus::False);
        if let Some(failing) = failing.filter(|_| record.id.kind == Kind::Notifier) {
            (phase, message) = (Phase::Blocked, failing.message.clone());
        }
        Self { record, phase, message, verdict, shoots: Vec::new() }
    }

    /// The status word, if anything judges it.
    pub fn health(&self) -> Option<Health> {
        self.verdict.as_ref().map(|verdict| verdict.health)
    }

    /// The cloud's id for its object, whether that is ours or only observed.
    pub fn cloud_id(&self) -> Option<&str> {
        let status = &self.record.status;
        status.id.as_deref().or(status.outputs.get("id").map(String::as_str))
    }

    /// What was noticed of its cloud object, then the conditions behind its health.
    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.record.status.conditions.iter().chain(self.verdict.iter().flat_map(|verdict| &verdict.conditions))
    }

    /// How much it calls for attention; zero if not at all.
    pub fn severity(&self) -> u8 {
        severity(self.phase, self.health())
    }

    /// The `RolloutPolicy` that it is, or whose rollout it is taking part in.
    pub fn policy(&self) -> Option<&Name> {
        let Record { id, rollout, .. } = &self.record;
        if id.kind == Kind::RolloutPolicy { Some(&id.name) } else { rollout.as_ref() }
    }

    /// What else there is to say of it, each under a heading.
    pub fn facts(&self, now: Timestamp) -> Vec<(String, String)> {
        let Record { labels, status, origin, generation, change, created, .. } = &self.record;
        let checked = self.verdict.as_ref().and_then(|verdict| verdict.checked);
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let rule = if let Origin::Rule(rule) = origin { format!(", by ImportRule/{rule}") } else { String::new() };
        let mut facts = vec![
            ("Checked", checked.map(|at| format!("{} ago", roughly(between(at, now))))),
            ("Last deletion refused", status.refusal.clone()),
            ("Next turn", self.record.next_turn().filter(|(at, _)| *at > now).map(|(at, _)| local_time(at))),
            ("Id", self.cloud_id().map(str::to_owned)),
        ];
        facts.extend(
            status.outputs.iter().filter(|(name, _)| *name != "id").map(|(name, value)| (&**name, Some(value.clone()))),
        );
        facts.extend([
            ("Labels", Some(labels.join(","))),
            ("Declared", Some(format!("{}{rule}", local_time(*created)))),
            ("Generation", Some(format!("{generation} (change {change})"))),
        ]);
        stated(facts)
    }

    /// Its rolls in words, each under a heading.
    pub fn rolls(&self) -> Vec<(String, String)> {
        let roll = &self.record.status.roll;
        let running = roll.running.as_ref().map(|running| {
            let (id, why) = (running.id.as_deref().unwrap_or("starting"), &running.request.reason);
            let RollProgress { percent, batch, batches } = running.progress;
            let stopping = running.stopping.as_ref().map(|why| format!("; stopping: {why}")).unwrap_or_default();
            format!("{id}: {percent}%, batch {batch} of {batches}; {why}{stopping}")
        });
        stated(vec![
            ("Running", running),
            ("Owed", roll.owed.as_ref().map(|owed| owed.reason.clone())),
            (
                "Waiting",
                roll.waiting.as_ref().map(|wait| format!("since {}: {}", local_time(wait.since), wait.message)),
            ),
            ("Last", roll.last.as_ref().map(|last| format!("{}: {}", local_time(last.at), last.message))),
        ])
    }

    fn status(&self) -> serde_json::Value {
        let Record { status, generation, change, created, .. } = &self.record;
        let mut shown = json!({
            "phase": self.phase,
            "message": self.message,
            "id": self.cloud_id(),
            "health": self.health(),
            "conditions": self.conditions().collect::<Vec<_>>(),
            "generation": generation,
            "change": change,
            "created": created,
        });
        status.outputs.iter().for_each(|(name, value)| shown[name] = value.as_str().into());
        let roll = &status.roll;
        if roll.is_busy() || roll.last.is_some() {
            shown["roll"] =
                json!({"owed": roll.owed, "waiting": roll.waiting, "running": roll.running, "last": roll.last});
        }
        if let Some(halt) = &status.rollout.halt {
            shown["halt"] = json!(halt);
        }
        if let Some(verdict) = &self.verdict {
            shown["checked"] = json!(verdict.checked);
        }
        if matches!(self.record.id.kind, Kind::GardenerSeed | Kind::GardenerGarden) {
            let shoot =
                |ShootVerdict { name, verdict: Verdict { health, message, conditions, .. }, notes }: &ShootVerdict| json!({"name": name, "health": health, "message": message, "conditions": conditions, "notes": notes});
            shown["shoots"] = self.shoots.iter().map(shoot).collect();
        }
        shown
    }
}

fn stated(lines: Vec<(&str, Option<String>)>) -> Vec<(String, String)> {
    lines
        .into_iter()
        .filter_map(|(name, text)| Some((name.to_owned(), text.filter(|text| !text.is_empty())?)))
        .collect()
}

/// How much something in `phase` and of `health` calls for attention; zero if not at all.
pub fn severity(phase: Phase, health: Option<Health>) -> u8 {
    let of_phase = match phase {
        Phase::Ready => 0,
        Phase::Paused => 1,
        Phase::Pending => 2,
        Phase::Working | Phase::Deleting => 3,
        Phase::Drifted => 5,
        Phase::Blocked => 7,
        Phase::Failed => 8,
    };
    let of_health = match health {
        None | Some(Health::Healthy) => 0,
        Some(Health::Progressing) => 4,
        Some(Health::Unknown) => 6,
        Some(Health::Unhealthy) => 9,
    };
    of_health.max(of_phase)
}

/// A shoot's message, after whatever is noted of it.
pub fn remarks(shoot: &ShootVerdict) -> String {
    let notes: String = shoot.notes.iter().map(|note| format!("[{note}] ")).collect();
    format!("{notes}{}", shoot.verdict.message).trim_end().to_owned()
}

/// A manifest with a `status`, which `apply` accepts as it is.
impl Serialize for View {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Record { id, labels, spec, .. } = &self.record;
        serializer.collect_map([
            ("apiVersion", json!(API_VERSION)),
            ("kind", json!(id.kind)),
            ("metadata", json!({"name": id.name, "labels": labels})),
            ("spec", spec.to_value()),
            ("status", self.status()),
        ])
    }
}
