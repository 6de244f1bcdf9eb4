//! ministack, which stands in for SQS, DynamoDB, Lambda and the rest of AWS.

use anyhow::Result;
use tempfile::TempDir;

use super::daemon::Daemon;
use super::free_ports;

/// A running ministack with nothing in it. Dropping it ends it.
pub struct Ministack {
    daemon: Daemon,
    url: String,
    _folder: TempDir,
}

impl Ministack {
    /// Starts ministack and waits until it answers.
    pub async fn start() -> Result<Self> {
        Self::start_with(&[]).await
    }

    /// The same, with more variables, which its Lambda functions inherit.
    pub async fn start_with(variables: &[(&str, String)]) -> Result<Self> {
        let (folder, [port]) = (TempDir::new()?, free_ports()?);
        let url = format!("http://127.0.0.1:{port}");
        let mut all = aws_environment(&url);
        all.extend([
            ("BIND_HOST", "127.0.0.1".into()),
            ("MINISTACK_HOST", "127.0.0.1".into()),
            ("GATEWAY_PORT", port.to_string()),
            ("SFTP_ENABLED", "0".into()),
            ("IOT_MTLS_ENABLED", "0".into()),
            ("DOCKER_HOST", format!("unix://{}/no-docker.sock", folder.path().display())),
            ("TMPDIR", folder.path().display().to_string()),
        ]);
        let mut daemon = Daemon::start("python", "ministack", folder.path(), &[], &[&all, variables].concat())?;
        let client = reqwest::Client::builder().no_proxy().build()?;
        daemon.wait_for(|| client.get(format!("{url}/_ministack/health"))).await?;
        Ok(Self { daemon, url, _folder: folder })
    }

    /// The endpoint of every service.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The variables that point an AWS SDK or provider here, with dummy credentials.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        aws_environment(&self.url)
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        self.daemon.log()
    }
}

fn aws_environment(url: &str) -> Vec<(&'static str, String)> {
    let variables = [
        ("AWS_ENDPOINT_URL", url),
        ("AWS_REGION", "us-east-1"),
        ("AWS_DEFAULT_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    variables.map(|(name, value)| (name, value.into())).into()
}
