//! `proxmox_apt_repository` and `proxmox_apt_standard_repository`. The API can add a standard
//! repository and switch any on or off, but it removes none.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use pve::api::{Fields, Request};
use serde_json::Value as Json;
use tfplugin::{
    Apply, Attr, DataSource, Diagnostic, Plan, Query, Refresh, Resource, Schema, Value,
};
use tokio::sync::Mutex;

use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;
use crate::proxmox::object::{output, parse};

pub enum Repository {
    /// By its file and its place there.
    Any,
    /// By Proxmox's handle for it.
    Standard,
}

fn path(repository: &Value) -> [&str; 4] {
    ["nodes", repository["node"].text(), "apt", "repositories"]
}

async fn listing(pve: &Proxmox, repository: &Value) -> Result<Json> {
    Ok(pve.api.send(Request::get(path(repository))).await?)
}

/// Each repository, after its file and its place there.
fn entries(listing: &Json) -> impl Iterator<Item = (String, i64, &Json)> {
    listing["files"].rows().iter().flat_map(|file| {
        let held = (0..).zip(file["repositories"].rows());
        held.map(|(index, entry)| (file.text("path"), index, entry))
    })
}

fn words<'a>(entry: &'a Json, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    entry[key].rows().iter().filter_map(Json::as_str)
}

/// As in bpg's ids, which lose their zeros too.
fn in_id(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() || c == '0', "_")
}

fn answers_to(entry: &Json, handle: &str) -> bool {
    let has = |component: &str| words(entry, "Components").any(|it| it == component);
    match handle
        .strip_prefix("ceph-")
        .and_then(|it| it.split_once('-'))
    {
        Some((release, channel)) => {
            let folder = format!("/ceph-{release}");
            has(channel) && words(entry, "URIs").any(|uri| uri.contains(&folder))
        }
        None => has(&format!("pve-{handle}")) || has(&format!("pve{handle}")),
    }
}

fn describe_any(listing: &Json, named: &Value) -> Result<Option<Value>> {
    let (file, index) = (named["file_path"].text(), &named["index"]);
    if let Some(problem) = (listing["errors"].rows().iter()).find(|it| it.text("path") == file) {
        bail!("Proxmox cannot read {file}: {}", problem.text("error"));
    }
    let mut entries = entries(listing);
    let Some((.., entry)) = entries.find(|it| it.0 == file && Some(it.1) == index.as_int()) else {
        return Ok(None);
    };
    let id = format!(
        "apt_repository_{}_{}_{index}",
        named["node"],
        in_id(file.trim_start_matches('/'))
    );
    let comment = entry["Comment"]
        .as_str()
        .map(|it| it.trim_end_matches('\n'));
    let found = (named.clone().with("id", id.to_lowercase()))
        .with("comment", comment)
        .with("enabled", entry.flag("Enabled"))
        .with("file_type", entry.text("FileType"))
        .with("components", Value::list(words(entry, "Components")))
        .with("package_types", Value::list(words(entry, "Types")))
        .with("suites", Value::list(words(entry, "Suites")))
        .with("uris", Value::list(words(entry, "URIs")));
    Ok(Some(found))
}

/// `status` is null for one that is offered, and has not been added.
fn describe_standard(listing: &Json, named: &Value) -> Option<Value> {
    let handle = named["handle"].text();
    let row = (listing["standard-repos"].rows().iter()).find(|it| it.text("handle") == handle)?;
    let (file, index) = (entries(listing).find(|it| answers_to(it.2, handle)))
        .map(|it| (it.0, it.1))
        .unzip();
    let id = format!(
        "apt_standard_repository_{}_{}",
        named["node"].text().to_lowercase(),
        in_id(handle)
    );
    let status = (!row["status"].is_null()).then(|| i64::from(row.flag("status")));
    let found = (named.clone().with("id", id))
        .with("name", row.text("name"))
        .with("description", row["description"].as_str())
        .with("status", status)
        .with("file_path", file)
        .with("index", index);
    Some(found)
}

