//! Sets the sandbox's answer beside Proxmox's, field by field.

use crate::{
    recording::{Answer, Exchange, Params},
    varying::{DRAWN, is_varying, steady},
};
use pve_sandbox::Sandbox;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    mem::discriminant,
};

/// The fields that tell the items of a list apart, as most lists come in no order. The first group that an item has
/// in full names it.
const NAMES: [&[&str]; 21] = [
    &["pos"],
    &["id"],
    &["key"],
    &["volid"],
    &["iface"],
    &["path", "ugid", "roleid"],
    &["roleid"],
    &["userid"],
    &["groupid"],
    &["tokenid"],
    &["poolid"],
    &["storage"],
    &["realm"],
    &["sid"],
    &["rule"],
    &["vnet"],
    &["zone"],
    &["vmid"],
    &["name"],
    &["group"],
    &["cidr"],
];

pub struct Difference {
    /// Such as `status`, `task.exitstatus` or `data[scsi0].value`.
    pub field: String,
    pub real: Option<Value>,
    pub simulated: Option<Value>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [real, simulated] = [&self.real, &self.simulated].map(|value| {
            value
                .as_ref()
                .map_or("nothing".to_owned(), Value::to_string)
        });
        write!(f, "{}: Proxmox {real}, sandbox {simulated}", self.field)
    }
}

/// Lasts for one recording, and remembers which of the sandbox's values stands for which of Proxmox's.
pub struct Comparison {
    /// The sandbox's real folders, each with the recorded node's.
    folders: [(String, &'static str); 2],
    /// UUIDs and MAC addresses. One must stay the same, or change, exactly where Proxmox's did.
    drawn: BTreeMap<String, String>,
    /// Digests and process ids, which a later request may quote.
    quoted: BTreeMap<String, Value>,
    path: String,
    found: Vec<Difference>,
}

impl Comparison {
    pub fn new(sandbox: &Sandbox) -> Self {
        let local = sandbox.storage_path("local");
        let root = local.parent().unwrap().display().to_string();
        Self {
            folders: [(local.display().to_string(), "/var/lib/vz"), (root, "")],
            drawn: BTreeMap::new(),
            quoted: BTreeMap::new(),
            path: String::new(),
            found: Vec::new(),
        }
    }

    /// Puts the sandbox's values where a request quotes an earlier reply.
    pub fn translate(&mut self, mut params: Params) -> Params {
        for (key, value) in &mut params {
            if let ("lock-token", Some(ours)) = (
                key.as_str(),
                value.as_str().and_then(|token| self.drawn.get(token)),
            ) {
                *value = ours.as_str().into();
                continue;
            }
            let text = value.to_string();
            if let Some(ours) = self.quoted.get(&format!("{key}={text}")) {
                *value = ours.clone();
            }
            for chosen in DRAWN.find_iter(&text).map(|found| found.as_str()) {
                self.drawn.insert(chosen.to_owned(), chosen.to_owned());
            }
        }
        params
    }

    pub fn compare(&mut self, exchange: &Exchange, answer: &Answer) -> Vec<Difference> {
        let [real, simulated] = [&exchange.answer, answer].map(outline);
        self.path.clone_from(&exchange.path);
        if exchange.answer.status == answer.status {
            self.values("", "", Some(&real), Some(&simulated));
        } else {
            // Everything else follows from this.
            self.note("status", Some(&real), Some(&simulated));
        }
        std::mem::take(&mut self.found)
    }

    fn values(&mut self, field: &str, key: &str, real: Option<&Value>, simulated: Option<&Value>) {
        let (Some(theirs), Some(ours)) = (real, simulated) else {
            return self.note(field, real, simulated);
        };
        if matches!(key, "digest" | "pid") {
            self.quoted.insert(format!("{key}={theirs}"), ours.clone());
        }
        let agree = match (theirs, ours) {
            (Value::Object(theirs), Value::Object(ours)) => {
                for key in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
                    let inner = format!("{field}.{key}");
                    self.values(&inner, key, theirs.get(key), ours.get(key));
                }
                true
            }
            _ if is_varying(&self.path, field, key) => discriminant(theirs) == discriminant(ours),
            (Value::Array(theirs), Value::Array(ours)) => {
                let (theirs, ours) = (by_name(theirs), by_name(ours));
                for name in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
                    let [theirs, ours] = [&theirs, &ours].map(|items| items.get(name).copied());
                    self.values(&format!("{field}[{name}]"), "", theirs, ours);
                }
                true
            }
            (Value::String(theirs), Value::String(ours)) => {
                theirs == ours || self.texts_agree(key, theirs, ours)
            }
            _ => theirs == ours,
        };
        if !agree {
            self.note(field, real, simulated);
        }
    }

