//! Finds the files that `-f` names, and turns their bytes into text.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use walkdir::{DirEntry, WalkDir};

use super::fault::Faults;
use super::limits::MAX_INPUT_BYTES;

/// One file's text.
#[derive(Debug)]
pub(super) struct Source {
    /// What messages call it.
    pub name: String,
    /// What its `file:` references are relative to.
    pub folder: PathBuf,
    pub text: String,
}

/// Reads each file once, however often it is named.
pub(super) fn load(paths: &[PathBuf], faults: &mut Faults) -> Vec<Source> {
    let files: Vec<_> = paths.iter().flat_map(|path| files_in(path, faults)).collect();
    let (mut sources, mut seen, mut room) = (Vec::new(), HashSet::new(), MAX_INPUT_BYTES);
    for path in files.iter().filter(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.into()))) {
        let name = name_of(path);
        match read(path, &mut room).and_then(decode) {
            Ok(text) => sources.push(Source { name, folder: path.parent().unwrap_or(path).to_owned(), text }),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                let limit = MAX_INPUT_BYTES >> 20;
                faults.add(format!("{name} takes the input above the limit of {limit} MiB; apply it in parts"));
                return Vec::new();
            }
            Err(error) => faults.add(format!("cannot read {name}: {error}")),
        }
    }
    sources
}

/// The name and text of one file, or of standard input, with no limit on its size.
pub fn text_of_any_size(path: &Path) -> anyhow::Result<(String, String)> {
    let text = read(path, &mut (usize::MAX - 1)).and_then(decode);
    Ok((name_of(path), text.with_context(|| format!("cannot read {}", name_of(path)))?))
}

fn name_of(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// `path` itself, or the manifests at any depth below it, by name. Hidden files and folders are passed over.
fn files_in(path: &Path, faults: &mut Faults) -> Vec<PathBuf> {
    if is_stdin(path) || !path.is_dir() {
        return vec![path.to_owned()];
    }
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_manifest = |entry: &DirEntry| {
        let extension = entry.path().extension().unwrap_or_default();
        !entry.path().is_dir() && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    // An editor's lock is a hidden link to nowhere, which fails before the filter sees it.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown);
    let mut files = Vec::new();
    for entry in entries {
        match entry {
            Ok(entry) => files.extend(is_manifest(&entry).then(|| entry.into_path())),
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => faults.add(format!("cannot read {}: {error}", path.display())),
        }
    }
    files
}

fn read(path: &Path, room: &mut usize) -> io::Result<Vec<u8>> {
    let (reader, size): (Box<dyn Read>, u64) = match is_stdin(path) {
        true => (Box::new(io::stdin().lock()), 0),
        false => (Box::new(File::open(path)?), path.metadata()?.len()),
    };
    if size > *room as u64 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    reader.take(*room as u64 + 1).read_to_end(&mut bytes)?;
    *room = room.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
    Ok(bytes)
}

/// UTF-8, or whatever a byte-order mark says.
fn decode(bytes: Vec<u8>) -> io::Result<String> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text.into_owned()),
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(io::Error::other(format!("line {line} is not {} text; save the file as UTF-8", encoding.name())))
        }
    }
}
