//! Keeps the way to each cluster open between rounds, and paces how many clusters are begun at once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use fleetward_shared::function::Invocation;
use fleetward_shared::health::GkeCluster;
use fleetward_shared::secrets::SecretRef;
use jiff::Timestamp;
use kube::Config;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::api::in_time;
use super::wire::{Link, Route};
use super::{Api, Fault, gke, kubeconfig};

/// Each open link holds a socket, and Lambda allows 1,024 open files.
const MAX_LINKS: usize = 400;

/// What is unused for this long is dropped.
const MAX_IDLE: Duration = Duration::from_secs(15 * 60);

/// How many clusters are begun at once, and how long one may keep the next waiting.
const PLACES: usize = 64;
const PATIENCE: Duration = Duration::from_secs(1);

/// Everything that decides where a link leads, so that a changed kubeconfig gets a new one.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Kubeconfig { text: String, context: Option<String>, folder: Option<PathBuf> },
    Gke(GkeCluster),
}

struct Known {
    config: Config,
    /// Set once a call suggests that `config` is out of date.
    spoilt: Arc<AtomicBool>,
    /// The open link, if there was a socket to spare for it.
    link: Option<(Arc<Link>, OwnedSemaphorePermit)>,
    used: Timestamp,
}

/// The clusters that this process has reached.
pub struct Clients {
    route: Route,
    known: Mutex<HashMap<Source, Known>>,
    sockets: Arc<Semaphore>,
    places: Semaphore,
}

impl Default for Clients {
    fn default() -> Self {
        Self::new(Route::Network)
    }
}

impl Clients {
    /// Clients whose calls go by `route`.
    pub fn new(route: Route) -> Self {
        Self {
            route,
            known: Mutex::default(),
            sockets: Arc::new(Semaphore::new(MAX_LINKS)),
            places: Semaphore::new(PLACES),
        }
    }

    /// Runs the check of one cluster when there is a place for it. A slow one gives up its place and carries on.
    pub async fn in_turn<T>(&self, check: impl Future<Output = T>) -> T {
        let place = self.places.acquire().await;
        let mut check = pin!(check);
        let prompt = tokio::time::timeout(PATIENCE, &mut check).await;
        drop(place);
        match prompt {
            Ok(outcome) => outcome,
            Err(_) => check.await,
        }
    }

    /// Forgets clusters that are no longer checked, and closes their connections.
    pub fn drop_idle(&self, now: Timestamp) {
        self.known.lock().retain(|_, known| known.used + MAX_IDLE > now);
    }

    /// The cluster of a kubeconfig that a spec refers to.
    pub async fn by_reference<'a>(
        &self,
        invocation: &'a Invocation,
        reference: &SecretRef,
        context: Option<&str>,
    ) -> Result<Api<'a>, Fault> {
        let text = in_time(invocation, "the kubeconfig's store", invocation.context.secrets.resolve(reference)).await?;
        let folder = match reference {
            SecretRef::File(path) => path.parent().map(Path::to_owned),
            _ => None,
        };
        let (text, context) = (text.map_err(Fault::new)?.expose_secret().to_owned(), context.map(str::to_owned));
        self.open(invocation, Source::Kubeconfig { text, context, folder }).await
    }

    /// The cluster of a kubeconfig that was read from another cluster.
    pub async fn by_text<'a>(&self, invocation: &'a Invocation, text: SecretString) -> Result<Api<'a>, Fault> {
        self.open(invocation, Source::Kubeconfig { text: text.expose_secret().to_owned(), context: None, folder: None })
            .await
    }

    /// A GKE cluster.
    pub async fn by_gke_name<'a>(&self, invocation: &'a Invocation, cluster: &GkeCluster) -> Result<Api<'a>, Fault> {
        self.open(invocation, Source::Gke(cluster.clone())).await
    }

    async fn open<'a>(&self, invocation: &'a Invocation, source: Source) -> Result<Api<'a>, Fault> {
        let (now, google) = (invocation.context.clock.now(), matches!(source, Source::Gke(_)));
        let config = match self.known.lock().get_mut(&source) {
            Some(known) if known.spoilt.load(Relaxed) => None,
            Some(Known { link: Some((link, _)), used, .. }) if link.expires.is_none_or(|expires| now < expires) => {
                *used = now;
                return Ok(Api::new(invocation, link.clone(), google));
            }
            known => known.map(|known| known.config.clone()),
        };
        let config = match (config, &source) {
            (Some(config), _) => config,
            (_, Source::Gke(cluster)) => gke::locate(invocation, cluster).await?,
            (_, Source::Kubeconfig { text, context, folder }) => {
                kubeconfig::read(text, context.as_deref(), folder.as_deref())?
            }
        };
        let link = Arc::new(Link::open(invocation, self.route, config.clone()).await?);
        let mut known = self.known.lock();
        known.remove(&source);
        let kept = self.sockets.clone().try_acquire_owned().ok().map(|socket| (link.clone(), socket));
        known.insert(source, Known { config, spoilt: link.spoilt.clone(), link: kept, used: now });
        Ok(Api::new(invocation, link, google))
    }
}
