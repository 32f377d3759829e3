//! Runs a provider in this process as Terraform would, and holds it to the same rules. A test of a
//! type then takes milliseconds.
//!
//! Each step starts the provider anew, as each of Terraform's does, so nothing that it has cached
//! passes from a plan to its apply.

mod rules;

use crate::{
    Diagnostic, Diagnostics, Engine, ListEvent, Outcome, Private, Provider, Schema, Value,
};

type Result<T> = std::result::Result<T, Diagnostics>;

/// One resource in a state.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    pub type_name: String,
    /// Null while there is no object.
    pub state: Value,
    pub identity: Value,
    pub private: Private,
    pub is_tainted: bool,
}

impl Instance {
    pub fn new(type_name: &str) -> Self {
        Self {
            type_name: type_name.into(),
            ..Self::default()
        }
    }

    fn store(&mut self, outcome: &Outcome) {
        self.state = outcome.value.clone();
        self.identity = outcome.identity.clone();
        self.private = outcome.private.clone();
        self.is_tainted &= !self.state.is_null();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Nothing,
    Create,
    Update,
    Replace,
    Destroy,
}

pub struct Planned {
    pub change: Change,
    pub value: Value,
    pub warnings: Diagnostics,
}

pub struct Driver<C> {
    provider: fn() -> Provider<C>,
    config: Value,
}

fn passed(diagnostics: Diagnostics) -> Result<Diagnostics> {
    match diagnostics.has_errors() {
        true => Err(diagnostics),
        false => Ok(diagnostics),
    }
}

fn failure(error: anyhow::Error) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    diagnostics.fail("The call failed", &error);
    diagnostics
}

fn succeeded(outcome: anyhow::Result<Outcome>) -> Result<Outcome> {
    let outcome = outcome.map_err(failure)?;
    passed(outcome.diagnostics.clone()).map(|_| outcome)
}

fn obeyed(rule: &str, breaches: Vec<String>) -> Result<()> {
    match breaches.is_empty() {
        true => Ok(()),
        false => Err(failure(Diagnostic::error(rule, breaches.join("\n")).into())),
    }
}

/// A provider that has been configured, and one of its resource types.
struct Session<'a, C> {
    engine: Engine<C>,
    name: &'a str,
}

impl<C: Send + Sync> Session<'_, C> {
    fn schema(&self) -> Result<&Schema> {
        self.engine.resource_schema(self.name).map_err(failure)
    }

    async fn refresh(&self, instance: &mut Instance) -> Result<Diagnostics> {
        let read = self
            .engine
            .read(self.name, &instance.state, instance.private.clone());
        let read = succeeded(read.await)?;
        instance.store(&read);
        Ok(read.diagnostics)
    }

    async fn plan(&self, config: &Value, prior: &Value, private: Private) -> Result<Outcome> {
        let planned = succeeded(self.engine.plan(self.name, config, prior, private).await)?;
        let schema = self.schema()?;
        let breaches = rules::check_plan(schema, &schema.conform(config), prior, &planned.value);
        obeyed("Provider produced invalid plan", breaches).map(|()| planned)
    }

    /// Plans again, as an apply does, and carries that out.
    async fn change(
        &self,
        instance: &mut Instance,
        config: &Value,
        approved: &Value,
    ) -> Result<()> {
        let (schema, prior) = (self.schema()?, instance.state.clone());
        let planned = self.plan(config, &prior, instance.private.clone()).await?;
        let breaches = rules::check_result(schema, approved, &planned.value);
        obeyed("Provider produced inconsistent final plan", breaches)?;
        let applied = self
            .engine
            .apply(self.name, config, &prior, &planned.value, planned.private);
        let applied = applied.await.map_err(failure)?;
        instance.is_tainted |= prior.is_null() && applied.diagnostics.has_errors();
        instance.store(&applied);
        passed(applied.diagnostics)?;
        let mut breaches = rules::check_result(schema, &planned.value, &applied.value);
        if !schema.identity.parts.is_empty()
            && applied.identity.is_null() != applied.value.is_null()
        {
            breaches.push("the identity is missing".into());
        }
        obeyed(
            "Provider produced inconsistent result after apply",
            breaches,
        )
    }
}

impl<C: Send + Sync> Driver<C> {
    /// `config` is that of the provider block.
    pub fn new(provider: fn() -> Provider<C>, config: Value) -> Self {
        Self { provider, config }
    }

