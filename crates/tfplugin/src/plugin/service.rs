//! The gRPC calls: decode, hand over to the engine, encode.

use std::sync::Arc;

use futures::{StreamExt, channel::mpsc, stream::BoxStream};
use tfplugin_proto::{self as proto, invoke_action_reply::Event};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::codec::{decode, decode_stored, encode, encode_identity};
use super::wire;
use crate::{Diagnostics, Engine, ListEvent, Moved, Outcome, Private};

type Reply<T> = Result<Response<T>, Status>;
type Events<T> = BoxStream<'static, Result<T, Status>>;

pub struct Controller(pub CancellationToken);

#[tonic::async_trait]
impl proto::grpc_controller_server::GrpcController for Controller {
    async fn shutdown(&self, _: Request<proto::Empty>) -> Reply<proto::Empty> {
        self.0.cancel();
        Ok(Response::new(proto::Empty {}))
    }
}

pub struct Service<C> {
    pub engine: Arc<Engine<C>>,
    /// Each call that changes something holds a share while it runs.
    busy: Arc<RwLock<()>>,
}

impl<C> Service<C> {
    pub fn new(engine: Engine<C>) -> Self {
        Self {
            engine: Arc::new(engine),
            busy: Arc::default(),
        }
    }

    pub async fn idle(&self) {
        drop(self.busy.write().await);
    }

    /// A call is dropped with its connection. This work goes on, to wind down as on Ctrl-C.
    async fn see_through<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Status> {
        let share = self.busy.clone().read_owned().await;
        let task = tokio::spawn(async move {
            let _share = share;
            work.await
        });
        task.await
            .map_err(|error| Status::internal(error.to_string()))
    }
}

fn or_failure(verb: &str, name: &str, outcome: anyhow::Result<Outcome>) -> Outcome {
    outcome.unwrap_or_else(|error| {
        let mut outcome = Outcome::default();
        outcome
            .diagnostics
            .fail(format!("Could not {verb} {name}"), &error);
        outcome
    })
}

fn findings(verb: &str, name: &str, found: anyhow::Result<Diagnostics>) -> Vec<proto::Diagnostic> {
    wire::diagnostics(found.unwrap_or_else(|error| or_failure(verb, name, Err(error)).diagnostics))
}

