//! What each cloud counts together, and our copy of how much of it is left.

use std::time::Duration;

use http::{HeaderMap, Method};
use jiff::Timestamp;
use url::Url;

use crate::clock::between;
use crate::cloud::Api;

/// How soon to look again while the reply that tells what is left is on its way.
const REPLY_POLL: Duration = Duration::from_millis(50);

/// No window of Spot's is longer.
const WINDOW: Duration = Duration::from_secs(60);

/// Calls that spend the same quota.
#[derive(Clone, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum Quota {
    /// One of Azure's token buckets, under the last word of its header.
    #[strum(to_string = "{0}")]
    Bucket(&'static str),
    /// Spot's sliding window for one route and method.
    Window(String),
    /// Google's quota for one group of methods, of which replies say nothing.
    Unreported(&'static str),
}

impl Quota {
    /// The quota that a call spends.
    pub fn of(api: Api, method: &Method, url: &Url) -> Self {
        match (api, method) {
            (Api::Azure, &Method::GET | &Method::HEAD) => Self::Bucket("reads"),
            (Api::Azure, &Method::DELETE) => Self::Bucket("deletes"),
            (Api::Azure, _) => Self::Bucket("writes"),
            // Spot's ids all have a hyphen, and its other segments have none.
            (Api::Spot, _) => {
                let route = url.path().split('/').map(|part| if part.contains('-') { "ID" } else { part });
                Self::Window(route.fold(method.to_string(), |route, part| route + "/" + part))
            }
            _ if url.path().contains("/operations/") => Self::Unreported("operations"),
            (_, &Method::GET) => Self::Unreported("reads"),
            _ => Self::Unreported("writes"),
        }
    }

    /// A bucket's size, and its refill each second.
    fn bucket(&self) -> Option<(f64, f64)> {
        match self {
            Self::Bucket("reads") => Some((250.0, 25.0)),
            Self::Bucket(_) => Some((200.0, 10.0)),
            _ => None,
        }
    }

    /// The time between calls that a bucket keeps up for ever.
    pub fn spacing(&self) -> Option<Duration> {
        self.bucket().map(|(_, refill)| Duration::from_secs_f64(1.0 / refill))
    }
}

/// What is left of one quota. Nothing is paced until the cloud has reported it.
#[derive(Default)]
pub struct Allowance {
    report: Option<Report>,
    /// Calls that have been allowed and that no reply has counted yet.
    outstanding: u32,
}

struct Report {
    /// What was left at `at`, less what has been allowed since.
    left: f64,
    at: Timestamp,
    /// When a window next has room.
    reset: Timestamp,
}

impl Allowance {
    /// Allows one call, or says how long until there may be room.
    pub fn take(&mut self, quota: &Quota, now: Timestamp) -> Result<(), Duration> {
        if let Some(report) = &mut self.report {
            if let Some((size, refill)) = quota.bucket() {
                let refilled = report.left + between(report.at, now).as_secs_f64() * refill;
                (report.left, report.at) = (refilled.min(size.max(report.left)), now);
            }
            match quota.spacing() {
                _ if report.left >= 1.0 => {}
                Some(spacing) => return Err(spacing.mul_f64(1.0 - report.left).max(Duration::from_millis(1))),
                None if now < report.reset => return Err(between(now, report.reset)),
                // A reset promises room for one call, whose reply tells the rest.
                None if self.outstanding > 0 => return Err(REPLY_POLL),
                None => {}
            }
            report.left -= 1.0;
        }
        self.outstanding += 1;
        Ok(())
    }

    /// Ends a call that was allowed.
    pub fn settle(&mut self) {
        self.outstanding -= 1;
    }

    /// Learns from a reply what is left, which other clients spend too. `reserve` tokens of a bucket are left to them,
    /// so the more they take, the longer we wait.
    pub fn note(&mut self, quota: &Quota, headers: &HeaderMap, reserve: u32, now: Timestamp) {
        let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<u32>().ok();
        let (remaining, reserve) = match quota {
            Quota::Bucket(name) => (number(&format!("x-ms-ratelimit-remaining-subscription-{name}")), reserve),
            Quota::Window(_) => (number("x-ratelimit-remaining"), 0),
            Quota::Unreported(_) => return,
        };
        if let Some(remaining) = remaining {
            let reset = now + Duration::from_secs(number("x-ratelimit-reset").unwrap_or(1).into()).min(WINDOW);
            let left = f64::from(remaining) - f64::from(self.outstanding + reserve);
            self.report = Some(Report { left, at: now, reset });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    fn headers(pairs: &[(&'static str, u32)]) -> HeaderMap {
        pairs.iter().map(|&(name, value)| (http::HeaderName::from_static(name), value.into())).collect()
    }

    #[test]
    fn calls_in_flight_count_against_what_a_bucket_reports() {
        let (quota, mut allowance) = (Quota::Bucket("writes"), Allowance::default());
        (0..3).for_each(|_| allowance.take(&quota, at(0)).unwrap());
        allowance.note(&quota, &headers(&[("x-ms-ratelimit-remaining-subscription-writes", 4)]), 0, at(0));
        assert_eq!(allowance.take(&quota, at(0)), Ok(()));
        assert_eq!(allowance.take(&quota, at(0)), Err(Duration::from_millis(100)));
        assert_eq!(allowance.take(&quota, at(100)), Ok(()));
    }

    #[test]
    fn a_full_window_lets_one_call_through_at_its_reset() {
        let (quota, mut allowance) = (Quota::Window("GET".into()), Allowance::default());
        allowance.note(&quota, &headers(&[("x-ratelimit-remaining", 0), ("x-ratelimit-reset", 9)]), 0, at(0));
        assert_eq!(allowance.take(&quota, at(1000)), Err(Duration::from_secs(8)));
        assert_eq!(allowance.take(&quota, at(9000)), Ok(()));
        assert_eq!(allowance.take(&quota, at(9000)), Err(REPLY_POLL));
    }

    #[test]
    fn spot_counts_a_route_whatever_its_ids() {
        let of = |path| Quota::of(Api::Spot, &Method::GET, &format!("https://spot/{path}").parse().unwrap());
        assert_eq!(of("cluster/o-1/roll"), of("cluster/o-2/roll"));
        assert_ne!(of("cluster/o-1"), of("cluster"));
    }
}
