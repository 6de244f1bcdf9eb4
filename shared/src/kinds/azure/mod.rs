//! `AzureResourceGroup`: a resource group on Azure.

mod rules;
mod spec;

pub use spec::*;
