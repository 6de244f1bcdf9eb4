//! The one configuration and HTTP client that all AWS clients of a process share.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use tokio::sync::OnceCell;

use crate::environment::var;
use crate::{Error, Result};

/// The roots of Amazon Trust Services, which AWS's endpoints outside China chain to.
const AMAZON_ROOTS: &[u8] = include_bytes!("amazon_roots.pem");

/// The configuration, loaded at first use from the AWS SDK's usual sources.
pub async fn load() -> Result<&'static SdkConfig> {
    static CONFIG: OnceCell<SdkConfig> = OnceCell::const_new();
    CONFIG.get_or_try_init(|| Box::pin(build())).await
}

async fn build() -> Result<SdkConfig> {
    let tls = TlsContext::builder().with_trust_store(trust_store()?).build();
    let tls = tls.map_err(|cause| Error::Refused(format!("TLS for AWS cannot be set up: {cause}")))?;
    let client = Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(tls.clone()).build()
    });
    // The SDK's default is to wait for ever for a reply.
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(10)).build();
    let config = aws_config::defaults(BehaviorVersion::latest()).http_client(client).timeout_config(timeouts);
    let config = config.load().await;
    match config.region() {
        Some(_) => Ok(config),
        None => Err(Error::Refused("no AWS region is set: set AWS_REGION, or AWS_PROFILE".into())),
    }
}

fn trust_store() -> Result<TrustStore> {
    if let Some(path) = var("AWS_CA_BUNDLE") {
        let pem = std::fs::read(&path).ok().filter(|pem| holds_certificates(pem));
        let refused = || Error::Refused(format!("AWS_CA_BUNDLE: {path} is not a readable file of PEM certificates"));
        return Ok(TrustStore::empty().with_pem_certificate(pem.ok_or_else(refused)?));
    }
    // Reading the system's authorities is most of a function's cold start, and AWS needs five of them.
    let amazon_suffices = var("AWS_LAMBDA_FUNCTION_NAME").is_some()
        && var("SSL_CERT_FILE").or(var("SSL_CERT_DIR")).is_none()
        && var("AWS_REGION").is_some_and(|region| !region.starts_with("cn-"));
    Ok(if amazon_suffices { TrustStore::empty().with_pem_certificate(AMAZON_ROOTS) } else { TrustStore::default() })
}

/// The SDK panics at a bundle that does not parse.
fn holds_certificates(pem: &[u8]) -> bool {
    let parsed = reqwest::Certificate::from_pem_bundle(pem).unwrap_or_default();
    !parsed.is_empty() && reqwest::Client::builder().tls_certs_only(parsed).build().is_ok()
}

/// The innermost cause of an SDK error. The outer ones say only "service error" or "dispatch failure".
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_must_hold_certificates() {
        assert!(holds_certificates(AMAZON_ROOTS));
        assert!(!holds_certificates(b"not PEM"));
        assert!(!holds_certificates(b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"));
    }
}
