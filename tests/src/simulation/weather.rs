//! What can go wrong, and how often it does in one schedule.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

/// Something that goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Mishap {
    /// A process dies, and its leases have to lapse.
    Crash,
    /// A process freezes until its leases have lapsed, and then goes on.
    Stall,
    /// A process has a clock that is wrong.
    ClockSkew,
    /// A call to the store takes seconds.
    StoreSlow,
    /// A call to the store fails, and has no effect.
    StoreDown,
    /// A write is made, and reported as failed.
    StoreReplyLost,
    /// The index of what is due is as it was at an earlier look.
    StaleIndex,
    /// A message is never delivered.
    MessageLost,
    /// A message is delivered twice.
    MessageDoubled,
    /// A message is held up, so that others overtake it.
    MessageDelayed,
    /// A send fails after some of its messages have gone.
    SendPartlyFailed,
    /// A cloud answers 503.
    ServerError,
    /// A call takes effect, and is answered 500.
    ErrorAfterEffect,
    /// A cloud throttles the account.
    Throttled,
    /// A token has expired.
    TokenExpired,
    /// An error quotes the caller's token.
    TokenEchoed,
    /// The connection drops before the call arrives.
    RequestLost,
    /// The connection drops after the call's effect.
    ReplyLost,
    /// The connection drops, and the call takes effect seconds later.
    LateEffect,
    /// A call takes longer than the settling time, and is then answered.
    SlowCall,
    /// A call is never answered.
    Hang,
    /// Half of the reply arrives.
    Truncated,
    /// The reply is HTML.
    NotJson,
    /// A page after the first of a list fails.
    PageFailed,
}

/// The longest that a call may take effect after its connection dropped, and that a list may lag. With twice
/// [`NARROW_SKEW`] and a call's latency they stay inside the settling time of 15 s, as the guarantees require.
pub(super) const LATENESS: Duration = Duration::from_secs(5);

const NARROW_SKEW: Duration = Duration::from_secs(2);

/// Two clocks are at most twice this apart, which is inside the 30 s by which a lease outlasts its invocation.
const WIDE_SKEW: Duration = Duration::from_secs(14);

/// The conditions of one schedule.
#[derive(Clone, Debug, Default)]
pub(super) struct Weather {
    /// The chance of each mishap, at each place where it can happen.
    pub rates: BTreeMap<Mishap, f64>,
    /// How far a clock may be from the truth.
    pub skew: Duration,
    /// How long Spot's lists and Azure's reads miss what is new.
    pub lag: Duration,
    /// How long a GCE operation and the deletion of an Azure group take.
    pub operation_time: Duration,
    /// How long a roll takes.
    pub roll_time: Duration,
}

impl Weather {
    /// No mishaps, on clouds that are as late as they may be.
    pub fn fair() -> Self {
        let (operation_time, roll_time) = (Duration::from_secs(6), Duration::from_secs(4));
        Self { lag: LATENESS, operation_time, roll_time, ..Self::default() }
    }

    /// Some mishaps are left out altogether, so that the others can pile up without drowning in them.
    pub fn random(rng: &mut Rng) -> Self {
        let mut pick = |choices: &[u64]| Duration::from_millis(choices[rng.usize(..choices.len())]);
        let mut weather = Self {
            rates: BTreeMap::new(),
            skew: pick(&[
                0,
                NARROW_SKEW.as_millis() as u64,
                NARROW_SKEW.as_millis() as u64,
                WIDE_SKEW.as_millis() as u64,
            ]),
            lag: pick(&[0, 1000, LATENESS.as_millis() as u64]),
            operation_time: pick(&[20, 2000, 8000, 40_000]),
            roll_time: pick(&[600, 6000, 45_000]),
        };
        let severity = [0.3, 1.0, 2.5][rng.usize(..3)];
        for mishap in <Mishap as strum::IntoEnumIterator>::iter().filter(|_| rng.bool()) {
            let rate = match mishap {
                Mishap::Crash | Mishap::StoreSlow => 0.01,
                Mishap::Stall | Mishap::StoreDown => 0.004,
                Mishap::ClockSkew | Mishap::StaleIndex | Mishap::MessageDoubled | Mishap::PageFailed => 0.3,
                Mishap::MessageLost | Mishap::MessageDelayed | Mishap::SendPartlyFailed => 0.1,
                _ => 0.02,
            };
            weather.rates.insert(mishap, rate * severity);
        }
        // Skew eats into the settling time, so it is wide only where the clouds are prompt.
        if weather.skew == WIDE_SKEW {
            weather.lag = Duration::ZERO;
            weather.rates.remove(&Mishap::LateEffect);
        }
        weather
    }
}
