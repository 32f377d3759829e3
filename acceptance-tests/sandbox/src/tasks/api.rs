//! Reading and stopping tasks.

use super::Record;
use crate::{
    access::owner,
    cluster::Cluster,
    error::{Error, Result},
    router::{Call, Routes},
};
use serde_json::{Value, json};

pub fn routes(routes: &mut Routes) {
    routes.get("/cluster/tasks", list);
    routes.get("/nodes/{node}/tasks", list);
    routes.get("/nodes/{node}/tasks/{upid}/status", status);
    routes.get("/nodes/{node}/tasks/{upid}/log", log);
    routes
        .delete("/nodes/{node}/tasks/{upid}", stop)
        .without_quorum();
}

impl Record {
    /// A user owns its tokens' tasks, but not the other way round.
    fn is_owned_by(&self, call: &Call) -> bool {
        self.user == call.user || owner(&self.user) == call.user
    }

    fn describe(&self, upid: &str) -> Value {
        let mut task = json!({
            "upid": upid, "node": self.node, "type": self.kind, "id": self.id, "user": owner(&self.user),
            "pid": self.pid, "pstart": self.pid * 7, "starttime": self.started,
        });
        if let Some((_, token)) = self.user.split_once('!') {
            task["tokenid"] = token.into();
        }
        task
    }
}

fn no_such_task() -> Error {
    Error::param("upid", "no such task")
}

/// Only the node that ran a task knows it.
fn find<'a>(cluster: &'a Cluster, call: &Call, privilege: &str) -> Result<&'a Record> {
    let upid = call.required("upid")?;
    if !upid.starts_with("UPID:") || upid.split(':').count() != 9 {
        return Err(Error::param("upid", "unable to parse worker upid"));
    }
    let record = cluster
        .tasks
        .records
        .get(upid)
        .filter(|record| record.node == call.node())
        .ok_or_else(no_such_task)?;
    if !record.is_owned_by(call) {
        cluster.check(call, &format!("/nodes/{}", call.node()), &[privilege])?;
    }
    Ok(record)
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let upid = call.required("upid")?;
    if let Some(record) = cluster
        .tasks
        .records
        .get_mut(upid)
        .filter(|record| record.unknown_for_polls > 0)
    {
        record.unknown_for_polls -= 1;
        return Err(no_such_task());
    }
    let record = find(cluster, call, "Sys.Audit")?;
    let mut task = record.describe(upid);
    task["status"] = if record.ended.is_some() {
        "stopped"
    } else {
        "running"
    }
    .into();
    if let Some((_, exit_status)) = &record.ended {
        task["exitstatus"] = exit_status.as_str().into();
    }
    Ok(task)
}

/// Applies `start` and `limit`, where 0 is no limit, and reports the `total`.
fn page(call: &Call, items: Vec<Value>) -> Result<Value> {
    call.attach("total", items.len());
    let limit = Some(call.number("limit")?.unwrap_or(50))
        .filter(|limit| *limit > 0)
        .unwrap_or(usize::MAX);
    Ok(items
        .into_iter()
        .skip(call.number("start")?.unwrap_or(0))
        .take(limit)
        .collect())
}

fn log(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let lines = &find(cluster, call, "Sys.Audit")?.log.lines;
    if lines.is_empty() {
        return page(call, vec![json!({"n": 1, "t": "no content"})]);
    }
    page(
        call,
        lines
            .iter()
            .zip(1..)
            .map(|(text, number)| json!({"n": number, "t": text}))
            .collect(),
    )
}

fn stop(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    find(cluster, call, "Sys.Modify")?;
    cluster.stop_task(call.required("upid")?);
    Ok(Value::Null)
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let source = call
        .get("source")
        .unwrap_or(if call.has("node") { "archive" } else { "all" });
    let since = call.number("since")?.unwrap_or(0);
    let until = call.number("until")?.unwrap_or(u64::MAX);
    let wanted = |(upid, record): &(&String, &Record)| {
        let fits = |key, value: &str| call.get(key).is_none_or(|wanted| wanted == value);
        fits("node", &record.node)
            && fits("vmid", &record.id)
            && fits("typefilter", &record.kind)
            && call
                .get("userfilter")
                .is_none_or(|part| record.user.contains(part))
            && (since..=until).contains(&record.started)
            && (source == "all" || (source == "active") == record.ended.is_none())
            && (!call.flag("errors") || matches!(cluster.tasks.outcome(upid), Some(Err(_))))
            && (record.is_owned_by(call)
                || cluster.may(call, &format!("/nodes/{}", record.node), &["Sys.Audit"]))
    };
    let mut records: Vec<_> = cluster.tasks.records.iter().filter(wanted).collect();
    records.sort_by_key(|(_, record)| std::cmp::Reverse(record.pid));
    let describe = |(upid, record): (&String, &Record)| {
        let mut task = record.describe(upid);
        match &record.ended {
            Some((time, status)) => {
                (task["endtime"], task["status"]) = (json!(time), json!(status))
            }
            None if call.has("node") => task["status"] = "RUNNING".into(),
            None => {}
        }
        task
    };
    page(call, records.into_iter().map(describe).collect())
}
