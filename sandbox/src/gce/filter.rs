//! The `filter` of a list, on top-level text fields, in both of Google's syntaxes.

use std::sync::LazyLock;

use regex::Regex;

use super::invalid;
use crate::exchange::{Refusal, parse};

/// One comparison, in parentheses or not, and the word that joins it to the next.
static TERM: LazyLock<Regex> = LazyLock::new(|| {
    let term = r#"^\s*\(?\s*(\w+)\s*(=|!=|\beq\b|\bne\b)\s*(?:"([^"]*)"|'([^']*)'|([^\s()]+))\s*\)?\s*(OR\b|AND\b)?"#;
    Regex::new(term).expect("the pattern is fixed")
});

/// All groups must hold, and a group holds if any of its terms does: `OR` binds tighter than `AND`.
#[derive(Default)]
pub(super) struct Filter(Vec<Vec<Term>>);

struct Term {
    field: String,
    wanted: bool,
    test: Test,
}

enum Test {
    Equals(String),
    Matches(Regex),
}

impl Filter {
    pub fn new(text: Option<&str>) -> Result<Self, Refusal> {
        let Some(text) = text else { return Ok(Self::default()) };
        Self::read(text).ok_or_else(|| invalid("filter", text, "Invalid list filter expression."))
    }

    fn read(text: &str) -> Option<Self> {
        // A lone regular expression may hold parentheses and spaces without quotes.
        if let [field, operator @ ("eq" | "ne"), value] = text.trim().splitn(3, ' ').collect::<Vec<_>>()[..]
            && !field.starts_with('(')
        {
            return Some(Self(vec![vec![Term::new(field, operator, value.trim_matches(['"', '\'']))?]]));
        }
        let (mut groups, mut group, mut rest) = (Vec::new(), Vec::new(), text);
        while !rest.trim().is_empty() {
            let found = TERM.captures(rest)?;
            let value = found.get(3).or(found.get(4)).or(found.get(5))?;
            group.push(Term::new(&found[1], &found[2], value.as_str())?);
            if found.get(6).is_none_or(|word| word.as_str() != "OR") {
                groups.push(std::mem::take(&mut group));
            }
            rest = &rest[found[0].len()..];
        }
        let patterns = |group: &Vec<Term>| group.iter().any(|term| matches!(term.test, Test::Matches(_)));
        let mixed = groups.iter().any(patterns) && !groups.iter().all(|group| patterns(group) && group.len() == 1);
        (group.is_empty() && !mixed).then_some(Self(groups))
    }

    pub fn accepts(&self, name: &str, json: &str) -> bool {
        self.0.iter().all(|group| {
            group.iter().any(|term| match term.field.as_str() {
                "name" => term.holds(name),
                field => term.holds(parse(json)[field].as_str().unwrap_or_default()),
            })
        })
    }
}

impl Term {
    fn new(field: &str, operator: &str, value: &str) -> Option<Self> {
        let test = match operator {
            "eq" | "ne" => Test::Matches(Regex::new(&format!("^(?:{value})$")).ok()?),
            _ => Test::Equals(value.into()),
        };
        Some(Self { field: field.into(), wanted: matches!(operator, "=" | "eq"), test })
    }

    fn holds(&self, actual: &str) -> bool {
        self.wanted
            == match &self.test {
                Test::Equals(value) => {
                    value.strip_suffix('*').map_or(actual == value, |start| actual.starts_with(start))
                }
                Test::Matches(pattern) => pattern.is_match(actual),
            }
    }
}
