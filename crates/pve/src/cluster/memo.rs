//! Asks once: concurrent callers share one fetch, later ones its result.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::api::Result;

/// A failure is shared only briefly: long enough that a hundred guests on a dead node do not each
/// wait for it.
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);

type Cell<T> = Arc<tokio::sync::Mutex<Option<(Instant, Result<Arc<T>>)>>>;

pub struct Memo<T>(Mutex<HashMap<String, Cell<T>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Memo<T> {
    pub async fn get(&self, key: &str, fetch: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let cell = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key.to_owned())
            .or_default()
            .clone();
        let mut held = cell.lock().await;
        match &*held {
            Some((since, outcome)) if outcome.is_ok() || since.elapsed() < FAILURE_LIFETIME => {
                outcome.clone()
            }
            _ => {
                let outcome = fetch.await.map(Arc::new);
                *held = Some((Instant::now(), outcome.clone()));
                outcome
            }
        }
    }

    pub fn forget(&self) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clear();
    }
}
