//! The two things that hcl-rs leaves to us: text that stays text, and the layout that `tofu fmt` wants.

use std::sync::LazyLock;

use anyhow::Result;
use hcl::format::{Format, Formatter};
use hcl::{Body, Expression, Identifier, ObjectKey, TemplateExpr, Traversal, Variable};
use regex::Regex;
use serde_json::Value;

/// `value` as a literal.
pub(super) fn literal(value: &Value) -> Expression {
    let key = |key: &str| match Identifier::new(key) {
        // `for` would begin a comprehension.
        Ok(identifier) if key.is_ascii() && key != "for" => ObjectKey::Identifier(identifier),
        _ => ObjectKey::Expression(text(key)),
    };
    match value {
        Value::Null => Expression::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::String(string) => text(string),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| (key(name), literal(member))).collect(),
    }
}

/// `string` as a literal. hcl-rs's own escaping leaves the second marker of `${a} %${b}` live.
pub(super) fn text(string: &str) -> Expression {
    let escape = |letter: char| match letter {
        '"' | '\\' | '\n' | '\r' | '\t' => letter.escape_default().to_string(),
        _ if letter.is_control() => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    let escaped: String = string.chars().map(escape).collect();
    TemplateExpr::QuotedString(escaped.replace("${", "$${").replace("%{", "%%{")).into()
}

/// `root.step.step`, of names that are identifiers.
pub(super) fn reference(root: &str, steps: &[&str]) -> Expression {
    let root = Traversal::builder(Variable::unchecked(root));
    steps.iter().fold(root, |path, step| path.attr(Identifier::unchecked(*step))).build().into()
}

/// `body` as a file, with the `=` of neighbouring lines in one column.
pub(super) fn formatted(body: &Body) -> Result<String> {
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^( *(?:[\w-]+|"(?:[^"\\]|\\.)*")) = (.*[^{])$"#).expect("the pattern is valid"));
    let plain = body.format_string(&mut Formatter::builder().compact_arrays(true).build_vec())?;
    // Text is always quoted, so only an empty block can end a line like this.
    let plain = plain.replace("{  }\n", "{}\n");
    let split = |line| (line, ASSIGNMENT.captures(line).map(|parts| parts.extract::<2>().1));
    let (lines, mut file): (Vec<_>, _) = (plain.lines().map(split).collect(), String::new());
    for run in lines.chunk_by(|(_, one), (_, next)| one.is_some() && next.is_some()) {
        let width = run.iter().filter_map(|(_, parts)| Some(parts.as_ref()?[0].chars().count())).max().unwrap_or(0);
        for (line, parts) in run {
            file += &parts.map_or_else(|| format!("{line}\n"), |[name, value]| format!("{name:width$} = {value}\n"));
        }
    }
    Ok(file)
}
