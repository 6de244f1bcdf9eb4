//! The `webhook` function: turns signed HTTP requests into imports. Lambda and `fleetward serve` run the same router.

mod audit;
mod intake;
mod push_token;
mod refusal;
mod report;
mod settings;
mod signature;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use fleetward_shared::Context;
use fleetward_shared::function::Invocation;
use http::{HeaderMap, StatusCode};
use serde_json::json;

use crate::intake::Outcome;
use crate::push_token::PushKeys;
use crate::refusal::Refusal;
use crate::report::{Cluster, News, Report};
pub use crate::settings::{PushSettings, Settings, SigningKey};

/// The largest body that is read. Google's largest audit entry fits, in base64.
pub const MAX_BODY_BYTES: usize = 1024 * 1024;

struct Hooks {
    context: Arc<Context>,
    settings: Settings,
    push_keys: PushKeys,
}

/// `POST /hooks/import` and `POST /hooks/gke`. A route that `settings` gives no way to verify refuses everything.
pub fn router(context: Arc<Context>, settings: Settings) -> Router {
    Router::new()
        .route("/hooks/import", post(import))
        .route("/hooks/gke", post(gke))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(Hooks { context, settings, push_keys: PushKeys::default() }))
}

async fn import(State(hooks): State<Arc<Hooks>>, headers: HeaderMap, body: Bytes) -> Result<Response, Refusal> {
    let keys = signature::keys(&hooks.context, hooks.settings.key.as_ref()).await?;
    let (id, at) = signature::verify(&keys, &headers, &body, hooks.context.clock.now())?;
    let cluster: Cluster = serde_json::from_slice(&body).map_err(|cause| {
        Refusal::Malformed(format!(r#"the body must be {{"project", "location", "clusterName"}}: {cause}"#))
    })?;
    hooks.take_in(Report { cluster, news: News::Wanted, id, at }).await
}

async fn gke(State(hooks): State<Arc<Hooks>>, headers: HeaderMap, body: Bytes) -> Result<Response, Refusal> {
    let push = hooks.settings.push.as_ref().ok_or(Refusal::Closed("no audience is configured"))?;
    hooks.push_keys.verify(&hooks.context, push, &headers).await?;
    match audit::read(&body).map_err(Refusal::Malformed)? {
        Ok(report) => hooks.take_in(report).await,
        // Pub/Sub would deliver anything that is not acknowledged for days.
        Err(why) => {
            tracing::info!(why, "audit event ignored");
            Ok(Json(json!({"outcome": "ignored", "reason": why})).into_response())
        }
    }
}

impl Hooks {
    async fn take_in(&self, report: Report) -> Result<Response, Refusal> {
        let change = self.context.entropy.token();
        let outcome = intake::take_in(&Invocation::begin(self.context.clone()), &report, &change).await?;
        let (word, resource) = (<&str>::from(&outcome), outcome.resource().map(ToString::to_string));
        tracing::info!(cluster = %report.cluster, event = report.id, outcome = word, resource, change, "webhook taken in");
        if matches!(outcome, Outcome::NoRule) {
            tracing::warn!(cluster = %report.cluster, "no ImportRule matches this cluster");
        }
        let status = if matches!(outcome, Outcome::Imported(_)) { StatusCode::ACCEPTED } else { StatusCode::OK };
        Ok((status, Json(json!({"outcome": word, "resource": resource, "change": change}))).into_response())
    }
}
