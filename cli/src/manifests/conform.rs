//! Turns a tree into the JSON that its shape asks for, noting every place where it cannot.

use fleetward_shared::model::Interval;
use serde_json::Value;

use super::fault::Fault;
use super::shape::{List, Map, Number, Shape, Text};
use super::suggest::{advice, nearest};
use super::tree::{Content, Entry, Node, Span};

/// A value in a manifest, with what to call it and where to point at it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub name: &'a str,
    pub span: Span,
    pub node: &'a Node<'a>,
}

impl<'a> From<&'a Entry<'a>> for Field<'a> {
    fn from(entry: &'a Entry<'a>) -> Self {
        Self { name: &entry.key, span: entry.span(), node: &entry.value }
    }
}

/// The value of `field`. It is of no use if anything was added to `faults`.
pub(super) fn conform(field: Field<'_>, shape: &Shape, faults: &mut Vec<Fault>) -> Value {
    let before = faults.len();
    let value = match (&field.node.content, &shape.list, &shape.map) {
        (Content::Null, ..) if shape.nullable => Ok(Value::Null),
        (Content::Text(text), ..) => scalar(field, text, shape),
        (Content::List(items), Some(rules), _) => Ok(list(field, items, rules, faults)),
        (Content::Map(_) | Content::Null, _, Some(rules)) => Ok(mapping(field, rules, faults)),
        _ => Err(mismatch(field, shape)),
    };
    let value = value.unwrap_or_else(|fault| {
        faults.push(fault);
        Value::Null
    });
    if shape.is_secret() && faults.len() > before {
        faults.truncate(before);
        let fault = Fault::new(field.span, format!("`{}` must say where a secret is kept", field.name));
        faults.push(fault.help("write one of {file: PATH}, {env: NAME} or {secretsManager: ID}").unquoted());
    }
    value
}

fn mismatch(field: Field<'_>, shape: &Shape) -> Fault {
    let found = match &field.node.content {
        Content::Null => "empty or null".to_owned(),
        Content::Text(text) => format!("{text:?}"),
        Content::List(_) => "a list".to_owned(),
        Content::Map(_) => "a mapping".to_owned(),
    };
    let fault = Fault::new(field.span, format!("`{}` must be {}, not {found}", field.name, shape.expectation()));
    match (&field.node.content, &shape.text) {
        (Content::Text(word), Some(text)) => match nearest(word, text.choices.iter().map(String::as_str)) {
            Some(meant) => fault.help(format!("did you mean `{meant}`?")),
            None => fault,
        },
        (Content::Text(word), _) if shape.list.is_some() => fault.help(format!("write [{word}]")),
        (Content::List(_), _) if shape.map.is_some() => fault.help("write its fields without `-` or brackets"),
        (Content::Null, Some(text)) if text.choices.is_empty() => fault.help("quote it if it is meant as text"),
        _ => fault,
    }
}

fn scalar(field: Field<'_>, text: &str, shape: &Shape) -> Result<Value, Fault> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if shape.boolean && (is_among(["true", "yes", "on"]) || is_among(["false", "no", "off"])) {
        return Ok(is_among(["true", "yes", "on"]).into());
    }
    let parsed = shape.number.as_ref().and_then(|rules| Some((rules, text.parse::<f64>().ok()?)));
    let value = match (parsed, &shape.text) {
        (Some((rules, parsed)), _) => number(field, text, parsed, rules)?,
        (None, Some(rules)) if rules.choices.is_empty() => Some(free_text(field, text, rules, &shape.description)?),
        (None, Some(rules)) => {
            rules.choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)).map(|choice| choice.as_str().into())
        }
        (None, None) => None,
    };
    value.ok_or_else(|| mismatch(field, shape))
}

fn number(field: Field<'_>, text: &str, parsed: f64, rules: &Number) -> Result<Option<Value>, Fault> {
    if parsed >= 8.0 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) {
        let fault = Fault::new(field.span, format!("{text} is octal to some YAML readers and decimal to others"));
        return Err(fault.help(format!("write {parsed}")));
    }
    if parsed > rules.capacity && rules.bounds.contains(parsed) {
        return Err(Fault::new(field.span, format!("{text} is too large for `{}`", field.name)));
    }
    let fits = parsed.is_finite() && rules.bounds.contains(parsed) && (!rules.whole || parsed.fract() == 0.0);
    Ok(fits.then(|| if rules.whole { (parsed as i64).into() } else { parsed.into() }))
}

