//! Translates between specs and the documents of a cloud.
