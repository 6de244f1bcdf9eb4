//! The `update` function converges what is under management, deletes it when asked, and scans scopes for drift.

use async_trait::async_trait;
use fleetward_shared::Result;
use fleetward_shared::engine::{Executor, Plan, Setback, Turn, converge};
use fleetward_shared::events::Reason;
use fleetward_shared::function::{Function, Invocation};
use fleetward_shared::kinds::fields::FieldChange;
use fleetward_shared::kinds::{CloudSpec, Edit, Moment, Object};
use fleetward_shared::model::{Status, Step};
use fleetward_shared::queue::{Lane, Work};

/// How many of a group's contents a refusal names.
const CONTENTS_NAMED: usize = 10;

/// The handler.
#[derive(Clone, Copy, Debug, Default)]
pub struct Update;

#[async_trait]
impl Function for Update {
    async fn handle(&self, invocation: &Invocation, work: Vec<Work>) -> Vec<Result<()>> {
        converge(Lane::Update, self, invocation, work).await
    }
}

#[async_trait]
impl Executor for Update {
    async fn execute(
        &self,
        turn: &mut Turn<'_>,
        spec: &dyn CloudSpec,
        step: Step,
        plan: &Plan<'_>,
        owner: &str,
    ) -> Result<(), Setback> {
        match (step, plan.object) {
            (Step::Delete, Some(object)) => delete(turn, spec, object).await,
            (_, Some(object)) => update(turn, spec, object, plan, owner).await,
            (_, None) => Ok(()),
        }
    }
}

async fn update(
    turn: &mut Turn<'_>,
    spec: &dyn CloudSpec,
    object: &Object,
    plan: &Plan<'_>,
    owner: &str,
) -> Result<(), Setback> {
    let (invocation, token, now) = (turn.invocation, turn.token_for(Step::Update), turn.now());
    let prepare = |status: &mut Status| {
        spec.remember(Moment::Updating(&plan.fields), status);
        // Once the update is made there is no difference left to show that a roll is owed, so that is stored first.
        if let Some((roll, applied)) = plan.roll.clone().zip(status.applied.as_ref()) {
            status.roll.keep_way_back(applied, &plan.fields);
            // What was forced for an earlier spec is not forced for this one.
            status.roll.owed.iter_mut().for_each(|earlier| earlier.force = false);
            status.roll.ask(roll, now);
            status.roll.due.take_if(|_| status.roll.running.is_none());
        }
    };
    let call = spec.update(invocation, Edit { object, changes: &plan.fields, owner, token: &token });
    turn.perform(Step::Update, &token, prepare, call).await?;
    turn.tell(Reason::Updated, format!("updated {}", FieldChange::list(&plan.fields)));
    Ok(())
}

async fn delete(turn: &mut Turn<'_>, spec: &dyn CloudSpec, object: &Object) -> Result<(), Setback> {
    let (invocation, token) = (turn.invocation, turn.token_for(Step::Delete));
    let contents = spec.contents(invocation).await?;
    if contents.is_empty() {
        return turn.perform(Step::Delete, &token, |_| {}, spec.delete(invocation, object, &token)).await;
    }
    let (named, more) = contents.split_at(contents.len().min(CONTENTS_NAMED));
    let more = if more.is_empty() { "" } else { " and more" };
    turn.refuse_deletion(format!(
        "it is not empty: it holds {}{more}; empty it, or only forget it with --orphan",
        named.join(", ")
    ));
    Ok(())
}