impl Repository {
    fn id_template(&self) -> &'static str {
        match self {
            Self::Any => "{node},{file_path},{index}",
            Self::Standard => "{node},{handle}",
        }
    }

    fn attributes(&self) -> Vec<Attr> {
        let key = |attribute: Attr| attribute.required().replaces();
        let text = |name, doc| Attr::string(name, doc).read_only();
        let list = |name, doc| Attr::strings(name, doc).read_only();
        let file = Attr::string("file_path", "The file that lists it.");
        let index = Attr::int("index", "Its place in that file, from 0.");
        let own = match self {
            Self::Any => vec![
                key(file).matching("/.+", "an absolute path"),
                key(index).at_least(0),
                Attr::bool("enabled", "Whether APT uses it.")
                    .computed()
                    .default(true),
                text("comment", "The comment before it."),
                text("file_type", "`list` or `sources`."),
                list("components", "Its components."),
                list("package_types", "`deb`, `deb-src` or both."),
                list("suites", "Its suites."),
                list("uris", "Its addresses."),
            ],
            Self::Standard => vec![
                key(Attr::string(
                    "handle",
                    "Such as `no-subscription` or `ceph-squid-enterprise`.",
                )),
                text("name", "Proxmox's name for it."),
                text("description", "What Proxmox says of it."),
                Attr::int("status", "1 if it is switched on, and 0 if it is off.").read_only(),
                file.read_only(),
                index.read_only(),
            ],
        };
        [
            vec![
                text("id", "An opaque id."),
                key(Attr::string("node", "The node.")),
            ],
            own,
        ]
        .concat()
    }

    fn describe(&self, listing: &Json, named: &Value) -> Result<Option<Value>> {
        match self {
            Self::Any => describe_any(listing, named),
            Self::Standard => Ok(describe_standard(listing, named)),
        }
    }

    fn not_found(&self, listing: &Json, named: &Value) -> Diagnostic {
        let (at, known): (_, Vec<_>) = match self {
            Self::Any => {
                let line = |(file, index, entry)| {
                    let source =
                        Vec::from_iter(words(entry, "URIs").chain(words(entry, "Components")));
                    format!(
                        "{file}, index {index}: {}",
                        without_logins(&source).join(" ")
                    )
                };
                ("file_path", entries(listing).map(line).collect())
            }
            Self::Standard => {
                let offered = listing["standard-repos"].rows().iter();
                ("handle", offered.map(|it| it.text("handle")).collect())
            }
        };
        let summary = format!("Node {} has no such repository", named["node"]);
        Diagnostic::error(
            summary,
            format!("It has these:\n\n  {}", known.join("\n  ")),
        )
        .at(at)
    }

    async fn write(&self, pve: &Proxmox, wanted: &Value) -> Result<Value> {
        // Proxmox rewrites a whole file, under no lock.
        static TURN: Mutex<()> = Mutex::const_new(());
        let _turn = TURN.lock().await;
        let before = listing(pve, wanted).await?;
        self.describe(&before, wanted)?
            .ok_or_else(|| self.not_found(&before, wanted))?;
        let request = match self {
            Self::Any => Request::post(path(wanted))
                .param("path", &wanted["file_path"])
                .param("index", &wanted["index"])
                .flag("enabled", wanted["enabled"].is_true()),
            Self::Standard => Request::put(path(wanted)).param("handle", &wanted["handle"]),
        };
        pve.api.send(request.repeatable()).await?;
        let after = self.describe(&listing(pve, wanted).await?, wanted)?;
        after.context("it was not there when it was read back")
    }
}

/// An address may hold a password.
fn without_logins<'a>(words: &[&'a str]) -> Vec<&'a str> {
    words
        .iter()
        .filter_map(|it| it.rsplit('@').next())
        .collect()
}

