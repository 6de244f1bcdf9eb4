//! Reads the cloud objects of many resources with as few calls as will do.

use std::collections::BTreeMap;

use futures::future::join_all;
use jiff::Timestamp;

use crate::cloud::CloudError;
use crate::function::Invocation;
use crate::kinds::{CloudSpec, Object};
use crate::model::{Lifecycle, Record, Scope};

/// Up to this many objects of a scope are read one by one, and not listed.
const FEW: usize = 3;

/// A list that is nearly all other people's is given up once this few of ours are still to be found.
const STRAGGLERS: usize = 50;

/// What was at one resource's address.
#[derive(Clone, Debug)]
pub struct Observed {
    /// When the reading began. Whatever happened before then, less the settling time, shows in it.
    pub at: Timestamp,
    /// The objects, or why they could not be read.
    pub objects: Result<Vec<Object>, CloudError>,
}

impl Observed {
    /// Reads the object of one resource, unless its plan does not depend on it.
    pub async fn of(invocation: &Invocation, record: &Record) -> Self {
        let at = invocation.context.clock.now();
        match observable(record) {
            Some(spec) => Self { at, objects: spec.find(invocation, &record.status).await },
            None => Self { at, objects: Ok(Vec::new()) },
        }
    }
}

/// The spec to read by, unless no call may or need be made for `record`.
pub(super) fn observable(record: &Record) -> Option<&dyn CloudSpec> {
    let spec = record.in_force().cloud()?;
    let only_forgets = record.status.orphaning || spec.is_shared() || !spec.controls().lifecycle.writes();
    let idle = record.is_paused() || spec.controls().lifecycle == Lifecycle::Ignore;
    (!(idle || (record.status.deleting && only_forgets))).then_some(spec)
}

/// Observes `records`, which are all in one [`Scope`], in order.
pub async fn observe_scope(invocation: &Invocation, records: &[&Record]) -> Vec<Observed> {
    let at = invocation.context.clock.now();
    let names: Vec<_> = records.iter().map(|record| observable(record).map(|spec| spec.address().name)).collect();
    let mut found: BTreeMap<&str, Vec<Object>> = names.iter().flatten().map(|name| (&**name, Vec::new())).collect();
    let complete = match records.iter().find_map(|record| observable(record)) {
        // Spot's one list serves any number, and is the only way to find a cluster by name.
        Some(spec) if found.len() > if matches!(spec.address().scope, Scope::Spot { .. }) { 1 } else { FEW } => {
            list(invocation, spec, &mut found).await
        }
        _ => Ok(false),
    };
    let observe = records.iter().zip(&names).map(|(record, name)| {
        let listed = name.as_deref().and_then(|name| found.remove(name));
        let objects = match (&complete, listed) {
            (_, None) => Some(Ok(Vec::new())),
            (_, Some(objects))
                if objects.iter().any(|object| record.status.id.as_ref().is_none_or(|id| *id == object.id)) =>
            {
                Some(Ok(objects))
            }
            (Err(error), _) => Some(Err(error.clone())),
            // A list can lag, so it is never the only evidence that something has gone.
            (Ok(true), Some(objects)) if record.status.id.is_none() && record.status.outputs.is_empty() => {
                Some(Ok(objects))
            }
            (Ok(_), _) => None,
        };
        async move {
            match objects {
                Some(objects) => Observed { at, objects },
                None => Box::pin(Observed::of(invocation, record)).await,
            }
        }
    });
    join_all(observe.collect::<Vec<_>>()).await
}

/// Fills in `found` from the scope's list, and says whether the list was read to its end.
async fn list(
    invocation: &Invocation,
    spec: &dyn CloudSpec,
    found: &mut BTreeMap<&str, Vec<Object>>,
) -> Result<bool, CloudError> {
    let (mut cursor, mut seen, mut missing) = (None, 0, found.len());
    loop {
        let page = spec.page(invocation, cursor.as_deref(), &|name| found.contains_key(name)).await?;
        for object in page.objects {
            if let Some(objects) = found.get_mut(&*object.name) {
                missing -= usize::from(objects.is_empty());
                objects.push(object);
            }
        }
        seen += page.size;
        let sparse = missing <= STRAGGLERS && (found.len() - missing) * 10 < seen;
        if page.next.is_none() || missing == 0 || sparse {
            return Ok(page.next.is_none());
        }
        cursor = page.next;
    }
}
