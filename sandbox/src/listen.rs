//! The loopback listeners, plain and TLS.

use std::io;
use std::net::SocketAddr;

use axum::serve::Listener;
use axum::{Extension, Router};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::exchange::OverTls;
use crate::keys::TLS;
use crate::{AZURE_TOKEN, GOOGLE_TOKEN, SPOT_ACCOUNT, SPOT_TOKEN, Sandbox};

/// The variables that point Fleetward at a sandbox at `url`.
pub fn environment(url: &str) -> Vec<(&'static str, String)> {
    let variables = [
        ("FLEETWARD_GCE_ENDPOINT", url),
        ("FLEETWARD_GKE_ENDPOINT", url),
        ("FLEETWARD_AZURE_ENDPOINT", url),
        ("FLEETWARD_SPOT_ENDPOINT", url),
        ("GOOGLE_OAUTH_ACCESS_TOKEN", GOOGLE_TOKEN),
        ("AZURE_ACCESS_TOKEN", AZURE_TOKEN),
        ("SPOTINST_TOKEN", SPOT_TOKEN),
        ("SPOTINST_ACCOUNT", SPOT_ACCOUNT),
    ];
    variables.into_iter().map(|(name, value)| (name, value.into())).collect()
}

/// A sandbox's listeners. They close when this is dropped.
#[derive(Debug)]
#[must_use = "the listeners close when the server is dropped"]
pub struct Server {
    address: SocketAddr,
    tls_address: SocketAddr,
    _alive: watch::Sender<()>,
}

impl Server {
    /// The address of the plain listener.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The base URL of the plain listener.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The base URL of the TLS listener, whose certificate is signed by [`Sandbox::ca_pem`].
    pub fn tls_url(&self) -> String {
        format!("https://{}", self.tls_address)
    }

    /// The variables that point Fleetward at this server.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        environment(&self.url())
    }
}

impl Sandbox {
    /// Serves HTTP at `address`, and HTTPS on a free port beside it. Port 0 picks a free port.
    ///
    /// Only loopback is allowed, since the controls ask for no token.
    pub async fn serve(&self, address: SocketAddr) -> io::Result<Server> {
        if !address.ip().is_loopback() {
            let message = format!("the sandbox listens only on loopback, such as 127.0.0.1, and not on {address}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let (plain, tls) = (bind(address)?, bind(SocketAddr::new(address.ip(), 0))?);
        let (address, tls_address) = (plain.local_addr()?, tls.local_addr()?);
        self.world().gke.tls_address = Some(tls_address);

        let alive = watch::Sender::new(());
        spawn(Plain(plain), self.router(), alive.subscribe());
        let tls = Secure { plain: Plain(tls), handshakes: JoinSet::new() };
        spawn(tls, self.router().layer(Extension(OverTls)), alive.subscribe());
        Ok(Server { address, tls_address, _alive: alive })
    }

    /// The certificate of the authority behind the TLS listener.
    pub fn ca_pem(&self) -> &'static str {
        &TLS.ca_pem
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // A benchmark opens a thousand connections at once, and each that overflows the backlog stalls for a second.
    socket.listen(4096)
}

fn spawn(listener: impl Listener<Addr = SocketAddr>, router: Router, mut alive: watch::Receiver<()>) {
    let dropped = async move { while alive.changed().await.is_ok() {} };
    tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(dropped).into_future());
}

struct Plain(TcpListener);

impl Listener for Plain {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if stream.set_nodelay(true).is_ok() {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// Shakes hands side by side, so that a silent client holds up no other.
struct Secure {
    plain: Plain,
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for Secure {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = self.plain.accept() => {
                    let handshake = TlsAcceptor::from(TLS.server.clone()).accept(stream);
                    self.handshakes.spawn(async move { Ok((handshake.await?, peer)) });
                }
                Some(finished) = self.handshakes.join_next() => {
                    if let Ok(Ok(connection)) = finished {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.plain.local_addr()
    }
}
