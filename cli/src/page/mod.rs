//! The fleet page: a read-only view of the state, rendered here and needing nothing from elsewhere.

mod access;
mod detail;
mod filter;
mod fleet;
mod frame;
mod rollouts;
mod rows;
mod strip;

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};
use fleetward_shared::model::ResourceId;
use fleetward_shared::records::Identity;
use fleetward_shared::{Context, Error, Result};
use maud::html;
use serde::Deserialize;

pub use self::access::Access;
use self::filter::Filter;
use self::frame::Page;

/// `GET /` and `GET /r/KIND/NAME`, for those whom `access` lets in.
pub fn router(context: Arc<Context>, access: Access) -> Router {
    Router::new()
        .route("/", get(show_fleet))
        .route("/r/{kind}/{name}", get(show_resource))
        .route_layer(middleware::from_fn_with_state(Arc::new(access), access::guard))
        .with_state(context)
}

async fn show_fleet(State(context): State<Arc<Context>>, Query(filter): Query<Filter>) -> Response {
    answer(&context, fleet::page(&context, &filter)).await
}

#[derive(Deserialize)]
struct Subject {
    shoot: Option<String>,
}

async fn show_resource(
    State(context): State<Arc<Context>>,
    Path((kind, name)): Path<(String, String)>,
    Query(Subject { shoot }): Query<Subject>,
) -> Response {
    let page = async {
        let id: ResourceId = format!("{kind}/{name}").parse().map_err(Error::Refused)?;
        detail::page(&context, &id, shoot.as_deref()).await
    };
    answer(&context, page).await
}

async fn answer(context: &Context, page: impl Future<Output = Result<Page>>) -> Response {
    // A retired state would show the fleet as it was on the day that it moved.
    let (status, page) = match tokio::try_join!(Identity::of_active_store(context), page) {
        Ok((_, page)) => (StatusCode::OK, page),
        Err(error) => {
            let (status, title) = match error {
                Error::NotFound(_) | Error::Refused(_) => (StatusCode::NOT_FOUND, "Not found"),
                _ => (StatusCode::SERVICE_UNAVAILABLE, "The state cannot be read"),
            };
            let body = html! { section #error .card .empty data-live { h1 { (title) } p { (error) } } };
            (status, Page { title: title.to_owned(), body })
        }
    };
    page.respond(context, status)
}
