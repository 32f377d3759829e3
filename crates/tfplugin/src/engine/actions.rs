//! Actions.

use anyhow::Result;

use super::{Engine, find, query, validated};
use crate::{Diagnostics, Progress, Registered, Value, notices};

impl<C: Send + Sync> Engine<C> {
    pub fn validate_action(&self, name: &str, config: &Value) -> Result<Diagnostics> {
        Ok(validated(
            &find(&self.provider.actions, name)?.schema,
            config,
        ))
    }

    pub async fn plan_action(&self, name: &str, config: &Value) -> Result<Diagnostics> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.actions, name)?;
        let mut query = query(schema, config);
        if let Some(client) = self.client.get()
            && let Err(error) = behaviour.plan(client, &mut query).await
        {
            query
                .diagnostics
                .fail(format!("Could not plan {name}"), &error);
        }
        Ok(query.diagnostics)
    }

    pub async fn invoke(
        &self,
        name: &str,
        config: &Value,
        progress: &Progress,
    ) -> Result<Diagnostics> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.actions, name)?;
        let mut query = query(schema, config);
        let work = behaviour.invoke(self.client()?, &mut query, progress);
        let (outcome, notices) = notices::gather(work).await;
        query.diagnostics.extend(notices);
        if let Err(error) = outcome {
            query
                .diagnostics
                .fail(format!("Could not run {name}"), &error);
        }
        Ok(query.diagnostics)
    }
}
