//! How much input is read. Each limit is far above real use.

/// The bytes of all files of one command, and also what aliases may add to them.
pub const MAX_INPUT_BYTES: usize = 64 << 20;

/// The documents of one command.
pub const MAX_RESOURCES: usize = 250_000;

/// Lists and mappings within one another.
pub const MAX_DEPTH: usize = 32;

/// The spec and labels of one resource, as JSON. A record holds up to four specs, and must fit in a stored item.
pub const MAX_RESOURCE_BYTES: usize = 64 << 10;

/// The labels of one resource.
pub const MAX_LABELS: usize = 64;

/// The weight at which a document is given up, long after it has passed [`MAX_RESOURCE_BYTES`].
pub(super) const MAX_DOCUMENT_WEIGHT: usize = 2 << 20;

/// What has been used of the limits that all files share.
#[derive(Default)]
pub(super) struct Budget {
    pub documents: usize,
    pub aliased: usize,
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.documents > MAX_RESOURCES || self.aliased > MAX_INPUT_BYTES
    }
}
