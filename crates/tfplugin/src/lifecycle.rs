//! What a provider and its types implement. `C` is the provider's configured client.
//!
//! An error may be anything; a [`Diagnostic`](super::Diagnostic) reaches the user as it is.

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Diagnostics, Private, Schema, Value};

pub struct Plan {
    pub config: Value,
    /// Null for a create.
    pub prior: Value,
    /// Starts as what the declarations imply. Null for a destroy.
    pub planned: Value,
    /// Paths that force a replacement, besides those declared to.
    pub replace: Vec<String>,
    pub private: Private,
    pub diagnostics: Diagnostics,
}

impl Plan {
    pub fn creates(&self) -> bool {
        self.prior.is_null()
    }

    pub fn destroys(&self) -> bool {
        self.config.is_null()
    }

    /// Whether this is a create or an update.
    pub fn writes(&self) -> bool {
        !self.destroys() && self.planned != self.prior
    }
}

pub struct Apply {
    /// The only place that holds write-only values.
    pub config: Value,
    pub prior: Value,
    pub planned: Value,
    /// What Terraform stores if the call fails; starts as `prior`. A create sets it as soon as
    /// the object may exist, usually to `planned` plus the id. On success `planned` is stored, with
    /// its unknowns taken from here; if this is untouched or has unknowns too, from a read.
    pub state: Value,
    pub private: Private,
    pub diagnostics: Diagnostics,
}

pub struct Refresh {
    pub prior: Value,
    /// Whether `prior` holds only what [`Resource::import`] returned.
    pub imported: bool,
    pub private: Private,
    pub diagnostics: Diagnostics,
}

/// The call to anything but a resource.
pub struct Query {
    /// With defaults filled in.
    pub config: Value,
    pub private: Private,
    pub diagnostics: Diagnostics,
}

#[async_trait]
pub trait Resource<C: Sync>: Send + Sync {
    fn schema(&self) -> Schema;

    /// Checks across attributes. Any value may be unknown.
    fn validate(&self, _config: &Value, _diagnostics: &mut Diagnostics) {}

    /// Refines a plan: of a create, update, destroy or nothing, and again during apply.
    /// There is no client while the provider block has unknown values.
    async fn plan(&self, _client: Option<&C>, _plan: &mut Plan) -> Result<()> {
        Ok(())
    }

    async fn create(&self, client: &C, apply: &mut Apply) -> Result<()>;

    /// What the server has, or `None` on proof that it is gone. Start from `refresh.prior` to
    /// keep what cannot be read. Values that mean the same keep their stored spelling.
    async fn read(&self, client: &C, refresh: &mut Refresh) -> Result<Option<Value>>;

    async fn update(&self, client: &C, apply: &mut Apply) -> Result<()>;

    async fn delete(&self, client: &C, apply: &mut Apply) -> Result<()>;

    /// The last word on a state before it is stored, to take a secret out of it. The plan
    /// must have left that value unknown. `config` is null after a read.
    fn conceal(&self, _config: &Value, _state: &mut Value, _private: &mut Private) {}

    /// Just enough state for [`read`](Self::read). Top-level defaults are filled in.
    async fn import(&self, _client: &C, _id: &str) -> Result<Value> {
        bail!("this type cannot be imported")
    }

    /// The same, from an identity that has no template of the import id.
    async fn import_by_identity(&self, _client: &C, identity: &Value) -> Result<Value> {
        Ok(identity.clone())
    }

    /// Corrects the `config` that [`Schema::as_written`] has made of an imported `state`.
    fn generate(&self, _state: &Value, _config: &mut Value) {}

    /// A state that was stored under the schema `version`, as it is meant today. The engine then
    /// drops what the schema lacks, and fills gaps with null.
    fn upgrade(&self, _version: i64, state: Value) -> Result<Value> {
        Ok(state)
    }

    /// The state for a `moved` block from another type; `None` if that is not one that it knows.
    /// Terraform calls this before it configures the provider.
    fn take_over(&self, _source: &mut Moved) -> Result<Option<Value>> {
        Ok(None)
    }
}

/// A resource of another type, as it was stored.
pub struct Moved {
    /// Its provider's address, which `state replace-provider` may have made ours.
    pub provider: String,
    pub type_name: String,
    pub version: i64,
    pub state: Value,
    /// Goes on to the new resource.
    pub private: Private,
    /// Set by a type that takes over only what [`Resource::import`] would return.
    pub is_import: bool,
}

/// Finds the objects of the resource type of the same name, which must have an identity.
#[async_trait]
pub trait List<C: Sync>: Send + Sync {
    /// Of the filter.
    fn schema(&self) -> Schema;

    async fn list(&self, client: &C, query: &mut Query) -> Result<Vec<Listed>>;
}

pub struct Listed {
    /// For people, and for the order of the results.
    pub name: String,
    /// Its import id.
    pub id: String,
}

impl From<String> for Listed {
    fn from(id: String) -> Self {
        Self {
            name: id.clone(),
            id,
        }
    }
}

/// Work that leaves no state.
#[async_trait]
pub trait Action<C: Sync>: Send + Sync {
    fn schema(&self) -> Schema;

    /// The place for checks and warnings. Any value may be unknown.
    async fn plan(&self, _client: &C, _query: &mut Query) -> Result<()> {
        Ok(())
    }

    async fn invoke(&self, client: &C, query: &mut Query, progress: &Progress) -> Result<()>;
}

/// Prints a line to the user at once.
pub type Progress = dyn Fn(String) + Send + Sync;

#[async_trait]
pub trait DataSource<C: Sync>: Send + Sync {
    fn schema(&self) -> Schema;

    /// The computed values; what the configuration sets is kept.
    async fn read(&self, client: &C, query: &mut Query) -> Result<Value>;
}

#[async_trait]
pub trait Ephemeral<C: Sync>: Send + Sync {
    fn schema(&self) -> Schema;

    /// The computed values; what the configuration sets is kept.
    async fn open(&self, client: &C, query: &mut Query) -> Result<Value>;

    async fn close(&self, _client: &C, _private: &Private) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
pub trait Configure<C>: Send + Sync {
    fn schema(&self) -> Schema;

    /// `None` while unknown values keep the client from being built. `stop` fires on Ctrl-C.
    async fn configure(&self, query: &mut Query, stop: CancellationToken) -> Result<Option<C>>;
}
