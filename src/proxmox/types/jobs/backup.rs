//! `proxmox_backup_job`, and the list of them.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Phrase};
use pve::ids::{PropertyString, split_list};
use tfplugin::{Attr, Diagnostic, Diagnostics, Nesting, Plan, Value};

use super::schedule;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Finding, Needs, PlannedStorage, holds_files};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::rows::{Rows, picked};
use crate::proxmox::object::section::section_name;
use crate::proxmox::object::succession::Link;
use crate::proxmox::object::text::trimmed_line;
use crate::proxmox::object::{Hooks, Names, Object, Release};

const RETENTION: [&str; 7] = [
    "all", "last", "hourly", "daily", "weekly", "monthly", "yearly",
];
const VARIABLES: [&str; 4] = ["cluster", "guestname", "node", "vmid"];

pub fn job() -> Object {
    let doc = "A job that backs up guests on a schedule. Destroying this leaves the backups.";
    Object {
        gone: Some(Phrase::NoSuchJob),
        arrays: &["exclude-path"],
        // Proxmox takes `protected` and `notes-template` only beside it.
        always: &["storage"],
        read_with: Some(("/", "Sys.Audit")),
        write_with: Some(("/", "Sys.Modify")),
        needs,
        validate,
        unavailable: Some(unavailable),
        links: |job| {
            let guests = job["vmid"].strings().filter_map(|it| it.parse().ok());
            let id = || job["id"].text().to_owned();
            Vec::from_iter(guests.map(|vmid| Link::InBackup { job: id(), vmid }))
        },
        hooks: &Job,
        ..Object::new(
            Names::Short("backup_job"),
            "cluster/backup/{id}",
            doc,
            attributes,
        )
    }
}

pub fn list() -> Rows {
    let fields = || {
        let names = "all compress enabled mailnotification mailto mode node notes_template pool protected prune_backups schedule storage vmid";
        [
            vec![Attr::string("id", "The job's name.").key("id")],
            picked(&attributes(), names),
        ]
        .concat()
    };
    Rows {
        is_nested: true,
        id: Some("backup_jobs"),
        ..Rows::new("cluster/backup", "jobs", "The backup jobs.", fields)
    }
}

fn unordered(list: &Value) -> Value {
    let mut items = Vec::from_iter(list.strings().map(str::trim));
    items.sort_by_key(|it| (it.len(), *it));
    items.dedup();
    Value::list(items)
}

fn retention() -> Attr {
    let doc = "Which backups are kept, as in `{ keep-last = \"3\" }`. When omitted, it stays as it is; `{}` leaves it to the storage.";
    Attr::string_map("prune_backups", doc)
        .computed()
        .validate(|rules| {
            let is_rule = |(name, count): (&String, &Value)| {
                let period = name.strip_prefix("keep-").unwrap_or_default();
                RETENTION.contains(&period) && count.text().parse::<u32>().is_ok()
            };
            if !rules.entries().all(is_rule) {
                return Err(format!(
                    "must map keep-{} to whole numbers",
                    RETENTION.join(", keep-")
                ));
            }
            let is_on = |(_, count): &(&String, &Value)| count.text() != "0";
            match rules.get("keep-all").text() == "1" && rules.entries().filter(is_on).count() > 1 {
                true => Err("cannot have `keep-all` beside another rule".into()),
                false => Ok(()),
            }
        })
        // Proxmox drops a rule of 0, and takes no rule at all for `keep-all`.
        .normalized(|rules| {
            let on = rules.entries().filter(|(_, count)| count.text() != "0");
            let on = Value::object(on.map(|(name, count)| (name, count.clone())));
            match on.is_empty() && !rules.is_empty() {
                true => Value::object([("keep-all", "1".into())]),
                false => on,
            }
        })
        .key("prune-backups")
        .codec(
            |text| {
                let rules = PropertyString::parse(text);
                let names = RETENTION.map(|period| format!("keep-{period}"));
                Value::object(
                    names
                        .iter()
                        .filter_map(|it| Some((it, rules.get(it)?.into()))),
                )
            },
            |rules| {
                Vec::from_iter(
                    rules
                        .entries()
                        .map(|(name, count)| format!("{name}={count}")),
                )
                .join(",")
            },
        )
}

