//! How a state comes to a type: from an earlier release, from another type, or by an import.

use anyhow::{Context, Result, anyhow};

use super::{Engine, IMPORTED, Outcome, find, query};
use crate::{Diagnostic, Diagnostics, Moved, Private, Registered, Schema, Value};

/// The state that the read after an import starts from.
fn imported(schema: &Schema, state: &Value) -> Outcome {
    let mut query = query(schema, &schema.accept(state));
    query.private.set(IMPORTED, true);
    Outcome::new(schema, &query.config, query.private, query.diagnostics)
}

impl<C: Send + Sync> Engine<C> {
    pub fn upgrade(&self, name: &str, version: i64, state: Value) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.resources, name)?;
        let state = schema.conform(&behaviour.upgrade(version, state)?);
        Ok(Outcome::new(
            schema,
            &state,
            Private::default(),
            Diagnostics::default(),
        ))
    }

    /// Every identity is at version 0, so this only meets one that another provider stored.
    pub fn upgrade_identity(&self, name: &str, identity: &Value) -> Result<Value> {
        let schema = &find(&self.provider.resources, name)?.schema;
        Ok(match identity {
            Value::Null => Value::Null,
            stored => schema.identity.pick(stored),
        })
    }

    pub fn move_state(&self, mut source: Moved, to: &str) -> Result<Outcome> {
        let Registered {
            schema,
            names,
            behaviour,
        } = find(&self.provider.resources, to)?;
        let state = match names.contains(&source.type_name) {
            true => behaviour.upgrade(source.version, source.state)?,
            false => behaviour.take_over(&mut source)?.with_context(|| {
                format!(
                    "{} and {to} are not two names of one type; use a `removed` and an `import` block",
                    source.type_name
                )
            })?,
        };
        if source.is_import {
            return Ok(imported(schema, &state));
        }
        Ok(Outcome::new(
            schema,
            &schema.conform(&state),
            source.private,
            Diagnostics::default(),
        ))
    }

    pub async fn import(&self, name: &str, id: &str) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.resources, name)?;
        let with_form = |error: anyhow::Error| match &schema.import_id {
            Some(form) if !error.is::<Diagnostic>() => {
                anyhow!("{error:#}\n\nThe import id has the form {form}.")
            }
            _ => error,
        };
        let state = behaviour.import(self.client()?, id.trim()).await;
        Ok(imported(schema, &state.map_err(with_form)?))
    }

    pub async fn import_by_identity(&self, name: &str, identity: &Value) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.resources, name)?;
        if let Some(id) = schema.identity.import_id(identity) {
            return self.import(name, &id).await;
        }
        let state = behaviour
            .import_by_identity(self.client()?, identity)
            .await?;
        Ok(imported(schema, &state))
    }

    /// The configuration for a state that was just imported.
    pub fn generate(&self, name: &str, state: &Value) -> Result<Value> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.resources, name)?;
        let state = schema.conform(state);
        let mut config = schema.conform(&schema.as_written(&state));
        behaviour.generate(&state, &mut config);
        Ok(schema.accept(&config))
    }
}
