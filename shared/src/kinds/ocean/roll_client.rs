//! Spot's calls for rolls.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{RollProgress, RollRequest, RollResult, Spot};
use crate::cloud::CloudError;

/// Spot's own default.
const DEFAULT_BATCH_PERCENTAGE: u32 = 20;

/// The most that Spot keeps of a comment.
const MAX_COMMENT_CHARS: usize = 256;

/// A roll as Spot reports it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct SpotRoll {
    /// Spot's id for it.
    pub id: String,
    /// Its comment, where our operation id is.
    pub comment: String,
    /// How it ended; none while it runs.
    pub result: Option<RollResult>,
    /// How far it is.
    pub progress: RollProgress,
    /// The old nodes that are still there, each with Spot's word for why.
    pub unreplaced: Vec<String>,
}

impl TryFrom<Value> for SpotRoll {
    type Error = &'static str;

    fn try_from(roll: Value) -> Result<Self, Self::Error> {
        // A list spells two fields otherwise than a single roll does.
        let either = |one: &str, other: &str| roll.get(one).or(roll.get(other)).unwrap_or(&Value::Null);
        let count = |value: &Value| value.as_f64().unwrap_or_default() as u32;
        let nodes = roll["progress"]["detailedStatus"]["oldInstances"].as_array().into_iter().flatten();
        let left = |node: &Value| Some(format!("{} ({})", node["instanceName"].as_str()?, node["status"].as_str()?));
        Ok(Self {
            id: either("rollId", "id").as_str().ok_or("a roll has no id")?.to_owned(),
            comment: roll["comment"].as_str().unwrap_or_default().to_owned(),
            result: match roll["status"].as_str().ok_or("a roll has no status")? {
                "COMPLETED" => Some(RollResult::Completed),
                "FAILED" => Some(RollResult::Failed),
                "STOPPED" => Some(RollResult::Stopped),
                _ => None,
            },
            progress: RollProgress {
                percent: count(&roll["progress"]["value"]),
                batch: count(either("batchNumber", "currentBatch")),
                batches: count(&roll["numOfBatches"]),
            },
            unreplaced: nodes.filter(|node| node["status"] != "REPLACED").filter_map(left).collect(),
        })
    }
}

impl SpotRoll {
    /// Whether this is the roll that `request` started.
    pub fn answers(&self, request: &RollRequest) -> bool {
        !request.token.is_empty() && self.comment.contains(&request.token)
    }
}

impl Spot<'_> {
    /// Every roll of the cluster `id`, in any state.
    pub async fn rolls(self, id: &str) -> Result<Vec<SpotRoll>, CloudError> {
        self.items("list the rolls of", Method::GET, &["cluster", id, "roll"], &[], None).await
    }

    /// One roll.
    pub async fn roll(self, id: &str, roll: &str) -> Result<SpotRoll, CloudError> {
        self.item("follow the roll of", Method::GET, &["cluster", id, "roll", roll], &[], None).await
    }

    /// Starts a roll. Sent twice, it rolls twice.
    pub async fn start_roll(self, id: &str, request: &RollRequest) -> Result<SpotRoll, CloudError> {
        let config = self.spec.roll_config();
        let comment = format!("fleetward {}: {}", request.token, request.reason);
        let mut roll = json!({
            "batchSizePercentage": config.map_or(DEFAULT_BATCH_PERCENTAGE, |config| config.batch_size_percentage),
            "respectPdb": config.and_then(|config| config.respect_pdb).unwrap_or(true),
            "comment": comment.chars().take(MAX_COMMENT_CHARS).collect::<String>(),
        });
        if let Some(percentage) = config.and_then(|config| config.batch_min_healthy_percentage) {
            roll["batchMinHealthyPercentage"] = percentage.into();
        }
        if !request.launch_spec_ids.is_empty() {
            roll["launchSpecIds"] = json!(request.launch_spec_ids);
        }
        self.item("roll", Method::POST, &["cluster", id, "roll"], &[], Some(json!({"roll": roll}))).await
    }

    /// Cancels the batches of a roll that have not begun.
    pub async fn stop_roll(self, id: &str, roll: &str) -> Result<(), CloudError> {
        let body = json!({"roll": {"status": "STOPPED"}});
        self.items::<Value>("stop the roll of", Method::PUT, &["cluster", id, "roll", roll], &[], Some(body))
            .await
            .map(drop)
    }
}
