//! A shared value whose type rustc need not look into.

use std::ops::Deref;
use std::sync::Arc;

/// An `Arc<T>` that is `Send` and `Sync` on its face. Each async method that borrows a client makes
/// rustc prove both anew, through every type of the HTTP and SSH libraries, unless it is in here.
pub struct Opaque<T>(Arc<dyn Deref<Target = T> + Send + Sync>);

impl<T: Send + Sync + 'static> Opaque<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Box::new(value)))
    }
}

impl<T> Clone for Opaque<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Opaque<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
