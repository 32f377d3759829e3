//! `provider "consul"`.

use anyhow::Result;
use async_trait::async_trait;
use consul_api::{Client, Scope, Settings, SettingsError};
use tfplugin::{Attr, Configure, Diagnostic, Query, Schema, Value};
use tokio_util::sync::CancellationToken;

use super::resources::{owned, string_map};

const WORKLOAD_IDENTITY: &str = "TFC_WORKLOAD_IDENTITY_TOKEN";

pub struct Block;

#[async_trait]
impl Configure<Client> for Block {
    fn schema(&self) -> Schema {
        let header = vec![
            Attr::string("name", "The header's name.").required(),
            Attr::string("value", "The header's value.").required(),
        ];
        let attributes = vec![
            Attr::string("address", "The agent, as `host:port`, a URL or `unix:///path`. Defaults to `CONSUL_HTTP_ADDR`, then `localhost:8500`."),
            Attr::string("scheme", "`http` or `https`. Defaults to the address's, or to `https` if `CONSUL_HTTP_SSL` is true."),
            Attr::string("datacenter", "The datacenter of the types that name none. Defaults to the agent's."),
            Attr::string("token", "The SecretID of an ACL token. Defaults to `CONSUL_HTTP_TOKEN`, then the content of `CONSUL_HTTP_TOKEN_FILE`.").sensitive(),
            Attr::string("http_auth", "`user:password` for basic authentication. Defaults to `CONSUL_HTTP_AUTH`."),
            Attr::string("ca_file", "A PEM file of the authorities to trust. Defaults to `CONSUL_CACERT`.").conflicts_with("ca_pem"),
            Attr::string("ca_pem", "The authorities to trust, as PEM text."),
            Attr::string("ca_path", "A folder of PEM files of the authorities to trust. Defaults to `CONSUL_CAPATH`."),
            Attr::string("cert_file", "A PEM file with the client certificate. Defaults to `CONSUL_CLIENT_CERT`.").conflicts_with("cert_pem"),
            Attr::string("cert_pem", "The client certificate, as PEM text."),
            Attr::string("key_file", "A PEM file with the client certificate's key. Defaults to `CONSUL_CLIENT_KEY`.").conflicts_with("key_pem"),
            Attr::string("key_pem", "The client certificate's key, as PEM text."),
            Attr::bool("insecure_https", "Accept any certificate from the agent. Also set by `CONSUL_HTTP_SSL_VERIFY=false`."),
            Attr::string("namespace", "The namespace of the `auth_jwt` method (Consul Enterprise). Resources name their own."),
            Attr::blocks("header", "An HTTP header to send with every request.", header),
            auth_jwt(),
            auth_login_aws(),
        ];
        Schema::new(
            "Manages keys, ACLs and catalog entries in Consul.",
            attributes,
        )
        .legacy()
    }

    async fn configure(
        &self,
        query: &mut Query,
        stop: CancellationToken,
    ) -> Result<Option<Client>> {
        let config = &query.config;
        if !config.is_known() {
            return Ok(None);
        }
        let settings = settings(config)
            .with_environment(|name| std::env::var(name).ok())
            .map_err(at_argument)?;
        let client = Client::new(&settings).map_err(at_argument)?.until(stop);
        if config["insecure_https"].is_true() && !client.uses_tls() {
            let detail = "The connection is plain HTTP. Set `scheme = \"https\"`, or remove `insecure_https`.";
            return Err(Diagnostic::error("insecure_https needs HTTPS", detail)
                .at("insecure_https")
                .into());
        }
        match (
            config["auth_jwt"].items().first(),
            config["namespace"].filled(),
        ) {
            (Some(login), _) => log_in(client, login, owned(&config["namespace"]))
                .await
                .map(Some),
            (None, None | Some("default")) => Ok(Some(client)),
            // hashicorp/consul ignores it too, so applying it would look for existing objects in another place.
            (None, Some(_)) => {
                let detail = "Here it applies only to `auth_jwt`. Set `namespace` on each resource, or CONSUL_NAMESPACE.";
                Err(Diagnostic::error("namespace would have no effect", detail)
                    .at("namespace")
                    .into())
            }
        }
    }
}

