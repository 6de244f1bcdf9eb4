//! Builds a [`Context`] on one of the two back ends, with the real clouds and clock.

#[cfg(feature = "embedded")]
use std::path::Path;
use std::sync::Arc;

use crate::clock::Clock;
use crate::cloud::sign_in::VendorSignIn;
use crate::cloud::{Clouds, Endpoints, HttpTransport, Transport};
use crate::context::Settings;
use crate::entropy::Entropy;
use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::secrets::Secrets;
#[cfg(feature = "embedded")]
use crate::state_file::StateFile;
use crate::store::Store;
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

/// On the deployment `name`.
pub async fn aws(name: &str) -> Result<Context> {
    Err(crate::Error::Refused(format!("aws://{name}: this build has no AWS back end")))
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
