//! The way to Kubernetes API servers: [`Clients`] opens and keeps connections, and an [`Api`] makes the calls.

mod api;
mod clients;
mod collection;
mod gke;
mod kubeconfig;
mod wire;

pub use api::Api;
pub use clients::Clients;
pub use collection::Collection;
pub use wire::Route;

/// Why a cluster could not be read or written. It holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The HTTP status, if the cluster answered.
    pub status: Option<u16>,
    message: String,
}

impl Fault {
    /// A fault that is not an answer of the cluster's.
    pub fn new(message: impl ToString) -> Self {
        Self { status: None, message: message.to_string() }
    }

    /// Whether the cluster said that there is no such thing.
    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    fn of_trying_to(self, purpose: impl std::fmt::Display) -> Self {
        Self { message: format!("could not {purpose}: {}", self.message), ..self }
    }
}
