//! Reads AWS Secrets Manager.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_sdk_secretsmanager::Client;
use parking_lot::Mutex;
use secrecy::SecretString;

use super::SecretError;
use crate::aws_config;
use crate::cached::Cached;
use crate::clock::Clock;

/// How soon a rotated secret is noticed.
const KEPT_FOR: Duration = Duration::from_secs(300);

/// How soon a secret is noticed that was created after it was first looked for.
const ABSENCE_KEPT_FOR: Duration = Duration::from_secs(10);

type Value = Option<SecretString>;

/// The secrets that were read lately.
#[derive(Default)]
pub(super) struct Recent(Mutex<HashMap<String, Arc<Cached<Value, SecretError>>>>);

impl Recent {
    pub async fn get(&self, id: &str) -> Result<Value, SecretError> {
        let cached = self.0.lock().entry(id.to_owned()).or_default().clone();
        let fetch = async {
            let value = read(id).await?;
            let term = if value.is_some() { KEPT_FOR } else { ABSENCE_KEPT_FOR };
            Ok((value, term))
        };
        cached.get(Clock::System, fetch).await
    }
}

/// The present value of the secret `id`; none if there is no such secret, or it has no value yet.
pub(crate) async fn read(id: &str) -> Result<Value, SecretError> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    let failed = |cause: String| SecretError(format!("could not read the secret {id} from Secrets Manager: {cause}"));
    let config = aws_config::load().await.map_err(|error| failed(error.to_string()))?;
    let request = CLIENT.get_or_init(|| Client::new(config)).get_secret_value().secret_id(id);
    let secret = match Box::pin(request.send()).await {
        Ok(secret) => secret,
        Err(error) if error.as_service_error().is_some_and(|error| error.is_resource_not_found_exception()) => {
            return Ok(None);
        }
        Err(error) => return Err(failed(aws_config::root_cause(&error))),
    };
    let text = match secret.secret_binary {
        Some(binary) => String::from_utf8(binary.into_inner()).map_err(|_| failed("it is not UTF-8 text".into()))?,
        None => secret.secret_string.unwrap_or_default(),
    };
    Ok(super::value_of(&text))
}
