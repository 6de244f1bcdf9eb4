//! The controls over HTTP, under `/_sandbox/`. Each route is one of the sandbox's methods.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::exchange::{Cloud, Reply};
use crate::{AuditEvent, Error, Object, Sandbox};

pub(crate) fn answer(sandbox: &Sandbox, method: &str, path: &str, body: &[u8]) -> Reply {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let (route, rest) = path.split_once('/').unwrap_or((&path, ""));
    match run(sandbox, method, route, rest, body) {
        Ok(Value::String(text)) => Reply::ok(text),
        Ok(result) => Reply::ok(format!("{result:#}\n")),
        Err(error) => {
            let status = if matches!(error, Error::NotFound(_)) { 404 } else { 400 };
            Reply::new(status, format!("{:#}\n", json!({"error": error.to_string()})))
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Push {
    event: AuditEvent,
    audience: String,
    email: String,
}

fn run(sandbox: &Sandbox, method: &str, route: &str, rest: &str, body: &[u8]) -> Result<Value, Error> {
    let body: Value = if body.is_empty() { json!({}) } else { serde_json::from_slice(body)? };
    let object = || rest.parse::<Object>();
    let cloud = || serde_json::from_value::<Cloud>(rest.into());
    Ok(match (method, route) {
        ("GET", "settings") => json!(sandbox.world().settings),
        ("PATCH", "settings") => {
            let mut world = sandbox.world();
            let mut settings = json!(world.settings);
            json_patch::merge(&mut settings, &body);
            world.settings = serde_json::from_value(settings)?;
            json!(world.settings)
        }
        ("GET", "objects") if !rest.contains('/') => json!(sandbox.list(cloud()?)),
        ("GET", "objects") => sandbox.get(&object()?).ok_or(Error::NotFound(object()?))?,
        ("PUT", "objects") => sandbox.insert(&object()?, body)?,
        ("PATCH", "objects") => sandbox.patch(&object()?, body)?,
        ("DELETE", "objects") => sandbox.remove(&object()?).map(|()| json!({}))?,
        ("GET", "rolls") => json!(sandbox.rolls(&object()?)),
        ("POST", "rolls") => {
            json!({"rollId": sandbox.start_roll(&object()?, body["comment"].as_str().unwrap_or_default())?})
        }
        ("POST", "faults") => json!({"id": sandbox.inject(serde_json::from_value(body)?)}),
        ("DELETE", "faults") => done(|| sandbox.clear_faults()),
        ("GET", "counts") => json!(sandbox.world().journal.counts),
        ("GET", "calls") => json!(sandbox.calls()),
        ("DELETE", "calls") => done(|| sandbox.reset_calls()),
        ("GET", "effects") => json!(sandbox.effects()),
        ("GET", "deliveries") => json!(sandbox.deliveries()),
        ("POST", "expire-tokens") => cloud().map(|cloud| done(|| sandbox.expire_tokens(cloud)))?,
        ("POST", "restore-tokens") => done(|| sandbox.restore_tokens()),
        ("POST", "rotate-push-key") => done(|| sandbox.rotate_push_key()),
        ("GET", "ca") => sandbox.ca_pem().into(),
        ("GET", "kubeconfig") if rest.starts_with("gke/") => sandbox.kubeconfig(&object()?).into(),
        ("POST", "push") if rest.starts_with("gke/") => {
            let Push { event, audience, email } = serde_json::from_value(body)?;
            json!({"token": sandbox.push_token(&audience, &email, Value::Null), "body": sandbox.push_body(&object()?, event)})
        }
        _ => return Err(Error::Invalid(format!("there is no control {method} /_sandbox/{route}/{rest}"))),
    })
}

/// Runs a control that has nothing to report.
fn done(control: impl FnOnce()) -> Value {
    control();
    json!({})
}