#[tonic::async_trait]
impl<C: Send + Sync + 'static> proto::provider_server::Provider for Service<C> {
    async fn get_provider_schema(
        &self,
        _: Request<proto::GetProviderSchemaRequest>,
    ) -> Reply<proto::GetProviderSchemaReply> {
        let provider = &self.engine.provider;
        let actions = wire::schemas(&provider.actions).into_iter();
        Ok(Response::new(proto::GetProviderSchemaReply {
            provider: Some(wire::schema(&provider.block.schema)),
            resources: wire::schemas(&provider.resources),
            data_sources: wire::schemas(&provider.data_sources),
            ephemeral_resources: wire::schemas(&provider.ephemerals),
            list_resources: wire::schemas(&provider.lists),
            actions: actions
                .map(|(name, schema)| {
                    (
                        name,
                        proto::ActionSchema {
                            schema: Some(schema),
                        },
                    )
                })
                .collect(),
            capabilities: Some(proto::Capabilities {
                plan_destroy: true,
                get_provider_schema_optional: true,
                move_resource_state: true,
                generate_resource_config: true,
            }),
        }))
    }

    async fn get_resource_identity_schemas(
        &self,
        _: Request<proto::GetResourceIdentitySchemasRequest>,
    ) -> Reply<proto::GetResourceIdentitySchemasReply> {
        Ok(Response::new(proto::GetResourceIdentitySchemasReply {
            schemas: wire::identities(&self.engine.provider.resources),
        }))
    }

    async fn validate_provider_config(
        &self,
        request: Request<proto::ValidateProviderConfigRequest>,
    ) -> Reply<proto::ValidateProviderConfigReply> {
        let request = request.into_inner();
        let found = self.engine.validate_provider(&decode(&request.config)?);
        Ok(Response::new(proto::ValidateProviderConfigReply {
            diagnostics: wire::diagnostics(found),
        }))
    }

    async fn configure_provider(
        &self,
        request: Request<proto::ConfigureProviderRequest>,
    ) -> Reply<proto::ConfigureProviderReply> {
        let request = request.into_inner();
        let found = self.engine.configure(&decode(&request.config)?).await;
        Ok(Response::new(proto::ConfigureProviderReply {
            diagnostics: wire::diagnostics(found),
        }))
    }

    async fn stop_provider(
        &self,
        _: Request<proto::StopProviderRequest>,
    ) -> Reply<proto::StopProviderReply> {
        tracing::info!("interrupted; winding down");
        self.engine.stop();
        Ok(Response::new(proto::StopProviderReply {}))
    }

    async fn validate_resource_config(
        &self,
        request: Request<proto::ValidateResourceConfigRequest>,
    ) -> Reply<proto::ValidateResourceConfigReply> {
        let request = request.into_inner();
        let found = self
            .engine
            .validate_resource(&request.type_name, &decode(&request.config)?);
        Ok(Response::new(proto::ValidateResourceConfigReply {
            diagnostics: findings("validate", &request.type_name, found),
        }))
    }

    async fn upgrade_resource_state(
        &self,
        request: Request<proto::UpgradeResourceStateRequest>,
    ) -> Reply<proto::UpgradeResourceStateReply> {
        let request = request.into_inner();
        let state = decode_stored(&request.state)?;
        let upgraded = self
            .engine
            .upgrade(&request.type_name, request.version, state);
        let outcome = or_failure("open", &request.type_name, upgraded);
        Ok(Response::new(proto::UpgradeResourceStateReply {
            state: encode(&outcome.value),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn upgrade_resource_identity(
        &self,
        request: Request<proto::UpgradeResourceIdentityRequest>,
    ) -> Reply<proto::UpgradeResourceIdentityReply> {
        let request = request.into_inner();
        // It is empty where the state had none.
        let stored = decode_stored(&request.identity).unwrap_or_default();
        let upgraded = self.engine.upgrade_identity(&request.type_name, &stored);
        let outcome = or_failure(
            "open",
            &request.type_name,
            upgraded.map(|identity| Outcome {
                identity,
                ..Outcome::default()
            }),
        );
        Ok(Response::new(proto::UpgradeResourceIdentityReply {
            identity: encode_identity(&outcome.identity),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn move_resource_state(
        &self,
        request: Request<proto::MoveResourceStateRequest>,
    ) -> Reply<proto::MoveResourceStateReply> {
        let request = request.into_inner();
        let source = Moved {
            provider: request.source_provider,
            type_name: request.source_type_name.clone(),
            version: request.source_version,
            state: decode_stored(&request.state)?,
            private: Private::from_bytes(&request.private),
            is_import: false,
        };
        let moved = self.engine.move_state(source, &request.target_type_name);
        let outcome = or_failure("move", &request.source_type_name, moved);
        Ok(Response::new(proto::MoveResourceStateReply {
            state: encode(&outcome.value),
            identity: encode_identity(&outcome.identity),
            private: outcome.private.to_bytes(),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn import_resource_state(
        &self,
        request: Request<proto::ImportResourceStateRequest>,
    ) -> Reply<proto::ImportResourceStateReply> {
        let request = request.into_inner();
        let type_name = request.type_name;
        let found = match request.identity {
            Some(identity) => {
                self.engine
                    .import_by_identity(&type_name, &decode(&identity.value)?)
                    .await
            }
            None => self.engine.import(&type_name, &request.id).await,
        };
        let outcome = or_failure("import", &type_name, found);
        let imported = (!outcome.value.is_null()).then(|| proto::Imported {
            type_name,
            state: encode(&outcome.value),
            identity: encode_identity(&outcome.identity),
            private: outcome.private.to_bytes(),
        });
        Ok(Response::new(proto::ImportResourceStateReply {
            imported: Vec::from_iter(imported),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn generate_resource_config(
        &self,
        request: Request<proto::GenerateResourceConfigRequest>,
    ) -> Reply<proto::GenerateResourceConfigReply> {
        let request = request.into_inner();
        let written = (self.engine).generate(&request.type_name, &decode(&request.state)?);
        let written = written.map(|value| Outcome {
            value,
            ..Outcome::default()
        });
        let outcome = or_failure("describe", &request.type_name, written);
        Ok(Response::new(proto::GenerateResourceConfigReply {
            config: encode(&outcome.value),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn read_resource(
        &self,
        request: Request<proto::ReadResourceRequest>,
    ) -> Reply<proto::ReadResourceReply> {
        let request = request.into_inner();
        let (state, private) = (
            decode(&request.state)?,
            Private::from_bytes(&request.private),
        );
        let read = self.engine.read(&request.type_name, &state, private).await;
        let outcome = or_failure("read", &request.type_name, read);
        Ok(Response::new(proto::ReadResourceReply {
            state: encode(&outcome.value),
            identity: encode_identity(&outcome.identity),
            private: outcome.private.to_bytes(),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn plan_resource_change(
        &self,
        request: Request<proto::PlanResourceChangeRequest>,
    ) -> Reply<proto::PlanResourceChangeReply> {
        let request = request.into_inner();
        let (config, prior) = (decode(&request.config)?, decode(&request.prior)?);
        let private = Private::from_bytes(&request.private);
        let planned = self
            .engine
            .plan(&request.type_name, &config, &prior, private);
        let outcome = or_failure("plan", &request.type_name, planned.await);
        Ok(Response::new(proto::PlanResourceChangeReply {
            planned: encode(&outcome.value),
            requires_replace: outcome
                .replace
                .iter()
                .map(|path| wire::path(path))
                .collect(),
            identity: encode_identity(&outcome.identity),
            private: outcome.private.to_bytes(),
            diagnostics: wire::diagnostics(outcome.diagnostics),
            legacy_type_system: outcome.legacy,
        }))
    }

    async fn apply_resource_change(
        &self,
        request: Request<proto::ApplyResourceChangeRequest>,
    ) -> Reply<proto::ApplyResourceChangeReply> {
        let request = request.into_inner();
        let (config, prior) = (decode(&request.config)?, decode(&request.prior)?);
        let (engine, planned) = (self.engine.clone(), decode(&request.planned)?);
        let work = async move {
            let private = Private::from_bytes(&request.private);
            let applied = engine.apply(&request.type_name, &config, &prior, &planned, private);
            or_failure("apply", &request.type_name, applied.await)
        };
        let outcome = self.see_through(work).await?;
        Ok(Response::new(proto::ApplyResourceChangeReply {
            state: encode(&outcome.value),
            identity: encode_identity(&outcome.identity),
            private: outcome.private.to_bytes(),
            diagnostics: wire::diagnostics(outcome.diagnostics),
            legacy_type_system: outcome.legacy,
        }))
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<proto::ValidateDataResourceConfigRequest>,
    ) -> Reply<proto::ValidateDataResourceConfigReply> {
        let request = request.into_inner();
        let found = self
            .engine
            .validate_data_source(&request.type_name, &decode(&request.config)?);
        Ok(Response::new(proto::ValidateDataResourceConfigReply {
            diagnostics: findings("validate", &request.type_name, found),
        }))
    }

    async fn read_data_source(
        &self,
        request: Request<proto::ReadDataSourceRequest>,
    ) -> Reply<proto::ReadDataSourceReply> {
        let request = request.into_inner();
        let config = decode(&request.config)?;
        let read = self.engine.read_data_source(&request.type_name, &config);
        let outcome = or_failure("read", &request.type_name, read.await);
        Ok(Response::new(proto::ReadDataSourceReply {
            state: encode(&outcome.value),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn validate_ephemeral_resource_config(
        &self,
        request: Request<proto::ValidateEphemeralResourceConfigRequest>,
    ) -> Reply<proto::ValidateEphemeralResourceConfigReply> {
        let request = request.into_inner();
        let found = self
            .engine
            .validate_ephemeral(&request.type_name, &decode(&request.config)?);
        Ok(Response::new(proto::ValidateEphemeralResourceConfigReply {
            diagnostics: findings("validate", &request.type_name, found),
        }))
    }

    async fn open_ephemeral_resource(
        &self,
        request: Request<proto::OpenEphemeralResourceRequest>,
    ) -> Reply<proto::OpenEphemeralResourceReply> {
        let request = request.into_inner();
        let (engine, config) = (self.engine.clone(), decode(&request.config)?);
        let name = request.type_name;
        let work = async move { or_failure("open", &name, engine.open(&name, &config).await) };
        let outcome = self.see_through(work).await?;
        Ok(Response::new(proto::OpenEphemeralResourceReply {
            result: encode(&outcome.value),
            private: Some(outcome.private.to_bytes()),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn close_ephemeral_resource(
        &self,
        request: Request<proto::CloseEphemeralResourceRequest>,
    ) -> Reply<proto::CloseEphemeralResourceReply> {
        let request = request.into_inner();
        let private = Private::from_bytes(request.private());
        let closed = self.engine.close(&request.type_name, &private).await;
        Ok(Response::new(proto::CloseEphemeralResourceReply {
            diagnostics: findings(
                "close",
                &request.type_name,
                closed.map(|()| Diagnostics::default()),
            ),
        }))
    }

    async fn validate_list_resource_config(
        &self,
        request: Request<proto::ValidateListResourceConfigRequest>,
    ) -> Reply<proto::ValidateListResourceConfigReply> {
        let request = request.into_inner();
        let found = self
            .engine
            .validate_list(&request.type_name, &decode(&request.config)?);
        Ok(Response::new(proto::ValidateListResourceConfigReply {
            diagnostics: findings("validate", &request.type_name, found),
        }))
    }

    type ListResourceStream = Events<proto::ListResourceReply>;

    async fn list_resource(
        &self,
        request: Request<proto::ListResourceRequest>,
    ) -> Reply<Self::ListResourceStream> {
        let request = request.into_inner();
        let (engine, config) = (self.engine.clone(), decode(&request.config)?);
        let (name, limit) = (
            request.type_name,
            usize::try_from(request.limit).unwrap_or(usize::MAX),
        );
        let (sender, events) = mpsc::unbounded();
        tokio::spawn(async move {
            let emit = |event: ListEvent| drop(sender.unbounded_send(event));
            if let Err(error) = engine
                .list(&name, &config, request.with_objects, limit, emit)
                .await
            {
                emit(or_failure("list", &name, Err(error)).diagnostics.into());
            }
        });
        let replies = events.map(|event| proto::ListResourceReply {
            identity: encode_identity(&event.identity),
            display_name: event.name,
            object: encode(&event.object).filter(|_| !event.object.is_null()),
            diagnostics: wire::diagnostics(event.diagnostics),
        });
        Ok(Response::new(replies.map(Ok).boxed()))
    }

    async fn validate_action_config(
        &self,
        request: Request<proto::ValidateActionConfigRequest>,
    ) -> Reply<proto::ValidateActionConfigReply> {
        let request = request.into_inner();
        let found = self
            .engine
            .validate_action(&request.type_name, &decode(&request.config)?);
        Ok(Response::new(proto::ValidateActionConfigReply {
            diagnostics: findings("validate", &request.type_name, found),
        }))
    }

    async fn plan_action(
        &self,
        request: Request<proto::PlanActionRequest>,
    ) -> Reply<proto::PlanActionReply> {
        let request = request.into_inner();
        let config = decode(&request.config)?;
        let found = self.engine.plan_action(&request.type_name, &config).await;
        Ok(Response::new(proto::PlanActionReply {
            diagnostics: findings("plan", &request.type_name, found),
        }))
    }

    type InvokeActionStream = Events<proto::InvokeActionReply>;

    async fn invoke_action(
        &self,
        request: Request<proto::InvokeActionRequest>,
    ) -> Reply<Self::InvokeActionStream> {
        let request = request.into_inner();
        let (engine, config) = (self.engine.clone(), decode(&request.config)?);
        let share = self.busy.clone().read_owned().await;
        let (sender, events) = mpsc::unbounded();
        tokio::spawn(async move {
            let (_share, reporter) = (share, sender.clone());
            let progress = move |message| {
                drop(reporter.unbounded_send(Event::Progress(proto::Progress { message })))
            };
            let outcome = engine.invoke(&request.type_name, &config, &progress).await;
            // Terraform takes a stream that ends without this for a success.
            let diagnostics = findings("run", &request.type_name, outcome);
            drop(sender.unbounded_send(Event::Completed(proto::Completed { diagnostics })));
        });
        let replies = events.map(|event| proto::InvokeActionReply { event: Some(event) });
        Ok(Response::new(replies.map(Ok).boxed()))
    }
}
