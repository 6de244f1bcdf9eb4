//! `OceanCluster`: a GKE cluster imported into Spot Ocean.

mod blocks;
mod roll_status;
mod rules;
mod spec;
mod validation;

pub use blocks::*;
pub use roll_status::*;
pub use spec::*;
