//! Runs each of Terraform's calls: what all types share, around what each one implements.

use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{
    Apply, Diagnostic, Diagnostics, Plan, Private, Provider, Query, Refresh, Registered, Resource,
    Schema, Value, fill_unknowns, notices,
};

/// Marks a state between an import and the read that follows it.
const IMPORTED: &str = "just_imported";

/// Marks a plan that was spared its refusals because the run looked like a destroy.
const FOR_DESTROY: &str = "planned_for_destroy";

/// The answer to a call. `value` is in the shape of the type's schema.
#[derive(Default)]
pub struct Outcome {
    pub value: Value,
    pub private: Private,
    pub diagnostics: Diagnostics,
    pub replace: Vec<String>,
    pub legacy: bool,
}

impl Outcome {
    fn new(schema: &Schema, value: &Value, private: Private, diagnostics: Diagnostics) -> Self {
        Self {
            value: schema.conform(value),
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
    let found = types
        .iter()
        .find(|registered| registered.names.contains(&name));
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

/// The configuration, with what it leaves out taken from `computed`.
fn answer(schema: &Schema, query: Query, computed: &Value) -> Outcome {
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

    pub fn stop(&self) {
        self.stop.cancel();
    }

    fn client(&self) -> Result<&C> {
        self.client.get().context(
            "the provider block has values that are known only after apply; \
             add `depends_on` for the resources that supply them, or apply those first with -target",
        )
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

    pub fn validate_data_source(&self, name: &str, config: &Value) -> Result<Diagnostics> {
        Ok(validated(
            &find(&self.provider.data_sources, name)?.schema,
            config,
        ))
    }

    pub fn validate_ephemeral(&self, name: &str, config: &Value) -> Result<Diagnostics> {
        Ok(validated(
            &find(&self.provider.ephemerals, name)?.schema,
            config,
        ))
    }

    /// No schema version has changed the meaning of a stored value, so conforming is all it takes.
    pub fn upgrade(&self, name: &str, state: Value) -> Result<Outcome> {
        let schema = &find(&self.provider.resources, name)?.schema;
        Ok(Outcome::new(
            schema,
            &state,
            Private::default(),
            Diagnostics::default(),
        ))
    }

    pub fn move_state(
        &self,
        from: &str,
        to: &str,
        state: &Value,
        private: Private,
    ) -> Result<Outcome> {
        let Registered { schema, names, .. } = find(&self.provider.resources, to)?;
        if !names.contains(&from) {
            bail!(
                "{from} and {to} are not two names of one type; use a `removed` and an `import` block"
            );
        }
        Ok(Outcome::new(schema, state, private, Diagnostics::default()))
    }

    pub async fn import(&self, name: &str, id: &str) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.resources, name)?;
        let state =
            behaviour
                .import(self.client()?, id.trim())
                .await
                .map_err(|error| match schema.import_id {
                    Some(form) if !error.is::<Diagnostic>() => {
                        anyhow::anyhow!("{error:#}\n\nThe import id has the form {form}.")
                    }
                    _ => error,
                })?;
        let mut query = query(schema, &state);
        query.private.set(IMPORTED, true);
        Ok(Outcome::new(
            schema,
            &query.config,
            query.private,
            query.diagnostics,
        ))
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
        let state = match fresh {
            Ok(Some(fresh)) if imported || fresh.is_null() => fresh,
            Ok(Some(fresh)) => schema.keep_spelling(&schema.conform(&fresh), &refresh.prior),
            Ok(None) => Value::Null,
            Err(error) => {
                refresh
                    .diagnostics
                    .fail(format!("Could not read {name}"), &error);
                refresh.prior
            }
        };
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
        let change = AssertUnwindSafe(self.change(resource, &mut apply)).catch_unwind();
        let (changed, notices) = notices::gather(change).await;
        apply.diagnostics.extend(notices);
        let bug = |_| {
            Err(anyhow::anyhow!(
                "the provider has a bug; please report this, with the output under TF_LOG=error"
            ))
        };
        if let Err(error) = changed.unwrap_or_else(bug) {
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
                &schema.conform(actual),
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

    pub async fn read_data_source(&self, name: &str, config: &Value) -> Result<Outcome> {
        let Registered {
            schema, behaviour, ..
        } = find(&self.provider.data_sources, name)?;
        let mut query = query(schema, config);
        let computed = behaviour.read(self.client()?, &mut query).await?;
        Ok(answer(schema, query, &computed))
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
