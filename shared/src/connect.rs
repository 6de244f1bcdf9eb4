//! Builds a [`Context`] on one of the two back ends, with the real clouds and clock.

#[cfg(feature = "embedded")]
use std::path::Path;
use std::sync::Arc;

use crate::clock::Clock;
use crate::cloud::sign_in::VendorSignIn;
use crate::cloud::{Clouds, Company, Endpoints, HttpTransport, Transport};
use crate::context::Settings;
use crate::entropy::Entropy;
use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::queue::sqs::SqsQueue;
use crate::records::Identity;
use crate::secrets::{DeploymentSecrets, Secrets};
#[cfg(feature = "embedded")]
use crate::state_file::StateFile;
use crate::store::Store;
use crate::store::dynamodb::DynamoDbStore;
use crate::{Context, Result, environment};

/// On the state file at `path`, which is made if there is none.
#[cfg(feature = "embedded")]
pub async fn embedded(path: &Path) -> Result<Context> {
    on_file(StateFile::open(path)?)
}

/// On the state file at `path`, for reading only. A missing file reads as empty, and is not made.
#[cfg(feature = "embedded")]
pub async fn embedded_read_only(path: &Path) -> Result<Context> {
    on_file(StateFile::open_read_only(path)?)
}

#[cfg(feature = "embedded")]
fn on_file(file: Arc<StateFile>) -> Result<Context> {
    assemble(file.clone(), file, Arc::new(crate::secrets::LocalSecrets::default()), VendorSignIn::local)
}

/// On the deployment `name`, as its operator. An error if there is no such deployment.
pub async fn aws(name: &str) -> Result<Context> {
    let context = on_deployment(name, None, VendorSignIn::local)?;
    context.store.get(&[Identity::key()]).await?;
    Ok(context)
}

/// On the deployment `name`, as one of its functions. It makes no call, since every cold start waits for it.
pub fn on_lambda(name: &str) -> Result<Context> {
    let base_url = environment::var("FLEETWARD_QUEUE_BASE_URL");
    let mut context = on_deployment(name, base_url, |transport| VendorSignIn::on_lambda(name, transport))?;
    context.clouds.keep_company(Company::OneOfMany);
    Ok(context)
}

fn on_deployment(
    name: &str,
    queue_base_url: Option<String>,
    sign_in: impl FnOnce(Arc<dyn Transport>) -> VendorSignIn,
) -> Result<Context> {
    let (store, queue) = (DynamoDbStore::new(name), SqsQueue::new(name, queue_base_url));
    assemble(Arc::new(store), Arc::new(queue), Arc::new(DeploymentSecrets::new(name)), sign_in)
}

fn assemble(
    store: Arc<dyn Store>,
    queue: Arc<dyn Queue>,
    secrets: Arc<dyn Secrets>,
    sign_in: impl FnOnce(Arc<dyn Transport>) -> VendorSignIn,
) -> Result<Context> {
    let transport = Arc::new(HttpTransport::default());
    let sign_in = Arc::new(sign_in(transport.clone()));
    Ok(Context {
        store,
        queue,
        clouds: Clouds::new(Endpoints::from_env()?, transport, sign_in, environment::var("SPOTINST_ACCOUNT")),
        secrets,
        clock: Clock::System,
        entropy: Entropy::system(),
        metrics: Metrics::default(),
        settings: Settings::from_env()?,
    })
}