    async fn start<'a>(&self, name: &'a str) -> Result<Session<'a, C>> {
        let engine = Engine::new((self.provider)());
        passed(engine.validate_provider(&self.config))?;
        passed(engine.configure(&self.config).await)?;
        Ok(Session { engine, name })
    }

    /// Validates, refreshes `instance` and plans. A null `config` plans its destruction.
    pub async fn plan(&self, instance: &mut Instance, config: &Value) -> Result<Planned> {
        let name = instance.type_name.clone();
        let session = self.start(&name).await?;
        let mut warnings = Diagnostics::default();
        if !config.is_null() {
            obeyed(
                "Invalid configuration",
                rules::check_config(session.schema()?, config),
            )?;
            warnings = passed(
                session
                    .engine
                    .validate_resource(&name, config)
                    .map_err(failure)?,
            )?;
        }
        warnings.extend(session.refresh(instance).await?);
        let prior = &instance.state;
        let mut planned = session
            .plan(config, prior, instance.private.clone())
            .await?;
        warnings.extend(planned.diagnostics.clone());
        let change = match (prior, config) {
            (Value::Null, Value::Null) => Change::Nothing,
            (Value::Null, _) => Change::Create,
            (_, Value::Null) => Change::Destroy,
            _ if instance.is_tainted || !planned.replace.is_empty() => Change::Replace,
            _ if rules::is_unchanged(session.schema()?, &planned.value, prior) => Change::Nothing,
            _ => Change::Update,
        };
        if change == Change::Replace {
            planned = session.plan(config, &Value::Null, planned.private).await?;
        }
        Ok(Planned {
            change,
            value: planned.value,
            warnings,
        })
    }

    /// Plans and applies. After an error `instance` holds what Terraform would have stored.
    pub async fn apply(&self, instance: &mut Instance, config: &Value) -> Result<Change> {
        let planned = self.plan(instance, config).await?;
        self.carry_out(instance, config, &planned).await?;
        Ok(planned.change)
    }

    /// Applies a plan that was made earlier.
    pub async fn carry_out(
        &self,
        instance: &mut Instance,
        config: &Value,
        planned: &Planned,
    ) -> Result<()> {
        if planned.change == Change::Nothing {
            return Ok(());
        }
        let name = instance.type_name.clone();
        let session = self.start(&name).await?;
        if planned.change == Change::Replace {
            session.change(instance, &Value::Null, &Value::Null).await?;
        }
        session.change(instance, config, &planned.value).await
    }

    /// `key` is an import id, or the object that is an identity.
    pub async fn import(&self, type_name: &str, key: &Value) -> Result<Instance> {
        let session = self.start(type_name).await?;
        let mut instance = Instance::new(type_name);
        instance.store(&succeeded(match key.as_str() {
            Some(id) => session.engine.import(type_name, id).await,
            None => session.engine.import_by_identity(type_name, key).await,
        })?);
        session.refresh(&mut instance).await?;
        let absent = instance.state.is_null().then(|| key.to_string());
        obeyed(
            "Cannot import non-existent remote object",
            Vec::from_iter(absent),
        )
        .map(|()| instance)
    }

    /// The configuration that `-generate-config-out` would write.
    pub async fn generate(&self, instance: &Instance) -> Result<Value> {
        let engine = self.start(&instance.type_name).await?.engine;
        (engine.generate(&instance.type_name, &instance.state)).map_err(failure)
    }

    pub async fn read_data_source(&self, name: &str, config: &Value) -> Result<Value> {
        let engine = self.start(name).await?.engine;
        passed(engine.validate_data_source(name, config).map_err(failure)?)?;
        Ok(succeeded(engine.read_data_source(name, config).await)?.value)
    }

    /// Every result with its object, after any event that only warns.
    pub async fn list(&self, name: &str, config: &Value) -> Result<Vec<ListEvent>> {
        let engine = self.start(name).await?.engine;
        passed(engine.validate_list(name, config).map_err(failure)?)?;
        let mut events = Vec::new();
        let listing = engine.list(name, config, true, usize::MAX, |event| events.push(event));
        listing.await.map_err(failure)?;
        for event in &events {
            passed(event.diagnostics.clone())?;
        }
        Ok(events)
    }
}
