//! What a report does to the fleet. Its effect and the note that it was heard are one write.

use std::cmp::Reverse;
use std::time::Duration;

use fleetward_shared::events::{Event, Reason};
use fleetward_shared::function::{Invocation, WakeUp};
use fleetward_shared::kinds::CloudSpec;
use fleetward_shared::kinds::import_rule::ImportRuleSpec;
use fleetward_shared::kinds::ocean::OceanClusterSpec;
use fleetward_shared::model::{Kind, Manifest, Origin, Record, Request, ResourceId, Spec};
use fleetward_shared::records::{self, Identity, MAX_CONFLICTS};
use fleetward_shared::store::{Expect, Item, Key, StoreError, Versioned, Write};
use fleetward_shared::{Context, Error, Result, admission};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::report::{Names, News, Report};

/// Longer than Pub/Sub keeps a message.
const REMEMBERED_FOR: Duration = Duration::from_secs(35 * 24 * 3600);

/// How many events of one cluster are remembered.
const REMEMBERED_EVENTS: usize = 200;

/// What came of a report. Each is an acknowledgement.
#[derive(Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub(crate) enum Outcome {
    /// This resource was stored for the cluster.
    Imported(ResourceId),
    /// This resource stands for the cluster already, and keeps its spec.
    AlreadyManaged(ResourceId),
    /// This resource now shows that its GKE cluster was deleted.
    Marked(ResourceId),
    /// The cluster that was deleted has no resource.
    NotManaged,
    /// The event was taken in before.
    Duplicate,
    /// Something later has overtaken it: another event, or `fleetward delete`.
    Outdated,
    /// No rule is for this cluster.
    NoRule,
}

impl Outcome {
    pub fn resource(&self) -> Option<&ResourceId> {
        match self {
            Self::Imported(id) | Self::AlreadyManaged(id) | Self::Marked(id) => Some(id),
            _ => None,
        }
    }
}

/// The events that were taken in for one cluster. It outlives the cluster's resource.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Heard {
    ids: Vec<String>,
    /// The time of the latest audit entry, since they arrive in any order.
    audited: Option<Timestamp>,
}

type Rule<'a> = (&'a Record, &'a ImportRuleSpec);

