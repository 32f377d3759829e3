//! A resource's life: validate, read, plan and apply.

use anyhow::{Context, Result, bail};

use super::{Engine, IMPORTED, Outcome, find, validated};
use crate::{
    Apply, Diagnostics, Plan, Private, Refresh, Registered, Resource, Schema, Value, fill_unknowns,
    notices,
};

/// Marks a plan that was spared its refusals because the run looked like a destroy.
const FOR_DESTROY: &str = "planned_for_destroy";

impl<C: Send + Sync> Engine<C> {
    pub fn validate_resource(&self, name: &str, config: &Value) -> Result<Diagnostics> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.resources, name)?;
        let mut diagnostics = validated(schema, config);
        if !diagnostics.has_errors() {
            behaviour.validate(&schema.conform(config), &mut diagnostics);
        }
        // What an earlier release took, and this one refuses, can still be destroyed.
        if diagnostics.has_errors() && (self.provider.is_destroy)() {
            let findings = std::mem::take(&mut diagnostics);
            diagnostics.admit(findings, true);
        }
        Ok(diagnostics)
    }

    pub async fn read(&self, name: &str, prior: &Value, mut private: Private) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.resources, name)?;
        let imported = private.remove(IMPORTED);
        let prior = schema.conform(prior);
        let mut refresh = Refresh {
            prior,
            imported,
            private,
            diagnostics: Diagnostics::default(),
        };
        let fresh = match self.client.get() {
            Some(client) if !refresh.prior.is_null() => behaviour.read(client, &mut refresh).await,
            _ => Ok(Some(refresh.prior.clone())),
        };
        let mut state = match fresh {
            Ok(Some(fresh)) if imported || fresh.is_null() => fresh,
            Ok(Some(fresh)) => schema.keep_spelling(&schema.accept(&fresh), &refresh.prior),
            Ok(None) => Value::Null,
            Err(error) => {
                refresh
                    .diagnostics
                    .fail(format!("Could not read {name}"), &error);
                refresh.prior
            }
        };
        if imported && (self.client.get().is_none() || refresh.diagnostics.has_errors()) {
            refresh.private.set(IMPORTED, true);
        }
        behaviour.conceal(&Value::Null, &mut state, &mut refresh.private);
        Ok(Outcome::new(
            schema,
            &state,
            refresh.private,
            refresh.diagnostics,
        ))
    }

    pub async fn plan(
        &self,
        name: &str,
        config: &Value,
        prior: &Value,
        private: Private,
    ) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.resources, name)?;
        if private.get(IMPORTED) == Some(true) && !prior.is_null() {
            bail!(
                "it has been taken over and never read, so what it holds is not known. \
                 Plan without `-refresh=false`, and with a provider block whose values are known."
            );
        }
        let (config, prior) = (schema.conform(config), schema.conform(prior));
        let planned = if config.is_null() {
            Value::Null
        } else {
            schema.plan(&config, &prior)
        };
        let mut plan = Plan {
            config,
            prior,
            planned,
            replace: Vec::new(),
            private,
            diagnostics: Diagnostics::default(),
        };
        if let Err(error) = behaviour.plan(self.client.get(), &mut plan).await {
            plan.diagnostics
                .fail(format!("Could not plan {name}"), &error);
        }
        if !plan.destroys() {
            plan.replace
                .extend(schema.replacements(&plan.planned, &plan.prior));
        }
        // A destroy first plans the configuration as it stands, and throws that plan away.
        if (plan.writes() || (!plan.destroys() && plan.diagnostics.has_errors()))
            && (self.provider.is_destroy)()
        {
            let findings = std::mem::take(&mut plan.diagnostics);
            plan.diagnostics.admit(findings, true);
            plan.private.set(FOR_DESTROY, true);
        }
        Ok(Outcome {
            replace: plan.replace,
            ..Outcome::new(schema, &plan.planned, plan.private, plan.diagnostics)
        })
    }

    pub async fn apply(
        &self,
        name: &str,
        config: &Value,
        prior: &Value,
        planned: &Value,
        private: Private,
    ) -> Result<Outcome> {
        let resource = find(&self.provider.resources, name)?;
        let schema = &resource.schema;
        let mut apply = Apply {
            config: schema.conform(config),
            prior: schema.conform(prior),
            planned: schema.conform(planned),
            state: schema.conform(prior),
            private,
            diagnostics: Diagnostics::default(),
        };
        // Even after a bug, Terraform must learn of what has been created.
        let (changed, notices) = notices::gather(self.change(resource, &mut apply)).await;
        apply.diagnostics.extend(notices);
        (resource.behaviour).conceal(&apply.config, &mut apply.state, &mut apply.private);
        if let Err(error) = changed {
            let verb = match (prior, planned) {
                (_, Value::Null) => "destroy",
                (Value::Null, _) => "create",
                _ => "update",
            };
            apply
                .diagnostics
                .fail(format!("Could not {verb} {name}"), &error);
        }
        Ok(Outcome::new(
            schema,
            &apply.state.without_unknowns(),
            apply.private,
            apply.diagnostics,
        ))
    }

    async fn change(
        &self,
        resource: &Registered<dyn Resource<C>>,
        apply: &mut Apply,
    ) -> Result<()> {
        let Registered {
            schema, behaviour, ..
        } = resource;
        let client = self.client()?;
        // Both halves of a replacement carry the mark, so it stops before anything is destroyed.
        if apply.private.remove(FOR_DESTROY) {
            bail!(
                "this change was planned without its checks, because the command line or TF_CLI_ARGS \
                 looked like that of a destroy. Nothing was changed. Plan again without `-destroy` there."
            );
        }
        carry_out(&**behaviour, schema, client, apply).await
    }
}

/// Makes the planned change, and completes `apply.state` as [`Apply::state`] describes.
pub async fn carry_out<C: Sync>(
    behaviour: &dyn Resource<C>,
    schema: &Schema,
    client: &C,
    apply: &mut Apply,
) -> Result<()> {
    if apply.planned.is_null() {
        behaviour.delete(client, apply).await?;
        apply.state = Value::Null;
        return Ok(());
    }
    if apply.prior.is_null() {
        behaviour.create(client, apply).await?;
    } else {
        behaviour.update(client, apply).await?;
    }
    let fill = |planned: &Value, actual: &Value| {
        fill_unknowns(
            &schema.attributes,
            planned,
            &schema.accept(actual),
            schema.legacy,
        )
    };
    // An update that left `state` alone says nothing about the values that it changed.
    let untouched = apply.state == apply.prior;
    let filled = if untouched {
        apply.planned.clone()
    } else {
        fill(&apply.planned, &apply.state)
    };
    let complete = filled.is_known() || (!untouched && apply.state.is_known());
    apply.state = filled;
    if !complete {
        let prior = fill(&apply.state, &apply.prior).without_unknowns();
        let private = apply.private.clone();
        let mut refresh = Refresh {
            prior,
            imported: false,
            private,
            diagnostics: Diagnostics::default(),
        };
        let fresh = behaviour.read(client, &mut refresh).await?;
        apply.state = fill(
            &apply.state,
            &fresh.context("it was not there when it was read back")?,
        );
        apply.private = refresh.private;
        apply.diagnostics.extend(refresh.diagnostics);
    }
    Ok(())
}
