//! Proxies and client certificates, on loopback servers of the test's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result};
use fleetward_sandbox::{Object, PROJECT, ZONE};
use fleetward_shared::model::Health::*;
use fleetward_tests::cli::Cli;
use fleetward_tests::health::Rig;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use crate::expect;

/// Serves each connection to a free loopback port with `serve`, and gives the address.
async fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Result<String>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    Ok(address)
}

/// The head of an HTTP request.
async fn head(stream: impl AsyncRead + Unpin) -> Result<String> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).await? > "\r\n".len() {}
    Ok(head)
}

#[tokio::test]
async fn https_proxy_carries_the_checks_unless_no_proxy_names_the_cluster() -> Result<()> {
    let tunnels = Arc::new(AtomicUsize::new(0));
    let counter = tunnels.clone();
    let proxy = listen(move |mut client| {
        let counter = counter.clone();
        async move {
            let head = head(&mut client).await?;
            let port = head.strip_prefix("CONNECT 127.0.0.1:").and_then(|rest| rest.split(' ').next());
            let mut server = TcpStream::connect(("127.0.0.1", port.context("not for loopback")?.parse()?)).await?;
            counter.fetch_add(1, Relaxed);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)?)
        }
    })
    .await?;

    let gke = format!("gke: {{project: {PROJECT}, location: {ZONE}, name: web}}");
    for (way, no_proxy, proxied) in [
        ("kubeconfig: {env: WEB}", "cluster.example", true),
        ("kubeconfig: {env: WEB}", "127.0.0.0/8", false),
        (&gke, "", true),
        (&gke, "127.0.0.1", false),
    ] {
        let (mut cli, web) = (Cli::start().await, Object::gke_cluster(PROJECT, ZONE, "web"));
        cli.sandbox.add_gke_cluster(&web);
        cli.set("WEB", cli.sandbox.kubeconfig(&web));
        cli.set("HTTPS_PROXY", format!("http://{proxy}"));
        cli.set("NO_PROXY", no_proxy);
        let manifest =
            format!("{{apiVersion: fleetward/v1, kind: ClusterHealth, metadata: {{name: web}}, spec: {{{way}}}}}");
        cli.apply(&manifest).await.success();
        let status = cli.status("ClusterHealth/web").await;
        assert_eq!(status["health"], "healthy", "{status}");
        assert_eq!(tunnels.swap(0, Relaxed) > 0, proxied, "{way} with NO_PROXY={no_proxy}");
    }
    Ok(())
}

#[tokio::test]
async fn a_client_certificate_beside_the_kubeconfig_is_presented() -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (authority, key) = (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
    let certificate = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &authority)?;
    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone())?;
    let provider = Arc::new(aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?)
        .with_single_cert(
            vec![certificate.der().clone()],
            key.serialize_der().try_into().map_err(anyhow::Error::msg)?,
        )?;
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let address = listen(move |stream| {
        let accepting = acceptor.accept(stream);
        async {
            let mut stream = accepting.await?;
            head(&mut stream).await?;
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").await?;
            Ok(stream.shutdown().await?)
        }
    })
    .await?;

    let rig = Rig::start().await?;
    for (name, text) in [("ca.crt", authority.pem()), ("tls.crt", certificate.pem()), ("tls.key", key.serialize_pem())]
    {
        std::fs::write(rig.folder.path().join(name), text)?;
    }
    for (user, health) in
        [(json!({}), Unknown), (json!({"client-certificate": "tls.crt", "client-key": "tls.key"}), Healthy)]
    {
        let kubeconfig = json!({
            "clusters": [{"name": "a", "cluster": {"server": format!("https://{address}"), "certificate-authority": "ca.crt"}}],
            "users": [{"name": "a", "user": user}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        });
        let checks = json!([{"condition": "Ready", "apiServer": true}]);
        let spec = json!({"kubeconfig": rig.kubeconfig(&kubeconfig.to_string())?, "checks": checks});
        expect(&rig.apply("ClusterHealth/web", spec).await?, health, "");
    }
    Ok(())
}
