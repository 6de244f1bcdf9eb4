//! The `import` function brings a resource under management: it creates what is missing and adopts what exists.

use async_trait::async_trait;
use fleetward_shared::Result;
use fleetward_shared::engine::{Executor, Plan, Setback, Turn, converge};
use fleetward_shared::events::Reason;
use fleetward_shared::function::{Function, Invocation};
use fleetward_shared::kinds::{CloudSpec, Edit, Moment, Object};
use fleetward_shared::model::{Status, Step};
use fleetward_shared::queue::{Lane, Work};

/// The handler.
#[derive(Clone, Copy, Debug, Default)]
pub struct Import;

#[async_trait]
impl Function for Import {
    async fn handle(&self, invocation: &Invocation, work: Vec<Work>) -> Vec<Result<()>> {
        converge(Lane::Import, self, invocation, work).await
    }
}

#[async_trait]
impl Executor for Import {
    async fn execute(
        &self,
        turn: &mut Turn<'_>,
        spec: &dyn CloudSpec,
        _: Step,
        plan: &Plan<'_>,
        owner: &str,
    ) -> Result<(), Setback> {
        match plan.object {
            Some(object) => adopt(turn, spec, object, owner).await,
            None => create(turn, spec, plan, owner).await,
        }
    }
}

async fn create(turn: &mut Turn<'_>, spec: &dyn CloudSpec, plan: &Plan<'_>, owner: &str) -> Result<(), Setback> {
    let (invocation, token) = (turn.invocation, turn.token_for(Step::Create));
    // The draft comes before the intent: it creates nothing, so its failure leaves nothing to look up.
    let draft = spec.draft(invocation, owner, &token).await?;
    let prepare = |status: &mut Status| {
        status.id = None;
        status.outputs.clear();
        spec.remember(Moment::Creating(&plan.fields), status);
    };
    turn.perform(Step::Create, &token, prepare, spec.create(invocation, draft, &token)).await
}

/// Takes ownership and changes nothing else. What differs is then the `update` function's.
async fn adopt(turn: &mut Turn<'_>, spec: &dyn CloudSpec, object: &Object, owner: &str) -> Result<(), Setback> {
    if spec.is_marked() && object.owner.as_deref() != Some(owner) {
        let (invocation, token) = (turn.invocation, turn.token_for(Step::Adopt));
        let mark = spec.update(invocation, Edit { object, changes: &[], owner, token: &token });
        return turn.perform(Step::Adopt, &token, |_| {}, mark).await;
    }
    let status = &mut turn.record.status;
    // Whatever was under way belonged to another object.
    (status.id, status.intent, status.roll) = (Some(object.id.clone()), None, Default::default());
    spec.remember(Moment::Accepted, status);
    turn.tell(Reason::Adopted, format!("adopted {}", object.id));
    Ok(())
}
