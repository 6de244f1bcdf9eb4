//! `OceanCluster`: a GKE cluster imported into Spot Ocean.

mod blocks;
mod client;
mod roll_client;
mod roll_status;
mod rules;
mod spec;
mod spot;
mod validation;
mod when_to_roll;

pub use blocks::*;
pub use roll_client::SpotRoll;
pub use roll_status::*;
pub use spec::*;
pub use spot::{Spot, is_gone};
