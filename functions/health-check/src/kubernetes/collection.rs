//! Where the objects of one kind are served.

use std::fmt;

use fleetward_shared::health::objects::ObjectKind;
use url::form_urlencoded::{Serializer, byte_serialize};

/// The objects of one kind, perhaps only those of one namespace or one name.
pub struct Collection {
    api_version: &'static str,
    plural: String,
    namespace: Option<String>,
    name: Option<String>,
    page_size: usize,
}

impl Collection {
    /// Every object of `kind`.
    pub fn new(api_version: &'static str, kind: &str) -> Self {
        Self { api_version, plural: kind.to_lowercase() + "s", namespace: None, name: None, page_size: 500 }
    }

    /// Only those in `namespace`.
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// Only those called `name`.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// Read this many at a time.
    pub fn in_pages_of(self, page_size: usize) -> Self {
        Self { page_size, ..self }
    }

    /// The path of the object `name`, or of its subresource.
    pub(super) fn object(&self, name: &str) -> String {
        name.split('/').fold(self.path(), |path, segment| path + "/" + &escape(segment))
    }

    /// The path and query of the page at `token`; of the first, if that is empty.
    pub(super) fn page(&self, token: &str) -> String {
        let mut query = Serializer::new(String::new());
        query.append_pair("limit", &self.page_size.to_string());
        query.extend_pairs(self.name.iter().map(|name| ("fieldSelector", format!("metadata.name={name}"))));
        query.extend_pairs((!token.is_empty()).then_some(("continue", token)));
        format!("{}?{}", self.path(), query.finish())
    }

    fn path(&self) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let namespace = self.namespace.as_deref().map(|namespace| format!("/namespaces/{}", escape(namespace)));
        format!("/{root}/{}{}/{}", self.api_version, namespace.unwrap_or_default(), self.plural)
    }
}

impl From<ObjectKind> for Collection {
    fn from(kind: ObjectKind) -> Self {
        Self::new(kind.api_version(), &kind.to_string())
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plural)?;
        self.name.iter().try_for_each(|name| write!(f, " named {name}"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}

fn escape(segment: &str) -> String {
    byte_serialize(segment.as_bytes()).collect()
}