/// Acts on `report`, once, under the id `change`.
pub(crate) async fn take_in(invocation: &Invocation, report: &Report, change: &str) -> Result<Outcome> {
    Identity::of_active_store(&invocation.context).await?;
    let Names { project, location, cluster_name } = report.cluster.names();
    let stored = records::list(&invocation.context, &[Kind::ImportRule]).await?;
    let of_project = stored.iter().filter_map(|Versioned { value: record, .. }| match &record.spec {
        Spec::ImportRule(rule) if rule.r#match.project == *project => Some((record, &**rule)),
        _ => None,
    });
    // Any rule of the project tells its Spot account, and so finds a resource that a manifest declared.
    let selects = |rule: &ImportRuleSpec| rule.r#match.selects(project, location, cluster_name);
    let best = of_project.max_by_key(|(record, rule)| (selects(rule), rule.r#match.precision(), Reverse(&record.id)));
    let Some(rule) = best else { return Ok(Outcome::NoRule) };
    let spec = OceanClusterSpec {
        cluster_name: cluster_name.clone(),
        location: location.clone(),
        settings: rule.1.template.clone(),
        ..OceanClusterSpec::default()
    };
    let intake = Intake { invocation, report, change, rule: selects(rule.1).then_some(rule), spec };
    for _ in 0..MAX_CONFLICTS {
        match intake.attempt().await {
            Err(Error::Store(StoreError::Conflict)) => {}
            outcome => return outcome,
        }
    }
    Err(StoreError::Conflict.into())
}

struct Intake<'a> {
    invocation: &'a Invocation,
    report: &'a Report,
    change: &'a str,
    /// The rule that selects the cluster.
    rule: Option<Rule<'a>>,
    spec: OceanClusterSpec,
}

impl Intake<'_> {
    async fn attempt(&self) -> Result<Outcome> {
        let (context, report, address) = (&*self.invocation.context, self.report, self.spec.address());
        let heard_key = Key::new(format!("heard#{}", address.scope), &address.name);
        let (heard, claim, tombstone) = tokio::try_join!(
            context.store.read::<Heard>(heard_key.clone()),
            context.store.read::<ResourceId>(records::claim_key(&address)),
            async { Ok(context.store.get(&[records::tombstone_key(&address)]).await?.pop().flatten()) },
        )?;
        let expect = Expect::unchanged(heard.as_ref());
        let mut heard = heard.map(|heard| heard.value).unwrap_or_default();
        if heard.ids.contains(&report.id) {
            return Ok(Outcome::Duplicate);
        }
        if report.news != News::Wanted {
            if heard.audited > Some(report.at) {
                return Ok(Outcome::Outdated);
            }
            heard.audited = Some(report.at);
        }
        heard.ids.insert(0, report.id.clone());
        heard.ids.truncate(REMEMBERED_EVENTS);
        let note = Item { expires: Some(context.clock.now() + REMEMBERED_FOR), ..Item::new(heard_key, &heard) };
        let note = Write::Put(note, expect);

        let deleted = tombstone.as_ref().map(|item| item.value.decode::<Timestamp>()).transpose()?;
        let outcome = match (claim, self.rule) {
            (Some(claim), _) => return self.mark(claim.value, note).await,
            (None, None) => return Ok(Outcome::NoRule),
            _ if report.news == News::Deleted => Outcome::NotManaged,
            _ if deleted >= Some(report.at) => Outcome::Outdated,
            (None, Some(rule)) => {
                // A deletion can end between the reads above, so the tombstone must still be as it was read.
                let same_tombstone = match tombstone {
                    Some(read) => Write::Put(read.value, Expect::Version(read.version)),
                    None => Write::Delete(records::tombstone_key(&address), Expect::Absent),
                };
                return self.import(rule, vec![note, same_tombstone]).await;
            }
        };
        context.store.write(vec![note]).await?;
        Ok(outcome)
    }

    async fn import(&self, (rule, _): Rule<'_>, writes: Vec<Write>) -> Result<Outcome> {
        let context = &self.invocation.context;
        let id = free_id(context, self.report.cluster.names()).await?;
        let mut spec = Spec::OceanCluster(Box::new(self.spec.clone()));
        if let Some(problem) = spec.complete(&id.name).first() {
            return Err(Error::Refused(format!("{}: template.{}: {}", rule.id, problem.path, problem.message)));
        }
        let manifest = Manifest { id: id.clone(), labels: rule.labels.clone(), spec };
        let origin = Origin::Rule(rule.id.name.clone());
        let record = Record { origin, ..Record::new(manifest, self.change, context.clock.now()) };
        match admission::declare(self.invocation, record, writes).await? {
            true => Ok(Outcome::Imported(id)),
            false => Err(StoreError::Conflict.into()),
        }
    }

    /// Tells the resource `id` what GKE did with its cluster. Its spec stays as it is.
    async fn mark(&self, id: ResourceId, note: Write) -> Result<Outcome> {
        let context = &self.invocation.context;
        if self.report.news == News::Wanted {
            context.store.write(vec![note]).await?;
            return Ok(Outcome::AlreadyManaged(id));
        }
        let Versioned { value: mut record, version } = records::get(context, &id).await?.ok_or(StoreError::Conflict)?;
        let exists = self.report.news == News::Created;
        record.ask(Request::GkeCluster(exists));
        let mut writes = vec![note, records::put(&record, Expect::Version(version))];
        if !exists {
            let message = format!("its GKE cluster was deleted; `fleetward delete {id}` removes it from Ocean");
            let event =
                Event { change: self.change.to_owned(), ..Event::new(context, &record, Reason::Drift, message) };
            writes.extend(event.writes());
        }
        context.store.write(writes).await?;
        if let Err(error) = self.invocation.wake(WakeUp::of(&record)).await {
            tracing::warn!(%error, "the mark is stored, and waits for the sweep");
        }
        Ok(if exists { Outcome::AlreadyManaged(id) } else { Outcome::Marked(id) })
    }
}

/// The cluster's own name if no resource has it, or else that name with its location, and then its project too.
async fn free_id(context: &Context, Names { project, location, cluster_name }: &Names) -> Result<ResourceId> {
    let names = [
        cluster_name.clone(),
        format!("{cluster_name}-{location}"),
        format!("{cluster_name}-{location}-{}", project.replace(':', "-")),
    ];
    for name in &names {
        let id = ResourceId { kind: Kind::OceanCluster, name: name.parse().map_err(Error::Refused)? };
        if records::get(context, &id).await?.is_none() {
            return Ok(id);
        }
    }
    Err(Error::Refused(format!("the names {} are all taken; declare the cluster in a manifest", names.join(", "))))
}
