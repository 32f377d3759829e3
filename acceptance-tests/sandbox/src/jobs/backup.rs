//! `/cluster/backup`.

use super::Jobs;
use crate::{
    cluster::{Cluster, now},
    error::{Error, Result, die},
    guest::checks::{refuse_if, root_only},
    params::split_list,
    property::{self, Properties},
    router::{Call, Routes},
    section::setting,
};
use regex_lite::Regex;
use serde_json::Value;
use std::sync::LazyLock;
use uuid::Uuid;

const LOCK: &str = "file-jobs_cfg";
const NUMBERS: &str = "all bwlimit enabled ionice lockwait pigz protected quiet remove repeat-missed stdexcludes stop stopwait zstd";
/// Written as property strings, and read as objects.
const OBJECTS: [&str; 3] = ["fleecing", "performance", "prune-backups"];

pub fn routes(routes: &mut Routes) {
    let (all, one) = ("/cluster/backup", "/cluster/backup/{id}");
    routes.get(all, list).needs("/", &["Sys.Audit"]);
    routes.get(one, read).needs("/", &["Sys.Audit"]);
    routes.post(all, create).needs("/", &["Sys.Modify"]);
    routes.put(one, update).needs("/", &["Sys.Modify"]);
    routes.delete(one, delete).needs("/", &["Sys.Modify"]);
}

/// A job that names no other guest goes too.
pub fn purge(jobs: &mut Jobs, vmid: u32) {
    jobs.backup.retain_mut(|(_, job)| {
        let Some(key) = ["vmid", "exclude"]
            .into_iter()
            .find(|key| job.contains_key(*key))
        else {
            return true;
        };
        let mut rest = split_list(setting(job, key));
        rest.retain(|other| *other != vmid.to_string());
        let rest = rest.join(",");
        if rest.is_empty() {
            job.remove(key);
            return key == "exclude";
        }
        job.insert(key.to_owned(), rest);
        true
    });
}

fn shown(id: &str, job: &Properties) -> Value {
    let mut shown = property::to_json(job, &Vec::from_iter(NUMBERS.split(' ')));
    for key in OBJECTS.into_iter().filter(|key| job.contains_key(*key)) {
        let fields = property::parse(setting(job, key), Some("enabled")).unwrap_or_default();
        shown[key] = property::to_json(&fields, &["enabled"]);
    }
    if let Some(paths) = job.get("exclude-path") {
        shown["exclude-path"] = paths.split('\0').collect();
    }
    (shown["id"], shown["type"]) = (id.into(), "vzdump".into());
    shown
}

fn list(cluster: &mut Cluster, _: &Call) -> Result<Value> {
    let jobs = cluster.jobs.backup.iter().map(|(id, job)| {
        let mut job = shown(id, job);
        job["next-run"] = (now() + 3600).into();
        job
    });
    Ok(jobs.collect())
}

fn position(cluster: &Cluster, call: &Call) -> Result<usize> {
    let id = call.required("id")?;
    let found = cluster
        .jobs
        .backup
        .iter()
        .position(|(other, _)| other == id);
    found.ok_or_else(|| Error::param("id", format!("No such job '{id}'")))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (id, job) = &cluster.jobs.backup[position(cluster, call)?];
    Ok(shown(id, job))
}

/// An error under the lock is thrown again as text, which makes it a 500.
fn flattened(error: Error) -> Error {
    Error::new(error.to_string())
}

fn check_storage(cluster: &Cluster, call: &Call, job: &Properties) -> Result<()> {
    if job.contains_key("dumpdir") {
        return refuse_if(
            !call.is_root(),
            "only root@pam may edit jobs with a 'dumpdir' option.",
        );
    }
    let storage = job.get("storage").map_or("local", String::as_str);
    cluster.check(
        call,
        &format!("/storage/{storage}"),
        &["Datastore.Allocate"],
    )
}

/// The options that a request sets, once the caller is found to be allowed to.
fn sent(cluster: &Cluster, call: &Call) -> Result<Properties> {
    root_only(call, &["tmpdir", "dumpdir", "script", "job-id"])?;
    if let Some(pool) = call.text("pool") {
        if !cluster.pools.contains_key(&pool) {
            return Err(Error::forbidden(format!("pool '{pool}' does not exist")));
        }
        cluster.check(call, &format!("/pool/{pool}"), &["VM.Backup"])?;
    }
    let mut job = call.except(&["id", "delete", "starttime", "dow"]);
    if let Some(time) = call.get("starttime") {
        if call.has("schedule") {
            let problem = "'starttime' and 'schedule' cannot both be set";
            return Err(Error::param("starttime", problem));
        }
        let schedule = match call.list("dow").join(",").as_str() {
            "" | "mon,tue,wed,thu,fri,sat,sun" => time.to_owned(),
            days => format!("{days} {time}"),
        };
        job.insert("schedule".to_owned(), schedule);
    }
    Ok(job)
}

