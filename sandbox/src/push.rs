//! What Pub/Sub pushes when a GKE cluster is created or deleted: the body, its token, and the keys that verify it.

use base64::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::exchange::Reply;
use crate::keys::SigningKey;
use crate::world::{World, stamp};
use crate::{Object, Sandbox};

/// Where the keys that sign push tokens are published.
pub const JWKS_PATH: &str = "/oauth2/v3/certs";

/// The entries of GKE's audit log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AuditEvent {
    /// The first entry of a creation.
    CreationStarted,
    /// The last entry of a creation that succeeded.
    Created,
    /// The last entry of a creation that failed.
    CreationFailed,
    /// A request to create that was refused, and so has no operation.
    CreationRejected,
    /// The last entry of a deletion that succeeded.
    Deleted,
}

fn key_id(rotation: usize) -> String {
    format!("push-{rotation}")
}

/// The current key and the one before it, as Google publishes them.
pub(crate) fn published_keys(world: &World) -> Reply {
    let publish = |id: String| {
        let mut key = json!(SigningKey::named(&id).public);
        json_patch::merge(&mut key, &json!({"kid": id, "use": "sig"}));
        key
    };
    let rotations = world.push_key_rotations.saturating_sub(1)..=world.push_key_rotations;
    let keys: Vec<_> = rotations.map(key_id).map(publish).collect();
    Reply::ok(json!({"keys": keys})).header("cache-control", "public, max-age=21600, must-revalidate")
}

impl Sandbox {
    /// A token as Pub/Sub sends it for the service account `email`, with `overrides` merged into its claims.
    pub fn push_token(&self, audience: &str, email: &str, overrides: Value) -> String {
        let mut claims = self.push_claims(audience, email);
        if !overrides.is_null() {
            json_patch::merge(&mut claims, &overrides);
        }
        let id = key_id(self.world().push_key_rotations);
        SigningKey::named(&id).sign(&id, &claims)
    }

    /// A token that names the current key, but is signed by one that was never published.
    pub fn forged_push_token(&self, audience: &str, email: &str) -> String {
        let id = key_id(self.world().push_key_rotations);
        SigningKey::named("forger").sign(&id, &self.push_claims(audience, email))
    }

    /// Signs with a new key from now on. The old one stays published until the next rotation.
    pub fn rotate_push_key(&self) {
        self.world().push_key_rotations += 1;
    }

    fn push_claims(&self, audience: &str, email: &str) -> Value {
        let (now, subject) = (self.now().as_second(), "100000000000000000002");
        json!({
            "iss": "https://accounts.google.com", "aud": audience, "azp": subject, "sub": subject,
            "email": email, "email_verified": true, "iat": now, "exp": now + 3600,
        })
    }

    /// The body that Pub/Sub pushes for an audit entry about a GKE cluster, which need not exist.
    ///
    /// Each call is a new event; send one body twice for a redelivery.
    ///
    /// # Panics
    /// If `cluster` is not a GKE cluster.
    pub fn push_body(&self, cluster: &Object, event: AuditEvent) -> Value {
        let Object::GkeCluster { project, location, name } = cluster else { panic!("{cluster} is not a GKE cluster") };
        let mut world = self.world();
        let (time, message_id) = (stamp(world.now), world.chance.number().to_string());
        let verb = if event == AuditEvent::Deleted { "Delete" } else { "Create" };
        let mut entry = json!({
            "insertId": world.chance.short_id(""),
            "logName": format!("projects/{project}/logs/cloudaudit.googleapis.com%2Factivity"),
            "timestamp": time,
            "receiveTimestamp": time,
            "severity": "NOTICE",
            "resource": {"type": "gke_cluster", "labels": {"project_id": project, "location": location, "cluster_name": name}},
            "operation": {"id": format!("operation-{}", world.chance.uuid()), "producer": "container.googleapis.com", "last": true},
            "protoPayload": {
                "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
                "serviceName": "container.googleapis.com",
                "methodName": format!("google.container.v1.ClusterManager.{verb}Cluster"),
                "resourceName": format!("projects/{project}/zones/{location}/clusters/{name}"),
                "status": {},
            },
        });
        let failure = json!({"status": {"code": 8, "message": "Insufficient quota to satisfy the request."}});
        let difference = match event {
            AuditEvent::Created | AuditEvent::Deleted => json!({}),
            AuditEvent::CreationStarted => json!({
                "operation": {"first": true, "last": null},
                "protoPayload": {"status": null, "request": {"cluster": {"name": name}}},
            }),
            AuditEvent::CreationFailed => json!({"severity": "ERROR", "protoPayload": failure}),
            AuditEvent::CreationRejected => json!({"severity": "ERROR", "protoPayload": failure, "operation": null}),
        };
        json_patch::merge(&mut entry, &difference);
        json!({
            "message": {
                "data": BASE64_STANDARD.encode(entry.to_string()),
                "attributes": {"logging.googleapis.com/timestamp": time},
                "messageId": message_id, "message_id": message_id, "publishTime": time, "publish_time": time,
            },
            "subscription": format!("projects/{project}/subscriptions/fleetward"),
        })
    }
}
