//! The `webhook` function on AWS Lambda.

use fleetward_shared::lambda;
use fleetward_webhook::{Settings, router};
use lambda_http::tower::ServiceExt;
use lambda_http::{Request, RequestExt, service_fn};
use tracing::Instrument;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda::Error> {
    let router = router(lambda::start()?, Settings::from_env(Some(&lambda::deployment()?))?);
    let handle = |request: Request| {
        // Only the `fleetward` targets are logged, and this binary's own is `webhook`.
        let span =
            tracing::info_span!(target: "fleetward", "invocation", request_id = request.lambda_context().request_id);
        router.clone().oneshot(request).instrument(span)
    };
    lambda_http::run(service_fn(handle)).await
}
