//! List resources, which `terraform query` runs.

use anyhow::Result;
use futures::{StreamExt, stream};

use super::{Engine, find, query, validated};
use crate::{Diagnostics, Listed, Registered, Value};

const READS_AT_ONCE: usize = 8;

/// A result, or diagnostics alone. An error ends the list.
#[derive(Default)]
pub struct ListEvent {
    pub identity: Value,
    pub name: String,
    /// Null unless it was asked for.
    pub object: Value,
    pub diagnostics: Diagnostics,
}

impl From<Diagnostics> for ListEvent {
    fn from(diagnostics: Diagnostics) -> Self {
        Self {
            diagnostics,
            ..Self::default()
        }
    }
}

impl<C: Send + Sync> Engine<C> {
    pub fn validate_list(&self, name: &str, config: &Value) -> Result<Diagnostics> {
        Ok(validated(&find(&self.provider.lists, name)?.schema, config))
    }

    /// Sorted, since generated resources are named by their position.
    pub async fn find(&self, name: &str, config: &Value) -> Result<(Vec<Listed>, Diagnostics)> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.lists, name)?;
        let mut query = query(schema, config);
        let mut found = behaviour.list(self.client()?, &mut query).await?;
        found.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
        Ok((found, query.diagnostics))
    }

    pub async fn list(
        &self,
        name: &str,
        config: &Value,
        with_objects: bool,
        limit: usize,
        mut emit: impl FnMut(ListEvent) + Send,
    ) -> Result<()> {
        let (mut found, mut diagnostics) = self.find(name, config).await?;
        if found.len() > limit {
            let detail = format!(
                "There are {} of {name}, and the first {limit} are shown. Raise `limit` in the list block.",
                found.len()
            );
            diagnostics.warn("", "The list is cut off", detail);
            found.truncate(limit);
        }
        // First, since Terraform stops listening at the limit.
        if !diagnostics.is_empty() {
            emit(diagnostics.into());
        }
        let events = found
            .into_iter()
            .map(|listed| self.describe(name, listed, with_objects));
        let mut events = stream::iter(events).buffered(READS_AT_ONCE);
        while let Some(event) = events.next().await {
            event?.into_iter().for_each(&mut emit);
        }
        Ok(())
    }

    /// The object is what an import would give, since configuration is generated from it. `None`
    /// for one that has gone since it was listed.
    async fn describe(
        &self,
        name: &str,
        listed: Listed,
        with_object: bool,
    ) -> Result<Option<ListEvent>> {
        let found = match self.import(name, &listed.id).await {
            Ok(found) => found,
            Err(error) => {
                let mut left_out = Diagnostics::default();
                let summary = format!("{} cannot be imported", listed.name);
                left_out.warn("", summary, format!("{error:#}"));
                return Ok(Some(left_out.into()));
            }
        };
        let mut event = ListEvent {
            identity: found.identity,
            name: listed.name,
            ..ListEvent::default()
        };
        if with_object {
            let read = self.read(name, &found.value, found.private).await?;
            (event.object, event.diagnostics) = (read.value, read.diagnostics);
        }
        Ok(Some(event).filter(|event| !with_object || !event.object.is_null()))
    }
}
