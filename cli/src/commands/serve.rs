//! `fleetward serve`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use fleetward_shared::Context;
use fleetward_shared::records::Identity;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::exit::Exit;
use crate::output;
use crate::page::{self, Access};
use crate::signals::Signals;
use crate::state::State;
use crate::workers::{Duty, Workers};

/// How long requests in flight get to finish.
const REQUEST_GRACE: Duration = Duration::from_secs(5);

/// How long a failure of the state keeps `/healthz` failing.
const FAILURE_MEMORY: Duration = Duration::from_secs(10);

/// Run the workers, the schedule, the webhook and the fleet page in one process
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleetward serve
  FLEETWARD_WEBHOOK_SECRET=whsec_... fleetward serve --listen 0.0.0.0:8080
  fleetward serve --state aws://prod      Only the page: the deployment runs the rest")]
pub struct Args {
    /// The IP address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", env = "FLEETWARD_LISTEN", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080")
}

pub async fn run(args: Args, state: &State) -> Result<Exit> {
    let mut signals = Signals::listen()?;
    let hooks = state.is_local().then(|| fleetward_webhook::Settings::from_env(None)).transpose()?;
    let listener = TcpListener::bind(args.listen).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {}; choose another with --listen", args.listen))?;
    let address = listener.local_addr()?;
    let access = Access::for_address(address)?;
    let context = state.open().await?;
    Identity::of_active_store(&context).await?;

    let workers = state.is_local().then(|| Arc::new(Workers::start(context.clone(), Duty::Service)));
    let mut router = health_endpoint(context.clone(), workers.clone());
    if let Some(settings) = hooks {
        router = router.merge(fleetward_webhook::router(context.clone(), settings));
    }
    match access {
        Some(access) => router = router.merge(page::router(context.clone(), access)),
        None => output::warn("the fleet page is not served, since this is not loopback: set FLEETWARD_PAGE_TOKEN"),
    }
    let closing = CancellationToken::new();
    let server = axum::serve(listener, router).with_graceful_shutdown(closing.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());
    output::note(format_args!("Serving {state} at http://{address}"));

    signals.next().await;
    output::note("Stopping once the work in hand is done.");
    closing.cancel();
    let stop = async {
        let _ = tokio::time::timeout(REQUEST_GRACE, server).await;
        if let Some(workers) = &workers {
            workers.stop().await;
        }
    };
    Ok(tokio::select! {
        () = stop => Exit::Success,
        () = signals.next() => Exit::Interrupted,
    })
}

/// Anyone may ask, so the answer says nothing of the fleet or of the cause, which is in the log.
fn health_endpoint(context: Arc<Context>, workers: Option<Arc<Workers>>) -> Router {
    let answer = async move || {
        let working = workers.is_none_or(|workers| !workers.has_failed_within(FAILURE_MEMORY));
        match working && Identity::of_active_store(&context).await.is_ok() {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "the state cannot be used\n"),
        }
    };
    Router::new().route("/healthz", get(answer))
}
