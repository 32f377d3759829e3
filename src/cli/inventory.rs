//! `inventory`: an Ansible dynamic inventory.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, bail};
use consul_api::fleet::{Fleet, Variables};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::fleet::Source;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("query").required(true))]
pub struct Args {
    /// Print every group and host
    #[arg(long, group = "query")]
    list: bool,
    /// Print one host's variables, its groups' included
    #[arg(long, group = "query", value_name = "NAME")]
    host: Option<String>,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args) -> Result<()> {
    let store = args.source.open().await?;
    let fleet = store.fleet().await?;
    let document = match args.host.as_deref().map(str::trim) {
        None => {
            store.confirm_groups(&fleet, fleet.hosts.values()).await?;
            list(&fleet)?
        }
        Some(name) => match fleet.host(name)? {
            Some(host) => {
                store.confirm_groups(&fleet, [host]).await?;
                literal(fleet.variables_of(host)?).into()
            }
            None => {
                store.confirm_absent(name).await?;
                json!({})
            }
        },
    };
    writeln!(std::io::stdout(), "{document:#}")?;
    Ok(())
}

#[derive(Default, Serialize)]
struct Group<'a> {
    hosts: Vec<&'a str>,
    vars: Variables,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<String>,
}

/// Group variables stay with their groups, so that Ansible ranks them against a playbook's as usual.
fn list(fleet: &Fleet) -> Result<Json> {
    let mut groups: BTreeMap<String, Group> = BTreeMap::new();
    for (name, group) in &fleet.groups {
        groups.entry(name.clone()).or_default().vars = literal(group.variables()?);
    }
    let mut hostvars = Variables::new();
    for (name, host) in &fleet.hosts {
        hostvars.insert(name.clone(), literal(host.variables()?).into());
        let mut memberships = host.groups()?;
        if memberships.is_empty() {
            memberships.insert("ungrouped".into());
        }
        for group in memberships {
            groups.entry(group).or_default().hosts.push(name);
        }
    }
    if groups.contains_key("_meta") {
        bail!("Ansible reserves the group name \"_meta\"; rename that group");
    }
    let children = groups
        .keys()
        .filter(|name| *name != "all")
        .cloned()
        .collect();
    groups.entry("all".into()).or_default().children = children;

    let mut document: Variables = groups
        .into_iter()
        .map(|(name, group)| (name, json!(group)))
        .collect();
    document.insert("_meta".into(), json!({ "hostvars": hostvars }));
    Ok(document.into())
}

fn literal(variables: Variables) -> Variables {
    variables
        .into_iter()
        .map(|(name, value)| (name, literal_value(value)))
        .collect()
}

/// Marks the strings that Ansible would run as templates. The others stay plain, for any other reader.
fn literal_value(value: Json) -> Json {
    match value {
        Json::String(text)
            if ["{{", "{%", "{#", "#jinja2:"]
                .iter()
                .any(|marker| text.contains(marker)) =>
        {
            json!({ "__ansible_unsafe": text })
        }
        Json::Array(items) => items.into_iter().map(literal_value).collect(),
        Json::Object(fields) => literal(fields).into(),
        plain => plain,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_and_groups_take_the_shape_that_ansible_reads() {
        let fleet = Fleet::of(&[
            ("groups/idle/vars/a", "1"),
            ("hosts/lone/", ""),
            ("hosts/web1/groups", "web"),
            ("hosts/web1/vars/password", "a{{ 7*7 }}"),
            (
                "hosts/web1/vars/deep.json",
                r#"{"list": ["{% x %}", "{plain}", 2]}"#,
            ),
        ]);
        let expected = json!({
            "all": { "hosts": [], "vars": {}, "children": ["idle", "ungrouped", "web"] },
            "idle": { "hosts": [], "vars": { "a": "1" } },
            "ungrouped": { "hosts": ["lone"], "vars": {} },
            "web": { "hosts": ["web1"], "vars": {} },
            "_meta": { "hostvars": { "lone": {}, "web1": {
                "password": { "__ansible_unsafe": "a{{ 7*7 }}" },
                "deep": { "list": [{ "__ansible_unsafe": "{% x %}" }, "{plain}", 2] },
            } } },
        });
        assert_eq!(list(&fleet).unwrap(), expected);
    }

    #[test]
    fn a_group_cannot_overwrite_the_host_variables() {
        assert!(list(&Fleet::of(&[("hosts/a/groups", "_meta")])).is_err());
    }
}
