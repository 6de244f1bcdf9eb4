//! Pure rules.
use crate::kinds::CloudSpec;
use crate::model::{Address, Controls, Scope};

impl CloudSpec for super::OceanClusterSpec {
    fn controls(&self) -> &Controls {
        &self.settings.controls
    }

    fn address(&self) -> Address {
        let account = self.settings.account.clone().unwrap_or_default();
        Address { scope: Scope::Spot { account }, name: format!("{}/{}", self.location, self.cluster_name) }
    }
}
