//! Simulated Spot, GCE, GKE and Azure APIs, for Fleetward's demo, tests and benchmarks.
//!
//! One [`Sandbox`] answers for every cloud, in process through [`Sandbox::router`] or on loopback through
//! [`Sandbox::serve`]. It follows the vendors' documents and shares no code with Fleetward's clients, so that a
//! client's mistake cannot be mirrored here.
//!
//! Nothing runs in the background. Time is tokio's clock, whatever was due happens when the state is next looked at,
//! and all chance comes from one seed: under a paused clock, the same calls give the same replies.

mod azure;
mod control;
mod exchange;
mod faults;
mod gce;
mod gke;
mod journal;
mod keys;
mod kubernetes;
mod listen;
mod objects;
mod push;
mod quota;
mod router;
mod settings;
mod sign_in;
mod spot;
mod tokens;
mod world;

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

pub use crate::azure::Lock;
pub use crate::exchange::Cloud;
pub use crate::faults::{Failure, Fault, FaultId, Hook};
pub use crate::gke::GkeCluster;
pub use crate::journal::{Call, Change, Counts, Delivery, Effect};
pub use crate::listen::{Server, environment};
pub use crate::objects::{Error, Object};
pub use crate::push::{AuditEvent, JWKS_PATH};
pub use crate::settings::Settings;
pub use crate::sign_in::{AZURE_CLIENT_ID, AZURE_CLIENT_SECRET, AZURE_TENANT, GOOGLE_REFRESH_TOKEN};
pub use crate::tokens::{AZURE_TOKEN, GOOGLE_TOKEN, SPOT_TOKEN};
use crate::world::World;

/// The Google project that holds the GKE clusters `web` and `api`.
pub const PROJECT: &str = "acme-prod";
/// The zone of the GKE clusters `web` and `api`.
pub const ZONE: &str = "us-central1-a";
/// The Spot account that is bound to [`PROJECT`].
pub const SPOT_ACCOUNT: &str = "act-12345678";
/// An Azure subscription for examples. Any other exists too.
pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";

/// Every simulated cloud. Clones share one state.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    origin: Timestamp,
    started: Instant,
    world: Mutex<World>,
}

impl Sandbox {
    /// A sandbox whose clock shows the real time.
    pub fn new() -> Self {
        Self::seeded(0, Timestamp::now())
    }

    /// A sandbox that draws ids and chance from `seed`, and whose clock starts at `origin`.
    pub fn seeded(seed: u64, origin: Timestamp) -> Self {
        let world = Mutex::new(World::new(seed, origin));
        let sandbox = Self(Arc::new(Shared { origin, started: Instant::now(), world }));
        for name in ["web", "api"] {
            sandbox.add_gke_cluster(&Object::gke_cluster(PROJECT, ZONE, name));
        }
        sandbox
    }

    /// The time in the simulated clouds.
    pub fn now(&self) -> Timestamp {
        self.0.origin + self.0.started.elapsed()
    }

    /// Changes settings, with effect from the next call.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.world().settings);
    }

    /// Locks the state, having brought it up to the present.
    fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.world.lock();
        world.advance(self.now());
        world
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sandbox").field("origin", &self.0.origin).finish_non_exhaustive()
    }
}
