//! The gRPC calls: decode, hand over to the engine, encode.

use std::sync::Arc;

use tfplugin_proto as proto;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::{msgpack, wire};
use crate::{Diagnostics, Engine, Outcome, Private, Value};

type Reply<T> = Result<Response<T>, Status>;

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

fn decode(value: &Option<proto::DynamicValue>) -> Result<Value, Status> {
    msgpack::decode(value.as_ref().map_or(&[], |value| &value.msgpack))
        .map_err(|error| Status::invalid_argument(format!("{error:#}")))
}

fn decode_stored(state: &Option<proto::StoredJson>) -> Result<Value, Status> {
    serde_json::from_slice::<serde_json::Value>(state.as_ref().map_or(&[], |state| &state.json))
        .map(Value::from)
        .map_err(|_| Status::invalid_argument("the stored state is not JSON"))
}

fn encode(value: &Value) -> Option<proto::DynamicValue> {
    Some(proto::DynamicValue {
        msgpack: msgpack::encode(value),
    })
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

fn findings(verb: &str, name: &str, found: anyhow::Result<Diagnostics>) -> Reply<proto::Findings> {
    let outcome = or_failure(
        verb,
        name,
        found.map(|diagnostics| Outcome {
            diagnostics,
            ..Outcome::default()
        }),
    );
    Ok(Response::new(proto::Findings {
        diagnostics: wire::diagnostics(outcome.diagnostics),
    }))
}

fn state_reply(outcome: Outcome) -> Reply<proto::StateReply> {
    Ok(Response::new(proto::StateReply {
        state: encode(&outcome.value),
        private: outcome.private.to_bytes(),
        diagnostics: wire::diagnostics(outcome.diagnostics),
    }))
}

#[tonic::async_trait]
impl<C: Send + Sync + 'static> proto::provider_server::Provider for Service<C> {
    async fn get_provider_schema(&self, _: Request<proto::Nothing>) -> Reply<proto::Schemas> {
        let provider = &self.engine.provider;
        Ok(Response::new(proto::Schemas {
            provider: Some(wire::schema(&provider.block.schema)),
            resources: wire::schemas(&provider.resources),
            data_sources: wire::schemas(&provider.data_sources),
            ephemeral_resources: wire::schemas(&provider.ephemerals),
            capabilities: Some(proto::Capabilities {
                plan_destroy: true,
                get_provider_schema_optional: true,
                move_resource_state: true,
            }),
        }))
    }

    async fn validate_provider_config(
        &self,
        request: Request<proto::ProviderConfig>,
    ) -> Reply<proto::ProviderFindings> {
        let found = self
            .engine
            .validate_provider(&decode(&request.get_ref().config)?);
        Ok(Response::new(proto::ProviderFindings {
            diagnostics: wire::diagnostics(found),
        }))
    }

    async fn configure_provider(
        &self,
        request: Request<proto::ConfigureRequest>,
    ) -> Reply<proto::Findings> {
        let found = self
            .engine
            .configure(&decode(&request.get_ref().config)?)
            .await;
        Ok(Response::new(proto::Findings {
            diagnostics: wire::diagnostics(found),
        }))
    }

    async fn stop_provider(&self, _: Request<proto::Nothing>) -> Reply<proto::Nothing> {
        tracing::info!("interrupted; winding down");
        self.engine.stop();
        Ok(Response::new(proto::Nothing {}))
    }

    async fn validate_resource_config(
        &self,
        request: Request<proto::TypedValue>,
    ) -> Reply<proto::Findings> {
        let proto::TypedValue { type_name, config } = request.get_ref();
        findings(
            "validate",
            type_name,
            self.engine.validate_resource(type_name, &decode(config)?),
        )
    }

    async fn upgrade_resource_state(
        &self,
        request: Request<proto::UpgradeRequest>,
    ) -> Reply<proto::StateReply> {
        let proto::UpgradeRequest { type_name, state } = request.get_ref();
        state_reply(or_failure(
            "open",
            type_name,
            self.engine.upgrade(type_name, decode_stored(state)?),
        ))
    }

    async fn move_resource_state(
        &self,
        request: Request<proto::MoveRequest>,
    ) -> Reply<proto::StateReply> {
        let proto::MoveRequest {
            source_type_name: from,
            target_type_name: to,
            state,
            private,
        } = request.get_ref();
        let moved = self.engine.move_state(
            from,
            to,
            &decode_stored(state)?,
            Private::from_bytes(private),
        );
        state_reply(or_failure("move", from, moved))
    }

    async fn import_resource_state(
        &self,
        request: Request<proto::ImportRequest>,
    ) -> Reply<proto::ImportReply> {
        let proto::ImportRequest { type_name, id } = request.into_inner();
        let outcome = or_failure(
            "import",
            &type_name,
            self.engine.import(&type_name, &id).await,
        );
        let imported = proto::Imported {
            type_name,
            state: encode(&outcome.value),
            private: outcome.private.to_bytes(),
        };
        Ok(Response::new(proto::ImportReply {
            imported: if outcome.value.is_null() {
                Vec::new()
            } else {
                vec![imported]
            },
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn read_resource(
        &self,
        request: Request<proto::ReadRequest>,
    ) -> Reply<proto::StateReply> {
        let proto::ReadRequest {
            type_name,
            state,
            private,
        } = request.get_ref();
        let read = self
            .engine
            .read(type_name, &decode(state)?, Private::from_bytes(private))
            .await;
        state_reply(or_failure("read", type_name, read))
    }

    async fn plan_resource_change(
        &self,
        request: Request<proto::ChangeRequest>,
    ) -> Reply<proto::PlanReply> {
        let proto::ChangeRequest {
            type_name,
            prior,
            config,
            private,
        } = request.get_ref();
        let planned = self
            .engine
            .plan(
                type_name,
                &decode(config)?,
                &decode(prior)?,
                Private::from_bytes(private),
            )
            .await;
        let outcome = or_failure("plan", type_name, planned);
        Ok(Response::new(proto::PlanReply {
            planned: encode(&outcome.value),
            requires_replace: outcome
                .replace
                .iter()
                .map(|path| wire::path(path))
                .collect(),
            private: outcome.private.to_bytes(),
            diagnostics: wire::diagnostics(outcome.diagnostics),
            legacy_type_system: outcome.legacy,
        }))
    }

    async fn apply_resource_change(
        &self,
        request: Request<proto::ApplyRequest>,
    ) -> Reply<proto::ApplyReply> {
        let proto::ApplyRequest {
            type_name,
            prior,
            planned,
            config,
            private,
        } = request.into_inner();
        let (config, prior, planned) = (decode(&config)?, decode(&prior)?, decode(&planned)?);
        let engine = self.engine.clone();
        let work = async move {
            let private = Private::from_bytes(&private);
            let applied = engine
                .apply(&type_name, &config, &prior, &planned, private)
                .await;
            or_failure("apply", &type_name, applied)
        };
        let outcome = self.see_through(work).await?;
        Ok(Response::new(proto::ApplyReply {
            state: encode(&outcome.value),
            private: outcome.private.to_bytes(),
            diagnostics: wire::diagnostics(outcome.diagnostics),
            legacy_type_system: outcome.legacy,
        }))
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<proto::TypedValue>,
    ) -> Reply<proto::Findings> {
        let proto::TypedValue { type_name, config } = request.get_ref();
        findings(
            "validate",
            type_name,
            self.engine
                .validate_data_source(type_name, &decode(config)?),
        )
    }

    async fn read_data_source(
        &self,
        request: Request<proto::TypedValue>,
    ) -> Reply<proto::StateReply> {
        let proto::TypedValue { type_name, config } = request.get_ref();
        let outcome = or_failure(
            "read",
            type_name,
            self.engine
                .read_data_source(type_name, &decode(config)?)
                .await,
        );
        state_reply(Outcome {
            private: Private::default(),
            ..outcome
        })
    }

    async fn validate_ephemeral_resource_config(
        &self,
        request: Request<proto::TypedValue>,
    ) -> Reply<proto::Findings> {
        let proto::TypedValue { type_name, config } = request.get_ref();
        findings(
            "validate",
            type_name,
            self.engine.validate_ephemeral(type_name, &decode(config)?),
        )
    }

    async fn open_ephemeral_resource(
        &self,
        request: Request<proto::TypedValue>,
    ) -> Reply<proto::OpenReply> {
        let proto::TypedValue { type_name, config } = request.into_inner();
        let (engine, config) = (self.engine.clone(), decode(&config)?);
        let work =
            async move { or_failure("open", &type_name, engine.open(&type_name, &config).await) };
        let outcome = self.see_through(work).await?;
        Ok(Response::new(proto::OpenReply {
            result: encode(&outcome.value),
            private: Some(outcome.private.to_bytes()),
            diagnostics: wire::diagnostics(outcome.diagnostics),
        }))
    }

    async fn close_ephemeral_resource(
        &self,
        request: Request<proto::CloseRequest>,
    ) -> Reply<proto::Findings> {
        let request = request.get_ref();
        let closed = self
            .engine
            .close(&request.type_name, &Private::from_bytes(request.private()))
            .await;
        findings(
            "close",
            &request.type_name,
            closed.map(|()| Diagnostics::default()),
        )
    }
}
