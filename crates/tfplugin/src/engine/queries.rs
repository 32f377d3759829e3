//! Data sources and ephemeral resources.

use std::sync::{MutexGuard, PoisonError};

use anyhow::Result;

use super::{Engine, Outcome, find, query, validated};
use crate::{Diagnostics, Private, Query, Registered, Schema, Value};

/// The configuration, with what it leaves out taken from `computed`.
fn answer(schema: &Schema, query: Query, computed: &Value) -> Outcome {
    let computed = schema.accept(computed);
    let fields = schema
        .attributes
        .iter()
        .map(|a| (a.name, query.config[a.name].or(&computed[a.name]).clone()));
    Outcome::new(
        schema,
        &Value::object(fields),
        query.private,
        query.diagnostics,
    )
}

impl<C: Send + Sync> Engine<C> {
    pub fn validate_data_source(&self, name: &str, config: &Value) -> Result<Diagnostics> {
        Ok(validated(
            &find(&self.provider.data_sources, name)?.schema,
            config,
        ))
    }

    pub async fn read_data_source(&self, name: &str, config: &Value) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.data_sources, name)?;
        let mut query = query(schema, config);
        let computed = behaviour.read(self.client()?, &mut query).await?;
        Ok(answer(schema, query, &computed))
    }

    pub fn validate_ephemeral(&self, name: &str, config: &Value) -> Result<Diagnostics> {
        Ok(validated(
            &find(&self.provider.ephemerals, name)?.schema,
            config,
        ))
    }

    pub async fn open(&self, name: &str, config: &Value) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.ephemerals, name)?;
        let mut query = query(schema, config);
        let computed = match self.client.get() {
            Some(client) if query.config.is_known() => {
                let opened = behaviour.open(client, &mut query).await;
                self.unclosed().push((name.into(), query.private.clone()));
                opened?
            }
            _ => Value::object(
                schema
                    .attributes
                    .iter()
                    .filter(|a| a.computed)
                    .map(|a| (a.name, Value::Unknown)),
            ),
        };
        Ok(answer(schema, query, &computed))
    }

    pub async fn close(&self, name: &str, private: &Private) -> Result<()> {
        let ephemeral = find(&self.provider.ephemerals, name)?;
        if let Some(client) = self.client.get() {
            ephemeral.behaviour.close(client, private).await?;
        }
        self.unclosed()
            .retain(|(kind, held)| kind != name || held != private);
        Ok(())
    }

    fn unclosed(&self) -> MutexGuard<'_, Vec<(String, Private)>> {
        self.unclosed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// After an error Terraform stops its plugins without closing what it opened.
    pub async fn close_all(&self) {
        let unclosed = self.unclosed().clone();
        let closing = unclosed
            .iter()
            .map(|(name, private)| self.close(name, private));
        for error in futures::future::join_all(closing)
            .await
            .into_iter()
            .filter_map(Result::err)
        {
            tracing::warn!("an ephemeral resource stays open: {error:#}");
        }
    }
}