    fn texts_agree(&mut self, key: &str, theirs: &str, ours: &str) -> bool {
        let folders = self.folders.iter();
        let ours = folders.fold(ours.to_owned(), |text, (from, to)| text.replace(from, to));
        let (theirs, ours) = (steady(key, theirs), steady(key, &ours));
        if DRAWN.replace_all(&theirs, "drawn") != DRAWN.replace_all(&ours, "drawn") {
            return false;
        }
        let mut pairs = DRAWN.find_iter(&theirs).zip(DRAWN.find_iter(&ours));
        pairs.all(|(theirs, ours)| self.pair(theirs.as_str(), ours.as_str()))
    }

    fn pair(&mut self, theirs: &str, ours: &str) -> bool {
        if theirs.starts_with('<') {
            return true;
        }
        if !self.drawn.values().any(|known| known == ours) {
            let entry = self.drawn.entry(theirs.to_owned());
            entry.or_insert_with(|| ours.to_owned());
        }
        self.drawn.get(theirs).is_some_and(|known| known == ours)
    }

    fn note(&mut self, field: &str, real: Option<&Value>, simulated: Option<&Value>) {
        self.found.push(Difference {
            field: field.trim_start_matches('.').to_owned(),
            real: real.cloned(),
            simulated: simulated.cloned(),
        });
    }
}

/// The body, beside the status line and the task. Of a task's log, only the warnings count.
fn outline(answer: &Answer) -> Value {
    let mut outline = match &answer.body {
        Value::Object(_) => answer.body.clone(),
        other => json!({ "body": other }),
    };
    outline["status"] = answer.status.into();
    outline["reason"] = answer.reason.as_str().into();
    // Whether a message ends in a line feed depends on how Perl raised it, and no client minds.
    let trim = |text: &mut Value| *text = text.as_str().map(str::trim_end).into();
    outline.get_mut("message").into_iter().for_each(trim);
    if let Some(errors) = outline.get_mut("errors").and_then(Value::as_object_mut) {
        errors.values_mut().for_each(trim);
    }
    if let Some(task) = &answer.task {
        let warnings = task.log.iter().filter(|line| line.starts_with("WARN: "));
        let warnings = warnings.cloned().collect::<Vec<_>>().join("\n");
        outline["task"] =
            json!({"type": task.kind, "exitstatus": task.exitstatus, "warnings": warnings});
    }
    outline
}

/// A plain value names itself, and an item without a name goes by its place.
fn by_name(items: &[Value]) -> BTreeMap<String, &Value> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let mut named = BTreeMap::new();
    for (place, item) in items.iter().enumerate() {
        let by_fields = NAMES.iter().find_map(|fields| {
            let parts = fields.iter().map(|field| item.get(field).map(text));
            Some(parts.collect::<Option<Vec<_>>>()?.join(","))
        });
        let mut name = match item {
            Value::Object(_) | Value::Array(_) => by_fields.unwrap_or(place.to_string()),
            plain => text(plain),
        };
        while named.contains_key(&name) {
            name.push('\'');
        }
        named.insert(name, item);
    }
    named
}
