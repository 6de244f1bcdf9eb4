//! The knobs: how slow, how limited and how awkward the simulated clouds are.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::fmt::serde::unsigned_duration::friendly::compact::required as friendly;
use serde::{Deserialize, Serialize};

use crate::{PROJECT, SPOT_ACCOUNT};

/// How the clouds behave. The defaults are quick and forgiving.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// The round trip of every call. Half passes before the call takes effect, and half after.
    #[serde(with = "friendly")]
    pub latency: Duration,
    /// How long a GCE operation runs.
    #[serde(with = "friendly")]
    pub operation_time: Duration,
    /// How long a finished GCE operation and its `requestId` are remembered.
    #[serde(with = "friendly")]
    pub operation_retention: Duration,
    /// How long deleting an Azure group takes.
    #[serde(with = "friendly")]
    pub group_deletion_time: Duration,
    /// How long reads miss a new Azure group.
    #[serde(with = "friendly")]
    pub azure_read_lag: Duration,
    /// How long a roll takes, all batches together.
    #[serde(with = "friendly")]
    pub roll_time: Duration,
    /// How long Spot's lists miss a new cluster or roll.
    #[serde(with = "friendly")]
    pub list_lag: Duration,
    /// How long a token from a sign-in endpoint lasts.
    #[serde(with = "friendly")]
    pub token_lifetime: Duration,
    /// Whether GCE's per-minute quota, Azure's token buckets and Spot's window are enforced.
    pub quotas: bool,
    /// GCE's rate quota, for each project and group of methods.
    pub gce_calls_per_minute: u32,
    /// Spot's rate limit, for each route and method. Spot publishes no figure.
    pub spot_calls_per_minute: u32,
    /// The most health checks in a project.
    pub gce_check_limit: Option<usize>,
    /// The most groups in a subscription.
    pub azure_group_limit: usize,
    /// The most items in a page of a GCE or Azure list, whatever the caller asks for.
    pub page_size: usize,
    /// Whether Azure's replies give names, tag keys and locations in capitals.
    pub azure_respell: bool,
    /// Whether Spot's replies use its OpenAPI document's spellings, such as `headRoom`, in place of its SDK's.
    pub spot_respell: bool,
    /// Projects, regions, subscriptions and Azure locations that do not exist. All others do.
    pub missing: BTreeSet<String>,
    /// The Spot accounts, each with the Google project that it is bound to.
    pub spot_accounts: BTreeMap<String, String>,
    /// The account of a Spot call that names none.
    pub spot_default_account: String,
    /// Whether calls are logged. They are counted either way.
    pub log_calls: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            latency: Duration::ZERO,
            operation_time: Duration::from_millis(20),
            operation_retention: Duration::from_hours(1),
            group_deletion_time: Duration::from_millis(20),
            azure_read_lag: Duration::ZERO,
            roll_time: Duration::from_millis(1200),
            list_lag: Duration::ZERO,
            token_lifetime: Duration::from_hours(1),
            quotas: false,
            gce_calls_per_minute: 1500,
            spot_calls_per_minute: 100,
            gce_check_limit: None,
            azure_group_limit: 980,
            page_size: 1000,
            azure_respell: false,
            spot_respell: false,
            missing: BTreeSet::new(),
            spot_accounts: BTreeMap::from([(SPOT_ACCOUNT.into(), PROJECT.into())]),
            spot_default_account: SPOT_ACCOUNT.into(),
            log_calls: true,
        }
    }
}