#[async_trait]
impl Resource<Proxmox> for Repository {
    fn schema(&self) -> Schema {
        let (doc, id) = match self {
            Self::Any => (
                "Switches one of a node's APT repositories on or off. Destroying this leaves it so.",
                "`<node>,<file_path>,<index>`",
            ),
            Self::Standard => (
                "Adds one of Proxmox's APT repositories to a node. Destroying this leaves it there.",
                "`<node>,<handle>`",
            ),
        };
        Schema::new(doc, self.attributes())
            .import_id(id)
            .identified_as(self.id_template())
            .needs("`Sys.Audit` and `Sys.Modify` on `/nodes/<node>`")
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let pve = pve.filter(|pve| plan.writes() && pve.checks_enabled());
        let (Some(pve), Some(node)) = (pve, plan.planned["node"].filled()) else {
            return Ok(());
        };
        let mut needs = Needs::default();
        needs.node("node", node);
        for privilege in ["Sys.Audit", "Sys.Modify"] {
            needs.privilege("node", format!("/nodes/{node}"), privilege);
        }
        pve.check(needs, &mut plan.diagnostics).await;
        if plan.config.is_known()
            && let Ok(listing) = listing(pve, &plan.planned).await
            && self.describe(&listing, &plan.planned)?.is_none()
        {
            let mut problem = self.not_found(&listing, &plan.planned);
            if matches!(self, Self::Any) {
                problem.detail += "\n\nUnless this run adds it first, the apply stops here.";
                problem = problem.softened();
            }
            plan.diagnostics.push(problem);
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        apply.state = self.write(pve, &apply.planned).await?;
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let found = self.describe(&listing(pve, &refresh.prior).await?, &refresh.prior)?;
        Ok(found.filter(|it| matches!(self, Self::Any) || !it["status"].is_null()))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.create(pve, apply).await
    }

    async fn delete(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let named = parse(self.id_template(), id)?;
        if matches!(self, Self::Standard) {
            return Ok(named);
        }
        let index: u32 =
            (named["index"].text().trim().parse()).context("the index is not a number")?;
        Ok(named.with("index", index))
    }
}

#[async_trait]
impl DataSource<Proxmox> for Repository {
    fn schema(&self) -> Schema {
        let doc = match self {
            Self::Any => "One of a node's APT repositories.",
            Self::Standard => "One of the APT repositories that Proxmox offers a node.",
        };
        let attributes = self.attributes().into_iter().map(|mut it| {
            it.replaces = false;
            if it.required { it } else { output(&it) }
        });
        Schema::new(doc, attributes.collect())
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let listing = listing(pve, &query.config).await?;
        // As under bpg, a configuration may ask whether one is there.
        Ok(self.describe(&listing, &query.config)?.unwrap_or_else(|| {
            query
                .diagnostics
                .push(self.not_found(&listing, &query.config).softened());
            query.config.clone()
        }))
    }
}

#[async_trait]
impl tfplugin::List<Proxmox> for Repository {
    fn schema(&self) -> Schema {
        Schema::new("Those of every node that is online.", Vec::new())
    }

    async fn list(&self, pve: &Proxmox, query: &mut Query) -> Result<Vec<tfplugin::Listed>> {
        let mut ids = Vec::new();
        for node in pve.nodes_to_list(&mut query.diagnostics).await? {
            let held = listing(pve, &Value::Null.with("node", &node)).await?;
            let standard = held["standard-repos"].rows().iter();
            let added = standard.filter(|row| !row["status"].is_null());
            match self {
                Self::Any => ids.extend(
                    entries(&held).map(|(file, index, _)| format!("{node},{file},{index}")),
                ),
                Self::Standard => {
                    ids.extend(added.map(|row| format!("{node},{}", row.text("handle"))))
                }
            }
        }
        Ok(ids.into_iter().map(Into::into).collect())
    }
}
