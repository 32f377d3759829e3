//! A provider block and its types, by name.

use std::sync::{Arc, LazyLock};

use crate::{Action, Configure, DataSource, Ephemeral, List, Resource, Schema};

/// A type under all its names. `moved` works between them.
pub struct Registered<T: ?Sized> {
    pub names: Vec<String>,
    /// Most of the plugin's processes use few types.
    pub schema: LazyLock<Schema, Box<dyn FnOnce() -> Schema + Send>>,
    pub behaviour: Arc<T>,
}

impl<T: ?Sized + Send + Sync + 'static> Registered<T> {
    fn new(names: &[impl AsRef<str>], behaviour: Arc<T>, schema: fn(&T) -> Schema) -> Self {
        let described = behaviour.clone();
        Self {
            names: names.iter().map(|name| name.as_ref().to_owned()).collect(),
            schema: LazyLock::new(Box::new(move || schema(&described))),
            behaviour,
        }
    }
}

impl<T: ?Sized> Registered<T> {
    pub fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }
}

/// A provider block and the types that it serves.
pub struct Provider<C> {
    pub block: Registered<dyn Configure<C>>,
    pub resources: Vec<Registered<dyn Resource<C>>>,
    pub data_sources: Vec<Registered<dyn DataSource<C>>>,
    pub ephemerals: Vec<Registered<dyn Ephemeral<C>>>,
    pub lists: Vec<Registered<dyn List<C>>>,
    pub actions: Vec<Registered<dyn Action<C>>>,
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
            lists: Vec::new(),
            actions: Vec::new(),
            is_destroy: || false,
        }
    }

    pub fn resource(
        mut self,
        names: &[impl AsRef<str>],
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
        names: &[impl AsRef<str>],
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
        names: &[impl AsRef<str>],
        ephemeral: impl Ephemeral<C> + 'static,
    ) -> Self {
        self.ephemerals.push(Registered::<dyn Ephemeral<C>>::new(
            names,
            Arc::new(ephemeral),
            |it| it.schema(),
        ));
        self
    }

    pub fn list(mut self, names: &[impl AsRef<str>], list: impl List<C> + 'static) -> Self {
        self.lists.push(Registered::<dyn List<C>>::new(
            names,
            Arc::new(list),
            |it| it.schema(),
        ));
        self
    }

    pub fn action(mut self, names: &[impl AsRef<str>], action: impl Action<C> + 'static) -> Self {
        self.actions.push(Registered::<dyn Action<C>>::new(
            names,
            Arc::new(action),
            |it| it.schema(),
        ));
        self
    }
}