fn is_on(job: &Properties, key: &str) -> bool {
    !matches!(setting(job, key), "" | "0")
}

fn verify(job: &mut Properties) -> Result<()> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{([^\s{}]+)\}\}").unwrap());
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\.").unwrap());
    for key in ["all", "exclude", "pool"] {
        if is_on(job, key) && is_on(job, "vmid") {
            return Err(Error::param(key, "option conflicts with option 'vmid'"));
        }
    }
    let template = setting(job, "notes-template");
    if template.contains('\n') {
        return Err(Error::param("notes-template", "contains a line feed\n"));
    }
    let escapes = ESCAPE
        .find_iter(template)
        .filter(|found| !matches!(found.as_str(), r"\n" | r"\\"))
        .map(|found| {
            format!(
                "escape sequence '{}' at char {}",
                found.as_str(),
                found.start()
            )
        });
    let variables = VARIABLE
        .captures_iter(template)
        .filter_map(|found| found.get(1))
        .filter(|name| !["cluster", "guestname", "node", "vmid"].contains(&name.as_str()))
        .map(|name| format!("variable '{}' at char {}", name.as_str(), name.start() + 2));
    let unknown: Vec<_> = escapes.chain(variables).collect();
    if !unknown.is_empty() {
        let problem = format!("found unknown: {}\n", unknown.join(", "));
        return Err(Error::param("notes-template", problem));
    }
    if job.contains_key("exclude") && !is_on(job, "pool") {
        job.insert("all".to_owned(), "1".to_owned());
    }
    Ok(())
}

pub fn verify_whole(job: &mut Properties) -> Result<()> {
    verify(job)?;
    match ["all", "stop", "pool", "vmid"]
        .iter()
        .any(|key| is_on(job, key))
    {
        true => Ok(()),
        false => Err(Error::param("vmid", "property is missing")),
    }
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let mut job = sent(cluster, call)?;
    check_storage(cluster, call, &job)?;
    if !job.contains_key("schedule") {
        let problem = "neither 'starttime' nor 'schedule' were set";
        return Err(Error::param("schedule", problem));
    }
    job.entry("enabled".to_owned()).or_insert("1".to_owned());
    cluster.lock_shared(call, LOCK)?;
    let id = call
        .text("id")
        .unwrap_or_else(|| Uuid::new_v4().to_string());
    refuse_if(
        position(cluster, call).is_ok(),
        format!("Job '{id}' already exists"),
    )?;
    verify_whole(&mut job).map_err(flattened)?;
    cluster.jobs.backup.push((id, job));
    Ok(Value::Null)
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let mut sent = sent(cluster, call)?;
    if sent.contains_key("storage") {
        check_storage(cluster, call, &sent)?;
    }
    cluster.lock_shared(call, LOCK)?;
    refuse_if(
        sent.is_empty() && !call.has("delete"),
        "no options specified",
    )?;
    verify(&mut sent).map_err(flattened)?;
    let Ok(at) = position(cluster, call) else {
        return die("no such vzdump job");
    };
    let mut job = cluster.jobs.backup[at].1.clone();
    check_storage(cluster, call, &job).map_err(flattened)?;
    for key in call.list("delete") {
        job.remove(key);
    }
    job.extend(sent.clone());
    // The way of choosing guests that was sent displaces the others.
    let displaced: &[&str] = if sent.contains_key("vmid") {
        &["all", "exclude", "pool"]
    } else if is_on(&sent, "all") {
        &["vmid", "pool"]
    } else if is_on(&job, "pool") {
        &["vmid", "all", "exclude"]
    } else {
        &[]
    };
    job.retain(|key, _| !displaced.contains(&key.as_str()));
    verify_whole(&mut job).map_err(flattened)?;
    cluster.jobs.backup[at].1 = job;
    Ok(Value::Null)
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    cluster.lock_shared(call, LOCK)?;
    let at = position(cluster, call).map_err(flattened)?;
    cluster.jobs.backup.remove(at);
    Ok(Value::Null)
}
