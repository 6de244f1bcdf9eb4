//! The vocabulary that all kinds share: names, specs, records and statuses.

mod address;
mod condition;
mod controls;
mod field;
mod id;
mod interval;
mod record;
mod selector;
mod spec;
mod status;

pub use address::{Address, Scope};
pub use condition::{Condition, ConditionStatus, Health};
pub use controls::{Controls, Lifecycle};
pub use field::Field;
pub use id::{Kind, Name, ResourceId};
pub use interval::Interval;
pub use record::{Lease, Origin, Phase, Record, Request};
pub use selector::{Labels, Selector, matches_labels};
pub(crate) use spec::schema_of;
pub use spec::{Manifest, Problem, Spec};
pub use status::{Intent, Status, Step, SyncState};

/// The version of the formats of stored items and of messages.
pub const FORMAT: u32 = 1;

/// The longest message that a status or an event keeps, in bytes.
const MAX_MESSAGE_BYTES: usize = 2000;

/// Shortens text that came from outside to a length that can be stored.
pub fn clip(mut text: String) -> String {
    if text.len() > MAX_MESSAGE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
        text.push('…');
    }
    text
}

/// For `skip_serializing_if`: defaults are not stored.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
