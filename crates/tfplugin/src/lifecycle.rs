//! What a provider and its types implement. `C` is the provider's configured client.
//!
//! An error may be anything; a [`Diagnostic`](super::Diagnostic) reaches the user as it is.

use std::sync::{Arc, LazyLock};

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

/// The call to a data source, an ephemeral resource or the provider block.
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

    /// Just enough state for [`read`](Self::read). Top-level defaults are filled in.
    async fn import(&self, _client: &C, _id: &str) -> Result<Value> {
        bail!("this type cannot be imported")
    }
}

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

/// A type under all its names. `moved` works between them.
pub struct Registered<T: ?Sized> {
    pub names: Vec<&'static str>,
    /// Most of the plugin's processes use few types.
    pub schema: LazyLock<Schema, Box<dyn FnOnce() -> Schema + Send>>,
    pub behaviour: Arc<T>,
}

impl<T: ?Sized + Send + Sync + 'static> Registered<T> {
    fn new(names: &[&'static str], behaviour: Arc<T>, schema: fn(&T) -> Schema) -> Self {
        let described = behaviour.clone();
        Self {
            names: names.to_vec(),
            schema: LazyLock::new(Box::new(move || schema(&described))),
            behaviour,
        }
    }
}

/// A provider block and the types that it serves.
pub struct Provider<C> {
    pub block: Registered<dyn Configure<C>>,
    pub resources: Vec<Registered<dyn Resource<C>>>,
    pub data_sources: Vec<Registered<dyn DataSource<C>>>,
    pub ephemerals: Vec<Registered<dyn Ephemeral<C>>>,
    /// Whether the run looks like a destroy. If so, no create or update fails its plan, and none
    /// can be applied.
    pub is_destroy: fn() -> bool,
}

impl<C: Sync + 'static> Provider<C> {
    pub fn new(name: &'static str, block: impl Configure<C> + 'static) -> Self {
        Self {
            block: Registered::<dyn Configure<C>>::new(&[name], Arc::new(block), |it| it.schema()),
            resources: Vec::new(),
            data_sources: Vec::new(),
            ephemerals: Vec::new(),
            is_destroy: || false,
        }
    }

    pub fn resource(
        mut self,
        names: &[&'static str],
        resource: impl Resource<C> + 'static,
    ) -> Self {
        self.resources.push(Registered::<dyn Resource<C>>::new(
            names,
            Arc::new(resource),
            |it| it.schema(),
        ));
        self
    }

    pub fn data_source(
        mut self,
        names: &[&'static str],
        source: impl DataSource<C> + 'static,
    ) -> Self {
        self.data_sources.push(Registered::<dyn DataSource<C>>::new(
            names,
            Arc::new(source),
            |it| it.schema(),
        ));
        self
    }

    pub fn ephemeral(
        mut self,
        names: &[&'static str],
        ephemeral: impl Ephemeral<C> + 'static,
    ) -> Self {
        self.ephemerals.push(Registered::<dyn Ephemeral<C>>::new(
            names,
            Arc::new(ephemeral),
            |it| it.schema(),
        ));
        self
    }
}
