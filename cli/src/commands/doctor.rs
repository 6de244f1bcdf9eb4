//! `fleetward doctor`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fleetward_shared::Context;
use fleetward_shared::clock::between;
use fleetward_shared::cloud::{Api, Class, CloudError};
use fleetward_shared::function::Invocation;
use fleetward_shared::kinds::CloudSpec;
use fleetward_shared::model::{Kind, Lifecycle, Phase, Record, Scope, Spec};
use fleetward_shared::queue::Lane;
use fleetward_shared::records::{self, Identity};
use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use strum::IntoEnumIterator;

use crate::exit::Exit;
use crate::output::{BAD, DIM, Format, GOOD, Table, WARN, counted, harmless, paint, roughly};
use crate::state::State;

/// How late the schedule or a piece of work may be. The alarm on the sweep allows the same.
const LATE: Duration = Duration::from_secs(300);

/// How long a cloud has to answer, retries included.
const PATIENCE: Duration = Duration::from_secs(20);

const SCOPES_AT_ONCE: usize = 32;

/// Check the state, the queues and the credentials, and say how to mend them; changes nothing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward doctor
  fleetward --state aws://prod doctor -o json")]
pub struct Args {
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    result: Outcome,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    mend: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Outcome {
    Ok,
    Warning,
    Failed,
}

impl Outcome {
    fn of(self, check: impl ToString, message: impl ToString, mend: &str) -> Finding {
        Finding { check: check.to_string(), result: self, message: message.to_string(), mend: mend.to_owned() }
    }
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let findings = examine(state).await.unwrap_or_else(|error| {
        let mend = "check --state or FLEETWARD_STATE; for a deployment, also AWS_PROFILE and AWS_REGION";
        vec![Outcome::Failed.of("state", format!("{error:#}"), mend)]
    });
    args.output.print(&json!({"items": findings}), || table(&findings))?;
    Ok(if findings.iter().any(|finding| finding.result == Outcome::Failed) { Exit::Failure } else { Exit::Success })
}

fn table(findings: &[Finding]) -> String {
    let mut table = Table::bare();
    for Finding { check, result, message, mend } in findings {
        let style = match result {
            Outcome::Ok => GOOD,
            Outcome::Warning => WARN,
            Outcome::Failed => BAD,
        };
        table.row([paint(style, result), harmless(check).into_owned(), harmless(message).into_owned()]);
        if !mend.is_empty() {
            table.row([String::new(), String::new(), format!("{} {mend}", paint(DIM, "to mend:"))]);
        }
    }
    table.to_string()
}

async fn examine(state: &State) -> Result<Vec<Finding>> {
    if state.is_missing() {
        let mend = "`fleetward apply` makes it; or name another with --state";
        return Ok(vec![Outcome::Warning.of("state", format!("{state} does not exist"), mend)]);
    }
    let context = state.open_to_read().await?;
    Identity::of_active_store(&context).await?;
    let (mut fleet, mut findings) = (Vec::new(), Vec::new());
    for stored in context.store.list_all(Kind::ALL.iter().copied().flat_map(records::partitions)).await? {
        match stored.value.decode::<Record>() {
            Ok(record) => fleet.push(record),
            Err(error) => findings.push(Outcome::Failed.of("state", error, "upgrade Fleetward, or restore a backup")),
        }
    }
    fleet.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    if findings.is_empty() {
        findings.push(Outcome::Ok.of("state", format!("{state} holds {}", counted(fleet.len(), "resource")), ""));
    }
    findings.extend([resources(&fleet), backlog(state, &context, &fleet)]);
    if !state.is_local() {
        findings.push(schedule(&context).await?);
    }
    findings.extend(join_all(Lane::iter().map(|lane| queue(&context, lane))).await);
    findings.extend(clouds(&context, &fleet).await);
    // Operators may not read a deployment's secrets.
    if state.is_local() {
        findings.extend(secrets(&context, fleet).await);
    }
    Ok(findings)
}

/// Also where a fault in the credentials of a deployment's functions shows.
fn resources(fleet: &[Record]) -> Finding {
    let phases = fleet.iter().map(|record| (&record.id, record.phase()));
    let stuck: Vec<_> = phases.filter(|(_, (phase, _))| matches!(phase, Phase::Blocked | Phase::Failed)).collect();
    let Some((id, (_, why))) = stuck.first() else {
        return Outcome::Ok.of("resources", "none is blocked or failed", "");
    };
    let message = format!("{} blocked or failed; {id}: {why}", stuck.len());
    Outcome::Warning.of("resources", message, "`fleetward get` gives each cause; mend it, then `fleetward retry`")
}

fn backlog(state: &State, context: &Context, fleet: &[Record]) -> Finding {
    let now = context.clock.now();
    let is_late = |record: &&Record| {
        // A request in the inbox has no time of its own.
        let due = record.status.due.into_iter().chain(record.status.roll.due).min();
        let due = due.or(record.next_turn().filter(|_| state.is_local()).map(|(due, _)| due));
        due.is_some_and(|due| between(due, now) > LATE) && !record.is_leased(&*context.store, now)
    };
    let late: Vec<_> = fleet.iter().filter(is_late).collect();
    let Some(first) = late.first() else { return Outcome::Ok.of("work", "none is overdue", "") };
    let message = format!("{} waiting for a worker, such as {}", counted(late.len(), "resource"), first.id);
    match state.is_local() {
        true => Outcome::Warning.of("work", message, "run `fleetward sweep`, or keep `fleetward serve` running"),
        false => Outcome::Failed.of("work", message, "read the logs of the import, update and roll functions"),
    }
}

async fn schedule(context: &Context) -> Result<Finding> {
    let mend = "check that the schedule NAME-sweep is enabled, and read the logs of that function";
    let last = context.store.read::<Timestamp>(fleetward_sweep::last_tick_key()).await?;
    Ok(match last.map(|last| between(last.value, context.clock.now())) {
        Some(age) if age <= LATE => Outcome::Ok.of("sweep", format!("ran {} ago", roughly(age)), ""),
        Some(age) => Outcome::Failed.of("sweep", format!("has not run for {}", roughly(age)), mend),
        None => Outcome::Failed.of("sweep", "has never run; a new deployment takes a minute", mend),
    })
}

async fn queue(context: &Context, lane: Lane) -> Finding {
    let check = format!("queue {lane}");
    match context.queue.dead_letters(lane).await.map(|letters| letters.len()) {
        Ok(0) => Outcome::Ok.of(check, "no dead letters", ""),
        Ok(count) => Outcome::Failed.of(
            check,
            counted(count, "dead letter"),
            "`fleetward dlq list` shows them; mend the cause, then `fleetward dlq redrive`",
        ),
        Err(error) => {
            Outcome::Failed.of(check, error, "apply infra/ again, and check that you have the operators' policy")
        }
    }
}

/// Lists one page of each scope in use, as the drift scan would.
async fn clouds(context: &Arc<Context>, fleet: &[Record]) -> Vec<Finding> {
    let specs = fleet.iter().filter_map(|record| record.in_force().cloud());
    let called = specs.filter(|spec| spec.controls().lifecycle != Lifecycle::Ignore);
    let scopes: BTreeMap<Scope, &dyn CloudSpec> = called.map(|spec| (spec.address().scope, spec)).collect();
    let lists = stream::iter(scopes).map(|(scope, spec)| list(context, scope, spec));
    let mut findings: Vec<_> = lists.buffered(SCOPES_AT_ONCE).collect().await;
    if fleet.iter().any(|record| matches!(&record.spec, Spec::ClusterHealth(spec) if spec.gke.is_some())) {
        let signed_in = context.clouds.sign_in.token(Api::Gke).await;
        findings.push(access("gke", Api::Gke, signed_in.map(|_| "your credentials give a token")));
    }
    findings
}

async fn list(context: &Arc<Context>, scope: Scope, spec: &dyn CloudSpec) -> Finding {
    let api = match scope {
        Scope::Gce { .. } => Api::Gce,
        Scope::Azure { .. } => Api::Azure,
        Scope::Spot { .. } => Api::Spot,
    };
    let invocation = Invocation { deadline: context.clock.now() + PATIENCE, ..Invocation::begin(context.clone()) };
    access(scope, api, spec.page(&invocation, None, &|_| false).await.map(|_| "your credentials can list it"))
}

fn access(check: impl ToString, api: Api, outcome: Result<&str, CloudError>) -> Finding {
    let error = match outcome {
        Ok(message) => return Outcome::Ok.of(check, message, ""),
        Err(error) => error,
    };
    let mend = match (error.class, api) {
        (Class::Throttled(_), _) => return Outcome::Warning.of(check, error, "wait a minute, and run this again"),
        (Class::SignIn, Api::Gce | Api::Gke) => {
            "run `gcloud auth application-default login`, or set GOOGLE_CREDENTIALS"
        }
        (Class::SignIn, Api::Azure) => {
            "run `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET"
        }
        (Class::SignIn, Api::Spot) => "set SPOTINST_TOKEN to a valid token",
        (Class::Denied, Api::Gce | Api::Gke) => "grant the permissions of the role in infra/examples/google-federation",
        (Class::Denied, Api::Azure) => "grant the actions of the role in infra/examples/azure-federation",
        (Class::Denied, Api::Spot) => "give the token's user access to this account",
        (Class::Retry, _) => "check the network, HTTPS_PROXY and any FLEETWARD_*_ENDPOINT",
        _ => "check the project, region, subscription or account that the manifests name",
    };
    Outcome::Failed.of(check, error, mend)
}

async fn secrets(context: &Context, fleet: Vec<Record>) -> Vec<Finding> {
    let (mut read, mut findings) = (0, Vec::new());
    for mut record in fleet {
        for (path, reference) in record.spec.secrets_mut() {
            match context.secrets.resolve(reference).await {
                Ok(_) => read += 1,
                Err(error) => {
                    findings.push(Outcome::Failed.of(&record.id, error, &format!("provide it, or change spec.{path}")));
                }
            }
        }
    }
    findings.extend((read > 0).then(|| Outcome::Ok.of("secrets", format!("{read} can be read"), "")));
    findings
}
