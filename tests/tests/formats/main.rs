//! What outlives a release: stored items and messages of version 1, those of later versions, and the small languages
//! that manifests and commands are written in.
#![allow(clippy::unwrap_used, reason = "all of this is tests")]

mod newer;
mod parsers;
mod version_1;
