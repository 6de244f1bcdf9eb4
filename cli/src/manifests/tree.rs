//! Parses YAML or JSON into trees that know their positions, one manifest at a time.
//!
//! Scalars stay as they were spelt, since only the schema knows whether `0042` is text. Aliases and merge keys are
//! resolved here, by sharing, and every node knows what it would weigh written out.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_saphyr::granit_parser::{self as yaml, ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput};

use super::fault::Fault;
use super::limits::{Budget, MAX_DEPTH, MAX_DOCUMENT_WEIGHT, MAX_INPUT_BYTES, MAX_RESOURCE_BYTES, MAX_RESOURCES};

/// What a node weighs besides its text.
const NODE_WEIGHT: usize = 32;

/// A place in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    /// The first byte.
    pub start: u32,
    /// The byte after the last.
    pub end: u32,
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
}

impl From<yaml::Span> for Span {
    fn from(span: yaml::Span) -> Self {
        let bytes = span.byte_range().unwrap_or_default();
        let (line, column) = (span.start.line() as u32, span.start.col() as u32 + 1);
        Self { start: bytes.start as u32, end: bytes.end as u32, line, column }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node<'a> {
    pub span: Span,
    pub content: Content<'a>,
}

#[derive(Clone, Debug)]
pub(super) enum Content<'a> {
    Null,
    Text(Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    Map(Rc<[Entry<'a>]>),
}

#[derive(Clone, Debug)]
pub(super) struct Entry<'a> {
    pub key: Cow<'a, str>,
    pub key_span: Span,
    pub value: Node<'a>,
}

impl<'a> Node<'a> {
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn entries(&self) -> &[Entry<'a>] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }
}

impl Entry<'_> {
    /// Where to point for a fault of the value: at it if it is one piece of text, and otherwise at its key.
    pub fn span(&self) -> Span {
        if self.value.text().is_some() { self.value.span } else { self.key_span }
    }
}

type Token<'a> = (Event<'a>, yaml::Span);

/// The manifests of one file: its documents, and the items of a document that is a list or begins `items:`.
pub(super) struct Documents<'a, 'b> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    budget: &'b mut Budget,
    /// Each with its weight.
    anchors: HashMap<usize, (Node<'a>, usize)>,
    /// Of the manifest being read.
    weight: usize,
    within_list: bool,
    ended: bool,
}

impl<'a, 'b> Documents<'a, 'b> {
    pub fn new(text: &'a str, budget: &'b mut Budget) -> Self {
        let parser = Parser::new_from_str_with_options(text, yaml::options! { emit_comments: false });
        Self { text, parser, budget, anchors: HashMap::new(), weight: 0, within_list: false, ended: false }
    }

    /// The next manifest that parses. A document that does not is added to `faults` and passed over.
    pub fn next(&mut self, faults: &mut Vec<Fault>) -> Option<Node<'a>> {
        while !self.ended {
            match self.step(faults) {
                Ok(Some(root)) if !root.is_null() => return Some(root),
                Ok(_) => {}
                Err(fault) => {
                    faults.push(fault);
                    self.within_list = false;
                    let go_on = !self.budget.is_spent() && faults.len() < super::fault::MAX_SHOWN;
                    self.ended = !(go_on && self.parser.proceed_next_document().unwrap_or(false));
                }
            }
        }
        None
    }

