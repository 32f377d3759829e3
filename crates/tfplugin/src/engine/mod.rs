//! Runs each of Terraform's calls: what all types share, around what each one implements.

mod actions;
mod lists;
mod queries;
mod resources;
mod states;
#[cfg(test)]
mod tests;

pub use resources::carry_out;

use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::{Diagnostics, Private, Provider, Query, Registered, Schema, Value};
pub use lists::ListEvent;

/// Marks a state between an import and the read that follows it.
const IMPORTED: &str = "just_imported";

/// The answer to a call. `value` is in the shape of the type's schema.
#[derive(Default)]
pub struct Outcome {
    pub value: Value,
    /// Null if the type has none, or `value` does not tell it.
    pub identity: Value,
    pub private: Private,
    pub diagnostics: Diagnostics,
    pub replace: Vec<String>,
    pub legacy: bool,
}

impl Outcome {
    fn new(schema: &Schema, value: &Value, private: Private, diagnostics: Diagnostics) -> Self {
        let value = schema.accept(value);
        Self {
            identity: schema.identity.of(&value),
            value,
            private,
            diagnostics,
            replace: Vec::new(),
            legacy: schema.legacy,
        }
    }
}

pub struct Engine<C> {
    pub provider: Provider<C>,
    client: OnceLock<C>,
    stop: CancellationToken,
    /// The type and private data of each ephemeral resource that is open.
    unclosed: Mutex<Vec<(String, Private)>>,
}

fn find<'a, T: ?Sized>(types: &'a [Registered<T>], name: &str) -> Result<&'a Registered<T>> {
    let found = types.iter().find(|registered| registered.is_named(name));
    found.with_context(|| format!("this provider has no type {name}"))
}

fn query(schema: &Schema, config: &Value) -> Query {
    let mut config = schema.conform(config);
    for attribute in &schema.attributes {
        config.set(
            attribute.name,
            config[attribute.name].or(&attribute.default).clone(),
        );
    }
    Query {
        config,
        private: Private::default(),
        diagnostics: Diagnostics::default(),
    }
}

fn validated(schema: &Schema, config: &Value) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    schema.validate(&schema.conform(config), &mut diagnostics);
    diagnostics
}

impl<C: Send + Sync> Engine<C> {
    pub fn new(provider: Provider<C>) -> Self {
        Self {
            provider,
            client: OnceLock::new(),
            stop: CancellationToken::new(),
            unclosed: Mutex::default(),
        }
    }

    /// For a program that has a client, and is not Terraform.
    pub fn with_client(provider: Provider<C>, client: C) -> Self {
        Self {
            client: client.into(),
            ..Self::new(provider)
        }
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub fn client(&self) -> Result<&C> {
        self.client.get().context(
            "the provider block has values that are known only after apply; \
             add `depends_on` for the resources that supply them, or apply those first with -target",
        )
    }

    pub fn resource_schema(&self, name: &str) -> Result<&Schema> {
        Ok(&find(&self.provider.resources, name)?.schema)
    }

    pub fn validate_provider(&self, config: &Value) -> Diagnostics {
        validated(&self.provider.block.schema, config)
    }

    pub async fn configure(&self, config: &Value) -> Diagnostics {
        let block = &self.provider.block;
        let mut query = query(&block.schema, config);
        match block
            .behaviour
            .configure(&mut query, self.stop.clone())
            .await
        {
            Ok(Some(client)) => drop(self.client.set(client)),
            Ok(None) => {}
            Err(error) => query
                .diagnostics
                .fail("Could not configure the provider", &error),
        }
        query.diagnostics
    }
}
