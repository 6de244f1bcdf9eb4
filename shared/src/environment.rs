//! The process's environment variables.

/// The value of `name`, without the white space around it. An empty one counts as unset, since that is how CI systems
/// and Terraform pass a value that they do not have.
pub fn var(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