    fn step(&mut self, faults: &mut Vec<Fault>) -> Result<Option<Node<'a>>, Fault> {
        self.weight = 0;
        let token = self.token()?;
        match &token.0 {
            // Counting separators refuses a flood before any of it takes memory.
            Event::StreamStart { .. } if self.text.matches("\n---").count() > MAX_RESOURCES => {
                self.budget.documents = usize::MAX;
                return Err(too_many(token.1.into()));
            }
            Event::StreamEnd { .. } => self.ended = true,
            Event::DocumentStart { .. } => self.anchors.clear(),
            Event::SequenceStart { .. } if !self.within_list => self.within_list = true,
            Event::SequenceEnd { .. } => self.within_list = false,
            Event::MappingStart { .. } if !self.within_list && self.begins_items() => {
                self.token()?;
            }
            event if event.is_node() => {
                self.budget.documents += 1;
                if self.budget.is_spent() {
                    return Err(too_many(token.1.into()));
                }
                return self.node(token, 0, faults).map(Some);
            }
            _ => {}
        }
        Ok(None)
    }

    fn begins_items(&mut self) -> bool {
        matches!(self.parser.peek(), Some(Ok((Event::Scalar { value, .. }, _))) if value == "items")
    }

    fn token(&mut self) -> Result<Token<'a>, Fault> {
        match self.parser.next_event() {
            Some(token) => token.map_err(|error| self.syntax_fault(&error)),
            None => Err(Fault::new(Span::default(), "the file ends in the middle of a document")),
        }
    }

    fn node(&mut self, (event, span): Token<'a>, depth: usize, faults: &mut Vec<Fault>) -> Result<Node<'a>, Fault> {
        let (span, anchor, before) = (Span::from(span), event.anchor_id(), self.weight);
        if depth > MAX_DEPTH {
            return Err(too_deep(span));
        }
        self.add_weight(NODE_WEIGHT + event.scalar().map_or(0, |(text, _)| text.len()), span)?;
        if let Some(tag) = event.tag().filter(|tag| tag.is_custom()) {
            let fault = Fault::new(span, format!("the YAML tag {} means nothing here", tag.original()));
            faults.push(fault.help("write the value itself, and quote it if it begins with `!`"));
        }
        let content = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, span),
            Event::Scalar { value, style, tag, .. } => {
                let is_text = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if !is_text => Content::Null,
                    _ => Content::Text(value),
                }
            }
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(item) = self.child(depth, faults)? {
                    items.push(item);
                }
                Content::List(items.into())
            }
            _ => Content::Map(self.mapping(depth, faults)?.into()),
        };
        let node = Node { span, content };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (node.clone(), self.weight - before));
        }
        Ok(node)
    }

    /// The next node of a list or mapping, unless that has ended.
    fn child(&mut self, depth: usize, faults: &mut Vec<Fault>) -> Result<Option<Node<'a>>, Fault> {
        let token = self.token()?;
        token.0.is_node().then(|| self.node(token, depth + 1, faults)).transpose()
    }

    fn alias(&mut self, anchor: usize, span: Span) -> Result<Node<'a>, Fault> {
        let Some((node, weight)) = self.anchors.get(&anchor).cloned() else {
            return Err(Fault::new(span, "this alias is inside the anchor that it names"));
        };
        self.budget.aliased += weight;
        if self.budget.is_spent() || self.add_weight(weight, span).is_err() {
            let (one, all) = (MAX_RESOURCE_BYTES >> 10, MAX_INPUT_BYTES >> 20);
            let message = format!("aliases expand past the limit of {one} KiB for a resource, or {all} MiB in all");
            return Err(Fault::new(span, message));
        }
        Ok(node)
    }

    fn add_weight(&mut self, weight: usize, span: Span) -> Result<(), Fault> {
        self.weight += weight;
        if self.weight > MAX_DOCUMENT_WEIGHT { Err(too_large(span)) } else { Ok(()) }
    }

    fn mapping(&mut self, depth: usize, faults: &mut Vec<Fault>) -> Result<Vec<Entry<'a>>, Fault> {
        let (mut entries, mut merged, mut lines) = (Vec::new(), Vec::new(), HashMap::new());
        while let Some(key) = self.child(depth, faults)? {
            let Some(value) = self.child(depth, faults)? else { break };
            let Content::Text(text) = key.content else {
                let fault = Fault::new(key.span, "a key must be text");
                faults.push(fault.help("quote it; if this is a template such as {{ name }}, render it first"));
                continue;
            };
            if text == "<<" {
                merge(&value, &mut merged, faults);
            } else if let Some(line) = lines.insert(text.clone(), key.span.line) {
                let mend = if depth == 0 { "put a line of `---` between manifests" } else { "remove one of the two" };
                let fault = Fault::new(key.span, format!("duplicate key `{text}`"));
                faults.push(fault.help(format!("it is also on line {line}; {mend}")));
            } else {
                entries.push(Entry { key: text, key_span: key.span, value });
            }
        }
        let mut taken = HashSet::new();
        merged.retain(|entry| !lines.contains_key(&entry.key) && taken.insert(entry.key.clone()));
        entries.append(&mut merged);
        Ok(entries)
    }

    /// The parser points at the value before a tab, or just after the tab.
    fn tab_near(&self, span: Span) -> Span {
        let from = super::fault::line_around(self.text, span).start;
        let Some(offset) = self.text[from..].find('\t') else { return span };
        let (start, before) = ((from + offset) as u32, &self.text[from..from + offset]);
        let column = before.chars().rev().take_while(|c| *c != '\n').count() as u32 + 1;
        Span { start, end: start + 1, line: span.line + before.matches('\n').count() as u32, column }
    }

    fn syntax_fault(&self, error: &ScanError) -> Fault {
        let span = Span::from(yaml::Span::empty(*error.marker()));
        let line = &self.text[super::fault::line_around(self.text, span)];
        let indentation = &line[..line.len() - line.trim_start().len()];
        let fault = Fault::new(span, format!("this is not valid YAML or JSON: {}", error.info()));
        match error.kind() {
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabAtBlockScalarStart
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar => Fault::new(self.tab_near(span), "YAML cannot be indented with a tab")
                .help("replace the tab with spaces"),
            ErrorKind::RecursionLimitExceeded => too_deep(span),
            ErrorKind::UnknownAnchor => {
                fault.help("an anchor reaches only to the end of its document; quote a value that begins with `*`")
            }
            _ if indentation.contains('\t') => fault.help("this line is indented with a tab; YAML needs spaces"),
            _ => fault,
        }
    }
}

/// Gathers what a `<<` key brings in.
fn merge<'a>(value: &Node<'a>, merged: &mut Vec<Entry<'a>>, faults: &mut Vec<Fault>) {
    let maps = match &value.content {
        Content::List(maps) => maps,
        _ => std::slice::from_ref(value),
    };
    for map in maps {
        match &map.content {
            Content::Map(entries) => merged.extend_from_slice(entries),
            _ => faults.push(Fault::new(map.span, "`<<` merges a mapping or a list of them, as in `<<: *defaults`")),
        }
    }
}

pub(super) fn too_large(span: Span) -> Fault {
    Fault::new(span, format!("this resource is above the limit of {} KiB", MAX_RESOURCE_BYTES >> 10))
}

fn too_deep(span: Span) -> Fault {
    Fault::new(span, format!("nesting goes past the limit of {MAX_DEPTH} levels"))
}

fn too_many(span: Span) -> Fault {
    Fault::new(span, format!("the input is above the limit of {MAX_RESOURCES} resources")).help("apply it in parts")
}
