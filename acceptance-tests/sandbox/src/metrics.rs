//! `/cluster/metrics/server`. Nothing is sent to any.

use crate::{
    cluster::Cluster,
    error::{Result, die},
    property::Properties,
    router::{Call, Guard},
    section::{Guards, Hooks, Kind, Table, Update, Wording, setting},
};
use serde_json::{Value, json};

const AUDIT: Guard = Guard::All("/", &["Sys.Audit"]);
const MODIFY: Guard = Guard::All("/", &["Sys.Modify"]);

pub static TABLE: Table = Table {
    path: "/cluster/metrics/server",
    id: "id",
    kinds: &[
        Kind::new("graphite", "server", "disable mtu path port proto timeout"),
        Kind::new(
            "influxdb",
            "port server",
            "api-path-prefix bucket disable influxdbproto max-body-size mtu organization timeout token \
             verify-certificate",
        ),
        Kind::new(
            "opentelemetry",
            "server",
            "disable otel-compression otel-headers otel-max-body-size otel-path otel-protocol \
             otel-resource-attributes otel-timeout otel-verify-ssl port",
        ),
    ],
    numbers: "disable max-body-size mtu otel-max-body-size otel-timeout otel-verify-ssl port timeout verify-certificate",
    guards: Guards {
        list: AUDIT,
        read: AUDIT,
        create: MODIFY,
        update: MODIFY,
        delete: MODIFY,
    },
    lock: "file-status_cfg",
    update: Update::Usual,
    wording: Wording {
        taken: "Metric server '{}' already exists",
        missing: "status server entry '{}' does not exist",
        missing_on_update: "no such server '{}'",
        missing_on_delete: Some(
            "cannot lookup undefined type! at /usr/share/perl5/PVE/API2/Cluster/MetricServer.pm line 295.",
        ),
        create_failed: "",
        update_failed: "",
        delete_failed: "",
    },
    read: |cluster, _| cluster.metric_servers.clone(),
    write: |cluster, _, all| {
        cluster.metric_servers = all;
        Ok(())
    },
    hooks: Hooks {
        on_save,
        show,
        ..Hooks::NONE
    },
};

/// Any server answers, but for the node itself.
fn on_save(_: &Cluster, _: &Call, _: &str, server: &mut Properties) -> Result<()> {
    server.remove("token");
    let refused = format!(
        "500 Can't connect to 127.0.0.1:{} (Connection refused)",
        setting(server, "port")
    );
    let is_http = setting(server, "influxdbproto").starts_with("http");
    match setting(server, "type") {
        _ if setting(server, "server") != "127.0.0.1" => Ok(()),
        "influxdb" if is_http && setting(server, "disable") != "1" => die(refused),
        "opentelemetry" => die(format!(
            "Connection test failed: {refused} at /usr/share/perl5/PVE/Status/OpenTelemetry.pm line 707."
        )),
        _ => Ok(()),
    }
}

fn show(_: &Cluster, call: &Call, id: &str, entry: &mut Value) {
    if !call.has("id") {
        let disable = entry["disable"].as_u64().unwrap_or(0);
        *entry = json!({"id": id, "type": entry["type"], "server": entry["server"], "port": entry["port"], "disable": disable});
    } else if let Some(fields) = entry.as_object_mut() {
        fields.retain(|key, _| key != "id" && key != "digest");
    }
}
