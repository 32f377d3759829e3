//! `proxmox_metrics_server`

use pve::api::Phrase;
use tfplugin::{Attr, Diagnostics, Value};

use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::secret::with_twin;
use crate::proxmox::object::section::section_name;
use crate::proxmox::object::text::trimmed_line;
use crate::proxmox::object::{Create, Names, Object};

pub fn server() -> Object {
    let doc = "A server that the nodes send their metrics to. Proxmox tries the connection at each write.";
    let path = "cluster/metrics/server/{name=id}";
    Object {
        create: Create::InPlace,
        gone: Some(Phrase::NoSuchMetricServer),
        always: &["server", "port"],
        read_with: Some(("/", "Sys.Audit")),
        write_with: Some(("/", "Sys.Modify")),
        validate,
        data_source: true,
        ..Object::new(Names::Both("metrics_server"), path, doc, attributes)
    }
}

fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    let Some(kind) = config["type"].filled() else {
        return;
    };
    for (name, _) in config
        .entries()
        .filter(|(_, value)| value.is_known() && !value.is_null())
    {
        let fits = match name.split('_').next().unwrap_or_default() {
            family @ ("influx" | "graphite" | "opentelemetry") => kind.starts_with(family),
            "mtu" | "timeout" => kind != "opentelemetry",
            _ => true,
        };
        if !fits {
            let detail = format!("A server of type {kind} has no `{name}`. Remove it.");
            diagnostics.error(name, "Not for this type", detail);
        }
    }
}

fn attributes() -> Vec<Attr> {
    let line = |name, key, doc| trimmed_line(Attr::string(name, doc)).key(key);
    let choice = |name, key, choices, doc| Attr::string(name, doc).one_of(choices).key(key);
    let encoded = |name, key, doc| {
        Attr::string(name, doc)
            .matching("[A-Za-z0-9+/=]*", "JSON in base64")
            .key(key)
    };
    let token = Attr::string(
        "influx_token",
        "The token for InfluxDB. It is stored in the state.",
    );
    let token = token.sensitive().key("token").unreadable();
    let own = vec![
        Attr::string("id", "The same as `name`.").read_only(),
        section_name("name", "Its name in Proxmox.")
            .required()
            .replaces(),
        choice(
            "type",
            "type",
            &["graphite", "influxdb", "opentelemetry"],
            "The kind of server.",
        )
        .required()
        .replaces(),
        line("server", "server", "Its name or address.").required(),
        Attr::int("port", "Its port.")
            .required()
            .between(1, 65536)
            .key("port"),
        Attr::bool("disable", "Whether it is switched off.")
            .computed()
            .default(false)
            .key("disable"),
        Attr::int("mtu", "The MTU, over UDP.")
            .between(512, 65536)
            .key("mtu"),
        Attr::int("timeout", "The seconds to wait, over TCP.")
            .at_least(0)
            .key("timeout"),
        line(
            "graphite_path",
            "path",
            "The root of the metrics, such as `proxmox.lab`.",
        ),
        choice(
            "graphite_proto",
            "proto",
            &["udp", "tcp"],
            "By default `udp`.",
        ),
        choice(
            "influx_db_proto",
            "influxdbproto",
            &["udp", "http", "https"],
            "By default `udp`.",
        ),
        line(
            "influx_api_path_prefix",
            "api-path-prefix",
            "What comes before `/api2/`, behind a proxy.",
        ),
        line("influx_bucket", "bucket", "The bucket or database."),
        line("influx_organization", "organization", "The organization."),
        Attr::int("influx_max_body_size", "The most bytes in a request.")
            .at_least(1)
            .key("max-body-size"),
        Attr::bool(
            "influx_verify",
            "Whether its certificate is checked, as it is by default.",
        )
        .key("verify-certificate"),
        choice(
            "opentelemetry_proto",
            "otel-protocol",
            &["http", "https"],
            "By default `https`.",
        ),
        line(
            "opentelemetry_path",
            "otel-path",
            "By default `/v1/metrics`.",
        ),
        Attr::int("opentelemetry_timeout", "The seconds to wait.")
            .between(1, 10)
            .key("otel-timeout"),
        encoded(
            "opentelemetry_headers",
            "otel-headers",
            "Further headers, as JSON in base64.",
        )
        .sensitive(),
        Attr::bool(
            "opentelemetry_verify_ssl",
            "Whether its certificate is checked, as it is by default.",
        )
        .key("otel-verify-ssl"),
        Attr::int(
            "opentelemetry_max_body_size",
            "The most bytes in a request.",
        )
        .at_least(1024)
        .key("otel-max-body-size"),
        encoded(
            "opentelemetry_resource_attributes",
            "otel-resource-attributes",
            "Further attributes, as JSON in base64.",
        ),
        choice(
            "opentelemetry_compression",
            "otel-compression",
            &["none", "gzip"],
            "By default `gzip`.",
        ),
    ];
    [
        own,
        with_twin(token, "influx_token_wo", "influx_token_wo_version"),
    ]
    .concat()
}
