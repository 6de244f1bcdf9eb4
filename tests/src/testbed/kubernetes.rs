//! A real kube-apiserver on etcd. No controller runs, so a status stays as a test sets it.

use std::path::Path;

use anyhow::Result;
use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::{Certificate, Client, Method, RequestBuilder};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use super::daemon::Daemon;
use super::free_ports;

/// A running API server with RBAC on. Dropping it ends it and its etcd.
pub struct KubeApiServer {
    _daemons: [Daemon; 2],
    address: String,
    ca_pem: String,
    client: Client,
    folder: TempDir,
}

impl KubeApiServer {
    /// The token of a user who may do anything.
    pub const ADMIN_TOKEN: &str = "testbed-admin";

    /// Starts etcd and the API server, and waits until it is ready.
    pub async fn start() -> Result<Self> {
        Self::start_with_users(&[]).await
    }

    /// The same, with more users, each a token and a name. They may do nothing until a role is bound to them.
    pub async fn start_with_users(users: &[(&str, &str)]) -> Result<Self> {
        let (folder, [etcd_port, peer_port, port]) = (TempDir::new()?, free_ports()?);
        let ca_pem = write_keys(folder.path())?;
        let mut tokens = vec![format!("{},admin,admin,system:masters\n", Self::ADMIN_TOKEN)];
        tokens.extend(users.iter().map(|(token, name)| format!("{token},{name},{name}\n")));
        std::fs::write(folder.path().join("tokens.csv"), tokens.concat())?;
        let client =
            Client::builder().no_proxy().tls_certs_only([Certificate::from_pem(ca_pem.as_bytes())?]).build()?;
        let start = |program, arguments: String| {
            let arguments: Vec<_> = arguments.split_whitespace().map(String::from).collect();
            Daemon::start("kubernetes", program, folder.path(), &arguments, &[])
        };

        let (etcd_url, peer_url) = (format!("http://127.0.0.1:{etcd_port}"), format!("http://127.0.0.1:{peer_port}"));
        let arguments = format!(
            "--data-dir=etcd --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url}
             --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}
             --heartbeat-interval=20 --election-timeout=100 --unsafe-no-fsync"
        );
        let mut etcd = start("etcd", arguments)?;
        etcd.wait_for(|| client.get(format!("{etcd_url}/health"))).await?;

        let address = format!("127.0.0.1:{port}");
        let arguments = format!(
            "--etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
             --endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key
             --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-key-file=sa.key
             --service-account-signing-key-file=sa.key --service-account-issuer=https://{address}
             --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount"
        );
        let mut server = start("kube-apiserver", arguments)?;
        // The built-in namespaces appear a moment after the server says that it is ready.
        for path in ["readyz", "api/v1/namespaces/kube-system", "api/v1/namespaces/default"] {
            server.wait_for(|| client.get(format!("https://{address}/{path}")).bearer_auth(Self::ADMIN_TOKEN)).await?;
        }
        let server = Self { _daemons: [server, etcd], address, ca_pem, client, folder };
        std::fs::write(server.folder.path().join("kubeconfig"), server.kubeconfig(Self::ADMIN_TOKEN))?;
        Ok(server)
    }

    /// `HOST:PORT`, as GKE gives an endpoint.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The base URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// The certificate of the authority that signed the server's.
    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// A kubeconfig that names no file, for the user with this token.
    pub fn kubeconfig(&self, token: &str) -> String {
        let cluster = json!({"server": self.url(), "certificate-authority-data": BASE64_STANDARD.encode(&self.ca_pem)});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
            "current-context": "testbed",
        });
        kubeconfig.to_string()
    }

    /// A request by the administrator, to a path such as `/api/v1/nodes`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url())).bearer_auth(Self::ADMIN_TOKEN)
    }

    /// `kubectl` as the administrator.
    pub fn kubectl(&self) -> Result<Command> {
        let mut kubectl = super::command("kubernetes", "kubectl")?;
        kubectl.env("HOME", self.folder.path()).env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        Ok(kubectl)
    }
}

/// Writes the server's certificate and keys, and gives its authority's certificate.
fn write_keys(folder: &Path) -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "Fleetward test bed CA");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])?.signed_by(&key, &authority)?;
    std::fs::write(folder.join("tls.crt"), certificate.pem())?;
    std::fs::write(folder.join("tls.key"), key.serialize_pem())?;
    let service_accounts = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048)?;
    std::fs::write(folder.join("sa.key"), service_accounts.serialize_pem())?;
    Ok(authority.pem())
}
