//! What the DynamoDB store and the SQS queue do alike: try again where the SDK cannot, and word a failure.

use std::time::Duration;

use aws_sdk_dynamodb::error::ProvideErrorMetadata;

use crate::aws_config::root_cause;
use crate::entropy::Entropy;

/// With their pauses, these take about 3 s, which fits the time that an invocation keeps for saving results.
pub const ATTEMPTS: u32 = 8;

/// The pause before the second attempt. Each later one is twice as long.
pub const FIRST_PAUSE: Duration = Duration::from_millis(25);

/// Waits as long as is due after `failures` failed attempts.
pub async fn pause_before(failures: u32) {
    if let Some(doublings) = failures.checked_sub(1) {
        tokio::time::sleep(Entropy::system().jitter(FIRST_PAUSE * (1 << doublings))).await;
    }
}

/// What the service said, or else why it could not be asked.
pub fn explain(error: &(impl ProvideErrorMetadata + std::error::Error + 'static)) -> String {
    match (error.code(), error.message()) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        (Some(code), None) => code.to_owned(),
        (None, _) => root_cause(error),
    }
}
