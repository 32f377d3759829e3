//! What roles and tokens both confer: links to policies, identities and templated policies.

use std::collections::{BTreeMap, BTreeSet};

use consul_api::acl::{
    Grants, Link, NodeIdentity, ServiceIdentity, TemplateVariables, TemplatedPolicy,
};
use tfplugin::{Attr, Kind, Nesting, Type, Value};

use super::string_list;

/// A role keeps its service identities, and their datacenters, in sets; a token keeps them in lists.
pub fn identity_blocks(services: Nesting) -> Vec<Attr> {
    let datacenters = if services == Nesting::Set {
        Type::String.set()
    } else {
        Type::String.list()
    };
    let blocks = if services == Nesting::Set {
        Attr::block_set
    } else {
        Attr::blocks
    };
    vec![
        blocks(
            "service_identities",
            "Grants what a service and its proxy need.",
            vec![
                Attr::string("service_name", "The service's name.").required(),
                Attr::typed(
                    "datacenters",
                    datacenters,
                    "The datacenters in which it applies. Defaults to all.",
                ),
            ],
        )
        .normalized(merged_by_service),
        Attr::blocks(
            "node_identities",
            "Grants what a node's agent needs. Needs Consul 1.8.1.",
            vec![
                Attr::string("node_name", "The node's name.").required(),
                Attr::string("datacenter", "The node's datacenter.").required(),
            ],
        )
        .normalized(unordered),
        Attr::blocks(
            "templated_policies",
            "Grants one of Consul's policy templates. Needs Consul 1.17.",
            vec![
                Attr::string(
                    "template_name",
                    "The template's name, such as `builtin/service`.",
                )
                .required(),
                Attr::block(
                    "template_variables",
                    "The template's inputs.",
                    vec![Attr::string("name", "The name of the service or node.")],
                ),
                Attr::strings(
                    "datacenters",
                    "The datacenters in which it applies. Defaults to all.",
                )
                .normalized(unordered),
            ],
        )
        .normalized(unordered),
    ]
}

/// The same three, as a data source gives them.
pub fn identity_results(service_datacenters: Nesting) -> Vec<Attr> {
    fn as_result(mut attribute: Attr) -> Attr {
        if attribute.is_block() {
            attribute.kind = Kind::Records(Nesting::List);
        }
        attribute.fields = attribute.fields.into_iter().map(as_result).collect();
        attribute.required = false;
        attribute.read_only()
    }
    identity_blocks(service_datacenters)
        .into_iter()
        .map(as_result)
        .collect()
}

pub fn link_results(name: &'static str, doc: &'static str) -> Attr {
    let fields = vec![
        Attr::string("id", "Its UUID.").read_only(),
        Attr::string("name", "Its name.").read_only(),
    ];
    Attr::records(name, Nesting::List, doc, fields).read_only()
}

pub fn link_records(links: &[Link]) -> Value {
    Value::list(
        links
            .iter()
            .map(|link| Value::Null.with("id", &link.id).with("name", &link.name)),
    )
}

/// Adds a link to `name`, and tells whether `links` had none.
pub fn add_link(links: &mut Vec<Link>, name: &str) -> bool {
    let was_missing = !links.iter().any(|link| link.is(name));
    links.push(Link::by_name(name));
    was_missing
}

/// Each link as `known` spells it, by id or name in any case; the others as `otherwise` does.
pub fn spelled(links: &[Link], known: &Value, otherwise: fn(&Link) -> &str) -> Value {
    Value::list(links.iter().flat_map(|link| {
        let spellings: Vec<&str> = known
            .strings()
            .filter(|spelling| link.is(spelling))
            .collect();
        if spellings.is_empty() {
            vec![otherwise(link)]
        } else {
            spellings
        }
    }))
}

/// Consul sorts these lists, and drops repeats.
fn unordered(list: &Value) -> Value {
    let distinct: BTreeMap<String, &Value> = list
        .items()
        .iter()
        .map(|item| (item.to_string(), item))
        .collect();
    Value::list(distinct.into_values())
}

/// Consul also merges the identities of one service.
fn merged_by_service(identities: &Value) -> Value {
    let mut merged: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for identity in identities.items() {
        merged
            .entry(identity["service_name"].text())
            .or_default()
            .extend(identity["datacenters"].strings());
    }
    Value::list(
        merged
            .into_iter()
            .map(|(name, datacenters)| service_value(name, Value::list(datacenters))),
    )
}

