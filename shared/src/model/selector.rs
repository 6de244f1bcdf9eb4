//! Labels, and the selectors that pick resources by them.

use std::collections::BTreeMap;
use std::str::FromStr;

/// `metadata.labels`.
pub type Labels = BTreeMap<String, String>;

/// Whether `labels` has every pair of `wanted`, as a selector in a manifest asks.
pub fn matches_labels(wanted: &Labels, labels: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

/// A selector as typed: `key=value`, `key!=value`, `key` and `!key`, joined by commas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    key: String,
    value: Option<String>,
    negated: bool,
}

impl Selector {
    /// Whether every term holds.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Term { key, value, negated }| {
            labels.get(key).is_some_and(|actual| value.as_ref().is_none_or(|value| value == actual)) != *negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let term = |term: &str| {
            let (key, value, negated) = match (term.split_once("!="), term.split_once('=')) {
                (Some((key, value)), _) => (key, Some(value), true),
                (_, Some((key, value))) => (key, Some(value.strip_prefix('=').unwrap_or(value)), false),
                _ => term.trim().strip_prefix('!').map_or((term, None, false), |key| (key, None, true)),
            };
            match key.trim() {
                key if key.is_empty() || key.contains(['!', '=', ' ']) => {
                    Err(format!("{term:?} is not a selector term: use key=value, key!=value, key or !key"))
                }
                key => Ok(Term { key: key.to_owned(), value: value.map(|value| value.trim().to_owned()), negated }),
            }
        };
        text.split(',').map(term).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_term_selects_as_kubectl_does() {
        let labels = Labels::from([("env".into(), "prod".into())]);
        for (text, expected) in [
            ("env=prod", true),
            ("env == prod", true),
            ("env=dev", false),
            ("env!=dev", true),
            ("ring!=canary", true),
            ("env", true),
            ("!env", false),
            ("env=prod, !ring", true),
            ("env=prod,ring", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), expected, "{text}");
        }
        for text in ["", "=prod", "env,", "env in (prod)"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
