//! The `check` blocks of `consul_service`.

use std::collections::BTreeSet;

use consul_api::catalog::{Check, CheckDefinition};
use tfplugin::{Attr, Diagnostics, Value};

use super::string_list;

pub fn blocks() -> Attr {
    Attr::block_set("check", "A health check, for an external monitor such as consul-esm to run.", vec![
        Attr::string("check_id", "The check's id, unique on the node.").required(),
        Attr::string("name", "The check's name.").required(),
        Attr::string("notes", "A note for people."),
        Attr::string("status", "The check's status. If omitted, it starts as `critical` and is left to the monitor.")
            .computed()
            .one_of(&["passing", "warning", "critical"]),
        Attr::string("tcp", "The `host:port` to connect to.").conflicts_with("http"),
        Attr::string("http", "The URL to request."),
        Attr::string("method", "The HTTP method.").default("GET"),
        Attr::bool("tls_skip_verify", "Accept any certificate from the URL.").default(false),
        Attr::block_set("header", "An HTTP header to send.", vec![
            Attr::string("name", "The header's name.").required(),
            Attr::strings("value", "The header's values.").required(),
        ]),
        duration("interval", "The time between checks, such as `30s`.").required(),
        duration("timeout", "How long a check may take.").required(),
        duration("deregister_critical_service_after", "Remove the service once the check has been critical for this long.").default("30s"),
    ])
}

fn duration(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc)
        .validate(|text| {
            nanoseconds(text.text())
                .map(drop)
                .ok_or_else(|| "must be a duration, such as 30s or 1m30s".into())
        })
        .normalized(|text| nanoseconds(text.text()).map_or(text.clone(), Value::Int))
}

fn nanoseconds(text: &str) -> Option<i64> {
    if text.is_empty() {
        return Some(0);
    }
    humantime::parse_duration(text)
        .ok()?
        .as_nanos()
        .try_into()
        .ok()
}

pub fn validate(checks: &Value, diagnostics: &mut Diagnostics) {
    let mut ids = BTreeSet::new();
    for check in checks.items() {
        let mut refuse = |problem: &str| {
            diagnostics.error(
                "check",
                "Invalid check",
                format!("The check {:?} {problem}.", check["check_id"].text()),
            )
        };
        if check["check_id"]
            .as_str()
            .is_some_and(|id| id.is_empty() || !ids.insert(id))
        {
            refuse("needs a `check_id` of its own");
        }
        let mut names = BTreeSet::new();
        for header in check["header"].items() {
            if header["value"].is_empty()
                || header["name"]
                    .as_str()
                    .is_some_and(|name| !names.insert(name))
            {
                refuse("must give each header once, with all its values in `value`");
            }
        }
    }
}

/// The planned checks. One that names no status keeps the one it has, even if its other fields change.
pub fn with_statuses(planned: &Value, config: &Value, prior: &Value) -> Value {
    blocks().map_objects(planned, |index, check| {
        if check["status"].is_known()
            || !config[index]["status"].is_empty()
            || !check["check_id"].is_known()
        {
            return check.clone();
        }
        let stored = prior
            .items()
            .iter()
            .find(|stored| stored["check_id"] == check["check_id"]);
        check.clone().with(
            "status",
            stored
                .and_then(|stored| stored["status"].filled())
                .unwrap_or("critical"),
        )
    })
}

pub fn check(node: &str, service_id: &str, block: &Value) -> Check {
    let text = |name: &str| block[name].text().to_owned();
    let duration = |name: &str| format!("{}ns", nanoseconds(block[name].text()).unwrap_or(0));
    let header = |header: &Value| {
        (
            header["name"].text().to_owned(),
            string_list(&header["value"]),
        )
    };
    Check {
        node: node.into(),
        service_id: service_id.into(),
        id: text("check_id"),
        name: text("name"),
        notes: text("notes"),
        status: text("status"),
        definition: CheckDefinition {
            http: text("http"),
            tcp: text("tcp"),
            method: text("method"),
            header: block["header"].items().iter().map(header).collect(),
            tls_skip_verify: block["tls_skip_verify"].is_true(),
            interval: duration("interval"),
            timeout: duration("timeout"),
            deregister_critical_service_after: duration("deregister_critical_service_after"),
        },
    }
}

pub fn block(check: Check) -> Value {
    let definition = check.definition;
    let duration = |text: String| {
        if text.is_empty() {
            "0s".into()
        } else {
            Value::from(text)
        }
    };
    let headers = definition
        .header
        .into_iter()
        .map(|(name, values)| Value::Null.with("name", name).with("value", values));
    Value::object([
        ("check_id", check.id.into()),
        ("name", check.name.into()),
        ("notes", check.notes.into()),
        ("status", check.status.into()),
        ("tcp", definition.tcp.into()),
        ("http", definition.http.into()),
        ("method", definition.method.into()),
        ("tls_skip_verify", definition.tls_skip_verify.into()),
        ("header", Value::list(headers)),
        ("interval", duration(definition.interval)),
        ("timeout", duration(definition.timeout)),
        (
            "deregister_critical_service_after",
            duration(definition.deregister_critical_service_after),
        ),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_equal_the_way_go_prints_them() {
        for (written, printed) in [
            ("90s", "1m30s"),
            ("1500ms", "1.5s"),
            ("1h", "1h0m0s"),
            ("250us", "250µs"),
            ("", "0s"),
        ] {
            assert!(
                nanoseconds(written).is_some() && nanoseconds(written) == nanoseconds(printed),
                "{written}"
            );
        }
        for bad in ["30", "-1s", "soon", "999999999h"] {
            assert_eq!(nanoseconds(bad), None, "{bad}");
        }
    }
}
