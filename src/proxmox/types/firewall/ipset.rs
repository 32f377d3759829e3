//! `proxmox_virtual_environment_firewall_ipset`

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api::{self, Fields, Phrase, Request};
use tfplugin::{Apply, Attr, Diagnostic, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::alias::network;
use super::scope::{self, Indexes, Scope};
use super::{
    LOCK_PATIENCE, Origin, comment_attribute, conclude_create, in_the_way, lower_case,
    may_have_happened, name_attribute, names, plan_id_from_name, refuse_unplanned,
};
use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::trimmed_text;

pub struct IpSet;

/// What identifies an entry: Proxmox clears a network's host bits.
fn identity(name: &Value) -> Value {
    network(name.text()).map_or_else(
        || lower_case(name),
        |network| network.trunc().to_string().into(),
    )
}

fn key(entry: &Value) -> String {
    identity(&entry["name"]).to_string()
}

fn by_key(set: &Value) -> BTreeMap<String, &Value> {
    set["cidr"]
        .items()
        .iter()
        .map(|entry| (key(entry), entry))
        .collect()
}

fn entries_attribute() -> Attr {
    let fields = vec![
        Attr::string("name", "An address, a network or an alias.")
            .required()
            .normalized(identity),
        Attr::bool(
            "nomatch",
            "Whether it is an exception to the other entries.",
        )
        .default(false),
        comment_attribute("A note on the entry."),
    ];
    Attr::blocks(
        "cidr",
        "The entries, in any order. They change in place.",
        fields,
    )
    .normalized(|entries| {
        let mut entries = entries.items().to_vec();
        entries.sort_by_cached_key(key);
        entries.into()
    })
}

fn path(set: &Value) -> Vec<String> {
    Scope::of(set).path(&["ipset", lower_case(&set["name"]).text()])
}

/// With the name that it has, this renames the set or changes its comment.
async fn create_or_rename(pve: &Proxmox, set: &Value, name: Option<&Value>) -> api::Result<()> {
    let request = Request::post(Scope::of(set).path(&["ipset"]))
        .param("name", lower_case(&set["name"]))
        .param("comment", trimmed_text(&set["comment"]))
        .maybe("rename", name.map(lower_case));
    let outcome = pve.api.run(request, LOCK_PATIENCE).await;
    pve.shared::<Indexes>().0.forget();
    outcome
}

/// `set` with the entries that the server has, in the same order as far as it has them.
async fn fetch(pve: &Proxmox, set: &Value) -> api::Result<Option<Value>> {
    let name = lower_case(&set["name"]);
    let rows = match Scope::of(set).read(pve, &["ipset", name.text()]).await {
        Err(error) if error.is(Phrase::NoSuchIpSet) => None,
        rows => rows?,
    };
    let Some(rows) = rows else {
        return Ok(None);
    };
    let mut entries: Vec<_> = rows
        .rows()
        .iter()
        .map(|row| {
            Value::object([
                ("name", row.text("cidr").into()),
                ("nomatch", row.flag("nomatch").into()),
                ("comment", row.text("comment").into()),
            ])
        })
        .collect();
    let order: BTreeMap<_, _> = set["cidr"].items().iter().map(key).zip(0..).collect();
    entries.sort_by_cached_key(|entry| {
        order
            .get(&key(entry))
            .map_or(usize::MAX, |position| *position)
    });
    Ok(Some(set.clone().with("cidr", entries)))
}

/// Entries come before others go, and an exception is in place for as long as what it limits.
async fn write_entries(pve: &Proxmox, current: &Value, wanted: &Value) -> Result<()> {
    let (held, planned) = (by_key(current), by_key(wanted));
    let at = |entry: &Value| path(wanted).into_iter().chain([entry["name"].to_string()]);
    let contents = |entry: &Value| (entry["nomatch"].is_true(), trimmed_text(&entry["comment"]));
    let mut steps = Vec::new();
    for (key, entry) in &planned {
        let request = match held.get(key) {
            None => Request::post(path(wanted))
                .param("cidr", names::as_sent(entry["name"].text().trim())),
            Some(held) if contents(held) != contents(entry) => Request::put(at(held)).repeatable(),
            Some(_) => continue,
        };
        let (exception, comment) = contents(entry);
        let request = request
            .maybe("nomatch", exception.then_some(1))
            .maybe("comment", comment.filled());
        steps.push((if exception { 0 } else { 1 }, request));
    }
    // Proxmox lets a set hold one alias under two spellings.
    let stays = |entry: &Value| planned.contains_key(&key(entry)) && held[&key(entry)] == entry;
    for entry in current["cidr"].items().iter().filter(|entry| !stays(entry)) {
        let turn = if entry["nomatch"].is_true() { 3 } else { 2 };
        steps.push((turn, Request::delete(at(entry)).repeatable()));
    }
    steps.sort_by_key(|(turn, _)| *turn);
    for (_, request) in steps {
        pve.api.run(request, LOCK_PATIENCE).await?;
    }
    Ok(())
}

fn check_unchanged(current: &Value, apply: &Apply) -> Result<(), Diagnostic> {
    let (seen, wanted) = (by_key(&apply.prior), by_key(&apply.planned));
    let mut others = by_key(current);
    others.retain(|key, _| !seen.contains_key(key) && !wanted.contains_key(key));
    let owner = format!("IP set {}", apply.prior["name"]);
    refuse_unplanned(&owner, "entry or entries", others.len())
}

fn refuse_bad_entries(plan: &mut Plan) {
    let mut seen = HashSet::new();
    for (index, entry) in plan.config["cidr"].items().iter().enumerate() {
        let Some(name) = entry["name"].as_str() else {
            continue;
        };
        let problem = match network(name) {
            Some(network) if network.prefix_len() == 0 => {
                "is everything, which an IP set cannot hold. List the two halves, such as 0.0.0.0/1 and 128.0.0.0/1"
            }
            None if !name.trim().starts_with(char::is_alphabetic) => {
                "is neither an address, a network nor an alias"
            }
            _ if !seen.insert(key(entry)) => "is the same entry as an earlier one",
            _ => continue,
        };
        plan.diagnostics.error(
            &format!("cidr.{index}.name"),
            "Invalid IP set entry",
            format!("{name:?} {problem}."),
        );
    }
}

#[async_trait]
impl Resource<Proxmox> for IpSet {
    fn schema(&self) -> Schema {
        let own = vec![
            Attr::legacy_id("The set's name."),
            name_attribute("The name by which rules refer to it, as `+name`.", 64),
            comment_attribute("A note on the set."),
            entries_attribute(),
        ];
        let doc = "A set of addresses and networks, in the firewall of the cluster or a guest.";
        scope::schema_of_named(doc, own)
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        scope::validate(config, diagnostics);
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        plan_id_from_name(plan);
        if plan.writes() {
            refuse_bad_entries(plan);
        }
        scope::refuse_node(plan, "IP sets");
        scope::plan(pve, plan).await;
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (planned, scope) = (&apply.planned, Scope::of(&apply.planned));
        scope.ensure_exists(pve).await?;
        let current = fetch(pve, planned).await?.unwrap_or_default();
        let listed = by_key(planned);
        if by_key(&current).keys().any(|key| !listed.contains_key(key)) {
            let name = &planned["name"];
            let what =
                format!("IP set {name} exists, with entries that this resource does not list.");
            return Err(in_the_way(&what, &format!("{scope}/{name}")).into());
        }
        let was_there = !current.is_null();
        let named = create_or_rename(pve, planned, was_there.then_some(&planned["name"])).await;
        let origin = Origin::of(was_there, may_have_happened(&named));
        let outcome = match named {
            Ok(()) => write_entries(pve, &current, planned).await,
            Err(error) => Err(error.into()),
        };
        conclude_create(apply, origin, outcome)
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let Some(set) = fetch(pve, &refresh.prior).await? else {
            return Ok(None);
        };
        let comment = Scope::of(&set)
            .comment_of(pve, ("ipset", "name"), lower_case(&set["name"]).text())
            .await?;
        Ok(Some(set.with("comment", comment)))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (prior, planned) = (&apply.prior, &apply.planned);
        let current = fetch(pve, prior).await?;
        let current = current.context("it is not there any more; plan again")?;
        check_unchanged(&current, apply)?;
        if prior["name"] != planned["name"] || prior["comment"] != planned["comment"] {
            create_or_rename(pve, planned, Some(&prior["name"])).await?;
            apply.state = planned.clone().with("cidr", &prior["cidr"]);
        }
        write_entries(pve, &current, planned).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        if let Some(current) = fetch(pve, &apply.prior).await? {
            check_unchanged(&current, apply)?;
            let request = Request::delete(path(&apply.prior)).flag("force", true);
            pve.api.run(request, LOCK_PATIENCE).await?;
        }
        Ok(())
    }

    async fn import_by_identity(&self, pve: &Proxmox, identity: &Value) -> Result<Value> {
        self.import(pve, &scope::import_id(pve, identity).await?)
            .await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        Scope::import_named(id)
    }
}
