//! One connection for each node, opened when it is first needed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;

use super::connection::Connection;
use super::{Directory, Error, Login, Settings, login};

/// How long a failed login answers for later callers. Fifty resources must not make fifty
/// attempts with a wrong password: that gets the user's address banned.
const FAILURE_MEMORY: Duration = Duration::from_secs(5);

#[derive(Default)]
enum Link {
    #[default]
    Unopened,
    Open(Arc<Connection>),
    Failed(Error, Instant),
}

pub struct Client {
    settings: Settings,
    directory: Box<dyn Directory>,
    links: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Link>>>>,
}

impl Client {
    pub fn new(settings: Settings, directory: impl Directory + 'static) -> Self {
        Self {
            settings,
            directory: Box::new(directory),
            links: Mutex::default(),
        }
    }

    /// Whether the provider block or a variable mentions SSH at all.
    pub fn is_requested(&self) -> bool {
        self.settings.requested
    }

    /// Logs in unless already logged in. The error lists everything that was tried; it is
    /// [`Error::NotConfigured`], with no connection made, when there is nothing to try.
    pub async fn login(&self, node: &str) -> Result<Login, Error> {
        Ok(self.connection(node).await?.login.clone())
    }

    pub(super) fn connection<'a>(
        &'a self,
        node: &'a str,
    ) -> BoxFuture<'a, Result<Arc<Connection>, Error>> {
        Box::pin(async move {
            if self.settings.pending {
                return Err(Error::Pending);
            }
            let link = {
                let mut links = self.links.lock().unwrap_or_else(PoisonError::into_inner);
                links.entry(node.to_owned()).or_default().clone()
            };
            let mut link = link.lock().await;
            match &*link {
                Link::Open(connection) if !connection.is_closed() => return Ok(connection.clone()),
                Link::Failed(error, at) if at.elapsed() < FAILURE_MEMORY => {
                    return Err(error.clone());
                }
                _ => {}
            }
            let outcome = Box::pin(login::log_in(&self.settings, &*self.directory, node))
                .await
                .map(Arc::new);
            *link = match &outcome {
                Ok(connection) => Link::Open(connection.clone()),
                Err(error) => Link::Failed(error.clone(), Instant::now()),
            };
            outcome
        })
    }
}
