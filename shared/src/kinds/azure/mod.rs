//! `AzureResourceGroup`: a resource group on Azure.

mod client;
mod rules;
mod spec;

pub use spec::*;
