//! What a provider has to say on its pages beyond its schemas.

use crate::Attr;

pub struct Commentary {
    /// The provider and release that this one stands in for.
    pub peer: String,
    /// Sentences on what a resource needs and what its changes cost, given its first name.
    pub on_resource: fn(&str) -> Vec<String>,
    /// The same for an argument of a resource, given with the blocks around it, outermost first.
    pub on_argument: fn(&[&Attr]) -> Vec<String>,
}

impl Default for Commentary {
    fn default() -> Self {
        Self {
            peer: "the original provider".into(),
            on_resource: |_| Vec::new(),
            on_argument: |_| Vec::new(),
        }
    }
}
