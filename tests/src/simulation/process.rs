//! One invocation or command: a process with its own clock and connections, which can die or freeze at any step.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fleetward_sandbox::SPOT_ACCOUNT;
use fleetward_shared::Context;
use fleetward_shared::clock::Clock;
use fleetward_shared::cloud::{Clouds, Endpoints};
use fleetward_shared::context::Settings;
use fleetward_shared::entropy::Entropy;
use fleetward_shared::secrets::LocalSecrets;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::cloud::RenewedTokens;
use super::{Mishap, Rig};
use crate::world::{BASE_URL, ORIGIN};

/// The default timing, with a drift scan every minute so that schedules end sooner.
pub(super) fn settings() -> Settings {
    Settings { drift_interval: Duration::from_secs(60), ..Settings::default() }
}

/// It is also the store, the queue and the transport of its [`Context`].
pub(super) struct Process {
    pub rig: Arc<Rig>,
    pub name: String,
    /// How many invocations are in its chain, as Lambda counts them.
    pub lineage: u32,
    /// When Lambda cuts it off.
    pub deadline: Instant,
    fate: Mutex<Option<Fate>>,
    struck: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Dead,
    Frozen,
}

impl Process {
    pub fn new(rig: &Arc<Rig>, function: &str, lineage: u32) -> Arc<Self> {
        let name = format!("{function}-{:03x}", rig.draw(1 << 12));
        let deadline = Instant::now() + settings().timeout;
        Arc::new(Self { rig: rig.clone(), name, lineage, deadline, fate: Mutex::default(), struck: Notify::new() })
    }

    /// Runs `work` on a cold context. None if the process died or ran out of time.
    pub async fn run<T>(self: Arc<Self>, work: impl AsyncFnOnce(Arc<Context>) -> T) -> Option<T> {
        let mut work = pin!(work(self.context()));
        let mut cut_off = self.deadline;
        loop {
            tokio::select! {
                biased;
                () = self.struck.notified() => {}
                done = &mut work => return Some(done),
                () = sleep_until(cut_off) => return None,
            }
            if *self.fate.lock() == Some(Fate::Dead) {
                self.rig.trace(&self.name, "dies");
                return None;
            }
            // Lambda would cut it off. A laptop that was shut goes on, with leases that have lapsed.
            self.rig.trace(&self.name, "freezes");
            self.rig.state.lock().stragglers += 1;
            sleep(Duration::from_secs(85) + self.rig.up_to(Duration::from_secs(90))).await;
            self.rig.state.lock().stragglers -= 1;
            (*self.fate.lock(), cut_off) = (None, Instant::now() + settings().timeout);
        }
    }

    /// A place at which the process can die.
    pub async fn may_die(&self) {
        if *self.fate.lock() == Some(Fate::Dead) || self.rig.crashes() {
            self.strike(Fate::Dead);
            std::future::pending::<()>().await;
        }
    }

    /// A place at which it can die or freeze.
    pub async fn step(&self) {
        self.may_die().await;
        if self.rig.strikes(Mishap::Stall) {
            self.strike(Fate::Frozen);
            tokio::task::yield_now().await;
        }
    }

    fn strike(&self, fate: Fate) {
        *self.fate.lock() = Some(fate);
        self.struck.notify_one();
    }

    fn context(self: &Arc<Self>) -> Arc<Context> {
        let (rig, skew) = (&self.rig, self.rig.schedule.weather.skew);
        let origin = match !skew.is_zero() && rig.strikes(Mishap::ClockSkew) {
            true => ORIGIN - skew + rig.up_to(2 * skew),
            false => ORIGIN,
        };
        let endpoints = Endpoints::all_at(&BASE_URL.parse().expect("it is a URL"));
        let tokens = Arc::new(RenewedTokens::default());
        Arc::new(Context {
            store: self.clone(),
            queue: self.clone(),
            clouds: Clouds::new(endpoints, self.clone(), tokens, Some(SPOT_ACCOUNT.to_owned())),
            secrets: Arc::new(LocalSecrets::default()),
            clock: Clock::Virtual { origin, since: rig.started },
            entropy: Entropy::seeded(rig.draw(u64::MAX)),
            metrics: Default::default(),
            settings: settings(),
        })
    }
}
