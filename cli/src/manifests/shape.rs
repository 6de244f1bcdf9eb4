//! A JSON Schema compiled for walking: what a value may be, sorted by its type.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use fleetward_shared::model::{Kind, Spec};
use regex::Regex;
use serde_json::Value;

/// What one place in a manifest takes. The alternatives of a schema are folded into one shape.
#[derive(Debug, Default)]
pub(super) struct Shape {
    pub description: String,
    pub nullable: bool,
    pub boolean: bool,
    pub number: Option<Number>,
    pub text: Option<Text>,
    pub list: Option<Box<List>>,
    pub map: Option<Box<Map>>,
}

/// Inclusive bounds of a number, a length or a count.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

#[derive(Debug)]
pub(super) struct Number {
    pub whole: bool,
    pub bounds: Bounds,
    /// The most that the field's type holds.
    pub capacity: f64,
}

#[derive(Debug, Default)]
pub(super) struct Text {
    /// Empty if any text will do.
    pub choices: Vec<String>,
    pub length: Bounds,
    pub pattern: Option<Pattern>,
    pub is_interval: bool,
}

/// Compiled at first use, since most manifests use few of their kind's patterns.
#[derive(Debug)]
pub(super) struct Pattern {
    pub source: String,
    compiled: OnceLock<Regex>,
}

#[derive(Debug)]
pub(super) struct List {
    pub items: Shape,
    pub count: Bounds,
}

#[derive(Debug, Default)]
pub(super) struct Map {
    pub fields: BTreeMap<String, Shape>,
    pub required: Vec<String>,
    /// Fields of which exactly one must be given.
    pub exclusive: Vec<String>,
    /// What the values are, where the user chooses the keys.
    pub others: Option<Shape>,
}

impl Shape {
    /// The shape of the spec of `kind`.
    pub fn of(kind: Kind) -> &'static Self {
        static SHAPES: [OnceLock<Shape>; Kind::ALL.len()] = [const { OnceLock::new() }; Kind::ALL.len()];
        SHAPES[kind as usize].get_or_init(|| Self::compile(Spec::schema(kind).as_value()))
    }

    pub fn compile(schema: &Value) -> Self {
        let types = match &schema["type"] {
            Value::Array(types) => types,
            single => std::slice::from_ref(single),
        };
        let is = |name: &str| types.iter().any(|found| found == name);
        let mut shape = Self {
            description: schema["description"].as_str().unwrap_or_default().replace('\n', " "),
            nullable: is("null"),
            boolean: is("boolean"),
            number: (is("integer") || is("number")).then(|| Number::compile(schema, is("integer"))),
            text: is("string").then(|| Text::compile(schema)),
            list: is("array").then(|| {
                let count = Bounds::compile(schema, "minItems", "maxItems");
                Box::new(List { items: Self::compile(&schema["items"]), count })
            }),
            map: is("object").then(|| Box::new(Map::compile(schema))),
        };
        let alternatives = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
        shape.absorb(alternatives.map(Self::compile).collect());
        shape
    }

    fn absorb(&mut self, alternatives: Vec<Self>) {
        let mut maps = Vec::new();
        for other in alternatives {
            self.nullable |= other.nullable;
            self.boolean |= other.boolean;
            self.number = self.number.take().or(other.number);
            self.list = self.list.take().or(other.list);
            maps.extend(other.map);
            match (&mut self.text, other.text) {
                (Some(text), Some(more)) if !text.choices.is_empty() && !more.choices.is_empty() => {
                    text.choices.extend(more.choices);
                }
                (Some(text), Some(_)) => *text = Text::default(),
                (text, more) => *text = text.take().or(more),
            }
        }
        let alone = maps.len() == 1;
        let tagged = !alone && maps.iter().all(|map| map.fields.len() == 1 && map.required.len() == 1);
        for other in maps {
            let map = self.map.get_or_insert_default();
            if alone {
                map.required.extend(other.required);
                map.exclusive.extend(other.exclusive);
            } else if tagged {
                map.exclusive.extend(other.required);
            }
            map.fields.extend(other.fields);
            map.others = map.others.take().or(other.others);
        }
    }

    /// Whether this is a reference to a secret, where people are apt to write the secret itself.
    pub fn is_secret(&self) -> bool {
        self.map.as_ref().is_some_and(|map| map.fields.contains_key("secretsManager"))
    }

    /// What it takes, in words.
    pub fn expectation(&self) -> String {
        let forms = [
            self.boolean.then(|| "true or false".to_owned()),
            self.number.as_ref().map(Number::expectation),
            self.text.as_ref().map(Text::expectation),
            self.list.as_ref().map(|_| "a list".to_owned()),
            self.map.as_ref().map(|_| "a mapping".to_owned()),
        ];
        forms.into_iter().flatten().collect::<Vec<_>>().join(", or ")
    }
}

impl Bounds {
    fn compile(schema: &Value, min: &str, max: &str) -> Self {
        Self { min: schema[min].as_f64(), max: schema[max].as_f64() }
    }

    pub fn contains(self, value: f64) -> bool {
        self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }

    /// `1 to 10`, `at least 1` or `at most 10`.
    pub fn in_words(self) -> Option<String> {
        match (self.min, self.max) {
            (Some(min), Some(max)) => Some(format!("{min} to {max}")),
            (Some(min), None) => Some(format!("at least {min}")),
            (None, max) => max.map(|max| format!("at most {max}")),
        }
    }
}

impl Number {
    fn compile(schema: &Value, whole: bool) -> Self {
        let capacity = if whole { u32::MAX.into() } else { f64::MAX };
        Self { whole, bounds: Bounds::compile(schema, "minimum", "maximum"), capacity }
    }

    fn expectation(&self) -> String {
        let noun = if self.whole { "a whole number" } else { "a number" };
        self.bounds.in_words().map_or(noun.to_owned(), |bounds| format!("{noun}, {bounds}"))
    }
}

impl Text {
    fn compile(schema: &Value) -> Self {
        Self {
            choices: texts(items(&schema["enum"]).chain([&schema["const"]])),
            length: Bounds::compile(schema, "minLength", "maxLength"),
            pattern: schema["pattern"]
                .as_str()
                .map(|source| Pattern { source: source.into(), compiled: OnceLock::new() }),
            is_interval: schema["format"] == "interval",
        }
    }

    fn expectation(&self) -> String {
        match self.choices.as_slice() {
            [] if self.is_interval => "a duration".to_owned(),
            [] => "text".to_owned(),
            choices => format!("one of `{}`", choices.join("`, `")),
        }
    }
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.compiled.get_or_init(|| Regex::new(&self.source).expect("the schemas' patterns are valid")).is_match(text)
    }
}

impl Map {
    fn compile(schema: &Value) -> Self {
        let fields = schema["properties"].as_object().into_iter().flatten();
        Self {
            fields: fields.map(|(name, field)| (name.clone(), Shape::compile(field))).collect(),
            required: texts(items(&schema["required"])),
            exclusive: Vec::new(),
            others: Some(&schema["additionalProperties"]).filter(|others| others.is_object()).map(Shape::compile),
        }
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn texts<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<String> {
    values.filter_map(Value::as_str).map(str::to_owned).collect()
}
