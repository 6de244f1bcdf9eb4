//! Azure: a client secret, a federated assertion, or the Azure CLI.

use std::sync::Arc;

use async_trait::async_trait;
use azure_core::credentials::{Secret, TokenCredential};
use azure_core::http::{ClientMethodOptions, ClientOptions, RetryOptions};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertion, ClientAssertionCredential,
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
};
use secrecy::{ExposeSecret, SecretString};

use super::{Grant, Place, explain, refused, stored, term_of};
use crate::aws_config;
use crate::cloud::CloudError;
use crate::environment::var;
use crate::secrets::{LocalSecrets, SecretRef, Secrets};

/// What proves to Entra that we are the application.
enum Proof {
    Secret(SecretString),
    Assertion(Assertion),
}

/// A token of an issuer that the application trusts.
#[derive(Debug)]
struct Assertion(SecretString);

#[async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.0.expose_secret().to_owned())
    }
}

pub(super) async fn grant(place: &Place) -> Result<Grant, CloudError> {
    let (credential, advice) = match proof(place).await? {
        Some(proof) => (as_application(proof)?, "check the application's credentials"),
        None => (
            as_cli_user()?,
            "run `az login`, or set AZURE_ACCESS_TOKEN, or AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET",
        ),
    };
    let token = credential.get_token(&[&scope()], None).await;
    let token = token.map_err(|error| refused(format!("{advice} ({})", explain(&error))))?;
    let lifetime = token.expires_on - azure_core::time::OffsetDateTime::now_utc();
    Ok((token.token.secret().into(), term_of(lifetime.try_into().unwrap_or_default())))
}

/// A national cloud's Resource Manager is its own audience; anything else at the endpoint stands for the public one.
fn scope() -> String {
    let endpoint = var("FLEETWARD_AZURE_ENDPOINT").unwrap_or_default();
    let national = ["https://management.usgovcloudapi.net", "https://management.chinacloudapi.cn"];
    let audience = national.into_iter().find(|url| *url == endpoint.trim_end_matches('/'));
    format!("{}/.default", audience.unwrap_or("https://management.azure.com"))
}

async fn proof(place: &Place) -> Result<Option<Proof>, CloudError> {
    if let Some(secret) = var("AZURE_CLIENT_SECRET") {
        return Ok(Some(Proof::Secret(secret.into())));
    }
    if let Some(path) = var("AZURE_FEDERATED_TOKEN_FILE") {
        let token = LocalSecrets::default().resolve(&SecretRef::File(path.into())).await;
        let token = token.map_err(|error| refused(format!("AZURE_FEDERATED_TOKEN_FILE: {error}")))?;
        return Ok(Some(Proof::Assertion(Assertion(token))));
    }
    let Place::Lambda(name) = place else { return Ok(None) };
    application()?;
    Ok(Some(match stored(&format!("{name}/azure-client-secret")).await? {
        Some(secret) => Proof::Secret(secret),
        None => Proof::Assertion(role_assertion().await?),
    }))
}

/// AWS's word that we have the function's role.
async fn role_assertion() -> Result<Assertion, CloudError> {
    let config = aws_config::load().await.map_err(|error| refused(error.to_string()))?;
    let request = aws_sdk_sts::Client::new(config).get_web_identity_token();
    // Entra does not take ES384, the only other choice.
    let reply = request.audience("api://AzureADTokenExchange").signing_algorithm("RS256").send().await;
    let reply = reply.map_err(|error| {
        refused(format!(
            "AWS gave no web identity token: enable outbound web identity federation for the account, or store a \
             client secret ({})",
            aws_config::root_cause(&error)
        ))
    })?;
    Ok(Assertion(reply.web_identity_token.unwrap_or_default().into()))
}

/// The tenant's id and the client's.
fn application() -> Result<(String, String), CloudError> {
    let ids = var("AZURE_TENANT_ID").zip(var("AZURE_CLIENT_ID"));
    ids.ok_or_else(|| refused("no application is named: set AZURE_TENANT_ID and AZURE_CLIENT_ID"))
}

fn as_application(proof: Proof) -> Result<Arc<dyn TokenCredential>, CloudError> {
    let (tenant, client) = application()?;
    // The turn that needs the token is itself tried again, without holding up those behind it.
    let client_options = ClientOptions { retry: RetryOptions::none(), ..ClientOptions::default() };
    Ok(match proof {
        Proof::Secret(secret) => {
            let (secret, options) =
                (Secret::new(secret.expose_secret().to_owned()), ClientSecretCredentialOptions { client_options });
            ClientSecretCredential::new(&tenant, client, secret, Some(options)).map_err(misconfigured)?
        }
        Proof::Assertion(assertion) => {
            let options = ClientAssertionCredentialOptions { client_options };
            ClientAssertionCredential::new(tenant, client, assertion, Some(options)).map_err(misconfigured)?
        }
    })
}

fn as_cli_user() -> Result<Arc<dyn TokenCredential>, CloudError> {
    let options = AzureCliCredentialOptions { tenant_id: var("AZURE_TENANT_ID"), ..Default::default() };
    Ok(AzureCliCredential::new(Some(options)).map_err(misconfigured)?)
}

fn misconfigured(error: azure_core::Error) -> CloudError {
    refused(explain(&error))
}