fn free_text(field: Field<'_>, text: &str, rules: &Text, description: &str) -> Result<Value, Fault> {
    let (Field { name, span, .. }, length) = (field, text.chars().count());
    if let Some(bounds) = (!rules.length.contains(length as f64)).then(|| rules.length.in_words()).flatten() {
        return Err(Fault::new(span, format!("`{name}` has {length} characters, and takes {bounds}")));
    }
    if let Some(pattern) = rules.pattern.as_ref().filter(|pattern| !pattern.matches(text)) {
        let help = format!("{description} It must match {}", pattern.source);
        return Err(Fault::new(span, format!("{text:?} is not valid for `{name}`")).help(help.trim_start()));
    }
    if rules.is_interval {
        // Zero needs no unit.
        let text = if text == "0" { "0s" } else { text };
        return text.parse::<Interval>().map(|_| text.into()).map_err(|cause| Fault::new(span, cause));
    }
    Ok(text.into())
}

fn list(field: Field<'_>, items: &[Node<'_>], rules: &List, faults: &mut Vec<Fault>) -> Value {
    if let Some(bounds) = (!rules.count.contains(items.len() as f64)).then(|| rules.count.in_words()).flatten() {
        faults.push(Fault::new(field.span, format!("`{}` has {} items, and takes {bounds}", field.name, items.len())));
    }
    let item = |(place, node): (usize, &Node<'_>)| {
        conform(Field { name: &format!("{}[{place}]", field.name), span: node.span, node }, &rules.items, faults)
    };
    items.iter().enumerate().map(item).collect()
}

fn mapping(field: Field<'_>, rules: &Map, faults: &mut Vec<Fault>) -> Value {
    let (mut object, mut misspelt) = (serde_json::Map::new(), Vec::new());
    for entry in field.node.entries() {
        let known = rules.fields.get(&*entry.key);
        match known.or(rules.others.as_ref()) {
            // An optional field with nothing after its colon is one left out.
            Some(shape)
                if known.is_some()
                    && entry.value.is_null()
                    && !shape.nullable
                    && !rules.required.iter().any(|name| *name == entry.key) => {}
            Some(shape) => drop(object.insert(entry.key.to_string(), conform(entry.into(), shape, faults))),
            None => {
                let names: Vec<_> = rules.fields.keys().map(String::as_str).collect();
                misspelt.extend(nearest(&entry.key, names.iter().copied()));
                faults.push(unknown_field(entry, field.name, &names, home_of(&entry.key, rules).as_deref()));
            }
        }
    }
    for name in rules.required.iter().filter(|name| !object.contains_key(*name) && !misspelt.contains(&name.as_str())) {
        let fault = Fault::new(field.span, format!("field is required: {name}"));
        faults.push(fault.help(format!("add `{name}` to `{}`", field.name)));
    }
    let chosen = rules.exclusive.iter().filter(|name| object.contains_key(*name)).count();
    if !rules.exclusive.is_empty() && chosen != 1 && misspelt.is_empty() {
        let message = format!("`{}` takes exactly one of {}", field.name, rules.exclusive.join(", "));
        faults.push(Fault::new(field.span, message));
    }
    object.into()
}

/// The path of a field below this one that has a field called `key`: a sign of lost indentation.
fn home_of(key: &str, rules: &Map) -> Option<String> {
    let blocks = || rules.fields.iter().filter_map(|(name, shape)| Some((name, shape.map.as_deref()?)));
    let child = blocks().find(|(_, block)| block.fields.contains_key(key)).map(|(name, _)| name.clone());
    child.or_else(|| blocks().find_map(|(name, block)| Some(format!("{name}.{}", home_of(key, block)?))))
}

/// The fault of an entry of `parent` that is none of `names`, and may belong under `home`.
pub(super) fn unknown_field(entry: &Entry<'_>, parent: &str, names: &[&str], home: Option<&str>) -> Fault {
    let help = home.map_or_else(|| advice(&entry.key, names, "fields"), |home| format!("it belongs under `{home}`"));
    Fault::new(entry.key_span, format!("unknown field `{}` in `{parent}`", entry.key)).help(help)
}
