//! Chance: jitter and unique tokens. Nothing here is a secret.

use std::time::Duration;

use parking_lot::Mutex;
use uuid::Uuid;

/// The one source of chance, so that a simulation replays from its seed.
#[derive(Debug)]
pub struct Entropy(Option<Mutex<fastrand::Rng>>);

impl Entropy {
    /// Chance from the operating system.
    pub fn system() -> Self {
        Self(None)
    }

    /// Chance that follows from `seed`.
    pub fn seeded(seed: u64) -> Self {
        Self(Some(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    /// A random UUID.
    pub fn uuid(&self) -> Uuid {
        match &self.0 {
            Some(seeded) => uuid::Builder::from_random_bytes(seeded.lock().u128(..).to_be_bytes()).into_uuid(),
            None => Uuid::new_v4(),
        }
    }

    /// Sixteen random hexadecimal digits.
    pub fn token(&self) -> String {
        format!("{:016x}", self.bits())
    }

    /// Between half of `wait` and all of it.
    pub fn jitter(&self, wait: Duration) -> Duration {
        wait / 2 + wait * (self.bits() % 500) as u32 / 1000
    }

    fn bits(&self) -> u64 {
        // The two halves fix their version and variant bits in different places.
        let (high, low) = self.uuid().as_u64_pair();
        high ^ low
    }
}