fn service_value(name: &str, datacenters: Value) -> Value {
    Value::object([("service_name", name.into()), ("datacenters", datacenters)])
}

/// The identities and templated policies of `planned`; the links are the caller's.
pub fn identities(planned: &Value) -> Grants {
    let service = |block: &Value| ServiceIdentity {
        service_name: block["service_name"].text().into(),
        datacenters: string_list(&block["datacenters"]),
    };
    let node = |block: &Value| NodeIdentity {
        node_name: block["node_name"].text().into(),
        datacenter: block["datacenter"].text().into(),
    };
    let templated = |block: &Value| TemplatedPolicy {
        template_name: block["template_name"].text().into(),
        template_variables: block["template_variables"]
            .items()
            .first()
            .map(|variables| TemplateVariables {
                name: variables["name"].text().into(),
            }),
        datacenters: string_list(&block["datacenters"]),
    };
    Grants {
        service_identities: planned["service_identities"]
            .items()
            .iter()
            .map(service)
            .collect(),
        node_identities: planned["node_identities"]
            .items()
            .iter()
            .map(node)
            .collect(),
        templated_policies: planned["templated_policies"]
            .items()
            .iter()
            .map(templated)
            .collect(),
        ..Grants::default()
    }
}

/// `base` with the identities of `grants`. A list that Consul merely reordered stays as it is.
pub fn with_identities(base: &Value, grants: &Grants) -> Value {
    let services = grants
        .service_identities
        .iter()
        .map(|identity| service_value(&identity.service_name, Value::list(&identity.datacenters)));
    let nodes = grants.node_identities.iter().map(|identity| {
        Value::Null
            .with("node_name", &identity.node_name)
            .with("datacenter", &identity.datacenter)
    });
    let templated = grants.templated_policies.iter().map(|policy| {
        let variables = policy
            .template_variables
            .iter()
            .map(|variables| Value::Null.with("name", &variables.name));
        Value::object([
            ("template_name", Value::from(&policy.template_name)),
            ("template_variables", Value::list(variables)),
            ("datacenters", Value::list(&policy.datacenters)),
        ])
    });
    let fresh = [
        Value::list(services),
        Value::list(nodes),
        Value::list(templated),
    ];
    let mut state = base.clone();
    for (attribute, fresh) in identity_blocks(Nesting::List).iter().zip(fresh) {
        let stored = &base[attribute.name];
        if stored.is_null() || !attribute.same(&fresh, stored, true) {
            state.set(attribute.name, fresh);
        }
    }
    state
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn identities_survive_consuls_sorting_and_merging_and_real_changes_show() {
        let written: Value = json!({
            "service_identities": [
                {"service_name": "web", "datacenters": ["b"]}, {"service_name": "db"}, {"service_name": "web", "datacenters": ["a"]},
            ],
            "node_identities": [{"node_name": "n2", "datacenter": "a"}, {"node_name": "n1", "datacenter": "a"}],
            "templated_policies": [{"template_name": "builtin/node", "template_variables": [{"name": "n"}], "datacenters": ["b", "a"]}],
        })
        .into();
        let mut answered: Grants = serde_json::from_value(json!({
            "ServiceIdentities": [{"ServiceName": "db"}, {"ServiceName": "web", "Datacenters": ["a", "b"]}],
            "NodeIdentities": [{"NodeName": "n1", "Datacenter": "a"}, {"NodeName": "n2", "Datacenter": "a"}],
            "TemplatedPolicies": [{"TemplateName": "builtin/node", "TemplateVariables": {"Name": "n"}, "Datacenters": ["a", "b"]}],
        }))
        .unwrap();
        assert_eq!(with_identities(&written, &answered), written);
        assert_eq!(with_identities(&written, &identities(&written)), written);
        answered.node_identities.pop();
        assert_eq!(
            with_identities(&written, &answered)["node_identities"]
                .items()
                .len(),
            1
        );
    }

    #[test]
    fn links_keep_the_spelling_of_the_configuration() {
        let links = ["a", "b", "c"].map(|name| Link {
            id: format!("id-{name}"),
            name: name.into(),
        });
        let state = spelled(&links, &Value::list(["A", "id-b", "gone"]), |link| &link.id);
        assert_eq!(state, Value::list(["A", "id-b", "id-c"]));
    }
}
