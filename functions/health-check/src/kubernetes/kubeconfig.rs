//! Reads a kubeconfig as kubectl does, and refuses what one from elsewhere must not do on this machine.

use std::path::Path;

use fleetward_shared::cloud::is_safe_for_secrets;
use kube::Config;
use kube::config::{AuthInfo, ExecInteractiveMode, Kubeconfig, KubeconfigError};
use url::Url;

use super::Fault;

/// The settings of `context`, or of the current one. `folder` is where the kubeconfig lies, if it is a local file;
/// any other may neither run a command nor name a file.
pub(super) fn read(text: &str, context: Option<&str>, folder: Option<&Path>) -> Result<Config, Fault> {
    let mut kubeconfig = Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}')).map_err(unusable)?;
    if let Some(context) = context {
        kubeconfig.current_context = Some(context.to_owned());
    }
    keep_only_the_current_context(&mut kubeconfig);
    for (field, path) in files(&mut kubeconfig) {
        path.take_if(|path| path.is_empty());
        if let Some(path) = path {
            *path = folder.ok_or_else(|| forbidden(field))?.join(&*path).to_string_lossy().into_owned();
        }
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|user| user.auth_info.as_mut()) {
        confine_commands(user, folder)?;
    }
    let mut config = Config::try_from(kubeconfig).map_err(unusable)?;
    if !Url::parse(&config.cluster_url.to_string()).is_ok_and(|server| is_safe_for_secrets(&server)) {
        return Err(Fault::new("the kubeconfig's server must be an https URL, or an http URL on loopback"));
    }
    if config.cluster_url.scheme_str() == Some("http") {
        // A proxy would see the token of a plain request.
        config.proxy_url = None;
    }
    Ok(config)
}

/// What the other contexts ask for is never done, and so is no ground for a refusal.
fn keep_only_the_current_context(kubeconfig: &mut Kubeconfig) {
    let current = kubeconfig.contexts.iter().find(|named| Some(&named.name) == kubeconfig.current_context.as_ref());
    let current = current.and_then(|named| named.context.as_ref());
    kubeconfig.clusters.retain(|named| current.is_some_and(|current| current.cluster == named.name));
    kubeconfig.auth_infos.retain(|named| current.is_some_and(|current| current.user.as_ref() == Some(&named.name)));
}

fn files(kubeconfig: &mut Kubeconfig) -> Vec<(&'static str, &mut Option<String>)> {
    let clusters = kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut files: Vec<_> =
        clusters.map(|cluster| ("certificate-authority", &mut cluster.certificate_authority)).collect();
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        files.push(("client-certificate", &mut user.client_certificate));
        files.push(("client-key", &mut user.client_key));
        files.push(("tokenFile", &mut user.token_file));
    }
    files
}

fn confine_commands(user: &mut AuthInfo, folder: Option<&Path>) -> Result<(), Fault> {
    if user.auth_provider.is_some() && folder.is_none() {
        return Err(forbidden("auth-provider"));
    }
    if let Some(exec) = &mut user.exec {
        let folder = folder.ok_or_else(|| forbidden("exec"))?;
        // A bare name is looked for on the PATH.
        if let Some(command) = exec.command.as_mut().filter(|command| command.contains(std::path::is_separator)) {
            *command = folder.join(&*command).to_string_lossy().into_owned();
        }
        // A worker has nobody to ask.
        exec.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    Ok(())
}

fn forbidden(field: &str) -> Fault {
    Fault::new(format!(
        "the kubeconfig has {field}, and only a local file may run commands or name files: embed the credentials"
    ))
}

fn unusable(error: KubeconfigError) -> Fault {
    Fault::new(match error {
        // The parser's own message quotes the lines around the fault, and those can hold a token.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => format!("the kubeconfig is not valid at line {}", place.line()),
            None => "the kubeconfig is not valid YAML".into(),
        },
        KubeconfigError::CurrentContextNotSet => {
            "the kubeconfig has no current-context; name one in spec.context".into()
        }
        KubeconfigError::LoadContext(name) => format!("the kubeconfig has no context {name:?}"),
        other => format!("the kubeconfig cannot be used: {other}"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn written(cluster: Value, user: Value) -> String {
        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [
                {"name": "a", "context": {"cluster": "a", "user": "a"}},
                {"name": "b", "context": {"cluster": "b", "user": "b"}},
            ],
            "clusters": [{"name": "a", "cluster": cluster}, {"name": "b", "cluster": {"server": "https://127.0.0.1:2"}}],
            "users": [{"name": "a", "user": user}, {"name": "b", "user": {"token": "b"}}],
        });
        kubeconfig.to_string()
    }

    fn of_user(user: Value) -> String {
        written(json!({"server": "https://127.0.0.1:1"}), user)
    }

    fn refusal(text: &str) -> String {
        read(text, None, None).unwrap_err().to_string()
    }

    #[test]
    fn one_that_is_not_a_local_file_may_neither_run_commands_nor_name_files() {
        for (field, value) in [
            ("exec", json!({"command": "true"})),
            ("auth-provider", json!({"name": "gcp", "config": {"cmd-path": "true"}})),
            ("tokenFile", json!("token")),
            ("client-certificate", json!("tls.crt")),
            ("client-key", json!("tls.key")),
        ] {
            let text = of_user(json!({field: value}));
            assert!(refusal(&text).starts_with(&format!("the kubeconfig has {field},")), "{field}");
            assert_eq!(read(&text, Some("b"), None).unwrap().cluster_url, "https://127.0.0.1:2/");
        }
        let text = written(json!({"server": "https://127.0.0.1:1", "certificate-authority": "ca.crt"}), json!({}));
        assert!(refusal(&text).starts_with("the kubeconfig has certificate-authority,"));
    }

    #[test]
    fn paths_in_a_local_file_are_relative_to_it() {
        let user =
            |user| read(&format!("\u{feff}{}", of_user(user)), None, Some(Path::new("/home"))).unwrap().auth_info;
        assert_eq!(user(json!({"client-key": "keys/a"})).client_key.unwrap(), "/home/keys/a");
        assert_eq!(user(json!({"tokenFile": "/run/token"})).token_file.unwrap(), "/run/token");
        for (written, run) in [("bin/login", "/home/bin/login"), ("kubelogin", "kubelogin")] {
            assert_eq!(user(json!({"exec": {"command": written}})).exec.unwrap().command.unwrap(), run);
        }
    }

    #[test]
    fn plain_http_is_only_for_loopback_and_never_through_a_proxy() {
        let at =
            |server: &str| written(json!({"server": server, "proxy-url": "http://127.0.0.1:3"}), json!({"token": "a"}));
        assert!(refusal(&at("http://cluster.example")).contains("must be an https URL"));
        assert_eq!(read(&at("http://127.0.0.1:1"), None, None).unwrap().proxy_url, None);
    }

    #[test]
    fn a_broken_one_is_described_without_being_quoted() {
        assert_eq!(
            refusal("kind: Config\nusers: [{name: a, user: hunter2}]\n"),
            "the kubeconfig is not valid at line 2"
        );
        assert!(refusal("kind: Config").contains("no current-context"));
        assert!(read(&of_user(json!({})), Some("c"), None).unwrap_err().to_string().contains("no context \"c\""));
    }
}
