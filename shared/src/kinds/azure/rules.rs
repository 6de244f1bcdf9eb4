//! Pure rules.
use crate::kinds::CloudSpec;
use crate::model::{Address, Controls, Scope};

impl CloudSpec for super::AzureResourceGroupSpec {
    fn controls(&self) -> &Controls {
        &self.controls
    }

    fn address(&self) -> Address {
        Address { scope: Scope::Azure { subscription: self.subscription.clone() }, name: self.name.to_lowercase() }
    }
}
