//! OpenTofu in a folder of its own, with providers from the test bed's mirror.

use std::path::Path;

use anyhow::Result;
use fleetward_sandbox::{AZURE_CLIENT_ID, AZURE_CLIENT_SECRET, AZURE_TENANT, GOOGLE_TOKEN, SUBSCRIPTION};
use fleetward_sandbox::{Sandbox, Server};
use tempfile::TempDir;
use tokio::process::Command;

/// An empty working folder for OpenTofu, removed on drop.
pub struct Tofu {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Tofu {
    /// A folder whose commands also get these variables, such as [`super::Ministack::environment`].
    pub fn new(variables: Vec<(&'static str, String)>) -> Result<Self> {
        Ok(Self { folder: TempDir::new()?, variables })
    }

    /// A folder whose google and azurerm providers talk to a sandbox, with nothing in their `provider` blocks.
    pub fn for_sandbox(sandbox: &Sandbox, server: &Server) -> Result<Self> {
        let mut tofu = Self::new(vec![
            ("GOOGLE_OAUTH_ACCESS_TOKEN", GOOGLE_TOKEN.into()),
            ("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", format!("{}/compute/v1/", server.url())),
            ("ARM_METADATA_HOSTNAME", server.tls_url().trim_start_matches("https://").into()),
            ("ARM_SUBSCRIPTION_ID", SUBSCRIPTION.into()),
            ("ARM_TENANT_ID", AZURE_TENANT.into()),
            ("ARM_CLIENT_ID", AZURE_CLIENT_ID.into()),
            ("ARM_CLIENT_SECRET", AZURE_CLIENT_SECRET.into()),
            ("ARM_RESOURCE_PROVIDER_REGISTRATIONS", "none".into()),
            ("ARM_PROVIDER_ENHANCED_VALIDATION", "false".into()),
            ("ARM_USE_CLI", "false".into()),
            ("ARM_USE_MSI", "false".into()),
            ("ARM_USE_OIDC", "false".into()),
        ])?;
        tofu.write("sandbox-ca.pem", sandbox.ca_pem())?;
        tofu.variables.push(("SSL_CERT_FILE", tofu.path().join("sandbox-ca.pem").display().to_string()));
        Ok(tofu)
    }

    /// The working folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file in the working folder.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(std::fs::write(self.path().join(name), text)?)
    }

    /// `tofu` with these arguments, in the working folder, without colour or prompts.
    pub fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut tofu = super::command("tofu", "tofu")?;
        tofu.args(arguments).current_dir(self.path()).env("HOME", self.path());
        tofu.env("TF_CLI_CONFIG_FILE", super::part("tofu")?.join("tofurc"));
        tofu.envs([("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0"), ("TF_CLI_ARGS", "-no-color")]);
        tofu.envs(self.variables.iter().cloned());
        Ok(tofu)
    }

    /// Runs [`Tofu::command`] and gives its standard output.
    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        super::output(&mut self.command(arguments)?).await
    }
}
