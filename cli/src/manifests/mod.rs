//! Reads manifests as people save them, and says what is wrong with all of them at once.
//!
//! `source` finds and decodes the files, `tree` parses one document at a time, `conform` walks a document guided by a
//! `shape` compiled from the kind's JSON Schema, and `fault` shows what was found.

mod conform;
mod document;
mod fault;
pub mod limits;
pub mod schema;
mod shape;
mod source;
mod suggest;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;

use fleetward_shared::model::{Manifest, Problem, ResourceId};

pub use document::{API_VERSION, parse_kind};
pub use fault::Invalid;
use fault::{Fault, Faults};
use source::Source;
pub use source::text_of_any_size;
pub use suggest::nearest;
use tree::{Documents, Span};

/// The `-f` option.
#[derive(Clone, Debug, clap::Args)]
pub struct Files {
    /// A YAML or JSON file, a folder of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "file", visible_alias = "filename", value_name = "PATH", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
}

impl Files {
    /// Reads them.
    pub fn read(&self) -> Result<Input, Invalid> {
        read(&self.paths)
    }
}

/// Valid manifests.
#[derive(Debug)]
pub struct Input {
    /// In the order in which they were read. Each has passed `Spec::complete`.
    pub manifests: Vec<Manifest>,
    /// Where they came from.
    pub sources: Sources,
}

/// The text that manifests were read from, kept so that a fault found later can be shown in place.
#[derive(Debug)]
pub struct Sources(Vec<Source>);

/// Reads every manifest in `paths`: files, folders, or `-`.
pub fn read(paths: &[PathBuf]) -> Result<Input, Invalid> {
    let mut faults = Faults::default();
    let sources = source::load(paths, &mut faults);
    read_sources(sources, faults)
}

/// The name and text of every file in `paths`, found and decoded as manifests are.
pub fn texts(paths: &[PathBuf]) -> Result<Vec<(String, String)>, Invalid> {
    let mut faults = Faults::default();
    let texts = source::load(paths, &mut faults).into_iter().map(|source| (source.name, source.text)).collect();
    if faults.is_empty() { Ok(texts) } else { Err(Invalid(faults)) }
}

/// Reads the manifests in `text`, as if it were the file `name` in the current folder.
pub fn read_text(name: &str, text: &str) -> Result<Input, Invalid> {
    read_sources(vec![Source { name: name.to_owned(), folder: ".".into(), text: text.to_owned() }], Faults::default())
}

fn read_sources(sources: Vec<Source>, mut faults: Faults) -> Result<Input, Invalid> {
    let mut manifests = Vec::new();
    let mut declared = HashMap::<ResourceId, (&Source, Span)>::new();
    let mut budget = limits::Budget::default();
    for source in &sources {
        let mut found = Vec::new();
        let mut documents = Documents::new(&source.text, &mut budget);
        while let Some(root) = documents.next(&mut found) {
            let document::Read { id, manifest } = document::read(&root, &source.folder, &mut found);
            match id.map(|(id, span)| (declared.entry(id), span)) {
                Some((Entry::Vacant(entry), span)) => drop(entry.insert((source, span))),
                Some((Entry::Occupied(entry), span)) => {
                    let (first, at) = entry.get();
                    let help = format!("it is first declared at {}:{}; remove or rename one", first.name, at.line);
                    found.push(Fault::new(span, format!("{} is declared twice", entry.key())).help(help));
                }
                None => {}
            }
            faults.take(source, &mut found);
            manifests.extend(manifest.filter(|_| faults.is_empty()));
        }
        faults.take(source, &mut found);
        if budget.is_spent() {
            break;
        }
    }
    if faults.is_empty() && manifests.is_empty() {
        faults.add("no manifests were found: the files are empty, or the folders have no .yaml, .yml or .json file");
    }
    drop(declared);
    match faults.is_empty() {
        true => Ok(Input { manifests, sources: Sources(sources) }),
        false => Err(Invalid(faults)),
    }
}

impl Sources {
    /// Shows each of `problems` at the field that it names.
    pub fn locate(&self, problems: &[(ResourceId, Problem)]) -> Invalid {
        let mut left = HashMap::<_, Vec<_>>::new();
        for (id, problem) in problems {
            left.entry(id).or_default().push(problem);
        }
        // Parsing again on this rare path saves keeping every tree on the common one.
        let (mut faults, mut budget) = (Faults::default(), limits::Budget::default());
        for source in &self.0 {
            let mut documents = Documents::new(&source.text, &mut budget);
            while let Some(root) = documents.next(&mut Vec::new()) {
                let Some((id, _)) = document::identify(&root, &mut Vec::new()) else { continue };
                let problems = left.remove(&id).unwrap_or_default();
                let place = |problem: &Problem| document::place(&root, &id, problem);
                faults.take(source, &mut problems.into_iter().map(place).collect());
            }
        }
        for (id, problem) in problems.iter().filter(|(id, _)| left.contains_key(id)) {
            faults.add(format!("{id}: {}", problem.message));
        }
        Invalid(faults)
    }
}
