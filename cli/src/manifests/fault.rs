//! What is wrong with the input, and how it is shown.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::source::Source;
use super::tree::Span;
use crate::output::{BAD, counted, harmless, paint};

/// Faults past this many are only counted.
pub(super) const MAX_SHOWN: usize = 100;

/// A longer line is not quoted, and a longer message is cut.
const MAX_LINE_BYTES: usize = 400;

const NO_BREAK_SPACE: &str =
    "this line has a no-break space (U+00A0), which YAML takes for a letter; retype its spaces";

/// Something wrong at a place in a file.
#[derive(Debug)]
pub(super) struct Fault {
    span: Span,
    message: String,
    help: Option<String>,
    quoted: bool,
}

impl Fault {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: None, quoted: true }
    }

    /// Says how to mend it.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Keeps the line out of the message, since it may hold a secret.
    pub fn unquoted(self) -> Self {
        Self { quoted: false, ..self }
    }

    fn render(&self, source: &Source) -> String {
        let Span { start, end, line, column } = self.span;
        let name = harmless(&source.name);
        let bounds = line_around(&source.text, self.span);
        let mut group = Group::with_title(Level::ERROR.primary_title(shown(&self.message)));
        group = if self.quoted && bounds.len() <= MAX_LINE_BYTES {
            let within = |at: u32| (at as usize).clamp(bounds.start, bounds.end) - bounds.start;
            let marked = AnnotationKind::Primary.span(within(start)..within(end.max(start)));
            // Blanks of the same length keep the marks in place.
            let blank = |c: char| if c.is_control() && c != '\t' { " ".repeat(c.len_utf8()) } else { c.to_string() };
            let text: String = source.text[bounds.clone()].chars().map(blank).collect();
            group.element(Snippet::source(text).path(name).line_start(line as usize).annotation(marked))
        } else {
            group.element(Origin::path(name).line(line as usize).char_column(column as usize))
        };
        let pasted = source.text[bounds].contains('\u{a0}').then_some(NO_BREAK_SPACE);
        let helps = self.help.as_deref().into_iter().chain(pasted).map(|help| Level::HELP.message(shown(help)));
        Renderer::styled().render(&[group.elements(helps)])
    }
}

/// `text` made harmless, with its middle left out if it quotes something huge.
fn shown(text: &str) -> String {
    if text.len() <= 2 * MAX_LINE_BYTES {
        return harmless(text).into_owned();
    }
    let (head, tail) = (text.floor_char_boundary(MAX_LINE_BYTES), text.floor_char_boundary(text.len() - 200));
    format!("{}…{}", harmless(&text[..head]), harmless(&text[tail..]))
}

/// The bytes of the line on which `span` starts.
pub(super) fn line_around(text: &str, span: Span) -> Range<usize> {
    let at = text.floor_char_boundary(span.start as usize);
    let start = text[..at].rfind(['\n', '\r']).map_or(0, |before| before + 1);
    start..text[at..].find(['\n', '\r']).map_or(text.len(), |after| at + after)
}

/// The faults found so far.
#[derive(Debug, Default)]
pub(super) struct Faults {
    shown: Vec<String>,
    count: usize,
}

impl Faults {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Adds a fault that has no place.
    pub fn add(&mut self, message: impl AsRef<str>) {
        self.push(|| format!("{} {}", paint(BAD, "error:"), shown(message.as_ref())));
    }

    /// Moves in `found`, which are faults of `source`.
    pub fn take(&mut self, source: &Source, found: &mut Vec<Fault>) {
        found.sort_by_key(|fault| fault.span);
        for fault in found.drain(..) {
            self.push(|| fault.render(source));
        }
    }

    fn push(&mut self, render: impl FnOnce() -> String) {
        self.count += 1;
        self.shown.extend((self.count <= MAX_SHOWN).then(render));
    }
}

/// Everything that is wrong with the input.
#[derive(Debug)]
pub struct Invalid(pub(super) Faults);

impl Invalid {
    /// The whole report, in colour.
    pub fn styled(&self) -> String {
        let Faults { shown, count } = &self.0;
        let hidden = if *count > shown.len() { format!(" (the first {MAX_SHOWN} are shown)") } else { String::new() };
        format!("{}\n\n{} in the manifests{hidden}; nothing was changed.", shown.join("\n\n"), counted(*count, "error"))
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        anstream::adapter::strip_str(&self.styled()).fmt(f)
    }
}

impl std::error::Error for Invalid {}
