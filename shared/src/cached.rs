//! A value that is slow to get and wears out: a token, a secret, a set of keys.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;

use crate::clock::Clock;

/// How long a failure is repeated to callers before the source is asked again, and the least time between discards.
const PAUSE: Duration = Duration::from_secs(10);

/// How long a value outlives its term while its source fails.
const GRACE: Duration = Duration::from_secs(300);

/// Fetched at first use, and once for all who ask together.
///
/// It goes by the time of day, which moves on while Lambda keeps a process frozen.
pub struct Cached<T, E>(Mutex<State<T, E>>);

struct State<T, E> {
    kept: Option<Kept<T, E>>,
    discarded: Timestamp,
}

struct Kept<T, E> {
    outcome: Result<T, E>,
    renew: Timestamp,
    spoils: Timestamp,
}

impl<T, E> Default for Cached<T, E> {
    fn default() -> Self {
        Self(Mutex::new(State { kept: None, discarded: Timestamp::UNIX_EPOCH }))
    }
}

impl<T: Clone, E: Clone> Cached<T, E> {
    /// The value. `fetch` runs only if it is needed, and gives a new value with the term to keep it for.
    pub async fn get(&self, clock: Clock, fetch: impl Future<Output = Result<(T, Duration), E>>) -> Result<T, E> {
        let mut state = self.0.lock().await;
        if let Some(kept) = state.kept.as_ref().filter(|kept| clock.now() < kept.renew) {
            return kept.outcome.clone();
        }
        let (fetched, now) = (fetch.await, clock.now());
        let kept = match (fetched, state.kept.take()) {
            (Ok((value, term)), _) => Kept { outcome: Ok(value), renew: now + term, spoils: now + term + GRACE },
            (Err(_), Some(earlier)) if now < earlier.spoils => Kept { renew: now + PAUSE, ..earlier },
            (Err(error), _) => Kept { outcome: Err(error), renew: now + PAUSE, spoils: now },
        };
        state.kept.insert(kept).outcome.clone()
    }

    /// Has the next [`Self::get`] fetch again, if the value `is_outdated`. Whoever keeps saying so cannot flood the source.
    pub async fn discard(&self, clock: Clock, is_outdated: impl FnOnce(&T) -> bool) {
        let State { kept, discarded } = &mut *self.0.lock().await;
        let now = clock.now();
        if let Some(kept) = kept
            && now >= *discarded + PAUSE
            && kept.outcome.as_ref().is_ok_and(is_outdated)
        {
            (kept.renew, *discarded) = (now, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    /// Gives the number of each fetch, as a value good for a minute or as an error.
    #[derive(Default)]
    struct Source {
        cache: Cached<u32, u32>,
        fetches: AtomicU32,
    }

    fn at(second: i64) -> Clock {
        Clock::starting_at(Timestamp::from_second(1_000_000 + second).unwrap())
    }

    impl Source {
        async fn ask(&self, second: i64, works: bool) -> Result<u32, u32> {
            let fetch = async {
                tokio::task::yield_now().await;
                let number = self.fetches.fetch_add(1, Ordering::Relaxed) + 1;
                if works { Ok((number, Duration::from_secs(60))) } else { Err(number) }
            };
            self.cache.get(at(second), fetch).await
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_thousand_callers_share_one_fetch_whether_it_works_or_not() {
        for (works, expected) in [(true, Ok(1)), (false, Err(1))] {
            let source = Source::default();
            let answers = futures::future::join_all((0..1000).map(|_| source.ask(0, works))).await;
            assert!(answers.iter().all(|answer| *answer == expected));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_is_renewed_after_its_term_and_a_failure_after_a_pause() {
        let source = Source::default();
        assert_eq!(source.ask(0, false).await, Err(1));
        assert_eq!(source.ask(9, true).await, Err(1));
        assert_eq!(source.ask(11, true).await, Ok(2));
        assert_eq!(source.ask(69, true).await, Ok(2));
        assert_eq!(source.ask(72, true).await, Ok(3));
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_outlives_a_short_outage_of_its_source_but_not_a_long_one() {
        let source = Source::default();
        assert_eq!(source.ask(0, true).await, Ok(1));
        assert_eq!(source.ask(100, false).await, Ok(1));
        assert_eq!(source.ask(361, false).await, Err(3));
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_outdated_value_is_discarded_and_not_twice_in_a_row() {
        let source = Source::default();
        assert_eq!(source.ask(0, true).await, Ok(1));
        for (second, outdated, expected) in [(0, false, 1), (0, true, 2), (9, true, 2), (11, true, 3)] {
            source.cache.discard(at(second), |_| outdated).await;
            assert_eq!(source.ask(second, true).await, Ok(expected));
        }
    }
}