fn auth_jwt() -> Attr {
    Attr::block(
        "auth_jwt",
        "Log in with a JSON web token, in place of `token`.",
        vec![
            Attr::string("auth_method", "The name of the auth method.").required(),
            Attr::string("bearer_token", "The JSON web token."),
            Attr::bool(
                "use_terraform_cloud_workload_identity",
                "Take the JSON web token from `TFC_WORKLOAD_IDENTITY_TOKEN`.",
            ),
            Attr::string_map("meta", "Metadata for the token that the login creates."),
        ],
    )
}

fn auth_login_aws() -> Attr {
    let plain = [
        "aws_iam_endpoint",
        "aws_access_key_id",
        "aws_profile",
        "aws_region",
        "aws_role_arn",
        "aws_role_session_name",
        "aws_shared_credentials_file",
        "aws_sts_endpoint",
        "aws_web_identity_token_file",
        "namespace",
        "partition",
        "server_id_header_value",
    ];
    let mut fields = Vec::from(plain.map(|name| Attr::string(name, "Not supported.")));
    fields.extend(
        ["aws_secret_access_key", "aws_session_token"]
            .map(|name| Attr::string(name, "Not supported.").sensitive()),
    );
    fields.push(Attr::string("auth_method", "Not supported.").required());
    fields.push(Attr::string_map("meta", "Not supported."));
    Attr::block("auth_login_aws", "Log in with AWS IAM credentials.", fields).unsupported(
        "Run `consul login -type=aws-iam -aws-auto-bearer-token -method=NAME -token-sink-file=FILE`, and set CONSUL_HTTP_TOKEN_FILE to that file.",
    )
}

fn settings(config: &Value) -> Settings {
    let text = |name: &str| owned(&config[name]);
    let header = |block: &Value| {
        (
            block["name"].text().to_owned(),
            block["value"].text().to_owned(),
        )
    };
    Settings {
        address: text("address"),
        scheme: text("scheme"),
        datacenter: text("datacenter"),
        token: text("token"),
        http_auth: text("http_auth"),
        ca_file: text("ca_file"),
        ca_path: text("ca_path"),
        ca_pem: text("ca_pem"),
        cert_file: text("cert_file"),
        cert_pem: text("cert_pem"),
        key_file: text("key_file"),
        key_pem: text("key_pem"),
        insecure_https: config["insecure_https"].is_true(),
        headers: config["header"].items().iter().map(header).collect(),
        ..Settings::default()
    }
}

fn at_argument(error: SettingsError) -> Diagnostic {
    let diagnostic = Diagnostic::error(format!("Invalid {}", error.argument), format!("{error}."));
    if error.argument.starts_with("CONSUL_") {
        diagnostic
    } else {
        diagnostic.at(error.argument)
    }
}

async fn log_in(client: Client, login: &Value, namespace: Option<String>) -> Result<Client> {
    let failed =
        |detail: String| Diagnostic::error("Could not log in to Consul", detail).at("auth_jwt");
    let bearer_token = if login["use_terraform_cloud_workload_identity"].is_true() {
        let found = std::env::var(WORKLOAD_IDENTITY)
            .ok()
            .filter(|token| !token.is_empty());
        found.ok_or_else(|| failed(format!("{WORKLOAD_IDENTITY} is not set.")))?
    } else {
        owned(&login["bearer_token"]).ok_or_else(|| {
            failed("Set `bearer_token` or `use_terraform_cloud_workload_identity`.".into())
        })?
    };
    let exchange = async {
        let scoped = client
            .within(Scope {
                namespace,
                ..Scope::default()
            })
            .await?;
        scoped
            .login(
                login["auth_method"].text(),
                &bearer_token,
                &string_map(&login["meta"]),
            )
            .await
    };
    let token = exchange.await.map_err(|error| failed(error.to_string()))?;
    Ok(client.with_token(token))
}
