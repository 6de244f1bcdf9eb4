//! Pure rules.
use crate::kinds::CloudSpec;
use crate::model::{Address, Controls, Scope};

impl CloudSpec for super::GceHealthCheckSpec {
    fn controls(&self) -> &Controls {
        &self.controls
    }

    fn address(&self) -> Address {
        Address {
            scope: Scope::Gce { project: self.project.clone(), region: self.region.clone() },
            name: self.name.clone(),
        }
    }
}