fn known_variables(template: &Value) -> Result<(), String> {
    let names = template.text().split("{{").skip(1);
    let mut names = names.filter_map(|rest| Some(rest.split_once("}}")?.0));
    match names.find(|it| !VARIABLES.contains(it) && !it.contains([' ', '{'])) {
        Some(name) => Err(format!(
            "has the variable {name}, and Proxmox knows only {}",
            VARIABLES.join(", ")
        )),
        None => Ok(()),
    }
}

fn attributes() -> Vec<Attr> {
    let text = |name, key, doc| trimmed_line(Attr::string(name, doc)).key(key);
    let kept_flag = |name, key, doc| Attr::bool(name, doc).computed().key(key);
    let choice = |name, choices, doc| Attr::string(name, doc).one_of(choices).key(name);
    let count = |name, doc| Attr::int(name, doc).at_least(0).key(name);
    let fleecing = vec![
        Attr::bool("enabled", "Whether it is used.")
            .computed()
            .property("enabled"),
        Attr::string("storage", "The storage for the images.").property("storage"),
    ];
    let performance = vec![
        Attr::int("max_workers", "How many workers read a VM's disks.")
            .between(1, 256)
            .property("max-workers"),
        Attr::int(
            "pbs_entries_max",
            "How many entries a container's folder may have.",
        )
        .at_least(1)
        .property("pbs-entries-max"),
    ];
    let parts = |name, fields, doc| {
        Attr::nested(name, Nesting::Single, doc, fields)
            .key(name)
            .in_parts()
    };
    vec![
        section_name("id", "The job's name.").required().replaces(),
        schedule("When it runs, such as `sat 02:00`.").required(),
        text("storage", "storage", "The storage that takes the backups.").required(),
        kept_flag("enabled", "enabled", "Whether it runs. A new job does."),
        text("node", "node", "Only the guests on this node."),
        Attr::strings("vmid", "The ids of the guests.")
            .matching(r"\s*[1-9][0-9]{2,8}\s*", "ids of guests")
            .normalized(unordered)
            .conflicts_with("pool")
            .key("vmid"),
        kept_flag("all", "all", "Whether it takes every guest.").absent(false),
        text("pool", "pool", "The pool whose guests it takes."),
        choice(
            "mode",
            &["snapshot", "suspend", "stop"],
            "How a running guest is backed up.",
        )
        .computed(),
        choice(
            "compress",
            &["0", "1", "gzip", "lzo", "zstd"],
            "The compression.",
        )
        .computed(),
        Attr::string("starttime", "The time of day.")
            .unsupported("Proxmox takes it only without a `schedule`; put the time there"),
        Attr::int(
            "maxfiles",
            "How many backups of a guest are kept. Before Proxmox VE 9.2.",
        )
        .at_least(1)
        .key("maxfiles"),
        Attr::strings("mailto", "The addresses or users who are told.")
            .matching(r"[^\s,;]+", "one address or user in each item")
            .key("mailto"),
        choice(
            "mailnotification",
            &["always", "failure"],
            "When they are told.",
        )
        .computed(),
        count("bwlimit", "The most KiB per second; 0 is no limit.").computed(),
        count("ionice", "The priority of its I/O, from 0 to 8.")
            .between(0, 8)
            .computed(),
        count(
            "pigz",
            "Above 0, gzip runs in parallel: 1 takes half the cores, and more that many.",
        ),
        count("zstd", "How many threads compress; 0 takes half the cores."),
        retention(),
        kept_flag("remove", "remove", "Whether it prunes older backups."),
        text(
            "notes_template",
            "notes-template",
            "The note on each backup, such as `{{guestname}}`.",
        )
        .validate(known_variables),
        kept_flag(
            "protected",
            "protected",
            "Whether the backups are protected from removal.",
        ),
        kept_flag(
            "repeat_missed",
            "repeat-missed",
            "Whether a run that was missed is made up for.",
        ),
        text(
            "script",
            "script",
            "A hook script on the node. Only `root@pam` may set it.",
        ),
        kept_flag(
            "stdexcludes",
            "stdexcludes",
            "Whether temporary files and logs of containers are left out.",
        ),
        Attr::strings(
            "exclude_path",
            "Paths and globs of containers that are left out.",
        )
        .matching(r"[^\r\n]+", "one line each")
        .key("exclude-path")
        .codec(
            |text| Value::list(text.lines()),
            |paths| Vec::from_iter(paths.strings()).join("\n"),
        ),
        parts(
            "fleecing",
            fleecing,
            "Keeps a VM's writes from waiting for the backup's target.",
        ),
        parts("performance", performance, "Tuning."),
        Attr::string(
            "pbs_change_detection_mode",
            "How Proxmox Backup Server finds a container's changes.",
        )
        .one_of(&["legacy", "data", "metadata"])
        .key("pbs-change-detection-mode"),
        count(
            "lockwait",
            "The minutes to wait for another backup on the node.",
        ),
        count("stopwait", "The minutes to wait for a guest to stop."),
        text(
            "tmpdir",
            "tmpdir",
            "A folder for temporary files. Only `root@pam` may set it.",
        ),
    ]
}

fn names_guests(job: &Value) -> bool {
    !job["vmid"].is_empty() || !job["pool"].is_empty()
}

fn validate(job: &Value, diagnostics: &mut Diagnostics) {
    if job["all"].is_true() && names_guests(job) && job["vmid"].is_known() && job["pool"].is_known()
    {
        diagnostics.error(
            "all",
            "Two choices of guests",
            "Set only one of `all`, `vmid` and `pool`.",
        );
    }
}

fn unavailable(job: &Value, release: Release) -> Option<Diagnostic> {
    let detail = "Write `prune_backups = { keep-last = \"…\" }` instead.";
    let refusal = Diagnostic::error("Proxmox VE 9.2 has no maxfiles", detail).at("maxfiles");
    (release >= (9, 2) && !job["maxfiles"].is_null()).then_some(refusal)
}

fn needs(job: &Value, needs: &mut Needs) {
    if let Some(storage) = job["storage"].filled() {
        needs.privilege(
            "storage",
            format!("/storage/{storage}"),
            "Datastore.Allocate",
        );
    }
    if let Some(pool) = job["pool"].filled() {
        needs.privilege("pool", format!("/pool/{pool}"), "VM.Backup");
    }
    if let Some(node) = job["node"].filled() {
        needs.node("node", node);
    }
}

struct Job;

#[async_trait]
impl Hooks for Job {
    async fn plan(&self, pve: &Proxmox, plan: &mut Plan) -> Result<()> {
        // Proxmox drops `all` for another choice of guests.
        if plan.config["all"].is_null() && names_guests(&plan.config) {
            let is_decided = plan.config["vmid"].is_known() && plan.config["pool"].is_known();
            plan.planned.set(
                "all",
                if is_decided {
                    false.into()
                } else {
                    Value::Unknown
                },
            );
        }
        let chooses_all = plan.planned["all"].is_true() || plan.config["all"].is_unknown();
        if !chooses_all && !names_guests(&plan.config) {
            let detail = "Proxmox keeps no job without guests. Set `all = true`, `vmid` or `pool`.";
            plan.diagnostics
                .error("vmid", "No guests to back up", detail);
        }
        let mut needs = Needs::default();
        for name in ["script", "tmpdir"] {
            if !plan.planned[name].is_empty() && plan.planned[name] != plan.prior[name] {
                needs.root(name, format!("set `{name}`"));
            }
        }
        pve.check(needs, &mut plan.diagnostics).await;
        let storage = plan.planned["storage"].filled();
        if let Some(storage) =
            storage.filter(|it| pve.checks_enabled() && *it != plan.prior["storage"].text())
        {
            let finding = judge_target(pve, storage).await?;
            (plan.diagnostics).extend(finding.map(|it| it.into_diagnostic().at("storage")));
        }
        Ok(())
    }
}

/// Proxmox takes any storage, and each run of the job then fails.
async fn judge_target(pve: &Proxmox, storage: &str) -> Result<Option<Finding>> {
    if PlannedStorage::is_planned(storage) {
        return Ok(None);
    }
    let definitions = pve.cluster.storage_definitions().await?;
    let found = definitions
        .rows()
        .iter()
        .find(|it| it.text("storage") == storage);
    let content = found.map(|it| it.text("content"));
    let detail = match &content {
        Some(content) if split_list(content).any(|it| it == "backup") => return Ok(None),
        Some(_) if found.is_some_and(|it| it.text("type") != "pbs" && !holds_files(&it.text("type"))) => {
            "Its type holds no files. Choose a directory, a network file system or a Proxmox Backup Server.".into()
        }
        Some(content) => format!("Each run of the job would fail. As root on a node, run:\n\n  pvesm set {storage} --content {content},backup"),
        None => "The cluster lists no such storage. Unless this run makes it, each run of the job fails.".into(),
    };
    Ok(Some(Finding {
        certain: content.is_some(),
        summary: format!("Storage {storage} takes no backups"),
        detail,
    }))
}
